//! Ending a roll early: `halted` leaves it for the next run, and `released` gives it up.

use std::collections::BTreeSet;

use super::Job;
use crate::cluster::model::Node;
use crate::cluster::{Api, Path};
use crate::failure::{Code, Outcome};
use crate::node::cordon::{self, Author};
use crate::node::{Claim, Ledger, Phase, Standing, announce, find_among};
use crate::text;

pub async fn halted(job: &Job) -> Outcome<String> {
    let (api, roll) = (job.api().await?, &job.options.roll);
    let reason = roll.reason.as_deref().unwrap_or("the run was halted");
    let is_meant = |name: &str, claim: &Claim| {
        job.options.name.as_deref().is_none_or(|only| only == name)
            && claim.standing(&roll.run, api.now().into()) == Standing::Own
    };
    let store = job.store(api);
    let before = store.read().await?;
    let (reserved, out): (Vec<_>, Vec<_>) = before
        .claims
        .iter()
        .filter(|(name, claim)| is_meant(name, claim))
        .partition(|(_, claim)| claim.phase == Phase::Reserved);
    for (name, _) in &reserved {
        lift_if_there(job, api, name).await?;
    }
    let halt = |ledger: &mut Ledger| {
        ledger.claims.retain(|name, claim| !is_meant(name, claim) || claim.phase != Phase::Reserved);
        ledger
            .claims
            .iter_mut()
            .filter(|(name, claim)| is_meant(name, claim) && claim.failure.is_none())
            .for_each(|(_, claim)| claim.fail(reason));
        Ok(())
    };
    store.update(halt).await?;
    job.call.report().changed |= !reserved.is_empty();
    for (name, _) in out.iter().filter(|(_, claim)| claim.failure.is_none()) {
        job.call.mark_changed();
        if let Some(node) = api.get::<Node>(Path::nodes().join(name)).await? {
            announce(&job.call, api, &node, "RollFailed", reason).await;
        }
    }
    Ok(match text::few(out.iter().map(|(name, _)| name), 10) {
        names if names.is_empty() => "The run has left no node out.".into(),
        names => format!("Still claimed, for the next run to take first: {names}."),
    })
}

async fn lift_if_there(job: &Job, api: &Api, name: &str) -> Outcome<bool> {
    match cordon::lift(&job.call, api, name, Some(Author::Roll)).await {
        Err(failure) if failure.code == Code::NoSuchNode => Ok(false),
        other => other,
    }
}

pub async fn released(job: &Job) -> Outcome<String> {
    let (api, roll) = (job.api().await?, &job.options.roll);
    let (store, nodes) = (job.store(api), api.list::<Node>(&Path::nodes()).await?);
    let before = store.read().await?;
    let only = job.options.name.as_deref();
    // The claim of a Node that has been deleted can be released too.
    if let Some(name) = only.filter(|name| !before.claims.contains_key(*name)) {
        find_among(&nodes, name)?;
    }
    let is_meant = |ledger: &Ledger, name: &str| {
        let stored_id = ledger
            .claims
            .get(name)
            .map_or(ledger.restarted.get(name).map(|restart| &restart.roll_id), |claim| claim.roll_id.as_ref());
        only.is_none_or(|only| only == name)
            && (roll.scope.roll_id.is_none() || stored_id == roll.scope.roll_id.as_ref())
    };
    let marked = nodes.iter().filter(|node| node.has_cordon_mark).map(|node| &node.name);
    let names: BTreeSet<_> = before.claims.keys().chain(marked).filter(|name| is_meant(&before, name)).collect();
    for (name, claim) in before.claims.iter().filter(|(name, _)| !names.contains(name)) {
        let kept = format!(
            "The claim on {name}, by {}, is not for that roll_id. Leave roll_id out to release it.",
            claim.holder
        );
        match only {
            Some(only) if only == name => return Err(Code::Unsafe.because(kept)),
            Some(_) => {}
            None => job.call.warn(kept),
        }
    }
    // Without a holder this is an administrator's decision. With one it is a run, which keeps off another's node.
    if !roll.run.anonymous {
        names.iter().try_for_each(|name| job.admission(&[], &[], api.now().into()).check_claim(&before, name))?;
    }
    for name in &names {
        lift_if_there(job, api, name).await?;
    }
    let clear = |ledger: &mut Ledger| {
        let seen = ledger.clone();
        // A claim that is newer than our look still has its cordon.
        ledger.forget(|name| {
            is_meant(&seen, name) && (before.claims.contains_key(name) || !seen.claims.contains_key(name))
        });
        job.call.report().changed |= *ledger != seen;
        Ok(())
    };
    store.update(clear).await?;
    for node in nodes.iter().filter(|node| names.contains(&node.name)) {
        announce(
            &job.call,
            api,
            node,
            "RollReleased",
            &format!("Released by {}, with nothing proved.", roll.run.holder),
        )
        .await;
    }
    Ok(match text::few(&names, 10) {
        names if !names.is_empty() => format!("Released {names}. Nothing was proved, so check the cluster's health."),
        _ if job.call.report().changed => "Cleared the records of earlier rolls.".into(),
        _ => "There was nothing to release.".into(),
    })
}
