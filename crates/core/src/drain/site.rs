//! The cluster around the pods that are surveyed. Pure. A plan asks about every node, so each index is built once.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::Webhook;
use super::consent::selector_for;
use crate::gather::Gather;
use crate::health::{OwnerKey, PodsByOwner, Snapshot};
use crate::model::{Budget, Pod};

pub struct Site<'a> {
    pub cluster: &'a Snapshot,
    pub webhooks: &'a [Webhook],
    live_by_namespace: OnceCell<HashMap<&'a str, Vec<&'a Rc<Pod>>>>,
    by_owner: PodsByOwner,
    /// By budget.
    sizes_under: RefCell<BTreeMap<String, Option<u32>>>,
    refused: OnceCell<BTreeMap<OwnerKey, &'a Rc<Pod>>>,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Snapshot, webhooks: &'a [Webhook]) -> Self {
        Self {
            cluster,
            webhooks,
            live_by_namespace: OnceCell::new(),
            by_owner: PodsByOwner::new(cluster.pods.clone()),
            sizes_under: RefCell::default(),
            refused: OnceCell::new(),
        }
    }

    /// The live pods of a namespace.
    pub fn neighbours(&self, namespace: &str) -> impl Iterator<Item = &'a Rc<Pod>> {
        let index = self.live_by_namespace.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for pod in self.cluster.pods.all().into_iter().filter(|pod| pod.is_live()) {
                index.entry(&*pod.namespace).or_default().push(pod);
            }
            index
        });
        index.get(namespace).into_iter().flatten().copied()
    }

    /// How many pods the pod's owner wants. Only its pods tell that of an operator's kind.
    pub fn size_of(&self, owner: &OwnerKey, pod: &Pod) -> u32 {
        if let Some(workload) = self.cluster.workloads.get(owner) {
            return workload.wanted();
        }
        fn controller(pod: &Pod) -> Option<&str> {
            pod.controller.as_ref().map(|controller| &*controller.uid)
        }
        self.by_owner.live_of(owner, self.cluster).iter().filter(|other| controller(other) == controller(pod)).count()
            as u32
    }

    /// For a terminating pod: whether its workload has yet to create the next one.
    pub fn lacks_replacement_of(&self, pod: &Pod) -> bool {
        let owner = self.cluster.owner_of(pod);
        let live = self.by_owner.live_of(&owner, self.cluster).len();
        self.cluster.workloads.get(&owner).is_some_and(|workload| live < workload.wanted() as usize)
    }

    /// A pod of the owner that the scheduler can find no node for.
    pub fn unschedulable_pod_of(&self, owner: &OwnerKey) -> Option<&'a Rc<Pod>> {
        let refused = self.refused.get_or_init(|| {
            let pods = self.cluster.pods.not_quiet().into_iter();
            let pods = pods.filter(|pod| pod.is_live() && pod.unschedulable().is_some());
            pods.map(|pod| (self.cluster.owner_of(pod), pod)).collect()
        });
        refused.get(owner).copied()
    }

    /// How many pods the workloads under a budget want. None unless all are of built-in kinds, since nobody knows what
    /// an operator will do.
    pub fn size_under(&self, budget: &Budget) -> Option<u32> {
        *self.sizes_under.borrow_mut().entry(budget.id()).or_insert_with(|| {
            let covered = self.neighbours(&budget.metadata.namespace).filter(|pod| budget.covers(pod));
            let owners: BTreeSet<_> = covered.map(|pod| self.cluster.owner_of(pod)).gather();
            owners.iter().map(|owner| Some(self.cluster.workloads.get(owner)?.wanted())).sum()
        })
    }

    /// The selector with which a user would consent to a loss in this pod's workload.
    pub fn selector_for(&self, pod: &Pod) -> String {
        let owner = self.cluster.owner_of(pod);
        // Each run of a CI system or a pipeline has an owner of its own, and one consent should serve them all.
        let kind = |pod: &Pod| pod.controller.as_ref().map(|it| it.kind.clone());
        let is_another_run = |other: &Pod| pod.is_work(false) && other.is_work(false) && kind(other) == kind(pod);
        let is_stranger = |other: &&Rc<Pod>| self.cluster.owner_of(other) != owner && !is_another_run(other);
        selector_for(pod, &self.neighbours(&pod.namespace).filter(is_stranger).collect::<Vec<_>>())
    }
}
