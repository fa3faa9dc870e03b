//! One run's claim on one node: its phases, and whose it is. `transitions` changes it.

mod gates;
mod id;
mod need;
mod phase;
mod run;
mod skip;
mod work;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::gates::gates_hold;
pub use self::id::{Restarts, RollId};
pub use self::need::{Need, NeedReason, PassedOver, Wanted, WrongVersion};
pub use self::phase::{Attempt, Phase};
pub use self::run::{Caller, Process, Run, Scope};
pub use self::skip::{LastTurn, may_have_restarted};
pub use self::work::{AFTER_RESTART, BEFORE_RESTART, PendingStep, RequiredSteps, VERIFY};
use crate::health::{Interruption, Record};
use crate::model::Stamp;
use crate::proof::Capabilities;

/// How long a claim outlives the last renewal by a running call.
const LEASE: Duration = Duration::from_secs(30);
/// How long after the last look at the cluster a restart may still be sent, unless the API server is slow.
pub const LICENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Claim {
    pub holder: String,
    pub anonymous: bool,
    /// The call that is working on the node, if one is.
    pub process: Option<Process>,
    /// The call that took the node out of service. Only that call may simply put it back.
    pub opened_by: Option<Process>,
    pub roll_id: Option<RollId>,
    pub server: bool,
    #[serde(flatten)]
    pub phase: Phase,
    pub since: Stamp,
    /// When a run last set out to restart the node.
    pub taken: Stamp,
    pub expires: Stamp,
    /// Until then a restart may be on its way, so the cordon must stay and no other restart may be prepared.
    pub licensed_until: Option<Stamp>,
    /// When the latest restart was licensed. An interruption by a reboot is counted from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub licensed_at: Option<Stamp>,
    /// Some attempt got as far as `Prepared`, so the node may be down because of the roll.
    pub was_prepared: bool,
    /// The `max_unavailable` that it was admitted under.
    pub allowed_out: usize,
    pub failure: Option<String>,
    /// The failure is only that a call lost its session or its API server, so its run may repeat that call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cut_off: bool,
    /// A rollback has begun, so no restart of this attempt is the one that the roll asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    pub owed: RequiredSteps,
    /// What ran on the node, and what it could do, before it was first taken out.
    pub record: Record,
    /// The annexes that hold the earlier parts of `record`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub record_in: Vec<RecordPart>,
    pub capabilities: Option<Capabilities>,
    /// What the turn's calls have measured so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interruptions: Vec<Interruption>,
    /// The annex that holds them instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interruptions_in: Option<String>,
    /// Fields of later releases, which are written back as they were read.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// What a claim is to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// This run's, and no other call is working on it.
    Own,
    /// This run's, but another of its calls is working on it.
    Busy,
    /// Another run's.
    Live,
    /// Another run's that has failed, ended or expired. The node still counts as out, and the next run adopts it.
    Abandoned,
}

impl Claim {
    pub(crate) fn reserved(caller: Caller<'_>) -> Self {
        Self {
            holder: caller.run.holder.clone(),
            anonymous: caller.run.anonymous,
            process: None,
            opened_by: Some(caller.run.process.clone()),
            roll_id: caller.scope.roll_id.clone(),
            server: false,
            phase: Phase::Reserved,
            since: caller.now,
            taken: caller.now,
            expires: caller.now,
            licensed_until: None,
            licensed_at: None,
            was_prepared: false,
            allowed_out: 1,
            failure: None,
            was_cut_off: false,
            is_withdrawn: false,
            owed: RequiredSteps::default(),
            record: Record::default(),
            record_in: Vec::new(),
            capabilities: None,
            interruptions: Vec::new(),
            interruptions_in: None,
            unknown: Map::new(),
        }
    }

    pub fn standing(&self, caller: Caller<'_>) -> Standing {
        let run = caller.run;
        let other_call = self.process.as_ref().filter(|process| **process != run.process);
        let lapsed = self.failure.is_some() || caller.now > self.expires;
        let same_run = match (self.anonymous, run.anonymous) {
            (false, false) => self.holder == run.holder,
            (true, true) => other_call.is_none() && (run.continues || self.holder == run.holder),
            _ => false,
        };
        if same_run && other_call.is_some_and(|call| !lapsed && !(caller.has_ended)(call)) {
            Standing::Busy
        } else if same_run {
            Standing::Own
        } else if lapsed || self.run_has_ended(caller) {
            Standing::Abandoned
        } else {
            Standing::Live
        }
    }

