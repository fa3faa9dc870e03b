//! The life of a claim. Each transition may be applied twice, since the answer to its write can be lost.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::admission::Admission;
use crate::claim::{
    AFTER_RESTART, Attempt, BEFORE_RESTART, Caller, Claim, PassedOver, PendingStep, Phase, Process, RequiredSteps,
    Standing, VERIFY,
};
use crate::gather::Gather;
use crate::health::Record;
use crate::history::{Ledger, Refusal};
use crate::model::{NodeState, Stamp};
use crate::proof::{Capabilities, Proof};

/// What a node needs from a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remaining {
    Restart,
    /// An earlier run proved the restart, and stopped afterwards.
    Restore,
    /// It finished its part in this roll at that time.
    Nothing(Stamp),
    PassOver(PassedOver),
}

/// A node as it is when it is claimed.
#[derive(Clone, Default)]
pub struct Before {
    pub record: Record,
    pub capabilities: Capabilities,
    /// This call has judged the cluster's health for it.
    pub is_checked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restoration {
    Finished,
    /// The claim stays until the user's tasks after the restart have passed.
    AwaitsTasks,
    /// Every node that the verdict excused has come back since, and the last one must judge the whole cluster.
    JudgeAgain,
}

/// Questions.
impl Ledger {
    pub fn remaining(&self, node: &str, caller: Caller<'_>) -> Remaining {
        if let Some(why) = self.passed_over(node, caller) {
            return Remaining::PassOver(why);
        }
        match (self.claims.get(node), self.finished_at(node, caller)) {
            (Some(claim), _) if claim.proves_restart_for(node, caller) => Remaining::Restore,
            (None, Some(at)) => Remaining::Nothing(at),
            _ => Remaining::Restart,
        }
    }

    /// Refuses a node that another run has, unless this one takes over, or that another call of this run has.
    pub fn may_take(&self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        let Some(claim) = self.claims.get(node) else { return Ok(()) };
        match claim.standing(caller) {
            Standing::Own | Standing::Abandoned => Ok(()),
            Standing::Live if caller.run.take_over => Ok(()),
            Standing::Live | Standing::Busy => {
                Err(Refusal::Claimed { node: node.into(), claim: claim.summary(caller).into() })
            }
        }
    }

    /// Refuses a node whose claim is owed more than `offered`.
    pub fn covers_pending_steps(&self, node: &str, offered: &RequiredSteps, caller: Caller<'_>) -> Result<(), Refusal> {
        let Some(claim) = self.claims.get(node) else { return Ok(()) };
        let offered = RequiredSteps { reboot: offered.reboot || caller.scope.reboots_if_needed, ..offered.clone() };
        let owed = claim.owed.beyond(&offered, &caller.scope.waived);
        if owed.is_empty() {
            return Ok(());
        }
        Err(Refusal::Owed { node: node.into(), owed, failure: claim.failure.clone() })
    }

    pub fn is_claimed_by_run(&self, node: &str, caller: Caller<'_>) -> bool {
        self.claims.get(node).is_some_and(|claim| claim.is_of_run(caller))
    }

    /// The node first. Only a batch's first call claims the others, or one that has finished would be taken out again.
    pub fn going(&self, node: &str, batch: &[String], caller: Caller<'_>) -> Vec<String> {
        let is_first = !self.is_claimed_by_run(node, caller);
        let is_due = |mate: &str| self.finished_at(mate, caller).is_none() && !self.passes_over(mate, caller);
        let joins = |mate: &str| if is_first { is_due(mate) } else { self.is_claimed_by_run(mate, caller) };
        let mates = batch.iter().filter(|mate| *mate != node && joins(mate));
        std::iter::once(node.into()).chain(mates.cloned()).collect()
    }

    /// The claim that this call took, unless it has lost it.
    pub fn held(&self, node: &str, caller: Caller<'_>) -> Result<&Claim, Refusal> {
        match self.claims.get(node) {
            Some(claim) if claim.is_held_by(caller.run) => Ok(claim),
            other => Err(lost(node, other, caller)),
        }
    }

