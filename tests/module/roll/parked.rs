//! A node that is away for days.

use super::*;

fn park(cluster: &Cluster, node: &str, value: &str) {
    cluster.patch("Node", node, json!({"metadata": {"labels": {"noderoll/parked": value}}}));
}

fn take_down(cluster: &Cluster, node: &str) {
    cluster.call("node.stop_kubelet", json!({"node": node}));
    set_ready(cluster, node, false);
}

fn pending(cluster: &Cluster, name: &str, host: &str) {
    let spec = json!({"nodeSelector": {"kubernetes.io/hostname": host}});
    cluster.workload(json!({"name": name, "replicas": 1, "pod_spec": spec, "wait": false}));
    let is_refused = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    wait_until("the scheduler to refuse", || cluster.list("Pod", &format!("app={name}")).iter().any(is_refused));
}

#[test]
#[ignore = "slow"]
fn neither_a_parked_node_nor_the_pods_tied_to_it_hold_a_roll_up() {
    let cluster = Cluster::agents(3);
    cluster.workload(json!({"name": "logs", "kind": "DaemonSet"}));
    cluster.workload(json!({"name": "web", "replicas": 3}));
    broken_pod(&cluster, "stranded", "agent-3");
    take_down(&cluster, "agent-3");
    wait_until("its taint", || cluster.get("Node", "agent-3")["spec"]["taints"].is_array());
    pending(&cluster, "local", "agent-3");
    let job = json!({"nodes": ["agent-1", "agent-2", "agent-3"], "wait": false});
    park(&cluster, "agent-3", "false");
    cluster.roll("agent-1", job.clone()).run().code(15).says("noderoll/parked");

    park(&cluster, "agent-3", "true");

    let plan = cluster.run(merged(json!({"state": "planned"}), job.clone())).succeeded();
    assert_eq!(plan.column("plan", "action"), ["roll", "roll", "parked"]);
    plan.has("batches", json!([["agent-1"], ["agent-2"]])).has("parked", json!(["agent-3"]));
    cluster.run(json!({"state": "healthy"})).succeeded().says("of parked nodes").mentions("stranded");
    for node in ["agent-1", "agent-2"] {
        cluster.roll(node, job.clone()).with(json!({"wait": true})).run().succeeded();
    }
    cluster.roll("agent-3", job).run().succeeded().changed(false).has("passed_over", "parked");
    assert_eq!(cluster.restarts(), ["agent-1", "agent-2"]);
    cluster.assert_nothing_left();

    pending(&cluster, "lost", "nowhere");
    cluster.run(json!({"state": "healthy", "wait": false})).code(14).says("default/lost");
}

#[test]
fn a_node_that_died_in_its_turn_can_be_parked_and_is_finished_when_it_returns() {
    let cluster = idle_agents(2);
    let gate = json!({"gates": [{"kind": "ConfigMap", "name": "go", "field": ".data.open", "equals": "yes"}]});
    let set_gate = |open| {
        cluster
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "go"}, "data": {"open": open}}))
    };
    fail_restart(&cluster, "agent-1", json!({}));
    cluster.roll("agent-2", json!({})).run().code(15);

    park(&cluster, "agent-1", "disk");

    set_gate("yes");
    cluster.roll("agent-1", json!({})).run().succeeded().has("passed_over", "parked");
    cluster.prepare("agent-2", gate.clone());
    set_gate("no");
    let mut restore = cluster.restart_and_restore("agent-2", gate).spawn();
    restore.wait_for_progress("waiting for ConfigMap");
    set_gate("yes");
    restore.finish().succeeded().warns("agent-1 is claimed");
    park(&cluster, "agent-1", "false");
    assert_eq!(cluster.run(json!({"state": "planned"})).succeeded().column("plan", "action"), ["resume", "roll"]);
}

#[test]
fn parking_a_server_lets_the_agents_go_and_never_waives_quorum() {
    let cluster = Cluster::new(json!({"servers": 3, "agents": 1, "controllers": false}));
    cluster.call("node.server", json!({"node": "server-3", "state": "dead"}));
    take_down(&cluster, "server-3");
    for node in ["agent-1", "server-1"] {
        let refused = cluster.roll(node, json!({"wait": false})).run().code(15);
        refused.says("rolled without it: give it the label noderoll/parked").says("limit the roll to the agents");
    }

    park(&cluster, "server-3", "true");

    let refused = cluster.roll("server-1", json!({})).run().code(15).never_mentions("Timed out");
    refused.says("quorum").says("server-3 is parked").says("Limit the roll to the agents");
    cluster.roll("agent-1", json!({})).run().succeeded();
    assert_eq!(cluster.restarts(), ["agent-1"]);
}

#[test]
fn a_budget_that_misses_a_pod_of_a_parked_node_says_so() {
    let cluster = Cluster::agents(3);
    cluster.workload(json!({"name": "web", "replicas": 3, "budget": {"maxUnavailable": 1}}));
    let stranded = key(cluster.list("Pod", "app=web").iter().find(|pod| pod["spec"]["nodeName"] == "agent-3").unwrap());
    cluster.simulate(&stranded, "run", "never-ready");
    wait_until("the budget to shut", || cluster.get("PodDisruptionBudget", "web")["status"]["currentHealthy"] == 2);
    park(&cluster, "agent-3", "true");

    let outcome = timed_out("It waits for", || cluster.step("drained", "agent-1", json!({})));

    outcome.code(12).says(&format!("agent-3 is parked, but the budget still misses {stranded}"));
}
