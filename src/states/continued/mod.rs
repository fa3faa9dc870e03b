//! `continued`: takes the step of a turn that the role's `carry` names. `next` then says what follows.

mod begun;
mod next;
mod restarted_once;
mod rollback;

use std::time::Duration;

use noderoll_core::claim::{NeedReason, Wanted};
use noderoll_core::history::EtcdSnapshot;
use noderoll_core::steps::{Place, Step, next_step};
use tokio::time::sleep;

pub use self::next::{add_next, note_failure};
use super::control::change;
use super::restored::{Until, bring_back};
use super::{confirmed, finished, inspected, prepared, snapshotted};
use crate::call::{Context, caller};
use crate::failure::{Code, Failure, Outcome};
use crate::host::sent_restarts;
use crate::options::StepOptions;
use crate::progress::Activity;
use crate::report::Success;
use crate::turn::after_first_delivery;

/// An API server that has failed for so long is given up, if another can do the work.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15);

pub async fn continued(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    if call.step.place() == Place::Api {
        let has_spare = call.carry.has_spare;
        return tokio::select! {
            biased;
            outcome = through_the_api(cx, call) => outcome,
            failure = give_up_the_api_server(cx), if has_spare => Err(failure),
        };
    }
    match call.step {
        Step::Begun => begun::begun(cx, call),
        Step::Snapshotted => snapshotted::snapshotted(cx, &call.restart.host).await,
        Step::RollbackBegun => rollback::begun(cx, call).await,
        Step::Inspected if call.carry.turn.seen.is_rolling_back => rollback::inspected(cx, call).await,
        Step::Inspected => {
            let wanted = Wanted { only_if: vec![NeedReason::RebootRequired], ..Wanted::default() };
            let reasons = inspected::host_reasons(cx, &call.restart.host, &wanted).await?;
            let needs_reboot = &mut call.carry.turn.seen.needs_reboot;
            *needs_reboot |= reasons.contains(&NeedReason::RebootRequired);
            Ok(Success::Said(if *needs_reboot { "needs a reboot" } else { "needs no reboot" }.into()))
        }
        Step::Restarted => restarted_once::restarted_once(cx, call).await,
        Step::Started => restarted_once::started(cx, call).await,
        _ => booted(cx, call),
    }
}

async fn through_the_api(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    let StepOptions { step, carry, roll, restarted_at, .. } = call;
    let (name, api) = (&carry.turn.node, cx.connect().await?);
    if carry.has_spare || *step > Step::Restarted {
        api.expect_outage();
    }
    cx.progress().begin(match step {
        Step::Prepared => Activity::Check,
        Step::Confirmed => Activity::Drain,
        Step::Finished => Activity::Settle,
        _ => Activity::Prove,
    });
    let ledger = after_first_delivery(cx, name, roll).await?;
    if matches!(step, Step::Restored | Step::Finished | Step::RolledBack)
        && ledger.was_just_finished(name, caller(api, &roll.run, &roll.scope))
    {
        cx.progress().mark_changed();
        cx.report.paused.replace(Some(ledger.pause));
        return Ok(Success::Said("back in service".into()));
    }
    if carry.turn.seen.is_rolling_back {
        rollback::withdraw(cx, name, roll).await?;
    }
    match step {
        Step::Prepared => {
            if let Some(snapshot) = carry.turn.snapshot.as_ref().filter(|_| carry.turn.route.takes_snapshot) {
                let (job, roll_id) = (roll.scope.job.clone(), roll.scope.roll_id.clone());
                let snapshot = EtcdSnapshot { name: snapshot.clone(), job, roll_id };
                change(cx, |ledger| ledger.snapshot = Some(snapshot.clone())).await?;
            }
            let next = next_step(Step::Prepared, &carry.turn.route, carry.turn.seen);
            prepared::prepared(cx, name, roll, matches!(next, Some(Step::Inspected | Step::Confirmed))).await
        }
        Step::Withdrawn => Ok(Success::Said("restart withdrawn".into())),
        Step::RolledBack => rollback::rolled_back(cx, &carry.turn, roll, *restarted_at).await,
        Step::Confirmed => confirmed::confirmed(cx, name, roll, carry.turn.has_command).await,
        Step::Proved => bring_back(cx, name, roll, *restarted_at, Until::Proved).await,
        Step::Restored => bring_back(cx, name, roll, *restarted_at, Until::Restored).await,
        _ => finished::finished(cx, name, roll).await,
    }
}

async fn give_up_the_api_server(cx: &Context) -> Failure {
    loop {
        sleep(Duration::from_secs(1)).await;
        if let Some(error) = cx.connected().and_then(|api| api.error_lasting(LONGEST_OUTAGE)) {
            cx.cleanup.borrow_mut().may_repeat = true;
            return Code::Cluster.because(Failure::from(error).message);
        }
    }
}

/// It never waits: a host that loses its power would leave the controller waiting on a dead connection.
fn booted(cx: &Context, call: &StepOptions) -> Outcome<Success> {
    cx.progress().begin(Activity::Restart);
    let turn = &call.carry.turn;
    let before = turn.licence.until.as_ref().map(|until| &until.boot_id);
    if cx.check_mode || before != Some(&sent_restarts::uptime().boot_id) {
        return Ok(Success::Said("rebooted".into()));
    }
    cx.cleanup.borrow_mut().may_repeat = true;
    Err(Code::NotBack.because(format!("{} has not rebooted within timeout: its boot ID is still the same.", turn.node)))
}
