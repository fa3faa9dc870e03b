//! Finds one owner's pods without a pass over all the others. A plan or a drain asks for many owners, one at a time.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{OwnerKey, PodIndex, Snapshot};
use crate::model::Pod;

#[derive(Default)]
pub struct PodsByOwner {
    pods: PodIndex,
    /// Those that are not saved ones, by namespace and owner.
    sorted: OnceCell<Vec<Rc<Pod>>>,
}

impl PodsByOwner {
    pub fn new(pods: PodIndex) -> Self {
        Self { pods, sorted: OnceCell::new() }
    }

    pub fn all(&self) -> Vec<&Rc<Pod>> {
        self.pods.all()
    }

    /// `cluster` says who owns a pod.
    pub fn live_of(&self, owner: &OwnerKey, cluster: &Snapshot) -> Vec<&Rc<Pod>> {
        let mut pods = self.related_to(owner);
        pods.retain(|pod| pod.is_live() && cluster.owner_of(pod) == *owner);
        pods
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
