//! Checks one pod, from its API fields and from the crashes seen earlier in this wait.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use super::cause::{waiting_in_error, with_last_exit};
use super::newcomers::Newcomers;
use super::{PodIndex, why_not_ready};
use crate::findings::Cause;
use crate::model::pod_wire::{Container, Terminated};
use crate::model::{Phase, Pod, Stamp};

/// A pod looks fine between two crashes, so a container that failed counts as healthy only after running this long.
const STABLE_RUN: Duration = Duration::from_secs(30);
/// The kubelet backs off only after runs that are shorter than this.
const LOOPING_RUN: Duration = Duration::from_mins(10);
/// RKE2 stops an outdated static pod before its kubelet starts, and the new kubelet gives one 30 s to end.
const STOPPED_BY_RESTART: Duration = Duration::from_secs(45);

#[derive(Debug, PartialEq, Eq)]
pub enum PodVerdict {
    Fine,
    Ignored(&'static str),
    Unhealthy(Cause),
}

#[derive(Default)]
pub struct PodHistory {
    newcomers: Newcomers,
    /// By pod UID and container name.
    crashed: HashMap<(Box<str>, String), CrashedContainer>,
    /// When the kubelet started on each node that a roll has just restarted, by that node's clock.
    pub(super) kubelet_starts: BTreeMap<String, Stamp>,
}

#[derive(Default)]
struct CrashedContainer {
    /// The restart count of its current run, and when that run was first seen.
    run: Option<(i32, Stamp)>,
    /// The restart count of the run that has lasted for `STABLE_RUN`.
    cleared: Option<i32>,
}

impl PodHistory {
    pub fn beginning_with(pods: &PodIndex) -> Self {
        let unready = pods.not_quiet().into_iter().filter(|pod| pod.is_live() && !works(pod));
        Self { newcomers: Newcomers::at_first_look(pods, unready), ..Self::default() }
    }

    /// `in_doubt` are all the pods that are not quiet.
    pub fn note_losses(&mut self, in_doubt: &[&Rc<Pod>]) {
        self.newcomers.note_losses(in_doubt);
    }

    pub fn check(&mut self, pod: &Pod, now: Stamp) -> PodVerdict {
        // A static pod's controller is its Node, so no workload check would notice that it failed.
        let controlled = pod.controller.is_some() && !pod.mirror;
        let works = works(pod);
        if works && !pod.is_terminating() {
            self.newcomers.note_working(pod, now);
        }
        match pod.phase {
            Phase::Succeeded => return PodVerdict::Fine,
            _ if pod.is_terminating() => return PodVerdict::Ignored("Terminating"),
            Phase::Failed if controlled => return PodVerdict::Ignored("Failed"),
            Phase::Pending if pod.gated => return PodVerdict::Ignored("SchedulingGated"),
            _ if !works && pod.is_live() && self.newcomers.is_starting(pod, now) => {
                return PodVerdict::Ignored(if pod.owned_by("Job").is_some() { "NewJobPod" } else { "Starting" });
            }
            _ => {}
        }
        // Check every container, not just the first that fails, so that each one's crashes are recorded.
        let crashed_recently: Vec<_> =
            pod.containers.iter().filter(|container| self.crashed_recently(pod, container, now)).collect();
        match crashed_recently.first() {
            _ if !works => PodVerdict::Unhealthy(why_not_ready(pod)),
            Some(container) => {
                let detail = format!(
                    "container {} failed, and has not yet run for {} s since",
                    container.name,
                    STABLE_RUN.as_secs()
                );
                PodVerdict::Unhealthy(Cause::new("RecentCrash", with_last_exit(detail, container)))
            }
            None => PodVerdict::Fine,
        }
    }

    fn crashed_recently(&mut self, pod: &Pod, container: &Container, now: Stamp) -> bool {
        let (state, last) = (&container.state, &container.last_state);
        if state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 0) {
            return false;
        }
        let looping = state.waiting.as_ref().is_some_and(|waiting| waiting.reason == "CrashLoopBackOff");
        let restart = self.kubelet_starts.get(&*pod.node).filter(|_| pod.mirror && !looping);
        let mut exits = state.terminated.iter().chain(&last.terminated).peekable();
        if restart.is_some_and(|at| exits.peek().is_some() && exits.all(|exit| was_stopped_by_restart(exit, *at))) {
            return false;
        }
        let just_failed = state.terminated.iter().chain(&last.terminated).any(|exit| is_recent_crash(exit, now));
        let key = (pod.uid.clone(), container.name.clone());
        if looping || just_failed || is_fresh_from_back_off(container, now) {
            self.crashed.entry(key.clone()).or_default();
        }
        let Some(crashed) = self.crashed.get_mut(&key) else { return false };
        let Some(running) = state.running.as_ref() else {
            *crashed = CrashedContainer::default();
            return looping || just_failed;
        };
        let restarts = container.restart_count;
        let seen = crashed.run.filter(|(run, _)| *run == restarts).map_or(now, |(_, seen)| seen);
        crashed.run = Some((restarts, seen));
        // The node's clock may be ahead of ours, so measure from when we first saw this run if that is earlier.
        if now.since(running.started_at.unwrap_or(seen).min(seen)) >= STABLE_RUN {
            crashed.cleared = Some(restarts);
        }
        crashed.cleared != Some(restarts)
    }
}

fn works(pod: &Pod) -> bool {
    match pod.phase {
        Phase::Succeeded => true,
        Phase::Running if pod.owned_by("Job").is_some() => {
            pod.containers.iter().all(|it| waiting_in_error(it).is_none())
        }
        Phase::Running => pod.ready || is_finishing(pod),
        _ => false,
    }
}

