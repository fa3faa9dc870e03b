//! `load_balancer_delay`: the label, the pause before the restart, and who removes the label again.

use super::*;

const NODE: &str = "agent-1";
const LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const MARK: &str = "noderoll/load-balancer-exclusion";
const WAITING: &str = "giving load balancers";

fn delay(seconds: u32) -> Value {
    json!({"load_balancer_delay": seconds})
}

/// A delay that no test waits out.
fn endless(more: Value) -> Value {
    merged(json!({"load_balancer_delay": "1h", "timeout": 0}), more)
}

fn label(cluster: &Cluster, node: &str) -> Value {
    cluster.get("Node", node)["metadata"]["labels"][LABEL].clone()
}

fn set_label(cluster: &Cluster, node: &str, value: Value) {
    cluster.patch("Node", node, json!({"metadata": {"labels": {LABEL: value}}}));
}

#[track_caller]
fn assert_in_load_balancers(cluster: &Cluster, node: &str) {
    let metadata = &cluster.get("Node", node)["metadata"];
    assert_eq!([&metadata["labels"][LABEL], &metadata["annotations"][MARK]], [&Value::Null; 2], "on {node}");
}

/// When the module set the node's label, each time.
fn labellings(cluster: &Cluster, node: &str) -> Vec<f64> {
    let patches = cluster.requests(json!({"verb": "patch", "name": node, "code": 200, "dry_run": false}));
    let labellings = patches.iter().filter(|patch| text(&patch["uri"]).contains("noderoll-load-balancer"));
    labellings.map(|patch| patch["at"].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_restarted_after(cluster: &Cluster, node: &str, seconds: f64) {
    let restarts = cluster.call("restarts", json!({}));
    let restart = items(&restarts).iter().find(|restart| restart["node"] == node).unwrap();
    let pause = restart["at"].as_f64().unwrap() - labellings(cluster, node).last().unwrap();
    assert!(pause >= seconds, "{node} was restarted {pause} s after it was labelled");
}

fn kill_during_the_delay(cluster: &Cluster, more: Value) {
    let mut roll = cluster.roll(NODE, endless(more)).spawn();
    roll.wait_for_progress(WAITING);
    roll.kill();
    assert_eq!(label(cluster, NODE), "true");
}

#[test]
fn an_ingress_node_is_out_of_load_balancers_from_before_its_restart_until_its_pods_are_ready() {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "ingress", "kind": "DaemonSet"}));
    let ingress = cluster.pods_on(NODE).pop().unwrap();
    cluster.prepare(NODE, delay(2)).has("warnings", json!([]));
    cluster.simulate(&ingress, "run", "never-ready");
    wait_until("the ingress to fail", || !is_ready(&cluster.get("Pod", &ingress)));

    let mut restore = cluster.restart_and_restore(NODE, json!({})).spawn();

    restore.wait_for_progress(&ingress);
    assert_eq!([label(&cluster, NODE), label(&cluster, "agent-2")], [json!("true"), Value::Null]);
    cluster.simulate(&ingress, "run", "ready");
    restore.finish().succeeded();
    assert_restarted_after(&cluster, NODE, 2.0);
    assert_in_load_balancers(&cluster, NODE);
    cluster.assert_nothing_left();
}

#[test]
fn the_drain_runs_during_the_delay_and_a_signal_gives_the_node_back() {
    let cluster = idle_agents(2);
    cluster.workload(json!({"name": "web", "kind": "Pod", "node": NODE}));
    let mut roll = cluster.roll(NODE, endless(json!({"force": true}))).spawn();

    roll.wait_for_progress(WAITING);

    assert_eq!(cluster.pods_on(NODE), NO_NODES);
    assert_eq!(cluster.claims(), ["agent-1 draining"], "the licence comes after the delay");
    roll.signal(SIGTERM);
    roll.finish().code(16).says("load_balancer_delay").says("schedulable again");
    assert_eq!(cluster.restarts(), NO_NODES);
    assert_in_load_balancers(&cluster, NODE);
    cluster.assert_nothing_left_but("last_failure");
}

#[test]
fn a_failed_drain_gives_the_whole_batch_back_to_load_balancers() {
    let cluster = idle_agents(3);
    clinging_pod(&cluster, NODE);
    set_cordon(&cluster, "agent-2", true);
    let batch =
        json!({"batch": [NODE, "agent-2"], "max_unavailable": 2, "force": true, "kubectl_args": "--timeout=1s"});

    cluster.roll(NODE, endless(batch)).run().code(12);

    for node in [NODE, "agent-2"] {
        assert_eq!(labellings(&cluster, node).len(), 1);
        assert_in_load_balancers(&cluster, node);
    }
    assert_eq!(cluster.cordoned(), ["agent-2"]);
}

#[test]
fn time_that_has_passed_is_not_waited_again_by_a_rerun_a_batch_mate_or_confirmed() {
    let cluster = idle_agents(3);
    let batch = merged(delay(2), json!({"holder": "run-1", "batch": [NODE, "agent-2"], "max_unavailable": 2}));
    cluster.prepare(NODE, batch.clone());
    assert_eq!(label(&cluster, "agent-2"), "true");

    for state in ["prepared", "confirmed"] {
        cluster.step(state, NODE, batch.clone()).spawn().finish().succeeded().never_mentions(WAITING);
    }
    cluster.restart_and_restore(NODE, batch.clone()).run().succeeded();
    cluster.roll("agent-2", batch).spawn().finish().succeeded().never_mentions(WAITING);

    for node in [NODE, "agent-2"] {
        assert_eq!(labellings(&cluster, node).len(), 1);
        assert_restarted_after(&cluster, node, 2.0);
        assert_in_load_balancers(&cluster, node);
    }
}

