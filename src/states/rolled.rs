//! `rolled`: a whole turn in one call.

use std::time::Instant;

use noderoll_core::claim::RequiredSteps;
use noderoll_core::licence::Permission;
use noderoll_core::proof::Moment;
use noderoll_core::steps::{Route, Seen, Step, next_step};
use noderoll_core::transitions::Remaining;

use super::inspected::host_reasons;
use super::restored::{Until, restore_by_ledger};
use crate::call::{Context, Turn, Undo};
use crate::failure::Outcome;
use crate::options::{RestartOptions, RollOptions};
use crate::progress::Activity;
use crate::report::{Restored, Success};
use crate::turn::{
    LocalMember, Restart, Sent, Subject, adopt, agentless, already_done, needs, note_remaining, remaining,
    require_fit_host, restore, skip_preparing, take_out,
};

pub async fn rolled(cx: &Context, restart: &RestartOptions, options: &mut RollOptions) -> Outcome<Success> {
    let (how, restart) = (restart, Restart::find(cx, restart).await?);
    let name = restart.node_name()?;
    options.agentless.extend(restart.agentless(&name)?.map(|server| (name.clone(), server)));
    if options.skip_api {
        require_fit_host(cx, how, &name, how.reboots).await?;
        return restart_first(cx, &restart, &name, options).await;
    }
    agentless::load(cx, Some(&name), options).await?;
    let (api, node) = restart.find_node(cx, &name).await?;
    let host = restart.host_of(&node)?;
    if host.is_some() && !node.is_parked() && !options.wanted.reasons.contains_key(&name) {
        let reasons = host_reasons(cx, &how.host, &options.wanted).await?;
        options.wanted.reasons.insert(name.clone(), reasons);
    }
    // A command that only restarts the service must not pass for the reboot that the host asks for.
    options.scope.work.reboot |= options.wanted.asks_for_reboot_of(&name);
    options.apiserver_port = options.apiserver_port.or(host.and_then(|host| host.api_port));
    needs::require_reasons(&node, options)?;
    needs::read(api, Some(&node), options).await?;
    let servers = [&options.servers[..], &Vec::from_iter(host.filter(|host| host.server).map(|_| name))].concat();
    let turn = Turn { servers: &servers, ..Turn::new(cx, api, &node, options) };
    let was_restarted = match remaining(turn).await? {
        Remaining::Nothing(at) => return Ok(already_done(turn, at)),
        Remaining::PassOver(why) => return Ok(Success::PassedOver(why)),
        remaining => remaining == Remaining::Restore,
    };
    let local_member = host.and_then(|host| host.etcd.as_deref()).map_or(LocalMember::Unreachable, LocalMember::Here);
    take_steps(turn, &restart, how, local_member, Seen { was_restarted, ..Seen::default() }).await
}

/// The steps share one claim and one set of watches, so what the role carries between calls stays in variables here.
async fn take_steps(
    turn: Turn<'_>,
    restart: &Restart<'_>,
    how: &RestartOptions,
    local_member: LocalMember<'_>,
    mut seen: Seen,
) -> Outcome<Success> {
    let (cx, name, route) = (turn.cx, turn.name(), &Route::default());
    let (mut subject, mut licensed, mut restarted_at) = (Subject::default(), None, None);
    let mut step = Step::Begun;
    loop {
        step = next_step(step, route, seen).expect("the last step returns");
        match (step, &mut licensed) {
            (Step::Prepared, _) if seen.was_restarted => {
                subject = Subject::adopted(adopt(turn, &RequiredSteps::default()).await?);
            }
            (Step::Prepared, _) => {
                require_fit_host(cx, how, name, how.reboots).await?;
                let mut licensing = take_out(turn, local_member).await?;
                let licence = licensing.run(true, Some("Restarting")).await?;
                licensed = Some((licensing, licence));
            }
            (Step::Confirmed, Some((licensing, licence))) => {
                cx.progress().begin(Activity::Drain);
                *licence = licensing.run(true, None).await?;
            }
            (Step::Restarted, Some((_, licence))) => {
                require_fit_host(cx, how, name, how.reboots).await?;
                note_remaining(cx, Remaining::Restart);
                cx.cleanup.borrow_mut().undo =
                    Some(Undo::Claim { run: turn.options.run.clone(), may_give_back: false });
                let in_time =
                    || Ok(if Instant::now() < licence.send_by { Permission::Restart } else { Permission::Late });
                (seen.restart_was_late, restarted_at) = match restart.send(cx, &in_time).await? {
                    Sent::Yes(Some(start)) => (false, Some(restart.wait_for_unit(cx, start).await?)),
                    Sent::Yes(None) => (false, None),
                    Sent::No(_) => (true, None),
                };
            }
            (Step::Restored, _) => {
                restart.note_static_pods(cx, name);
                let Some((licensing, licence)) = licensed else {
                    return restore(turn, subject, None).await.map(Success::Restored);
                };
                turn.api.expect_outage();
                (subject.held, subject.baseline) = (Some(licensing.into_claim()), licence.attempt.baseline);
                let restored = restore(turn, subject, restarted_at.map(Moment::OldProcessDead)).await?;
                return Ok(Success::Rolled { drained: Some(licence.drained), restored });
            }
            _ => unreachable!("a turn without task files has no step {step:?} here"),
        }
    }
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
    cx.progress().begin(Activity::Prove);
    cx.connect().await?.expect_outage();
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = restart.find_node(cx, name).await?;
    restart.note_static_pods(cx, name);
    let moment = restarted_at.map_or(Moment::CommandBegan(api.now() - began.elapsed()), Moment::OldProcessDead);
    restore_by_ledger(Turn::new(cx, api, &node, options), Some(moment), Until::Restored).await
}
