//! Rolls among workloads beyond plain Deployments: workflows, other API groups' kinds, and minReadySeconds.

use super::*;
use crate::health::{custom, define, reasons};

const NODE: &str = "agent-1";

/// A Ready pod whose controller is of a kind in `example.test/v1`. The test plays that controller.
fn custom_pod(cluster: &Cluster, name: &str, node: &str, (kind, owner): (&str, &str), restart_policy: &str) {
    let path = format!("/apis/example.test/v1/namespaces/default/{}s/{owner}", kind.to_lowercase());
    let stored = cluster.call("request", json!({"method": "GET", "path": path}));
    let uid = stored["body"]["metadata"]["uid"].as_str().unwrap_or("not-stored");
    let owner = json!({"apiVersion": "example.test/v1", "kind": kind, "name": owner, "uid": uid, "controller": true});
    let extra = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"restartPolicy": restart_policy}});
    cluster.workload(json!({"name": name, "kind": "Pod", "node": node, "extra": extra}));
}

/// An object whose kind has a built-in kind's name, which the harness's own calls would take for that one.
fn create_lookalike(cluster: &Cluster, kind: &str, name: &str) {
    define(cluster, kind);
    let path = format!("/apis/example.test/v1/namespaces/default/{}s", kind.to_lowercase());
    let create = json!({"method": "POST", "path": path, "body": custom(kind, name, json!({}))});
    wait_until("the kind to be served", || cluster.call("request", create.clone())["code"] == 201);
}

fn remove_pod(cluster: &Cluster, name: &str) {
    cluster.call("delete", json!({"kind": "Pod", "name": name, "grace": 0}));
}

fn succeed(cluster: &Cluster, pod: &str) {
    cluster.write_status("Pod", pod, json!({"phase": "Succeeded", "conditions": []}));
}

#[test]
fn a_workflows_pod_needs_no_replacement_however_it_ends() {
    let cluster = idle_agents(2);
    define(&cluster, "Workflow");
    for (name, policy) in [("finishes", "Never"), ("collected", "OnFailure"), ("evicted", "Never")] {
        cluster.apply(custom("Workflow", name, json!({})));
        custom_pod(&cluster, name, NODE, ("Workflow", name), policy);
    }
    custom_pod(&cluster, "sibling", "agent-2", ("Workflow", "evicted"), "Never");
    let options = json!({"drain": true, "force": true, "let_finish": ["app=finishes", "app=collected"], "timeout": 60});
    let mut roll = cluster.roll(NODE, options).spawn();
    roll.wait_for_progress("2 of 3 pods left");

    for pod in ["finishes", "sibling"] {
        succeed(&cluster, pod);
    }
    remove_pod(&cluster, "collected");

    roll.finish().succeeded();
    cluster.assert_nothing_left();
}

#[test]
fn an_operators_task_pod_is_neither_owed_nor_taken_for_a_replica() {
    let cluster = idle_agents(2);
    define(&cluster, "Database");
    cluster.apply(custom("Database", "orders", json!({})));
    let database = ("Database", "orders");
    custom_pod(&cluster, "orders-1", NODE, database, "Always");
    custom_pod(&cluster, "backup", "agent-2", database, "Never");
    let mut roll = cluster.roll(NODE, json!({})).spawn();

    roll.wait_for_progress("Database default/orders (NotReplaced)");

    succeed(&cluster, "backup");
    custom_pod(&cluster, "orders-2", "agent-2", database, "Always");
    roll.finish().succeeded();
}

#[test]
fn another_groups_daemon_set_is_left_and_expected_back_before_the_uncordon() {
    let cluster = idle_agents(2);
    let daemon = || custom_pod(&cluster, "agent", NODE, ("DaemonSet", "agent"), "Always");
    daemon();
    let prepared = cluster.prepare(NODE, json!({})).has("evicted", json!([]));
    assert_eq!(reasons(&prepared, "ignored"), ["agent: DaemonSet"]);
    remove_pod(&cluster, "agent");
    let mut restore = cluster.restart_and_restore(NODE, json!({})).spawn();

    restore.wait_for_progress("DaemonSet default/agent (Missing)");
    restore.signal(libc::SIGSTOP);
    daemon();
    cluster.simulate("agent", "run", "never-ready");
    wait_until("the pod to be unready", || !is_ready(&cluster.get("Pod", "agent")));
    restore.signal(libc::SIGCONT);
    restore.wait_for_progress("Pod default/agent");

    assert_eq!(cluster.cordoned(), [NODE]);
    cluster.simulate("agent", "run", "ready");
    restore.finish().succeeded();
}

