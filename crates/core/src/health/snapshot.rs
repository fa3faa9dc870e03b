//! The cluster at one moment, and who owns each pod.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use super::PodIndex;
use super::owner_key::OwnerKey;
use crate::gather::Gather;
use crate::model::{Budget, Node, Pod, Resource, Stamp, Workload, WorkloadKind};

/// The years 2020 to 2099, in minutes since 1970.
const SCHEDULED_MINUTES: Range<u32> = 26_297_280..68_374_080;

/// The CronJob that a Job of this name would be of. A CronJob names its Jobs after itself and the minute of their start.
pub fn schedule_in(job: &str) -> Option<&str> {
    let (schedule, minute) = job.rsplit_once('-')?;
    SCHEDULED_MINUTES.contains(&minute.parse().ok()?).then_some(schedule)
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub pods: PodIndex,
    pub nodes: Vec<Rc<Node>>,
    /// Shared, since a wait takes a snapshot at every change.
    pub workloads: Rc<BTreeMap<OwnerKey, Rc<Workload>>>,
    /// The DaemonSets of other API groups that could be read. None stands for one that was deleted.
    pub other_daemon_sets: BTreeMap<OwnerKey, Option<Rc<Workload>>>,
    /// Empty, unless a record is to be taken that needs them.
    pub budgets: Vec<Rc<Budget>>,
    /// The UIDs of the Jobs that are named like a CronJob's, and were found to belong to none.
    pub lone_jobs: BTreeSet<String>,
}

impl Snapshot {
    pub fn add_workloads(&mut self, kind: WorkloadKind, workloads: Vec<Rc<Workload>>) {
        workloads.iter().for_each(|workload| self.note_workload(kind, workload, true));
    }

    pub fn note_workload(&mut self, kind: WorkloadKind, workload: &Rc<Workload>, exists: bool) {
        let (metadata, workloads) = (&workload.metadata, Rc::make_mut(&mut self.workloads));
        let owner = OwnerKey::new(kind.name(), &metadata.namespace, &metadata.name);
        if exists && workload.is_needed() && metadata.deletion_timestamp.is_none() {
            workloads.insert(owner, workload.clone());
        } else {
            workloads.remove(&owner);
        }
    }

    pub fn forget_workloads(&mut self, kind: WorkloadKind) {
        Rc::make_mut(&mut self.workloads).retain(|owner, _| !owner.is(kind.name()));
    }

    pub fn node(&self, name: &str) -> Option<&Rc<Node>> {
        self.nodes.iter().find(|node| node.name == name)
    }

    pub fn pods_on(&self, node: &str) -> std::vec::IntoIter<&Rc<Pod>> {
        self.pods.on(node).into_iter()
    }

    /// The pod's Deployment rather than its ReplicaSet, which a rollout replaces. A pod without a controller is its own
    /// owner.
    pub fn owner_of(&self, pod: &Pod) -> OwnerKey {
        let Some(owner) = pod.controller.as_ref().filter(|_| !pod.mirror) else {
            return OwnerKey::new("Pod", &pod.namespace, &pod.name);
        };
        // All Jobs of a CronJob count as one owner.
        if let Some(schedule) = pod.owned_by("Job").and_then(schedule_in)
            && !self.lone_jobs.contains(&owner.uid)
        {
            return OwnerKey::new("CronJob", &pod.namespace, schedule);
        }
        let direct = OwnerKey::in_api(&owner.api_version, &owner.kind, &pod.namespace, &owner.name);
        // `workloads` has only the ReplicaSets that no Deployment owns.
        let deployment = pod.deployment().filter(|_| !self.workloads.contains_key(&direct));
        deployment
            .map(|name| OwnerKey::new("Deployment", &pod.namespace, name))
            .filter(|key| self.workloads.get(key).is_some_and(|workload| workload.selects(&pod.labels)))
            .unwrap_or(direct)
    }

