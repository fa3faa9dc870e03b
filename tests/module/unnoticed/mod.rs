//! Rolls that nobody notices: workloads stay up, and what cannot is foreseen and measured.

mod after_the_turn;
mod forecast;
mod interruptions;
mod last_ready;
mod lost_work;
mod webhooks;

use crate::common::*;
use crate::drain::blockers;
use crate::roll::{Rolling, evicting};

pub const NODE: &str = "agent-1";

/// A workload on `NODE` whose lowest number of ready pods is tracked. Its later pods behave as `next` says.
pub fn serve(cluster: &Cluster, name: &str, options: Value, next: Value) -> Vec<String> {
    let pods = cluster.workload(merged(json!({"name": name, "node": NODE}), options));
    assert!(pods.iter().all(|pod| pod["spec"]["nodeName"] == NODE), "{name} must start on {NODE}");
    behave(cluster, name, next, false);
    cluster.call("monitor.track", json!({"selector": format!("app={name}")}));
    pods.iter().map(key).collect()
}

pub fn behave(cluster: &Cluster, app: &str, sim: Value, existing: bool) {
    cluster.call("pods.behave", json!({"labels": {"app": app}, "sim": sim, "existing": existing}));
}

pub fn slow_start() -> Value {
    json!({"start": 1})
}

pub fn lowest_ready(cluster: &Cluster, app: &str) -> u64 {
    cluster.call("monitor.report", json!({}))["lowest_ready"][format!("app={app}")].as_u64().unwrap()
}

/// For pods that request CPU, which only `NODE` has from now on.
fn needs_cpu(cluster: &Cluster, replicas: usize) -> Value {
    cluster.write_status("Node", "agent-2", json!({"allocatable": {"cpu": "50m"}}));
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}});
    json!({"replicas": replicas, "pod_spec": {"containers": [container]}})
}

/// Taints the node, and returns once the scheduler has seen that.
pub fn close_to_the_scheduler(cluster: &Cluster, node: &str) {
    cluster.patch("Node", node, json!({"spec": {"taints": [{"key": "late", "effect": "NoSchedule"}]}}));
    cluster.workload(json!({"name": "witness", "wait": false}));
    wait_until("the scheduler to know", || {
        let pods = cluster.list("Pod", "app=witness");
        let is_bound =
            |pod: &&Value| pod["spec"]["nodeName"].is_string() && pod["metadata"]["deletionTimestamp"].is_null();
        pods.iter().filter(is_bound).for_each(|pod| cluster.delete("Pod", &key(pod)));
        pods.iter().any(|pod| pod.to_string().contains("Unschedulable"))
    });
}

/// `NAME: REASON` of each entry.
pub fn reasons(entries: &Value) -> Vec<String> {
    items(entries).iter().map(|entry| format!("{}: {}", text(&entry["name"]), text(&entry["reason"]))).collect()
}

pub fn plan(cluster: &Cluster, more: Value) -> Outcome {
    cluster.step("planned", NODE, more).run().changed(false)
}

/// What a whole roll needs, but for these resources.
pub fn rules_without(resources: &[&str]) -> Value {
    let all = "nodes pods pods/eviction events configmaps leases deployments statefulsets daemonsets replicasets \
        replicationcontrollers poddisruptionbudgets persistentvolumes namespaces services jobs \
        mutatingwebhookconfigurations validatingwebhookconfigurations";
    let allowed: Vec<_> = all.split_whitespace().filter(|it| !resources.contains(it)).collect();
    json!([{"apiGroups": ["*"], "resources": allowed, "verbs": ["*"]}])
}
