//! Takes a node out: check, claim, cordon, and on to the licence for its restart.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use noderoll_core::claim::{Caller, Claim, Phase, Standing};
use noderoll_core::gather::Gather;
use noderoll_core::history::{Ledger, Refusal};
use noderoll_core::model::{Cordon, Node, NodeState};

use super::check::{Basis, Cleared, wait_until_clear};
use super::{
    AdmissionCheck, CordonGates, FRESH, HeldClaim, Licensing, LoadBalancerDelay, LocalMember, NodeSource, RollDrain,
    agentless, require_permissions, wait_out_licence, warn_of_unknown_namespaces,
};
use crate::call::{Turn, admission, measure};
use crate::failure::{Code, Outcome};
use crate::kube::health::Monitor;
use crate::progress::Activity;

/// For a batch's first call, which may have died. After that, each call cordons what is left.
const TIME_TO_CORDON: Duration = Duration::from_secs(2);

/// Returns once the node is claimed and cordoned, and the gates have held since. Its drain is part of the licensing.
pub async fn take_out<'a>(turn: Turn<'a>, local_member: LocalMember<'a>) -> Outcome<Licensing<'a>> {
    let (api, options, progress) = (turn.api, turn.options, turn.progress());
    agentless::require_provable(turn.node)?;
    let ledger = turn.store().watch();
    ledger.take_history()?;
    let (mut monitor, saved_pods) = turn.monitor(None).await?;
    require_permissions(api, options).await?;
    warn_of_unknown_namespaces(api, progress, &options.health.filter).await;
    let mut drain = RollDrain::start(turn, Some(monitor.cluster.clone())).await?;
    progress.waiting(Code::Cluster, "checking that the node may go");
    let mut admission = AdmissionCheck::new(turn, local_member);

    // What only a person can clear is reported before any wait: first other runs, then the pods that block.
    let (nodes, current) = (monitor.nodes(), ledger.current()?);
    let going = current.going(turn.name(), &options.batch, turn.caller());
    admission.may_go(&nodes, &current, &going, FRESH).await?;
    drain.examine(&nodes, &going).await?;
    let examined = Instant::now();

    let (claim, mut claimed) = loop {
        let cleared = wait_until_clear(turn, &mut admission, &mut monitor, &ledger).await?;
        let nodes = monitor.nodes();
        // A node that was checked with its batch has seldom had to wait, and then that look still holds.
        if !(cleared.basis == Basis::EarlierCheck && examined.elapsed() < FRESH) {
            drain.examine(&nodes, &Vec::from_iter(cleared.before.keys().cloned())).await?;
        }
        progress.waiting(Code::Cluster, "claiming and cordoning");
        match claim(turn, &admission.states(&nodes), &cleared).await? {
            Ok(taken) => break taken,
            Err(refusal) => drop(admission.passes(Err(refusal))?),
        }
    };
    ledger.make_whole(&mut claimed.claim).await?;
    drop(ledger);
    monitor.pause_history();
    measure::begin_for_turn(turn, &monitor.cluster, Some(&claimed.claim), None);
    progress.begin(Activity::Drain);
    if turn.node.agentless.is_none() {
        if claimed.was_reserved {
            give_way_to_first_call(turn, &claimed.to_cordon, &monitor).await;
        }
        cordon(turn, &claim, &claimed.to_cordon, &monitor.nodes()).await?;
        claim.keep_cordoned();
    }
    let mut load_balancers = LoadBalancerDelay::new(turn);
    load_balancers.begin(&claim, &claimed.to_cordon, &monitor.nodes()).await?;
    if let Some(until) = claimed.claim.earlier_licence().filter(|_| !turn.cx.check_mode) {
        wait_out_licence(turn.api, progress, until).await;
    }
    let gates = CordonGates::start(turn.cx, api, &options.health).await?;
    gates.waive_if_excused(turn, Some(&claimed.claim), &mut admission, &monitor.nodes()).await?;
    gates.wait_after_cordon().await?;
    let (nodes, saved_pods) = (NodeSource::Monitor(monitor.into()), Some(saved_pods));
    Ok(Licensing { turn, claim, admission, drain, nodes, gates, load_balancers, saved_pods, passed_checks: 0 })
}

