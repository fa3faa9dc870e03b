//! The files that a user names: bounded reads, and writes that follow no link.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Hundreds of times the size of a real kubeconfig or arguments file.
const SIZE_LIMIT_MIB: u64 = 16;

/// Refuses pipes and devices, which could block past any deadline.
pub fn check_readable(path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    check_size(metadata.len())
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > SIZE_LIMIT_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than the limit of {SIZE_LIMIT_MIB} MiB")));
    }
    Ok(())
}

pub fn read_text(path: &Path) -> io::Result<String> {
    check_readable(path)?;
    read_stream(path)
}

/// As `read_text`, but a pipe will do.
pub fn read_stream(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    check_size(File::open(path)?.take((SIZE_LIMIT_MIB << 20) + 1).read_to_end(&mut bytes)? as u64)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::other("it is not UTF-8 text")),
    }
}

/// The module runs as root and these files often sit in /tmp, so a link is never followed.
pub fn open_output(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    options.create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
