//! The plan and the real scheduler judge the same pod on random clusters. `NODEROLL_CLUSTERS=1-200` picks the seeds.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::scenario::{self, HOME, RULES, Scenario};
use crate::common::*;

const MARKER: &str = "marker";

/// By default each rule has two turns.
fn seeds() -> RangeInclusive<u64> {
    let range = std::env::var("NODEROLL_CLUSTERS").unwrap_or("1-200".into());
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    let number = |text: &str| text.parse().expect("NODEROLL_CLUSTERS is a number or a range, such as 1-200");
    number(first)..=number(last)
}

fn fit_to_version(cluster: &Cluster, scenario: &mut Scenario) {
    // The node controller itself evicts for NoExecute, and would remove the pods that are compared.
    if !cluster.is_at_least(29) {
        let taints = scenario.nodes.iter_mut().filter_map(|node| node.pointer_mut("/spec/taints")?.as_array_mut());
        taints.flatten().filter(|it| it["effect"] == "NoExecute").for_each(|it| it["effect"] = "NoSchedule".into());
    }
    // The two differences that docs/reference/pods.md names.
    let spread = scenario.pod.pointer_mut("/spec/topologySpreadConstraints/0/labelSelector");
    if let Some(selector) = spread.filter(|selector| **selector == json!({}) && !cluster.is_at_least(27)) {
        *selector = json!({"matchLabels": {"app": "web"}});
    }
    if let Some(ports) = scenario.pod.pointer_mut("/spec/initContainers/0/ports").filter(|_| !cluster.is_at_least(34)) {
        *ports = Value::Null;
    }
}

#[track_caller]
fn send(cluster: &Cluster, method: &str, path: &str, body: &Value) {
    let answer = cluster.call("request", json!({"method": method, "path": format!("/api/v1/{path}"), "body": body}));
    assert!(answer["code"].as_u64().unwrap() < 300, "{method} {path} {body}: {answer}");
}

fn create_pod(cluster: &Cluster, pod: &Value) {
    send(cluster, "POST", &format!("namespaces/{}/pods", text(&pod["metadata"]["namespace"])), pod);
}

