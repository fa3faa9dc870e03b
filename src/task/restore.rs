//! Brings a node back: prove the restart, wait for its own pods, uncordon, wait for the cluster, end the claim.

use std::time::Instant;

use super::Job;
use super::settle::Settle;
use crate::cluster::Api;
use crate::cluster::model::{Node, Stamp};
use crate::failure::{Code, Outcome, invalid};
use crate::node::cordon::{self, Author, Cordon};
use crate::node::{Claim, Evidence, Ledger, Moment, Phase, Proof, announce, prove};
use crate::report::Step;
use crate::text;

/// `claim` must be held by this call.
pub async fn restore(
    job: &Job,
    api: &Api,
    node: &Node,
    claim: Option<Claim>,
    moment: Option<Moment>,
) -> Outcome<String> {
    let (call, name) = (&job.call, &node.name);
    call.begin(Step::Prove);
    call.waiting(Code::Cluster, format!("proving that {name} is back: waiting for the API server"));
    if call.check_mode {
        call.mark_changed();
        let kept = Cordon::read(api, name).await?.author.is_some_and(|author| author != Author::Roll);
        return Ok(conclude(job, name, kept));
    }
    let (proof, proved) = match claim.as_ref().and_then(|claim| claim.proof).filter(|_| moment.is_none()) {
        Some(proof) => {
            (proof, Instant::now().checked_sub(Stamp::from(api.now()).since(proof.at)).unwrap_or_else(Instant::now))
        }
        None => prove_anew(job, api, node, claim.as_ref(), moment).await?,
    };

    call.begin(Step::Settle);
    let mut settle = Settle::start(job, api, name, claim.is_some()).await?;
    settle.own_pods(proof, proved).await?;
    call.waiting(Code::Cluster, "lifting the cordon");
    let kept = cordon::lift(call, api, name, Some(Author::Roll)).await?;
    job.note_cordon(kept);
    loop {
        let excused = settle.cluster().await?;
        if finish(job, api, name, claim.is_some(), &excused).await? {
            break;
        }
    }
    let message = conclude(job, name, kept);
    announce(call, api, node, "RollFinished", &message).await;
    Ok(message)
}

async fn prove_anew(
    job: &Job,
    api: &Api,
    node: &Node,
    claim: Option<&Claim>,
    moment: Option<Moment>,
) -> Outcome<(Proof, Instant)> {
    let baseline = claim.and_then(|claim| claim.baseline.as_ref());
    let expect_reboot = job.options.restart.expect_reboot;
    if expect_reboot && baseline.is_none() {
        return Err(invalid("expect_reboot needs the boot ID that state: prepared records."));
    }
    let proof = prove(&job.call, api, &node.name, Evidence { baseline, moment, expect_reboot }).await?;
    let proved = Instant::now();
    job.call.waiting(Code::Cluster, "noting that the restart is proved");
    if claim.is_some() {
        let note = |ledger: &mut Ledger| {
            let claim = ledger.held(&node.name, &job.options.roll.run)?;
            (claim.phase, claim.proof) = (Phase::Proved, Some(proof));
            Ok(())
        };
        job.store(api).update(note).await?;
    }
    let how = if proof.rebooted { "The node has rebooted, and its" } else { "The" };
    announce(&job.call, api, node, "RestartProved", &format!("{how} new kubelet reports Ready.")).await;
    Ok((proof, proved))
}

/// False if a node that the verdict excused has finished meanwhile: the last one must judge everything.
async fn finish(job: &Job, api: &Api, name: &str, claimed: bool, excused: &[String]) -> Outcome<bool> {
    let roll = &job.options.roll;
    let mut ended = false;
    let end = |ledger: &mut Ledger| {
        match ledger.claims.contains_key(name) {
            // The first try got through, and its answer was lost.
            false if ended => return Ok(true),
            false if !claimed => {}
            _ => drop(ledger.held(name, &roll.run)?),
        }
        ended = excused.is_empty() || excused.iter().any(|other| ledger.claims.contains_key(other));
        if ended {
            let before = ledger.clone();
            ledger.finish(name, &roll.scope, api.now().into());
            job.call.report().changed |= *ledger != before;
        }
        Ok(ended)
    };
    // A renewal must not take the end of the claim for its loss.
    job.aftermath.borrow_mut().renewal = None;
    let finished = job.store(api).update(end).await?;
    if claimed && !finished {
        super::prepare::keep_renewing(job, api, name);
    }
    Ok(finished)
}

fn conclude(job: &Job, name: &str, cordon_kept: bool) -> String {
    job.call.set("cordon_kept", cordon_kept);
    job.note_cordon(cordon_kept);
    let excuses = ["Excluded", "NodeOut", "WaitsForCordon", "NotAffected", "Tolerated"];
    let excused = job.call.report().excused.iter().filter(|ignored| excuses.contains(&ignored.reason)).count();
    let health = match excused {
        _ if job.options.skip.health => "; the cluster's health was not checked".into(),
        0 => ", and the cluster is well".into(),
        _ => format!(", and the cluster is well but for {} in `ignored`", text::count(excused, "excused finding")),
    };
    let kept = if cordon_kept { " It stays cordoned, because that cordon is not the roll's." } else { "" };
    format!("{name} is back{health}.{kept}")
}
