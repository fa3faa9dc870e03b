//! `planned` rehearses the whole roll in one call, and changes nothing.

use super::*;

fn plan(cluster: &Cluster, more: Value) -> Outcome {
    cluster.run(merged(json!({"state": "planned"}), more)).changed(false)
}

fn entry<'a>(outcome: &'a Outcome, node: &str) -> &'a Value {
    items(&outcome["plan"]).iter().find(|entry| entry["name"] == node).unwrap()
}

#[test]
fn servers_go_first_and_alone_and_agents_in_batches_in_the_order_given() {
    let cluster = Cluster::new(json!({"servers": 2, "agents": 3, "controllers": false, "kubelets": false}));

    let all = json!([["server-1"], ["server-2"], ["agent-1"], ["agent-2"], ["agent-3"]]);
    plan(&cluster, json!({})).succeeded().has("batches", all);
    let given = json!({"nodes": ["agent-3", "server-2", "agent-1", "agent-2", "server-1"], "max_unavailable": "40%"});
    plan(&cluster, given).has("batches", json!([["server-2"], ["server-1"], ["agent-3", "agent-1"], ["agent-2"]]));
    plan(&cluster, json!({"name": "Agent-2"})).has("batches", json!([["agent-2"]]));

    cluster.assert_nothing_written();
}

#[test]
fn every_blocker_is_known_at_once_but_only_on_nodes_that_will_be_drained() {
    let cluster = Cluster::agents(3);
    let web = cluster.workload(json!({"name": "web", "node": "agent-1", "budget": {"maxUnavailable": 1}}));
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    cluster.workload(json!({"name": "cache", "node": "agent-2", "pod_spec": scratch}));
    cluster.workload(json!({"name": "debug", "kind": "Pod", "node": "agent-3"}));
    cluster.workload(json!({"name": "twice", "node": "agent-3", "budget": {"maxUnavailable": 1}}));
    cluster.workload(json!({"name": "cni", "kind": "DaemonSet"}));
    let second = json!({"selector": {"matchLabels": {"app": "twice"}}, "maxUnavailable": 1});
    let metadata = json!({"name": "second"});
    cluster
        .apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": second}));

    let outcome =
        plan(&cluster, evicting(json!({}))).code(12).says("force").says("delete_emptydir_data").says("second");

    assert_eq!(outcome.column("blockers", "reason"), ["EmptyDirData", "UnmanagedPod", "MultipleBudgets"]);
    assert_eq!(outcome.column("blockers", "node"), ["agent-2", "agent-3", "agent-3"]);
    assert_eq!(entry(&outcome, "agent-1")["pods"], json!([key(&web[0])]));
    assert_eq!(items(&entry(&outcome, "agent-3")["blockers"]).len(), 2);
    plan(&cluster, evicting(json!({"nodes": ["agent-1", "agent-2"], "delete_emptydir_data": true}))).succeeded();
    assert_eq!(entry(&plan(&cluster, json!({"drain": false})).succeeded(), "agent-1")["pods"], json!([]));
    cluster.module(evicting(json!({"state": "planned", "name": "agent-3"}))).check_mode().run().code(12);
    cluster.assert_nothing_written();

    cluster.roll("agent-3", json!({"drain": false, "roll_id": "v1"})).run().succeeded();
    let outcome = plan(&cluster, evicting(json!({"roll_id": "v1", "delete_emptydir_data": true}))).succeeded();
    assert_eq!(entry(&outcome, "agent-3")["action"], "skip");
}

#[test]
fn a_shut_budget_and_a_coming_outage_are_warnings() {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "longhorn", "node": "agent-1", "budget": {"minAvailable": 1}}));
    give_to_an_operator(&cluster, "longhorn");
    cluster.workload(json!({"name": "lonely", "node": "agent-2"}));
    cluster.workload(json!({"name": "pair", "replicas": 2, "node": "agent-2"}));
    let apart = json!({"topologySpreadConstraints": [{
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "spread"}},
    }]});
    cluster.workload(json!({"name": "spread", "replicas": 2, "pod_spec": apart}));
    cluster.workload(json!({"name": "cni", "kind": "DaemonSet"}));

    let outcome = plan(&cluster, evicting(json!({}))).succeeded().warns("default/longhorn").warns("default/lonely");

    // Before 1.26 the server drops nodeTaintsPolicy, so the drained node counts, and each spread pod has to wait for it.
    let (spread, others): (Vec<_>, Vec<_>) =
        items(&outcome["warnings"]).iter().partition(|warning| text(warning).contains("default/spread"));
    assert_eq!((spread.is_empty(), others.len()), (cluster.is_at_least(26), 2), "{outcome}");
    assert!(text(&entry(&outcome, "agent-1")["warnings"][0]).contains("will wait for budget"), "{outcome}");
    assert!(text(&entry(&outcome, "agent-2")["warnings"][0]).contains("outage"), "{outcome}");
    plan(&cluster, json!({"keep_available": false})).succeeded().warns("default/pair will have an outage");
}

#[test]
fn a_single_node_is_not_drained_so_nothing_blocks_it() {
    let cluster = idle_agents(1);
    cluster.workload(json!({"name": "debug", "kind": "Pod", "node": "agent-1"}));

    let outcome = plan(&cluster, json!({})).succeeded().warns("no other node");

    assert_eq!(entry(&outcome, "agent-1")["drain"], false);
}

#[test]
fn a_node_that_was_left_out_comes_first_and_finished_ones_are_skipped() {
    let cluster = Cluster::new(json!({"servers": 1, "agents": 2, "controllers": false}));
    let nodes = json!({"nodes": ["server-1", "agent-1", "agent-2"]});
    cluster.roll("agent-1", nodes.clone()).run().succeeded();
    cluster.prepare("agent-2", merged(nodes.clone(), json!({"holder": "run-1"})));
    plan(&cluster, nodes.clone()).succeeded().warns("run-1");
    cluster.run(json!({"state": "halted", "holder": "run-1", "reason": "power cut"})).succeeded();

    let outcome = plan(&cluster, nodes).succeeded().has("batches", json!([["agent-2"], ["server-1"]])).warns("agent-1");

    assert_eq!(outcome.column("plan", "action"), ["resume", "roll", "skip"]);
    let claim = &outcome["claims"][0];
    assert_eq!([&claim["node"], &claim["holder"], &claim["failure"]], ["agent-2", "run-1", "power cut"]);
    assert_eq!(claim["live"], false);
}

#[test]
fn a_node_that_is_resumed_first_can_take_the_pods_of_the_next() {
    let cluster = idle_agents(2);
    cluster.workload(json!({"name": "debug", "kind": "Pod", "node": "agent-2"}));
    cluster.prepare("agent-1", json!({}));

    plan(&cluster, json!({"expect_reboot": true})).code(12).says("default/debug");
    plan(&cluster, json!({"expect_reboot": true, "let_finish": ["app=debug"]}))
        .succeeded()
        .warns("default/debug to finish");
}
