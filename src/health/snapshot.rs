//! The cluster at one moment, and who owns each pod.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::cluster::model::{Node, Pod, Workload, WorkloadKind};
use crate::report::{Cause, Finding};

/// What a pod is counted under, since its own name changes when it moves.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct OwnerKey {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl OwnerKey {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn node(name: &str) -> Self {
        Self::new("Node", "", name)
    }

    pub fn is_subject_of(&self, finding: &Finding) -> bool {
        (&finding.kind, &finding.namespace, &finding.name) == (&self.kind, &self.namespace, &self.name)
    }

    pub fn finding(&self, cause: Cause) -> Finding {
        Finding::new(&self.kind, &self.namespace, &self.name, cause)
    }
}

impl std::fmt::Display for OwnerKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub pods: Vec<Rc<Pod>>,
    pub nodes: Vec<Rc<Node>>,
    pub workloads: BTreeMap<OwnerKey, Rc<Workload>>,
}

impl Snapshot {
    pub fn add_workloads(&mut self, kind: WorkloadKind, workloads: Vec<Rc<Workload>>) {
        let key =
            |workload: &Workload| OwnerKey::new(kind.name(), &workload.metadata.namespace, &workload.metadata.name);
        let living = workloads.into_iter().filter(|workload| workload.metadata.deletion_timestamp.is_none());
        self.workloads.extend(living.map(|workload| (key(&workload), workload)));
    }

    pub fn node(&self, name: &str) -> Option<&Rc<Node>> {
        self.nodes.iter().find(|node| node.name == name)
    }

    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Rc<Pod>> {
        self.pods.iter().filter(move |pod| &*pod.node == node)
    }

    /// A Deployment rather than its ReplicaSet, which a rollout replaces. A pod without a controller is its own.
    pub fn owner_of(&self, pod: &Pod) -> OwnerKey {
        let Some(owner) = pod.controller.as_ref().filter(|_| !pod.mirror) else {
            return OwnerKey::new("Pod", &pod.namespace, &pod.name);
        };
        // The runs of a CronJob are one owner. Each is named for it and the minute of its start.
        if let Some((schedule, minute)) = pod.owned_by("Job").and_then(|job| job.rsplit_once('-'))
            && minute.parse::<u32>().is_ok()
        {
            return OwnerKey::new("CronJob", &pod.namespace, schedule);
        }
        let deployment = pod.deployment().map(|name| OwnerKey::new("Deployment", &pod.namespace, name));
        deployment
            .filter(|key| self.workloads.get(key).is_some_and(|workload| workload.selects(&pod.labels)))
            .unwrap_or_else(|| OwnerKey::new(&owner.kind, &pod.namespace, &owner.name))
    }

    /// How many of `pods` each owner has.
    pub fn count_by_owner<'a>(&self, pods: impl Iterator<Item = &'a Rc<Pod>>) -> BTreeMap<OwnerKey, u32> {
        let mut counts = BTreeMap::new();
        for pod in pods {
            *counts.entry(self.owner_of(pod)).or_default() += 1;
        }
        counts
    }
}
