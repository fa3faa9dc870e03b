//! One run's claim on one node. Claims are stored: later releases must be able to read them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Baseline, Proof};
use crate::cluster::model::Stamp;
use crate::health::Record;
use crate::host::Process;

/// How long a claim outlives the last renewal by a running call.
const LEASE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Claimed with its batch, and not yet touched by a call of its own.
    Reserved,
    Draining,
    /// The restart may have begun.
    Prepared,
    Proved,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Claim {
    pub holder: String,
    /// The run gave no `holder`, which then only says where it ran.
    pub anonymous: bool,
    /// The call that is working on the node, if one is.
    pub process: Option<Process>,
    pub roll_id: Option<String>,
    pub server: bool,
    pub phase: Phase,
    pub since: Stamp,
    /// When a run last set out to restart the node.
    #[serde(default)]
    pub taken: Stamp,
    pub expires: Stamp,
    pub failure: Option<String>,
    pub record: Record,
    pub baseline: Option<Baseline>,
    pub proof: Option<Proof>,
}

/// Who is asking.
#[derive(Clone, Debug)]
pub struct Run {
    pub holder: String,
    pub anonymous: bool,
    /// It goes on from an earlier call, which may have run on another server.
    pub continues: bool,
    pub process: Process,
    pub ended_holders: Vec<String>,
    pub take_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Own,
    Live,
    /// Failed or expired. The node still counts as out, and the next run adopts it.
    Abandoned,
}

impl Claim {
    pub fn new(run: &Run, roll_id: Option<String>, server: bool, record: Record, now: Stamp) -> Self {
        let (holder, anonymous) = (run.holder.clone(), run.anonymous);
        Self {
            holder,
            anonymous,
            process: None,
            roll_id,
            server,
            phase: Phase::Reserved,
            since: now,
            taken: now,
            expires: now,
            failure: None,
            record,
            baseline: None,
            proof: None,
        }
    }

    pub fn standing(&self, run: &Run, now: Stamp) -> Standing {
        let same_run = match (self.anonymous, run.anonymous) {
            (true, true) => self
                .process
                .as_ref()
                .map_or(run.continues || self.holder == run.holder, |process| *process == run.process),
            (false, false) => self.holder == run.holder,
            _ => false,
        };
        // A named run is more than one call, so the death of a call says little about it.
        let killed = self.anonymous && self.process.as_ref().is_some_and(|process| process.has_ended(&run.process));
        if same_run {
            Standing::Own
        } else if self.failure.is_some() || now > self.expires || killed || run.ended_holders.contains(&self.holder) {
            Standing::Abandoned
        } else {
            Standing::Live
        }
    }

    /// Makes the claim that of `run`, with no call working on it, for `duration`.
    pub fn rest_with(&mut self, run: &Run, now: Stamp, duration: Duration) {
        (self.holder, self.anonymous) = (run.holder.clone(), run.anonymous);
        (self.process, self.failure, self.expires) = (None, None, now.plus(duration));
    }

    /// Makes the claim that of the running call, which must renew it.
    pub fn hold(&mut self, run: &Run, now: Stamp) {
        self.rest_with(run, now, LEASE);
        self.process = Some(run.process.clone());
    }

    pub fn is_held_by(&self, run: &Run) -> bool {
        self.holder == run.holder && (!self.anonymous || self.process.as_ref() == Some(&run.process))
    }

    pub fn fail(&mut self, reason: &str) {
        (self.process, self.failure) = (None, Some(crate::text::quote(reason)));
    }

    /// Who, what, since when, and how to clear it.
    pub fn describe(&self, node: &str, standing: Standing) -> String {
        let Self { holder, since, expires, .. } = self;
        let phase = format!("{:?}", self.phase).to_lowercase();
        let rolling = self.roll_id.as_ref().map(|id| format!(" for roll_id {id}")).unwrap_or_default();
        let held = format!("{node} is claimed by {holder}{rolling} since {since} ({phase})");
        match (standing, &self.failure) {
            (Standing::Live, _) => format!(
                "{held}. Let that run finish. If it is dead, its claim expires at {expires}; take_over: true adopts it now, and state: released without a holder clears it."
            ),
            (_, Some(failure)) => format!(
                "{held}, and its roll failed: {} Roll {node} first, or clear it with state: released.",
                crate::text::sentence(&crate::text::clip(failure, 200))
            ),
            _ => format!("{held}. Finish the roll of {node} first, or clear it with state: released."),
        }
    }
}
