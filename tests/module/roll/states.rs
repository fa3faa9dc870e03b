//! The states of a roll when all goes well, in check mode too, and whose cordon is whose.

use super::*;

fn busy() -> (Cluster, Vec<String>) {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "web", "replicas": 2, "node": "agent-1", "budget": {"maxUnavailable": 1}}));
    let pods = cluster.pods_on("agent-1");
    assert_eq!(pods.len(), 2);
    cluster.workload(json!({"name": "cni", "kind": "DaemonSet"}));
    (cluster, pods)
}

#[test]
fn rolled_restarts_a_drained_node_and_leaves_nothing_behind() {
    let (cluster, pods) = busy();
    cluster.call("monitor.track", json!({"selector": "app=web"}));

    let outcome = cluster.roll("agent-1", json!({})).run().succeeded().changed(true).has("evicted", pods);

    let outcome = outcome.has("step", "settle").has("restart_needed", true).has("already_done", false);
    let outcome = outcome.has("cordon_kept", false).has("restarted_at", Value::Null).has("warnings", json!([]));
    let steps: Vec<_> = outcome["timings"].as_object().unwrap().keys().collect();
    assert_eq!(steps, ["check", "drain", "prove", "restart", "settle"]);
    let restarts = cluster.call("restarts", json!({}));
    let [restart] = items(&restarts) else { panic!("{restarts}") };
    assert_eq!([&restart["cordoned"], &restart["back"]], [true, true]);
    assert!(items(&restart["pods"]).iter().all(|pod| text(pod).starts_with("default/cni-")), "{restart}");
    assert_eq!(cluster.call("monitor.report", json!({}))["lowest_ready"]["app=web"], 1);
    assert_eq!(cluster.list("Pod", "app=web").iter().filter(|pod| is_ready(pod)).count(), 2);
    cluster.assert_nothing_left();
}

#[test]
fn the_three_steps_roll_an_agent_that_has_no_credentials() {
    let (cluster, pods) = busy();
    let run = json!({"holder": "run-1"});

    cluster.prepare("agent-1", run.clone()).changed(true).has("evicted", pods).has("restart_needed", true);
    assert_eq!((cluster.claims(), cluster.cordoned()), (vec!["agent-1 prepared".into()], vec!["agent-1".into()]));
    cluster.prepare("agent-1", run.clone()).changed(false).has("restart_needed", true);
    let restarted = cluster.on_host("agent-1", json!({"state": "restarted"})).run().succeeded().changed(true);
    let proof = json!({"restarted_at": text(&restarted["restarted_at"])});
    cluster.step("restored", "agent-1", merged(run, proof)).run().succeeded().changed(true);

    assert_eq!(cluster.restarts(), ["agent-1"]);
    cluster.assert_nothing_left();
}

#[test]
fn check_mode_walks_every_step_and_writes_nothing() {
    let (cluster, pods) = busy();
    let more = json!({"holder": "run-1", "nodes": ["agent-1", "agent-2"], "_ansible_diff": true});
    let rehearse = |module: Module| module.check_mode().run().succeeded().changed(true);

    let rolled = rehearse(cluster.roll("agent-1", more.clone())).has("evicted", pods.clone());
    assert_eq!(rolled["diff"]["before"]["pods"], json!(pods));
    for node in ["agent-1", "agent-2"] {
        rehearse(cluster.step("prepared", node, more.clone())).has("restart_needed", true);
        rehearse(cluster.on_host(node, json!({"state": "restarted"}))).has("restarted_at", Value::Null);
        rehearse(cluster.step("restored", node, more.clone()));
    }
    rehearse(cluster.roll("agent-1", json!({"skip_checks": ["api"]})));

    cluster.assert_nothing_written();
    assert_eq!(cluster.requests(json!({"resource": "pods/eviction", "dry_run": true})).len(), 4);
    assert_eq!(cluster.restarts(), NO_NODES);
    cluster.assert_nothing_left();
}

