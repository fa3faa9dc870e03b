//! What a node's turn will cost: the pods with nowhere to go, and the workloads left without a ready pod. Pure.
//!
//! Pods that earlier turns move to a node take room there, but only those that are on it now are reported.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::{DrainOptions, Rules, SurgeMode, floor, operator_budgets, rollout};
use crate::findings::{Blocker, Costs, Obstacle, PodNote};
use crate::gather::Gather;
use crate::health::{InterruptionReason, OwnerKey, PodsByOwner, Snapshot};
use crate::model::{Budget, Pod};
use crate::order::Order;
use crate::placement::{NoPlace, Placement};

#[derive(Default)]
pub struct Forecast {
    /// Those that would be evicted or surged.
    pub pods: BTreeSet<String>,
    pub blockers: Vec<Blocker>,
    pub interruptions: Vec<Expected>,
    pub unplaced: Vec<Unplaced>,
    /// One pod of each workload that keeps a ready pod, but fewer than its floor.
    pub below_floor: Vec<Blocker>,
    pub costs: Costs,
    pub stayed: Vec<PodNote>,
    pub surged: Vec<PodNote>,
    pub waits_for: Vec<PodNote>,
    /// What is worth knowing, and in none of the lists.
    pub remarks: BTreeSet<String>,
}

/// A workload that will have no ready pod.
pub struct Expected {
    pub owner: OwnerKey,
    pub last_pod: Rc<Pod>,
    pub reason: InterruptionReason,
    /// Why it lasts until the node is back.
    pub no_place: Option<NoPlace>,
    pub surge: SurgeOffer,
}

impl Expected {
    /// The drain does not move the pod, so neither a place nor a surge comes into it.
    fn without_eviction(owner: OwnerKey, last_pod: &Rc<Pod>, reason: InterruptionReason) -> Self {
        Self { owner, last_pod: last_pod.clone(), reason, no_place: None, surge: SurgeOffer::None }
    }
}

/// Whether turning `surge` on would avoid an interruption.
pub enum SurgeOffer {
    None,
    Helps,
    RuledOut(String),
}

pub struct Unplaced {
    pub pod: Rc<Pod>,
    pub owner: OwnerKey,
    pub why: NoPlace,
    /// The pods whose place it takes instead of waiting for its node.
    pub preempts: Vec<String>,
}

/// The cluster as the turns so far will have left it.
pub struct Model<'a> {
    pub placement: Placement,
    cluster: &'a Snapshot,
    /// Those of the node whose turn it is.
    pub options: &'a DrainOptions,
    pods: PodsByOwner,
    batch: Vec<String>,
    /// The UIDs of the pods that the batch has moved.
    moved: HashSet<Box<str>>,
    /// For each budget, how many of its pods the batch has left without a place.
    stranded: BTreeMap<String, u32>,
}

impl<'a> Model<'a> {
    pub fn new(cluster: &'a Snapshot, options: &'a DrainOptions, placement: Placement) -> Self {
        let (batch, moved, stranded) = Default::default();
        Self { placement, cluster, options, pods: PodsByOwner::new(cluster.pods.clone()), batch, moved, stranded }
    }

    /// The live pods of a workload that should have a ready one. None if it has none.
    fn replicas(&self, owner: &OwnerKey) -> Option<Vec<&Rc<Pod>>> {
        let mut pods = self.pods.live_of(owner, self.cluster);
        pods.retain(|pod| pod.is_replica());
        Some(pods).filter(|pods| !pods.is_empty())
    }

    /// Brings the last batch back, and takes these nodes out.
    pub fn begin_batch(&mut self, nodes: &[String]) {
        self.placement.put_back(std::mem::replace(&mut self.batch, nodes.into()));
        nodes.iter().for_each(|node| self.placement.take_out(node));
        self.moved.clear();
        self.stranded.clear();
    }

    /// Takes off the node the pods that earlier turns have moved there. `drain` finds them a new place.
    pub fn remove_arrivals(&mut self, node: &str) -> Vec<Rc<Pod>> {
        let mut arrived = self.placement.pods_on(node);
        arrived.retain(|pod| *pod.node != *node && self.options.moves(pod));
        arrived.iter().for_each(|pod| self.placement.remove(pod));
        arrived
    }

