//! What happens to a roll from outside: faults, operators, and time.

use super::runs::{self, Actor, Point, Runner};
use super::world::{BEFORE, NAMES, NOW, Next, PAST, Step, World, index_of};
use super::{Scenario, invariants};
use crate::claim::{Caller, Phase, Run, Scope};
use crate::transitions::Release as ReleaseRequest;

const EVERYTHING: ReleaseRequest<'_> = ReleaseRequest { node: None, roll_id: None };

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    /// A signal or the deadline.
    Interrupt,
    HookFails,
    HookRestartsKubelet,
    RestartDoesNothing,
    /// Every call is frozen, or every hook slow, until the claims have expired.
    Expiry,
    Halt,
    Release,
    LedgerLost,
    NodeDies,
    LatePod,
    Uncordon,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "is killed",
            Self::Interrupt => "is interrupted",
            Self::HookFails => "has a hook fail",
            Self::HookRestartsKubelet => "has a hook restart the kubelet",
            Self::RestartDoesNothing => "sends a restart that does nothing",
            Self::Expiry => "the claims expire",
            Self::Halt => "is halted by an operator",
            Self::Release => "a release begins",
            Self::LedgerLost => "the ledger is deleted",
            Self::NodeDies => "dies",
            Self::LatePod => "gets a pod past its cordon",
            Self::Uncordon => "is uncordoned by hand",
        }
    }
}

pub fn steps(world: &World, actors: &[Actor], scenario: &Scenario) -> Vec<(Step, Next)> {
    let mut steps = Vec::new();
    let mut offer = |step: Step, cost: u8, change: &dyn Fn(&mut World) -> bool| {
        let mut next = world.clone();
        next.faults_left -= cost;
        if change(&mut next) {
            steps.push((step, Ok(next)));
        }
    };
    let waits_for_a_licence = world.release.as_ref().is_some_and(|(_, waits)| *waits)
        || world.ledger.claims.values().any(|claim| claim.earlier_licence().is_some());
    if waits_for_a_licence && world.may_time_pass() {
        offer(("time", "a licence lapses"), 0, &|world| (world.let_licences_lapse(), true).1);
    }
    if matches!(world.release, Some((_, false))) {
        offer(("operator", "the release goes on"), 0, &go_on_releasing);
    }
    for node in (0..NAMES.len()).filter(|node| world.hosts[*node].dead) {
        offer((NAMES[node], "recovers"), 0, &|world| std::mem::take(&mut world.hosts[node].dead));
    }
    if world.faults_left == 0 {
        return steps;
    }
    for fault in scenario.faults.iter().copied() {
        match fault {
            Fault::Expiry | Fault::Release | Fault::LedgerLost => {
                offer(("cluster", fault.name()), 1, &|world| strike_ledger(fault, world));
            }
            Fault::NodeDies | Fault::LatePod | Fault::Uncordon => (0..NAMES.len())
                .for_each(|node| offer((NAMES[node], fault.name()), 1, &|world| strike_node(fault, world, node))),
            _ => {
                actors.iter().for_each(|it| offer((it.label(), fault.name()), 1, &|world| strike_run(fault, world, it)))
            }
        }
    }
    steps
}

/// Each of these says whether the fault can strike now.
fn strike_run(fault: Fault, world: &mut World, actor: &Actor) -> bool {
    let runner = &mut world.runners[actor.slot];
    let is_under_way = runner.at > Point::Claim && runner.at <= Point::Finish;
    match (fault, runner.at) {
        (Fault::Kill, _) if is_under_way => {
            *runner = Runner { at: Point::Stopped, rerun: runner.rerun, ..Runner::default() };
            invariants::note_stop(world, actor);
        }
        (Fault::Interrupt, _) if is_under_way => runs::fail(runner),
        (Fault::HookFails, Point::BeforeHook | Point::AfterHook) => runs::fail(runner),
        (Fault::HookRestartsKubelet, Point::BeforeHook) if actor.playbook.work & BEFORE != 0 => {
            world.hosts[actor.node].start_kubelet();
        }
        (Fault::RestartDoesNothing, Point::SendNow | Point::SendInNextTask) => {
            runner.at = runs::after_sending(runner.at)
        }
        (Fault::Halt, _) if is_under_way => {
            halt(world, Run::named(actor.playbook.holder, 0).at(&Scope::default(), NOW))
        }
        _ => return false,
    }
    true
}

fn strike_node(fault: Fault, world: &mut World, node: usize) -> bool {
    let host = &mut world.hosts[node];
    match fault {
        Fault::NodeDies => !std::mem::replace(&mut host.dead, true),
        Fault::LatePod => std::mem::take(&mut host.drained),
        _ => {
            host.truth.uncordoned_by_hand = true;
            host.cordoned_by.take().is_some()
        }
    }
}

fn strike_ledger(fault: Fault, world: &mut World) -> bool {
    if world.ledger.claims.is_empty() && world.hosts.iter().all(|host| host.cordoned_by.is_none()) {
        return false;
    }
    match fault {
        Fault::Expiry if world.may_time_pass() => {
            world.let_licences_lapse();
            world.edit(|ledger| ledger.claims.values_mut().for_each(|claim| claim.expires = PAST));
            world.hosts.iter_mut().for_each(|host| host.truth.licensed = None);
        }
        Fault::Release if world.release.is_none() => {
            let (operator, scope, view) =
                (Run { anonymous: true, ..Run::named("operator", 0) }, Scope::default(), world.view());
            let begun = world.update(|ledger| ledger.begin_release(EVERYTHING, &view, operator.at(&scope, NOW)));
            world.release = begun.ok().map(|(nodes, licensed_until)| (nodes, licensed_until.is_some()));
            world.hosts.iter_mut().for_each(|host| host.truth.licensed = None);
        }
        Fault::LedgerLost => {
            (world.ledger, world.ledger_was_lost) = (Default::default(), true);
            world.hosts.iter_mut().for_each(invariants::note_forgotten);
        }
        _ => return false,
    }
    true
}

/// Lifts one cordon, or with none left, clears the claims.
fn go_on_releasing(world: &mut World) -> bool {
    let Some((nodes, _)) = &mut world.release else { return false };
    match nodes.pop_first() {
        Some(node) if world.ledger.is_being_released(&node) => world.hosts[index_of(&node)].cordoned_by = None,
        Some(_) => {}
        None => {
            for (name, host) in NAMES.iter().zip(&mut world.hosts) {
                if world.ledger.is_being_released(name) {
                    invariants::note_forgotten(host);
                }
            }
            world.edit(|ledger| ledger.end_release(EVERYTHING));
            world.release = None;
        }
    }
    true
}

pub fn halt(world: &mut World, caller: Caller<'_>) {
    let mut uncordoned = Vec::new();
    for (name, claim) in world.ledger.clone().of_run(None, caller) {
        let host = &mut world.hosts[index_of(name)];
        host.truth.licensed = None;
        if claim.phase == Phase::Reserved {
            invariants::note_given_up(host);
            uncordoned.push(name.clone());
        }
    }
    world.edit(|ledger| ledger.halt(None, "", &uncordoned, caller));
}
