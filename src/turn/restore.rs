//! Brings a node back: prove the restart, wait for its own pods, uncordon, wait for the cluster, end the claim.

use std::time::Instant;

use noderoll_core::claim::{AFTER_RESTART, Claim};
use noderoll_core::history::{Ledger, Refusal};
use noderoll_core::model::{Node, Stamp};
use noderoll_core::proof::{Baseline, Evidence, Moment, Proof};
use noderoll_core::transitions::Restoration;

use super::leaders::wait_for_leaders;
use super::prove::prove;
use super::settle::{Settle, wait_until_still_back};
use super::{HeldClaim, agentless, wait_out_licence};
use crate::call::{Turn, Undo, measure};
use crate::failure::{Code, Outcome, invalid};
use crate::kube::client::Watch;
use crate::kube::nodes::{LeaseWatch, Lift};
use crate::progress::Activity;
use crate::report::{Restored, Success};

/// What is known of the restart to be proved. The default is a node that was restarted without a claim.
#[derive(Default)]
pub struct Subject<'a> {
    pub held: Option<HeldClaim<'a>>,
    pub baseline: Option<Baseline>,
    pub proof: Option<Proof>,
    pub owes_reboot: bool,
    pub is_withdrawn: bool,
    /// When the turn began, if that was before this call.
    pub since: Option<Stamp>,
}

impl<'a> Subject<'a> {
    pub fn adopted((held, claim): (HeldClaim<'a>, Claim)) -> Self {
        Self {
            held: Some(held),
            baseline: claim.phase.attempt().and_then(|attempt| attempt.baseline.clone()),
            proof: claim.phase.proof().cloned(),
            owes_reboot: claim.owed.reboot,
            is_withdrawn: claim.is_withdrawn,
            since: Some(claim.since),
        }
    }

    /// When the turn began, on the API server's clock.
    fn began(&self, turn: Turn<'_>) -> Stamp {
        let claimed = || Some(self.held.as_ref()?.ledger().ok()?.claims.get(turn.name())?.since);
        self.since.or_else(claimed).unwrap_or(Stamp::from(turn.api.now() - turn.progress().elapsed()))
    }
}

/// The first half of `restore`, after which the user's tasks can try the node while it is still cordoned.
pub async fn prove_only(turn: Turn<'_>, subject: Subject<'_>, moment: Option<Moment>) -> Outcome<()> {
    if turn.cx.check_mode {
        turn.progress().mark_changed();
        return Ok(());
    }
    prove_with_own_pods(turn, &subject, moment).await?.0.save_pods().await;
    match subject.held {
        Some(held) => held.keep_for_next_call().await.map(drop),
        None => Ok(()),
    }
}

pub async fn restore(turn: Turn<'_>, subject: Subject<'_>, moment: Option<Moment>) -> Outcome<Restored> {
    let (name, progress) = (turn.name(), turn.progress());
    let restored = Restored {
        health_checked: !turn.options.skip_health,
        owed: turn.options.scope.work.only(AFTER_RESTART).items(),
    };
    if turn.cx.check_mode {
        progress.begin(Activity::Prove);
        progress.mark_changed();
        if turn.node.agentless.is_none() {
            note_cordon(turn, turn.nodes().read(name).await?.cordon.is_some_and(|it| it.roll_holder().is_none()));
        }
        return Ok(restored);
    }
    let (mut settle, proof) = prove_with_own_pods(turn, &subject, moment).await?;
    let mut held = subject.held;
    if turn.node.agentless.is_none() {
        // A rival that has started on the node may restart it once more.
        while turn.cx.rivals.wait_to_uncordon(turn.api, progress, name).await? {
            settle.own_pods(&proof, Instant::now()).await?;
        }
        if let Some(held) = &mut held {
            held.stop_keeping_cordon().await;
        }
        progress.waiting(Code::Cluster, "lifting the cordon");
        let may_write = async || may_uncordon(turn, held.as_ref()).await;
        note_cordon(turn, turn.nodes().uncordon(name, Lift::Rolls, may_write).await?);
    }
    let restoration = loop {
        let excused = settle.cluster().await?;
        settle.save_pods().await;
        if let Some(address) = turn.node.agentless {
            agentless::wait_until_ready(turn, address).await?;
        }
        match mark_restored(turn, held.as_ref(), &proof, &excused).await? {
            Restoration::JudgeAgain => {}
            restoration => break restoration,
        }
    };
    drop(settle);
    let reason = match restoration {
        _ if subject.is_withdrawn => "RolledBack",
        Restoration::Finished => "RollFinished",
        _ => "BackInService",
    };
    if restoration == Restoration::AwaitsTasks {
        turn.store().update(|ledger| ledger.keep_for_next_call(name, turn.caller(), turn.options.claim_for)).await?;
    }
    turn.nodes().post_event(turn.node, reason, &Success::Restored(restored.clone()).message(&turn.cx.report)).await;
    Ok(restored)
}

/// Ends the rollback of a node that was not restarted. The user's tasks have run on it, so it must be seen alive.
pub async fn put_back_unrestarted(turn: Turn<'_>) -> Outcome<()> {
    let (name, progress) = (turn.name(), turn.progress());
    progress.begin(Activity::Settle);
    let (held, claim) = HeldClaim::take(turn, false, |ledger, caller| ledger.resume(name, caller).cloned()).await??;
    if let Some(until) = claim.open_licence(turn.caller()) {
        wait_out_licence(turn.api, progress, until).await;
    }
    if let Some(address) = turn.node.agentless {
        agentless::wait_until_ready(turn, address).await?;
    } else {
        wait_until_still_back(turn, claim.capabilities.as_ref()).await?;
        turn.cx.rivals.wait_to_uncordon(turn.api, progress, name).await?;
        let may_write = async || may_uncordon(turn, Some(&held)).await;
        note_cordon(turn, turn.nodes().uncordon(name, Lift::Rolls, may_write).await?);
    }
    held.set_ending(true);
    let end = |ledger: &mut Ledger| match ledger.was_just_finished(name, turn.caller()) {
        true => Ok(()),
        false => ledger.end_rollback(name, turn.caller()),
    };
    turn.store().update(end).await?;
    progress.mark_changed();
    turn.nodes().post_event(turn.node, "RolledBack", &format!("{name} is back in service, with no restart.")).await;
    Ok(())
}

async fn prove_with_own_pods<'a>(
    turn: Turn<'a>,
    subject: &Subject<'_>,
    moment: Option<Moment>,
) -> Outcome<(Settle<'a>, Proof)> {
    let (name, progress) = (turn.name(), turn.progress());
    progress.begin(Activity::Prove);
    progress.waiting(Code::Cluster, format!("proving that {name} is back: waiting for the API server"));
    // After the proof, it may have been an earlier call that lifted the cordon, for the pods that are tied to the node.
    if let Some(held) = subject.held.as_ref().filter(|_| subject.proof.is_none() || turn.node.is_cordoned()) {
        held.resume_cordon().await?;
    }
    let mut lease = LeaseWatch::start(turn.api, name);
    let earlier_proof = subject.proof.clone().filter(|_| moment.is_none());
    let (proof, proved, nodes) = match earlier_proof.clone() {
        Some(proof) => {
            let age = Stamp::from(turn.api.now()).since(proof.at);
            (proof, Instant::now().checked_sub(age).unwrap_or_else(Instant::now), None)
        }
        None => prove_anew(turn, subject, moment, &mut lease).await?,
    };

    progress.begin(Activity::Settle);
    let mut settle = Settle::start(turn, subject.held.as_ref(), lease, nodes).await?;
    settle.measure((proof.rebooted && earlier_proof.is_none()).then_some(proof.kubelet_started)).await?;
    match turn.node.agentless {
        Some(address) => agentless::wait_until_ready(turn, address).await?,
        None => settle.own_pods(&proof, proved).await?,
    }
    wait_for_leaders(turn, &proof, subject.began(turn)).await?;
    Ok((settle, proof))
}

