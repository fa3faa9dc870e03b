//! What is stored only so that `state: status` can tell it: how far each run is, what it waits for, and the last
//! failure. No decision about a restart rests on it, but for the nodes that a deferred run has done, and the static pods
//! that its restarts have stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Ledger;
use super::records::{Ending, LastFailure, RunRecord};
use crate::claim::{Caller, Standing};
use crate::gather::Gather;
use crate::model::Stamp;

/// A run that nobody has taken up for so long is no longer worth showing, unless it is deferred.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
/// A stopped container looks like a crash for 30 s, in which few servers can have their turns.
const STARTS_KEPT: usize = 5;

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
    pub(crate) fn begin_run(&mut self, first: &str, caller: Caller<'_>) -> &mut RunRecord {
        let Caller { run, scope, now, .. } = caller;
        let is_live = |other: &RunRecord| {
            self.claims.values().any(|claim| claim.holder == other.holder && claim.standing(caller) == Standing::Live)
        };
        let is_same_job =
            |other: &RunRecord| other.job == scope.job && other.roll_id.is_some() == scope.roll_id.is_some();
        let named: BTreeSet<_> = scope.nodes.iter().gather();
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
        let done: BTreeMap<_, _> = known.filter_map(finished).gather();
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
            kubelet_starts: Vec::new(),
        };
        self.runs = kept;
        self.runs.push_mut(record)
    }

    /// By node, for the restarts that are proved and recent.
    pub fn kubelet_starts(&self) -> BTreeMap<String, Stamp> {
        let claimed =
            self.claims.iter().filter_map(|(node, it)| Some((node.clone(), it.phase.proof()?.kubelet_started)));
        self.runs.iter().flat_map(|run| run.kubelet_starts.clone()).chain(claimed).gather()
    }

    /// Notes that the node's turn has ended well.
    pub(crate) fn note_run_past(&mut self, node: &str, kubelet_started: Option<Stamp>, caller: Caller<'_>) {
        let passed_over: BTreeSet<_> = caller.scope.nodes.iter().filter(|it| self.passes_over(it, caller)).gather();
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
                run.kubelet_starts.extend(kubelet_started.map(|at| (node.into(), at)));
                run.kubelet_starts.drain(..run.kubelet_starts.len().saturating_sub(STARTS_KEPT));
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

    /// So that `status` does not leave the node looking broken.
    pub fn note_rollback(&mut self, node: &str) {
        let words = format!("{node} was rolled back, and is in service. ");
        let is_its_own = |it: &&mut LastFailure| it.node.as_deref() == Some(node) && !it.msg.starts_with(&words);
        if let Some(failure) = self.last_failure.as_mut().filter(is_its_own) {
            failure.msg.insert_str(0, &words);
        }
    }

    pub fn stop_runs(&mut self, why: &str, caller: Caller<'_>) {
        for run in self.runs.iter_mut().filter(|run| run.is_of(caller)) {
            run.ending.get_or_insert_with(|| Ending::Stopped(crate::text::clip(why, 200)));
        }
    }
}
