//! What a node's turn will cost: the pods with nowhere to go, and the workloads left without a ready pod. Pure.
//!
//! Pods that earlier turns move to a node take room there, but only those that are on it now are reported.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::{DrainOptions, KeepAvailable, Rules, surge};
use crate::cluster::model::Pod;
use crate::health::{InterruptionReason, OwnerKey, Snapshot};
use crate::placement::{NoPlace, Placement};
use crate::progress::{Blocker, LostWork};

#[derive(Default)]
pub struct Forecast {
    /// Those that would be evicted or surged.
    pub pods: BTreeSet<String>,
    pub blockers: Vec<Blocker>,
    pub interruptions: Vec<Expected>,
    pub unplaced: Vec<Unplaced>,
    pub lost_work: Vec<LostWork>,
    pub warnings: BTreeSet<String>,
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

/// Whether turning `surge` on would avoid an interruption.
pub enum SurgeOffer {
    None,
    Helps,
    RuledOut(&'static str),
}

pub struct Unplaced {
    pub pod: Rc<Pod>,
    pub owner: OwnerKey,
    pub why: NoPlace,
}

/// The cluster as the turns so far will have left it.
pub struct Model<'a> {
    pub placement: Placement,
    cluster: &'a Snapshot,
    options: &'a DrainOptions,
    /// The live pods of each workload that should have a ready one.
    replicas: BTreeMap<OwnerKey, Vec<&'a Rc<Pod>>>,
    batch: Vec<String>,
    /// The UIDs of the pods that the batch has moved.
    moved: HashSet<Box<str>>,
    /// For each budget, how many of its pods the batch has left without a place.
    stranded: BTreeMap<String, u32>,
}

impl<'a> Model<'a> {
    pub fn new(cluster: &'a Snapshot, options: &'a DrainOptions, placement: Placement) -> Self {
        let mut replicas = BTreeMap::<_, Vec<_>>::new();
        let live = cluster.pods.all().into_iter().filter(|pod| pod.is_replica() && pod.is_live());
        live.for_each(|pod| replicas.entry(cluster.owner_of(pod)).or_default().push(pod));
        let (batch, moved, stranded) = Default::default();
        Self { placement, cluster, options, replicas, batch, moved, stranded }
    }

    /// Brings the last batch back, and takes these nodes out.
    pub fn begin_batch(&mut self, nodes: &[String]) {
        self.placement.put_back(std::mem::replace(&mut self.batch, nodes.into()));
        nodes.iter().for_each(|node| self.placement.take_out(node));
        self.moved.clear();
        self.stranded.clear();
    }

    /// `evicted` are the node's own pods that leave without a surge.
    pub fn drain(&mut self, node: &str, mut evicted: Vec<Rc<Pod>>, rules: &Rules<'_>, forecast: &mut Forecast) {
        // The order in which the drain asks them, so that the same pod is the last.
        evicted.sort_by(|a, b| a.name.cmp(&b.name));
        evicted.retain(|pod| pod.is_live());
        let mut arrived = self.placement.pods_on(node);
        arrived.retain(|pod| *pod.node != *node && self.options.moves(pod));
        evicted.iter().chain(&arrived).for_each(|pod| self.placement.remove(pod));
        self.moved.extend(evicted.iter().chain(&arrived).map(|pod| pod.uid.clone()));

        let mut last_ready = BTreeMap::new();
        for pod in &evicted {
            let (owner, budget) = (self.cluster.owner_of(pod), rules.budgets_of(pod).into_iter().next());
            let no_place = pod.controller.as_ref().and_then(|_| self.placement.place(pod).err());
            let mut budget_warning = budget.as_ref().and_then(|budget| budget.no_room_warning());
            if let Some((why, budget)) = no_place.as_ref().zip(budget.as_ref()) {
                let stranded = self.stranded.entry(budget.id()).or_default();
                *stranded += 1;
                budget_warning = budget.never_opens_warning(*stranded, node, &why.reason).or(budget_warning);
            }
            forecast.warnings.extend(budget_warning);
            if pod.is_replica() && pod.is_serving() && budget.is_none_or(|it| it.status.desired_healthy == 0) {
                last_ready.insert(owner.clone(), (pod, no_place.clone()));
            }
            forecast.unplaced.extend(no_place.map(|why| Unplaced { pod: pod.clone(), owner, why }));
        }
        arrived.iter().for_each(|pod| drop(self.placement.place(pod)));

        for (owner, (last, no_place)) in last_ready {
            if let Some(reason) = self.interruption(&owner, last, node) {
                let surge = self.surge_offer(&owner, last);
                forecast.interruptions.push(Expected { owner, last_pod: last.clone(), reason, no_place, surge });
            }
        }
    }

    fn surge_offer(&self, owner: &OwnerKey, pod: &Pod) -> SurgeOffer {
        match self.cluster.workloads.get(owner).filter(|_| owner.is("Deployment") && !self.options.surge) {
            Some(deployment) => surge::why_unsafe(deployment, pod).map_or(SurgeOffer::Helps, SurgeOffer::RuledOut),
            None => SurgeOffer::None,
        }
    }

    /// `last` is the owner's last ready pod to leave the node.
    fn interruption(&self, owner: &OwnerKey, last: &Pod, node: &str) -> Option<InterruptionReason> {
        let pods = self.replicas.get(owner)?;
        let size = self.cluster.workloads.get(owner).map_or(pods.len() as u32, |workload| workload.wanted());
        let waits = self.options.keep_available != KeepAvailable::Off;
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
        here.retain(|pod| *pod.node == *node && pod.is_replica() && pod.is_serving());
        let by_owner: BTreeMap<_, _> = here.iter().map(|pod| (self.cluster.owner_of(pod), pod)).collect();
        for (owner, last) in by_owner.into_iter().filter(|(_, pod)| stays(pod)) {
            let survives = |pod: &Pod| {
                let is_out = |on: &str| self.batch.iter().any(|out| out == on);
                pod.ready && !returns(pod) && self.placement.node_of(pod).is_some_and(|on| !is_out(on) || !stays(pod))
            };
            let is_known = forecast.interruptions.iter().any(|it| it.owner == owner);
            if !is_known && self.replicas.get(&owner).is_some_and(|pods| !pods.iter().any(|pod| survives(pod))) {
                let (last_pod, reason) = (last.clone(), InterruptionReason::Rebooted);
                forecast.interruptions.push(Expected {
                    owner,
                    last_pod,
                    reason,
                    no_place: None,
                    surge: SurgeOffer::None,
                });
            }
        }
    }
}