async fn prove_anew(
    turn: Turn<'_>,
    subject: &Subject<'_>,
    moment: Option<Moment>,
    lease: &mut LeaseWatch,
) -> Outcome<(Proof, Instant, Option<Watch<Node>>)> {
    let (baseline, needs_reboot) = (subject.baseline.as_ref(), turn.options.scope.work.reboot || subject.owes_reboot);
    if needs_reboot && baseline.is_none() {
        return Err(invalid("expect_reboot needs the boot ID that state: prepared records."));
    }
    let (proof, nodes) = prove(turn, Evidence { baseline, moment, needs_reboot }, lease, subject.began(turn)).await?;
    let proved = Instant::now();
    turn.progress().waiting(Code::Cluster, "noting that the restart is proved");
    if subject.held.is_some() {
        turn.store().update(|ledger| ledger.mark_proved(turn.name(), &proof, turn.caller())).await?;
    }
    let how = if proof.rebooted { "The node has rebooted, and its" } else { "The" };
    turn.nodes().post_event(turn.node, "RestartProved", &format!("{how} new kubelet reports Ready.")).await;
    Ok((proof, proved, nodes))
}

async fn may_uncordon(turn: Turn<'_>, held: Option<&HeldClaim<'_>>) -> Outcome<bool> {
    if let Some(held) = held {
        return held.check().await.map(|()| true);
    }
    match turn.store().read().await?.claims.get(turn.name()) {
        Some(claim) => {
            Err(Refusal::Claimed { node: turn.name().into(), claim: claim.summary(turn.caller()).into() }.into())
        }
        None => Ok(true),
    }
}

async fn mark_restored(
    turn: Turn<'_>,
    held: Option<&HeldClaim<'_>>,
    proof: &Proof,
    excused: &[String],
) -> Outcome<Restoration> {
    let (name, mut last_try) = (turn.name(), None);
    let mark = |ledger: &mut Ledger| {
        // The last try may have got through, with its answer lost.
        if last_try == Some(Restoration::Finished) && held.is_some() && !ledger.claims.contains_key(name) {
            return Ok(Restoration::Finished);
        }
        let before = ledger.clone();
        turn.cx.report.paused.replace(Some(ledger.pause.clone()));
        measure::store(turn.cx, ledger, name, turn.caller());
        let restoration = match held {
            Some(_) => ledger.mark_restored(name, excused, turn.caller())?,
            None => ledger.mark_restored_unclaimed(name, proof, excused, turn.caller())?,
        };
        if restoration == Restoration::AwaitsTasks {
            turn.cx.cleanup.borrow_mut().undo =
                Some(Undo::Claim { run: turn.options.run.clone(), may_give_back: false });
        }
        turn.progress().changed_if(*ledger != before);
        Ok(*last_try.insert(restoration))
    };
    held.inspect(|held| held.set_ending(true));
    let restoration = turn.store().update(mark).await?;
    held.inspect(|held| held.set_ending(restoration != Restoration::JudgeAgain));
    Ok(restoration)
}

fn note_cordon(turn: Turn<'_>, kept: bool) {
    turn.cx.report.node.borrow_mut().cordon_kept = Some(kept);
    turn.cx.note_cordon(kept);
}
