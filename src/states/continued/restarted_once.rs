//! The role's restart or reboot. The host performs it only in time and only once, however ssh delays or repeats it.

use std::time::Duration;

use noderoll_core::licence::Permission;
use serde_json::json;

use crate::call::Context;
use crate::failure::{Code, Outcome, invalid};
use crate::host::sent_restarts::RestartRecord;
use crate::options::StepOptions;
use crate::progress::Activity;
use crate::report::Success;
use crate::states::restarted::check_before_restart;
use crate::turn::{Restart, Sent};

/// Each new licence lasts longer, up to a limit that this many tries reach.
const MOST_TRIES: u32 = 4;

pub async fn restarted_once(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    let StepOptions { carry, restart: options, .. } = call;
    let (reboots, turn) = (carry.turn.route.reboots(carry.turn.seen), &mut carry.turn);
    let node = turn.node.clone();
    cx.progress().begin(Activity::Restart);
    if reboots && carry.is_on_controller {
        return Err(invalid(format!(
            "{node} is reached by the local connection, so a reboot would hit the controller."
        )));
    }
    let record = (!cx.check_mode).then(|| RestartRecord::of(&turn.licence)).transpose()?;
    // The checks would fail on a node that is restarting.
    let sent = if record.as_ref().is_some_and(RestartRecord::exists) {
        Sent::No(Permission::AlreadySent)
    } else {
        options.reboots = reboots;
        let restart = match reboots {
            true => Restart::by_reboot(cx, options, &carry.reboot_command).await?,
            false => Restart::find(cx, options).await?,
        };
        check_before_restart(cx, &restart, options).await?;
        restart.note_static_pods(cx, &node);
        let ask = || {
            let permission = record.as_ref().map_or(Ok(Permission::Restart), RestartRecord::take)?;
            cx.outlives_session.set(permission == Permission::Restart);
            Ok(permission)
        };
        let sent = restart.send(cx, &ask).await?;
        match &sent {
            Sent::Yes(Some(start)) if turn.route.waits_apart(turn.seen) => {
                record.iter().for_each(|record| record.note(&json!(start)));
                turn.start = Some(start.clone());
            }
            Sent::Yes(Some(start)) => {
                let restarted_at = restart.wait_for_unit(cx, start.clone()).await?;
                record.iter().for_each(|record| record.note(&json!(restarted_at)));
            }
            _ => {}
        }
        if !reboots {
            restart.note_static_pods(cx, &node);
        }
        sent
    };
    match sent {
        Sent::Yes(_) => {}
        Sent::No(Permission::AlreadySent) => {
            cx.progress().mark_changed();
            cx.report.node.borrow_mut().restarted_at = Some(record.as_ref().and_then(RestartRecord::noted));
            turn.start = record.as_ref().and_then(RestartRecord::noted);
        }
        Sent::No(_) => return came_late(&node, &mut turn.late_restarts),
    }
    let words = match (reboots, &turn.start) {
        (true, _) => "reboot sent",
        (false, Some(_)) => "restart sent",
        (false, None) => "restarted",
    };
    Ok(Success::Said(words.into()))
}

/// The second half of a restart in a batch. It changes nothing, so it may be made twice.
pub async fn started(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    cx.progress().begin(Activity::Restart);
    let start = call.carry.turn.start.take().ok_or_else(|| invalid("carry has no restart to wait for."))?;
    // By name, since a unit that has failed by now would not be found.
    call.restart.host.service = Some(start.unit.clone());
    let restart = match Restart::find(cx, &call.restart).await {
        Ok(restart) => restart,
        // As it starts, the unit rewrites some of the files that this reads.
        Err(_) => {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Restart::find(cx, &call.restart).await?
        }
    };
    restart.wait_for_unit(cx, start).await?;
    restart.note_static_pods(cx, &call.carry.turn.node);
    Ok(Success::Said("restarted".into()))
}

fn came_late(node: &str, tries: &mut u32) -> Outcome<Success> {
    *tries += 1;
    if *tries < MOST_TRIES {
        return Ok(Success::RestartWasLate);
    }
    Err(Code::Unsafe.because(format!(
        "{node} is not restarted: {tries} times the restart reached it too long after the last check. Find out why its ssh sessions open so slowly, or turn on ControlPersist."
    )))
}
