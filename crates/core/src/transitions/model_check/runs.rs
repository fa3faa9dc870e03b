//! The steps of a run, in the order in which `src/states/` and the role take them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::world::{AFTER, BEFORE, NAMES, NOW, Next, REBOOT, Step, World, index_of};
use super::{Scenario, invariants};
use crate::admission::{Admission, Limit};
use crate::claim::{
    AFTER_RESTART, Attempt, BEFORE_RESTART, Caller, LICENCE, Process, RequiredSteps, RollId, Run, Scope,
};
use crate::history::Refusal;
use crate::model::NodeState;
use crate::proof::{Baseline, Evidence};
use crate::transitions::{Before, NextStep, Restoration};

const CLAIM_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `state: rolled`.
    OneTask,
    /// As the role: a call for each step, with hooks between them.
    Steps,
}

#[derive(Clone, Copy)]
pub struct Playbook {
    /// Empty for none.
    pub holder: &'static str,
    pub nodes: &'static [usize],
    pub style: Style,
    pub work: u8,
    pub batch: &'static [usize],
    pub take_over: bool,
    pub waives: bool,
}

/// What a runner does next.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    #[default]
    Begin,
    Look,
    Claim,
    Cordon,
    Drain,
    Mark,
    Recheck,
    RestBeforeHook,
    BeforeHook,
    Confirm,
    RestBeforeSend,
    SendInNextTask,
    SendNow,
    Adopt,
    Prove,
    Uncordon,
    MarkRestored,
    AfterHook,
    Finish,
    CleanUp {
        may_give_back: bool,
    },
    Halt,
    Stopped,
    Done,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Runner {
    pub at: Point,
    /// Which of the scenario's reruns this is, if it is one.
    pub rerun: Option<usize>,
    /// How many of its nodes are behind it.
    pub turn: usize,
    /// Counts the calls of this turn, each of which is a process.
    pub call: u32,
    /// The nodes at its last look, which may be out of date by the time that it acts.
    pub view: Option<Rc<[NodeState]>>,
    pub to_cordon: Vec<usize>,
    pub confirming: bool,
}

/// A runner with what its playbook gives the module.
pub struct Actor {
    pub slot: usize,
    pub playbook: Playbook,
    pub node: usize,
    pub limit: usize,
    pub run: Run,
    scope: Scope,
    has_ended: Box<dyn Fn(&Process) -> bool>,
}

impl Actor {
    pub fn of(slot: usize, world: &World, scenario: &Scenario) -> Option<Self> {
        let (runner, (first, reruns)) = (&world.runners[slot], &scenario.runs[slot]);
        let playbook = runner.rerun.map_or(*first, |index| reruns[index]);
        let node = *playbook.nodes.get(runner.turn)?;
        // Each runner has a machine of its own, and can tell only there that a process has ended.
        let pid = runner.call + 10 * runner.turn as u32 + 100 * u32::from(runner.rerun.is_some());
        let process = Process { space: slot.to_string(), pid, started: String::new() };
        let run = Run {
            holder: playbook.holder.into(),
            anonymous: playbook.holder.is_empty(),
            continues: runner.call > 0,
            process: process.clone(),
            ended_holders: runner.rerun.map(|_| first.holder.into()).into_iter().collect(),
            take_over: playbook.take_over,
        };
        let hooks = [(BEFORE, BEFORE_RESTART), (AFTER, AFTER_RESTART)].into_iter();
        let tasks = hooks.filter(|(bit, _)| playbook.work & bit != 0).map(|(_, hook)| (hook.into(), String::new()));
        let waived = ["reboot", "before_restart_tasks", "after_restart_tasks"].into_iter().filter(|_| playbook.waives);
        let scope = Scope {
            roll_id: scenario.roll_id.map(|id| RollId::Plain(id.into())),
            nodes: playbook.nodes.iter().map(|node| NAMES[*node].into()).collect(),
            resume_within: CLAIM_FOR,
            work: RequiredSteps { reboot: playbook.work & REBOOT != 0, tasks: tasks.collect(), version: None },
            waived: waived.map(Into::into).collect(),
            ..Scope::default()
        };
        let has_ended = Box::new(move |other: &Process| other.space == process.space && *other != process);
        Some(Self { slot, playbook, node, limit: scenario.limit, run, scope, has_ended })
    }