fn delete(cluster: &Cluster, path: &str) {
    send(cluster, "DELETE", path, &json!({"apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0}));
}

/// The scheduler watches each kind of object apart. A pod that needs the last one written of each kind is bound only
/// when it has seen them all. Its node is cordoned, and has none of the labels that scenarios use.
fn wait_for_scheduler_to_catch_up(cluster: &Cluster, seed: u64) {
    let labels = json!({MARKER: seed.to_string()});
    let mut node = scenario::node(MARKER, labels.clone());
    scenario::cordon(&mut node);
    send(cluster, "POST", "nodes", &node);
    let last = scenario::pod(MARKER, "last", labels.clone());
    create_pod(cluster, &merged(last, json!({"spec": {"nodeName": MARKER}})));
    let near = json!({
        "labelSelector": {"matchLabels": labels},
        "namespaceSelector": {"matchLabels": {"team": MARKER}},
        "topologyKey": MARKER,
    });
    let spec = json!({
        "nodeSelector": labels,
        "tolerations": [{"operator": "Exists"}],
        "volumes": scenario::mounts(MARKER),
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}},
    });
    let follower = merged(scenario::pod(MARKER, "follower", json!({})), json!({"spec": spec}));
    create_pod(cluster, &follower);
    wait_until("the scheduler to catch up", || {
        let pod = cluster.get("Pod", &key(&follower));
        // The scheduler retries a refused pod only on an event that it takes for helpful, or after five minutes.
        if pod["status"]["conditions"][0]["reason"] == "Unschedulable" {
            delete(cluster, "namespaces/marker/pods/follower");
            create_pod(cluster, &follower);
        }
        pod["spec"]["nodeName"].is_string()
    });
}

/// The scheduler's message, if it finds no node for the pod while `HOME` is cordoned.
fn ask_scheduler(cluster: &Cluster, scenario: &Scenario, seed: u64) -> Option<String> {
    let mut nodes = scenario.nodes.clone();
    scenario::cordon(&mut nodes[0]);
    nodes.iter().for_each(|node| send(cluster, "POST", "nodes", node));
    scenario.others.iter().for_each(|pod| create_pod(cluster, pod));
    wait_for_scheduler_to_catch_up(cluster, seed);
    create_pod(cluster, &scenario.pod);
    let refusal = wait_for("the scheduler's verdict", || {
        let pod = cluster.get("Pod", &key(&scenario.pod));
        let scheduled = &pod["status"]["conditions"][0];
        let refusal = (scheduled["reason"] == "Unschedulable").then(|| text(&scheduled["message"]).to_owned());
        (refusal.is_some() || pod["spec"]["nodeName"].is_string()).then_some(refusal)
    });
    for path in ["namespaces/shop/pods/leaving", "namespaces/marker/pods", "nodes/marker"] {
        delete(cluster, path);
    }
    refusal
}

/// The plan's reason, if it finds no node for the pod, which now runs on an uncordoned `HOME`.
fn ask_plan(cluster: &Cluster, scenario: &Scenario) -> Option<String> {
    let spec = json!({"unschedulable": false, "taints": scenario.nodes[0]["spec"]["taints"]});
    cluster.patch("Node", HOME, json!({"spec": spec}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    let running =
        json!({"metadata": {"labels": {"leaves": "yes"}, "ownerReferences": [owner]}, "spec": {"nodeName": HOME}});
    create_pod(cluster, &merged(scenario.pod.clone(), running));
    let args = json!({"state": "planned", "name": HOME, "drain": true, "pod_selectors": ["leaves"]});
    let outcome = cluster.run(args).succeeded();
    assert_eq!(outcome["plan"][0]["pods"], json!([key(&scenario.pod)]), "{outcome}");
    items(&outcome["plan"][0]["unplaced"]).first().map(|pod| text(&pod["reason"]).to_owned())
}

#[test]
#[ignore = "slow"]
fn the_plan_agrees_with_the_real_scheduler() {
    let cluster = Cluster::lean(json!({"kubelets": false, "node_grace": 3600}));
    cluster.apply(scenario::fixtures().into());
    cluster.apply(scenario::namespace(MARKER, MARKER));
    cluster.apply(scenario::bound_volume(MARKER, MARKER, json!({})).into());
    // For each rule: how often a pod that has it was placed, and how often both named it as the reason.
    let mut tally: BTreeMap<_, _> = RULES.iter().map(|rule| (rule.name, [0, 0])).collect();
    let (mut placed, mut refused, mut same_reason, mut differences) = (0, 0, 0, Vec::new());

    for seed in seeds() {
        let mut scenario = Scenario::draw(seed);
        fit_to_version(&cluster, &mut scenario);
        match (ask_scheduler(&cluster, &scenario, seed), ask_plan(&cluster, &scenario)) {
            (None, None) => {
                placed += 1;
                scenario.rules.iter().for_each(|rule| tally.get_mut(rule).unwrap()[0] += 1);
            }
            (Some(message), Some(reason)) => {
                refused += 1;
                let named = || RULES.iter().filter(|rule| rule.reason == reason && scenario.rules.contains(&rule.name));
                match named().find(|rule| rule.refusals.iter().any(|words| message.contains(words))) {
                    Some(rule) => {
                        same_reason += 1;
                        tally.get_mut(rule.name).unwrap()[1] += 1;
                    }
                    // Each names only the first of several rules that a node breaks, and their orders differ.
                    None if scenario.rules.len() > 1 && named().next().is_some() => {}
                    None => {
                        differences.push(format!("seed {seed}: the plan says {reason}, and the scheduler {message}"))
                    }
                }
            }
            (scheduler, plan) => differences.push(format!(
                "seed {seed} {:?}: the scheduler refuses for {scheduler:?}, and the plan for {plan:?}",
                scenario.rules
            )),
        }
        for path in ["namespaces/shop/pods", "namespaces/bank/pods", "nodes"] {
            delete(&cluster, path);
        }
    }

    println!("Both place {placed} pods, and refuse {refused}, of which {same_reason} for the same reason.");
    tally.iter().for_each(|(rule, [placed, refused])| println!("{rule}: {placed} placed, {refused} refused"));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let clusters = seeds().count();
    assert!(clusters < 30 || placed.min(refused) >= clusters / 7, "one verdict is rare");
    // Without sidecars, fewer pods lack room, so it takes more clusters to try each rule.
    if clusters >= if cluster.is_at_least(29) { 200 } else { 400 } {
        assert!(placed.min(refused) >= 60, "one verdict is rare");
        assert!(tally.values().flatten().all(|count| *count >= 3), "a rule is hardly tried");
    }
}
