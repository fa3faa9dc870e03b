//! How each state ends well, and the words for that.

use std::collections::BTreeSet;

use noderoll_core::admission::Quorum;
use noderoll_core::claim::{PassedOver, PendingStep, RollId};
use noderoll_core::findings::PodNote;
use noderoll_core::history::Pause;
use noderoll_core::model::{PARKED_LABEL, Stamp};
use noderoll_core::run_progress::Deferral;
use noderoll_core::text;
use serde_json::{Value, json};

use super::{Host, Report, Status};

const EXCUSES: [&str; 8] =
    ["Excluded", "NodeOut", "Parked", "WaitsForCordon", "NotAffected", "Tolerated", "FailedBefore", "SurplusReplica"];

pub enum Success {
    Healthy {
        nodes: usize,
        pods: usize,
    },
    Cordoned {
        was_cordoned: bool,
    },
    Uncordoned {
        was_cordoned: bool,
    },
    Drained,
    /// The node's part in this roll had ended before.
    AlreadyDone {
        roll_id: Option<RollId>,
        at: Stamp,
    },
    PassedOver(PassedOver),
    /// `skip_checks: [api]` leaves nothing to prepare or confirm.
    Unchecked,
    /// An earlier run proved the restart.
    AlreadyRestarted,
    Prepared {
        drained: Drained,
        quorum: Option<Quorum>,
    },
    Confirmed {
        quorum: Option<Quorum>,
    },
    Restarted {
        node: String,
    },
    Proved,
    Restored(Restored),
    Finished,
    /// No drain is known of under `skip_checks: [api]`.
    Rolled {
        drained: Option<Drained>,
        restored: Restored,
    },
    Halted {
        still_claimed: Vec<String>,
    },
    Deferred {
        nodes: Vec<String>,
    },
    Paused {
        pause: Pause,
        still_out: Vec<String>,
    },
    /// With the pause that has ended.
    Resumed(Option<Pause>),
    Parked {
        was_drained: bool,
    },
    Unparked {
        stays_cordoned: bool,
    },
    Status(Box<Status>),
    Released {
        nodes: BTreeSet<String>,
    },
    Planned,
    Inspected(Box<Host>),
    /// Check mode gives no name.
    Snapshotted {
        name: Option<String>,
    },
    /// The role's turn may not start.
    TurnDeferred(Deferral),
    /// The host has refused the role's restart, which must be checked again.
    RestartWasLate,
    /// Any other step of the role, in a few words.
    Said(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drained {
    Yes,
    /// The node was only cordoned, for this reason.
    No(&'static str),
}

#[derive(Clone, Default)]
pub struct Restored {
    pub health_checked: bool,
    /// What must pass before the claim ends.
    pub owed: Vec<PendingStep>,
}

impl Report {
    fn node_name(&self) -> String {
        self.node.borrow().name.clone().unwrap_or("the node".into())
    }

    pub fn count_moved(&self) -> usize {
        let drain = self.drain.borrow();
        drain.at_risk.count_moved(&drain.evicted)
    }

    pub fn pods_moved(&self) -> String {
        text::count(self.count_moved(), "pod")
    }

    fn drain_summary(&self) -> String {
        let drain = self.drain.borrow();
        let mut words = format!("{} moved", self.pods_moved());
        if !drain.stayed.is_empty() {
            words += &format!(", {} stayed", drain.stayed.len());
        }
        for (before, pods, after) in [
            ("", text::few(drain.started_again().map(PodNote::id), 3), "started again"),
            ("the emptyDir data of ", text::few(drain.deleted_data().map(PodNote::id), 3), "deleted"),
            ("and the work of ", text::few(drain.lost_work().map(|lost| lost.pod.id()), 3), "lost"),
        ] {
            words.extend((!pods.is_empty()).then(|| format!(", {before}{pods} {after}")));
        }
        words
    }
}

impl Success {
    /// The result's keys that only a success has.
    pub(super) fn keys(&self) -> Value {
        match self {
            Self::Prepared { quorum, .. } | Self::Confirmed { quorum } => json!({"quorum": quorum}),
            Self::Restored(restored) => {
                json!({"owed": restored.owed.iter().map(PendingStep::name).collect::<Vec<_>>()})
            }
            Self::AlreadyDone { .. } => json!({"owed": []}),
            Self::PassedOver(why) => json!({"owed": [], "passed_over": why}),
            Self::Deferred { nodes } => json!({"deferred": nodes}),
            Self::Status(status) => status.keys(),
            Self::Inspected(host) => json!(host),
            Self::Snapshotted { name } => json!({"snapshot": name}),
            _ => Value::Null,
        }
    }

    pub fn message(&self, report: &Report) -> String {
        let node = report.node_name();
        match self {
            Self::Healthy { nodes, pods } => {
                let (nodes, pods) = (text::count(*nodes, "node"), text::count(*pods, "pod"));
                let but = match report.health.borrow().excused.iter().filter(|it| it.reason == "Parked").count() {
                    0 => String::new(),
                    parked => format!(", but for {} of parked nodes in `ignored`", text::count(parked, "finding")),
                };
                format!("The cluster is healthy{but}: {nodes} and {pods} checked.")
            }
            Self::Cordoned { was_cordoned: true } => format!("{node} was already cordoned."),
            Self::Cordoned { was_cordoned: false } => format!("{node} is cordoned."),
            Self::Uncordoned { was_cordoned: true } => format!("{node} is schedulable again."),
            Self::Uncordoned { was_cordoned: false } => format!("{node} was not cordoned."),
            Self::Drained => format!("{node} is drained: {}.", report.drain_summary()),
            Self::AlreadyDone { roll_id: Some(id), at } => {
                format!("{node} was restarted for roll_id {id} at {at}, and is left alone.")
            }
            Self::AlreadyDone { roll_id: None, at } => {
                format!("{node} is left alone: the unfinished roll that this run resumes restarted it at {at}.")
            }
            Self::PassedOver(PassedOver::Unneeded) => format!("{node} is left alone: it has no reason in only_if."),
            Self::PassedOver(PassedOver::Parked) => format!("{node} is left alone: it has the label {PARKED_LABEL}."),
            Self::Unchecked => "Nothing is prepared, as the API is not to be asked.".into(),
            Self::AlreadyRestarted => format!("{node} has been restarted, and only needs to be restored."),
            Self::Prepared { drained, .. } => format!("{node} is ready for its restart: {}.", drained.words(report)),
            Self::Confirmed { .. } => format!("{node} may be restarted now."),
            Self::Restarted { .. } => {
                let what = report.node.borrow().service.clone().unwrap_or("the node with restart_command".into());
                format!("Restarted {what}. That the node is back is for state: restored to prove.")
            }
            Self::Proved if report.node.borrow().is_agentless => format!("The API server of {node} is back."),
            Self::Proved => {
                format!("{node} is back, and so are its own pods. It stays cordoned until state: restored.")
            }
            Self::Restored(restored) | Self::Rolled { drained: None, restored } => restored.words(report),
            Self::Finished => format!("{node} is finished: its tasks after the restart have passed."),
            Self::Rolled { drained: Some(drained), restored } => {
                format!("{node} was restarted ({}). {}", drained.words(report), restored.words(report))
            }
            Self::Halted { still_claimed } if still_claimed.is_empty() => "The run has left no node out.".into(),
            Self::Halted { still_claimed } => {
                format!("Still claimed, for the next run to take first: {}.", text::few(still_claimed, 10))
            }
            Self::Deferred { nodes } if nodes.is_empty() => "No node is left to defer.".into(),
            Self::Deferred { nodes } => format!("Deferred to the next run: {}.", text::few(nodes, 10)),
            Self::Paused { pause, still_out } if still_out.is_empty() => {
                format!("{pause} No run is at work on a node.")
            }
            Self::Paused { pause, still_out } => {
                format!("{pause} The nodes that are out will be finished: {}.", text::few(still_out, 10))
            }
            Self::Resumed(Some(Pause { by, reason, .. })) => {
                format!("The pause by {by} ({reason}) has ended. Run the roll again, and it goes on from where it was.")
            }
            Self::Resumed(None) => "Rolls were not paused.".into(),
            Self::Parked { was_drained: true } => format!("{node} is parked: {}.", report.drain_summary()),
            Self::Parked { was_drained: false } => format!("{node} is parked. It is not Ready, so it was not drained."),
            Self::Unparked { stays_cordoned: false } => {
                format!("{node} is no longer parked, and is schedulable. Run the jobs that it has missed.")
            }
            Self::Unparked { stays_cordoned: true } => {
                format!("{node} is no longer parked. It stays cordoned, since a roll or someone else has cordoned it.")
            }
            Self::Status(status) => status.summary(),
            Self::Released { nodes } if !nodes.is_empty() => {
                format!("Released {}. Nothing was proved, so check the cluster's health.", text::few(nodes, 10))
            }
            Self::Released { .. } if report.progress.has_changed() => "Cleared the records of earlier rolls.".into(),
            Self::Released { .. } => "There was nothing to release.".into(),
            Self::Planned => report.plan.borrow().as_ref().map(super::Plan::summary).unwrap_or_default(),
            Self::Inspected(host) => host.words(),
            Self::TurnDeferred(deferral) => deferral.why.clone(),
            Self::RestartWasLate => {
                "The restart reached its host too long after the last check, which is made again.".into()
            }
            Self::Said(words) => words.clone(),
            Self::Snapshotted { name: Some(name) } => format!("The etcd snapshot {name} is saved."),
            Self::Snapshotted { name: None } => "Check mode: would take a snapshot of etcd.".into(),
        }
    }

    /// The key `result` of kubernetes.core.k8s_drain. Playbooks search it for these phrases.
    pub(super) fn k8s_drain_result(&self, report: &Report, check_mode: bool) -> Option<String> {
        let (before, after) = report.node.borrow().cordoned?;
        let (already, not) = (if before == after { "already " } else { "" }, if after { "un" } else { "" });
        let marked = format!("node {} {already}marked {not}schedulable.", report.node_name());
        match (self, report.drain.borrow().evicted.len()) {
            (Self::Cordoned { .. } | Self::Uncordoned { .. }, _) | (Self::Drained, 0) => Some(marked),
            (Self::Drained, pods) if check_mode => {
                Some(format!("{marked} Would have deleted {pods} Pod(s) from node."))
            }
            (Self::Drained, pods) => Some(format!("{marked} {pods} Pod(s) deleted from node.")),
            _ => None,
        }
    }

    /// What a call in check mode would have changed.
    pub(super) fn rehearsal(&self, report: &Report) -> String {
        let (node, pods) = (report.node_name(), report.pods_moved());
        let is_agentless = report.node.borrow().is_agentless;
        let would = match self {
            Self::Prepared { .. } if is_agentless => format!("claim {node}"),
            Self::Restored(_) if is_agentless => format!("prove that {node} is back"),
            Self::Cordoned { .. } => format!("cordon {node}"),
            Self::Uncordoned { .. } => format!("uncordon {node}"),
            Self::Drained => format!("cordon {node} and move {pods}"),
            Self::AlreadyRestarted => format!("adopt the claim on {node}"),
            Self::Prepared { .. } => format!("claim and cordon {node}, and move {pods}"),
            Self::Restarted { node } => format!("restart {node}"),
            Self::Proved => format!("prove that {node} is back"),
            Self::Deferred { .. } => "leave the rest of the roll to the next run".into(),
            Self::Paused { .. } => "pause all rolls".into(),
            Self::Resumed(_) => "end the pause".into(),
            Self::Parked { .. } => format!("park {node}, and move {pods}"),
            Self::Unparked { .. } => format!("unpark {node}"),
            Self::Restored(_) => format!("prove that {node} is back, and lift the roll's cordon"),
            Self::Finished => format!("end the claim on {node}"),
            Self::Rolled { .. } => format!("move {pods}, restart {node}, and prove that it is back"),
            Self::Halted { .. } => "mark the run's claims as failed".into(),
            Self::Released { .. } => "give up the unfinished rolls, and lift their cordons".into(),
            _ => return self.message(report),
        };
        format!("Check mode: would {would}.")
    }
}

impl Drained {
    fn words(self, report: &Report) -> String {
        match self {
            Self::Yes => report.drain_summary(),
            Self::No(reason) => format!("not drained, as {reason}"),
        }
    }
}

impl Restored {
    fn words(&self, report: &Report) -> String {
        let excused = report.health.borrow().excused.iter().filter(|it| EXCUSES.contains(&it.reason)).count();
        let health = match excused {
            _ if !self.health_checked => "; the cluster's health was not checked".into(),
            0 => ", and the cluster is well".into(),
            _ => format!(", and the cluster is well but for {} in `ignored`", text::count(excused, "excused finding")),
        };
        let mut words = format!("{} is back{health}.", report.node_name());
        if report.node.borrow().cordon_kept == Some(true) {
            words += " It stays cordoned, because that cordon is not the roll's.";
        }
        if !self.owed.is_empty() {
            words += &format!(" It stays claimed until {} has passed.", noderoll_core::history::owed_items(&self.owed));
        }
        words
    }
}
