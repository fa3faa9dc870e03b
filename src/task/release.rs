//! Ending a roll early: `halted` leaves it for the next run, and `released` gives it up.

use std::cell::Cell;

use super::Context;
use super::claim::wait_out_licence;
use super::context::caller;
use crate::cluster::model::Node;
use crate::cluster::{Api, Path};
use crate::failure::{Code, Outcome};
use crate::node::{Lift, find_among};
use crate::report::Success;
use crate::roll::{LastFailure, Ledger, Liveness, NodeState, Phase, Refusal, Release, RollId, Run, Scope};
use crate::text;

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

pub async fn released(cx: &Context, only: Option<&str>, run: &Run, roll_id: Option<&RollId>) -> Outcome<Success> {
    let (api, scope, release) = (cx.connect().await?, &Scope::default(), Release { node: only, roll_id });
    let (store, nodes) = (cx.store(api), api.list::<Node>(&Path::nodes()).await?);
    cx.note_roll_cordons(&nodes);
    let before = store.read().await?;
    if let Some(name) = only {
        match before.claims.get(name) {
            // The claim of a Node that has been deleted can be released too.
            Some(_) if release.covers(&before, name) => {}
            Some(claim) => return Err(Refusal::OtherRollId { node: name.into(), holder: claim.holder.clone() }.into()),
            None if before.agentless.contains(name) => {}
            None => drop(find_among(&nodes, name)?),
        }
    }
    let states: Vec<_> = nodes.iter().map(|node| NodeState::of(node, &[], Liveness::Alive)).collect();
    let begin = |ledger: &mut Ledger| ledger.begin_release(release, &states, caller(api, run, scope));
    let (mut names, licensed_until) = store.update(begin).await?;
    cx.progress().changed_if(!names.is_empty());
    if let Some(until) = licensed_until.filter(|_| !cx.check_mode) {
        wait_out_licence(api, cx.progress(), until).await;
    }
    // A mark that has outlived its cordon goes too, and so does a label for load balancers that has outlived its claim.
    let marked = nodes.iter().filter(|node| node.has_cordon_mark || node.has_exclusion_mark);
    let marked = marked.filter(|node| release.covers(&before, &node.name));
    names.extend(marked.map(|node| node.name.clone()));
    for name in names.clone() {
        if !uncordon_if(cx, api, &name, |ledger| cx.check_mode || ledger.is_being_released(&name)).await? {
            names.remove(&name);
        }
    }
    let end = |ledger: &mut Ledger| {
        let earlier = ledger.clone();
        ledger.end_release(release);
        cx.progress().changed_if(*ledger != earlier);
        Ok(())
    };
    store.update(end).await?;
    for node in nodes.iter().filter(|node| names.contains(&node.name)) {
        cx.nodes(api)
            .post_event(node, "RollReleased", &format!("Released by {}, with nothing proved.", run.holder))
            .await;
    }
    Ok(Success::Released { nodes: names })
}

/// Lifts a roll's cordon, unless the ledger shows at that moment that a run has taken the node. False if one has.
pub async fn uncordon_if(cx: &Context, api: &Api, name: &str, is_free: impl Fn(&Ledger) -> bool) -> Outcome<bool> {
    let was_free = Cell::new(true);
    let may_write = async || {
        was_free.set(is_free(&cx.store(api).read().await?));
        Ok(was_free.get())
    };
    match cx.nodes(api).uncordon(name, Lift::Rolls, may_write).await {
        Err(failure) if failure.code != Code::NoSuchNode => Err(failure),
        _ => Ok(was_free.get()),
    }
}
