//! After a failure of any kind: gather the diagnosis, then undo what may be undone.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use super::Job;
use crate::cluster::Api;
use crate::cluster::model::Node;
use crate::drain::trace_causes;
use crate::failure::{Code, Failure, Outcome};
use crate::health::attach_events;
use crate::host::systemd;
use crate::node::cordon::{self, Author};
use crate::node::{Ledger, Phase, Renewal, announce};
use crate::options::State;
use crate::report::Step;
use crate::text;

const DIAGNOSIS_LIMIT: Duration = Duration::from_secs(3);
const UNDO_LIMIT: Duration = Duration::from_secs(5);
const HEALTH_WAYS_OUT: &str = "If that is known and unrelated, set tolerate_existing: true, or leave it out with health_exclude_namespaces or health_exclude_selector.";

/// Each entry is noted before its request is sent, since the call may end before the answer comes.
#[derive(Default)]
pub struct Aftermath {
    pub node: Option<Rc<Node>>,
    /// A plain drain found the node schedulable.
    pub cordoned: bool,
    pub claim: Option<Stake>,
    pub renewal: Option<Renewal>,
    /// The unit that was restarted.
    pub unit: Option<String>,
}

#[derive(Default)]
pub struct Stake {
    /// This call made the claim, and no restart has begun.
    pub undoable: bool,
    /// The other nodes of the batch that this call claimed.
    pub reserved: Vec<String>,
}

/// Returns the words for how the node is left.
pub async fn handle(job: &Job, failure: &Failure) -> String {
    let aftermath = Aftermath { renewal: None, ..job.aftermath.take() };
    let mut left = Vec::new();
    let step = job.call.report().step;
    if let Some(unit) = aftermath
        .unit
        .as_ref()
        .filter(|_| failure.code == Code::NotBack || (failure.code == Code::Cluster && step == Step::Prove))
    {
        let journal = timeout(DIAGNOSIS_LIMIT, systemd::journal(unit)).await.unwrap_or_default();
        let own_words = journal.iter().rfind(|line| !line.contains(" systemd[")).or(journal.last());
        left.extend(own_words.map(|line| format!("From `journal`: {}", text::sentence(&text::clip(line, 250)))));
        job.call.set("journal", journal);
    } else if failure.code == Code::NotBack && step == Step::Prove {
        left.push("Look at the node's service and its journal.".into());
    }
    let Some(api) = job.api.get() else { return left.join(" ") };
    if matches!(failure.code, Code::Blocked | Code::Unhealthy | Code::Interrupted)
        && timeout(DIAGNOSIS_LIMIT, diagnose(job, api)).await.is_err()
    {
        job.call.warn("The API server was too slow to give the events and causes behind the findings.");
    }
    let only_gates = job.call.report().unhealthy.iter().all(|finding| finding.cause.reason.starts_with("Gate"));
    let can_narrow = failure.code == Code::Unhealthy && !only_gates;
    if can_narrow && step == Step::Check && job.options.state != State::Healthy {
        left.push(HEALTH_WAYS_OUT.into());
    }
    if can_narrow && step == Step::Settle {
        left.push(
            "What cannot come back can be left out with health_exclude_namespaces or health_exclude_selector.".into(),
        );
    }
    let touched =
        !job.call.check_mode && failure.code != Code::NoSuchNode && (aftermath.cordoned || aftermath.claim.is_some());
    match aftermath.node.as_ref().filter(|_| touched) {
        Some(node) => {
            let undone = timeout(UNDO_LIMIT, undo(job, api, node, &aftermath, failure)).await;
            left.push(
                undone.ok().and_then(Result::ok).unwrap_or_else(|| unknown_state(job, node, aftermath.claim.is_some())),
            );
            let reason = if aftermath.claim.is_some() { "RollFailed" } else { "DrainFailed" };
            if job.call.report().changed {
                announce(&job.call, api, node, reason, &format!("{} {}", failure.message, left.join(" "))).await;
            }
        }
        None if !job.call.report().changed && aftermath.node.is_some() && step <= Step::Drain => {
            left.push("Nothing was changed.".into())
        }
        None => {}
    }
    left.join(" ")
}

/// Works on copies, so that the findings survive if this is cut short.
async fn diagnose(job: &Job, api: &Api) {
    let mut blockers = job.call.report().blockers.clone();
    trace_causes(&job.call, api, &mut blockers).await;
    job.call.report().blockers = blockers;
    let mut findings = job.call.report().unhealthy.clone();
    attach_events(&job.call, api, &mut findings).await;
    job.call.report().unhealthy = findings;
}

fn unknown_state(job: &Job, node: &Node, claimed: bool) -> String {
    if !job.call.report().changed {
        return String::new();
    }
    let (state, remedy) = if claimed { ("cordoned and claimed", "released") } else { ("cordoned", "uncordoned") };
    format!(
        "The clean-up did not get through, so {} may still be {state}: run again, or use state: {remedy}.",
        node.name
    )
}

async fn undo(job: &Job, api: &Api, node: &Node, aftermath: &Aftermath, failure: &Failure) -> Outcome<String> {
    let (call, name, run) = (&job.call, &node.name, &job.options.roll.run);
    let Some(stake) = &aftermath.claim else {
        let stays = !job.options.uncordon_on_failure || cordon::lift(call, api, name, Some(Author::Task)).await?;
        job.note_cordon(stays);
        if !call.report().changed {
            return Ok("Nothing was changed.".into());
        }
        return Ok(if stays { format!("{name} stays cordoned.") } else { format!("{name} is schedulable again.") });
    };
    let store = job.store(api);
    let is_own = |ledger: &Ledger, node: &str| ledger.claims.get(node).is_some_and(|claim| claim.is_held_by(run));
    let is_untouched = |ledger: &Ledger, mate: &str| {
        ledger.claims.get(mate).is_some_and(|claim| claim.phase == Phase::Reserved && claim.holder == run.holder)
    };
    let ledger = store.read().await?;
    if !is_own(&ledger, name) {
        return Ok(String::new());
    }
    if !(stake.undoable && job.options.uncordon_on_failure) {
        store.update(|ledger| Ok(ledger.held(name, run).map(|claim| claim.fail(&failure.message)))).await??;
        let state = if cordon::Cordon::read(api, name).await?.author.is_some() {
            "stays cordoned and claimed"
        } else {
            "is schedulable, but stays claimed"
        };
        let proved = ledger.claims[name].phase == Phase::Proved;
        let second_restart =
            if proved { " Its restart is proved, so only a run after that restarts it again." } else { "" };
        return Ok(format!("{name} {state}: run again to resume, or give it up with state: released.{second_restart}"));
    }
    // Cordons first: if this is cut short, the claims still lead the next run to them.
    for mate in stake.reserved.iter().filter(|mate| is_untouched(&ledger, mate)) {
        cordon::lift(call, api, mate, Some(Author::Roll)).await?;
    }
    let stays = cordon::lift(call, api, name, Some(Author::Roll)).await?;
    job.note_cordon(stays);
    let drop_claims = |ledger: &mut Ledger| {
        let mut dropped: Vec<_> = stake.reserved.iter().filter(|mate| is_untouched(ledger, mate)).collect();
        dropped.extend(Some(name).filter(|name| is_own(ledger, name)));
        ledger.claims.retain(|node, _| !dropped.contains(&node));
        Ok(())
    };
    store.update(drop_claims).await?;
    Ok(format!(
        "{name} was not restarted, and {}.",
        if stays { "keeps the cordon that it had" } else { "is schedulable again" }
    ))
}
