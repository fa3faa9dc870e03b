//! What is stored only so that `state: status` can tell it: how far each run is, what it waits for, and the last
//! failure. No decision about a restart rests on it, but for the nodes that a deferred run has done.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Caller, Ledger, Process, RollId, Standing};
use crate::cluster::model::Stamp;

/// A run that nobody has taken up for so long is no longer worth showing, unless it is deferred.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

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
    pub(super) fn is_of(&self, Caller { run, scope, .. }: Caller<'_>) -> bool {
        self.anonymous == run.anonymous && if run.anonymous { self.job == scope.job } else { self.holder == run.holder }
    }

    /// At the pace so far. None before the first node is done.
    pub fn expected_end(&self, now: Stamp) -> Option<Stamp> {
        let left = Duration::from_secs(self.seconds_per_node?.saturating_mul(self.to_do.len() as u64));
        Some(self.done.values().copied().fold(self.began, Stamp::max).plus(left).max(now))
    }
}

impl Ledger {
    /// The record of the caller's run, if `node` is still to do in it. A run that has ended and starts a node is a new one.
    pub fn run_of(&mut self, node: &str, caller: Caller<'_>) -> Option<&mut RunRecord> {
        self.runs.iter_mut().find(|run| {
            run.is_of(caller) && run.to_do.iter().any(|it| it == node) && (run.ending.is_none() || caller.run.continues)
        })
    }

    /// Notes that the caller's run is at `node`, and will call again within `claim_for`.
    pub fn note_run_at(&mut self, node: &str, claim_for: Duration, caller: Caller<'_>) {
        if self.run_of(node, caller).is_none() && caller.scope.nodes.iter().any(|it| it == node) {
            self.begin_run(node, caller);
        }
        if let Some(run) = self.run_of(node, caller) {
            (run.holder, run.expires) = (caller.run.holder.clone(), caller.now.plus(claim_for));
        }
        self.waits.retain(|_, wait| caller.now <= wait.expires);
    }

    /// It replaces the records of the runs whose work it takes up.
    pub(super) fn begin_run(&mut self, first: &str, caller: Caller<'_>) -> &mut RunRecord {
        let Caller { run, scope, now, .. } = caller;
        let is_live = |other: &RunRecord| {
            self.claims.values().any(|claim| claim.holder == other.holder && claim.standing(caller) == Standing::Live)
        };
        let is_same_job =
            |other: &RunRecord| other.job == scope.job && other.roll_id.is_some() == scope.roll_id.is_some();
        let named: BTreeSet<_> = scope.nodes.iter().collect();
        let is_replaced = |other: &RunRecord| {
            let overlaps = other.to_do.iter().any(|node| named.contains(node));
            match other.ending {
                Some(Ending::Deferred(_)) => overlaps && is_same_job(other),
                _ => (overlaps && !is_live(other)) || now.since(other.expires) > KEPT_FOR,
            }
        };
        let (replaced, kept): (Vec<_>, Vec<_>) = self.runs.iter().cloned().partition(is_replaced);
        let finished = |node: &String| Some((node.clone(), self.finished_at(node, caller).filter(|_| node != first)?));
        // A run need not name the nodes that are done.
        let known = self.rolls.iter().flat_map(|roll| roll.done.keys()).chain(self.restarted.keys());
        let done: BTreeMap<_, _> = known.filter_map(finished).collect();
        let is_to_do = |node: &&String| *node == first || !(done.contains_key(*node) || self.passes_over(node, caller));
        let record = RunRecord {
            holder: run.holder.clone(),
            anonymous: run.anonymous,
            roll_id: scope.roll_id.clone(),
            job: scope.job.clone(),
            other_jobs: BTreeSet::new(),
            to_do: scope.nodes.iter().filter(is_to_do).cloned().collect(),
            resumed: done.len(),
            done,
            began: now,
            expires: now,
            seconds_per_node: replaced.iter().filter(|it| is_same_job(it)).find_map(|it| it.seconds_per_node),
            ending: None,
        };
        self.runs = kept;
        self.runs.push_mut(record)
    }

    /// Notes that the node's turn has ended well.
    pub(super) fn note_run_past(&mut self, node: &str, caller: Caller<'_>) {
        let passed_over: BTreeSet<_> = caller.scope.nodes.iter().filter(|it| self.passes_over(it, caller)).collect();
        let mut is_complete = true;
        for run in &mut self.runs {
            let is_own = run.is_of(caller) && run.to_do.iter().any(|it| it == node);
            // A deferred run still has its own job to do on the node.
            if !is_own && matches!(run.ending, Some(Ending::Deferred(_))) && run.job != caller.scope.job {
                continue;
            }
            run.to_do.retain(|it| it != node && !(is_own && passed_over.contains(it)));
            if is_own {
                run.done.insert(node.into(), caller.now);
                run.other_jobs.extend(Some(caller.scope.job.clone()).filter(|job| *job != run.job));
                let turns = run.done.len().saturating_sub(run.resumed).max(1) as u64;
                run.seconds_per_node = Some(caller.now.since(run.began).as_secs().div_ceil(turns));
                is_complete = run.to_do.is_empty();
            }
        }
        self.runs.retain(|run| !run.to_do.is_empty());
        self.waits.remove(node);
        self.last_failure.take_if(|failure| match &failure.node {
            Some(failed) => failed == node || (is_complete && caller.scope.nodes.contains(failed)),
            None => is_complete,
        });
    }

    /// Stores the failure, and shows the caller's run as stopped by it.
    pub fn note_failure(&mut self, failure: LastFailure, caller: Caller<'_>) {
        self.stop_runs(&failure.msg, caller);
        // `halted` follows a call that failed, which has said more.
        let repeats = |earlier: &LastFailure| {
            (earlier.holder == failure.holder
                && failure.rc.is_none()
                && (earlier.rc.is_some() || earlier.msg == failure.msg))
                && (failure.node.is_none() || failure.node == earlier.node)
                && failure.at.since(earlier.at) < Duration::from_mins(10)
        };
        if !self.last_failure.as_ref().is_some_and(repeats) {
            self.last_failure = Some(failure);
        }
    }

    pub fn stop_runs(&mut self, why: &str, caller: Caller<'_>) {
        for run in self.runs.iter_mut().filter(|run| run.is_of(caller)) {
            run.ending.get_or_insert_with(|| Ending::Stopped(crate::text::clip(why, 200)));
        }
    }
}
