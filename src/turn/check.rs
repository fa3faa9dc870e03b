//! The check before a node is taken out: may it go, and is the cluster well?

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use noderoll_core::claim::{Claim, Phase, Standing, gates_hold};
use noderoll_core::drain::Batch;
use noderoll_core::findings::Finding;
use noderoll_core::gather::Gather;
use noderoll_core::health::{Exemptions, Filter, Recorder, Snapshot, Tolerance};
use noderoll_core::history::{Ledger, Refusal, Skew};
use noderoll_core::model::{Budget, Down, Node, NodeState, Path, Pod};
use noderoll_core::proof::Capabilities;
use noderoll_core::text;
use noderoll_core::transitions::Before;
use serde::de::IgnoredAny;

use super::admission::RECENT;
use super::drain_mode::check_room;
use super::{AdmissionCheck, FRESH, will_drain};
use crate::call::Turn;
use crate::failure::{Code, Outcome};
use crate::kube::client::{Api, Look, Watch};
use crate::kube::health::{Monitor, StabilityTimer, StorageGates};
use crate::options::{DrainMode, RollOptions};
use crate::progress::Progress;
use crate::report::Drained;
use crate::store::LedgerWatch;

pub struct Cleared {
    /// The node and the rest of its batch.
    pub before: BTreeMap<String, Before>,
    pub basis: Basis,
}

/// What a call leaves to the first of its batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Nothing.
    OwnCheck,
    /// The record of the nodes. So the others' entries in `before` are empty, and the own has only the news.
    EarlierRecord,
    /// That, and the check of the cluster's health too.
    EarlierCheck,
}

/// Waits until the node and the rest of its batch may go.
pub async fn wait_until_clear(
    turn: Turn<'_>,
    admission: &mut AdmissionCheck<'_>,
    monitor: &mut Monitor,
    watch: &LedgerWatch,
) -> Outcome<Cleared> {
    let storage = StorageGates::start(turn.api, &turn.options.health).await?;
    let mut budgets = None::<Watch<Budget>>;
    let look = async || {
        // Another call may have had the node, and finished it, between two looks.
        for earlier in watch.take_history()? {
            earlier.may_take(turn.name(), turn.caller())?;
        }
        let ledger = watch.current()?;
        let by_batch = is_reserved(turn, &ledger);
        let ledger = if by_batch { watch.with_whole_claim(turn.name()).await? } else { watch.with_records().await? };
        ledger.may_begin(turn.name(), turn.caller())?;
        let going = ledger.going(turn.name(), &turn.options.batch, turn.caller());
        check_versions(turn, &admission.states(&monitor.nodes()), &ledger, &going)?;
        if !admission.may_go(&monitor.nodes(), &ledger, &going, RECENT).await? {
            return Ok(Look::WAIT);
        }
        let mut cluster = monitor.snapshot();
        match &budgets {
            Some(budgets) => cluster.budgets = budgets.all(),
            None if !by_batch && Recorder::needs_budgets(&cluster, &going) => {
                budgets = Some(Watch::start(turn.api, Budget::path()));
                return Ok(Look::Again(Duration::ZERO));
            }
            None => {}
        }
        check_room(turn.options, &cluster, &going)?;
        let is_claimed = ledger.is_claimed_by_run(turn.name(), turn.caller());
        let mut before = as_they_are(turn.options, &cluster, if is_claimed { &going[..1] } else { &going }, &going);
        for name in &going {
            before.entry(name.clone()).or_default();
        }
        if by_batch {
            turn.cx.report.health.take();
        } else if !check_health(
            turn,
            monitor,
            &storage,
            &cluster,
            &admission.states(&cluster.nodes),
            &ledger,
            &mut before,
        ) {
            let unhealthy = Code::Unhealthy.because(format!("{} may not go: the cluster is not healthy.", turn.name()));
            return if turn.options.health.wait { Ok(Look::WAIT) } else { Err(unhealthy) };
        }
        let basis = match by_batch {
            true => Basis::EarlierCheck,
            false if is_claimed && going.len() > 1 => Basis::EarlierRecord,
            false => Basis::OwnCheck,
        };
        if let Some((own, claim)) = before.get_mut(turn.name()).zip(ledger.claims.get(turn.name()))
            && basis != Basis::OwnCheck
        {
            own.record.drop_owners_known_to(&claim.record);
        }
        let is_clear = admission.may_go(&cluster.nodes, &ledger, &going, FRESH).await?;
        Ok(if is_clear { Look::Done((Cleared { before, basis }, ledger)) } else { Look::WAIT })
    };
    let (cleared, ledger) = turn.api.wait_for(look).await?;
    if cleared.basis != Basis::EarlierCheck {
        watch.forget_annexes();
    }

    let states = admission.states(&monitor.nodes());
    let is_parked =
        |name: &String| states.iter().any(|node| node.name == *name && ledger.is_parked(node, turn.caller()));
    let goes_or_is_claimed =
        |name: &String| cleared.before.contains_key(name) || (ledger.claims.contains_key(name) && !is_parked(name));
    let down = states.iter().filter(|node| node.down.is_some() && !node.parked && !goes_or_is_claimed(&node.name));
    let down: BTreeSet<_> = down.filter(|node| node.down != Some(Down::AwaitingRenewal)).map(|it| &it.name).gather();
    if !down.is_empty() {
        turn.progress().warn(format!("The roll goes on although these are not Ready: {}.", text::few(down, 10)));
    }
    warn_of_zones(turn, &monitor.nodes(), goes_or_is_claimed);
    Ok(cleared)
}

