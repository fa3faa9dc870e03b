//! How the node is run: its command line, its environment, the files behind those, and since when.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::clock::ClockReading;

/// What the installers, the distributions' packages and k3s-ansible call the service.
pub(super) const USUAL_NAMES: [&str; 7] =
    ["rke2-server", "rke2-agent", "k3s", "k3s-server", "k3s-agent", "k3s-node", "kubelet"];
/// How long a start is taken to last, where the unit does not report its end.
pub(super) const USUAL_START: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    OpenRc,
}

/// The default stands for a service of which nothing is known.
#[derive(Default)]
pub struct Service {
    pub name: String,
    pub manager: Option<Manager>,
    /// Such as `failed (failed)`.
    pub state: String,
    pub is_running: bool,
    pub program: Option<PathBuf>,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The unit's file, its drop-ins and its environment files.
    pub files: Vec<PathBuf>,
    /// The environment files without which it does not start.
    pub(super) required_files: Vec<PathBuf>,
    /// What it runs before `program`, and must succeed.
    pub(super) required_programs: Vec<PathBuf>,
    /// Why systemd rejects the unit, or will once it has read it again.
    pub(super) unit_fault: Option<String>,
    pub(super) process_id: Option<u32>,
    pub(super) started: Option<ClockReading>,
    /// When its start was over.
    pub(super) ready: Option<ClockReading>,
}

impl Service {
    pub fn is_down(&self) -> bool {
        self.manager.is_some() && !self.is_running
    }

    /// Whether it is known to have stopped or started since `moment`, which is on this host's clock.
    pub fn was_disturbed_since(&self, moment: Timestamp) -> bool {
        self.is_down() || self.started.is_some_and(|started| !started.is_before(moment))
    }

    pub(super) fn runs_a_kubelet(&self) -> bool {
        self.name == "kubelet" || self.program.as_ref().is_some_and(|path| path.ends_with("kubelet"))
    }
}

/// A variable that is not set is empty, unless the text gives it a default.
pub(super) fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let value = |name: &str| match variables.get(name) {
        None if text.contains(&format!("${{{name}:-")) => None,
        value => Some(value.map_or("", String::as_str)),
    };
    shellexpand::env_with_context_no_errors(text, value).into_owned()
}

pub(super) fn variable(assignment: &str) -> Option<(String, String)> {
    let (name, value) = assignment.split_once('=')?;
    Some((name.trim().trim_start_matches("export ").into(), value.into()))
}

/// The lines `NAME=value` of an environment file, or of os-release. A backslash or an open quote continues a line.
pub fn assignments(content: &str) -> impl Iterator<Item = (String, String)> {
    let unquoted = |value: &str| match shell_words::split(value) {
        Ok(words) if value.starts_with(['"', '\'']) => words.join(" "),
        _ => value.into(),
    };
    let is_open = |value: &str| value.trim_start().starts_with(['"', '\'']) && shell_words::split(value).is_err();
    let mut lines = content.lines();
    std::iter::from_fn(move || {
        let (name, mut value) =
            lines.by_ref().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).find_map(variable)?;
        while (value.ends_with('\\') || is_open(&value))
            && let Some(next) = lines.next()
        {
            value = value.strip_suffix('\\').map_or(format!("{value}\n"), String::from) + next.trim_end();
        }
        Some((name, unquoted(value.trim())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_span_lines() {
        let read: Vec<_> = assignments("A=\"-a \\\n -b\"\nB='-c\n-d=1'\nC=-e \\\r\n-f\nD=1").collect();
        let expected = [("A", "-a  -b"), ("B", "-c\n-d=1"), ("C", "-e -f"), ("D", "1")];
        assert_eq!(read, expected.map(|(a, b)| (a.into(), b.into())));
    }

    #[test]
    fn environment_files_may_quote_and_comment() {
        let read: Vec<_> = assignments("# A=1\n B = 'x y' \r\nC=it's\nD=\"a=b\"\n\nE=").collect();
        assert_eq!(read, [("B", "x y"), ("C", "it's"), ("D", "a=b"), ("E", "")].map(|(a, b)| (a.into(), b.into())));
    }
}
