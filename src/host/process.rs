//! This process and this machine, and whether another process on it has ended.

use std::fs;
use std::io::ErrorKind;
use std::sync::LazyLock;

use noderoll_core::claim::Process;
use noderoll_core::model::Machine;

static THIS: LazyLock<Process> = LazyLock::new(|| {
    let pid = std::process::id();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    // Without /proc, a random space keeps any other process from passing for this one.
    let boot =
        Some(this_machine().boot_id).filter(|id| !id.is_empty()).unwrap_or_else(|| fastrand::u64(..).to_string());
    let space = format!("{boot} {} {}", namespace.display(), rustix::process::geteuid().as_raw());
    Process { space, pid, started: start_time(pid).ok().flatten().unwrap_or_default() }
});

pub fn this_process() -> Process {
    THIS.clone()
}

/// Whether we could see it end. A process elsewhere is taken to be alive.
pub fn is_visible(process: &Process) -> bool {
    process.space == THIS.space
}

pub fn has_ended(process: &Process) -> bool {
    is_visible(process) && start_time(process.pid).is_ok_and(|started| started.as_ref() != Some(&process.started))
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

pub fn this_machine() -> Machine {
    let read = |path| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    Machine {
        machine_id: read("/etc/machine-id"),
        system_uuid: read("/sys/class/dmi/id/product_uuid"),
        boot_id: read("/proc/sys/kernel/random/boot_id"),
    }
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}
