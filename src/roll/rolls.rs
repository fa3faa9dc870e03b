//! The unfinished rolls that have no `roll_id`: which nodes each has done, and which run resumes it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Caller, Ledger, Scope};
use crate::cluster::model::Stamp;

#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Roll {
    pub pending: BTreeSet<String>,
    pub done: BTreeMap<String, Stamp>,
    /// The finished nodes that are known not to have rebooted, which a run that reboots must not skip.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub not_rebooted: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deferred: Option<Deferral>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// A deferred roll is resumed however old it is. Other jobs come and go meanwhile, and must neither skip its nodes nor
/// end it.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Deferral {
    /// Several, where hosts have options of their own.
    jobs: BTreeSet<String>,
    /// The run that has resumed it, whose other jobs belong to it too.
    holder: Option<String>,
}

impl Roll {
    fn is_open_to(&self, Caller { run, scope, .. }: Caller<'_>) -> bool {
        self.deferred.as_ref().is_none_or(|it| {
            scope.roll_id.is_none() && (it.jobs.contains(&scope.job) || it.holder.as_ref() == Some(&run.holder))
        })
    }

    /// A run continues a roll when it has one of the nodes that the roll had yet to finish.
    fn overlaps(&self, caller: Caller<'_>) -> bool {
        let scope = caller.scope;
        let is_pending = |node: &String| self.pending.contains(node) && !scope.passed_over.contains(node);
        // This is asked for each node, and the pending ones tend to come last.
        scope.roll_id.is_none() && self.is_open_to(caller) && scope.nodes.iter().rev().any(is_pending)
    }

    fn is_resumed_by(&self, caller: Caller<'_>) -> bool {
        let is_recent = |at: &Stamp| caller.scope.is_recent(*at, caller.now);
        self.overlaps(caller) && (self.deferred.is_some() || self.done.values().any(is_recent))
    }

    pub(super) fn finished_at(&self, node: &str, scope: &Scope) -> Option<Stamp> {
        self.done.get(node).copied().filter(|_| !(scope.work.reboot && self.not_rebooted.contains(node)))
    }
}

impl Ledger {
    /// A deferred roll comes first, since it is known to be this job's.
    pub fn resumed_roll(&self, caller: Caller<'_>) -> Option<&Roll> {
        self.rolls.iter().filter(|roll| roll.is_resumed_by(caller)).min_by_key(|roll| roll.deferred.is_none())
    }

    pub fn has_outdated_roll(&self, caller: Caller<'_>) -> bool {
        self.rolls.iter().any(|roll| roll.overlaps(caller) && !roll.is_resumed_by(caller))
    }

    pub fn has_deferred_roll_of_another_job(&self, caller: Caller<'_>) -> bool {
        let shares_nodes = |roll: &Roll| caller.scope.nodes.iter().any(|node| roll.pending.contains(node));
        self.rolls.iter().any(|roll| shares_nodes(roll) && !roll.is_open_to(caller))
    }

    /// `began` is when the node's claim was taken: a slow node must not expire its own roll.
    pub(super) fn note_in_rolls(&mut self, node: &str, rebooted: bool, began: Stamp, caller: Caller<'_>) {
        let scope = &Scope { passed_over: &caller.scope.passed_over - &[node.into()].into(), ..caller.scope.clone() };
        let caller = Caller { scope, ..caller };
        self.drop_passed_over(caller);
        self.rolls.retain(|roll| roll.is_resumed_by(Caller { now: began, ..caller }) || !roll.overlaps(caller));
        if scope.roll_id.is_none() && !scope.resume_within.is_zero() && !scope.nodes.is_empty() {
            let roll = self.roll_of(caller);
            let is_due = |node: &&String| roll.finished_at(node, scope).is_none() && !scope.passed_over.contains(*node);
            let unfinished: Vec<_> = scope.nodes.iter().filter(is_due).cloned().collect();
            roll.pending.extend(unfinished);
        }
        for roll in self.rolls.iter_mut().filter(|roll| roll.is_open_to(caller)) {
            if roll.pending.remove(node) || roll.done.contains_key(node) && roll.overlaps(caller) {
                roll.done.insert(node.into(), caller.now);
                roll.not_rebooted.retain(|other| other != node);
                roll.not_rebooted.extend((!rebooted).then(|| node.to_owned()));
                if let Some(deferral) = &mut roll.deferred {
                    deferral.jobs.insert(scope.job.clone());
                    deferral.holder = (!caller.run.anonymous).then(|| caller.run.holder.clone());
                }
            }
        }
        self.rolls.retain(|roll| !roll.pending.is_empty());
    }

    /// `done` is what the run knows to be finished. With `resume_within: 0`, no roll has noted that. A later run
    /// with any of its `jobs` resumes it.
    pub(super) fn defer_roll(
        &mut self,
        left: &[String],
        done: BTreeMap<String, Stamp>,
        jobs: BTreeSet<String>,
        caller: Caller<'_>,
    ) {
        self.drop_passed_over(caller);
        if caller.scope.roll_id.is_some() || left.is_empty() || done.is_empty() {
            return;
        }
        let roll = self.roll_of(caller);
        roll.pending.extend(left.iter().cloned());
        roll.pending.retain(|node| !done.contains_key(node));
        roll.done.retain(|node, _| !left.contains(node));
        roll.done.extend(done);
        let deferral = roll.deferred.get_or_insert_default();
        deferral.jobs.extend(jobs);
        deferral.holder = None;
    }

    /// A roll that waited for such a node would never end, and later runs would skip what it has done.
    fn drop_passed_over(&mut self, caller: Caller<'_>) {
        for roll in self.rolls.iter_mut().filter(|roll| caller.scope.roll_id.is_none() && roll.is_open_to(caller)) {
            roll.pending.retain(|node| !caller.scope.passed_over.contains(node));
        }
        self.rolls.retain(|roll| !roll.pending.is_empty());
    }

    /// The roll that the caller continues, or a new one.
    fn roll_of(&mut self, caller: Caller<'_>) -> &mut Roll {
        let overlapping = self.rolls.iter().enumerate().filter(|(_, roll)| roll.overlaps(caller));
        match overlapping.min_by_key(|(_, roll)| roll.deferred.is_none()) {
            Some((index, _)) => &mut self.rolls[index],
            None => self.rolls.push_mut(Roll::default()),
        }
    }
}
