//! What ran on a node before it was taken out, and must run again afterwards. It is stored with the claim, so its
//! serialized names must not change, and new fields need defaults.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize};

use super::bystanders::IdleWorkloads;
use super::{ExpectedJob, Filter, OwnerKey, Snapshot};
use crate::findings::{Cause, Finding};
use crate::health::storage::StorageBaseline;
use crate::model::{Labels, Phase, Pod, WorkloadKind};

#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Record {
    /// Its static pods and DaemonSets.
    #[serde(rename = "residents")]
    pub node_pods: Vec<NodePod>,
    #[serde(deserialize_with = "with_groups")]
    pub owners: Vec<ExpectedReplicas>,
    /// How many pods each owner in the cluster had unhealthy or missing.
    #[serde(rename = "troubles")]
    pub unhealthy_counts: Rc<BTreeMap<String, u32>>,
    /// The highest resource version of a bare pod that had failed. One that fails later has a higher one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_up_to: Option<u64>,
    /// The UIDs of those on the node itself. A new kubelet rewrites their status, which raises their resource version.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_here: BTreeSet<String>,
    /// The volumes and databases in the whole cluster that were healthy.
    #[serde(skip_serializing_if = "StorageBaseline::is_empty")]
    pub storage: StorageBaseline,
    /// The UIDs of the pods on the node that were unhealthy, apart from its static and DaemonSet pods.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unwell_here: BTreeSet<String>,
    /// The kills of work on the node that are older than the turn, or have been reported.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub known_kills: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<ExpectedJob>,
    #[serde(skip_serializing_if = "IdleWorkloads::is_empty")]
    pub idle: IdleWorkloads,
}

#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct NodePod {
    #[serde(flatten)]
    pub owner: OwnerKey,
    /// For a DaemonSet, how many nodes it wanted.
    pub wanted: u32,
    /// Set only for a DaemonSet of another API group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
}

impl NodePod {
    /// Its pod's labels, if it should still have a pod on the node. A DaemonSet need not if it was deleted, or if it
    /// now wants fewer nodes and has all its pods.
    fn labels_if_expected(&self, cluster: &Snapshot) -> Option<Labels> {
        let set = match cluster.other_daemon_sets.get(&self.owner) {
            Some(set) => set.as_ref()?,
            None if self.owner.is("DaemonSet") => cluster.workloads.get(&self.owner)?,
            // A static pod, or a DaemonSet that cannot be read.
            None => return Some(Labels::default()),
        };
        let shrank = set.reported_size().is_some_and(|size| size < self.wanted && set.ready() >= size);
        (!shrank).then(|| set.pod_labels().clone())
    }
}

/// A controller that had pods on the node, and how many ready pods it must have again after the restart.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct ExpectedReplicas {
    #[serde(flatten)]
    pub owner: OwnerKey,
    pub api_version: Rc<str>,
    pub uid: Rc<str>,
    pub ready: u32,
    /// How many of its pods may have left the node.
    pub moved: u32,
    /// Whether `ready` leaves out work. False only in records of release 0.1.0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub long_running_only: bool,
    /// Set if only a budget shows that some of its pods are services. It holds the UIDs of the others, which were work.
    /// The budget itself is not asked again, since it may go with its pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub services_but_for: Option<BTreeSet<String>>,
}

/// Release 0.1.0 stored no `group`, so it is derived from `api_version`.
fn with_groups<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<ExpectedReplicas>, D::Error> {
    let mut owners = Vec::<ExpectedReplicas>::deserialize(input)?;
    for ExpectedReplicas { owner, api_version, .. } in &mut owners {
        *owner = OwnerKey::in_api(api_version, &owner.kind, &owner.namespace, &owner.name);
    }
    Ok(owners)
}

impl ExpectedReplicas {
    /// Whether a snapshot has every object of the owner's kind, so that an owner which is not in it was deleted.
    pub fn is_watched(&self) -> bool {
        let kinds = [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet];
        kinds.iter().any(|kind| self.owner.is(kind.name()))
    }

    /// Whether a pod of the owner counts towards `ready`. An old record counted a workflow's pods, so there a pod
    /// that has succeeded must count too.
    pub fn is_met_by(&self, pod: &Pod) -> bool {
        if self.long_running_only {
            pod.is_serving() && !pod.is_work(self.vouches_for(pod))
        } else {
            pod.is_serving() || (pod.runs_to_completion && pod.phase == Phase::Succeeded)
        }
    }

    /// Whether to take a pod of the owner for one that has a budget.
    pub fn vouches_for(&self, pod: &Pod) -> bool {
        self.services_but_for.as_ref().is_some_and(|work| !work.contains(&*pod.uid))
    }
}

