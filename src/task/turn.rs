//! The states of a node's turn: `prepared`, `confirmed`, `proved`, `restored` and `finished`, and `rolled`, which is all in one.

use std::time::Instant;

use jiff::Timestamp;

use super::admission::{AdmissionCheck, LocalMember};
use super::claim::{HeldClaim, read_ledger};
use super::cleanup::Undo;
use super::context::Turn;
use super::cordon_gates::CordonGates;
use super::licence::{Licensing, NodeSource};
use super::load_balancers::LoadBalancerDelay;
use super::prepare::take_out;
use super::restart::{Restart, Sent};
use super::restore::{Subject, prove_only, restore};
use super::roll_drain::RollDrain;
use super::{Context, agentless, inspect, needs, prove, settle};
use crate::cluster::model::Stamp;
use crate::cluster::{Path, Watch};
use crate::failure::{Outcome, invalid};
use crate::options::{RestartOptions, RollOptions};
use crate::progress::Step;
use crate::report::{Restored, Success};
use crate::roll::{BEFORE_RESTART, Caller, Claim, Ledger, Moment, NextStep, Owed, PassedOver, Refusal, VERIFY, Work};

pub async fn prepared(cx: &Context, name: &str, options: &mut RollOptions) -> Outcome<Success> {
    if options.skip_api {
        skip_preparing(cx);
        return Ok(Success::Unchecked);
    }
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = cx.find_node(name).await?;
    needs::require_reasons(&node, options)?;
    needs::read(api, Some(&node), options).await?;
    let turn = Turn::new(cx, api, &node, options);
    let (claim, success) = match next_step(turn).await? {
        NextStep::Nothing(at) => return Ok(already_done(turn, at)),
        NextStep::PassOver(why) => return Ok(Success::PassedOver(why)),
        NextStep::Restore => (adopt(turn, &Work::default()).await?.0, Success::AlreadyRestarted),
        NextStep::Restart => {
            // `restarted` has no credentials, so this Event is the last before the node goes down.
            let mut licensing = take_out(turn, LocalMember::Later).await?;
            let licence = licensing.run(false, Some("ReadyToRestart")).await?;
            note_step(cx, NextStep::Restart);
            if licence.quorum.is_some_and(|quorum| !quorum.confirmed && quorum.members > 0) {
                cx.progress().warn(format!("Etcd members without an API server could not be asked. `restarted` asks the etcd on {name} about them; before a reboot, run it in check mode."));
            }
            (licensing.into_claim(), Success::Prepared { drained: licence.drained, quorum: licence.quorum })
        }
    };
    cx.report.node.borrow_mut().owed = Some(claim.rest().await?.items().iter().map(Owed::name).collect());
    Ok(success)
}

pub async fn confirmed(cx: &Context, name: &str, options: &RollOptions, by_command: bool) -> Outcome<Success> {
    if options.skip_api {
        return Ok(Success::Unchecked);
    }
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = cx.find_node(name).await?;
    let turn = Turn::new(cx, api, &node, options);
    // A rehearsal of `prepared` has left no claim, and has made the same checks.
    if cx.check_mode {
        return Ok(Success::Confirmed { quorum: None });
    }
    cx.progress().begin(Step::Drain);
    let (claim, attempt) =
        HeldClaim::take(turn, false, |ledger, caller| ledger.resume_to_confirm(name, caller)).await??;
    if !node.is_cordoned() && node.agentless.is_none() {
        return Err(Refusal::NotCordoned { node: name.into() }.into());
    }
    let nodes = NodeSource::Watch(Watch::start(api, Path::nodes()));
    let mut drain = RollDrain::start(turn, None).await?;
    if attempt.drained {
        drain.continue_earlier_drain();
    }
    let work = &options.scope.work;
    if by_command && !work.reboot && work.tasks.contains_key(BEFORE_RESTART) {
        prove::wait_for_running_kubelet(turn).await?;
    }
    api.loaded().await?;
    let mut admission = AdmissionCheck::new(turn, LocalMember::Later);
    let gates = CordonGates::start(cx, api, &options.health).await?;
    match !gates.apply() || attempt.drained || admission.is_down(&nodes.all()).await? {
        true => gates.waive(),
        false => gates.continue_earlier(),
    }
    let load_balancers = LoadBalancerDelay::new(turn);
    let mut licensing = Licensing { turn, claim, admission, drain, nodes, gates, load_balancers, saved_pods: None };
    let licence = licensing.run(true, None).await?;
    licensing.into_claim().rest().await?;
    Ok(Success::Confirmed { quorum: licence.quorum })
}

/// How far a call takes a node that has been restarted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Proved,
    Restored,
}

/// `proved` and `restored`.
pub async fn bring_back(
    cx: &Context,
    name: &str,
    options: &mut RollOptions,
    restarted_at: Option<Timestamp>,
    until: Until,
) -> Outcome<Success> {
    cx.progress().begin(Step::Prove);
    cx.connect().await?.expect_outage();
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = cx.find_node(name).await?;
    needs::read(api, Some(&node), options).await?;
    needs::forget_config(name, options);
    restore_by_ledger(Turn::new(cx, api, &node, options), restarted_at.map(Moment::OldProcessDead), until).await
}