#[test]
fn a_rerun_after_a_kill_waits_for_the_rest_of_the_delay() {
    let cluster = idle_agents(2);
    kill_during_the_delay(&cluster, json!({}));

    cluster.roll(NODE, delay(4)).run().succeeded();

    assert_eq!(labellings(&cluster, NODE).len(), 1);
    assert_restarted_after(&cluster, NODE, 4.0);
    assert_in_load_balancers(&cluster, NODE);
}

#[test]
fn after_a_kill_any_next_run_removes_the_label() {
    let cluster = idle_agents(2);
    for (state, administrators_cordon, ledger_is_lost) in [
        ("rolled", false, false),
        ("rolled", false, true),
        ("rolled", true, true),
        ("released", false, false),
        ("released", true, true),
        ("uncordoned", true, true),
    ] {
        set_cordon(&cluster, NODE, administrators_cordon);
        kill_during_the_delay(&cluster, json!({}));
        if ledger_is_lost {
            cluster.delete("ConfigMap", "kube-system/noderoll");
        }
        if administrators_cordon {
            cluster.run(json!({"state": "healthy"})).succeeded().warns("kept agent-1 from load balancers");
        }

        let next = if state == "rolled" { cluster.roll(NODE, json!({})) } else { cluster.step(state, NODE, json!({})) };
        next.run().succeeded().changed(true);

        assert_in_load_balancers(&cluster, NODE);
        assert_eq!(cluster.is_cordoned(NODE), administrators_cordon && state != "uncordoned", "after {state}");
    }
}

#[test]
fn a_label_whose_answer_was_lost_is_still_the_rolls() {
    let cluster = idle_agents(2);
    cluster.call("proxy.fault", json!({"path": "noderoll-load-balancer", "fault": "lose-reply", "times": 1}));

    cluster.proxied(merged(json!({"state": "prepared", "name": NODE}), delay(1))).run().succeeded();
    cluster.restart_and_restore(NODE, json!({})).run().succeeded();

    assert_restarted_after(&cluster, NODE, 1.0);
    assert_in_load_balancers(&cluster, NODE);
}

#[test]
fn a_label_that_is_not_the_rolls_stays() {
    let cluster = idle_agents(2);
    for value in ["", "false"] {
        set_label(&cluster, NODE, value.into());
        let outcome = cluster.roll(NODE, delay(1)).run().succeeded();
        assert_eq!(outcome["warnings"].to_string().contains("may keep agent-1"), value == "false", "{outcome}");
        assert_eq!(label(&cluster, NODE), value);
    }
    assert_eq!(labellings(&cluster, NODE), [0.0; 0]);

    // The roll's mark outlives its label, and must not claim the next one.
    set_label(&cluster, NODE, Value::Null);
    kill_during_the_delay(&cluster, json!({}));
    set_label(&cluster, NODE, Value::Null);
    set_label(&cluster, NODE, "true".into());
    cluster.run(json!({"state": "released"})).succeeded();
    assert_eq!(label(&cluster, NODE), "true");
    assert_eq!(cluster.get("Node", NODE)["metadata"]["annotations"][MARK], Value::Null);
}

#[test]
fn a_label_that_is_removed_before_the_restart_is_set_again_and_the_delay_starts_anew() {
    let cluster = idle_agents(2);
    cluster.prepare(NODE, delay(2));
    set_label(&cluster, NODE, Value::Null);

    cluster.step("confirmed", NODE, delay(2)).run().succeeded();
    cluster.restart(NODE);

    assert_eq!(labellings(&cluster, NODE).len(), 2);
    assert_restarted_after(&cluster, NODE, 2.0);
}

#[test]
fn check_mode_neither_labels_nor_waits_and_warns_of_the_last_node() {
    let cluster = idle_agents(2);
    cluster.roll(NODE, endless(json!({}))).check_mode().run().succeeded().has("warnings", json!([]));
    set_label(&cluster, "agent-2", "".into());

    cluster.roll(NODE, endless(json!({}))).check_mode().run().succeeded().warns("have no Ready node");

    cluster.assert_nothing_written();
}

#[test]
fn a_delay_that_cannot_be_met_is_refused_and_one_that_is_ignored_gives_a_warning() {
    let cluster = idle_agents(2);
    let options = json!({"load_balancer_delay": "1m", "timeout": 60});
    cluster.step("prepared", NODE, options.clone()).run().code(2).says("longer than load_balancer_delay (60 s)");
    cluster.roll(NODE, merged(options.clone(), json!({"timeout": 90, "stable_for": 30}))).run().code(2).says("(90 s)");
    cluster.assert_nothing_written();

    for state in ["cordoned", "drained"] {
        cluster.step(state, NODE, options.clone()).run().succeeded().warns("ignores load_balancer_delay");
    }
    let without_api = merged(options, json!({"skip_checks": ["api"]}));
    cluster.prepare(NODE, without_api).warns("ignores load_balancer_delay");
    assert_in_load_balancers(&cluster, NODE);
}