/// Work stops being Ready as soon as one of its containers has done its part.
fn is_finishing(pod: &Pod) -> bool {
    let is_done = |container: &Container| container.state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 0);
    pod.is_work(false) && pod.containers.iter().any(is_done) && pod.containers.iter().all(|it| it.ready || is_done(it))
}

/// After a reboot the runtime reports every container that it lost as `Unknown`, which is no crash.
fn is_crash(exit: &Terminated) -> bool {
    exit.exit_code != 0 && !(exit.reason == "Unknown" && exit.exit_code == 255)
}

/// Whether the run was a stable one from before the restart, and ended with it. A second stop ends a later run.
fn was_stopped_by_restart(exit: &Terminated, kubelet_started: Stamp) -> bool {
    exit.started_at.zip(exit.finished_at).is_some_and(|(began, ended)| {
        let apart = ended.since(kubelet_started).max(kubelet_started.since(ended));
        began < kubelet_started && ended.since(began) >= STABLE_RUN && apart <= STOPPED_BY_RESTART
    })
}

fn is_recent_crash(exit: &Terminated, now: Stamp) -> bool {
    is_crash(exit) && exit.finished_at.is_some_and(|at| now.since(at) < STABLE_RUN)
}

/// In an established crash loop the last failure is minutes old when the container runs again.
fn is_fresh_from_back_off(container: &Container, now: Stamp) -> bool {
    let began = container.state.running.as_ref().and_then(|running| running.started_at);
    let last_run = container.last_state.terminated.as_ref().filter(|exit| is_crash(exit));
    let lasted = last_run.and_then(|exit| Some(exit.finished_at?.since(exit.started_at?)));
    began.is_some_and(|at| now.since(at) < STABLE_RUN) && lasted.is_some_and(|lasted| lasted < LOOPING_RUN)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(seconds: i64) -> Stamp {
        Stamp { seconds: 1_800_000_000 + seconds }
    }

    fn pod(ready: bool, container: &Value) -> Pod {
        let ready = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        serde_json::from_value(
            json!({"status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}}),
        )
        .unwrap()
    }

    fn running(started: i64, last_failure: i64) -> Pod {
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": at(last_failure)}});
        pod(true, &json!({"restartCount": 3, "state": {"running": {"startedAt": at(started)}}, "lastState": last}))
    }

    #[test]
    fn a_container_that_just_failed_must_run_for_30_s() {
        let (mut history, pod) = (PodHistory::default(), running(20, 0));
        assert_ne!(history.check(&pod, at(21)), PodVerdict::Fine);
        assert_ne!(history.check(&pod, at(49)), PodVerdict::Fine);
        assert_eq!(history.check(&pod, at(50)), PodVerdict::Fine);
    }

    #[test]
    fn a_crash_loop_is_remembered_through_a_long_back_off() {
        let back = running(300, 0);
        assert_eq!(PodHistory::default().check(&back, at(301)), PodVerdict::Fine);

        let mut history = PodHistory::default();
        history.check(&pod(false, &json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}})), at(290));
        assert_ne!(history.check(&back, at(301)), PodVerdict::Fine);
        assert_eq!(history.check(&back, at(330)), PodVerdict::Fine);
    }

    #[test]
    fn a_crash_loop_is_known_at_first_sight_by_its_short_last_run() {
        let after_a_run_of = |seconds: i64| {
            let last = json!({"terminated": {"exitCode": 1, "startedAt": at(-seconds), "finishedAt": at(0)}});
            pod(true, &json!({"restartCount": 40, "state": {"running": {"startedAt": at(300)}}, "lastState": last}))
        };
        assert_ne!(PodHistory::default().check(&after_a_run_of(5), at(303)), PodVerdict::Fine);
        assert_eq!(PodHistory::default().check(&after_a_run_of(5), at(330)), PodVerdict::Fine);
        assert_eq!(PodHistory::default().check(&after_a_run_of(86_400), at(303)), PodVerdict::Fine);
    }

    #[test]
    fn only_the_first_stop_of_a_static_pod_around_its_nodes_restart_is_no_crash() {
        for (case, is_static, node, began, ended, is_held) in [
            ("stopped by the new kubelet", true, "a", -500, 5, false),
            ("stopped before that started", true, "a", -500, -5, false),
            ("a second stop", true, "a", 6, 40, true),
            ("it was crashing before", true, "a", -10, 5, true),
            ("long after the restart", true, "a", -500, 60, true),
            ("on another node", true, "b", -500, 5, true),
            ("a workload's", false, "a", -500, 5, true),
        ] {
            let last = json!({"terminated": {"exitCode": 137, "startedAt": at(began), "finishedAt": at(ended)}});
            let container =
                json!({"restartCount": 1, "state": {"running": {"startedAt": at(ended)}}, "lastState": last});
            let annotations = if is_static { json!({"kubernetes.io/config.mirror": "1"}) } else { json!({}) };
            let pod: Pod = serde_json::from_value(json!({
                "metadata": {"annotations": annotations},
                "spec": {"nodeName": node},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]},
            }))
            .unwrap();
            let mut history = PodHistory { kubelet_starts: [("a".into(), at(0))].into(), ..PodHistory::default() };
            assert_eq!(history.check(&pod, at(ended + 2)) != PodVerdict::Fine, is_held, "{case}");
        }
    }

    #[test]
    fn a_node_clock_far_ahead_costs_30_s_at_most() {
        let (mut history, pod) = (PodHistory::default(), running(3600, 3599));
        assert_ne!(history.check(&pod, at(0)), PodVerdict::Fine);
        assert_eq!(history.check(&pod, at(30)), PodVerdict::Fine);
    }
}
