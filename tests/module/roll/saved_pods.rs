//! In a large cluster, each call of a roll goes on from the pods that the last one saved.

use super::*;

const PODS: usize = 1100;
const HEAD: &str = "kube-system/noderoll-pods";
/// The short watches that read the changes since the pods were saved.
const BACKLOG: &str = r"^/api/v1/pods\?.*timeoutSeconds=3&";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn crowded(pods: usize, nodes: usize) -> Cluster {
    let cluster = idle_agents(2);
    cluster.call("crowd", json!({"nodes": nodes, "pods": pods, "owners": pods / 10}));
    cluster
}

fn saved(cluster: &Cluster) -> Vec<Value> {
    cluster.list("ConfigMap", "").into_iter().filter(|object| key(object).starts_with(HEAD)).collect()
}

/// Runs a call through the proxy, and gives its requests too.
fn observed(cluster: &Cluster, module: Module) -> (Outcome, Vec<Value>) {
    cluster.call("proxy.forget", json!({}));
    (module.run(), items(&cluster.call("proxy.log", json!({}))).into())
}

/// Whole pods come in pages of 500, and their revisions alone in pages of 1,000.
fn lists(requests: &[Value], page_size: u32) -> bool {
    let start = format!("/api/v1/pods?&limit={page_size}");
    requests.iter().map(|it| text(&it["path"])).any(|path| path.starts_with(&start) && !path.contains("fieldSelector"))
}

fn lists_all_pods(requests: &[Value]) -> bool {
    lists(requests, 500)
}

/// Answers the reads of the pods' latest version: etcd's, and that of the cache which serves watches.
fn claim_versions(cluster: &Cluster, of_etcd: Option<&Value>, of_cache: &Value) {
    for (path, version) in [("no-such-pod$", of_etcd), ("no-such-pod&resourceVersion=0", Some(of_cache))] {
        if let Some(version) = version {
            let page = json!({"metadata": {"resourceVersion": version}, "items": []}).to_string();
            cluster.call("proxy.fault", json!({"fault": "page", "path": path, "message": page, "times": 1}));
        }
    }
}

fn bytes(requests: &[Value]) -> u64 {
    requests.iter().map(|request| request["bytes"].as_u64().unwrap()).sum()
}

fn crowd_pod(number: usize) -> String {
    format!("crowd/crowd-pod-{number:06}")
}

fn status(phase: &str, ready: bool, container: Value) -> Value {
    let readiness =
        json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": LONG_AGO});
    let usual = json!({"name": "app", "image": "app", "imageID": "", "ready": ready, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}}});
    json!({"phase": phase, "conditions": [readiness], "containerStatuses": [merged(usual, container)]})
}

fn crashing(message: &str) -> Value {
    let exit =
        json!({"exitCode": 1, "reason": "Error", "message": message, "startedAt": LONG_AGO, "finishedAt": LONG_AGO});
    let state = json!({"running": null, "waiting": {"reason": "CrashLoopBackOff"}});
    status("Running", false, json!({"restartCount": 3, "state": state, "lastState": {"terminated": exit}}))
}

/// Saves the pods as they are now, whatever their health, and leaves no claim.
fn save(cluster: &Cluster) {
    cluster.prepare("agent-1", json!({"holder": "saver", "tolerate_existing": true}));
    cluster.step("released", "agent-1", json!({"holder": "saver"})).run().succeeded();
}

/// What the check before a turn finds. It saves nothing.
fn check(cluster: &Cluster) -> (Outcome, Vec<Value>) {
    observed(cluster, cluster.proxied(json!({"state": "prepared", "name": "agent-2", "wait": false})).check_mode())
}

#[test]
fn a_turn_after_the_first_downloads_a_quarter_of_a_health_check_at_most() {
    let cluster = crowded(3000, 100);
    let roll = json!({"holder": "run-1", "nodes": ["agent-1", "agent-2"]});
    let (healthy, whole) = observed(&cluster, cluster.proxied(json!({"state": "healthy"})));
    healthy.succeeded();
    assert!(lists_all_pods(&whole) && saved(&cluster).is_empty());
    cluster.roll("agent-1", roll.clone()).run().succeeded();
    assert_eq!(saved(&cluster).len(), 2);

    let call = |state| cluster.proxied(merged(roll.clone(), json!({"state": state, "name": "agent-2"})));
    let (prepared, before) = observed(&cluster, call("prepared"));
    prepared.succeeded();
    cluster.restart("agent-2");
    let (restored, after) = observed(&cluster, call("restored"));
    restored.succeeded();

    let turn = [before, after].concat();
    assert!(!lists_all_pods(&turn));
    assert!(4 * bytes(&turn) <= bytes(&whole), "{} and {}", bytes(&turn), bytes(&whole));
    assert_eq!(saved(&cluster), [] as [Value; 0]);
    cluster.assert_nothing_left();
}