    /// `evicted` are the node's own pods that leave without a surge. The survey has moved them in the placement.
    pub fn drain(
        &mut self,
        node: &str,
        mut evicted: Vec<Rc<Pod>>,
        arrived: &[Rc<Pod>],
        rules: &Rules<'_>,
        forecast: &mut Forecast,
    ) {
        // The order in which the drain asks them, so that the same pod is the last.
        evicted.order_by(|a, b| a.name.cmp(&b.name));
        self.moved.extend(evicted.iter().chain(arrived).map(|pod| pod.uid.clone()));
        let mut last_ready = BTreeMap::new();
        for pod in &evicted {
            let (owner, budget) = (self.cluster.owner_of(pod), rules.budgets_of(pod).into_iter().next());
            let around = rules.around(pod);
            forecast.remarks.extend(budget.as_ref().and_then(|budget| self.remark_on(budget, pod, rules)));
            let is_service = pod.is_service_replica(budget.is_some());
            let no_place = around.no_place.clone().filter(|_| around.victims.is_empty());
            if is_service && pod.is_serving() && budget.is_none_or(|it| it.status.desired_healthy == 0) {
                last_ready.insert(owner.clone(), (pod, no_place));
            }
            let preempts = around.victims.iter().map(|victim| victim.pod.id()).collect();
            forecast.unplaced.extend(around.no_place.clone().map(|why| Unplaced {
                pod: pod.clone(),
                owner,
                why,
                preempts,
            }));
        }
        arrived.iter().for_each(|pod| drop(self.placement.place(pod)));

        for (owner, (last, no_place)) in last_ready {
            if let Some(reason) = self.interruption(&owner, last, node) {
                let surge = self.surge_offer(&owner, last, rules);
                forecast.interruptions.push(Expected { owner, last_pod: last.clone(), reason, no_place, surge });
            }
        }
        self.find_broken_floors(&evicted, rules, forecast);
        let victims = evicted.iter().flat_map(|pod| &rules.around(pod).victims).map(|victim| &victim.pod);
        self.preempt(victims.collect(), forecast);
    }

    /// Pods with no place go even beyond the floor, since only the node's return can help them.
    fn find_broken_floors(&self, evicted: &[Rc<Pod>], rules: &Rules<'_>, forecast: &mut Forecast) {
        let mut away = BTreeMap::<_, Vec<_>>::new();
        for pod in evicted.iter().filter(|pod| pod.is_serving() && pod.is_service_replica(false)) {
            let around = rules.around(pod);
            if around.no_place.is_some() && around.victims.is_empty() && rules.budgets_of(pod).is_empty() {
                away.entry(self.cluster.owner_of(pod)).or_default().push(pod);
            }
        }
        for (owner, pods) in away.into_iter().filter(|_| self.options.keeps_available()) {
            let (all, workload) =
                (self.replicas(&owner).map_or(0, |pods| pods.len()), self.cluster.workloads.get(&owner));
            let size = workload.map_or(all as u32, |it| it.wanted());
            let (least, left) = (floor(&owner, workload.map(|it| &**it), size), size.saturating_sub(pods.len() as u32));
            if (1..least).contains(&left) {
                let detail = format!(
                    "only {left} of its {size} pods will be ready until {} is back, and its floor is {least}: no other node can take the rest",
                    pods[0].node
                );
                let hint = "Spread its pods over more nodes, or make room on another node.";
                let entry = Blocker::pod(pods[0], Obstacle::Floor, detail, hint);
                forecast.below_floor.push(Blocker { workload: Some(owner.to_string()), ..entry });
            }
        }
    }

    fn remark_on(&mut self, budget: &Budget, pod: &Pod, rules: &Rules<'_>) -> Option<String> {
        if let Some((protects, _)) =
            operator_budgets::purpose(budget, pod).filter(|_| budget.compute_failure().is_none())
        {
            return (budget.room() == 0)
                .then(|| format!("The drain will wait for budget {}. {protects}.", budget.id()));
        }
        let around = rules.around(pod);
        let Some(why) = around.no_place.as_ref().filter(|_| around.victims.is_empty()) else {
            return budget.no_room_warning();
        };
        let stranded = self.stranded.entry(budget.id()).or_default();
        *stranded += 1;
        if !around.budget_size.is_some_and(|size| budget.can_never_spare(*stranded, size)) {
            return budget.no_room_warning();
        }
        Some(format!(
            "Budget {} will never open for all of {}'s pods ({}): no other node can take them ({}). Let them run elsewhere, relax the budget, or set drain: false.",
            budget.id(),
            pod.node,
            budget.numbers(),
            why.reason
        ))
    }

