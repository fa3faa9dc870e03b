//! The workloads that have no pod on a turn's node, but may still lose their last ready one, as to a preemption.
//!
//! There can be very many, so nothing is stored or unpacked for one until something happens to it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{OwnerKey, PodIndex, Snapshot};
use crate::model::Pod;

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

    pub fn may_contain(&self, owner: &OwnerKey) -> bool {
        self.0.contains(&Self::hash(owner))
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