#[test]
fn a_slow_delete_of_the_saved_pods_is_waited_for_and_a_refused_one_is_a_warning() {
    let cluster = crowded(PODS, 20);
    let roll_with = |node: &str, fault: Value| {
        let roll = json!({"holder": node, "name": node, "nodes": [node]});
        cluster.proxied(merged(roll.clone(), json!({"state": "prepared"}))).run().succeeded();
        assert_eq!(saved(&cluster).len(), 2);
        cluster.restart(node);
        cluster.call("proxy.heal", json!({}));
        cluster.call("proxy.fault", merged(fault, json!({"method": "DELETE", "path": "noderoll-pods"})));
        cluster.proxied(merged(roll, json!({"state": "restored"}))).run()
    };

    roll_with("agent-1", json!({"fault": "stall", "seconds": 1.5})).succeeded().never_mentions("Saved pods");
    assert_eq!(saved(&cluster), [] as [Value; 0]);

    let refused = roll_with("agent-2", json!({"fault": "status", "code": 400, "message": "kept by a policy"}));
    refused.succeeded().warns("kube-system/noderoll-pods").warns("kept by a policy");
    assert_eq!(saved(&cluster).len(), 2);
}

#[test]
fn a_pod_that_broke_anywhere_during_the_restart_holds_the_node() {
    let cluster = crowded(PODS, 20);
    cluster.prepare("agent-1", json!({}));
    cluster.write_status("Pod", &crowd_pod(700), status("Running", false, json!({})));
    cluster.restart("agent-1");

    let mut restored = cluster.proxied(json!({"state": "restored", "name": "agent-1"})).spawn();

    restored.wait_for_progress(&crowd_pod(700));
    cluster.write_status("Pod", &crowd_pod(700), status("Running", true, json!({})));
    restored.finish().succeeded();
    assert!(!lists_all_pods(items(&cluster.call("proxy.log", json!({})))));
    cluster.module(json!({"state": "released"})).run().succeeded().changed(true);
    assert_eq!(saved(&cluster), [] as [Value; 0]);
}

#[test]
fn pods_that_fill_several_config_maps_pass_a_gateway_that_takes_1_mib() {
    let (cluster, mut dice) = (crowded(PODS, 20), fastrand::Rng::with_seed(1));
    for number in 0..20 {
        let mut noise = || json!((0..63).map(|_| dice.alphanumeric()).collect::<String>());
        let labels: serde_json::Map<_, _> = (0..1000).map(|key| (format!("k{key}"), noise())).collect();
        cluster.patch("Pod", &crowd_pod(number), json!({"metadata": {"labels": labels}}));
    }

    cluster.proxied(json!({"state": "prepared", "name": "agent-1"})).run().succeeded();
    assert_eq!(saved(&cluster).len(), 3);

    cluster.restart("agent-1");
    let (restored, requests) = observed(&cluster, cluster.proxied(json!({"state": "restored", "name": "agent-1"})));
    restored.succeeded();
    assert!(!lists_all_pods(&requests));
}

fn churn(cluster: &Cluster, dice: &mut fastrand::Rng) {
    // Few enough that the same pods are hit again, and that every finding is shown.
    let name = crowd_pod(dice.usize(..16));
    let pod = cluster.get("Pod", &name);
    let remove = || {
        let path = format!("/api/v1/namespaces/{}", name.replace('/', "/pods/"));
        cluster.call("request", json!({"method": "DELETE", "path": path, "body": {"gracePeriodSeconds": 0}}));
    };
    let write = |status| drop(cluster.write_status("Pod", &name, status));
    match dice.u8(..8) {
        _ if pod.is_null() || pod["status"]["phase"] == "Failed" => {
            remove();
            let mut again = cluster.get("Pod", &crowd_pod(PODS - 1));
            let owners = again["metadata"]["ownerReferences"].take();
            again["metadata"] = json!({"namespace": "crowd", "name": &name[6..], "ownerReferences": owners});
            again["status"] = status("Running", dice.bool(), json!({}));
            cluster.apply(json!([again]));
        }
        0 => remove(),
        1 => write(status("Running", false, json!({}))),
        2 => write(crashing("")),
        3 => write(crashing(&format!("panic {}", dice.u16(..)))),
        4 => write(status("Failed", false, json!({}))),
        5 => drop(cluster.patch("Pod", &name, json!({"metadata": {"labels": {"turn": dice.u16(..).to_string()}}}))),
        _ => write(status("Running", true, json!({}))),
    }
}

