//! How far a node's turn drains it: until it is empty, as far as no harm is done, or not at all.

use std::rc::Rc;

use noderoll_core::claim::BEFORE_RESTART;
use noderoll_core::drain::{Batch, Containers, Goal, reason_not_to_drain};
use noderoll_core::health::Snapshot;
use noderoll_core::history::Refusal;
use noderoll_core::model::{Node, Pod, Version};

use crate::options::{DrainMode, RollOptions};
use crate::report::Drained;

/// None where the turn leaves the node's containers running.
pub fn why_must_be_empty(options: &RollOptions, node: &Node) -> Option<&'static str> {
    let (scope, runs) = (&options.scope, node.kubelet_version.parse::<Version>());
    let changes_minor = |to: &Version| !runs.is_ok_and(|from| (from.major, from.minor) == (to.major, to.minor));
    if scope.work.reboot {
        Some("it reboots")
    } else if scope.may_reboot() {
        Some("it may reboot")
    } else if options.wanted.version.as_ref().is_some_and(changes_minor) {
        Some("its minor version changes")
    } else if options.drain_mode == DrainMode::Always {
        Some("drain is true")
    } else if scope.work.tasks.contains_key(BEFORE_RESTART) && !options.tasks_keep_containers {
        Some("before_restart_tasks may stop its containers")
    } else {
        None
    }
}

/// None under `drain: false`, which leaves every pod to its fate.
pub fn goal(options: &RollOptions, node: &Node, drained: Drained) -> Option<Goal> {
    let containers = why_must_be_empty(options, node).map_or(Containers::KeepRunning, |_| Containers::MustStop);
    match drained {
        Drained::Yes => Some(Goal::Turn(containers)),
        Drained::No(_) => (options.drain_mode == DrainMode::Auto).then_some(Goal::InPlace(containers)),
    }
}

/// `drain: auto` would otherwise restart the whole batch undrained, whatever the budgets say.
pub fn check_room(options: &RollOptions, cluster: &Snapshot, going: &[String]) -> Result<(), Refusal> {
    let has_pods = |node: &&Node| cluster.pods_on(&node.name).any(|pod| options.drain.moves(pod));
    match stranded_by_batch(options, cluster, Batch { going, back: &[] }).find(has_pods) {
        Some(node) if options.drain_mode == DrainMode::Auto => {
            Err(Refusal::NoRoom { going: going.into(), node: node.name.clone() })
        }
        _ => Ok(()),
    }
}

/// Whether a roll drains the node, which has `pods`, or only cordons it.
pub fn will_drain<'a>(
    options: &RollOptions,
    node: &Node,
    pods: impl Iterator<Item = &'a Rc<Pod>>,
    nodes: &[Rc<Node>],
    batch: Batch<'_>,
) -> Drained {
    match options.drain_mode {
        DrainMode::Always => Drained::Yes,
        DrainMode::Never => Drained::No("drain is false"),
        DrainMode::Auto => {
            reason_not_to_drain(node, &moving(options, pods), nodes, batch).map_or(Drained::Yes, Drained::No)
        }
    }
}

/// The nodes of a batch whose pods would have somewhere to go, if only they went alone.
fn stranded_by_batch<'a>(
    options: &'a RollOptions,
    cluster: &'a Snapshot,
    batch: Batch<'a>,
) -> impl Iterator<Item = &'a Node> {
    batch.going.iter().filter_map(|name| cluster.node(name)).map(|node| &**node).filter(move |node| {
        let moving = moving(options, cluster.pods_on(&node.name));
        let drains = |batch| reason_not_to_drain(node, &moving, &cluster.nodes, batch).is_none();
        !drains(batch) && drains(Batch { going: &[], ..batch })
    })
}

fn moving<'a>(options: &RollOptions, pods: impl Iterator<Item = &'a Rc<Pod>>) -> Vec<&'a Pod> {
    pods.map(|pod| &**pod).filter(|pod| options.drain.moves(pod)).collect()
}
