//! `halted`: ends a run early, and leaves its roll for the next.

use noderoll_core::claim::{Phase, Run, Scope};
use noderoll_core::history::{LastFailure, Ledger};
use noderoll_core::model::{Node, Path};
use noderoll_core::text;

use super::cleanup::uncordon_if;
use crate::call::{Context, caller};
use crate::failure::Outcome;
use crate::report::Success;

/// As long as a failure's `msg`.
const LONGEST_REASON: usize = 2000;

pub async fn halted(cx: &Context, only: Option<&str>, run: &Run, reason: Option<&str>) -> Outcome<Success> {
    let (api, scope) = (cx.connect().await?, &Scope::default());
    let store = cx.store(api);
    let before = store.read().await?;
    let claims: Vec<_> = before.of_run(only, caller(api, run, scope)).collect();
    let (reserved, out): (Vec<_>, Vec<_>) = claims.iter().partition(|(_, claim)| claim.phase == Phase::Reserved);
    let mut uncordoned = Vec::new();
    for (name, claim) in reserved {
        if uncordon_if(cx, api, name, |ledger| ledger.claims.get(name) == Some(claim)).await? {
            uncordoned.push(name.clone());
        }
    }
    let why = reason.unwrap_or("the run was halted");
    let halt = |ledger: &mut Ledger| {
        let earlier = ledger.clone();
        ledger.halt(only, why, &uncordoned, caller(api, run, scope));
        cx.progress().changed_if(*ledger != earlier);
        let (caller, node) = (caller(api, run, scope), only.or(out.first().map(|(name, _)| name.as_str())));
        match reason.map(|reason| text::clip(&text::plain(reason), LONGEST_REASON)) {
            Some(msg) => {
                let (node, holder) = (node.map(Into::into), run.holder.clone());
                ledger.note_failure(LastFailure { node, holder, at: caller.now, rc: None, msg }, caller);
            }
            None => ledger.stop_runs(why, caller),
        }
        Ok(())
    };
    store.update(halt).await?;

    // A call that failed has posted its own Event. A task of the user's that failed before any claim has not.
    let unclaimed = only.filter(|_| reason.is_some() && out.is_empty());
    let newly_failed = out.iter().filter(|(_, claim)| claim.failure.is_none()).map(|(name, _)| name.as_str());
    for name in newly_failed.chain(unclaimed) {
        if let Some(node) = api.get::<Node>(Path::nodes().join(name)).await? {
            cx.nodes(api).post_event(&node, "RollFailed", why).await;
        }
    }
    Ok(Success::Halted { still_claimed: out.into_iter().map(|(name, _)| name.clone()).collect() })
}
