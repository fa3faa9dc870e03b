//! What is local to the machine: its service manager, etcd, the node's name and files, and running processes.

pub mod agentless;
pub mod certificates;
mod clock;
mod command;
pub mod config;
pub mod etcd;
mod files;
mod find_service;
pub mod fitness;
mod identity;
pub mod installation;
mod openrc;
mod process;
mod rancher;
pub mod reboot;
mod secrets;
pub mod sent_restarts;
mod service;
mod settings;
mod snapshot;
mod start_files;
pub mod static_pods;
pub mod systemd;
mod unit;
mod unit_files;
pub mod updates;

pub use self::command::{CommandFailure, RestartCommand};
pub use self::etcd::ProbeLog;
pub use self::identity::Identity;
pub use self::process::{has_ended, hostname, is_visible, this_machine, this_process};
pub use self::service::{Manager, Service};
pub use self::snapshot::{SnapshotAttempt, SnapshotCommand};

const JOURNAL_LINES: usize = 30;

/// Why the host needs a restart, as a sentence. None if it needs none, and an error if that cannot be told.
pub type RestartCause = anyhow::Result<Option<String>>;

fn last_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(JOURNAL_LINES)..].iter().map(|line| noderoll_core::text::quote(line)).collect()
}
