//! Several agents out at once.

use super::*;

fn together(batch: &[&str]) -> Value {
    json!({"holder": "run-1", "batch": batch, "max_unavailable": batch.len()})
}

#[test]
fn a_batch_is_cordoned_before_any_of_it_is_drained_and_its_budget_holds() {
    let cluster = Cluster::agents(4);
    let batch = ["agent-1", "agent-2", "agent-3"];
    set_cordon(&cluster, "agent-4", true);
    cluster.workload(json!({"name": "web", "replicas": 6, "sim": {"start": 0.2}, "budget": {"maxUnavailable": 1}}));
    set_cordon(&cluster, "agent-4", false);
    cluster.workload(json!({"name": "cni", "kind": "DaemonSet"}));
    cluster.call("monitor.track", json!({"selector": "app=web"}));

    let rolls = batch.map(|node| cluster.roll(node, together(&batch)).spawn());

    let moved = rolls.map(|roll| items(&roll.finish().succeeded()["evicted"]).len());
    assert_eq!(moved.iter().sum::<usize>(), 6, "no pod moves twice");
    let writes = cluster.writes();
    let before_evictions = writes.iter().take_while(|write| write["resource"] != "pods/eviction");
    let cordons: Vec<_> = before_evictions.filter(|write| write["resource"] == "nodes").collect();
    assert!(batch.iter().all(|node| cordons.iter().any(|cordon| cordon["name"] == *node)), "{cordons:#?}");
    let report = cluster.call("monitor.report", json!({}));
    assert_eq!([&report["lowest_ready"]["app=web"], &report["most_claimed"]], [5, 3]);
    assert_eq!(cluster.restarts().len(), 3);
    cluster.assert_nothing_left();
}

#[test]
fn a_node_of_a_batch_that_has_finished_is_not_taken_out_again() {
    let cluster = idle_agents(3);
    let batch = ["agent-1", "agent-2"];
    cluster.roll("agent-1", together(&batch)).run().succeeded();
    assert_eq!(cluster.claims(), ["agent-2 reserved"]);
    assert_eq!(cluster.cordoned(), ["agent-2"]);

    cluster.roll("agent-2", together(&batch)).run().succeeded();

    assert_eq!(cluster.restarts(), batch);
    cluster.assert_nothing_left();
}

#[test]
fn a_batch_that_outlasts_its_claims_is_checked_again_and_stays_its_runs() {
    let cluster = idle_agents(4);
    let batch = together(&["agent-1", "agent-2", "agent-3"]);
    cluster.prepare("agent-1", merged(batch.clone(), json!({"claim_for": 1})));
    let stranger = |node| {
        let options = json!({"holder": "run-2", "max_unavailable": 4});
        cluster.step("prepared", node, options).check_mode().run()
    };
    wait_until("the claims to lapse", || stranger("agent-1")["rc"] == 0);

    cluster.workload(
        json!({"name": "sick", "kind": "Pod", "node": "agent-4", "sim": {"run": "never-ready"}, "wait": false}),
    );
    cluster.step("prepared", "agent-2", merged(batch.clone(), json!({"wait": false}))).run().code(14);
    cluster.simulate("default/sick", "run", "ready");
    cluster.prepare("agent-2", batch);

    stranger("agent-1").code(15).mentions("run-1");
    stranger("agent-3").code(15).mentions("run-1");
}

#[test]
fn a_node_that_is_rightly_out_trips_no_other_and_the_last_one_judges_the_rest() {
    let cluster = Cluster::agents(3);
    let batch = ["agent-1", "agent-2"];
    cluster.workload(json!({"name": "cni", "kind": "DaemonSet"}));
    cluster.workload(json!({"name": "web", "node": "agent-1"}));
    cluster.call("pods.behave", json!({"labels": {"app": "web"}, "sim": {"run": "never-ready"}}));
    cluster.prepare("agent-1", evicting(together(&batch)));
    set_ready(&cluster, "agent-1", false);
    let cni = cluster.pods_on("agent-1").pop().unwrap();
    cluster.simulate(&cni, "run", "never-ready");

    let outcome = cluster.roll("agent-2", together(&batch)).run().succeeded();

    assert!(outcome.column("ignored", "name").contains(&"agent-1"), "{outcome}");
    cluster.simulate(&cni, "run", "ready");
    let mut last = cluster.restart_and_restore("agent-1", together(&batch)).spawn();
    last.wait_for_progress("default/web");
    cluster.call("pods.behave", json!({"labels": {"app": "web"}, "sim": {"run": "ready"}, "existing": true}));
    last.finish().succeeded();
    cluster.assert_nothing_left();
}

