//! The file of the saved pods, which only this user may read or replace.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::geteuid;

/// The API server seldom keeps its changes for longer.
const MOST_AGE: Duration = Duration::from_secs(600);

fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

/// It is the action plugin's default folder. Under become, HOME may still be the login user's, who could swap it.
fn folder() -> PathBuf {
    let is_usable =
        |home: &PathBuf| fs::metadata(home).is_ok_and(|it| is_ours(&it)) && access(home, Access::WRITE_OK).is_ok();
    match std::env::home_dir().filter(is_usable) {
        Some(home) => home.join(".noderoll"),
        None => format!("/var/tmp/noderoll-{}", geteuid().as_raw()).into(),
    }
}

pub fn path() -> PathBuf {
    folder().join("pods.gz")
}

/// Whoever could replace the file could hide a broken pod from the health check.
fn require_private(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    let others_may_write = metadata.mode() & 0o022 != 0;
    if !metadata.is_dir() || !is_ours(&metadata) || others_may_write {
        return Err(io::Error::other("its folder is a link, or another user may change it"));
    }
    Ok(())
}

/// None if there is no file that can be trusted, or it is too old.
pub fn read() -> Option<Vec<u8>> {
    require_private(&folder()).ok()?;
    let metadata = fs::symlink_metadata(path()).ok()?;
    let is_fresh = metadata.modified().ok()?.elapsed().is_ok_and(|age| age < MOST_AGE);
    if !(metadata.is_file() && is_ours(&metadata) && is_fresh) {
        return None;
    }
    fs::read(path()).ok()
}

/// It replaces the file in one step, since the calls of a batch read and write it side by side.
pub fn write(content: &[u8]) -> io::Result<()> {
    let folder = folder();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    require_private(&folder)?;
    let draft = folder.join(format!("pods.{:016x}", fastrand::u64(..)));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = file.write_all(content).and_then(|()| fs::rename(&draft, path()));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}

/// A file that stays does no harm, since it expires.
pub fn remove() {
    if require_private(&folder()).is_ok() {
        let _ = fs::remove_file(path());
    }
}
