//! `planned`: the order of a roll and what would block it, from one read of the cluster.

mod auto;
mod batch_size;
mod for_role;
mod rehearsal;
mod role_hosts;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use noderoll_core::admission::{Admission, Limit};
use noderoll_core::claim::Standing;
use noderoll_core::drain::{KeepAvailable, Model, Permissions, Site};
use noderoll_core::findings::Finding;
use noderoll_core::gather::Gather;
use noderoll_core::health::{Snapshot, Verdict};
use noderoll_core::history::{Ledger, Refusal};
use noderoll_core::model::{Node, NodeState, Pod};
use noderoll_core::order::Order;
use noderoll_core::plan::{self, PlannedTurn};
use noderoll_core::text;
use noderoll_core::transitions::Remaining;

use self::batch_size::BatchSizer;
use self::for_role::RolePlan;
use self::rehearsal::{busy_nodes, rehearse_turns};
use crate::call::{Context, Published, admission, caller};
use crate::failure::{Code, Outcome};
use crate::kube::client::{Api, Look};
use crate::kube::health::{Monitor, StabilityTimer, StorageGates, is_unknown_metric};
use crate::kube::nodes::{Leases, find_among};
use crate::options::{Carry, DrainMode, Part, PlanOptions, RollOptions, ZONE_LABEL};
use crate::report::{Plan, Success};
use crate::turn::drain::{Preview, RuleInputs, read_placement, read_webhooks};
use crate::turn::{agentless, check, needs, require_permissions};

/// What a plan has read.
struct Reading {
    monitor: Monitor,
    storage: StorageGates,
    cluster: Snapshot,
    ledger: Ledger,
    /// The Nodes, and the servers that have none.
    nodes: Vec<Rc<Node>>,
    states: Vec<NodeState>,
}

/// `carry` has the role's hosts, if it is the role that asks.
pub async fn planned(
    cx: &Context,
    only: Option<&String>,
    options: &mut PlanOptions,
    carry: &Carry,
) -> Outcome<Success> {
    let is_for_role = !carry.hosts.is_empty();
    role_hosts::check(carry, options)?;
    if is_for_role && options.first().skip_api {
        let plan = role_hosts::plan_without_api(carry, options);
        RolePlan::new(cx, carry, options, &plan, &Ledger::default()).describe(&[])?;
        return role_hosts::require_fit(carry, &plan).map(|()| Success::Planned);
    }
    let api = cx.connect().await?;
    let reading = read(cx, api, options).await?;
    role_hosts::check_machines(carry, &reading.cluster)?;
    let (options, Reading { ledger, states, .. }) = (&*options, &reading);
    let named: Vec<_> = match only {
        Some(name) => vec![name],
        None if is_for_role => carry.hosts_of_run().map(|host| &host.node).collect(),
        None => options.first().scope.nodes.iter().collect(),
    };
    let (turns, plan) = make_plan(cx, api, options, &reading, &named, carry).await?;

    let admission = admission(api, options.first(), states);
    warnings::of_earlier_rolls(cx, &turns, ledger, admission.caller);
    warnings::of_new_reasons(cx, &plan, options);
    // The role shows the rest in its table.
    warnings::of_obstacles(cx, &plan, ledger, admission, !is_for_role);
    let mut may_start = ledger.pause.is_none();
    if is_for_role {
        role_hosts::warn_of_claims(cx, carry, &plan);
        role_hosts::warn_of_split_zones(cx, carry, &plan);
        role_hosts::warn_of_few_forks(cx, carry, &plan);
        role_hosts::check_order_of_downgrade(carry, &plan)?;
        let covered: BTreeSet<_> = named.into_iter().gather();
        let uncovered = states.iter().filter(|node| !node.parked && !node.agentless && !covered.contains(&node.name));
        let uncovered: Vec<_> = uncovered.map(|node| node.name.as_str()).collect();
        may_start = RolePlan::new(cx, carry, options, &plan, ledger).describe(&uncovered)?;
    }
    let verdict = refuse_if_hopeless(cx, api, options, carry, ledger, &plan);
    let first_batch = plan.batches.first().cloned().unwrap_or_default();
    let fullest = with_largest_batch(options.first(), &reading.cluster, ledger, admission, &plan.batches);
    cx.report.paused.replace(Some(ledger.pause.clone()));
    cx.report.plan.replace(Some(plan));
    verdict?;
    if let Some(fullest) = fullest {
        cx.store(api).check_room(fullest).await?;
    }

    let goes_first = |turn: &&PlannedTurn<'_>| turn.next == Remaining::Restart && first_batch.contains(&turn.node.name);
    let going: Vec<_> = turns.iter().filter(goes_first).map(|turn| turn.node).collect();
    // A run that is at work closes gates and opens them again, which says nothing about this one's start.
    let is_alone = ledger.claims.values().all(|claim| claim.standing(admission.caller) != Standing::Live);
    let has_gates = !(options.gates.is_empty() && reading.storage.is_empty());
    if let Some(first) = going.first().filter(|_| has_gates && may_start && is_alone) {
        let (options, gates) = (options.of(&first.name), (&reading.monitor, &reading.storage));
        // The role's roll has begun, and `status` must tell what holds it up. Any other plan is only a look.
        if is_for_role {
            cx.published.get_or_init(|| Published::of(&first.name, options));
        }
        let closed = || check::closed_gates(options, gates, &reading.cluster, ledger, &going);
        wait_for_gates(cx, api, closed, options.health.wait).await?;
    }
    Ok(Success::Planned)
}