    pub fn name(&self) -> &'static str {
        NAMES[self.node]
    }

    pub fn label(&self) -> &'static str {
        ["first run", "second run", "third run"][self.slot]
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller { has_ended: &self.has_ended, ..self.run.at(&self.scope, NOW) }
    }

    pub fn admission<'a>(&'a self, nodes: &'a [NodeState]) -> Admission<'a> {
        Admission { caller: self.caller(), nodes, limit: Limit::Count(self.limit), rehearsed: &[] }
    }

    fn batch(&self) -> Vec<String> {
        self.playbook.batch.iter().map(|node| NAMES[*node].into()).collect()
    }

    /// Whether the call that it is in sends the restart, or has the next task send it.
    fn confirms(&self, runner: &Runner) -> bool {
        self.playbook.style == Style::OneTask || runner.confirming
    }
}

/// Why a step did not go as planned.
enum Setback {
    Refused(Refusal),
    /// It waits for time to pass.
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

pub fn steps(world: &World, actors: &[Actor], scenario: &Scenario) -> Vec<(Step, Next)> {
    let mut steps = Vec::new();
    for actor in actors {
        let (slot, runner) = (actor.slot, &world.runners[actor.slot]);
        if runner.at == Point::Stopped && runner.rerun.is_none() {
            for index in 0..scenario.runs[slot].1.len() {
                let mut next = world.clone();
                next.runners[slot] = Runner { rerun: Some(index), ..Runner::default() };
                steps.push(((actor.label(), "is run again"), Ok(next)));
            }
        }
        if runner.at >= Point::Stopped {
            continue;
        }
        let mut next = world.clone();
        let (what, next) = match step(actor, &mut next) {
            Ok(what) => (what, Ok(next)),
            Err(Setback::Blocked) => continue,
            Err(Setback::Violation(violation)) => ("goes on", Err(violation)),
            Err(Setback::Refused(refusal)) => refused(actor, world, &refusal),
        };
        steps.push(((actor.label(), what), next));
    }
    steps
}

fn refused(actor: &Actor, world: &World, refusal: &Refusal) -> (&'static str, Next) {
    let mut next = world.clone();
    if refusal.can_mend() {
        let runner = &mut next.runners[actor.slot];
        (runner.at, runner.view) = (if runner.at <= Point::Claim { Point::Look } else { Point::Drain }, None);
        return ("waits", Ok(next));
    }
    let runner = &mut next.runners[actor.slot];
    match runner.at <= Point::Claim {
        true => *runner = Runner { at: Point::Stopped, rerun: runner.rerun, ..Runner::default() },
        false => fail(runner),
    }
    ("is refused", invariants::waiting_beats_refusing(world, actor, refusal).map(|()| next))
}

/// The call fails, and cleans up after itself.
pub fn fail(runner: &mut Runner) {
    let may_give_back = runner.at <= Point::Recheck && !runner.confirming;
    (runner.at, runner.view, runner.to_cordon) = (Point::CleanUp { may_give_back }, None, Vec::new());
}

fn step(actor: &Actor, world: &mut World) -> Result<&'static str, Setback> {
    let mut runner = world.runners[actor.slot].clone();
    let (what, next) = match runner.at {
        Point::Begin | Point::Look | Point::Claim | Point::Cordon => take_out(actor, world, &mut runner)?,
        Point::CleanUp { .. } | Point::Halt => clean_up(actor, world, runner.at),
        at if at < Point::Adopt => license(actor, world, &mut runner)?,
        _ => restore(actor, world, &mut runner)?,
    };
    world.runners[actor.slot] = match next {
        Point::Done if runner.turn + 1 < actor.playbook.nodes.len() => {
            Runner { turn: runner.turn + 1, rerun: runner.rerun, ..Runner::default() }
        }
        Point::Done | Point::Stopped => Runner { at: next, rerun: runner.rerun, ..Runner::default() },
        _ => Runner { at: next, ..runner },
    };
    Ok(what)
}

