//! What a run does in each step. Which step follows is for the real `next_step` to say.

use std::collections::BTreeMap;

use super::actor::{Actor, CLAIM_FOR, Point, Runner, TASKS};
use super::world::{AFTER, Delivery, Event, NAMES, Next, REBOOT, VERIFIED, World, index_of};
use super::{Scenario, invariants};
use crate::claim::{Attempt, LICENCE, LastTurn, RequiredSteps, Standing, VERIFY, gates_hold, may_have_restarted};
use crate::history::Refusal;
use crate::licence::Permission;
use crate::proof::{Baseline, Evidence};
use crate::steps::{Step, next_step};
use crate::transitions::{Before, Remaining, Restoration};

/// What happened, and the point that follows.
type Move = Result<(&'static str, Point), Setback>;

/// Why a step did not go as planned.
enum Setback {
    Refused(Refusal),
    /// It waits for time to pass, or for a gate.
    Blocked,
    Violation(String),
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<String> for Setback {
    fn from(violation: String) -> Self {
        Self::Violation(violation)
    }
}

pub fn moves(world: &World, actors: &[Actor], scenario: &Scenario) -> Vec<(Event, Next)> {
    let mut moves = Vec::new();
    for actor in actors {
        let (slot, runner) = (actor.slot, &world.runners[actor.slot]);
        if runner.at == Point::Stopped && runner.rerun.is_none() {
            for index in 0..scenario.runs[slot].1.len() {
                let mut next = world.clone();
                next.runners[slot] = Runner::new(Some(index), 0, Point::Start);
                moves.push(((actor.label(), "is run again"), Ok(next)));
            }
        }
        if runner.at >= Point::Stopped {
            continue;
        }
        let mut next = world.clone();
        let (what, next) = match advance(actor, &mut next) {
            Ok(what) => (what, Ok(next)),
            Err(Setback::Blocked) => continue,
            Err(Setback::Violation(violation)) => ("goes on", Err(violation)),
            Err(Setback::Refused(refusal)) => refused(actor, world, &refusal),
        };
        moves.push(((actor.label(), what), next));
    }
    moves
}

fn refused(actor: &Actor, world: &World, refusal: &Refusal) -> (&'static str, Next) {
    let mut next = world.clone();
    let runner = &mut next.runners[actor.slot];
    let has_claim = runner.is_under_way();
    if refusal.can_mend() {
        (runner.at, runner.view) = (if has_claim { Point::Drain } else { Point::Look }, None);
        return ("waits", Ok(next));
    }
    match has_claim {
        true => fail(runner, false),
        false => *runner = Runner::new(runner.rerun, 0, Point::Stopped),
    }
    let what = if matches!(refusal, Refusal::Paused { .. }) { "is held by the pause" } else { "is refused" };
    (what, invariants::waiting_beats_refusing(world, actor, refusal).map(|()| next))
}

/// The call fails, and cleans up after itself.
pub fn fail(runner: &mut Runner, was_cut_off: bool) {
    (runner.at, runner.view, runner.to_cordon) = (Point::CleanUp { was_cut_off }, None, Vec::new());
}

fn advance(actor: &Actor, world: &mut World) -> Result<&'static str, Setback> {
    let mut runner = world.runners[actor.slot].clone();
    let (what, at) = match (runner.step, runner.at) {
        (_, Point::CleanUp { .. } | Point::Halt | Point::Close) => end(actor, world, &mut runner)?,
        (_, Point::Answer) => ("has its answer", Point::Answer),
        (
            Step::Begun | Step::Snapshotted | Step::BeforeDrainTasks | Step::Inspected | Step::Started | Step::Booted,
            _,
        ) => ("needs nothing of the cluster", Point::Answer),
        (Step::BeforeRestartTasks | Step::VerifyTasks | Step::AfterRestartTasks, _) => {
            let (work, ..) = TASKS.into_iter().find(|(_, step, _)| *step == runner.step).unwrap();
            invariants::note_tasks(&mut world.hosts[actor.node], work);
            ("runs the user's tasks", Point::Answer)
        }
        (Step::Prepared, Point::Start | Point::Look | Point::Claim | Point::Cordon) => {
            take_out(actor, world, &mut runner)?
        }
        (Step::Prepared | Step::Confirmed, _) => license(actor, world, &mut runner)?,
        (Step::Restarted, _) => restart(actor, world, &mut runner)?,
        (Step::RollbackBegun | Step::Withdrawn | Step::RollbackTasks | Step::RolledBack, _) => {
            unreachable!("no playbook of the model has rollback_tasks")
        }
        (Step::Proved | Step::Restored | Step::Finished, _) => restore(actor, world, &mut runner)?,
    };
    // An answer is a state of its own only where it can still be lost.
    let may_be_lost = actor.playbook.is_role
        && world.answers_may_be_lost()
        && runner.at != Point::Answer
        && runner.step != Step::Begun;
    world.runners[actor.slot] = match at {
        Point::Answer if !may_be_lost => go_on(actor, runner),
        Point::Done | Point::Stopped => Runner::new(runner.rerun, 0, at),
        _ => Runner { at, ..runner },
    };
    Ok(what)
}

fn go_on(actor: &Actor, runner: Runner) -> Runner {
    let call = runner.call + u32::from(actor.playbook.is_role);
    match next_step(runner.step, &actor.route, runner.found) {
        Some(step) => Runner { step, at: Point::Start, seen: runner.found, call, ..runner },
        None if runner.turn + 1 < actor.playbook.nodes.len() => {
            Runner::new(runner.rerun, runner.turn + 1, Point::Start)
        }
        None => Runner::new(runner.rerun, runner.turn, if actor.playbook.is_role { Point::Close } else { Point::Done }),
    }
}

/// As `read_ledger`: a call of the role waits for its own earlier delivery to end.
fn wait_for_first_delivery(actor: &Actor, world: &World) -> Result<(), Setback> {
    let is_busy = world.ledger.claims.get(actor.name()).is_some_and(|it| it.standing(actor.caller()) == Standing::Busy);
    if actor.playbook.is_role && is_busy { Err(Setback::Blocked) } else { Ok(()) }
}

fn take_out(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let (name, caller) = (actor.name(), actor.caller());
    Ok(match runner.at {
        Point::Start => {
            wait_for_first_delivery(actor, world)?;
            let next = world.ledger.remaining(name, caller);
            runner.found.needs_nothing = matches!(next, Remaining::Nothing(_) | Remaining::PassOver(_));
            runner.found.was_restarted = next == Remaining::Restore;
            match next {
                Remaining::Nothing(_) => {
                    invariants::a_skipped_node_was_finished(world, actor)?;
                    ("skips a finished node", Point::Answer)
                }
                Remaining::PassOver(_) => ("passes over a parked node", Point::Answer),
                Remaining::Restore => {
                    world.ledger.covers_pending_steps(name, &actor.scope.work, caller)?;
                    ("resumes a proved restart", Point::Adopt)
                }
                Remaining::Restart => ("begins", Point::Look),
            }
        }
        Point::Look => {
            let view = runner.view.insert(world.view());
            world.ledger.may_begin(name, caller)?;
            actor.admission(view).admit(&world.ledger, &world.ledger.going(name, &actor.batch(), caller))?;
            if world.gate_is_closed
                && gates_hold(world.ledger.claims.get(name), &view[actor.node], !world.hosts[actor.node].drained)
            {
                return Err(Setback::Blocked);
            }
            invariants::a_closed_gate_protects_pods(world, actor)?;
            (if world.gate_is_closed { "passes a closed gate" } else { "looks at the nodes" }, Point::Claim)
        }
        Point::Claim => {
            let (view, earlier) = (runner.view.take().unwrap(), world.ledger.claims.get(name).cloned());
            let checked = Before { is_checked: true, ..Before::default() };
            let before: BTreeMap<_, _> = NAMES.map(|name| (name.to_owned(), checked.clone())).into();
            let admission = actor.admission(&view);
            let to_cordon = world.update(|ledger| ledger.claim(name, &actor.batch(), &before, admission, CLAIM_FOR))?;
            invariants::a_node_goes_only_when_it_is_due(world, actor, earlier.is_some())?;
            runner.to_cordon = to_cordon.iter().map(|name| index_of(name)).collect();
            let takes_over = actor.playbook.take_over && earlier.is_some_and(|claim| claim.holder != actor.run.holder);
            invariants::note_claim(world, actor, takes_over);
            (if takes_over { "takes over" } else { "claims" }, Point::Cordon)
        }
        _ => {
            for node in std::mem::take(&mut runner.to_cordon) {
                if world.ledger.may_cordon(name, NAMES[node], caller)? {
                    world.hosts[node].cordoned_by = Some(actor.playbook.holder);
                }
            }
            ("cordons", Point::Drain)
        }
    })
}

/// The rest of `Prepared`, and `Confirmed`.
fn license(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let (name, caller, node, is_role) = (actor.name(), actor.caller(), actor.node, actor.playbook.is_role);
    let end_of_call = if is_role { Point::Rest } else { Point::Answer };
    Ok(match runner.at {
        Point::Start => {
            wait_for_first_delivery(actor, world)?;
            if is_role {
                world.update(|ledger| ledger.resume_to_confirm(name, caller))?;
            }
            runner.found.restart_was_late = false;
            ("asks again", Point::Drain)
        }
        Point::Adopt => {
            world.update(|ledger| ledger.adopt(name, &RequiredSteps::default(), caller))?;
            invariants::note_claim(world, actor, actor.playbook.take_over);
            ("adopts the claim", end_of_call)
        }
        Point::Drain => {
            if world.ledger.held(name, caller)?.earlier_licence().is_some() {
                return Err(Setback::Blocked);
            }
            invariants::an_eviction_needs_the_claim(world, actor)?;
            // A cordon that someone has lifted is put back.
            world.hosts[node].cordoned_by.get_or_insert(actor.playbook.holder);
            (world.hosts[node].drained, runner.view) = (true, Some(world.view()));
            ("drains and looks", Point::Mark)
        }
        Point::Mark => {
            let (view, baseline) = (runner.view.take().unwrap(), Some(Baseline::of(&world.hosts[node].report())));
            let confirmed = !is_role || runner.step == Step::Confirmed;
            let attempt = Attempt { baseline, drained: true, confirmed, passed: None };
            world.update(|ledger| ledger.mark_prepared(name, attempt, LICENCE, actor.admission(&view)))?;
            let host = &mut world.hosts[node];
            (host.truth.restarted, host.truth.done) = (false, host.truth.done & !(VERIFIED | AFTER));
            runner.licence = Some(Delivery {
                node,
                boots: host.boots,
                reboots: actor.playbook.work & REBOOT != 0,
                is_fresh: true,
                was_sent: false,
            });
            ("stores the licence", Point::Recheck)
        }
        Point::Recheck => {
            world.ledger.may_restart(name, actor.admission(&world.view()))?;
            if !world.hosts[node].drained {
                return Ok(("finds a late pod", Point::Drain));
            }
            if runner.licence.is_some_and(|licence| !licence.is_fresh) {
                return Ok(("finds its check too old", Point::Drain));
            }
            if next_step(runner.step, &actor.route, runner.found) != Some(Step::Restarted) {
                runner.licence = None;
                return Ok(("is prepared", end_of_call));
            }
            invariants::a_licence_is_sound(world, actor)?;
            ("is licensed", end_of_call)
        }
        _ => rest(actor, world)?,
    })
}

fn rest(actor: &Actor, world: &mut World) -> Move {
    world.update(|ledger| ledger.keep_for_next_call(actor.name(), actor.caller(), CLAIM_FOR))?;
    Ok(("ends its call", Point::Answer))
}

fn restart(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let mut delivery = runner.licence.unwrap_or(Delivery::unlicensed(actor.node));
    let verdict = deliver(world, &mut delivery)?;
    (runner.licence, runner.found.restart_was_late) = (Some(delivery), verdict == Permission::Late);
    let what = match verdict {
        Permission::Restart => "restarts the node",
        Permission::AlreadySent => "finds the restart done",
        Permission::Late => "comes late to the host",
    };
    Ok((what, Point::Answer))
}

/// The call arrives on the host.
pub fn deliver(world: &mut World, delivery: &mut Delivery) -> Result<Permission, String> {
    let verdict = delivery.verdict(&world.hosts[delivery.node]);
    if verdict == Permission::Restart {
        invariants::a_restart_is_in_time_and_the_first(world, delivery)?;
        delivery.was_sent = true;
        let (host, reboot) = (&mut world.hosts[delivery.node], u8::from(delivery.reboots));
        host.start_kubelet();
        host.boots += reboot;
        (host.truth.restarted, host.truth.done) = (true, host.truth.done | (reboot * REBOOT));
        host.truth.done |= std::mem::take(&mut host.truth.awaits_restart);
    }
    Ok(verdict)
}

/// `Proved`, `Restored` and `Finished`.
fn restore(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let (name, caller, node) = (actor.name(), actor.caller(), actor.node);
    runner.licence = None;
    Ok(match runner.at {
        Point::Start if !actor.playbook.is_role => {
            let is_proved = world.ledger.held(name, caller)?.phase.proof().is_some();
            ("goes on with its claim", if is_proved { Point::Uncordon } else { Point::Prove })
        }
        Point::Start => {
            wait_for_first_delivery(actor, world)?;
            if runner.step != Step::Proved && world.ledger.was_just_finished(name, caller) {
                return Ok(("finds the turn ended", Point::Answer));
            }
            if runner.step != Step::Finished {
                return adopt(actor, world, runner);
            }
            world.update(|ledger| ledger.finish(name, caller))?;
            invariants::a_finished_node_is_owed_nothing(world, actor)?;
            ("finishes", Point::Answer)
        }
        Point::Prove => {
            let claim = world.ledger.held(name, caller)?;
            let baseline = claim.phase.attempt().and_then(|attempt| attempt.baseline.as_ref());
            let evidence =
                Evidence { baseline, moment: None, needs_reboot: claim.owed.reboot || actor.scope.work.reboot };
            let proof = baseline.and_then(|_| evidence.judge(&world.hosts[node].report(), caller.now).ok());
            let Some(proof) = proof else { return Ok(("finds no proof", Point::CleanUp { was_cut_off: false })) };
            invariants::a_proof_has_its_restart(world, actor)?;
            world.update(|ledger| ledger.mark_proved(name, &proof, caller))?;
            ("proves the restart", after_the_proof(runner))
        }
        Point::Uncordon => {
            world.ledger.held(name, caller)?;
            (world.hosts[node].cordoned_by, world.hosts[node].drained) = (None, false);
            ("uncordons", Point::MarkRestored)
        }
        Point::MarkRestored => {
            let excused: Vec<_> = world.ledger.still_out(name).map(|(other, _)| other.clone()).collect();
            if world.update(|ledger| ledger.mark_restored(name, &excused, caller))? == Restoration::AwaitsTasks {
                return Ok(("is back in service", Point::Rest));
            }
            invariants::a_finished_node_is_owed_nothing(world, actor)?;
            ("finishes", Point::Answer)
        }
        _ => rest(actor, world)?,
    })
}

fn after_the_proof(runner: &Runner) -> Point {
    if runner.step == Step::Proved { Point::Rest } else { Point::Uncordon }
}

fn adopt(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let (name, caller) = (actor.name(), actor.caller());
    let is_passed_over = matches!(world.ledger.remaining(name, caller), Remaining::PassOver(_));
    if is_passed_over && !may_have_restarted(world.ledger.claims.get(name), true, LastTurn::Over) {
        invariants::a_restarted_node_is_not_passed_over(world, actor)?;
    }
    let passed = if runner.step == Step::Restored { actor.scope.work.only(VERIFY) } else { RequiredSteps::default() };
    if !passed.tasks.is_empty() {
        world.ledger.may_have_verified(name, caller)?;
    }
    let claim = world.update(|ledger| ledger.adopt(name, &passed, caller))?;
    invariants::note_claim(world, actor, actor.playbook.take_over);
    Ok(("adopts the claim", if claim.phase.proof().is_some() { after_the_proof(runner) } else { Point::Prove }))
}

fn end(actor: &Actor, world: &mut World, runner: &mut Runner) -> Move {
    let (name, caller) = (actor.name(), actor.caller());
    let was_cut_off = match runner.at {
        Point::CleanUp { was_cut_off } => was_cut_off,
        Point::Halt => {
            super::faults::halt(world, caller);
            return Ok(("halts its claims", Point::Stopped));
        }
        _ => {
            world.edit(|ledger| ledger.close(caller));
            invariants::note_closed(world, actor);
            return Ok(("closes its roll", Point::Done));
        }
    };
    let opened = world.ledger.opened_by(caller);
    if runner.step == Step::Prepared && opened.iter().any(|node| node == name) {
        opened.iter().for_each(|node| invariants::note_given_up(&mut world.hosts[index_of(node)]));
        world.edit(|ledger| ledger.give_back(caller));
    }
    world.edit(|ledger| ledger.fail(name, "", was_cut_off, caller));
    invariants::note_stop(world, actor);
    if was_cut_off {
        runner.repeat();
        return Ok(("is called again", Point::Start));
    }
    Ok(("cleans up", if actor.playbook.is_role { Point::Halt } else { Point::Stopped }))
}
