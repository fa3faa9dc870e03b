//! The steps of a rollback that a turn does not have. Its last check and its restart are the usual ones.

use jiff::Timestamp;
use noderoll_core::claim::RequiredSteps;
use noderoll_core::history::how_to_restore_etcd;
use noderoll_core::model::Version;
use noderoll_core::steps::Reached;
use serde_json::json;

use crate::call::{Context, Turn, caller};
use crate::failure::{Code, Outcome};
use crate::options::{RollOptions, StepOptions, TurnCarry};
use crate::report::Success;
use crate::states::restored::{Until, bring_back};
use crate::turn::{agentless, own_node, put_back_unrestarted, read_host, require_fit_host};

pub async fn begun(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    look_at_the_host(cx, call).await?;
    let turn = &call.carry.turn;
    let crossed_a_minor =
        |before: &Version| call.roll.wanted.version.as_ref().is_some_and(|new| before.is_of_earlier_minor_than(new));
    let has_run_new_server = turn.is_server && turn.seen.reached == Reached::Restarted;
    if let Some(before) = turn.version_before.parse().ok().filter(crossed_a_minor).filter(|_| has_run_new_server) {
        return Err(Code::Unsafe.because(format!(
            "{} is not taken back to {before}. Mend it and run again, or go back by hand. {}",
            turn.node,
            how_to_restore_etcd(&before, turn.snapshot.as_deref())
        )));
    }
    Ok(Success::Said("rolling back".into()))
}

/// After `rollback_tasks`.
pub async fn inspected(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    look_at_the_host(cx, call).await?;
    let turn = &call.carry.turn;
    // With no restart to come, nothing else would notice that the tasks have left a broken file behind.
    if turn.seen.reached == Reached::Drained {
        require_fit_host(cx, &call.restart, &turn.node, false).await?;
    }
    Ok(Success::Said("rollback_tasks passed".into()))
}

async fn look_at_the_host(cx: &Context, call: &mut StepOptions) -> Outcome<()> {
    let turn = &mut call.carry.turn;
    if !turn.seen.reached.is_out() {
        return Ok(());
    }
    let (service, here) = read_host(cx, &call.restart.host).await?;
    // The user's tasks may have stopped or restarted the service, and a restart may have lost its answer.
    if service.was_disturbed_since(turn.began_on_node) {
        turn.seen.reached = Reached::Restarted;
    }
    let is_restarted_server = turn.is_server && turn.seen.reached == Reached::Restarted;
    let lacks_its_api = async || here.api_server && !own_node::is_api_ready(&here).await;
    turn.seen.server_is_down = is_restarted_server && (service.is_down() || lacks_its_api().await);
    // No last check will read a new baseline, so this moment must tell the next kubelet from the failed one.
    let moment = Some(Timestamp::now()).filter(|_| turn.seen.server_is_down);
    turn.options.insert("restarted_at".into(), json!(moment));
    Ok(())
}

/// Every call of a rollback that has the API begins with this, since a server that was down has skipped the first.
pub async fn withdraw(cx: &Context, node: &str, options: &RollOptions) -> Outcome<()> {
    let api = cx.connect().await?;
    let caller = || caller(api, &options.run, &options.scope);
    cx.store(api).update(|ledger| ledger.withdraw(node, caller(), options.claim_for)).await
}

pub async fn rolled_back(
    cx: &Context,
    turn: &TurnCarry,
    options: &mut RollOptions,
    restarted_at: Option<Timestamp>,
) -> Outcome<Success> {
    let name = &turn.node;
    if turn.seen.reached == Reached::Restarted {
        // What the turn still needed is void. An upgrade is undone only once the old version runs.
        let scope = &mut options.scope;
        scope.waived =
            RequiredSteps { reboot: false, ..scope.work.clone() }.items().iter().map(|it| it.name()).collect();
        scope.work.tasks.clear();
        options.wanted.version = options.wanted.version.as_ref().and(turn.version_before.parse().ok());
        bring_back(cx, name, options, restarted_at, Until::Restored).await?;
    } else {
        agentless::load(cx, Some(name), options).await?;
        let (api, node) = cx.find_node(name).await?;
        put_back_unrestarted(Turn::new(cx, api, &node, options)).await?;
    }
    Ok(Success::Said("rolled back, and in service".into()))
}
