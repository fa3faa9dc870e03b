//! Pausing rolls, and asking how they stand.

use super::*;

const NODES: [&str; 3] = ["agent-1", "agent-2", "agent-3"];

fn pause(cluster: &Cluster) -> Module {
    cluster.module(json!({"state": "paused", "holder": "ops", "reason": "an incident, see {{ ticket }}"}))
}

fn status(cluster: &Cluster) -> Outcome {
    cluster.run(json!({"state": "status"})).succeeded().changed(false)
}

#[test]
fn a_pause_lets_the_nodes_that_are_out_finish_and_no_other_start() {
    let cluster = idle_agents(3);
    let run = json!({"holder": "run", "nodes": NODES, "max_unavailable": 2, "resume_within": 0});
    let batch = merged(run.clone(), json!({"batch": ["agent-1", "agent-2"]}));
    pause(&cluster).check_mode().run().succeeded().changed(true);
    cluster.prepare("agent-1", batch.clone());

    pause(&cluster).run().succeeded().changed(true).says("will be finished: agent-1, agent-2");

    pause(&cluster).run().succeeded().changed(false);
    assert_eq!(cluster.stored_state()["needs"], json!(["pause"]));
    assert_eq!(cluster.restart_and_restore("agent-1", batch.clone()).run().succeeded()["paused"]["by"], "ops");
    cluster.roll("agent-2", batch).run().succeeded();
    let refused = cluster.roll("agent-3", run.clone()).run().code(15).changed(false).says("an incident").says("ops");
    assert_eq!(refused["paused"]["by"], "ops");
    cluster.step("prepared", "agent-3", json!({"take_over": true, "skip_checks": ["health", "quorum"]})).run().code(15);
    cluster.run(json!({"state": "planned"})).succeeded().warns("an incident");
    status(&cluster).has("last_failure", Value::Null).says("run is deferred: 2 of 3").says("an incident");

    cluster.run(json!({"state": "resumed"})).succeeded().changed(true);
    cluster.run(json!({"state": "resumed"})).succeeded().changed(false);
    for node in NODES {
        cluster.roll(node, run.clone()).run().succeeded();
    }
    assert_eq!(cluster.restarts(), NODES);
    cluster.assert_nothing_left();
}

#[test]
fn a_pause_stops_a_call_that_still_waits_and_a_rerun_and_outlasts_a_release() {
    let cluster = idle_agents(2);
    broken_pod(&cluster, "broken", "agent-2");
    let mut waiting = cluster.roll("agent-1", json!({})).spawn();
    waiting.wait_for_progress("default/broken");

    pause(&cluster).run().succeeded();

    waiting.finish().code(15).says("an incident");
    cluster.run(json!({"state": "resumed"})).succeeded();
    fail_restart(&cluster, "agent-1", json!({"skip_checks": ["health"]}));
    pause(&cluster).run().succeeded();
    cluster.roll("agent-1", json!({"skip_checks": ["health"]})).run().code(15).says("an incident");
    cluster.run(json!({"state": "released"})).succeeded();
    assert_eq!(status(&cluster)["paused"]["by"], "ops");
    assert_eq!(cluster.restarts(), ["agent-1"]);
}

#[test]
fn the_status_follows_a_roll_and_keeps_its_failure() {
    let cluster = idle_agents(3);
    let run = |holder: &str| json!({"holder": holder, "nodes": NODES, "force": true});
    status(&cluster).has("rolls", json!([])).has("paused", Value::Null).says("No roll");
    cluster.assert_nothing_written();
    cluster.roll("agent-1", run("night")).run().succeeded();
    clinging_pod(&cluster, "agent-2");

    let mut draining = cluster.roll("agent-2", run("night")).spawn();
    draining
        .wait_until("the wait to show", |_| status(&cluster)["rolls"][0]["current"].to_string().contains("clinging"));

    let roll = status(&cluster).says("night is running: 1 of 3 nodes done, expected to end at")["rolls"][0].clone();
    assert_eq!(
        [&roll["holder"], &roll["done"], &roll["to_do"]],
        [&json!("night"), &json!(NODES[..1]), &json!(NODES[1..])]
    );
    assert_eq!([&roll["current"][0]["node"], &roll["current"][0]["step"]], ["agent-2", "drain"]);
    draining.signal(SIGINT);
    let failure = draining.finish().code(16);

    cluster.run(json!({"state": "halted", "holder": "night", "name": "agent-2", "reason": "it failed"})).succeeded();
    let morning = status(&cluster).says("night has stopped: 1 of 3").mentions("default/clinging");
    let stored = &morning["last_failure"];
    assert_eq!(
        [&stored["node"], &stored["rc"], &stored["msg"]],
        [&json!("agent-2"), &json!(16), &failure["stored_msg"]]
    );
    assert_eq!([&morning["rolls"][0]["current"], &morning["rolls"][0]["expected_end"]], [&json!([]), &Value::Null]);

    cluster.simulate("clinging", "stop", "0");
    cluster.roll("agent-2", run("day")).run().succeeded();
    status(&cluster).has("last_failure", Value::Null).says("day is running: 2 of 3").never_mentions("night");
    cluster.run(json!({"state": "halted", "holder": "day", "name": "agent-3", "reason": "apt failed"})).succeeded();
    assert_eq!(status(&cluster)["last_failure"]["msg"], "apt failed");
    cluster.roll("agent-3", run("evening")).run().succeeded();
    cluster.assert_nothing_left();
}

#[test]
fn a_call_that_was_killed_does_not_show_as_running() {
    let cluster = idle_agents(2);
    clinging_pod(&cluster, "agent-1");
    let mut draining = cluster.roll("agent-1", json!({"force": true})).spawn();
    draining
        .wait_until("the wait to show", |_| status(&cluster)["rolls"][0]["current"].to_string().contains("clinging"));

    draining.kill();

    let after = status(&cluster).says("has stopped").says("Still out: agent-1");
    assert_eq!(after["rolls"][0]["current"], json!([]));
}

#[test]
fn a_roll_whose_plan_waits_for_a_gate_shows_in_the_status() {
    let cluster = idle_agents(3);
    let gates = json!([{"kind": "ConfigMap", "name": "go", "field": ".data.open", "equals": "yes"}]);
    let run = json!({"holder": "run", "nodes": NODES, "gates": gates});
    let plan = plan_of_the_role(&NODES, json!({"gates": gates}), json!({}));
    let mut plan = cluster.module(plan).with(json!({"holder": "run"})).spawn();

    plan.wait_until("its wait", |_| cluster.stored_state()["waits"]["agent-1"].is_object());

    status(&cluster).says("run is running: 0 of 3").mentions("planning: waiting for ConfigMap");
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "go"}, "data": {"open": "yes"}}));
    plan.finish().succeeded().changed(false);
    for node in NODES {
        cluster.roll(node, run.clone()).run().succeeded();
    }
    cluster.assert_nothing_left();
}
