//! The host's record of each restart that it has performed, by which it performs none twice. It outlasts a reboot.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use noderoll_core::licence::{Licence, Permission, Uptime};
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::files;
use crate::failure::{Code, Failure, Outcome};
use crate::private_folder;

const PREFIX: &str = "restart-";
/// No call is delivered again after so long.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

pub fn uptime() -> Uptime {
    let boot_id = fs::read_to_string(files::system("/proc/sys/kernel/random/boot_id")).unwrap_or_default();
    let time = clock_gettime(ClockId::Boottime);
    Uptime { boot_id: boot_id.trim().into(), seconds: time.tv_sec as f64 + time.tv_nsec as f64 / 1e9 }
}

pub struct RestartRecord<'a> {
    licence: &'a Licence,
    path: PathBuf,
}

impl<'a> RestartRecord<'a> {
    pub fn of(licence: &'a Licence) -> Outcome<Self> {
        let name = format!("{PREFIX}{}", licence.id.replace('/', "_"));
        Ok(Self { licence, path: private_folder::create().map_err(unwritable)?.join(name) })
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// The last thing before the restart. The record is made before the clock is read, so that of two deliveries one
    /// cannot be told "late" while the other goes on to restart.
    pub fn take(&self) -> Outcome<Permission> {
        let made = File::create_new(&self.path).and_then(|_| File::open(private_folder::path())?.sync_all());
        let was_sent = made.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
        if !was_sent {
            made.map_err(unwritable)?;
        }
        let verdict = self.licence.judge(&uptime(), was_sent);
        if verdict == Permission::Late {
            fs::remove_file(&self.path).map_err(unwritable)?;
        }
        Ok(verdict)
    }

    /// What a second delivery is to answer. Without it, that has the restart proved by the kubelet's own report.
    pub fn note(&self, outcome: &Value) {
        let _ = fs::write(&self.path, outcome.to_string());
    }

    pub fn noted<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }
}

/// Fails now, before the node is drained, if no record could be made. It also removes the old ones.
pub fn prepare() -> Outcome<()> {
    let folder = private_folder::create().map_err(unwritable)?;
    let is_old = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok().map(|age| age > KEPT_FOR);
    for path in files::list(&folder, |name| name.starts_with(PREFIX)).unwrap_or_default() {
        if is_old(&path) == Some(true) {
            let _ = fs::remove_file(path);
        }
    }
    let trial = folder.join(format!("{PREFIX}trial-{}", std::process::id()));
    File::create(&trial).and_then(|_| fs::remove_file(&trial)).map_err(unwritable)
}

fn unwritable(error: io::Error) -> Failure {
    let folder = private_folder::path();
    Code::Unsafe.because(format!("No record of the restart can be made in {}: {error}.", folder.display()))
}
