//! The plan, the size of a batch, `drain: auto` and surge, where pods lack a place.

use super::scenario::{HOST, bound_volume, mounts, reached_from};
use crate::common::*;
use crate::drain::{evictions, pod};
use crate::roll::{Rolling, give_to_an_operator};

/// A simulated node has 64 of cpu.
fn needs_cpu(cpu: u32) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu.to_string()}}}]})
}

fn away_from(app: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn still_agents(count: usize) -> Cluster {
    Cluster::new(json!({"agents": count, "controllers": false, "kubelets": false}))
}

fn add_pod(cluster: &Cluster, name: &str, node: &str, spec: Value) {
    cluster.apply(pod(name, json!({"spec": merged(spec, json!({"nodeName": node}))})));
}

fn plan(cluster: &Cluster, more: Value) -> Outcome {
    cluster.run(merged(json!({"state": "planned"}), more)).succeeded()
}

/// `name reason` of each pod that the first turn leaves without a place.
fn unplaced(outcome: &Outcome) -> Vec<String> {
    let pods = items(&outcome["plan"][0]["unplaced"]).iter();
    pods.map(|pod| format!("{} {}", text(&pod["name"]), text(&pod["reason"]))).collect()
}

#[test]
fn a_batch_is_no_larger_than_the_room_that_is_left() {
    let cluster = still_agents(4);
    (1..=4).for_each(|n| add_pod(&cluster, &format!("web-{n}"), &format!("agent-{n}"), needs_cpu(30)));

    let outcome = plan(&cluster, json!({"max_unavailable": 3, "drain": true}));

    assert!(items(&outcome["plan"]).iter().all(|entry| entry["unplaced"] == json!([])), "{outcome}");
    outcome.has("batches", json!([["agent-1", "agent-2"], ["agent-3", "agent-4"]]));
    plan(&cluster, json!({"max_unavailable": 3, "drain": false}))
        .has("batches", json!([["agent-1", "agent-2", "agent-3"], ["agent-4"]]));
}

#[test]
fn a_batch_heeds_anti_affinity_but_not_a_pod_that_has_no_place_anyway() {
    let cluster = still_agents(4);
    let first_batch = || plan(&cluster, json!({"max_unavailable": 2}))["batches"][0].clone();
    add_pod(&cluster, "local", "agent-2", json!({"nodeSelector": {HOST: "agent-2"}}));
    assert_eq!(first_batch(), json!(["agent-1", "agent-2"]));

    (1..=3).for_each(|n| add_pod(&cluster, &format!("db-{n}"), &format!("agent-{n}"), away_from("db")));

    assert_eq!(first_batch(), json!(["agent-1"]));
}

#[test]
fn auto_drains_pods_that_will_wait_for_their_node_but_not_where_taints_close_the_others() {
    let cluster = still_agents(2);
    cluster.apply(bound_volume("default", "disk", reached_from(HOST, "agent-1")).into());
    add_pod(&cluster, "db", "agent-1", json!({"volumes": mounts("disk")}));
    add_pod(&cluster, "large", "agent-1", needs_cpu(40));
    add_pod(&cluster, "filler", "agent-2", needs_cpu(40));

    let outcome =
        plan(&cluster, json!({"expect_reboot": true})).warns("default/db will wait for agent-1").warns("has 24 free");

    assert_eq!(unplaced(&outcome), ["db volume", "large cpu"]);
    assert_eq!(outcome["plan"][0]["drain"], true);
    cluster.patch("Node", "agent-2", json!({"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}));
    let outcome = plan(&cluster, json!({"expect_reboot": true})).warns("agent-1 will not be drained: no other node");
    assert_eq!(outcome["plan"][0]["drain"], false);
    assert_eq!(unplaced(&plan(&cluster, json!({"drain": true}))), ["db volume", "large taint"]);
}

#[test]
fn a_lack_of_room_neither_fails_a_roll_nor_lifts_a_budget() {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "filler", "node": "agent-2", "pod_spec": needs_cpu(40)}));
    let web = json!({"name": "web", "node": "agent-1", "pod_spec": needs_cpu(40), "budget": {"minAvailable": 1}});
    let web = key(&cluster.workload(web)[0]);
    let emptying = json!({"drain": true});
    cluster.step("planned", "agent-1", emptying.clone()).run().code(12).says("budget default/web can never open");
    give_to_an_operator(&cluster, "web");

    let mut roll = cluster.roll("agent-1", emptying).spawn();

    roll.wait_for_progress("budget default/web allows 0");
    assert_eq!((cluster.restarts(), cluster.pods_on("agent-1")), (vec![], vec![web.clone()]));
    cluster.patch("PodDisruptionBudget", "web", json!({"spec": {"minAvailable": 0}}));
    roll.finish().succeeded().has("evicted", json!([web]));
}

#[test]
fn a_surge_falls_back_at_once_where_no_other_node_suits_the_new_pod() {
    let cluster = Cluster::agents(2);
    let port =
        json!({"containers": [{"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    cluster.workload(json!({"name": "filler", "kind": "Pod", "node": "agent-2", "pod_spec": needs_cpu(50)}));
    cluster.workload(json!({"name": "ingress", "kind": "Pod", "node": "agent-2", "pod_spec": port}));
    let cases = [
        ("large", needs_cpu(20), Some("(cpu:")),
        ("shy", away_from("filler"), Some("(anti-affinity:")),
        ("listening", port, Some("(host port:")),
        ("small", needs_cpu(1), None),
    ];
    let pods = cases.each_ref().map(|(name, spec, _)| {
        let extra = json!({"spec": {"template": {"spec": spec}}});
        key(&cluster.workload(json!({"name": name, "node": "agent-1", "extra": extra}))[0])
    });

    let outcome = cluster.run(json!({"state": "drained", "name": "agent-1", "surge": true})).succeeded();

    each_case(cases.iter().zip(pods), |((name, _, rule), pod)| {
        let warning = items(&outcome["warnings"]).iter().map(text).find(|warning| warning.contains(pod));
        assert_eq!(warning.is_some(), rule.is_some(), "{outcome}");
        assert!(warning.unwrap_or_default().contains(rule.unwrap_or_default()), "{outcome}");
        assert_eq!(evictions(&cluster, json!({"name": pod.strip_prefix("default/")})).is_empty(), rule.is_none());
        assert_eq!(cluster.requests(json!({"verb": "patch", "name": name})).is_empty(), rule.is_some());
    });
}

#[test]
fn volumes_that_may_not_be_read_stop_a_roll() {
    let cluster = still_agents(2);
    cluster.apply(bound_volume("default", "disk", reached_from(HOST, "agent-1")).into());
    add_pod(&cluster, "db", "agent-1", json!({"volumes": mounts("disk")}));

    each_case(["planned", "prepared"], |state| {
        let rules = crate::unnoticed::rules_without(&["persistentvolumes"]);
        let outcome = cluster.limited(rules, json!({"state": state, "name": "agent-1"})).run();
        outcome.code(10).changed(false).says("cannot list resource \"persistentvolumes\"");
    });

    cluster.assert_nothing_written();
}