/// It also notes in `options` what each node needs.
async fn read(cx: &Context, api: &Api, options: &mut PlanOptions) -> Outcome<Reading> {
    agentless::load(cx, None, options.first()).await?;
    let monitor = Monitor::start(api, &options.gates, "").await?;
    monitor.pause_history();
    for job in &options.all {
        require_permissions(api, job).await?;
    }
    let storage = StorageGates::start(api, &options.any_that(|job| !job.health.skip_storage).health).await?;
    let (cluster, ledger, mut leases) = (monitor.snapshot(), cx.store(api).read().await?, Leases::default());
    leases.refresh(api, cx.progress(), Duration::ZERO).await?;
    cx.rivals.follow(&monitor.cluster.pod_changes);
    cx.rivals.refresh(api, Duration::ZERO).await?;
    let nodes = cx.with_agentless(&cluster.nodes);
    let pods = needs::control_plane_pods(cluster.pods.all());
    for node in &nodes {
        let wanted = &options.of(&node.name).wanted;
        if let Some(need) = wanted.need(node, &wanted.reasons_of(node, pods.iter().copied()), api.now().into()) {
            options.all.iter_mut().for_each(|job| job.scope.note_need(&node.name, need));
        }
    }
    let state = |node: &Rc<Node>| NodeState {
        rival: cx.rivals.on(node),
        ..NodeState::of(node, &options.first().servers, leases.liveness(&node.name))
    };
    let mut states: Vec<_> = nodes.iter().map(state).collect();
    states.order_by(|a, b| a.name.cmp(&b.name));
    Ok(Reading { monitor, storage, cluster, ledger, nodes, states })
}

