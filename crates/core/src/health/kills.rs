//! Tells work that a restart has killed from work that has ended by itself.

use std::rc::Rc;
use std::time::Duration;

use crate::findings::{Cause, Finding};
use crate::model::pod_wire::Terminated;
use crate::model::{Phase, Pod, Stamp};

/// SIGKILL, SIGTERM, and what a runtime reports for a container that it has lost.
const KILL_CODES: [i32; 3] = [137, 143, 255];
/// A pod's own limits end it with the same codes.
const OWN_LIMITS: [&str; 3] = ["OOMKilled", "Evicted", "DeadlineExceeded"];
/// Stamps are whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);
/// A new kubelet stops the pods that it no longer admits, and gives them their grace period.
const AFTERMATH: Duration = Duration::from_mins(1);

/// When a restart took place, on the node's clock.
#[derive(Clone, Copy)]
pub struct RestartWindow {
    pub kubelet_started: Stamp,
    /// The restart began no longer than this before that.
    pub took: Duration,
}

impl RestartWindow {
    /// A runtime that has lost a container may not know when.
    fn covers(self, exit: &Terminated) -> bool {
        let ended_within = |at: Stamp| {
            self.kubelet_started.since(at) <= self.took + ROUNDING && at.since(self.kubelet_started) <= AFTERMATH
        };
        exit.started_at.is_none_or(|at| at <= self.kubelet_started) && exit.finished_at.is_none_or(ended_within)
    }
}

/// A pod of work whose run was ended from outside.
pub struct Kill<'a> {
    pod: &'a Pod,
    /// None if the kubelet has failed the pod, and says nothing of its containers.
    exit: Option<&'a Terminated>,
}

impl<'a> Kill<'a> {
    /// A pod that is terminating was evicted or deleted, which explains its exit.
    pub fn of(pod: &'a Pod) -> Option<Self> {
        let reason = kubelets_reason(pod);
        if !pod.is_work(false) || pod.is_terminating() || OWN_LIMITS.contains(&reason) {
            return None;
        }
        // With `restartPolicy: OnFailure` the pod lives on, and its work starts from the beginning.
        let has_failed = pod.phase == Phase::Failed;
        let states = pod.containers.iter().map(|it| if has_failed { &it.state } else { &it.last_state });
        let failures: Vec<_> =
            states.filter_map(|it| it.terminated.as_deref()).filter(|it| it.exit_code != 0).collect();
        // When one container fails by itself, the kubelet stops its sidecars with a signal.
        let is_kill = |exit: &&Terminated| {
            (KILL_CODES.contains(&exit.exit_code) || exit.reason.ends_with("Unknown"))
                && !OWN_LIMITS.contains(&exit.reason.as_str())
        };
        let exit = failures.iter().copied().max_by_key(|exit| exit.finished_at);
        let by_signal = exit.is_some() && failures.iter().all(is_kill);
        (by_signal || (has_failed && !reason.is_empty())).then_some(Self { pod, exit })
    }

    /// Names this kill, and not a later one of the same pod.
    pub fn id(&self) -> String {
        let restarts: i32 = self.pod.containers.iter().map(|container| container.restart_count).sum();
        let ended = self.exit.and_then(|exit| exit.finished_at).filter(|_| self.pod.phase != Phase::Failed);
        match (self.pod.phase, ended) {
            (Phase::Failed, _) => self.pod.uid.to_string(),
            (_, Some(at)) => format!("{} at {}", self.pod.uid, at.seconds),
            (_, None) => format!("{} run {restarts}", self.pod.uid),
        }
    }

    pub fn is_within(&self, restart: RestartWindow) -> bool {
        self.exit.is_none_or(|exit| restart.covers(exit))
    }

    pub fn finding(&self) -> Finding {
        let how = self.exit.map_or_else(|| kubelets_reason(self.pod).into(), super::cause::describe);
        let detail = format!("it stayed on the node, and the restart ended its work ({how})");
        Finding::pod(&Rc::new(self.pod.clone()), Cause::new("KilledByRestart", detail))
    }
}

/// Why the kubelet has failed the pod, such as `NodeShutdown`. Empty if its containers simply ended.
fn kubelets_reason(pod: &Pod) -> &str {
    pod.unmet.iter().find(|condition| condition.name == "Phase").map_or("", |condition| &condition.reason)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::samples::{at, manifest};
    use super::*;

    #[test]
    fn work_is_killed_if_a_signal_from_outside_ended_it_during_the_restart() {
        let restart = RestartWindow { kubelet_started: at(0), took: Duration::from_secs(20) };
        let exit = |code: i32, reason: &str, ended: Option<i64>| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": at(-500), "finishedAt": ended.map(at)}});
        let failed = |reason: &str, exits: &[Value]| {
            let containers = Vec::from_iter(exits.iter().map(|exit| json!({"state": exit})));
            json!({"phase": "Failed", "reason": reason, "containerStatuses": containers})
        };
        let ended = |code, reason, at| failed("", &[exit(code, reason, Some(at))]);
        let restarted =
            |code| json!({"phase": "Running", "containerStatuses": [{"lastState": exit(code, "Error", Some(-5))}]});
        let mut began_later = ended(137, "Error", 9);
        began_later["containerStatuses"][0]["state"]["terminated"]["startedAt"] = json!(at(5));
        for (words, status, expected) in [
            ("once", ended(137, "Error", -5), true),
            ("once Job/sum", ended(143, "Error", -5), true),
            ("once Runner/a", ended(255, "Unknown", 1), true),
            ("once", failed("", &[exit(137, "ContainerStatusUnknown", None)]), true),
            ("once", failed("UnexpectedAdmissionError", &[]), true),
            ("once", restarted(137), true),
            ("once", restarted(1), false),
            ("once", ended(1, "Error", -5), false),
            ("once", ended(137, "OOMKilled", -5), false),
            ("once", failed("DeadlineExceeded", &[exit(143, "Error", Some(-5))]), false),
            ("once", failed("", &[exit(143, "Error", Some(-4)), exit(1, "Error", Some(-5))]), false),
            ("once", ended(137, "Error", -60), false),
            ("once", ended(137, "Error", 600), false),
            ("once", began_later, false),
            ("once terminating", ended(143, "Error", -5), false),
            ("once probed", ended(137, "Error", -5), false),
            ("", restarted(137), false),
        ] {
            let mut pod = manifest(&format!("work {words}"));
            pod["status"] = status.clone();
            let pod: Pod = serde_json::from_value(pod).unwrap();
            assert_eq!(Kill::of(&pod).is_some_and(|kill| kill.is_within(restart)), expected, "{words} {status}");
        }
    }
}
