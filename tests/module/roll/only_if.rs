//! A node is restarted, or rebooted, only where that is needed.

use super::*;

#[test]
fn any_one_reason_suffices_and_the_plan_shows_them() {
    let cluster = idle_agents(3);
    let reasons = json!({"agent-1": ["certificates"], "agent-2": ["reboot_required", "config"], "agent-3": []});
    let job = json!({"only_if": ["config", "version"], "expect_version": cluster.info["version"], "reasons": reasons});

    let plan = cluster.run(merged(json!({"state": "planned"}), job.clone())).succeeded();

    assert_eq!(plan.column("plan", "action"), ["unneeded", "roll", "unneeded"]);
    assert_eq!(plan["plan"][0]["reasons"], json!(["certificates"]));
    plan.has("batches", json!([["agent-2"]])).says("as of now");
    cluster.prepare("agent-1", job.clone()).changed(false).has("restart_needed", false).has("passed_over", "unneeded");
    cluster.step("restored", "agent-1", job).run().succeeded().changed(false);
    cluster.assert_nothing_written();
}

#[test]
fn a_roll_ends_without_the_nodes_that_need_nothing_and_a_new_change_outranks_its_record() {
    let cluster = idle_agents(3);
    let job = json!({"state": "rolled", "only_if": ["config"], "kubeconfig": cluster.info["kubeconfig"]});
    let job = merged(
        job,
        json!({"nodes": ["agent-1", "agent-2", "agent-3"], "carry": {"turn": {"passed_over": ["agent-2"]}}}),
    );
    let roll = |node| cluster.on_host(node, job.clone()).run().succeeded();
    let change = |node| cluster.call("node.change_config", json!({"node": node}));
    change("agent-1");
    change("agent-3");

    roll("agent-1");
    roll("agent-1").has("passed_over", "unneeded");
    change("agent-1");
    roll("agent-1");
    roll("agent-2").has("passed_over", "unneeded");
    roll("agent-3");

    assert_eq!(cluster.restarts(), ["agent-1", "agent-1", "agent-3"]);
    cluster.assert_nothing_left();
}

#[test]
fn a_node_that_a_roll_left_out_is_finished_without_any_reason() {
    let cluster = idle_agents(2);
    let job = json!({"only_if": ["certificates"], "reasons": {"agent-1": [], "agent-2": []}});
    fail_restart(&cluster, "agent-1", json!({}));

    let plan = cluster.run(merged(json!({"state": "planned"}), job.clone())).succeeded();

    assert_eq!(plan.column("plan", "action"), ["resume", "unneeded"]);
    cluster.delete("ConfigMap", "kube-system/noderoll");
    cluster.roll("agent-1", job).run().succeeded().has("restart_needed", true);
    cluster.assert_nothing_left();
}

#[test]
fn a_reboot_that_was_found_to_be_needed_stays_owed() {
    let cluster = idle_agents(2);
    let run = |holder: &str| json!({"holder": holder, "expect_reboot": "auto"});
    cluster.prepare("agent-1", run("first")).has("owed", json!([]));
    cluster.step("confirmed", "agent-1", run("first")).with(json!({"expect_reboot": true})).run().succeeded();
    cluster.restart("agent-1");
    timed_out("new boot ID", || cluster.step("restored", "agent-1", run("first"))).code(13);

    cluster.step("prepared", "agent-1", json!({"holder": "plain"})).run().code(15).says("still needs a reboot");
    cluster.prepare("agent-1", run("second")).has("owed", json!(["reboot"]));
    cluster.call("node.restart", json!({"node": "agent-1", "reboot": true}));
    cluster.step("restored", "agent-1", run("second")).run().succeeded();

    cluster.prepare("agent-2", run("second"));
    cluster.restart_and_restore("agent-2", run("second")).run().succeeded();
    cluster.assert_nothing_left();
}

#[test]
fn a_reason_that_only_the_host_knows_must_be_given() {
    let cluster = idle_agents(1);
    for state in ["prepared", "planned"] {
        cluster.step(state, "agent-1", json!({"only_if": ["config"]})).run().code(2).says("state: inspected");
    }
    cluster.assert_nothing_written();
}
