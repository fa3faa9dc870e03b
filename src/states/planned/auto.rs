//! The batches of `max_unavailable: auto`, from what each node's turn would do if it went alone.

use std::collections::HashMap;
use std::rc::Rc;

use noderoll_core::admission::{Admission, Limit};
use noderoll_core::drain::floor;
use noderoll_core::health::Snapshot;
use noderoll_core::history::Ledger;
use noderoll_core::model::{Budget, Pod};
use noderoll_core::packing::Packing;
use noderoll_core::plan::{self, Action, PlannedTurn};

use super::batch_size::BatchSizer;
use crate::report::PlanEntry;

/// With `tries_one_first`, the first agent goes alone, so that a bad change costs one node.
pub fn batches(
    turns: &[PlannedTurn<'_>],
    packing: &Packing,
    mut sizer: BatchSizer<'_>,
    (ledger, admission): (&Ledger, Admission<'_>),
    mut tries_one_first: bool,
) -> Vec<Vec<String>> {
    plan::batches(turns, ledger, Admission { limit: Limit::Auto, ..admission }, &mut |waiting, most| {
        let is_new_agent = !waiting[0].node.server && waiting[0].action == Action::Roll;
        if is_new_agent && std::mem::take(&mut tries_one_first) {
            return sizer.next_batch(&waiting[..1]);
        }
        let names: Vec<_> = waiting.iter().map(|turn| turn.node.name.as_str()).collect();
        let chosen = packing.choose(&names, most);
        let rest = (0..waiting.len()).filter(|place| !chosen.contains(place));
        let reordered: Vec<_> = chosen.iter().copied().chain(rest).map(|place| waiting[place]).collect();
        waiting.copy_from_slice(&reordered);
        sizer.next_batch(&waiting[..chosen.len()])
    })
}

pub fn packing(cluster: &Snapshot, budgets: &[Rc<Budget>], alone: &[PlanEntry]) -> Packing {
    let (mut packing, mut by_owner, mut by_budget) = (Packing::default(), HashMap::new(), HashMap::new());
    let mut workload_of = |packing: &mut Packing, pod: &Pod| {
        *by_owner.entry(cluster.owner_of(pod)).or_insert_with_key(|owner| {
            let budget = budgets.iter().find(|budget| budget.covers(pod));
            let workload = cluster.workloads.get(owner).map(|it| &**it);
            match budget {
                _ if !pod.is_service_replica(budget.is_some()) => None,
                Some(budget) => {
                    let may_lack = budget.status.expected_pods.saturating_sub(budget.status.desired_healthy);
                    Some(*by_budget.entry(budget.id()).or_insert_with(|| packing.add_workload(may_lack)))
                }
                None => Some(
                    packing.add_workload(workload.map_or(1, |it| it.wanted() - floor(owner, workload, it.wanted()))),
                ),
            }
        })
    };
    for entry in alone.iter().filter(|entry| entry.restart_needed && !entry.server) {
        for pod in cluster.pods_on(&entry.name).filter(|pod| pod.is_live()) {
            if let Some(workload) = workload_of(&mut packing, pod) {
                packing.add_pod(&entry.name, workload, entry.forecast.pods.contains(&pod.id()));
            }
        }
    }
    packing
}

/// Puts the nodes that have a turn in the order of their batches. The others keep their places.
pub fn follow(turns: &mut [PlannedTurn<'_>], batches: &[Vec<String>]) {
    let by_name: HashMap<_, _> = turns.iter().map(|turn| (turn.node.name.as_str(), turn.clone())).collect();
    for (turn, name) in turns.iter_mut().filter(|turn| turn.action.has_turn()).zip(batches.iter().flatten()) {
        *turn = by_name[name.as_str()].clone();
    }
}
