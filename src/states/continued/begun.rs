//! The first step of the role's turn: may it start, and what must its later calls know of the run?

use jiff::Timestamp;
use noderoll_core::steps::Route;
use serde_json::json;

use crate::call::Context;
use crate::failure::{Outcome, invalid};
use crate::host::sent_restarts;
use crate::options::StepOptions;
use crate::report::Success;

pub fn begun(cx: &Context, call: &mut StepOptions) -> Outcome<Success> {
    let (run, turn, now) = (&call.carry.run, &mut call.carry.turn, call.carry.began);
    let (number, member) = run.find(&turn.node).ok_or_else(|| invalid("carry has no batch for its node."))?;
    if let Some(deferral) = run.why_deferred(number, now) {
        return Ok(Success::TurnDeferred(deferral));
    }
    if !cx.check_mode {
        sent_restarts::prepare()?;
    }
    let passed_over: Vec<_> = run.passed_over.keys().cloned().collect();
    let (place, places) = run.place_of(&turn.node);
    turn.options.insert("nodes".into(), json!(run.nodes_to_name(number, member.job)));
    turn.passed_over = passed_over;
    (turn.began_on_node, turn.snapshot) = (Timestamp::now(), run.snapshot().cloned());
    turn.rehearsed = if cx.check_mode { run.nodes_before(number) } else { Vec::new() };
    turn.label = Some(format!("node {place} of {places}"));

    // These turns are nothing like a real one.
    let Route { skips_api, .. } = turn.route;
    let time_left =
        if cx.check_mode || skips_api { String::new() } else { format!(", {}", run.time_left(number, now)) };
    Ok(Success::Said(format!("{place}/{places}{time_left}")))
}