    /// The pods that are Ready, but not yet for their workload's minReadySeconds.
    pub fn not_yet_available(&self, now: Stamp) -> impl Iterator<Item = &Rc<Pod>> {
        let longest = self.workloads.values().map(|workload| workload.min_ready()).max().unwrap_or_default();
        let recent = Stamp { seconds: now.seconds - longest.as_secs().cast_signed() };
        let recent = if longest.is_zero() { Vec::new() } else { self.pods.changed_after(recent) };
        recent.into_iter().filter(move |pod| {
            let Some(ready_for) = pod.ready_changed.map(|since| now.since(since)) else { return false };
            pod.is_serving()
                && self.workloads.get(&self.owner_of(pod)).is_some_and(|workload| ready_for < workload.min_ready())
        })
    }

    pub fn group_by_owner<'a>(&self, pods: Vec<&'a Rc<Pod>>) -> BTreeMap<OwnerKey, Vec<&'a Pod>> {
        let mut by_owner = BTreeMap::<_, Vec<&Pod>>::new();
        pods.into_iter().for_each(|pod| by_owner.entry(self.owner_of(pod)).or_default().push(pod));
        by_owner
    }

    /// Each of the `owners`, with those of its `pods` that are counted. Unlike `group_by_owner` it makes no new keys,
    /// which would take 5 MB for a large batch.
    pub fn pods_of<'a>(
        &self,
        pods: &'a PodIndex,
        owners: &mut dyn Iterator<Item = &OwnerKey>,
        is_counted: &dyn Fn(&Pod) -> bool,
    ) -> BTreeMap<OwnerKey, Vec<&'a Pod>> {
        let mut by_owner: BTreeMap<_, Vec<&Pod>> = owners.map(|owner| (owner.clone(), Vec::new())).gather();
        for pod in pods.related_to(by_owner.keys()).into_iter().filter(|pod| is_counted(pod)) {
            by_owner.get_mut(&self.owner_of(pod)).into_iter().for_each(|own| own.push(pod));
        }
        by_owner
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::PodTable;

    #[test]
    fn a_pod_is_related_to_its_owner_and_to_no_stranger() {
        let deployment = json!({"metadata": {"namespace": "shop", "name": "my-web"}, "spec": {"selector": {}}});
        let mut cluster = Snapshot::default();
        cluster.add_workloads(WorkloadKind::Deployment, vec![serde_json::from_value(deployment).unwrap()]);
        let owned = |api_version, kind, name| json!({"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]});
        let mut mirror = owned("v1", "Node", "n1");
        mirror["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
        for (mut metadata, expected) in [
            (json!({}), "Pod shop/a-pod"),
            (mirror, "Pod shop/a-pod"),
            (owned("apps/v1", "ReplicaSet", "my-web-5d8f"), "Deployment shop/my-web"),
            (owned("apps/v1", "ReplicaSet", "lone-5d8f"), "ReplicaSet shop/lone-5d8f"),
            (owned("batch/v1", "Job", "at-night-29000000"), "CronJob shop/at-night"),
            (owned("batch/v1", "Job", "migrate-2"), "Job shop/migrate-2"),
            (owned("batch/v1", "Job", "migrate-20270102"), "Job shop/migrate-20270102"),
            (owned("batch/v1", "Job", "migrate-1800000000"), "Job shop/migrate-1800000000"),
            (owned("apps.kruise.io/v1", "StatefulSet", "db"), "StatefulSet.apps.kruise.io shop/db"),
        ] {
            (metadata["namespace"], metadata["name"]) = (json!("shop"), json!("a-pod"));
            metadata["uid"] = json!("00000000-0000-0000-0000-000000000001");
            Pod::keep_templates();
            let pod: Rc<Pod> = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            let owner = cluster.owner_of(&pod);
            assert_eq!(owner.to_string(), expected);
            let saved = PodTable::new(PodTable::default().columns_with(std::slice::from_ref(&pod)).unwrap()).unwrap();
            let strangers = [
                OwnerKey::new(&owner.kind, "other", &owner.name),
                OwnerKey::new(&owner.kind, &owner.namespace, &owner.name[..1].repeat(2)),
            ];
            for pods in [PodIndex::from_iter([pod]), PodIndex::new(Vec::new(), saved)] {
                assert_eq!(pods.related_to([&owner, &owner]).len(), 1, "{expected}");
                assert!(pods.related_to(&strangers).is_empty(), "{expected}");
            }
        }
    }
}