impl Record {
    /// Each part comes with whether it is inherited. An owner's first count holds.
    pub fn of_parts<'a>(parts: impl Iterator<Item = (&'a Self, bool)>) -> Self {
        let (mut whole, mut owners) = (Self::default(), Vec::new());
        for (part, inherited) in parts {
            whole.failed_here.extend(part.failed_here.iter().cloned());
            whole.storage.merge(&part.storage);
            whole.jobs.extend_from_slice(&part.jobs);
            if inherited {
                owners.extend(part.owners_to_inherit());
                continue;
            }
            owners.extend_from_slice(&part.owners);
            whole.node_pods.extend_from_slice(&part.node_pods);
            whole.unwell_here.extend(part.unwell_here.iter().cloned());
            whole.known_kills.extend(part.known_kills.iter().cloned());
            if whole.idle.is_empty() {
                whole.idle = part.idle.clone();
            }
            whole.failed_up_to = whole.failed_up_to.or(part.failed_up_to);
            if whole.unhealthy_counts.is_empty() {
                whole.unhealthy_counts = part.unhealthy_counts.clone();
            }
        }
        whole.add_owners(owners);
        whole
    }

    pub fn entries(&self) -> usize {
        let pods = self.failed_here.len() + self.unwell_here.len() + self.known_kills.len();
        let owners = self.node_pods.len() + self.owners.len() + self.jobs.len() + self.unhealthy_counts.len();
        pods + owners + self.idle.entries() + self.storage.entries()
    }

    /// `unwell` are the pods of the whole cluster that are not healthy before the turn.
    pub fn note_unwell(&mut self, node: &str, unwell: &[Rc<Pod>]) {
        let here = unwell.iter().filter(|pod| *pod.node == *node && !pod.is_node_pod());
        self.unwell_here = here.map(|pod| pod.uid.to_string()).collect();
    }

    /// Whether the pod is judged before the uncordon. After a reboot a pod that stayed starts anew, and may need one
    /// that can only be scheduled after the uncordon.
    pub fn is_due_before_uncordon(&self, pod: &Pod, rebooted: bool, filter: &Filter) -> bool {
        let was_healthy = !self.unwell_here.contains(&*pod.uid) && filter.admits_namespace(&pod.namespace);
        pod.is_node_pod() || (was_healthy && !rebooted)
    }

    pub fn was_down(&self, node: &str) -> bool {
        self.unhealthy_counts.contains_key(&OwnerKey::node(node).to_string())
    }

    /// Adds the owners that this record does not know yet.
    pub fn add_owners(&mut self, owners: impl IntoIterator<Item = ExpectedReplicas>) {
        let mut places: HashMap<_, _> = self.owners.iter().map(|known| known.owner.clone()).zip(0..).collect();
        for expected in owners {
            let place = *places.entry(expected.owner.clone()).or_insert(self.owners.len());
            match self.owners.get_mut(place) {
                Some(known) => known.moved = known.moved.max(expected.moved),
                None => self.owners.push(expected),
            }
        }
    }

    /// Leaves the owners that would add something to `stored`. In an annex, the others would be stored a second time.
    pub fn drop_owners_known_to(&mut self, stored: &Self) {
        let is_known =
            |it: &ExpectedReplicas| stored.owners.iter().any(|old| old.owner == it.owner && old.moved >= it.moved);
        self.owners.retain(|expected| !is_known(expected));
    }

    fn owners_to_inherit(&self) -> impl Iterator<Item = ExpectedReplicas> {
        self.owners.iter().map(|expected| ExpectedReplicas { moved: 0, ..expected.clone() })
    }

    /// Adds the owners of a node that finished while this one was out. They were partly excused then, so they are
    /// checked when this node is back. So that its failed pods stay excused, those are passed on too.
    pub fn inherit(&mut self, finished: &Self) {
        self.add_owners(finished.owners_to_inherit());
        self.jobs.extend_from_slice(&finished.jobs);
        self.failed_here.extend(finished.failed_here.iter().cloned());
        self.storage.merge(&finished.storage);
    }

    /// The static pods and DaemonSets that should have a pod on the node, and have none.
    pub fn missing_node_pods(&self, cluster: &Snapshot, node: &str, filter: &Filter) -> Vec<Finding> {
        let present = cluster.count_by_owner(
            cluster.pods_on(node).filter(|pod| !pod.is_terminating() && (pod.mirror || !pod.is_finished())),
        );
        let absent = self.node_pods.iter().filter(|node_pod| !present.contains_key(&node_pod.owner));
        let missing = absent.filter_map(|node_pod| {
            let (owner, labels) = (&node_pod.owner, node_pod.labels_if_expected(cluster)?);
            let detail = if owner.is("Pod") {
                let name = owner.name.strip_suffix(&format!("-{node}")).unwrap_or(&owner.name);
                format!("this static pod ran on {node} before the restart, and is not back (if that is meant, add {name} to accept_changes)")
            } else {
                format!("it had a pod on {node} before the restart, and has none now")
            };
            let finding = owner.finding(Cause::new("Missing", detail));
            filter.admits(&owner.namespace, &labels).then(|| Finding { node: node.into(), ..finding })
        });
        missing.collect()
    }
}