/// Whether the node was checked with its batch. The drains of the other nodes have begun since, so a second check
/// would trip over them.
fn is_reserved(turn: Turn<'_>, ledger: &Ledger) -> bool {
    let caller = turn.caller();
    ledger.claims.get(turn.name()).is_some_and(|claim| {
        claim.phase == Phase::Reserved && caller.now <= claim.expires && claim.standing(caller) == Standing::Own
    })
}

fn check_versions(turn: Turn<'_>, nodes: &[NodeState], ledger: &Ledger, going: &[String]) -> Result<(), Refusal> {
    let rehearsed = |server: &str| turn.options.rehearsed.iter().any(|it| it == server);
    let own = nodes.iter().find(|node| going.first() == Some(&node.name));
    own.and_then(|node| skew(turn.options, node, nodes, ledger, rehearsed))
        .map_or(Ok(()), |it| Err(Refusal::Version(it.into())))
}

/// Why the node may not be brought to `expect_version`. `goes_first` picks the servers that will be there before it.
pub fn skew(
    options: &RollOptions,
    node: &NodeState,
    nodes: &[NodeState],
    ledger: &Ledger,
    goes_first: impl Fn(&str) -> bool,
) -> Option<Skew> {
    let expected = options.wanted.version.as_ref()?;
    // A node that was left out on its way there goes before the servers, and was let go when they were asked.
    let was_let_go = ledger.claims.get(&node.name).is_some_and(|it| it.owed.version == options.scope.work.version);
    let skew = Skew::of(node, expected, nodes, |server| was_let_go || goes_first(server));
    skew.filter(|skew| !(options.skip_version && skew.can_be_overridden()))
}

/// Only a warning, since a playbook may make its own batches.
fn warn_of_zones(turn: Turn<'_>, nodes: &[Rc<Node>], is_out: impl Fn(&String) -> bool) {
    let Some(key) = &turn.options.topology_key else { return };
    let out: Vec<_> = nodes.iter().filter(|node| is_out(&node.name)).collect();
    let zones: BTreeSet<_> = out.iter().map(|node| turn.options.zone_of(node)).gather();
    if zones.len() > 1 {
        turn.progress().warn(format!(
            "{} are out together, but differ in {key} ({}), so a store with a copy in each zone can lose several at once. Take the batches from state: planned, or set topology_key to \"\".",
            text::few(out.iter().map(|node| &node.name).gather::<BTreeSet<_>>(), 10),
            text::few(zones.iter().map(|zone| zone.unwrap_or("no label")), 5)
        ));
    }
}

/// False while the cluster is not healthy. It notes in `before` what is unhealthy already.
fn check_health(
    turn: Turn<'_>,
    monitor: &mut Monitor,
    storage: &StorageGates,
    cluster: &Snapshot,
    nodes: &[NodeState],
    ledger: &Ledger,
    before: &mut BTreeMap<String, Before>,
) -> bool {
    let options = turn.options;
    let mut verdict = monitor.check(cluster, &options.health.filter, &exemptions(turn, cluster, ledger, before));
    if options.skip_health {
        verdict.unhealthy.clear();
    }
    let going: Vec<_> = nodes.iter().filter(|node| before.contains_key(&node.name)).collect();
    verdict.unhealthy.extend(closed_gates(options, (monitor, storage), cluster, ledger, &going));
    let baseline = storage.baseline();
    let counts = Rc::new(std::mem::take(&mut verdict.unhealthy_counts));
    for (name, node) in before {
        node.is_checked = true;
        node.record.storage.clone_from(&baseline);
        node.record.unhealthy_counts.clone_from(&counts);
        node.record.note_unwell(name, &verdict.unwell);
    }
    let (progress, report) = (turn.progress(), &turn.cx.report.health);
    let look = StabilityTimer::default().observe(progress, report, "checking health", verdict, Duration::ZERO);
    matches!(look, Look::Done(()))
}

