//! What the role gets from each call of a turn: `next`, the `carry` for that, and the news for the node's `row`.

use std::time::{Duration, Instant};

use noderoll_core::claim::PendingStep;
use noderoll_core::findings::Blocker;
use noderoll_core::gather::Gather;
use noderoll_core::licence::{Licence, Uptime};
use noderoll_core::model::from_json;
use noderoll_core::run_progress::{Deferral, EndedTurn};
use noderoll_core::steps::{Place, Reached, Step, up_to_next_call};
use noderoll_core::text;
use serde_json::{Value, json};

use crate::call::Context;
use crate::failure::{Code, Failure, Outcome};
use crate::host::sent_restarts;
use crate::options::{Carry, StepOptions, TurnCarry};
use crate::progress::Activity;
use crate::report::{Aftermath, Success};

/// Stands for "no limit" in JSON.
const A_YEAR: f64 = 365.0 * 86400.0;
/// For the restart of a server that its own host has just seen to be down.
const LICENCE_OF_A_DEAD_SERVER: Duration = Duration::from_secs(20);

/// Notes how far the failed call has taken the turn. It says whether a rollback is to bring the node back.
pub fn note_failure(cx: &Context, call: &mut StepOptions, code: Code) -> bool {
    let seen = &mut call.carry.turn.seen;
    match call.step {
        Step::Restarted if cx.progress().has_changed() => seen.reached = Reached::Restarted,
        // It had lifted the cordon, and it was the cluster that failed.
        Step::Restored if cx.report.node.borrow().cordon_kept.is_some() && code != Code::NotBack => {
            seen.reached = Reached::InService;
        }
        _ => {}
    }
    seen.reached.is_out() && can_roll_back(cx, &call.carry.turn)
}

fn can_roll_back(cx: &Context, turn: &TurnCarry) -> bool {
    turn.route.has_rollback() && !turn.seen.is_rolling_back && !cx.check_mode
}

pub fn add_next(
    cx: &Context,
    call: &mut StepOptions,
    outcome: &Outcome<Success>,
    aftermath: &Aftermath,
    result: &mut Value,
) {
    let step = call.step;
    call.carry.turn.pods_moved += cx.report.count_moved();
    result["row"] = json!({"pods_moved": call.carry.turn.pods_moved});
    if !step.is_part_of_restart() && step.place() != Place::Api {
        // These steps have no column in the table.
        (result["timings"], result["step"]) = (json!({}), json!(""));
    }
    let deferral = match outcome {
        Ok(Success::TurnDeferred(deferral)) => Some(deferral.clone()),
        Err(failure) if step == Step::Prepared => deferral_by(cx, &call.carry.turn, failure, aftermath, result),
        _ => None,
    };
    match (outcome, deferral) {
        (_, Some(deferral)) => defer(cx, &call.carry.turn, deferral, result),
        (Ok(success), None) => go_on(cx, call, success, result),
        (Err(failure), None) => stop(cx, step, failure, result),
    }
    // What follows if the turn goes no further than this call, or than the task files after it.
    let turn = &call.carry.turn;
    let has_begun = match step {
        Step::Begun => outcome.is_ok() && turn.step != Some(Step::Begun) && turn.step != Some(Step::Snapshotted),
        Step::Snapshotted => outcome.is_ok(),
        _ => true,
    };
    let has_finished = outcome.is_ok() && turn.step.is_none() && !turn.seen.needs_nothing;
    if has_begun && !has_finished && can_roll_back(cx, turn) {
        (result["rollback"], result["carry"]["turn"]) = (json!([Step::RollbackBegun]), json!(turn));
    }
}

/// A pause, and work that outlasts the timeout, leave the node in service. Neither is a failure of the roll.
fn deferral_by(
    cx: &Context,
    turn: &TurnCarry,
    failure: &Failure,
    aftermath: &Aftermath,
    result: &mut Value,
) -> Option<Deferral> {
    let deferral = match &failure.pause {
        Some(pause) => Deferral::for_pause(pause),
        None if aftermath.is_deferrable => {
            result["row"]["running_work"] = result["blockers"].clone();
            let drain = cx.report.drain.borrow();
            let name = |blocker: &Blocker| blocker.workload.clone().unwrap_or_else(|| blocker.id());
            let work = text::few(drain.blockers.iter().map(name).gather::<std::collections::BTreeSet<_>>(), 5);
            Deferral { why: format!("Work outlasted the timeout: {work}."), is_for_work: true, ..Deferral::default() }
        }
        None => return None,
    };
    let follows_tasks = turn.route.tasks.contains(&Step::BeforeDrainTasks) && !turn.route.has_rollback();
    Some(Deferral { follows_tasks, ..deferral })
}