/// For a restart that this call did not prepare.
async fn restore_by_ledger(turn: Turn<'_>, moment: Option<Moment>, until: Until) -> Outcome<Success> {
    let (name, options, ledger) = (turn.name(), turn.options, read_ledger(turn).await?);
    // A restart that is known to have happened is proved, whatever the records say.
    let next = Some(ledger.next_step(name, turn.caller())).filter(|_| moment.is_none() && !options.skip_api);
    // A node that looks unneeded after its upgrade must not hide that the run's claim on it was released.
    let next = next.filter(|next| !(options.has_claimed && *next == NextStep::PassOver(PassedOver::Unneeded)));
    turn.cx.report.node.borrow_mut().already_done =
        Some(matches!(next, Some(NextStep::Nothing(_) | NextStep::PassOver(_))));
    match next {
        Some(NextStep::Nothing(at)) => return Ok(already_done(turn, at)),
        Some(NextStep::PassOver(why)) => return Ok(Success::PassedOver(why)),
        _ => {}
    }
    ledger.may_take(name, turn.caller())?;
    let claim = ledger.claims.get(name);
    if claim.is_none() && options.has_claimed && !turn.cx.check_mode {
        return Err(Refusal::Released { node: name.into() }.into());
    }
    if !turn.cx.check_mode && moment.is_none() && claim.is_none_or(|claim| claim.phase.attempt().is_none()) {
        return Err(invalid(format!(
            "Nothing can prove a restart of {name}: run state: prepared before it, or give the restarted_at that state: restarted returned."
        )));
    }
    // Without the API no `confirmed` has noted the tasks before the restart, and in check mode none has stored that.
    let unnoted = options.skip_api || turn.cx.check_mode;
    let mut passed = if unnoted { options.scope.work.only(BEFORE_RESTART) } else { Work::default() };
    let is_verified = until == Until::Restored && options.scope.work.tasks.contains_key(VERIFY);
    if is_verified {
        passed.tasks.extend(options.scope.work.only(VERIFY).tasks);
        if !turn.cx.check_mode {
            ledger.may_have_verified(name, turn.caller())?;
        }
    }
    let subject = match claim {
        Some(_) => Subject::adopted(adopt(turn, &passed).await?),
        None => {
            if !unnoted {
                turn.progress()
                    .warn(format!("{name} has no claim, so it is not compared with how it was before its restart."));
            }
            Subject::default()
        }
    };
    // `proved` has just judged the same restart.
    let moment = moment.filter(|_| !(is_verified && subject.proof.is_some()));
    match until {
        Until::Proved => prove_only(turn, subject, moment).await.map(|()| Success::Proved),
        Until::Restored => restore(turn, subject, moment).await.map(Success::Restored),
    }
}

pub async fn finished(cx: &Context, name: &str, options: &mut RollOptions) -> Outcome<Success> {
    cx.progress().begin(Step::Settle);
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = cx.find_node(name).await?;
    needs::read(api, Some(&node), options).await?;
    let turn = Turn::new(cx, api, &node, options);
    if cx.check_mode {
        cx.progress().mark_changed();
        return Ok(Success::Finished);
    }
    let resume = |ledger: &mut Ledger, caller: Caller<'_>| {
        // The same refusals as at the end, before any wait.
        ledger.clone().finish(name, caller)?;
        ledger.resume(name, caller).map(|claim| claim.capabilities.clone())
    };
    let (claim, capabilities) = HeldClaim::take(turn, false, resume).await??;
    match node.agentless {
        Some(address) => agentless::wait_until_ready(turn, address).await?,
        None => settle::wait_until_still_back(turn, capabilities.as_ref()).await?,
    }
    claim.set_ending(true);
    let mut sent = false;
    let finish = |ledger: &mut Ledger| {
        // The first try may have got through, with its answer lost.
        if std::mem::replace(&mut sent, true) && !ledger.claims.contains_key(name) {
            return Ok(());
        }
        ledger.held(name, turn.caller())?;
        cx.report.paused.replace(Some(ledger.pause.clone()));
        ledger.finish(name, turn.caller())
    };
    turn.store().update(finish).await?;
    cx.progress().mark_changed();
    turn.nodes().post_event(&node, "RollFinished", &Success::Finished.message(&cx.report)).await;
    Ok(Success::Finished)
}