struct Claimed {
    to_cordon: Vec<String>,
    claim: Claim,
    /// By another call of its batch.
    was_reserved: bool,
}

async fn claim<'a>(
    turn: Turn<'a>,
    nodes: &[NodeState],
    Cleared { before, basis }: &Cleared,
) -> Outcome<Result<(HeldClaim<'a>, Claimed), Refusal>> {
    let (name, options, mut changes) = (turn.name(), turn.options, false);
    let transition = |ledger: &mut Ledger, caller: Caller<'_>| {
        if *basis != Basis::OwnCheck && !ledger.is_claimed_by_run(name, caller) {
            // The check was that of a claim which the run has lost since.
            ledger.held(name, caller)?;
        }
        changes |= ledger.claims.get(name).is_none_or(|claim| {
            !matches!(claim.phase, Phase::Prepared(_))
                || claim.failure.is_some()
                || claim.standing(caller) != Standing::Own
        });
        let deleted = ledger.claims.keys().filter(|claimed| ledger.is_deleted(claimed, nodes));
        deleted.for_each(|node| {
            turn.progress().warn(format!("The claim on {node} is dropped, since its Node has been deleted."))
        });
        if turn.node.roll_holder().is_some() && !ledger.claims.contains_key(name) {
            turn.progress().warn(format!("The earlier claim on {name} is lost, and with it what the node could do before that roll, and the steps that it still needed."));
        }
        let was_reserved = ledger.claims.get(name).is_some_and(|claim| claim.phase == Phase::Reserved);
        let to_cordon =
            ledger.claim(name, &options.batch, before, admission(turn.api, options, nodes), options.claim_for)?;
        Ok(Claimed { to_cordon, claim: ledger.held(name, caller)?.clone(), was_reserved })
    };
    let taken = HeldClaim::take(turn, options.drain.uncordon_on_failure, transition).await?;
    turn.progress().changed_if(changes && taken.is_ok());
    Ok(taken)
}

/// The call that has reserved the batch is cordoning it. If the others did so too, each Node would get a patch from
/// every call, and all but one would conflict.
async fn give_way_to_first_call(turn: Turn<'_>, batch: &[String], monitor: &Monitor) {
    let (began, batch) = (Instant::now(), batch.iter().gather::<BTreeSet<_>>());
    let is_open = |node: &Rc<Node>| !node.is_cordoned() && batch.contains(&node.name);
    while began.elapsed() < TIME_TO_CORDON && monitor.nodes().iter().any(is_open) {
        turn.api.next_change(TIME_TO_CORDON).await;
    }
}

/// `batch` has the turn's own node too. `seen` are the Nodes as they are watched.
async fn cordon(turn: Turn<'_>, claim: &HeldClaim<'_>, batch: &[String], seen: &[Rc<Node>]) -> Outcome<()> {
    let (nodes, holder) = (turn.nodes(), &turn.options.run.holder);
    let ours = Cordon::Roll { holder: holder.clone() };
    let cordon = async |name: &str| nodes.cordon(name, ours.clone(), async || claim.may_cordon(name).await).await;
    let is_anothers = cordon(turn.name()).await?.as_ref() != Some(&ours);
    let is_due =
        |node: &&Node| node.name != turn.name() && node.cordon.as_ref() != Some(&ours) && batch.contains(&node.name);
    let mates = claim.still_in_batch(seen.iter().map(|node| &**node).filter(is_due).collect()).await?;
    // One read of the ledger serves all the Nodes that have not changed since before it.
    let cordon_mate = async |node: &Node| match nodes.cordon_if_unchanged(node, holder).await? {
        true => Ok(()),
        false => cordon(&node.name).await.map(drop),
    };
    try_join_all(mates.into_iter().map(cordon_mate)).await?;
    turn.cx.report.node.borrow_mut().cordon_kept = Some(is_anothers);
    turn.cx.note_cordon(true);
    let message = format!("Checked, claimed and cordoned for a restart by {holder}.");
    nodes.post_event_if_changed(turn.node, "RollStarted", &message).await;
    Ok(())
}
