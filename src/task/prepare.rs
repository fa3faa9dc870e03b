//! Takes a node out: check, claim, cordon, drain, and note what will prove its restart.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::aftermath::Stake;
use super::check::{Check, reason_to_only_cordon};
use super::{Job, basic};
use crate::cluster::model::{Node, Stamp};
use crate::cluster::{Api, Path};
use crate::drain::Drain;
use crate::failure::{Code, Outcome};
use crate::health::{Monitor, Record};
use crate::node::cordon::{self, Author};
use crate::node::quorum::Quorum;
use crate::node::{Baseline, Claim, Ledger, Phase, Standing, announce};
use crate::report::Step;
use crate::text;

/// A live check that is older than this is made again.
const STILL_TRUE: Duration = Duration::from_secs(1);

pub enum Prepared {
    /// The node's part in this roll had ended before.
    Finished(String),
    /// An earlier run proved the restart, and failed or was killed afterwards.
    Proved(Claim),
    Ready {
        claim: Claim,
        quorum: Option<Quorum>,
        summary: String,
    },
}

/// The claim stays with this call, which renews it.
pub async fn prepare(job: &Job, api: &Api, node: &Node, servers: &[String]) -> Outcome<Prepared> {
    let (call, roll, name) = (&job.call, &job.options.roll, &node.name);
    let ledger = job.store(api).read().await?;
    let now = api.now().into();
    if let Some(message) = already_finished(job, &ledger, name, now) {
        return Ok(Prepared::Finished(message));
    }
    if ledger.claims.get(name).is_some_and(|claim| roll.scope.accepts_proof(claim, now)) {
        call.warn(format!("{name} is not restarted again: an earlier run proved its restart, and stopped afterwards."));
        return adopt(job, api, name).await.map(Prepared::Proved);
    }
    let going = going(job, &ledger, name, now);
    let check = Check { job, api, target: node, going: &going, servers };

    let ledger_watch = job.store(api).watch();
    let mut monitor = Monitor::start(api, &job.options.health.gates, "").await?;
    basic::warn_of_unknown_namespaces(job, api).await;
    check.admit(&monitor.nodes(), &ledger_watch.current()?)?;
    call.waiting(Code::Cluster, "checking that the node may go");
    let mut quorum = check.quorum(&monitor.nodes()).await?;
    let mut checked = Instant::now();

    check.leaves_room(&monitor.snapshot())?;
    let only_cordon = reason_to_only_cordon(job, &monitor.snapshot(), node, check.turn());
    let mut drain = match only_cordon {
        None => Some(Drain::examine(call, api, &job.options.drain, name).await?),
        Some(_) => None,
    };
    let records = check.health(&mut monitor, &ledger_watch).await?;
    let nodes = monitor.nodes();
    drop((monitor, ledger_watch));
    if checked.elapsed() > STILL_TRUE {
        quorum = check.quorum(&nodes).await?;
        checked = Instant::now();
    }
    if let Some(drain) = &mut drain {
        drain.examine_again().await?;
    }

    call.begin(Step::Drain);
    call.waiting(Code::Cluster, "claiming and cordoning");
    let batch = claim(&check, &nodes, &records).await?;
    let author = cordon_all(job, api, node, &batch).await?;
    if let Some(mut drain) = drain {
        basic::empty(job, api, node, &mut drain).await?;
    }

    // A drain can take long enough for another node to die.
    call.waiting(Code::Cluster, "checking once more before the restart");
    let nodes = if checked.elapsed() > STILL_TRUE { api.list(&Path::nodes()).await? } else { nodes };
    if checked.elapsed() > STILL_TRUE {
        quorum = check.quorum(&nodes).await?;
    }
    let claim = mark_prepared(&check, &nodes, &records).await?;
    Ok(Prepared::Ready { claim, quorum, summary: summary(job, name, only_cordon, author) })
}

pub fn already_finished(job: &Job, ledger: &Ledger, name: &str, now: Stamp) -> Option<String> {
    let scope = &job.options.roll.scope;
    let at = ledger.finished_at(name, scope, now)?;
    Some(match &scope.roll_id {
        Some(id) => format!("{name} was restarted for roll_id {id} at {at}, and is left alone."),
        None => {
            let message =
                format!("{name} is left alone: the unfinished roll that this run resumes restarted it at {at}.");
            job.call.warn(format!("{message} To restart it again, use state: released first, or resume_within: 0."));
            message
        }
    })
}

/// The target first. The rest of its batch is claimed only by the batch's first call, or a node that has finished would be taken out again.
fn going(job: &Job, ledger: &Ledger, name: &str, now: Stamp) -> Vec<String> {
    let roll = &job.options.roll;
    let is_own =
        |node: &str| ledger.claims.get(node).is_some_and(|claim| claim.standing(&roll.run, now) == Standing::Own);
    let joins = |mate: &&String| {
        *mate != name && if is_own(name) { is_own(mate) } else { ledger.finished_at(mate, &roll.scope, now).is_none() }
    };
    std::iter::once(name.into()).chain(roll.batch.iter().filter(joins).cloned()).collect()
}

/// Takes an existing claim as it stands.
pub async fn adopt(job: &Job, api: &Api, name: &str) -> Outcome<Claim> {
    let run = &job.options.roll.run;
    let take = |ledger: &mut Ledger| {
        let now = api.now().into();
        job.admission(&[], &[], now).check_claim(ledger, name)?;
        let claim = ledger
            .claims
            .get_mut(name)
            .ok_or_else(|| Code::Unsafe.because(format!("Another run has just ended the claim on {name}.")))?;
        job.aftermath.borrow_mut().claim = Some(Stake::default());
        claim.hold(run, now);
        Ok(claim.clone())
    };
    let claim = job.store(api).update(take).await?;
    job.call.mark_changed();
    keep_renewing(job, api, name);
    Ok(claim)
}

