//! `expect_version`, and the user's tasks between the proof and the uncordon.

use super::*;

const OLD: &str = "v1.33.7+rke2r2";
const NEW: &str = "v1.34.4+rke2r1";

fn old_cluster(servers: usize, agents: usize) -> Cluster {
    let nodes = json!({"servers": servers, "agents": agents, "controllers": false});
    Cluster::new(merged(nodes, json!({"version": OLD, "control_plane_pods": true})))
}

fn install(cluster: &Cluster, node: &str, version: &str, more: Value) {
    cluster.call("node.install", merged(json!({"node": node, "version": version}), more));
}

#[test]
fn a_kubelet_of_another_version_keeps_the_cordon_and_is_restarted_again() {
    let cluster = old_cluster(0, 2);
    let upgrade = || cluster.roll("agent-1", json!({"expect_version": NEW, "roll_id": "up"})).run();
    cluster.roll("agent-1", json!({"roll_id": "up"})).run().succeeded();

    upgrade().code(13).says(OLD).says(NEW).says("stays cordoned").never_mentions("Its restart is proved");

    assert_eq!(cluster.cordoned(), ["agent-1"]);
    cluster.roll("agent-1", json!({})).run().code(15).says(NEW).says("waive: [version]");
    cluster.step("restored", "agent-1", json!({})).run().code(15);
    install(&cluster, "agent-1", NEW, json!({}));
    upgrade().succeeded();
    upgrade().succeeded().has("already_done", true);
    assert_eq!(cluster.restarts(), ["agent-1"; 3]);
    assert_eq!(cluster.cordoned(), NO_NODES);
}

#[test]
fn a_corrected_version_needs_no_second_restart() {
    let cluster = old_cluster(0, 2);
    install(&cluster, "agent-1", NEW, json!({}));
    cluster.roll("agent-1", json!({"expect_version": "1.34.40"})).run().code(13);

    cluster.roll("agent-1", json!({"expect_version": 1.34})).run().succeeded().has("restart_needed", false);

    assert_eq!(cluster.restarts(), ["agent-1"]);
    cluster.assert_nothing_left();
}

#[test]
fn a_server_is_back_only_once_its_control_plane_pods_have_the_version() {
    let cluster = old_cluster(1, 1);
    let upgrade = || cluster.roll("server-1", json!({"expect_version": "1.34.4", "only_if": "version"}));
    install(&cluster, "server-1", NEW, json!({"control_plane": OLD}));

    let stuck = timed_out("hardened-kubernetes:v1.33.7-rke2r2", upgrade);

    stuck.code(13).says("expect_version is 1.34.4").says("kube-system/kube-");
    assert_eq!(cluster.cordoned(), ["server-1"]);
    install(&cluster, "server-1", NEW, json!({}));
    cluster.on_restart("server-1", json!({"control_plane_after": 2}));
    upgrade().run().succeeded().has("restart_needed", true);
    upgrade().run().succeeded().changed(false).has("passed_over", "unneeded");
    cluster.assert_nothing_left();
}

#[test]
fn an_upgrade_that_kubernetes_does_not_support_is_refused_unless_overridden() {
    let cluster = old_cluster(1, 1);
    let all = ["server-1", "agent-1"];
    let plan = |version: &str, nodes: &[&str]| {
        cluster.module(json!({"state": "planned", "expect_version": version, "nodes": nodes}))
    };

    each_case(
        [
            ("1.33.0", &all[..], "downgrade"),
            ("1.32", &all[1..], "downgrade"),
            ("1.35", &all, "Go to 1.34 first"),
            ("1.34", &all[1..], "ahead of the server server-1"),
        ],
        |(version, nodes, words)| {
            let refused = plan(version, nodes).run().code(15).says(words).says(OLD).says("skip_checks: [version]");
            assert!(refused.column("plan", "version_problem")[0].contains(words));
            cluster.roll(nodes[0], json!({"expect_version": version})).run().code(15).says(words);
            plan(version, nodes).with(json!({"skip_checks": ["version"]})).run().succeeded();
        },
    );

    let overridden = |version| plan(version, &all).with(json!({"skip_checks": ["version"]})).run();
    overridden("1.33.0").succeeded().has("batches", json!([["agent-1"], ["server-1"]]));
    overridden("1.32").code(15).says("unless etcd is restored");

    let planned = plan(NEW, &all).run().succeeded();
    assert_eq!(planned.column("plan", "version"), [OLD; 2]);
    assert_eq!(planned["plan"][1]["reasons"], json!(["version"]));
    plan("1.33", &all[1..]).run().succeeded();
    cluster.assert_nothing_written();
    cluster.patch("Node", "server-1", json!({"metadata": {"labels": {"noderoll/parked": ""}}}));
    plan(NEW, &all).run().code(15).says("ahead of the server server-1");
}

#[test]
fn tasks_that_verify_a_node_run_while_it_is_cordoned_and_stay_owed_until_they_pass() {
    let cluster = idle_agents(2);
    let run = |holder: &str| json!({"holder": holder, "tasks": {"verify": "smoke.yml"}});
    let step = |state: &str, holder: &str| cluster.step(state, "agent-1", run(holder)).run();
    cluster.prepare("agent-1", run("first")).has("owed", json!(["verify_tasks"]));
    cluster.restart("agent-1");
    step("restored", "first").code(15).says("Run state: proved first");

    step("proved", "first").succeeded();
    assert_eq!(cluster.cordoned(), ["agent-1"]);
    let waiting = cluster.run(json!({"state": "status"})).succeeded();
    assert_eq!(waiting["rolls"][0]["current"][0]["waiting_for"], "waiting for verify_tasks (smoke.yml)");
    cluster.run(json!({"state": "halted", "holder": "first", "reason": "the smoke test failed"})).succeeded();

    step("restored", "second").code(15).says("Run state: proved first");
    cluster.roll("agent-1", json!({})).run().code(15).says("verify_tasks (smoke.yml)").says("the smoke test failed");
    assert_eq!(cluster.cordoned(), ["agent-1"]);
    step("prepared", "second").succeeded().has("restart_needed", false);
    step("proved", "second").succeeded();
    step("restored", "second").succeeded().has("owed", json!([]));
    assert_eq!(cluster.restarts(), ["agent-1"]);
    cluster.assert_nothing_left();
}
