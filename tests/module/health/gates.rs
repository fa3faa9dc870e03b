//! The user's own gates, on a real custom resource.

use super::*;
use crate::roll::{Rolling, idle_agents};

fn volume(name: &str, state: &str, robustness: &str) -> Value {
    let status = json!({"state": state, "robustness": robustness});
    custom("Volume", name, json!({"metadata": {"labels": {"volume": name}}, "status": status}))
}

fn gate(more: Value) -> Value {
    json!({"gates": [merged(json!({"api_version": "example.test/v1", "kind": "Volume"}), more)]})
}

fn robust(more: Value) -> Value {
    gate(merged(json!({"field": ".status.robustness", "equals": "healthy"}), more))
}

fn judge(cluster: &Cluster, gates: Value) -> Outcome {
    cluster.run(healthy(merged(json!({"wait": false}), gates)))
}

#[test]
fn a_field_is_judged_on_the_objects_that_the_gate_picks() {
    let cluster = Cluster::bare();
    define(&cluster, "Volume");
    cluster.apply(json!([
        volume("good", "attached", "healthy"),
        volume("rebuilding", "attached", "degraded"),
        merged(volume("spare", "detached", "unknown"), json!({"metadata": {"namespace": "attic"}})),
    ]));
    let closed = |more| judge(&cluster, robust(more)).column("unhealthy", "name").join(" ");

    assert_eq!(closed(json!({})), "spare rebuilding");
    assert_eq!(closed(json!({"where": {".status.state": "attached"}})), "rebuilding");
    assert_eq!(closed(json!({"namespace": "attic"})), "spare");
    assert_eq!(closed(json!({"selector": "volume!=spare"})), "rebuilding");
    assert_eq!(closed(json!({"equals": ["healthy", "degraded"]})), "spare");
    assert_eq!(closed(json!({"name": "good", "field": ".status.robustnes"})), "good");
    judge(&cluster, robust(json!({"name": "good", "field": "{.status.robustness}"}))).succeeded();
    judge(&cluster, robust(json!({"name": "rebuilding"}))).code(14).says("degraded").says("default/rebuilding");
}

#[test]
fn a_condition_must_have_its_status_and_be_current() {
    let cluster = Cluster::bare();
    define(&cluster, "Volume");
    let conditions = json!([
        {"type": "Ready", "status": "True", "observedGeneration": 2},
        {"type": "Degraded", "status": "False"},
        {"type": "Backed", "status": "False", "reason": "BucketGone", "message": "no such bucket"},
    ]);
    // Without a status subresource, writing the status is the second generation.
    cluster.apply(custom("Volume", "data", json!({"status": {"conditions": conditions}})));
    let with = |condition| judge(&cluster, gate(json!({"condition": condition})));

    with("Ready").succeeded();
    with("Degraded=False").succeeded();
    with("Backed").code(14).says("no such bucket");
    with("Missing=False").code(14).says("no condition Missing");
    cluster.patch("Volume", "data", json!({"spec": {"size": 2}}));
    with("Ready").code(14);
    with("Degraded=False").succeeded();
    cluster.patch("Volume", "data", json!({"status": {"observedGeneration": 2}}));
    with("Degraded=False").code(14).says("older than its latest change");
}

#[test]
fn a_gate_that_sees_nothing_never_passes_unnoticed() {
    let cluster = Cluster::bare();
    define(&cluster, "Volume");
    cluster.apply(volume("spare", "detached", "unknown"));

    judge(&cluster, robust(json!({"kind": "Volum"}))).code(2).says("Volum");
    judge(&cluster, robust(json!({"api_version": "example.test/v2"}))).code(2).says("example.test/v2");
    judge(&cluster, robust(json!({"name": "other"}))).code(14).says("allow_empty");
    judge(&cluster, robust(json!({"name": "other", "allow_empty": true}))).succeeded();
    judge(&cluster, robust(json!({"where": {".status.stat": "attached"}}))).code(14).says(".status.stat");
    judge(&cluster, robust(json!({"where": {".status.state": "Detached"}}))).code(14).says("\"detached\"");
    judge(&cluster, robust(json!({"where": {".status.state": "attached"}, "allow_empty": true}))).succeeded();

    let all_but_volumes = json!([{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    cluster.limited(all_but_volumes, healthy(robust(json!({"allow_empty": true})))).run().code(10).says("volumes");
}

#[test]
fn a_roll_waits_at_the_gate_before_and_after_the_restart() {
    let cluster = idle_agents(2);
    define(&cluster, "Volume");
    let become_ = |robustness| cluster.apply(volume("data", "attached", robustness));
    become_("degraded");
    let mut prepare = cluster.step("prepared", "agent-1", robust(json!({}))).spawn();
    prepare.wait_for_progress("Volume default/data");
    assert_eq!(cluster.writes(), [] as [Value; 0]);
    become_("healthy");
    prepare.finish().succeeded();

    become_("degraded");
    cluster.restart("agent-1");
    let mut restore = cluster.step("restored", "agent-1", robust(json!({}))).spawn();
    restore.wait_for_progress("Volume default/data");
    assert!(!cluster.is_cordoned("agent-1"), "a replica can only be rebuilt on a schedulable node");
    assert_eq!(cluster.claims(), ["agent-1 proved"]);
    restore.signal(SIGTERM);
    restore.finish().code(16);
    let refused = cluster.step("restored", "agent-1", robust(json!({}))).with(json!({"timeout": 5})).run().code(14);
    assert!(!refused.msg().contains("health_exclude"), "no exclusion opens a gate: {}", refused.msg());
    let mut restore = cluster.step("restored", "agent-1", robust(json!({}))).spawn();
    restore.wait_for_progress("Volume default/data");
    become_("healthy");

    restore.finish().succeeded();
    cluster.assert_nothing_left();
}

#[test]
fn skipping_health_opens_no_gate() {
    let cluster = idle_agents(2);
    define(&cluster, "Volume");
    let become_ = |robustness| cluster.apply(volume("data", "attached", robustness));
    let options = merged(robust(json!({})), json!({"skip_checks": ["health"], "wait": false}));
    cluster.workload(json!({"name": "broken", "kind": "Pod", "sim": {"run": "never-ready"}, "wait": false}));
    become_("degraded");
    let refused = cluster.step("prepared", "agent-1", options.clone()).run().code(14);
    assert_eq!(refused.column("unhealthy", "name"), ["data"]);
    become_("healthy");
    cluster.prepare("agent-1", options.clone());

    become_("degraded");
    let mut restore = cluster.restart_and_restore("agent-1", options).spawn();
    restore.wait_for_progress("Volume default/data");
    become_("healthy");
    restore.finish().succeeded();
}