/// Whether closed gates hold a node that has `pods`.
pub fn is_held_by_gates<'a>(
    options: &RollOptions,
    claim: Option<&Claim>,
    node: &NodeState,
    mut pods: impl Iterator<Item = &'a Rc<Pod>>,
) -> bool {
    // Without a drain, the gates are all that protects the node's pods, a DaemonSet's among them.
    let runs_pods = options.drain_mode == DrainMode::Never || pods.any(|pod| pod.is_live() && !pod.is_node_pod());
    gates_hold(claim, node, runs_pods)
}

/// The user's gates and those of storage that keep a batch from going. One node that they hold is enough.
pub fn closed_gates(
    options: &RollOptions,
    (monitor, storage): (&Monitor, &StorageGates),
    cluster: &Snapshot,
    ledger: &Ledger,
    going: &[&NodeState],
) -> Vec<Finding> {
    let is_held = |node: &&&NodeState| {
        is_held_by_gates(options, ledger.claims.get(&node.name), node, cluster.pods_on(&node.name))
    };
    let held: Vec<_> = going.iter().filter(is_held).collect();
    let mut closed = if held.is_empty() { Vec::new() } else { monitor.closed_gates() };
    // A node that is not Ready degrades the storage on it, whoever took it down.
    let may_be_the_cause = held.iter().all(|node| matches!(node.down, Some(Down::NotReady(_))));
    closed.extend(storage.before_turn(may_be_the_cause));
    closed
}

/// Those of `nodes` that have a Node. They are among `going`.
pub fn as_they_are(
    options: &RollOptions,
    cluster: &Snapshot,
    nodes: &[String],
    going: &[String],
) -> BTreeMap<String, Before> {
    let recorder = Recorder::new(cluster, nodes, &options.health.filter);
    let as_it_is = |node: &Rc<Node>| {
        let pods = cluster.pods_on(&node.name);
        let drains = will_drain(options, node, pods, &cluster.nodes, Batch { going, back: &[] }) == Drained::Yes;
        let record = recorder.take(&node.name, |pod| drains && options.drain.moves(pod));
        (node.name.clone(), Before { record, capabilities: Capabilities::of(node), is_checked: false })
    };
    nodes.iter().filter_map(|name| cluster.node(name)).map(as_it_is).gather()
}

/// Excuses the nodes that go, since a restart is often the cure, and those already out, which admission has counted.
fn exemptions<'a>(
    turn: Turn<'_>,
    cluster: &'a Snapshot,
    ledger: &'a Ledger,
    going: &'a BTreeMap<String, Before>,
) -> Exemptions<'a> {
    let options = turn.options;
    let is_out = |node: &&Rc<Node>| !node.is_ready() || node.roll_holder().is_some() || going.contains_key(&node.name);
    let mut out: BTreeMap<_, _> = cluster.nodes.iter().filter(is_out).map(|node| (node.name.as_str(), None)).gather();
    for (name, claim) in &ledger.claims {
        // A claim that was abandoned on a node in service would hide that node's faults for ever.
        if out.contains_key(name.as_str()) || ledger.is_attended(name, &options.batch, turn.caller()) {
            out.insert(name, Some(&claim.record));
        }
    }
    out.retain(|name, _| going.contains_key(*name) || cluster.node(name).is_none_or(|node| !node.is_parked()));
    let claimed = going.keys().filter_map(|name| ledger.claims.get(name)).map(|claim| &claim.record);
    let records = going.values().map(|node| &node.record).chain(claimed);
    let affected = records.flat_map(|record| &record.owners).map(|expected| &expected.owner);
    Exemptions {
        out,
        kubelet_starts: ledger.kubelet_starts(),
        cordons: true,
        surplus: true,
        failed_before: going.get(turn.name()).map(|node| &node.record),
        affected: options.health.affected_only.then(|| affected.collect()),
        tolerance: if options.health.tolerate_existing { Tolerance::Everything } else { Tolerance::Nothing },
        ..Exemptions::default()
    }
}

/// A misspelt namespace has nothing unhealthy in it.
pub async fn warn_of_unknown_namespaces(api: &Api, progress: &Progress, filter: &Filter) {
    for name in &filter.namespaces {
        if let Ok(None) = api.get_optional::<IgnoredAny>(Path::of("v1", "", "namespaces").join(name)).await {
            progress.warn(format!("health_namespaces names {name}, which does not exist."));
        }
    }
}
