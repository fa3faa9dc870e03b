//! Pods in a few words, for the tables of tests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use serde_json::{Value, json};

use super::Snapshot;
use crate::model::{Pod, Stamp};

pub fn at(seconds: i64) -> Stamp {
    Stamp { seconds: 1_800_000_000 + seconds }
}

pub fn cluster(pods: &str) -> Snapshot {
    Snapshot { pods: pods.split(',').filter(|it| !it.is_empty()).map(pod).collect(), ..Snapshot::default() }
}

pub fn pod(words: &str) -> Rc<Pod> {
    serde_json::from_value(manifest(words)).unwrap()
}

/// The first word is `NAME` or `NAMESPACE/NAME`, from which the UID follows. `KIND/NAME` is its controller, and `@NODE`
/// its node, which is `here` otherwise. It has the label `app` with its name up to the first dash.
pub fn manifest(words: &str) -> Value {
    let mut words = words.split_whitespace();
    let id = words.next().unwrap();
    let (namespace, name) = id.split_once('/').unwrap_or(("shop", id));
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    let uid = format!("00000000-0000-0000-0000-{:012x}", hasher.finish() >> 16);
    let labels = json!({"app": name.split('-').next()});
    let mut metadata = json!({"namespace": namespace, "name": name, "uid": uid, "labels": labels});
    let (mut spec, mut status) = (json!({"nodeName": "here"}), json!({}));
    let state = |phase: &str, ready: bool, state: Value| {
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        json!({"phase": phase, "conditions": [condition], "containerStatuses": [{"name": "app", "state": state}]})
    };
    let running = json!({"running": {"startedAt": at(-100)}});
    for word in words {
        match word {
            "ready" => status = state("Running", true, running.clone()),
            "unready" => status = state("Running", false, running.clone()),
            "pending" => status = state("Pending", false, json!({"waiting": {"reason": "ContainerCreating"}})),
            "image-pull" => status = state("Pending", false, json!({"waiting": {"reason": "ImagePullBackOff"}})),
            "crash-loop" => status = state("Running", false, json!({"waiting": {"reason": "CrashLoopBackOff"}})),
            "ending" => status = state("Running", false, json!({"terminated": {"exitCode": 0}})),
            "succeeded" => status = state("Succeeded", false, json!({"terminated": {"exitCode": 0}})),
            "failed" => status = state("Failed", false, json!({"terminated": {"exitCode": 1}})),
            "unschedulable" => {
                status =
                    json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
            }
            "preempted" => {
                let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
                status["conditions"].as_array_mut().unwrap().push(mark);
            }
            "terminating" => metadata["deletionTimestamp"] = json!(at(30)),
            "once" => spec["restartPolicy"] = "Never".into(),
            "probed" => spec["containers"] = json!([{"readinessProbe": {}}]),
            _ if word.starts_with('@') => spec["nodeName"] = word[1..].into(),
            _ => {
                let (kind, name) = word.split_once('/').unwrap();
                let api_version = match kind {
                    "Job" => "batch/v1",
                    "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
                    _ => "example.test/v1",
                };
                metadata["ownerReferences"] =
                    json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]);
            }
        }
    }
    json!({"metadata": metadata, "spec": spec, "status": status})
}