#[test]
fn going_on_from_saved_pods_and_listing_them_give_the_same_verdicts_under_churn() {
    let (cluster, mut dice) = (crowded(PODS, 20), fastrand::Rng::with_seed(14));
    let mut reasons = std::collections::BTreeSet::new();
    let mut bases = std::collections::BTreeSet::new();
    for round in 0..6 {
        (0..8).for_each(|_| churn(&cluster, &mut dice));
        if round == 3 {
            // So many changes that a new base is written.
            (100..180).for_each(|number| {
                drop(cluster.patch("Pod", &crowd_pod(number), json!({"metadata": {"labels": {"a": "b"}}})))
            });
        }
        save(&cluster);
        bases.insert(cluster.get("ConfigMap", &format!("{HEAD}-0"))["metadata"]["uid"].to_string());
        (0..8).for_each(|_| churn(&cluster, &mut dice));

        if round % 2 == 1 {
            // As a server does whose cache is up to date.
            let last = cluster.patch("Pod", &crowd_pod(99), json!({"metadata": {"labels": {"a": round.to_string()}}}));
            claim_versions(&cluster, Some(&last["metadata"]["resourceVersion"]), &last["metadata"]["resourceVersion"]);
        }
        let (resumed, requests) = check(&cluster);
        assert!(!lists_all_pods(&requests), "round {round}");
        cluster.call("proxy.fault", json!({"fault": "status", "code": 404, "path": "noderoll-pods", "times": 1}));
        let (listed, requests) = check(&cluster);
        assert!(lists_all_pods(&requests), "round {round}");

        for key in ["rc", "msg", "unhealthy", "ignored"] {
            assert_eq!(resumed[key], listed[key], "{key} in round {round}");
        }
        reasons.extend(listed.column("unhealthy", "reason").into_iter().map(String::from));
    }
    assert!(reasons.len() >= 2 && bases.len() == 2, "{reasons:?} {bases:?}");
}

#[test]
fn after_any_doubt_the_pods_are_listed() {
    let cluster = crowded(PODS, 20);
    save(&cluster);
    cluster.write_status("Pod", &crowd_pod(1), status("Running", false, json!({})));
    let finds_it_by_a_list = || {
        let (outcome, requests) = check(&cluster);
        outcome.code(14).mentions("crowd-pod-000001");
        assert!(lists_all_pods(&requests));
    };

    each_case(["expire", "silence", "close", "reset"], |fault| {
        cluster.call("proxy.fault", json!({"fault": fault, "path": BACKLOG, "watch": true}));
        finds_it_by_a_list();
        cluster.call("proxy.heal", json!({}));
    });
    // As after the pods' own etcd was restored.
    claim_versions(&cluster, Some(&json!("2")), &json!("2"));
    finds_it_by_a_list();
    cluster.call("proxy.heal", json!({}));

    let part = format!("{HEAD}-0");
    let mut damaged = text(&cluster.get("ConfigMap", &part)["binaryData"]["pods.gz"]).to_owned();
    damaged.replace_range(4000..4008, "AAAAAAAA");
    cluster.patch("ConfigMap", &part, json!({"binaryData": {"pods.gz": damaged}}));
    finds_it_by_a_list();
    cluster.delete("ConfigMap", &part);
    finds_it_by_a_list();

    save(&cluster);
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("crowd-pod-000001");
    assert!(!lists_all_pods(&requests));
}

#[test]
fn a_watch_cache_that_has_stalled_hides_nothing() {
    let cluster = crowded(PODS, 20);
    let version = |number| cluster.get("Pod", &crowd_pod(number))["metadata"]["resourceVersion"].clone();
    let before = version(1);
    save(&cluster);
    cluster.write_status("Pod", &crowd_pod(1), status("Running", false, json!({})));

    claim_versions(&cluster, None, &before);
    cluster.call("proxy.fault", json!({"fault": "silence", "path": BACKLOG}));
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("crowd-pod-000001");
    assert!(lists(&requests, 1000) && lists_all_pods(&requests));

    // A cache that is as far as etcd needs no second opinion.
    cluster.call("proxy.heal", json!({}));
    claim_versions(&cluster, Some(&version(1)), &version(1));
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("crowd-pod-000001");
    assert!(!lists(&requests, 1000) && !lists_all_pods(&requests));
}