fn take_out(actor: &Actor, world: &mut World, runner: &mut Runner) -> Result<(&'static str, Point), Setback> {
    let (name, caller) = (actor.name(), actor.caller());
    Ok(match runner.at {
        Point::Begin => match world.ledger.next_step(name, caller) {
            NextStep::Nothing(_) => {
                invariants::a_skipped_node_was_finished(world, actor)?;
                ("skips a finished node", Point::Done)
            }
            NextStep::Restore => {
                world.ledger.covers_pending_steps(name, &actor.scope.work, caller)?;
                ("resumes a proved restart", Point::Adopt)
            }
            NextStep::Restart => ("begins", Point::Look),
            NextStep::PassOver(_) => unreachable!("every node of the model needs its turn"),
        },
        Point::Look => {
            let view = runner.view.insert(world.view());
            world.ledger.may_begin(name, caller)?;
            actor.admission(view).admit(&world.ledger, &world.ledger.going(name, &actor.batch(), caller))?;
            ("looks at the nodes", Point::Claim)
        }
        Point::Claim => {
            let (view, earlier) = (runner.view.take().unwrap(), world.ledger.claims.get(name).cloned());
            let before: BTreeMap<_, _> = NAMES.map(|name| (name.to_owned(), Before::default())).into();
            let admission = actor.admission(&view);
            let to_cordon = world.update(|ledger| ledger.claim(name, &actor.batch(), &before, admission, CLAIM_FOR))?;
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

fn license(actor: &Actor, world: &mut World, runner: &mut Runner) -> Result<(&'static str, Point), Setback> {
    let (name, caller, node) = (actor.name(), actor.caller(), actor.node);
    Ok(match runner.at {
        Point::Drain => {
            if world.ledger.held(name, caller)?.earlier_licence().is_some() {
                return Err(Setback::Blocked);
            }
            invariants::an_eviction_needs_the_claim(world, actor)?;
            (world.hosts[node].drained, runner.view) = (true, Some(world.view()));
            ("drains and looks", Point::Mark)
        }
        Point::Mark => {
            let (view, baseline) = (runner.view.take().unwrap(), Some(Baseline::of(&world.hosts[node].report())));
            let attempt = Attempt { baseline, drained: true, confirmed: actor.confirms(runner), passed: None };
            world.update(|ledger| ledger.mark_prepared(name, attempt, LICENCE, actor.admission(&view)))?;
            let truth = &mut world.hosts[node].truth;
            (truth.restarted, truth.done) = (false, truth.done & !AFTER);
            ("stores the licence", Point::Recheck)
        }
        Point::Recheck => {
            world.ledger.may_restart(name, actor.admission(&world.view()))?;
            if !world.hosts[node].drained {
                return Ok(("finds a late pod", Point::Drain));
            }
            let asks_again = actor.playbook.work & BEFORE != 0 || !actor.playbook.batch.is_empty();
            if !actor.confirms(runner) && asks_again {
                return Ok(("is prepared", Point::RestBeforeHook));
            }
            invariants::a_licence_is_sound(world, actor)?;
            ("is licensed", if actor.playbook.style == Style::OneTask { Point::SendNow } else { Point::RestBeforeSend })
        }
        Point::RestBeforeHook | Point::RestBeforeSend => {
            world.update(|ledger| ledger.keep_for_next_call(name, caller, CLAIM_FOR))?;
            runner.call += 1;
            (
                "ends its call",
                if runner.at == Point::RestBeforeHook { Point::BeforeHook } else { Point::SendInNextTask },
            )
        }
        Point::BeforeHook => {
            world.hosts[node].truth.done |= actor.playbook.work & BEFORE;
            runner.confirming = true;
            ("runs before_restart_tasks", Point::Confirm)
        }
        Point::Confirm => {
            world.update(|ledger| ledger.resume_to_confirm(name, caller))?;
            ("asks again", Point::Drain)
        }
        _ => {
            invariants::a_restart_finds_its_cordon(world, actor)?;
            let host = &mut world.hosts[node];
            host.start_kubelet();
            host.boots += actor.playbook.work & REBOOT;
            (host.truth.restarted, host.truth.done) = (true, host.truth.done | actor.playbook.work & REBOOT);
            ("restarts the node", after_sending(runner.at))
        }
    })
}

pub fn after_sending(at: Point) -> Point {
    if at == Point::SendNow { Point::Prove } else { Point::Adopt }
}

fn restore(actor: &Actor, world: &mut World, runner: &mut Runner) -> Result<(&'static str, Point), Setback> {
    let (name, caller, node) = (actor.name(), actor.caller(), actor.node);
    Ok(match runner.at {
        Point::Adopt => {
            let claim = world.update(|ledger| ledger.adopt(name, &RequiredSteps::default(), caller))?;
            invariants::note_claim(world, actor, actor.playbook.take_over);
            ("adopts the claim", if claim.phase.proof().is_some() { Point::Uncordon } else { Point::Prove })
        }
        Point::Prove => {
            let claim = world.ledger.held(name, caller)?;
            let baseline = claim.phase.attempt().and_then(|attempt| attempt.baseline.as_ref());
            let evidence =
                Evidence { baseline, moment: None, needs_reboot: claim.owed.reboot || actor.scope.work.reboot };
            let proof = baseline.and_then(|_| evidence.judge(&world.hosts[node].report(), caller.now).ok());
            let Some(proof) = proof else { return Ok(("finds no proof", Point::CleanUp { may_give_back: false })) };
            invariants::a_proof_has_its_restart(world, actor)?;
            world.update(|ledger| ledger.mark_proved(name, &proof, caller))?;
            ("proves the restart", Point::Uncordon)
        }
        Point::Uncordon => {
            world.ledger.held(name, caller)?;
            (world.hosts[node].cordoned_by, world.hosts[node].drained) = (None, false);
            ("uncordons", Point::MarkRestored)
        }
        Point::MarkRestored => {
            let excused: Vec<_> = world.ledger.still_out(name).map(|(other, _)| other.clone()).collect();
            if world.update(|ledger| ledger.mark_restored(name, &excused, caller))? == Restoration::AwaitsTasks {
                world.update(|ledger| ledger.keep_for_next_call(name, caller, CLAIM_FOR))?;
                runner.call += 1;
                return Ok(("is back in service", Point::AfterHook));
            }
            invariants::a_finished_node_is_owed_nothing(world, actor)?;
            ("finishes", Point::Done)
        }
        Point::AfterHook => {
            world.hosts[node].truth.done |= actor.playbook.work & AFTER;
            ("runs after_restart_tasks", Point::Finish)
        }
        _ => {
            world.update(|ledger| ledger.finish(name, caller))?;
            invariants::a_finished_node_is_owed_nothing(world, actor)?;
            ("finishes", Point::Done)
        }
    })
}

fn clean_up(actor: &Actor, world: &mut World, at: Point) -> (&'static str, Point) {
    let (name, caller) = (actor.name(), actor.caller());
    let Point::CleanUp { may_give_back } = at else {
        super::faults::halt(world, caller);
        return ("halts its claims", Point::Stopped);
    };
    let opened = world.ledger.opened_by(caller);
    if may_give_back && opened.iter().any(|node| node == name) {
        opened.iter().for_each(|node| invariants::note_given_up(&mut world.hosts[index_of(node)]));
        world.edit(|ledger| ledger.give_back(caller));
    }
    world.edit(|ledger| ledger.fail(name, "", caller));
    invariants::note_stop(world, actor);
    ("cleans up", if actor.playbook.style == Style::Steps { Point::Halt } else { Point::Stopped })
}