pub fn keep_renewing(job: &Job, api: &Api, name: &str) {
    if !job.call.check_mode {
        job.aftermath.borrow_mut().renewal = Some(job.store(api).keep_renewing(&job.call, &job.options.roll.run, name));
    }
}

/// Returns the nodes to cordon. An adopted claim keeps its original record.
async fn claim(check: &Check<'_>, nodes: &[Rc<Node>], records: &BTreeMap<String, Record>) -> Outcome<Vec<String>> {
    let Check { job, api, target, .. } = check;
    let (roll, mut changes) = (&job.options.roll, false);
    let take = |ledger: &mut Ledger| {
        let now = api.now().into();
        ledger.forget(|name| nodes.iter().all(|node| node.name != name));
        if ledger.finished_at(&target.name, &roll.scope, now).is_some() {
            return Err(Code::Unsafe.because(format!("Another run has just rolled {}.", target.name)));
        }
        let going = going(job, ledger, &target.name, now);
        Check { going: &going, ..*check }.admit(nodes, ledger)?;
        let mut aftermath = job.aftermath.borrow_mut();
        let stake = aftermath.claim.get_or_insert_default();
        for (name, record) in records.iter().filter(|(name, _)| going.contains(name)) {
            let is_new = !ledger.claims.contains_key(name);
            let claim = ledger.claims.entry(name.clone()).or_insert_with(|| new_claim(check, nodes, name, record));
            // The run that made the record may have only cordoned.
            claim.record.add_owners(record.owners.clone());
            let was_own = claim.standing(&roll.run, now) == Standing::Own;
            if *name == target.name {
                changes |= !was_own || claim.phase == Phase::Reserved || claim.failure.is_some();
                // Only a claim that this call has made is still reserved or draining under its process.
                stake.undoable =
                    was_own && (claim.phase == Phase::Reserved || (stake.undoable && claim.is_held_by(&roll.run)));
                claim.hold(&roll.run, now);
                claim.phase = claim.phase.clamp(Phase::Draining, Phase::Prepared);
                (claim.roll_id, claim.proof, claim.taken) = (roll.scope.roll_id.clone(), None, now);
            } else if is_new || !was_own {
                stake.reserved.extend(is_new.then(|| name.clone()));
                claim.rest_with(&roll.run, now, roll.claim_for);
            }
        }
        let to_cordon =
            going.into_iter().filter(|name| ledger.claims.get(name).is_some_and(|claim| claim.phase != Phase::Proved));
        Ok(to_cordon.collect())
    };
    let claimed = job.store(api).update(take).await?;
    job.call.report().changed |= changes;
    keep_renewing(job, api, &target.name);
    Ok(claimed)
}

fn new_claim(check: &Check<'_>, nodes: &[Rc<Node>], name: &str, record: &Record) -> Claim {
    let (roll, now) = (&check.job.options.roll, check.api.now().into());
    let admission = check.job.admission(nodes, check.servers, now);
    let server = nodes.iter().any(|node| node.name == name && admission.is_server(node));
    Claim::new(&roll.run, roll.scope.roll_id.clone(), server, record.clone(), now)
}

/// Says whose the target's cordon is. The target is the first of `batch`.
async fn cordon_all(job: &Job, api: &Api, node: &Node, batch: &[String]) -> Outcome<Author> {
    let holder = &job.options.roll.run.holder;
    let authors =
        futures::future::try_join_all(batch.iter().map(|name| cordon::place(&job.call, api, name, Some(holder))))
            .await?;
    job.note_cordon(true);
    if job.call.report().changed {
        announce(
            &job.call,
            api,
            node,
            "RollStarted",
            &format!("Checked, claimed and cordoned for a restart by {holder}."),
        )
        .await;
    }
    Ok(authors[0])
}

async fn mark_prepared(check: &Check<'_>, nodes: &[Rc<Node>], records: &BTreeMap<String, Record>) -> Outcome<Claim> {
    let Check { job, api, target, .. } = check;
    let baseline = Baseline::take(&job.call, api, &target.name).await?;
    if job.call.check_mode {
        return Ok(new_claim(check, nodes, &target.name, &records[&target.name]));
    }
    let mark = |ledger: &mut Ledger| {
        ledger.held(&target.name, &job.options.roll.run)?;
        Check { going: std::slice::from_ref(&target.name), ..*check }.admit(nodes, ledger)?;
        let claim = ledger.held(&target.name, &job.options.roll.run)?;
        job.call.report().changed |= claim.phase != Phase::Prepared;
        (claim.phase, claim.baseline) = (Phase::Prepared, Some(baseline.clone()));
        Ok(claim.clone())
    };
    job.store(api).update(mark).await
}

fn summary(job: &Job, name: &str, only_cordon: Option<&str>, author: Author) -> String {
    let moved = match only_cordon {
        Some(reason) => format!("not drained, as {reason}"),
        None => format!("{} moved", text::count(job.call.report().evicted.len(), "pod")),
    };
    if let Some(reason) = only_cordon.filter(|_| job.options.roll.drain.is_none()) {
        job.call.warn(format!("{name} is cordoned but not drained: {reason}."));
    }
    job.call.set("cordon_kept", author != Author::Roll);
    moved
}