pub async fn rolled(cx: &Context, restart: &RestartOptions, options: &mut RollOptions) -> Outcome<Success> {
    let (host_options, restart) = (&restart.host, Restart::find(cx, restart).await?);
    let name = restart.node_name()?;
    options.agentless.extend(restart.agentless(&name)?.map(|server| (name.clone(), server)));
    if options.skip_api {
        return restart_first(cx, &restart, &name, options).await;
    }
    agentless::load(cx, Some(&name), options).await?;
    let (api, node) = restart.find_node(cx, &name).await?;
    let host = restart.host_of(&node)?;
    if host.is_some() && !node.is_parked() && options.wanted.lacks_reasons_of(&name) {
        let reasons = inspect::host_reasons(cx, host_options, &options.wanted).await?;
        options.wanted.reasons.insert(name.clone(), reasons);
    }
    options.apiserver_port = options.apiserver_port.or(host.and_then(|host| host.api_port));
    needs::require_reasons(&node, options)?;
    needs::read(api, Some(&node), options).await?;
    let servers = [&options.servers[..], &Vec::from_iter(host.filter(|host| host.server).map(|_| name))].concat();
    let turn = Turn { servers: &servers, ..Turn::new(cx, api, &node, options) };
    match next_step(turn).await? {
        NextStep::Nothing(at) => return Ok(already_done(turn, at)),
        NextStep::PassOver(why) => return Ok(Success::PassedOver(why)),
        NextStep::Restore => {
            restart.note_static_pods(cx, &node.name);
            let subject = Subject::adopted(adopt(turn, &Work::default()).await?);
            return restore(turn, subject, None).await.map(Success::Restored);
        }
        NextStep::Restart => {}
    }
    let local_member = host.and_then(|host| host.etcd.as_deref()).map_or(LocalMember::Unreachable, LocalMember::Here);
    let (mut licensing, mut event) = (take_out(turn, local_member).await?, Some("Restarting"));
    let (licence, restarted_at) = loop {
        let licence = licensing.run(true, event.take()).await?;
        note_step(cx, NextStep::Restart);
        cx.cleanup.borrow_mut().undo = Some(Undo::Claim { run: options.run.clone(), may_give_back: false });
        match restart.run(cx, Some(licence.send_by)).await? {
            Sent::Yes { restarted_at } => break (licence, restarted_at),
            Sent::TooLate => cx.progress().begin(Step::Drain),
        }
    };
    api.expect_outage();
    restart.note_static_pods(cx, &node.name);
    let subject =
        Subject { held: Some(licensing.into_claim()), baseline: licence.attempt.baseline, ..Subject::default() };
    let restored = restore(turn, subject, restarted_at.map(Moment::OldProcessDead)).await?;
    Ok(Success::Rolled { drained: Some(licence.drained), restored })
}

/// With expired certificates, the restart is what brings the API back.
async fn restart_first(cx: &Context, restart: &Restart<'_>, name: &str, options: &RollOptions) -> Outcome<Success> {
    skip_preparing(cx);
    let began = Instant::now();
    let restarted_at = restart.run_now(cx).await?;
    if cx.check_mode {
        cx.report.node.borrow_mut().name = Some(name.into());
        return Ok(Success::Rolled { drained: None, restored: Restored::default() });
    }
    cx.progress().begin(Step::Prove);
    cx.connect().await?.expect_outage();
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = restart.find_node(cx, name).await?;
    restart.note_static_pods(cx, name);
    let moment = restarted_at.map_or(Moment::CommandBegan(api.now() - began.elapsed()), Moment::OldProcessDead);
    restore_by_ledger(Turn::new(cx, api, &node, options), Some(moment), Until::Restored).await
}

fn skip_preparing(cx: &Context) {
    let warning =
        "skip_checks: [api] restarts the node with no check, claim, cordon or drain. Restart one node at a time.";
    cx.progress().warn(warning);
    note_step(cx, NextStep::Restart);
}

async fn next_step(turn: Turn<'_>) -> Outcome<NextStep> {
    let ledger = read_ledger(turn).await?;
    let next = ledger.next_step(turn.name(), turn.caller());
    match next {
        NextStep::Restart => ledger.may_begin(turn.name(), turn.caller())?,
        NextStep::Nothing(_) | NextStep::PassOver(_) => note_step(turn.cx, next),
        NextStep::Restore => {
            ledger.may_take(turn.name(), turn.caller())?;
            ledger.can_pay(turn.name(), &turn.options.scope.work, turn.caller())?;
            note_step(turn.cx, next);
            let name = turn.name();
            turn.progress().warn(format!(
                "{name} is not restarted again: an earlier run proved its restart, and stopped afterwards."
            ));
        }
    }
    Ok(next)
}

fn note_step(cx: &Context, next: NextStep) {
    let mut report = cx.report.node.borrow_mut();
    report.already_done = Some(matches!(next, NextStep::Nothing(_) | NextStep::PassOver(_)));
    report.restart_needed = Some(next == NextStep::Restart);
}

fn already_done(turn: Turn<'_>, at: Stamp) -> Success {
    let success = Success::AlreadyDone { roll_id: turn.options.scope.roll_id.clone(), at };
    if turn.options.scope.roll_id.is_none() {
        let message = success.message(&turn.cx.report);
        turn.progress().warn(format!("{message} To restart it again, use state: released first, or resume_within: 0 unless the roll was deferred."));
    }
    success
}

async fn adopt<'a>(turn: Turn<'a>, passed: &Work) -> Outcome<(HeldClaim<'a>, Claim)> {
    let adopted = HeldClaim::take(turn, false, |ledger, caller| ledger.adopt(turn.name(), passed, caller)).await??;
    turn.progress().mark_changed();
    Ok(adopted)
}
