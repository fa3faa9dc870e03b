//! The workloads that have no pod on a turn's node, but may still lose their last ready one, as to a preemption.
//!
//! There can be very many, so nothing is stored or unpacked for one until something happens to it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{OwnerKey, PodIndex, Record, Snapshot};
use crate::cluster::model::{Pod, Stamp};

/// The cluster's pods as they were when a call began to measure.
#[derive(Default)]
pub struct EarlierPods {
    pods: PodIndex,
    /// Those that are not saved ones, by namespace and owner. A drain asks for many owners, one at a time.
    sorted: OnceCell<Vec<Rc<Pod>>>,
}

impl EarlierPods {
    pub fn new(pods: PodIndex) -> Self {
        Self { pods, sorted: OnceCell::new() }
    }

    pub fn all(&self) -> Vec<&Rc<Pod>> {
        self.pods.all()
    }

    /// Every pod of the owner, and few others.
    pub fn related_to(&self, owner: &OwnerKey) -> Vec<&Rc<Pod>> {
        fn key(pod: &Pod) -> (&str, &str) {
            (&pod.namespace, pod.owner_name())
        }
        let sorted = self.sorted.get_or_init(|| {
            let mut pods = self.pods.read.clone();
            pods.sort_unstable_by(|a, b| key(a).cmp(&key(b)));
            pods
        });
        let (namespace, name) = (owner.namespace.as_str(), owner.name.as_str());
        let from_the_first = &sorted[sorted.partition_point(|pod| key(pod) < (namespace, name))..];
        let read =
            from_the_first.iter().take_while(|pod| *pod.namespace == *namespace && pod.owner_name().starts_with(name));
        read.chain(self.pods.saved.of_owners(&[(namespace, name)])).collect()
    }
}

/// The workloads that want no pods, as hashes of a bounded range, so that any number of them fits a claim. A workload
/// that shares a hash with one of them is only measured while a call watches.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct IdleWorkloads(BTreeSet<u32>);

impl IdleWorkloads {
    const HASHES: u32 = 1021;

    pub fn of(cluster: &Snapshot) -> Self {
        Self(cluster.workloads.iter().filter(|(_, it)| it.wanted() == 0).map(|(owner, _)| Self::hash(owner)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About 40 hashes take the room of one owner's entry in a record.
    pub fn entries(&self) -> usize {
        self.0.len() / 40
    }

    /// It is stored, so it must be the same in every release.
    fn hash(owner: &OwnerKey) -> u32 {
        owner.to_string().bytes().fold(0, |hash, byte| (hash * 131 + u32::from(byte)) % Self::HASHES)
    }
}

/// The owners that had a ready pod when the turn began, at `since`, and may have none now. Nobody watches between two
/// calls, so this goes by what the record says of that moment.
pub fn possibly_lost(cluster: &Snapshot, record: &Record, since: Stamp) -> BTreeSet<OwnerKey> {
    let lacked = |owner: &OwnerKey| record.unhealthy_counts.get(&owner.to_string()).copied().unwrap_or(0);
    let without_ready_pods = cluster.workloads.iter().filter(|(_, workload)| workload.ready() == 0);
    let mut owners: BTreeSet<_> = without_ready_pods.map(|(owner, _)| owner.clone()).collect();
    let mut ran_before = BTreeSet::new();
    for pod in cluster.pods.not_quiet().into_iter().filter(|pod| pod.is_service(false) && !pod.is_serving()) {
        let owner = cluster.owner_of(pod);
        if pod.preempted || (pod.ready_changed >= Some(since) && has_run_before(pod, since)) {
            ran_before.insert(owner.clone());
        }
        owners.insert(owner);
    }
    owners.retain(|owner| match cluster.workloads.get(owner) {
        Some(workload) => {
            let is_new = workload.metadata.creation_timestamp > Some(since);
            !is_new && lacked(owner) < workload.wanted() && !record.idle.0.contains(&IdleWorkloads::hash(owner))
        }
        // Of an operator's resource, only its pods tell.
        None => ran_before.contains(owner) && lacked(owner) == 0,
    });
    owners
}

fn has_run_before(pod: &Pod, moment: Stamp) -> bool {
    pod.containers.iter().flat_map(|container| [&container.state, &container.last_state]).any(|state| {
        let started = state.running.as_ref().map(|run| run.started_at);
        started.or(state.terminated.as_ref().map(|run| run.started_at)).flatten().is_some_and(|at| at <= moment)
    })
}