#[test]
fn check_mode_leaves_an_existing_claim_as_it_is() {
    let cluster = idle_agents(3);
    let run = json!({"holder": "run-1", "batch": ["agent-2"], "max_unavailable": 2});
    cluster.prepare("agent-1", run.clone());
    let stored = cluster.stored_state();
    forget_requests(&cluster);

    for state in ["restored", "halted", "released"] {
        cluster.step(state, "agent-1", run.clone()).check_mode().run().succeeded().changed(true);
    }
    for state in ["halted", "released"] {
        cluster.module(json!({"state": state, "holder": "run-1"})).check_mode().run().succeeded().changed(true);
    }
    cluster.roll("agent-1", json!({"take_over": true})).check_mode().run().succeeded();
    cluster.roll("agent-3", json!({})).check_mode().run().code(15).changed(false).says("run-1");

    cluster.assert_nothing_written();
    assert_eq!(cluster.stored_state(), stored);
    assert_eq!(cluster.cordoned(), ["agent-1", "agent-2"]);
    assert_eq!(cluster.restarts(), NO_NODES);
}

#[test]
fn a_cordon_that_the_roll_found_survives_it() {
    let cluster = idle_agents(4);
    set_cordon(&cluster, "agent-1", true);
    cluster.step("cordoned", "agent-2", json!({})).run().succeeded();
    cluster.step("drained", "agent-3", json!({})).run().succeeded();

    // None of the three counts as out, or the others could not go.
    for node in ["agent-1", "agent-2", "agent-3"] {
        cluster.roll(node, json!({})).run().succeeded().has("cordon_kept", true).says("stays cordoned");
    }

    assert_eq!(cluster.cordoned(), ["agent-1", "agent-2", "agent-3"]);
    assert_eq!(cluster.stored_state(), Value::Null);
}

#[test]
fn a_cordon_that_an_administrator_made_during_the_roll_survives_it() {
    let cluster = idle_agents(2);
    cluster.prepare("agent-1", json!({}));
    set_cordon(&cluster, "agent-1", false);
    set_cordon(&cluster, "agent-1", true);

    cluster.restart_and_restore("agent-1", json!({})).run().succeeded().has("cordon_kept", true);

    assert_eq!(cluster.cordoned(), ["agent-1"]);
    set_cordon(&cluster, "agent-1", false);
    cluster.assert_nothing_left();
}

#[test]
fn the_cordon_and_its_mark_are_one_patch() {
    let cluster = idle_agents(2);

    cluster.prepare("agent-1", json!({"holder": "run-1"}));

    let patches = cluster.requests(json!({"verb": "patch", "resource": "nodes"}));
    let [patch] = &patches[..] else { panic!("{patches:#?}") };
    assert_eq!(patch["body"]["spec"]["unschedulable"], true);
    assert_eq!(patch["body"]["metadata"]["annotations"]["noderoll/cordon"], "run-1");
}

#[test]
fn auto_only_cordons_where_a_drain_cannot_work_and_says_so() {
    let cluster = idle_agents(2);
    cluster.workload(json!({"name": "debug", "kind": "Pod", "node": "agent-1"}));
    let roll = |more| cluster.roll("agent-1", more).run();

    cluster.step("prepared", "agent-1", json!({"expect_reboot": true})).run().code(12).changed(false).says("force");
    roll(json!({"drain": false})).succeeded().has("warnings", json!([]));
    set_ready(&cluster, "agent-1", false);
    roll(json!({})).succeeded().warns("not Ready");
    set_cordon(&cluster, "agent-2", true);
    roll(json!({})).succeeded().warns("no other node");
    roll(json!({"drain": true})).code(12);

    assert_eq!(cluster.pods_on("agent-1"), ["default/debug"]);
    assert_eq!(cluster.restarts().len(), 3);
    assert!(items(&cluster.call("restarts", json!({}))).iter().all(|restart| restart["cordoned"] == true));
}

#[test]
fn a_node_that_does_not_exist_is_code_11_in_every_state() {
    let cluster = idle_agents(2);
    for state in ["prepared", "restored", "rolled", "planned", "released"] {
        cluster.roll("agent-1", json!({"state": state, "name": "agent-9"})).run().code(11).changed(false);
    }
    cluster.roll("agent-1", json!({"batch": ["agent-9"], "max_unavailable": 2})).run().code(11).says("agent-9");
    let elsewhere = tempfile::tempdir().unwrap();
    let unnamed = json!({"state": "rolled", "data_dir": elsewhere.path(), "kubeconfig": cluster.info["kubeconfig"]});
    cluster.on_host("agent-1", unnamed).run().code(11).says("read on this host");
    cluster.run(json!({"state": "planned", "nodes": ["agent-1", "agent-9"]})).code(11).says("agent-9");
    cluster.assert_nothing_written();
}
