//! `prepared`, `restored`, and `rolled`, which is both with the restart between them.

use jiff::Timestamp;

use super::Job;
use super::prepare::{self, Prepared, prepare};
use super::restart::Restart;
use super::restore::restore;
use crate::cluster::Api;
use crate::cluster::model::Node;
use crate::failure::{Code, Outcome, invalid};
use crate::node::{Ledger, Moment, Phase, announce};
use crate::report::Step;

const UNCHECKED: &str =
    "skip_checks: [api] restarts the node with no check, claim, cordon or drain. Restart one node at a time.";

/// Returns what was prepared, having said so in the result.
async fn prepare_and_tell(job: &Job, api: &Api, node: &Node, servers: &[String]) -> Outcome<Prepared> {
    let prepared = prepare(job, api, node, servers).await?;
    job.call.set("already_done", matches!(prepared, Prepared::Finished(_)));
    job.call.set("restart_needed", matches!(prepared, Prepared::Ready { .. }));
    Ok(prepared)
}

fn skip_preparing(job: &Job) {
    job.call.warn(UNCHECKED);
    job.call.set("already_done", false);
    job.call.set("restart_needed", true);
}

pub async fn prepared(job: &Job) -> Outcome<String> {
    if job.options.skip.api {
        skip_preparing(job);
        return Ok("Nothing is prepared, as the API is not to be asked.".into());
    }
    let (api, node) = job.named_node().await?;
    let (roll, name) = (&job.options.roll, &node.name);
    let message = match prepare_and_tell(job, api, &node, &roll.servers).await? {
        Prepared::Finished(message) => return Ok(message),
        Prepared::Proved(_) => format!("{name} has been restarted, and only needs to be restored."),
        Prepared::Ready { quorum, summary, .. } => {
            if quorum.is_some_and(|quorum| !quorum.confirmed) {
                job.call.warn(format!("Etcd members without an API server could not be asked. `restarted` asks the etcd on {name} about them; before a reboot, run it in check mode."));
            }
            job.call.set("quorum", quorum);
            let message = format!("{name} is ready for its restart: {summary}.");
            // `restarted` has no credentials, so this is the last word before the node goes down.
            if job.call.report().changed {
                announce(&job.call, api, &node, "ReadyToRestart", &message).await;
            }
            message
        }
    };
    job.aftermath.borrow_mut().renewal = None;
    if !job.call.check_mode {
        let mut rested = false;
        let rest = |ledger: &mut Ledger| {
            // The first try may have got through, with its answer lost.
            if !(rested && ledger.claims.get(name).is_some_and(|claim| claim.process.is_none())) {
                ledger.held(name, &roll.run)?.rest_with(&roll.run, api.now().into(), roll.claim_for);
            }
            rested = true;
            Ok(())
        };
        job.store(api).update(rest).await?;
    }
    Ok(message)
}

pub async fn restored(job: &Job) -> Outcome<String> {
    let name = job.options.name.as_deref().unwrap_or_default();
    restore_by_name(job, name, job.options.restart.restarted_at.map(Moment::OldProcessDead)).await
}

/// For a restart that this call did not prepare.
async fn restore_by_name(job: &Job, name: &str, moment: Option<Moment>) -> Outcome<String> {
    job.call.begin(Step::Prove);
    job.api().await?.expect_outage();
    let (api, node) = job.find_node(name).await?;
    let ledger = job.store(api).read().await?;
    // A restart that is known to have happened is proved, whatever the records say.
    let was_restarted = moment.is_some() || job.options.skip.api;
    let finished = (!was_restarted).then(|| prepare::already_finished(job, &ledger, name, api.now().into())).flatten();
    job.call.set("already_done", finished.is_some());
    if let Some(message) = finished {
        return Ok(message);
    }
    job.admission(&[], &[], api.now().into()).check_claim(&ledger, name)?;
    let known = ledger.claims.get(name);
    if !job.call.check_mode && moment.is_none() && known.is_none_or(|claim| claim.phase < Phase::Prepared) {
        return Err(invalid(format!(
            "Nothing can prove a restart of {name}: run state: prepared before it, or give the restarted_at that state: restarted returned."
        )));
    }
    let claim = match known {
        Some(_) => Some(prepare::adopt(job, api, name).await?),
        None => None,
    };
    restore(job, api, &node, claim, moment).await
}

pub async fn rolled(job: &Job) -> Outcome<String> {
    let restart = Restart::find(job).await?;
    let name = restart.node_name(job)?;
    if job.options.skip.api {
        return restart_first(job, &restart, &name).await;
    }
    let (api, node) = job.find_node(&name).await.map_err(|mut failure| {
        if failure.code == Code::NoSuchNode && job.options.name.is_none() {
            failure.message += " That name was read on this host. Set name, or data_dir if RKE2's data is elsewhere.";
        }
        failure
    })?;
    let host = restart.host_of(&node)?;
    let mut servers = job.options.roll.servers.clone();
    servers.extend(host.filter(|host| host.server).map(|_| name.clone()));
    let (claim, quorum, summary) = match prepare_and_tell(job, api, &node, &servers).await? {
        Prepared::Finished(message) => return Ok(message),
        Prepared::Proved(claim) => return restore(job, api, &node, Some(claim), None).await,
        Prepared::Ready { claim, quorum, summary } => (claim, quorum, summary),
    };
    if quorum.is_some_and(|quorum| !quorum.confirmed) && host.is_none_or(|host| host.etcd.is_none()) {
        return Err(Code::Unsafe.because(format!(
            "{name} may not go: etcd has members without an API server, and only the etcd on {name} can tell how they are. Run the task on {name}, or override with skip_checks: [quorum]."
        )));
    }
    restart.check_quorum(job, host, quorum).await?;
    announce(&job.call, api, &node, "Restarting", &format!("Restarting {}.", restart.subject())).await;
    if let Some(stake) = &mut job.aftermath.borrow_mut().claim {
        stake.undoable = false;
    }
    let restarted_at = restart.run(job).await?;
    api.expect_outage();
    let restored = restore(job, api, &node, Some(claim), restarted_at.map(Moment::OldProcessDead)).await?;
    Ok(format!("{name} was restarted ({summary}). {restored}"))
}

/// With expired certificates, the restart is what brings the API back.
async fn restart_first(job: &Job, restart: &Restart, name: &str) -> Outcome<String> {
    skip_preparing(job);
    let began = Timestamp::now();
    let restarted_at = restart.run(job).await?;
    if job.call.check_mode {
        return Ok(format!("{name} was restarted."));
    }
    restore_by_name(job, name, Some(restarted_at.map_or(Moment::CommandBegan(began), Moment::OldProcessDead))).await
}