#[test]
fn a_watch_that_reaches_the_revision_of_etcd_needs_no_second_opinion() {
    // So many that the call waits some seconds for its watch.
    let cluster = crowded(20_000, 200);
    save(&cluster);
    let broken = cluster.write_status("Pod", &crowd_pod(1), status("Running", false, json!({})));

    claim_versions(&cluster, Some(&broken["metadata"]["resourceVersion"]), &json!("2"));
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("crowd-pod-000001");
    assert!(!lists(&requests, 1000) && !lists_all_pods(&requests));

    // One that gives nothing needs it, but no list of whole pods.
    cluster.call("proxy.fault", json!({"fault": "silence", "path": BACKLOG, "times": 1}));
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("crowd-pod-000001");
    assert!(lists(&requests, 1000) && !lists_all_pods(&requests));
}

#[test]
fn a_replica_that_was_lost_among_saved_pods_is_waited_for() {
    let cluster = crowded(PODS, 20);
    let mut moved = cluster.get("Pod", &crowd_pod(500));
    moved["metadata"] =
        json!({"namespace": "crowd", "name": "moved", "ownerReferences": moved["metadata"]["ownerReferences"]});
    moved["spec"]["nodeName"] = "agent-1".into();
    cluster.apply(json!([moved]));
    cluster.prepare("agent-2", json!({"holder": "saver"}));
    cluster.step("released", "agent-2", json!({"holder": "saver"})).run().succeeded();

    cluster.proxied(json!({"state": "prepared", "name": "agent-1"})).run().succeeded();
    cluster.restart("agent-1");
    let mut restored = cluster.proxied(json!({"state": "restored", "name": "agent-1"})).spawn();

    restored.wait_for_progress("NotReplaced");
    moved["spec"]["nodeName"] = "crowd-node-000001".into();
    cluster.apply(json!([moved]));
    restored.finish().succeeded();
    assert!(!lists_all_pods(items(&cluster.call("proxy.log", json!({})))));
}

#[test]
fn saved_pods_that_a_backup_tool_has_copied_are_not_used() {
    let cluster = crowded(PODS, 20);
    save(&cluster);
    let mut copy = cluster.get("ConfigMap", HEAD);
    cluster.delete("ConfigMap", HEAD);
    copy["metadata"] = json!({"namespace": "kube-system", "name": "noderoll-pods"});
    cluster.apply(json!([copy]));

    assert!(lists_all_pods(&check(&cluster).1));
    save(&cluster);
    assert!(!lists_all_pods(&check(&cluster).1));
}

#[test]
fn what_a_pod_may_keep_secret_is_not_saved() {
    let cluster = crowded(PODS, 20);
    cluster.write_status("Pod", &crowd_pod(1), crashing("password hunter2-of-the-log"));
    let waiting = json!({"reason": "RunContainerError", "message": "exec: mysql -phunter2: not found"});
    let cannot_start = status("Running", false, json!({"state": {"running": null, "waiting": waiting}}));
    cluster.write_status("Pod", &crowd_pod(3), cannot_start);
    cluster.patch("Pod", &crowd_pod(2), json!({"metadata": {"annotations": {"token": "hunter2-of-an-annotation"}}}));
    save(&cluster);

    let part = cluster.unpack(text(&cluster.get("ConfigMap", &format!("{HEAD}-0"))["binaryData"]["pods.gz"]));
    let content = String::from_utf8_lossy(&part);
    assert!(
        content.contains("crowd-pod-000002") && !content.contains("hunter2") && !content.contains("value-of-setting")
    );
    let (outcome, requests) = check(&cluster);
    outcome.code(14).mentions("hunter2-of-the-log");
    assert!(!lists_all_pods(&requests));
}

#[test]
fn a_small_cluster_and_a_rehearsal_save_nothing() {
    let cluster = crowded(900, 20);
    cluster.prepare("agent-1", json!({}));
    assert_eq!(saved(&cluster), [] as [Value; 0]);
    drop(cluster);

    let cluster = crowded(PODS, 20);
    cluster.step("prepared", "agent-1", json!({})).check_mode().run().succeeded();
    assert_eq!(saved(&cluster), [] as [Value; 0]);
}
