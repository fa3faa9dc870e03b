//! How a turn begins: what an earlier run has done already, and what is left to this one.

use noderoll_core::claim::{Claim, RequiredSteps};
use noderoll_core::model::Stamp;
use noderoll_core::transitions::NextStep;

use super::{HeldClaim, read_ledger};
use crate::call::{Context, Turn};
use crate::failure::Outcome;
use crate::report::Success;

pub fn skip_preparing(cx: &Context) {
    let warning =
        "skip_checks: [api] restarts the node with no check, claim, cordon or drain. Restart one node at a time.";
    cx.progress().warn(warning);
    note_step(cx, NextStep::Restart);
}

pub async fn next_step(turn: Turn<'_>) -> Outcome<NextStep> {
    let ledger = read_ledger(turn).await?;
    let next = ledger.next_step(turn.name(), turn.caller());
    match next {
        NextStep::Restart => ledger.may_begin(turn.name(), turn.caller())?,
        NextStep::Nothing(_) | NextStep::PassOver(_) => note_step(turn.cx, next),
        NextStep::Restore => {
            ledger.may_take(turn.name(), turn.caller())?;
            ledger.covers_pending_steps(turn.name(), &turn.options.scope.work, turn.caller())?;
            note_step(turn.cx, next);
            let name = turn.name();
            turn.progress().warn(format!(
                "{name} is not restarted again: an earlier run proved its restart, and stopped afterwards."
            ));
        }
    }
    Ok(next)
}

pub fn note_step(cx: &Context, next: NextStep) {
    let mut report = cx.report.node.borrow_mut();
    report.already_done = Some(matches!(next, NextStep::Nothing(_) | NextStep::PassOver(_)));
    report.restart_needed = Some(next == NextStep::Restart);
}

pub fn already_done(turn: Turn<'_>, at: Stamp) -> Success {
    let success = Success::AlreadyDone { roll_id: turn.options.scope.roll_id.clone(), at };
    if turn.options.scope.roll_id.is_none() {
        let message = success.message(&turn.cx.report);
        turn.progress().warn(format!("{message} To restart it again, use state: released first, or resume_within: 0 unless the roll was deferred."));
    }
    success
}

pub async fn adopt<'a>(turn: Turn<'a>, passed: &RequiredSteps) -> Outcome<(HeldClaim<'a>, Claim)> {
    let adopted = HeldClaim::take(turn, false, |ledger, caller| ledger.adopt(turn.name(), passed, caller)).await??;
    turn.progress().mark_changed();
    Ok(adopted)
}