    fn preempt(&self, victims: Vec<&Rc<Pod>>, forecast: &mut Forecast) {
        let by_owner: BTreeMap<_, _> = victims.iter().map(|pod| (self.cluster.owner_of(pod), *pod)).gather();
        let survives = |pod: &&Rc<Pod>| pod.ready && victims.iter().all(|victim| victim.uid != pod.uid);
        for (owner, last) in by_owner.into_iter().filter(|(_, pod)| pod.ready && !pod.is_work(false)) {
            if self.replicas(&owner).is_some_and(|pods| !pods.iter().any(survives)) {
                forecast.interruptions.push(Expected::without_eviction(owner, last, InterruptionReason::Preempted));
            }
        }
    }

    fn surge_offer(&self, owner: &OwnerKey, pod: &Pod, rules: &Rules<'_>) -> SurgeOffer {
        let deployment = self.cluster.workloads.get(owner).filter(|_| owner.is("Deployment"));
        match (&rules.around(pod).surge, deployment) {
            _ if self.options.surge == SurgeMode::Always => SurgeOffer::None,
            (Some(Err(why)), _) => SurgeOffer::RuledOut(why.clone()),
            (_, Some(it)) => {
                rollout::why_unsafe(it, pod).map_or(SurgeOffer::Helps, |why| SurgeOffer::RuledOut(why.into()))
            }
            (_, None) => SurgeOffer::None,
        }
    }

    /// `last` is the owner's last ready pod to leave the node.
    fn interruption(&self, owner: &OwnerKey, last: &Pod, node: &str) -> Option<InterruptionReason> {
        let pods = self.replicas(owner)?;
        let size = self.cluster.workloads.get(owner).map_or(pods.len() as u32, |workload| workload.wanted());
        let waits = self.options.keeps_available();
        let serves_meanwhile = |other: &Pod| {
            let (Some(on), has_moved) = (self.placement.node_of(other), self.moved.contains(&other.uid)) else {
                return false;
            };
            // Drains that do not wait for replacements take a batch's pods all at once.
            let stays = !has_moved && (on == node || !self.batch.iter().any(|out| out == on));
            other.ready && other.uid != last.uid && (waits || stays)
        };
        (!pods.iter().any(|other| serves_meanwhile(other))).then_some(match waits {
            _ if size <= 1 => InterruptionReason::SingleReplica,
            true => InterruptionReason::NoReplacement,
            false => InterruptionReason::KeepAvailableOff,
        })
    }

    /// A reboot stops the pods that are still on the batch's nodes. A restart of the service leaves them running.
    pub fn reboot(&self, node: &str, is_drained: bool, forecast: &mut Forecast) {
        let stays = |pod: &Pod| !(is_drained && self.options.moves(pod)) || pod.tolerates_cordon();
        // The scheduler likes an emptied node, so a replacement that tolerates the cordon is likely to land there.
        let returns = |pod: &Pod| self.moved.contains(&pod.uid) && pod.tolerates_cordon();
        let mut here = self.placement.pods_on(node);
        here.extend(self.cluster.pods_on(node).filter(|pod| returns(pod)).cloned());
        here.retain(|pod| *pod.node == *node && pod.is_service_replica(false) && pod.is_serving());
        let by_owner: BTreeMap<_, _> = here.iter().map(|pod| (self.cluster.owner_of(pod), pod)).gather();
        for (owner, last) in by_owner.into_iter().filter(|(_, pod)| stays(pod)) {
            let survives = |pod: &Pod| {
                let is_out = |on: &str| self.batch.iter().any(|out| out == on);
                pod.ready && !returns(pod) && self.placement.node_of(pod).is_some_and(|on| !is_out(on) || !stays(pod))
            };
            let is_known = forecast.interruptions.iter().any(|it| it.owner == owner);
            if !is_known && self.replicas(&owner).is_some_and(|pods| !pods.iter().any(|pod| survives(pod))) {
                forecast.interruptions.push(Expected::without_eviction(owner, last, InterruptionReason::Rebooted));
            }
        }
    }
}

#[cfg(test)]
mod tests;