    fn held_mut(&mut self, node: &str, caller: Caller<'_>) -> Result<&mut Claim, Refusal> {
        match self.claims.get_mut(node) {
            Some(claim) if claim.is_held_by(caller.run) => Ok(claim),
            other => Err(lost(node, other.as_deref(), caller)),
        }
    }

    /// Whether a call that holds `node` may cordon `mate`, which is that node or one of its batch. Another call of the
    /// batch may have put its own node back in service since.
    pub fn may_cordon(&self, node: &str, mate: &str, caller: Caller<'_>) -> Result<bool, Refusal> {
        self.held(node, caller)?;
        Ok(self
            .claims
            .get(mate)
            .is_some_and(|claim| claim.is_of_run(caller) && claim.failure.is_none() && claim.phase.proof().is_none()))
    }

    /// Whether the restart may be sent now, as far as the claim and the nodes tell.
    pub fn may_restart(&self, node: &str, admission: Admission<'_>) -> Result<(), Refusal> {
        self.held(node, admission.caller)?;
        if admission.node(node).is_none_or(|node| node.cordon.is_none() && !node.agentless) {
            return Err(Refusal::NotCordoned { node: node.into() });
        }
        admission.admit(self, &[node.into()])
    }

    /// The calls that are working on other nodes than `node`, and may still evict pods there.
    pub fn calls_taking_out(&self, node: &str, caller: Caller<'_>) -> BTreeMap<String, Process> {
        let may_evict = |claim: &Claim| claim.is_at_work(caller) && claim.phase.proof().is_none();
        let others = self.claims.iter().filter(|(other, claim)| *other != node && may_evict(claim));
        others.filter_map(|(other, claim)| Some((other.clone(), claim.process.clone()?))).gather()
    }

    /// Whether a turn is still to judge the cluster with the claimed `node` back in it: a run is at work on that node, or
    /// the caller's will take it up. Nobody comes back to any other claim, so that must not excuse a fault for ever.
    pub fn is_attended(&self, node: &String, batch: &[String], caller: Caller<'_>) -> bool {
        let is_named = batch.contains(node) || caller.scope.nodes.contains(node);
        let will_be_taken_up = is_named && !self.passes_over(node, caller);
        self.claims.get(node).is_some_and(|claim| claim.is_at_work(caller) || will_be_taken_up)
    }

    /// The claimed nodes that are not back in service yet, but for `node`.
    pub fn still_out<'a>(&'a self, node: &'a str) -> impl Iterator<Item = (&'a String, &'a Claim)> {
        self.claims.iter().filter(move |(other, claim)| *other != node && !matches!(claim.phase, Phase::Restored(..)))
    }
}

pub(super) fn lost(node: &str, claim: Option<&Claim>, caller: Caller<'_>) -> Refusal {
    let node = node.into();
    match claim {
        None => Refusal::Released { node },
        Some(claim @ Claim { failure: Some(reason), .. }) if claim.standing(caller) == Standing::Own => {
            Refusal::Halted { node, reason: reason.clone() }
        }
        Some(claim) => Refusal::TakenOver { node, claim: claim.summary(caller).into() },
    }
}

/// Transitions, in the order of a turn.
impl Ledger {
    /// Any phase, or no claim, to `Draining`; the rest of the batch is `Reserved`. Returns the nodes to cordon.
    pub fn claim(
        &mut self,
        node: &str,
        batch: &[String],
        before: &BTreeMap<String, Before>,
        admission: Admission<'_>,
        reserve_for: Duration,
    ) -> Result<Vec<String>, Refusal> {
        let caller = admission.caller;
        self.agentless.extend(admission.nodes.iter().filter(|it| it.agentless).map(|it| it.name.clone()));
        let agentless = self.agentless.clone();
        self.forget(|name| admission.node(name).is_none() && !agentless.contains(name));
        let mut going = self.going(node, batch, caller);
        going.retain(|name| before.contains_key(name));
        self.may_begin(node, caller)?;
        admission.admit(self, &going)?;
        self.finished_by.retain(|other, holder| other != node && *holder != caller.run.holder);
        for state in going.iter().filter_map(|name| admission.node(name)) {
            let before = &before[&state.name];
            let is_new = !self.claims.contains_key(&state.name);
            let claim = self.claims.entry(state.name.clone()).or_insert_with(|| opened(state, before, admission));
            if state.name != node && !is_new && claim.is_of_run(caller) {
                claim.keep_with_its_batch(caller, reserve_for, before.is_checked);
                continue;
            }
            // An adopted claim keeps its record, but the run that made that may have only cordoned.
            claim.record.add_owners(before.record.owners.clone());
            claim.record.storage.merge(&before.record.storage);
            if state.name == node {
                claim.begin_drain(caller);
            } else {
                claim.licensed_until = claim.open_licence(caller);
                // The other run's restart must not pass for one that this run has under way.
                if matches!(claim.phase, Phase::Prepared(_)) {
                    claim.phase = Phase::Draining;
                }
                claim.keep_for_next_call(caller, reserve_for);
            }
        }
        going.retain(|name| self.claims.get(name).is_some_and(|claim| claim.phase.proof().is_none()));
        Ok(going)
    }