fn defer(cx: &Context, turn: &TurnCarry, deferral: Deferral, result: &mut Value) {
    (result["failed"], result["rc"], result["msg"]) = (json!(false), json!(0), json!(deferral.why));
    (result["summary"], result["next"]) = (json!("deferred"), json!([]));
    let row = &mut result["row"];
    (row["outcome"], row["defers_the_rest"]) = (json!("deferred"), json!(!deferral.is_for_work));
    (row["standing"], row["is_measured"]) = (json!(""), json!(true));
    let paused = from_json(&result["paused"]).ok().or(cx.report.paused.borrow().clone().flatten());
    result["carry"] =
        json!({"ended": {&turn.node: EndedTurn { deferral: Some(deferral), paused, ..EndedTurn::default() }}});
}

fn stop(cx: &Context, step: Step, failure: &Failure, result: &mut Value) {
    if failure.code == Code::Interrupted || cx.cleanup.borrow().may_repeat {
        result["again"] = json!(true);
    } else if step == Step::RollbackBegun && failure.code == Code::Unsafe {
        result["row"]["is_refused"] = json!(true);
    } else if step.place() == Place::Api {
        let took_nothing_out = step == Step::Prepared && cx.progress().activity() == Activity::Check;
        let is_measured = took_nothing_out || result.get("interruptions").is_some();
        // The message says how the node is left.
        (result["row"]["standing"], result["row"]["is_measured"]) = (json!(""), json!(is_measured));
    }
}

fn go_on(cx: &Context, call: &mut StepOptions, success: &Success, result: &mut Value) {
    let (step, carry) = (call.step, &mut call.carry);
    let now = carry.sent + cx.progress().elapsed().as_secs_f64();
    note_findings(cx, step, carry, success, result);
    let turn = &mut carry.turn;
    // No later turn takes a snapshot, so its time says nothing about those.
    if matches!(step, Step::Begun | Step::Snapshotted) {
        turn.began = now;
    }
    let next = up_to_next_call(step, &turn.route, turn.seen);
    turn.step = next.last().copied();
    result["next"] = json!(next);
    result["summary"] = json!(summary(cx, step, success, turn));
    if !turn.seen.is_rolling_back || turn.seen.reached.is_out() {
        result["row"]["standing"] = json!(standing(step, turn));
    }
    result["row"]["is_measured"] = json!(turn.is_measured);
    if turn.seen.restart_was_late {
        result["goes_back"] = json!(true);
    }
    // Its host is expected to be away, so that a call without an answer is no reason to give up.
    if turn.step.is_some_and(Step::is_part_of_restart) {
        result["patience"] = json!(cx.timeout.map_or(A_YEAR, |timeout| timeout.as_secs_f64()));
    }
    if turn.seen.is_rolling_back {
        result["row"]["reached"] = json!(turn.seen.reached);
    }
    if !next.is_empty() {
        result["carry"] = json!({"turn": turn});
        return;
    }
    if turn.seen.is_rolling_back {
        (result["row"]["rollback"], result["carry"]) = (json!(rollback_outcome(turn)), json!({}));
        return;
    }
    let passed_over = if let Success::PassedOver(why) = success { Some(*why) } else { None };
    result["row"]["outcome"] = passed_over.map_or_else(|| json!(outcome(cx, turn)), |why| json!(why));
    let (seconds, paused) = ((!turn.seen.needs_nothing).then_some(now - turn.began), cx.report.paused.take().flatten());
    let snapshot = turn.snapshot.clone().filter(|_| turn.route.takes_snapshot);
    result["carry"] =
        json!({"ended": {&turn.node: EndedTurn { seconds, passed_over, paused, snapshot, deferral: None }}});
}