    pub fn is_of_run(&self, caller: Caller<'_>) -> bool {
        matches!(self.standing(caller), Standing::Own | Standing::Busy)
    }

    /// Whether its run, be that the caller's or another, is still going.
    pub fn is_at_work(&self, caller: Caller<'_>) -> bool {
        self.failure.is_none() && caller.now <= self.expires && self.standing(caller) != Standing::Abandoned
    }

    /// A named run is more than one call, so the death of a call says little about it.
    fn run_has_ended(&self, caller: Caller<'_>) -> bool {
        caller.run.ended_holders.contains(&self.holder)
            || (self.anonymous && self.process.as_ref().is_some_and(caller.has_ended))
    }

    /// Whether this very call is working on the node, and nobody has stopped it.
    pub fn is_held_by(&self, run: &Run) -> bool {
        self.process.as_ref() == Some(&run.process) && self.failure.is_none()
    }

    /// Whether it is between two calls of its run.
    pub(crate) fn is_resting(&self) -> bool {
        self.process.is_none() && self.failure.is_none()
    }

    /// When a restart that another call may be about to send can no longer come.
    pub fn open_licence(&self, caller: Caller<'_>) -> Option<Stamp> {
        // The end of the role's run is no such sign, since ssh may still deliver what it sent.
        let sender_is_gone = self.process.as_ref().is_some_and(caller.has_ended);
        self.licensed_until.filter(|until| caller.now <= *until && !sender_is_gone)
    }

    /// The licence of the call that this claim was taken from. No new restart is prepared until it has lapsed.
    pub fn earlier_licence(&self) -> Option<Stamp> {
        self.licensed_until.filter(|_| self.phase == Phase::Draining)
    }

    /// Whether the restart that is proved is the one that the caller asks for.
    pub fn proves_restart_for(&self, node: &str, Caller { scope, now, .. }: Caller<'_>) -> bool {
        let (Some(attempt), Some(proof)) = (self.phase.attempt(), self.phase.proof()) else { return false };
        let tasks_passed = |passed| scope.work.only(BEFORE_RESTART).beyond(passed, &[]).is_empty();
        self.roll_id == scope.roll_id
            && !self.is_withdrawn
            && (scope.roll_id.is_some() || scope.is_recent(proof.at, now))
            && !scope.is_outdated(node, proof.at)
            && (proof.rebooted || !scope.work.reboot)
            && attempt.passed.as_ref().is_none_or(tasks_passed)
    }

    /// Makes the claim the run's for `duration`, with no call working on it.
    pub(crate) fn keep_for_next_call(&mut self, caller: Caller<'_>, duration: Duration) {
        (self.holder, self.anonymous) = (caller.run.holder.clone(), caller.run.anonymous);
        (self.process, self.failure, self.expires) = (None, None, caller.now.plus(duration));
        self.was_cut_off = false;
    }

    /// Makes the claim that of the running call, which must renew it.
    pub(crate) fn hold(&mut self, caller: Caller<'_>) {
        self.keep_for_next_call(caller, LEASE);
        self.process = Some(caller.run.process.clone());
    }

    pub fn summary(&self, caller: Caller<'_>) -> ClaimSummary {
        ClaimSummary {
            holder: self.holder.clone(),
            roll_id: self.roll_id.clone(),
            phase: self.phase.name(),
            since: self.since,
            expires: self.expires,
            failure: self.failure.clone(),
            owed: self.owed.items(),
            standing: self.standing(caller),
        }
    }
}

/// An annex that holds a part of a claim's record.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct RecordPart {
    pub key: String,
    /// It is that of a node which finished while this one was out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimSummary {
    pub holder: String,
    pub roll_id: Option<RollId>,
    pub phase: &'static str,
    pub since: Stamp,
    pub expires: Stamp,
    pub failure: Option<String>,
    pub owed: Vec<PendingStep>,
    pub standing: Standing,
}