    /// Refuses to begin a restart that another call has done, or has been told to send, or that would skip work.
    pub fn may_begin(&self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        self.may_take(node, caller)?;
        if self.remaining(node, caller) != Remaining::Restart {
            return Err(Refusal::JustRolled { node: node.into() });
        }
        self.may_start(node, caller)?;
        let is_under_way = |claim: &Claim| {
            let resting = claim.is_resting() && caller.now <= claim.expires;
            let confirmed = matches!(&claim.phase, Phase::Prepared(attempt) if attempt.confirmed);
            confirmed && resting && claim.standing(caller) == Standing::Own && !caller.run.take_over
        };
        if self.claims.get(node).is_some_and(is_under_way) {
            return Err(Refusal::AlreadyConfirmed { node: node.into() });
        }
        self.covers_pending_steps(node, &caller.scope.work, caller)
    }

    /// Takes up a claim that an earlier call of this run left resting. Unlike `claim`, it never takes another's.
    pub fn resume(&mut self, node: &str, caller: Caller<'_>) -> Result<&mut Claim, Refusal> {
        match self.claims.get_mut(node) {
            Some(claim)
                if claim.standing(caller) == Standing::Own && (claim.failure.is_none() || claim.was_cut_off) =>
            {
                claim.hold(caller);
                Ok(claim)
            }
            Some(claim) if claim.standing(caller) == Standing::Busy => {
                Err(Refusal::Claimed { node: node.into(), claim: claim.summary(caller).into() })
            }
            other => Err(lost(node, other.as_deref(), caller)),
        }
    }

    /// As `resume`, for `state: confirmed`, which passes once for each attempt. The role asks again only for a restart
    /// that it has not sent, or that the host has refused.
    pub fn resume_to_confirm(&mut self, node: &str, caller: Caller<'_>) -> Result<Attempt, Refusal> {
        let attempt = match &self.resume(node, caller)?.phase {
            Phase::Prepared(attempt) if attempt.confirmed && !caller.run.follows_steps => {
                return Err(Refusal::AlreadyConfirmed { node: node.into() });
            }
            Phase::Prepared(attempt) => attempt.clone(),
            other => return Err(Refusal::WrongPhase { node: node.into(), phase: other.name(), needed: "prepared" }),
        };
        self.covers_pending_steps(node, &caller.scope.work, caller).map(|()| attempt)
    }

    pub fn renew(&mut self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        self.held_mut(node, caller).map(|claim| claim.hold(caller))
    }

    /// `Draining` or `Prepared` to `Prepared`, which licenses the restart. If the attempt is confirmed, the user's
    /// tasks before it have passed, and no other call will be told to send it.
    pub fn mark_prepared(
        &mut self,
        node: &str,
        attempt: Attempt,
        valid_for: Duration,
        admission: Admission<'_>,
    ) -> Result<(), Refusal> {
        self.may_restart(node, admission)?;
        let caller = admission.caller;
        let claim = self.held_mut(node, caller)?;
        let mut passed = RequiredSteps::default();
        if attempt.confirmed {
            passed = caller.scope.work.only(BEFORE_RESTART);
            claim.owed.tasks.remove(BEFORE_RESTART);
        }
        claim.owed.reboot |= caller.scope.work.reboot;
        claim.phase = Phase::Prepared(Attempt { passed: Some(passed), ..attempt });
        (claim.was_prepared, claim.licensed_until) = (true, Some(caller.now.plus(valid_for)));
        claim.hold(caller);
        Ok(())
    }