/// Keeps what the turn's later calls need of this one.
fn note_findings(cx: &Context, step: Step, carry: &mut Carry, success: &Success, result: &mut Value) {
    let (found, turn) = (cx.report.node.borrow(), &mut carry.turn);
    turn.seen.restart_was_late = matches!(success, Success::RestartWasLate);
    // A rehearsed `prepared` stores no claim, so its later steps would go by the records that it has overruled.
    let may_tell = step == Step::Prepared || !cx.check_mode;
    turn.seen.needs_nothing = may_tell && matches!(success, Success::AlreadyDone { .. } | Success::PassedOver(_));
    if step.place() == Place::Node {
        note_uptime(turn, sent_restarts::uptime());
    }
    match step {
        Step::Begun => (turn.licence, turn.is_measured) = (new_licence(None), true),
        Step::Snapshotted => {
            turn.snapshot = result["snapshot"].as_str().map(String::from);
            result["row"]["snapshot"] = json!(turn.snapshot.as_deref().unwrap_or_default());
        }
        Step::Inspected if turn.seen.server_is_down => {
            let seconds = turn.uptime.seconds + LICENCE_OF_A_DEAD_SERVER.as_secs_f64();
            turn.licence = new_licence(Some(Uptime { seconds, ..turn.uptime.clone() }));
        }
        Step::Prepared | Step::Confirmed => {
            turn.seen.was_restarted = matches!(success, Success::AlreadyRestarted);
            if step == Step::Prepared && !turn.seen.needs_nothing {
                turn.seen.reached = match turn.resumes {
                    true if turn.was_in_service && turn.seen.was_restarted => Reached::InService,
                    true => Reached::Restarted,
                    false => Reached::Drained,
                };
            }
            turn.seen.needs_reboot |=
                found.owed.as_ref().is_some_and(|owed| owed.contains(&PendingStep::Reboot.name()));
            turn.is_measured = turn.seen.needs_nothing;
            turn.licence = new_licence(found.send_by.map(|send_by| on_the_nodes_clock(cx, carry.sent, turn, send_by)));
            turn.options.insert("quorum".into(), result["quorum"].clone());
            if step == Step::Prepared || !cx.check_mode {
                result["row"]["stayed"] = result["stayed"].clone();
            }
        }
        Step::Restarted | Step::Started if !turn.seen.restart_was_late => {
            result["row"]["method"] = json!(if turn.route.reboots(turn.seen) { "reboot" } else { "service" });
            turn.seen.reached = Reached::Restarted;
            if let Some(moment) = found.restarted_at.flatten() {
                turn.options.insert("restarted_at".into(), json!(moment));
            }
            turn.options.insert("static_pods".into(), json!({&turn.node: found.static_pods}));
            let now = carry.sent + cx.progress().elapsed().as_secs_f64();
            let since_the_last = now - std::mem::replace(&mut turn.restart_sent, now);
            if step == Step::Started {
                result["timings"] = json!({"restart": since_the_last});
            }
            turn.seen.unit_is_starting = turn.start.is_some();
        }
        Step::Booted => result["timings"] = json!({"restart": carry.sent - turn.restart_sent}),
        Step::RolledBack => turn.is_measured = result.get("interruptions").is_some(),
        Step::Restored => {
            turn.seen.reached = Reached::InService;
            turn.cordon_kept = found.cordon_kept == Some(true);
            turn.is_measured = result.get("interruptions").is_some();
        }
        _ => {}
    }
    if turn.route.reboots(turn.seen) && step == Step::Inspected {
        turn.options.insert("expect_reboot".into(), json!(true));
    }
}

fn note_uptime(turn: &mut TurnCarry, uptime: Uptime) {
    // Without a Node, only the host can tell its boot ID.
    if let Some(own) = turn.options.get_mut("agentless_servers").and_then(|servers| servers.get_mut(&turn.node)) {
        own["boot_id"] = json!(uptime.boot_id);
    }
    (turn.uptime, turn.uptime_arrived) = (uptime, None);
}

fn new_licence(until: Option<Uptime>) -> Licence {
    Licence { id: format!("{:016x}", fastrand::u64(..)), until }
}

/// The least that the node's clock can show at `moment`. This call was `sent` before it began.
fn on_the_nodes_clock(cx: &Context, sent: f64, turn: &TurnCarry, moment: Instant) -> Uptime {
    let began = Instant::now() - cx.progress().elapsed();
    let before_this_call = sent - turn.uptime_arrived.unwrap_or(sent);
    let seconds = turn.uptime.seconds + before_this_call + moment.saturating_duration_since(began).as_secs_f64();
    Uptime { seconds, ..turn.uptime.clone() }
}

/// What Ansible shows as the loop's item.
fn summary(cx: &Context, step: Step, success: &Success, turn: &TurnCarry) -> String {
    match success {
        Success::Said(words) => words.clone(),
        Success::Snapshotted { name } => format!("etcd snapshot {}", name.as_deref().unwrap_or_default()).trim().into(),
        Success::Prepared { .. } => {
            let stayed = cx.report.drain.borrow().stayed.len();
            let stayed = if stayed > 0 { format!(", {stayed} stayed") } else { String::new() };
            format!("taken out, {} moved{stayed}", cx.report.pods_moved())
        }
        Success::Restored(_) if !turn.cordon_kept => "back in service".into(),
        _ if step == Step::Prepared => "needs no restart".into(),
        _ => json!(step).as_str().unwrap_or_default().into(),
    }
}

/// How the node would be left if the run stopped after this step.
fn standing(step: Step, turn: &TurnCarry) -> &'static str {
    let is_agentless = turn.options.get("agentless_servers").is_some_and(|servers| servers.get(&turn.node).is_some());
    match step {
        _ if turn.step.is_none() || step < Step::Prepared => "",
        Step::Restored => "Back in service, but claimed until after_restart_tasks pass",
        _ if turn.route.skips_api => "",
        _ if is_agentless => "Still claimed",
        _ => "Still cordoned and claimed",
    }
}

fn rollback_outcome(turn: &TurnCarry) -> &'static str {
    match turn.seen.reached {
        // The node stays as it was restarted, or as an earlier run left it.
        Reached::InService => "rollback_tasks ran",
        Reached::Begun if turn.resumes => "rollback_tasks ran",
        _ => "rolled back",
    }
}

fn outcome(cx: &Context, turn: &TurnCarry) -> String {
    let outcome = match (turn.seen.was_restarted, cx.check_mode) {
        _ if turn.seen.needs_nothing => return "already done".into(),
        (false, false) => "restarted",
        (false, true) => "would restart",
        (true, false) => "resumed",
        (true, true) => "would resume",
    };
    format!("{outcome}{}", if turn.cordon_kept { ", cordon kept" } else { "" })
}
