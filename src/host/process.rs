//! Names a process so that a later run on the same machine can tell that it was killed.

use std::fs;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Process {
    /// The boot and the PID namespace, within which `pid` means something.
    pub space: String,
    pub pid: u32,
    /// In clock ticks since boot, which tells a reused PID apart.
    pub started: String,
}

impl Process {
    pub fn this() -> Self {
        let pid = std::process::id();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        // Without /proc, a random space keeps any other process from passing for this one.
        let boot = boot_id().unwrap_or_else(|| fastrand::u64(..).to_string());
        let space = format!("{boot} {} {}", namespace.display(), rustix::process::geteuid().as_raw());
        Self { space, pid, started: start_time(pid).ok().flatten().unwrap_or_default() }
    }

    /// Only what `observer` can see for itself counts. A process elsewhere is taken to be alive.
    pub fn has_ended(&self, observer: &Self) -> bool {
        self.space == observer.space
            && start_time(self.pid).is_ok_and(|started| started.as_ref() != Some(&self.started))
    }
}

/// None if the process is gone, or a zombie.
fn start_time(pid: u32) -> std::io::Result<Option<String>> {
    let stat = match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let after_name: Vec<_> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
    Ok(after_name.get(19).filter(|_| after_name[0] != "Z").map(ToString::to_string))
}

pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}