    /// Leaves the claim to the run's next call.
    pub fn keep_for_next_call(&mut self, node: &str, caller: Caller<'_>, duration: Duration) -> Result<(), Refusal> {
        let rests = |claim: &Claim| claim.is_resting() && claim.standing(caller) == Standing::Own;
        if self.claims.get(node).is_some_and(rests) {
            return Ok(());
        }
        self.held_mut(node, caller).map(|claim| claim.keep_for_next_call(caller, duration))
    }

    /// Takes a claim, of any run that may be taken, to prove and restore its node. `passed` are the user's tasks that
    /// have run since the module was last asked.
    pub fn adopt(&mut self, node: &str, passed: &RequiredSteps, caller: Caller<'_>) -> Result<Claim, Refusal> {
        self.may_take(node, caller)?;
        // An owed reboot is not the caller's to pay: the proof will insist on it.
        let mut offered = RequiredSteps { reboot: true, ..caller.scope.work.after_sending() };
        offered.tasks.extend(passed.tasks.clone());
        self.covers_pending_steps(node, &offered, caller)?;
        let claim = self.claims.get_mut(node).ok_or_else(|| lost(node, None, caller))?;
        let reboot = claim.owed.reboot && !caller.scope.waived.contains(&PendingStep::Reboot.name());
        claim.owed = RequiredSteps { reboot, ..caller.scope.work.after_sending() };
        claim.owed.tasks.retain(|hook, _| !passed.tasks.contains_key(hook));
        claim.phase = match std::mem::replace(&mut claim.phase, Phase::Draining) {
            Phase::Proved(attempt, proof) | Phase::Restored(attempt, proof) => match caller.scope.work.reboot {
                true if !proof.rebooted => Phase::Prepared(attempt),
                _ => Phase::Proved(attempt, proof),
            },
            unproved => unproved,
        };
        (claim.opened_by, claim.licensed_until) = (None, claim.open_licence(caller));
        claim.hold(caller);
        Ok(claim.clone())
    }

    /// Refuses the word that the tasks of `verify` have passed, unless `state: proved` has just let them run.
    pub fn may_have_verified(&self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        let Some(claim) = self.claims.get(node) else { return Ok(()) };
        let was_let_run = claim.standing(caller) == Standing::Own && claim.is_resting();
        match claim.phase.proof() {
            Some(_) if was_let_run || !claim.owed.tasks.contains_key(VERIFY) => Ok(()),
            _ => Err(Refusal::WrongPhase { node: node.into(), phase: claim.phase.name(), needed: "proved" }),
        }
    }

    /// To `Proved`.
    pub fn mark_proved(&mut self, node: &str, proof: &Proof, caller: Caller<'_>) -> Result<(), Refusal> {
        let claim = self.held_mut(node, caller)?;
        claim.phase = Phase::Proved(claim.phase.attempt().cloned().unwrap_or_default(), proof.clone());
        claim.owed.reboot &= !proof.rebooted;
        claim.licensed_until = None;
        Ok(())
    }

    /// As `mark_restored`, for a node that was restarted without a claim. It gets one only if tasks are owed.
    pub fn mark_restored_unclaimed(
        &mut self,
        node: &str,
        proof: &Proof,
        excused: &[String],
        caller: Caller<'_>,
    ) -> Result<Restoration, Refusal> {
        self.claims.entry(node.into()).or_insert_with(|| {
            let (phase, owed) =
                (Phase::Proved(Attempt::default(), proof.clone()), caller.scope.work.only(AFTER_RESTART));
            let mut claim = Claim { phase, opened_by: None, was_prepared: true, owed, ..Claim::reserved(caller) };
            claim.hold(caller);
            claim
        });
        let restoration = self.mark_restored(node, excused, caller)?;
        self.claims.retain(|other, _| other != node || restoration != Restoration::JudgeAgain);
        Ok(restoration)
    }

