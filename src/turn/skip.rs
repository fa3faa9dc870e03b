//! Lets `proved` and `restored` tell a node that `prepared` has skipped from one that was restarted.

use noderoll_core::claim::{LastTurn, may_have_restarted};
use noderoll_core::history::Ledger;
use noderoll_core::model::Event;

use crate::call::Turn;
use crate::failure::Outcome;

const SKIPPED: &str = "RollSkipped";
const FINISHED: &str = "RollFinished";
const ROLLED_BACK: &str = "RolledBack";
const TURN_EVENTS: [&str; 6] = ["ReadyToRestart", "Restarting", "RollReleased", SKIPPED, FINISHED, ROLLED_BACK];

/// Whether a node that is parked or unneeded must be proved all the same.
pub async fn must_prove(turn: Turn<'_>, ledger: &Ledger) -> Outcome<bool> {
    // A rehearsal has restarted nothing.
    if turn.cx.check_mode {
        return Ok(false);
    }
    Ok(may_have_restarted(ledger.claims.get(turn.name()), turn.options.has_claimed, last_turn(turn).await?))
}

/// For `prepared`, when it skips a node. It leaves an Event only where the run's next call would otherwise be in doubt.
pub async fn note(turn: Turn<'_>) -> Outcome<()> {
    if must_prove(turn, &turn.store().read().await?).await? {
        turn.nodes().post_event(turn.node, SKIPPED, &skip_message(turn)).await;
    }
    Ok(())
}

/// The calls of a run without a holder may come from different hosts, so such a run is not named.
fn skip_message(turn: Turn<'_>) -> String {
    let run = &turn.options.run;
    format!("Skipped by {}, with no restart.", if run.anonymous { "a run" } else { &run.holder })
}

async fn last_turn(turn: Turn<'_>) -> Outcome<LastTurn> {
    let ours = [("involvedObject.kind", "Node"), ("involvedObject.name", turn.name()), ("source", "noderoll")];
    let events = match turn.api.list_optional::<Event>(&Event::path("default").where_fields(&ours)).await {
        // The claim and the run's tasks are then the only signs.
        Err(error) if error.code() == Some(403) => return Ok(LastTurn::Over),
        events => events?,
    };
    let of_turns = events.iter().filter(|event| TURN_EVENTS.contains(&event.reason.as_str()));
    Ok(match of_turns.max_by_key(|event| event.revision()) {
        None => LastTurn::Over,
        Some(last) if last.reason == FINISHED || last.reason == ROLLED_BACK => LastTurn::Over,
        Some(last) if last.message == skip_message(turn) => {
            last.last_seen().map_or(LastTurn::Unfinished, LastTurn::Skipped)
        }
        Some(_) => LastTurn::Unfinished,
    })
}
