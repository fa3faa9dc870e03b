//! Finds the workloads whose replacements for drained pods the scheduler has not decided on yet.

use std::collections::{BTreeMap, BTreeSet};

use super::{OwnerKey, Record, Snapshot};
use crate::gather::Gather;
use crate::model::{Pod, Workload};

/// The built-in controllers that had pods moved off a node, and will still create or place a pod.
///
/// A scheduler that has not seen the cordon yet can bind such a pod to the drained node, so a restart waits for these.
pub struct Unplaced(Vec<OwnerKey>);

impl Unplaced {
    pub fn of(record: &Record) -> Self {
        Self(record.owners.iter().filter(|it| it.moved > 0).map(|it| it.owner.clone()).collect())
    }

    /// Drops the owners whose pods have their nodes, that are gone, or that cannot create their next pod for now. They
    /// are not looked at again, since the other drains of a batch keep some owner short of a pod at every moment.
    pub fn still_waiting(&mut self, cluster: &Snapshot) -> &[OwnerKey] {
        let mut live = BTreeMap::<_, Vec<_>>::new();
        for pod in cluster.pods.related_to(&self.0).into_iter().filter(|pod| pod.is_live()) {
            live.entry(cluster.owner_of(pod)).or_default().push(&**pod);
        }
        self.0.retain(|owner| {
            let pods = live.remove(owner).unwrap_or_default();
            cluster.workloads.get(owner).is_some_and(|workload| expects_placement(workload, &pods))
        });
        &self.0
    }
}

fn expects_placement(workload: &Workload, pods: &[&Pod]) -> bool {
    let missing = pods.len() < workload.wanted() as usize;
    workload.wanted() > 0
        && workload.replica_failure().is_none()
        && (!pods.iter().all(|pod| is_placed(pod)) || (missing && !waits_for_earlier_pod(workload, pods)))
}

fn is_placed(pod: &Pod) -> bool {
    !pod.node.is_empty() || pod.gated || pod.unschedulable().is_some()
}

/// An ordered StatefulSet creates a missing pod only when every pod before it is available.
fn waits_for_earlier_pod(workload: &Workload, pods: &[&Pod]) -> bool {
    let Some(ordinals) = workload.creation_order() else { return false };
    let ordinal = |pod: &Pod| pod.name.rsplit_once('-')?.1.parse::<u32>().ok();
    let existing: BTreeSet<_> = pods.iter().filter_map(|pod| ordinal(pod)).gather();
    let Some(next) = ordinals.clone().find(|wanted| !existing.contains(wanted)) else { return false };
    let mut earlier = pods.iter().filter(|pod| ordinal(pod).is_some_and(|its| (ordinals.start..next).contains(&its)));
    earlier.any(|pod| !pod.ready || workload.available() < workload.ready())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::WorkloadKind;

    /// The pods are `db-0`, `db-1` and so on, each in the state that its word names.
    fn cluster(kind: WorkloadKind, workload: &Value, pods: &str) -> Snapshot {
        let mut cluster = Snapshot::default();
        if !workload.is_null() {
            let mut workload = workload.clone();
            workload["metadata"] = json!({"namespace": "shop", "name": "db"});
            cluster.add_workloads(kind, vec![serde_json::from_value(workload).unwrap()]);
        }
        let (owner_kind, owner_name) =
            if kind == WorkloadKind::Deployment { ("ReplicaSet", "db-5d8f") } else { (kind.name(), "db") };
        for (ordinal, state) in pods.split(' ').enumerate().filter(|(_, state)| *state != "missing") {
            let owner = json!({"apiVersion": "apps/v1", "kind": owner_kind, "name": owner_name, "controller": true});
            let metadata = json!({"namespace": "shop", "name": format!("db-{ordinal}"), "ownerReferences": [owner]});
            let mut pod = json!({"metadata": metadata, "spec": {}, "status": {}});
            if matches!(state, "ready" | "starting" | "terminating") {
                pod["spec"]["nodeName"] = "a".into();
            }
            let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
            match state {
                "ready" => {
                    pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                }
                "terminating" => pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into(),
                "unschedulable" => pod["status"]["conditions"] = json!([refused]),
                "gated" => pod["spec"]["schedulingGates"] = json!([{}]),
                _ => {}
            }
            cluster.pods.read.push(serde_json::from_value(pod).unwrap());
        }
        cluster
    }

    fn unplaced(kind: WorkloadKind, moved: u32) -> Unplaced {
        let expected = json!({
            "kind": kind.name(), "namespace": "shop", "name": "db",
            "api_version": "apps/v1", "uid": "", "ready": 2, "moved": moved,
        });
        Unplaced::of(&serde_json::from_value(json!({"owners": [expected]})).unwrap())
    }

    fn is_listed(kind: WorkloadKind, workload: &Value, pods: &str, moved: u32) -> bool {
        !unplaced(kind, moved).still_waiting(&cluster(kind, workload, pods)).is_empty()
    }

    #[test]
    fn a_pod_that_goes_later_is_another_drains_to_wait_for() {
        let (kind, two) = (WorkloadKind::Deployment, json!({"spec": {"replicas": 2}}));
        let mut owners = unplaced(kind, 1);
        let looks = ["ready missing", "ready unscheduled", "ready starting", "missing starting"];
        assert_eq!(looks.map(|pods| owners.still_waiting(&cluster(kind, &two, pods)).len()), [1, 1, 0, 0]);
    }

    #[test]
    fn an_owner_is_listed_until_its_pods_are_created_and_placed() {
        let two = json!({"spec": {"replicas": 2}});
        let failure = json!({"conditions": [{"type": "ReplicaFailure", "status": "True"}]});
        for kind in [WorkloadKind::Deployment, WorkloadKind::ReplicaSet, WorkloadKind::StatefulSet] {
            for (workload, pods, moved, expected) in [
                (&two, "ready missing", 1, true),
                (&two, "ready terminating", 1, true),
                (&two, "ready unscheduled", 1, true),
                (&two, "ready starting", 1, false),
                (&two, "ready unschedulable", 1, false),
                (&two, "ready gated", 1, false),
                (&two, "ready missing", 0, false),
                (&json!({"spec": {"replicas": 1}}), "ready missing", 1, false),
                (&json!({"spec": {"replicas": 0}}), "unscheduled", 1, false),
                (&Value::Null, "ready missing", 1, false),
                (&json!({"spec": {"replicas": 2}, "status": failure}), "ready missing", 1, false),
            ] {
                assert_eq!(is_listed(kind, workload, pods, moved), expected, "{kind:?} {workload} {pods} {moved}");
            }
        }
    }

    #[test]
    fn a_stateful_set_that_waits_for_an_earlier_pod_is_not_listed() {
        let ordered = json!({"spec": {"replicas": 2, "podManagementPolicy": "OrderedReady"}});
        let with = |pointer: &str, value: Value| {
            let mut set = ordered.clone();
            set["spec"][pointer] = value;
            set["status"] = json!({"readyReplicas": 1});
            set
        };
        for (set, pods, expected) in [
            (&ordered, "starting missing", false),
            (&ordered, "unschedulable missing", false),
            (&ordered, "unscheduled missing", true),
            (&ordered, "ready missing", true),
            (&ordered, "missing starting", true),
            (&with("podManagementPolicy", "Parallel".into()), "starting missing", true),
            (&with("minReadySeconds", 30.into()), "ready missing", false),
            (&with("ordinals", json!({"start": 1})), "missing starting missing", false),
        ] {
            assert_eq!(is_listed(WorkloadKind::StatefulSet, set, pods, 1), expected, "{set} {pods}");
        }
    }
}