/// With no node `named`, it plans all.
async fn make_plan<'a>(
    cx: &Context,
    api: &Api,
    options: &'a PlanOptions,
    Reading { cluster, ledger, nodes, states, .. }: &'a Reading,
    named: &[&String],
    carry: &Carry,
) -> Outcome<(Vec<PlannedTurn<'a>>, Plan)> {
    let (shared, admission) = (options.first(), admission(api, options.first(), states));
    let caller_for = |node: &str| caller(api, &options.of(node).run, &options.of(node).scope);
    let evicting = options.any_that(|job| !job.drain.disable_eviction);
    let mut inputs = RuleInputs::start(api, cx.progress(), &evicting.drain, Permissions::Roll);
    named.iter().try_for_each(|name| find_among(nodes, name).map(drop))?;
    let rolled: Vec<_> = match named {
        [] => states.iter().collect(),
        _ => named.iter().filter_map(|name| states.iter().find(|node| node.name == **name)).collect(),
    };
    rolled
        .iter()
        .try_for_each(|node| needs::require_reasons(find_among(nodes, &node.name)?, options.of(&node.name)))?;
    let zones: BTreeMap<_, _> =
        cluster.nodes.iter().filter_map(|node| Some((node.name.as_str(), shared.zone_of(node)?))).gather();
    // Many clusters have no zones, so only a key that the user chose is likely to be a slip.
    if let Some(key) = shared.topology_key.as_ref().filter(|key| zones.is_empty() && *key != ZONE_LABEL) {
        cx.progress().warn(format!("No node has the label {key}, so topology_key does not keep batches apart."));
    }
    let needs_webhooks =
        |job: &&RollOptions| job.drain_mode != DrainMode::Never && job.drain.keep_available != KeepAvailable::Off;
    let webhooks = match options.all.iter().find(needs_webhooks) {
        Some(job) => read_webhooks(api, cx.progress(), &job.drain, Permissions::Roll).await?,
        None => Vec::new(),
    };
    api.loaded().await?;

    let site = Site::new(cluster, &webhooks);
    let restarting = rolled.iter().map(|node| node.name.as_str());
    let restarting = restarting.filter(|node| ledger.remaining(node, caller_for(node)) == Remaining::Restart);
    let busy = busy_nodes(options, &mut inputs, &site, restarting).await?;
    let mut turns = plan::order(&rolled, &zones, &busy, ledger, &caller_for);
    let mut going = turns.iter().filter(|turn| turn.action.has_turn());
    going.try_for_each(|turn| agentless::require_provable(find_among(nodes, &turn.node.name)?))?;
    let placement =
        read_placement(api, cx.progress(), Permissions::Roll, cluster, moving_pods(options, cluster, &turns)).await?;
    let sizer = || BatchSizer::new(options, cluster, &placement);
    let preview = || {
        let model = Model::new(cluster, &shared.drain, placement.clone());
        Preview { site: Site::new(cluster, &webhooks), model, reboots: false }
    };
    // `auto` goes by what each turn would do alone.
    let (is_auto, is_one_by_one) = (admission.limit == Limit::Auto, admission.limit == Limit::Count(1));
    let mut batches = {
        let (mut sizer, limit) = (sizer(), if is_auto { Limit::Count(1) } else { admission.limit });
        let next_batch = &mut |waiting: &mut [&PlannedTurn<'_>], most| sizer.next_batch(&waiting[..most]);
        plan::batches(&turns, ledger, Admission { limit, ..admission }, next_batch)
    };
    let mut entries = rehearse_turns(preview(), options, &mut inputs, nodes, &turns, &batches).await?;
    let mut turns_with_auto = batches.len();
    let may_save_turns =
        is_one_by_one && Admission { limit: Limit::Auto, ..admission }.allowed_out() > 1 && batches.len() > 2;
    if is_auto || may_save_turns {
        let tries_one_first = carry.run.batches.iter().flatten().all(|member| member.server);
        let packing = auto::packing(cluster, &inputs.all_budgets(), &entries);
        let packed = auto::batches(&turns, &packing, sizer(), (ledger, admission), tries_one_first);
        turns_with_auto = packed.len();
        if is_auto {
            auto::follow(&mut turns, &packed);
            entries = rehearse_turns(preview(), options, &mut inputs, nodes, &turns, &packed).await?;
            batches = packed;
        }
    }
    let auto_saves = batches.len().saturating_sub(turns_with_auto);
    let goes_first = |server: &str| {
        shared.rehearsed.iter().any(|it| it == server)
            || turns.iter().any(|it| it.node.name == server && it.action.has_turn())
    };
    for (entry, turn) in entries.iter_mut().zip(&turns).filter(|(_, turn)| turn.next == Remaining::Restart) {
        entry.skew = check::skew(options.of(&entry.name), turn.node, states, ledger, goes_first);
    }
    let parked = states.iter().filter(|node| node.parked).map(|node| node.name.clone()).collect();
    let (consent, left_out) = (Plan::consent_for(&entries, &shared.drain), ledger.left_out(states, admission.caller));
    Ok((turns, Plan { entries, batches, auto_saves, consent, left_out, parked }))
}

/// Fails on what no waiting can cure.
fn refuse_if_hopeless(
    cx: &Context,
    api: &Api,
    options: &PlanOptions,
    carry: &Carry,
    ledger: &Ledger,
    plan: &Plan,
) -> Outcome<()> {
    // The variables of a later round's hosts are not known yet, so their own round judges what they offer.
    let is_later = |node: &str| carry.hosts.iter().any(|host| host.part == Part::Later && host.node == node);
    let claimed =
        plan.entries.iter().filter(|entry| entry.action.has_turn() && ledger.claims.contains_key(&entry.name));
    for node in claimed.map(|entry| &entry.name).filter(|node| !is_later(node)) {
        let RollOptions { run, scope, .. } = options.of(node);
        // Skip the nodes that a running roll holds. It runs their pending steps itself.
        if ledger.may_take(node, caller(api, run, scope)).is_ok() {
            ledger.covers_pending_steps(node, &scope.work, caller(api, run, scope))?;
        }
    }
    if let Some(skew) = plan.entries.iter().find_map(|entry| entry.skew.clone()) {
        return Err(Refusal::Version(skew.into()).into());
    }
    role_hosts::require_fit(carry, plan)?;
    let blocked = text::few(plan.entries.iter().filter(|it| !it.forecast.blockers.is_empty()).map(|it| &it.name), 5);
    if blocked.is_empty() {
        return Ok(());
    }
    cx.report.drain.borrow_mut().blockers = plan.entries.iter().flat_map(|it| it.forecast.blockers.clone()).collect();
    if let Some(keys) = cx.report.for_the_role.borrow_mut().as_object_mut() {
        let summary = format!("It would be blocked on {blocked}. The plan above says by what, and what to do.");
        keys.insert("summary".into(), summary.into());
    }
    Err(Code::Blocked.because(format!("The roll would be blocked on {blocked}.")))
}

fn moving_pods<'a>(
    options: &PlanOptions,
    cluster: &'a Snapshot,
    turns: &[PlannedTurn<'_>],
) -> impl Iterator<Item = &'a Rc<Pod>> {
    let restarted = turns.iter().filter(|turn| turn.next == Remaining::Restart).map(|turn| turn.node.name.as_str());
    let drained: BTreeSet<_> = restarted.filter(|node| options.of(node).drain_mode != DrainMode::Never).gather();
    let moves = move |pod: &&Rc<Pod>| drained.contains(&*pod.node) && options.of(&pod.node).drain.moves(pod);
    cluster.pods.all().into_iter().filter(moves)
}

