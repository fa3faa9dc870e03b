//! Batches whose records would not fit into the ledger.

use super::*;

pub const FULL: usize = 110;
const ACCOUNT: &str = "system:serviceaccount:kube-system:noderoll";

/// agent-1 and the first `mates` nodes of the crowd, which have no kubelets and so are not drained.
pub fn batch(mates: usize) -> Value {
    let crowd = (0..mates).map(|number| format!("crowd-node-{number:06}"));
    let batch: Vec<_> = std::iter::once("agent-1".into()).chain(crowd).collect();
    json!({"holder": "run-1", "batch": batch, "nodes": batch, "max_unavailable": batch.len(), "drain": false})
}

pub fn crowded(nodes: usize, pods: usize, more: Value) -> Cluster {
    let cluster = idle_agents(2);
    cluster.call("crowd", merged(json!({"nodes": nodes, "pods": pods, "owners": pods}), more));
    cluster
}

pub fn annexes(cluster: &Cluster) -> Vec<String> {
    cluster.list("ConfigMap", "").iter().map(key).filter(|name| name.contains("noderoll-annex")).collect()
}

/// A pod on agent-1 whose owner will not replace it.
pub fn owned_pod(cluster: &Cluster) {
    let owner =
        json!({"apiVersion": "db.test/v1", "kind": "Database", "name": "orders", "uid": "1", "controller": true});
    let extra = json!({"metadata": {"ownerReferences": [owner]}});
    cluster.workload(json!({"name": "orders-0", "kind": "Pod", "node": "agent-1", "extra": extra}));
}

pub fn lose_owned_pod(cluster: &Cluster) {
    cluster.delete("Pod", "orders-0");
    wait_until("the pod to go", || cluster.get("Pod", "orders-0").is_null());
}

#[test]
#[ignore = "slow"]
fn the_records_of_many_full_nodes_go_to_annexes_and_still_count() {
    let cluster = crowded(60, 60 * FULL, json!({}));
    let kubectl = || cluster.kubectl(text(&cluster.info["kubeconfig"]));
    assert!(kubectl().args(["apply", "-f"]).arg(repository("deploy/rbac.yaml")).output().unwrap().status.success());
    let may_read = ["auth", "can-i", "get", "configmap/noderoll-annex-0", "-n", "kube-system", "--as", ACCOUNT];
    wait_until("the role to apply", || kubectl().args(may_read).output().unwrap().status.success());
    let options = merged(batch(60), json!({"impersonate_user": ACCOUNT}));
    owned_pod(&cluster);

    cluster.module(merged(options.clone(), json!({"state": "planned"}))).run().succeeded();
    cluster.step("prepared", "agent-1", options.clone()).check_mode().run().succeeded();
    assert_eq!(annexes(&cluster), NO_NODES);
    cluster.prepare("agent-1", options.clone());

    assert_eq!([cluster.claims().len(), cluster.cordoned().len()], [61, 61]);
    assert!(cluster.stored_state().to_string().len() < 100_000);
    let plain = cluster.get("ConfigMap", "kube-system/noderoll")["data"]["state.json"].clone();
    assert_eq!(serde_json::from_str::<Value>(text(&plain)).unwrap(), json!({"version": 2, "needs": ["packed"]}));
    lose_owned_pod(&cluster);
    let mut restored = cluster.restart_and_restore("agent-1", options.clone()).spawn();
    restored.wait_for_progress("Database default/orders (NotReplaced)");
    owned_pod(&cluster);
    restored.finish().succeeded();

    cluster.module(merged(options, json!({"state": "released"}))).run().succeeded();
    assert_eq!(annexes(&cluster), NO_NODES);
    cluster.assert_nothing_left();
}

#[test]
fn a_mates_own_call_adds_to_its_record_only_what_is_new() {
    let cluster = crowded(12, 12 * FULL, json!({}));
    let claim_of = |node: &str| cluster.stored_state()["claims"][node].clone();
    let prepare = |node| cluster.step("prepared", node, batch(12)).run().succeeded();
    prepare("crowd-node-000000");
    let reserved = claim_of("crowd-node-000001");
    assert_eq!(items(&reserved["record_in"]).len(), 1);
    owned_pod(&cluster);

    prepare("crowd-node-000001");
    prepare("agent-1");

    let prepared = claim_of("crowd-node-000001");
    assert_eq!([&prepared["record"], &prepared["record_in"]], [&reserved["record"], &reserved["record_in"]]);
    assert!(claim_of("agent-1")["record"].to_string().contains("orders"));
}

#[test]
fn the_workloads_in_an_annex_are_not_stored_again_as_interruptions() {
    let cluster = crowded(12, 12 * FULL, json!({}));

    cluster.step("prepared", "crowd-node-000000", batch(12)).run().succeeded();

    let claim = cluster.stored_state()["claims"]["crowd-node-000000"].clone();
    assert_eq!(items(&claim["record_in"]).len(), 1);
    assert!(claim["interruptions"].is_null() && claim["interruptions_in"].is_null(), "{claim}");
}

#[test]
fn a_batch_whose_annexes_may_not_be_written_is_refused_before_any_change() {
    let cluster = crowded(10, 10 * FULL, json!({}));
    owned_pod(&cluster);
    let mut rules = crate::unnoticed::rules_without(&["configmaps"]);
    rules.as_array_mut().unwrap().extend([
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["noderoll"], "verbs": ["*"]}),
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "get"]}),
    ]);

    for state in [json!({"state": "planned"}), json!({"state": "prepared", "name": "agent-1"})] {
        let outcome = cluster.limited(rules.clone(), merged(batch(10), state)).run();
        outcome.code(10).changed(false).says("noderoll-annex-0").says("cannot update resource \"configmaps\"");
    }

    cluster.assert_nothing_left();
}

#[test]
#[ignore = "slow"]
fn a_batch_tolerates_every_pod_that_was_unhealthy_and_no_other() {
    let cluster = crowded(80, 400, json!({"ready": false}));
    let options = merged(batch(39), json!({"tolerate_existing": true}));
    cluster.prepare("agent-1", options.clone());
    broken_pod(&cluster, "new", "agent-2");

    let mut restored = cluster.restart_and_restore("agent-1", options).spawn();

    restored.wait_for_progress("default/new");
    cluster.simulate("new", "run", "ready");
    restored.finish().succeeded();
}

#[test]
fn a_lost_annex_is_never_read_as_an_empty_record() {
    let cluster = crowded(10, 10 * FULL, json!({}));
    owned_pod(&cluster);
    cluster.prepare("agent-1", batch(10));
    annexes(&cluster).iter().for_each(|name| cluster.delete("ConfigMap", name));
    lose_owned_pod(&cluster);

    cluster.restart_and_restore("agent-1", batch(10)).run().code(15).says("noderoll-annex-").says("state: released");

    assert!(cluster.is_cordoned("agent-1"));
    cluster.module(json!({"state": "released"})).run().succeeded();
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "slow"]
fn the_requests_for_a_batch_are_one_for_each_cordon() {
    let cluster = crowded(100, 100, json!({}));
    cluster.prepare("agent-1", batch(100));
    assert!(cluster.requests(json!({"verb": "get"})).len() < 30);
    assert_eq!(cluster.requests(json!({"verb": "patch", "resource": "nodes", "code": 200})).len(), 101);

    forget_requests(&cluster);
    cluster.prepare("crowd-node-000000", batch(100));
    assert!(cluster.requests(json!({"verb": "get"})).len() < 30);
    assert_eq!(cluster.requests(json!({"verb": "patch"})).len(), 0);
}