#[test]
fn another_groups_daemon_set_that_is_deleted_is_not_expected_back() {
    let cluster = idle_agents(2);
    create_lookalike(&cluster, "DaemonSet", "agent");
    custom_pod(&cluster, "agent", NODE, ("DaemonSet", "agent"), "Always");
    cluster.prepare(NODE, json!({}));
    remove_pod(&cluster, "agent");
    let mut restore = cluster.restart_and_restore(NODE, json!({})).spawn();
    restore.wait_for_progress("DaemonSet default/agent (Missing)");

    let path = "/apis/example.test/v1/namespaces/default/daemonsets/agent";
    assert_eq!(cluster.call("request", json!({"method": "DELETE", "path": path}))["code"], 200);

    restore.finish().succeeded();
}

#[test]
fn another_groups_kind_is_not_taken_for_the_built_in_one_of_the_same_name() {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "db", "kind": "StatefulSet", "node": "agent-2"}));
    for kind in ["StatefulSet", "Job"] {
        create_lookalike(&cluster, kind, "db");
        custom_pod(&cluster, &kind.to_lowercase(), NODE, (kind, "db"), "Always");
    }
    cluster
        .prepare(NODE, evicting(json!({"let_finish_jobs": ["db"]})))
        .has("evicted", json!(["default/job", "default/statefulset"]));
    cluster.restart(NODE);

    let outcome = timed_out("NotReplaced", || cluster.step("restored", NODE, json!({}))).code(14);

    assert_eq!(outcome.column("unhealthy", "kind"), ["Job", "StatefulSet"]);
}

#[test]
fn a_rollouts_replica_set_must_regain_its_pods_beside_a_deployment_of_the_same_name() {
    let cluster = Cluster::agents(2);
    // As with Argo's workloadRef: the Deployment is scaled to 0, and its selector matches the Rollout's pods.
    cluster.workload(json!({"name": "web", "replicas": 0, "wait": false}));
    define(&cluster, "Rollout");
    cluster.apply(custom("Rollout", "web", json!({})));
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Rollout", "name": "web", "controller": true});
    let extra =
        json!({"metadata": {"ownerReferences": [owner]}, "spec": {"selector": {"matchLabels": {"app": "web"}}}});
    let set = json!({"name": "web-5d8f", "kind": "ReplicaSet", "node": NODE, "labels": {"app": "web"}, "wait": false});
    cluster.workload(merged(set, json!({"extra": extra})));
    wait_until("its pod", || cluster.get("ReplicaSet", "web-5d8f")["status"]["readyReplicas"] == 1);
    cluster.call("controllers.stop", json!({}));
    let mut roll = cluster.roll(NODE, evicting(json!({}))).spawn();

    roll.wait_for_progress("ReplicaSet default/web-5d8f");

    cluster.patch("ReplicaSet", "web-5d8f", json!({"spec": {"replicas": 0}}));
    roll.finish().succeeded();
}

#[test]
fn a_roll_waits_until_the_replacements_and_the_nodes_daemons_are_available() {
    let cluster = Cluster::agents(2);
    let kinds = [("DaemonSet", "cni"), ("Deployment", "web"), ("ReplicaSet", "bare"), ("StatefulSet", "db")];
    let set_min_ready = |seconds: u32| {
        for (kind, name) in kinds {
            cluster.patch(kind, name, json!({"spec": {"minReadySeconds": seconds}}));
        }
    };
    let only_here = json!({"nodeSelector": {"kubernetes.io/hostname": NODE}});
    for (kind, name) in kinds {
        let pod_spec = if kind == "DaemonSet" { only_here.clone() } else { json!({}) };
        cluster.workload(json!({"name": name, "kind": kind, "node": NODE, "pod_spec": pod_spec}));
    }
    set_min_ready(500);
    // Pods on the target that are not available yet do not hold up its restart.
    cluster.prepare(NODE, evicting(json!({})));
    wait_until("the replacements", || {
        cluster.pods_on("agent-2").iter().filter(|pod| is_ready(&cluster.get("Pod", pod))).count() == 3
    });
    cluster.restart(NODE);

    for options in [json!({}), json!({"health_scope": "affected", "tolerate_existing": true})] {
        let outcome = timed_out("TooFewAvailable", || cluster.step("restored", NODE, options.clone())).code(14);
        assert_eq!(outcome.column("unhealthy", "kind"), kinds.map(|(kind, _)| kind));
    }

    set_min_ready(1);
    cluster.step("restored", NODE, json!({})).run().succeeded();
}