/// The ledger with the claims of the batch that has most pods. None if that could not be claimed now.
fn with_largest_batch(
    options: &RollOptions,
    cluster: &Snapshot,
    ledger: &Ledger,
    admission: Admission<'_>,
    batches: &[Vec<String>],
) -> Option<Ledger> {
    let batch =
        batches.iter().max_by_key(|batch| batch.iter().map(|node| cluster.pods.on(node).len()).sum::<usize>())?;
    let (mut ledger, before) = (ledger.clone(), check::as_they_are(options, cluster, batch, batch));
    ledger.claim(batch.first()?, batch, &before, admission, options.claim_for).ok()?;
    ledger.note_run_at(batch.first()?, options.claim_for, admission.caller);
    Some(ledger)
}

/// The first node would wait for them too, but only after the user's tasks before its drain.
async fn wait_for_gates(cx: &Context, api: &Api, closed: impl Fn() -> Vec<Finding>, wait: bool) -> Outcome<()> {
    api.wait_for(async || {
        let verdict = Verdict { unhealthy: closed(), ..Verdict::default() };
        let wait = wait && !verdict.unhealthy.iter().any(is_unknown_metric);
        match StabilityTimer::default().observe(cx.progress(), &cx.report.health, "planning", verdict, Duration::ZERO) {
            Look::Again(_) if !wait => Err(Code::Unhealthy.because("The roll could not start: a gate is closed.")),
            look => Ok(look),
        }
    })
    .await
}
