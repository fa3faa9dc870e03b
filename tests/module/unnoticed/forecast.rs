//! The plan names the pods that have nowhere to go, and what follows from that.

use super::*;

fn apart(app: &str) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn replicas_that_fit_nowhere_are_named_with_the_resource_and_the_roll_measures_it() {
    let cluster = Cluster::agents(2);
    let pods = serve(&cluster, "big", needs_cpu(&cluster, 3), json!({}));

    let planned = plan(&cluster, evicting(json!({}))).succeeded().warns(&pods[0]).warns("(cpu)").warns("Make room");

    let expected: Vec<_> = pods.iter().map(|pod| format!("{}: cpu", pod.trim_start_matches("default/"))).collect();
    assert_eq!(reasons(&planned["plan"][0]["unplaced"]), expected);
    assert_eq!(reasons(&planned["plan"][0]["interruptions"]), ["big: NoReplacement"]);
    let outcome =
        cluster.roll(NODE, evicting(json!({}))).run().succeeded().says("Without a ready pod: Deployment default/big");
    assert_eq!(reasons(&outcome["interruptions"]), ["big: NoReplacement"]);
}

#[test]
fn a_tied_pod_waits_for_its_node_and_a_budget_that_cannot_spare_it_never_opens() {
    let cluster = Cluster::agents(2);
    let dns = json!({"name": "dns", "replicas": 2, "pod_spec": apart("dns"), "budget": {"maxUnavailable": 1}});
    cluster.workload(dns);
    let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": NODE}});
    cluster.workload(json!({"name": "db", "replicas": 2, "pod_spec": pinned, "budget": {"maxUnavailable": 1}}));

    let outcome = plan(&cluster, evicting(json!({})))
        .succeeded()
        .warns("will wait for agent-1 to return, tied to that node (anti-affinity)");

    assert_eq!(outcome["plan"][0]["interruptions"], json!([]));
    outcome.warns("Budget default/db will never open").warns("(selector)").never_mentions("Budget default/dns");
}

#[test]
fn a_pod_that_waited_for_its_node_serves_again_in_the_next_turn() {
    let cluster = Cluster::agents(2);
    cluster.workload(json!({"name": "dns", "replicas": 2, "pod_spec": apart("dns")}));

    let outcome = cluster.run(json!({"state": "planned", "drain": true, "keep_available": true})).succeeded();

    for entry in items(&outcome["plan"]) {
        assert_eq!((items(&entry["unplaced"]).len(), &entry["interruptions"]), (1, &json!([])), "{outcome}");
    }
    cluster
        .roll(NODE, json!({"drain": true, "keep_available": true}))
        .run()
        .succeeded()
        .has("interruptions", json!([]));
}

#[test]
fn a_surge_that_the_scheduler_refuses_for_an_unforeseen_reason_falls_back() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "web", json!({}), json!({"start": 3600}));
    cluster.call("proxy.fault", json!({"fault": "hold", "method": "PATCH", "path": "/deployments/web"}));
    let mut drain = cluster.proxied(json!({"state": "drained", "name": NODE, "surge": true, "timeout": 0})).spawn();
    drain.wait_until("the surge", |_| cluster.call("proxy.held", json!({})) == 1);

    close_to_the_scheduler(&cluster, "agent-2");
    cluster.call("proxy.let_go", json!({}));

    drain.finish().succeeded().warns("evicted instead of surged: no other node suits its replacement");
}

#[test]
fn surge_is_not_offered_where_it_would_be_refused() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "web", json!({"extra": {"spec": {"strategy": {"type": "Recreate"}}}}), json!({}));

    let planned = plan(&cluster, json!({"drain": true})).succeeded();

    let hint = "To avoid it, add a replica, since surge cannot help while its Deployment has the Recreate strategy.";
    assert_eq!(planned["plan"][0]["interruptions"][0]["hint"], hint);
}