#[test]
fn a_failed_drain_gives_back_the_untouched_rest_of_its_batch() {
    let cluster = idle_agents(4);
    clinging_pod(&cluster, "agent-1");
    let batch = together(&["agent-1", "agent-2", "agent-3"]);
    let mut first = cluster.step("prepared", "agent-1", merged(batch.clone(), json!({"force": true}))).spawn();
    wait_for_eviction_of_clinging_pod(&cluster, &mut first);
    cluster.prepare("agent-2", batch);

    first.signal(SIGTERM);

    first.finish().code(16);
    assert_eq!(cluster.claims(), ["agent-2 prepared"]);
    assert_eq!(cluster.cordoned(), ["agent-2"]);
}

#[test]
fn a_percentage_is_of_all_the_clusters_nodes() {
    let cluster = idle_agents(5);
    let rehearse = |limit: &str, mates: &[&str]| {
        cluster.step("prepared", "agent-1", json!({"max_unavailable": limit, "batch": mates})).check_mode().run()
    };

    rehearse("39%", &["agent-2"]).code(15).says("max_unavailable is 1");
    rehearse("40%", &["agent-2"]).succeeded();
}

#[test]
fn a_server_always_goes_alone() {
    let cluster = Cluster::new(json!({"servers": 3, "agents": 3, "controllers": false}));
    let prepare = |node, more| cluster.step("prepared", node, merged(json!({"max_unavailable": "100%"}), more)).run();
    let refused = |node, more| prepare(node, more).code(15).changed(false).says("alone");

    refused("server-1", json!({"batch": ["agent-1"]}));
    refused("agent-1", json!({"batch": ["server-1"]}));
    refused("agent-1", json!({"batch": ["agent-2"], "servers": ["agent-2"]}));
    prepare("agent-1", json!({})).succeeded();
    refused("server-1", json!({}));
    cluster.run(json!({"state": "released"})).succeeded();
    prepare("server-1", json!({})).succeeded();
    refused("server-2", json!({"skip_checks": ["quorum"]}));
    refused("agent-1", json!({}));
}

#[test]
fn a_batch_that_failed_together_comes_back_one_by_one_under_a_smaller_limit() {
    let cluster = idle_agents(3);
    let batch = ["agent-1", "agent-2"];
    batch.iter().for_each(|node| drop(cluster.prepare(node, together(&batch))));
    cluster.run(json!({"state": "halted", "holder": "run-1"})).succeeded();

    for node in batch {
        cluster.roll(node, json!({"holder": "run-2"})).run().succeeded();
    }

    cluster.assert_nothing_left();
}

#[test]
fn a_batch_never_leaves_its_pods_without_a_node() {
    let cluster = Cluster::new(json!({"servers": 1, "agents": 3}));
    let taint = json!({"key": "CriticalAddonsOnly", "value": "true", "effect": "NoExecute"});
    cluster.patch("Node", "server-1", json!({"spec": {"taints": [taint]}}));
    cluster.workload(json!({"name": "web", "node": "agent-2", "budget": {"maxUnavailable": 1}}));
    let all = ["agent-1", "agent-2", "agent-3"];
    let plan =
        |drain: &str| cluster.run(json!({"state": "planned", "nodes": all, "max_unavailable": 3, "drain": drain}));

    plan("auto").succeeded().has("batches", json!([["agent-1", "agent-2"], ["agent-3"]]));
    plan("false").succeeded().has("batches", json!([all]));
    cluster.roll("agent-1", together(&all)).run().code(15).changed(false).says("the pods of agent-2");
    cluster.assert_nothing_written();
}

#[test]
fn the_check_of_a_batch_does_not_outlast_its_claims() {
    let cluster = idle_agents(3);
    let batch = merged(together(&["agent-1", "agent-2"]), json!({"wait": false}));
    cluster.roll("agent-1", merged(batch.clone(), json!({"claim_for": 1}))).run().succeeded();
    broken_pod(&cluster, "broken", "agent-3");

    let rehearse = || cluster.step("prepared", "agent-2", batch.clone()).check_mode().run();
    wait_until("the reservation to expire", || rehearse().rc() != 0);

    rehearse().code(14).says("default/broken");
}
