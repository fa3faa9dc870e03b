//! `closed`: records how a run of the role has ended, and says whether it is complete.

use noderoll_core::claim::{PassedOver, Phase, Scope};
use noderoll_core::run_progress::RunProgress;
use noderoll_core::text;
use serde_json::json;

use super::control::change;
use super::halted::halted;
use crate::call::{Context, caller};
use crate::failure::Outcome;
use crate::options::CloseOptions;
use crate::report::{Success, grouped};

pub async fn closed(cx: &Context, options: &CloseOptions) -> Outcome<Success> {
    let CloseOptions { run, stops, progress, .. } = options;
    describe(cx, progress, !stops.is_empty());
    if cx.check_mode {
        return Ok(Success::Said("Check mode records nothing.".into()));
    }
    for stop in stops {
        halted(cx, stop.node.as_deref(), run, Some(&stop.reason)).await?;
    }
    for node in stops.iter().filter(|stop| stop.is_rolled_back).filter_map(|stop| stop.node.as_deref()) {
        change(cx, |ledger| ledger.note_rollback(node)).await?;
    }
    // A node's mates stay reserved if it fails, or if a pause that is lifted at once refuses only some of a batch.
    let (api, nothing) = (cx.connect().await?, Scope::default());
    let ledger = cx.store(api).read().await?;
    let stopped_at_a_node = stops.iter().any(|stop| stop.node.is_some());
    if stopped_at_a_node || ledger.of_run(None, caller(api, run, &nothing)).any(|(_, it)| it.phase == Phase::Reserved) {
        halted(cx, None, run, None).await?;
    }
    if stops.is_empty() && !progress.goes_on() {
        leave_to_the_next_run(cx, options).await?;
    }
    Ok(Success::Said("The end of the run is recorded.".into()))
}

/// With nothing deferred, this ends the roll, so that the next run is a new one.
async fn leave_to_the_next_run(cx: &Context, options: &CloseOptions) -> Outcome<()> {
    let CloseOptions { run, progress, scopes, is_whole, .. } = options;
    let api = cx.connect().await?;
    let mut reasons: Vec<_> = progress.deferred().into_iter().map(|(_, deferral)| deferral.why.as_str()).collect();
    reasons.dedup();
    let why = text::quote(&reasons.join(" "));
    change(cx, |ledger| {
        for scope in scopes {
            if !scope.nodes.is_empty() {
                ledger.defer(&why, caller(api, run, scope));
            }
            ledger.close(caller(api, run, scope));
            // A run that is limited to some hosts may be only a part of an upgrade.
            let is_through = progress.is_complete(false) && (*is_whole || scope.work.version.is_none());
            ledger.snapshot.take_if(|snapshot| is_through && snapshot.is_of(scope));
        }
    })
    .await
}

/// It comes first, so that the role has it even if the cluster cannot be reached.
fn describe(cx: &Context, progress: &RunProgress, has_stopped: bool) {
    let deferred = progress.deferred();
    let names = |keep: &dyn Fn(usize) -> bool| {
        text::few((0..deferred.len()).filter(|index| keep(*index)).map(|index| &deferred[index].0.node), 5)
    };
    let mut lines = Vec::new();
    for (why, all) in grouped(&deferred, |(_, deferral)| &deferral.why) {
        lines.push(format!("Deferred: {}. {why}", text::few(all.iter().map(|(member, _)| &member.node), 5)));
    }
    let (after_tasks, still_out) =
        (names(&|index| deferred[index].1.follows_tasks), names(&|index| deferred[index].0.resumes));
    if !after_tasks.is_empty() {
        lines.push(format!(
            "before_drain_tasks ran for {after_tasks}. Nothing has undone them, and they will run again."
        ));
    }
    if !deferred.is_empty() {
        let run_it = if progress.pause().is_some() { "Resume the roll and run it" } else { "Run the roll" };
        lines.push(format!("{run_it} again to go on from there."));
    }
    if !still_out.is_empty() {
        lines.push(format!("Still out, as an earlier run left them: {still_out}."));
    }
    lines.extend(progress.shortfalls.iter().map(|why| format!("Not complete: {why}")));
    let parked = progress.all_passed_over().into_iter().filter(|(_, why)| *why == PassedOver::Parked);
    cx.report.for_the_role.replace(json!({
        "lines": lines,
        "complete": !has_stopped && progress.is_complete(cx.check_mode),
        "is_short": !deferred.is_empty() || !progress.shortfalls.is_empty(),
        "deferred": deferred.iter().map(|(member, _)| &member.node).collect::<Vec<_>>(),
        "parked": parked.map(|(node, _)| node).collect::<Vec<_>>(),
        "paused": progress.pause(),
        "carry": {"run": progress},
    }));
}
