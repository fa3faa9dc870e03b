//! What the ledger stores beside the claims: of each roll, of each run of a roll, and of the pause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::claim::{Caller, Need, PassedOver, Process, RollId, Scope};
use crate::model::Stamp;

#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Roll {
    /// Empty if every node is through, and the run has yet to say that it knows. Otherwise a run that has lost its last
    /// answer would be run again, and restart every node.
    pub pending: BTreeSet<String>,
    pub done: BTreeMap<String, Stamp>,
    /// The finished nodes that are known not to have rebooted, which a run that reboots must not skip.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub not_rebooted: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deferred: Option<DeferredJobs>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// A deferred roll is resumed however old it is. Other jobs come and go meanwhile, and must neither skip its nodes nor
/// end it.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct DeferredJobs {
    /// Several, where hosts have options of their own.
    pub(super) jobs: BTreeSet<String>,
    /// The run that has resumed it, whose other jobs belong to it too.
    pub(super) holder: Option<String>,
}

impl Roll {
    pub(super) fn is_open_to(&self, Caller { run, scope, .. }: Caller<'_>) -> bool {
        self.deferred.as_ref().is_none_or(|it| {
            scope.roll_id.is_none() && (it.jobs.contains(&scope.job) || it.holder.as_ref() == Some(&run.holder))
        })
    }

    /// A run continues a roll when it has one of the nodes that the roll had yet to finish, or if none is left, any.
    pub(super) fn overlaps(&self, caller: Caller<'_>) -> bool {
        let scope = caller.scope;
        // Parking the last node leaves nothing to do. But a deferred roll never expires, so it needs a run that closes it.
        let may_end = caller.run.follows_steps || self.deferred.is_none();
        let is_parked = |node: &String| scope.needs.get(node) == Some(&Need::None(PassedOver::Parked));
        let counts = |node: &String| !scope.passed_over.contains(node) || (may_end && is_parked(node));
        let is_shared = |node: &String| match self.pending.is_empty() {
            true => self.done.contains_key(node),
            false => self.pending.contains(node) && counts(node),
        };
        // This is asked for each node, and the pending ones tend to come last.
        scope.roll_id.is_none() && self.is_open_to(caller) && scope.nodes.iter().rev().any(is_shared)
    }

    pub(super) fn is_resumed_by(&self, caller: Caller<'_>) -> bool {
        let is_recent = |at: &Stamp| caller.scope.is_recent(*at, caller.now);
        self.overlaps(caller) && (self.deferred.is_some() || self.done.values().any(is_recent))
    }

    pub(crate) fn finished_at(&self, node: &str, scope: &Scope) -> Option<Stamp> {
        self.done.get(node).copied().filter(|_| !(scope.work.reboot && self.not_rebooted.contains(node)))
    }
}

/// A run that names its `nodes`.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct RunRecord {
    pub holder: String,
    pub anonymous: bool,
    pub roll_id: Option<RollId>,
    pub job: String,
    /// Those of its finished nodes that had options of their own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub other_jobs: BTreeSet<String>,
    pub to_do: Vec<String>,
    pub done: BTreeMap<String, Stamp>,
    /// How many of `done` earlier runs did.
    pub resumed: usize,
    pub began: Stamp,
    /// When its next call is overdue.
    pub expires: Stamp,
    pub seconds_per_node: Option<u64>,
    pub ending: Option<Ending>,
    /// When the kubelet started on each of the last few nodes, by that node's clock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kubelet_starts: Vec<(String, Stamp)>,
}

/// Why a run has ended with nodes left.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Deferred(String),
    Stopped(String),
}

/// What a call has been waiting for.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Wait {
    pub holder: String,
    pub process: Process,
    pub step: String,
    pub waiting_for: String,
    pub since: Stamp,
    /// A call that was killed leaves its entry behind.
    pub expires: Stamp,
}

#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct LastFailure {
    pub node: Option<String>,
    pub holder: String,
    pub at: Stamp,
    /// None for a failure outside the module, which `halted` has told of.
    pub rc: Option<u8>,
    pub msg: String,
}

impl RunRecord {
    /// Without holders, each call may run on another host, so only the job tells runs apart.
    pub(crate) fn is_of(&self, Caller { run, scope, .. }: Caller<'_>) -> bool {
        self.anonymous == run.anonymous && if run.anonymous { self.job == scope.job } else { self.holder == run.holder }
    }

    /// At the pace so far. None before the first node is done.
    pub fn expected_end(&self, now: Stamp) -> Option<Stamp> {
        let left = Duration::from_secs(self.seconds_per_node?.saturating_mul(self.to_do.len() as u64));
        Some(self.done.values().copied().fold(self.began, Stamp::max).plus(left).max(now))
    }
}

#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Pause {
    pub reason: String,
    pub by: String,
    pub since: Stamp,
}

/// The snapshot from before a roll that is not through. A later one would be of a cluster that is half changed.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct EtcdSnapshot {
    pub name: String,
    pub job: String,
    pub roll_id: Option<RollId>,
}

impl EtcdSnapshot {
    pub fn is_of(&self, scope: &Scope) -> bool {
        self.job == scope.job && self.roll_id == scope.roll_id
    }
}
