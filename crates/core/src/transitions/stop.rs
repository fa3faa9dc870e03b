//! The transitions that end a turn early: a call's own failure, `halted` and `released`.

use std::collections::BTreeSet;

use crate::claim::{Caller, Claim, Phase, Restarts, RollId, Standing};
use crate::gather::Gather;
use crate::history::{Ledger, Refusal};
use crate::model::{NodeState, Stamp};
use crate::text;

/// The failure that marks a claim while its cordon is being lifted.
const BEING_RELEASED: &str = "it was given up with state: released";

/// Which claims and records `released` clears.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub node: Option<&'a str>,
    pub roll_id: Option<&'a RollId>,
}

impl Ledger {
    /// Leaves the claim of a call that has failed for the next run.
    pub fn fail(&mut self, node: &str, reason: &str, was_cut_off: bool, caller: Caller<'_>) {
        let is_ours = |claim: &&mut Claim| claim.process.as_ref() == Some(&caller.run.process);
        if let Some(claim) = self.claims.get_mut(node).filter(is_ours) {
            claim.was_cut_off = was_cut_off && claim.failure.is_none() && caller.run.follows_steps;
            claim.failure.get_or_insert_with(|| text::quote(reason));
            claim.process = None;
        }
    }

    /// The nodes that a call which has sent no restart may put back in service: those that it took out itself.
    pub fn opened_by(&self, caller: Caller<'_>) -> Vec<String> {
        let untouched = |claim: &Claim| claim.phase == Phase::Reserved && claim.standing(caller) == Standing::Own;
        let opened = self.claims.iter().filter(|(_, claim)| {
            claim.opened_by.as_ref() == Some(&caller.run.process) && (claim.is_held_by(caller.run) || untouched(claim))
        });
        opened.map(|(node, _)| node.clone()).collect()
    }

    /// Drops those claims, once their cordons are lifted.
    pub fn give_back(&mut self, caller: Caller<'_>) {
        let opened = self.opened_by(caller);
        self.claims.retain(|node, _| !opened.contains(node));
    }

    /// The claims of the caller's run, on `only` or on any node.
    pub fn of_run<'a>(
        &'a self,
        only: Option<&'a str>,
        caller: Caller<'a>,
    ) -> impl Iterator<Item = (&'a String, &'a Claim)> {
        self.claims.iter().filter(move |(node, claim)| {
            // Without holders, a node's name is all that can say which call is meant.
            let is_named = only.is_some() && claim.anonymous && caller.run.anonymous;
            only.is_none_or(|only| only == *node) && (is_named || claim.is_of_run(caller))
        })
    }

    /// Marks the run's claims as failed, which stops its calls. Those in `uncordoned` that are only reserved go.
    pub fn halt(&mut self, only: Option<&str>, reason: &str, uncordoned: &[String], caller: Caller<'_>) {
        let halted: Vec<_> = self.of_run(only, caller).map(|(node, _)| node.clone()).collect();
        for (_, claim) in self.claims.iter_mut().filter(|(node, _)| halted.contains(node)) {
            claim.failure.get_or_insert_with(|| text::quote(reason));
            claim.was_cut_off = false;
        }
        self.claims
            .retain(|node, it| !(halted.contains(node) && uncordoned.contains(node) && it.phase == Phase::Reserved));
    }

    /// The first step of a release: stops the calls on the claims that it covers. Returns their nodes with those that
    /// have only a cordon, and the moment until which a restart may be on its way to one of them.
    pub fn begin_release(
        &mut self,
        release: Release<'_>,
        nodes: &[NodeState],
        caller: Caller<'_>,
    ) -> Result<(BTreeSet<String>, Option<Stamp>), Refusal> {
        let left_out = self.left_out(nodes, caller).into_iter().map(|out| out.node);
        let covered: BTreeSet<_> = left_out.filter(|node| release.covers(self, node)).gather();
        let is_another_runs = |claim: &Claim| claim.standing(caller) == Standing::Live;
        // Without a holder this is an administrator's decision. With one it is a run, which keeps off another's node.
        if !caller.run.anonymous {
            let mut foreign = covered.iter().filter(|node| self.claims.get(*node).is_some_and(is_another_runs));
            foreign.try_for_each(|node| self.may_take(node, caller))?;
        }
        let mut licensed_until = None;
        for (_, claim) in self.claims.iter_mut().filter(|(node, _)| covered.contains(*node)) {
            (claim.failure, claim.was_cut_off) = (Some(BEING_RELEASED.into()), false);
            licensed_until = licensed_until.max(claim.open_licence(caller));
        }
        Ok((covered, licensed_until))
    }

    /// False for a node that a run has claimed since the release began, whose cordon must stay.
    pub fn is_being_released(&self, node: &str) -> bool {
        self.claims.get(node).is_none_or(Claim::is_being_released)
    }

    /// The last step of a release, once the cordons are lifted.
    pub fn end_release(&mut self, release: Release<'_>) {
        let before = self.clone();
        let is_cleared = |node: &str| release.covers(&before, node) && before.is_being_released(node);
        self.forget(is_cleared);
        let cleared = before.restarted.iter().filter(|(node, _)| is_cleared(node));
        let kept =
            cleared.filter_map(|(node, ids)| Some((node.clone(), release.ids_kept(ids, before.claims.get(node))?)));
        self.restarted.extend(kept);
        if release.node.is_none() {
            self.runs.retain(|run| release.roll_id.is_some_and(|id| run.roll_id.as_ref() != Some(id)));
            self.last_failure.take_if(|_| release.roll_id.is_none());
            self.snapshot.take_if(|snapshot| release.roll_id.is_none_or(|id| snapshot.roll_id.as_ref() == Some(id)));
        }
    }
}

impl Claim {
    pub fn is_being_released(&self) -> bool {
        self.failure.as_deref() == Some(BEING_RELEASED)
    }
}

impl Release<'_> {
    /// What finished turns have recorded for a node stays, but for the id that the release names.
    fn ids_kept(&self, ids: &Restarts, claim: Option<&Claim>) -> Option<Restarts> {
        // A node that may have been restarted for a newer id is no longer known to run the one before it.
        let superseded = claim.filter(|claim| claim.was_prepared).and_then(|claim| claim.roll_id.as_ref());
        let named = self.roll_id.filter(|id| ids.at(id, false).is_some());
        superseded.into_iter().chain(named).try_fold(ids.clone(), Restarts::without)
    }

    pub fn covers(&self, ledger: &Ledger, node: &str) -> bool {
        let is_for = |id: &RollId| match ledger.claims.get(node) {
            Some(claim) => claim.roll_id.as_ref() == Some(id),
            None => ledger.restarted.get(node).is_some_and(|restarts| restarts.at(id, false).is_some()),
        };
        self.node.is_none_or(|only| only == node) && self.roll_id.is_none_or(is_for)
    }
}