    /// `Proved` to `Restored`, or to the end if nothing is owed. `excused` are the other nodes that the verdict on
    /// the cluster excused for being out.
    pub fn mark_restored(
        &mut self,
        node: &str,
        excused: &[String],
        caller: Caller<'_>,
    ) -> Result<Restoration, Refusal> {
        let claim = self.held(node, caller)?.clone();
        let (Phase::Proved(attempt, proof) | Phase::Restored(attempt, proof)) = claim.phase.clone() else {
            return Err(Refusal::WrongPhase { node: node.into(), phase: claim.phase.name(), needed: "restored" });
        };
        let next_back = self.still_out(node).map(|(other, _)| other.clone()).find(|other| excused.contains(other));
        match next_back.and_then(|other| self.claims.get_mut(&other)) {
            Some(other) => other.inherit(&claim),
            None if excused.is_empty() => {}
            None => return Ok(Restoration::JudgeAgain),
        }
        if claim.is_withdrawn {
            return self.end_rollback(node, caller).map(|()| Restoration::Finished);
        }
        // The node's own pods, which come before the cluster, were judged with the version.
        let owed = RequiredSteps { version: None, ..claim.owed };
        if owed == RequiredSteps::default() {
            self.note_finished(node, proof.rebooted, caller);
            return Ok(Restoration::Finished);
        }
        let claim = self.held_mut(node, caller)?;
        (claim.phase, claim.owed) = (Phase::Restored(attempt, proof), owed);
        Ok(Restoration::AwaitsTasks)
    }

    /// `Restored` to the end: the user's tasks after the restart have passed.
    pub fn finish(&mut self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        let rebooted = match &self.resume(node, caller)?.phase {
            Phase::Restored(_, proof) => proof.rebooted,
            other => return Err(Refusal::WrongPhase { node: node.into(), phase: other.name(), needed: "restored" }),
        };
        self.covers_pending_steps(node, &caller.scope.work.only(AFTER_RESTART), caller)?;
        self.note_finished(node, rebooted, caller);
        Ok(())
    }
}

/// A node with a roll's cordon and no claim may be anywhere in a turn, so it is not simply put back after a failure.
fn opened(node: &NodeState, before: &Before, admission: Admission<'_>) -> Claim {
    let claim = Claim {
        server: node.server,
        allowed_out: admission.allowed_out(),
        record: before.record.clone(),
        capabilities: Some(before.capabilities.clone()),
        ..Claim::reserved(admission.caller)
    };
    match node.roll_holder() {
        Some(_) => Claim { phase: Phase::Draining, opened_by: None, was_prepared: true, ..claim },
        None => claim,
    }
}

impl Claim {
    /// With few forks a batch's drains may outlast its claims, so each that begins renews those that wait for it. A
    /// reservation stands for the batch's check, and is renewed only by the call that has found it lapsed, and checked again.
    pub(super) fn keep_with_its_batch(&mut self, caller: Caller<'_>, duration: Duration, is_checked: bool) {
        let waits = match &self.phase {
            Phase::Reserved => is_checked && caller.now > self.expires,
            Phase::Prepared(attempt) => !attempt.confirmed,
            _ => false,
        };
        if waits && self.is_resting() {
            self.expires = self.expires.max(caller.now.plus(duration));
        }
    }

    fn begin_drain(&mut self, caller: Caller<'_>) {
        let is_own = self.standing(caller) == Standing::Own;
        if self.phase == Phase::Reserved && is_own {
            self.opened_by = Some(caller.run.process.clone());
        }
        // A run that repeats `prepared` is not about to send the restart that the first one allowed.
        let repeats = is_own && self.is_resting() && self.phase.attempt().is_some_and(|attempt| !attempt.confirmed);
        self.licensed_until = self.open_licence(caller).filter(|_| !repeats);
        self.hold(caller);
        (self.phase, self.taken, self.is_withdrawn) = (Phase::Draining, caller.now, false);
        let scope = caller.scope;
        let stays_owed =
            self.owed.reboot && scope.reboots_if_needed && !scope.waived.contains(&PendingStep::Reboot.name());
        self.owed = RequiredSteps { reboot: scope.work.reboot || stays_owed, ..scope.work.clone() };
        self.roll_id.clone_from(&scope.roll_id);
    }
}
