//! A workload's last ready pod stays until another is ready elsewhere.

use super::*;

#[test]
fn every_kind_of_workload_keeps_a_ready_pod_through_a_roll() {
    let cluster = Cluster::agents(2);
    let kinds = [("web", "Deployment"), ("db", "StatefulSet"), ("bare", "ReplicaSet")];
    for (name, kind) in kinds {
        serve(&cluster, name, json!({"kind": kind, "replicas": 3}), slow_start());
    }
    serve(&cluster, "loose", json!({"replicas": 2, "budget": {"maxUnavailable": "100%"}}), slow_start());

    let outcome = cluster.roll(NODE, json!({})).run().succeeded().says("11 pods moved");

    outcome.has("interruptions", json!([])).has("warnings", json!([]));
    each_case(["web", "db", "bare", "loose"], |app| assert!(lowest_ready(&cluster, app) >= 1));
}

#[test]
fn the_pods_of_an_operators_own_kind_are_kept_too() {
    let cluster = crate::drain::quiet_cluster();
    let owner =
        json!([{"apiVersion": "example.test/v1", "kind": "Store", "name": "kv", "uid": "kv", "controller": true}]);
    let pod = |name, node| {
        crate::drain::pod(name, json!({"metadata": {"ownerReferences": owner}, "spec": {"nodeName": node}}))
    };
    cluster.apply(json!([pod("kv-0", "node-a"), pod("kv-1", "node-a")]));

    let mut drain = cluster.module(crate::drain::drain(json!({"keep_available": true}))).spawn();
    drain.wait_for_progress("default/kv-1 is held (LastReadyPod)");
    assert!(cluster.get("Pod", "kv-1")["metadata"]["deletionTimestamp"].is_null());
    cluster.apply(pod("kv-2", "node-b"));
    wait_until("the last pod's eviction", || {
        cluster.get("Pod", "kv-1")["metadata"]["deletionTimestamp"].is_string() || cluster.get("Pod", "kv-1").is_null()
    });

    drain.finish().succeeded().has("interruptions", json!([]));
}

#[test]
fn workloads_drain_side_by_side_while_one_waits() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "slow", json!({"replicas": 2}), json!({"start": 3600}));
    serve(&cluster, "quick", json!({"replicas": 2}), slow_start());

    let mut roll = cluster.roll(NODE, json!({"timeout": 600})).spawn();
    roll.wait_until("all but one pod to go", |_| cluster.pods_on(NODE).len() == 1);
    assert!(cluster.pods_on(NODE)[0].starts_with("default/slow-"));
    roll.wait_for_progress("LastReadyPod");
    assert_eq!(cluster.restarts(), [] as [&str; 0]);
    behave(&cluster, "slow", json!({"start": 0}), true);

    roll.finish().succeeded().has("interruptions", json!([]));
    assert_eq!([lowest_ready(&cluster, "slow"), lowest_ready(&cluster, "quick")], [1, 1]);
}

#[test]
fn the_nodes_of_a_batch_do_not_take_a_workloads_pods_together() {
    let cluster = Cluster::agents(4);
    let spread = json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor", "labelSelector": {"matchLabels": {"app": "web"}},
    }]});
    let pods = cluster.workload(json!({"name": "web", "replicas": 2, "pod_spec": spread}));
    let batch: Vec<_> = pods.iter().map(|pod| text(&pod["spec"]["nodeName"])).collect();
    behave(&cluster, "web", slow_start(), false);
    cluster.call("monitor.track", json!({"selector": "app=web"}));

    let options = json!({"batch": batch, "max_unavailable": 2, "holder": "run"});
    let rolls: Vec<_> = batch.iter().map(|node| cluster.roll(node, options.clone()).spawn()).collect();

    rolls.into_iter().for_each(|roll| drop(roll.finish().succeeded().has("interruptions", json!([]))));
    assert_eq!(lowest_ready(&cluster, "web"), 1);
}

#[test]
fn false_evicts_them_together_and_is_the_default_of_a_plain_drain() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "web", json!({"replicas": 2}), json!({"run": "never-ready"}));

    cluster.step("drained", NODE, json!({})).run().succeeded().has("warnings", json!([]));

    assert_eq!(lowest_ready(&cluster, "web"), 0);
}

#[test]
fn auto_empties_a_node_with_a_warning_where_no_replacement_can_have_a_place() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "big", needs_cpu(&cluster, 2), json!({}));

    // Without a deadline, only seeing that waiting is of no use can end it.
    let outcome = cluster.prepare(NODE, json!({"drain": true, "timeout": 0}));

    assert_eq!(reasons(&outcome["interruptions"]), ["big: NoReplacement"], "{outcome}");
    assert_eq!(outcome["interruptions"][0]["ongoing"], true, "{outcome}");
    outcome.warns("last ready pod of Deployment default/big").warns("Insufficient cpu");
}

#[test]
fn auto_adds_its_wait_to_the_deadline_and_never_gives_up_the_last_pod_for_a_slow_one() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "slow", json!({"replicas": 2}), json!({"start": 3600}));

    let outcome = cluster.step("drained", NODE, json!({"keep_available": "auto", "timeout": 10})).run().code(12);

    assert_eq!(outcome.says("Timed out after 10 s (and 5 s more").column("blockers", "reason"), ["LastReadyPod"]);
    assert_eq!(lowest_ready(&cluster, "slow"), 1);
}

#[test]
fn true_refuses_what_it_can_foresee_before_it_changes_anything() {
    let cluster = Cluster::agents(2);
    let big = serve(&cluster, "big", needs_cpu(&cluster, 2), json!({}));
    let lone = serve(&cluster, "lone", json!({}), json!({}));
    serve(&cluster, "web", json!({"replicas": 2}), json!({}));
    let expected = [&big[1], &lone[0]].map(|pod| format!("{}: Interruption", pod.trim_start_matches("default/")));

    each_case(["planned", "prepared", "drained"], |state| {
        let outcome =
            cluster.step(state, NODE, evicting(json!({"keep_available": true}))).run().code(12).changed(false);
        assert_eq!(blockers(&outcome), expected, "{outcome}");
        outcome.says("Deployment default/big would have no ready pod").says("cpu").mentions("surge: true");
    });

    cluster.assert_nothing_written();
    cluster.delete("Deployment", "big");
    wait_until("its pods to go", || cluster.list("Pod", "app=big").is_empty());
    cluster
        .roll(NODE, json!({"keep_available": true, "drain": true, "surge": true}))
        .run()
        .succeeded()
        .has("interruptions", json!([]));
    assert_eq!([lowest_ready(&cluster, "lone"), lowest_ready(&cluster, "web")], [1, 1]);
}

#[test]
fn true_never_takes_the_last_pod_for_a_reason_that_it_could_not_foresee() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "web", json!({"replicas": 2}), json!({"run": "crash-loop"}));
    let drain = || cluster.step("drained", NODE, json!({"keep_available": true, "timeout": 0})).run().code(12);

    assert_eq!(drain().says("CrashLoopBackOff").column("blockers", "reason"), ["BrokenReplacement"]);

    drain().says("default/web would have no ready pod");
    assert_eq!(lowest_ready(&cluster, "web"), 1);
}

#[test]
fn true_refuses_to_reboot_a_workloads_only_node_without_a_drain() {
    let cluster = Cluster::agents(1);
    serve(&cluster, "web", json!({"replicas": 2}), json!({}));
    let strict = json!({"keep_available": true, "expect_reboot": true});

    each_case(["planned", "prepared"], |state| {
        drop(cluster.step(state, NODE, strict.clone()).run().code(12).says("reboots"))
    });

    cluster.assert_nothing_written();
    cluster.roll(NODE, json!({"keep_available": true})).run().succeeded().has("interruptions", json!([]));
}

#[test]
fn a_word_that_is_no_choice_is_refused() {
    Module::new(json!({"state": "planned", "keep_available": "sometimes"}))
        .run()
        .code(2)
        .says("keep_available")
        .says("auto");
}

#[test]
fn pods_that_tolerate_the_cordon_are_not_counted_on_to_escape_a_reboot() {
    let cluster = Cluster::agents(2);
    let tolerant = json!({"replicas": 2, "pod_spec": {"tolerations": [{"operator": "Exists"}]}});
    serve(&cluster, "web", tolerant, json!({}));

    assert_eq!(plan(&cluster, json!({})).succeeded()["plan"][0]["interruptions"], json!([]));
    let planned = plan(&cluster, json!({"expect_reboot": true})).succeeded().warns("narrow their tolerations");
    assert_eq!(reasons(&planned["plan"][0]["interruptions"]), ["web: Rebooted"]);
    let strict = json!({"keep_available": true, "expect_reboot": true});
    cluster.step("prepared", NODE, strict).run().code(12).changed(false).says("tolerate the cordon");
}

#[test]
fn a_pod_that_still_says_ready_on_a_dead_node_is_not_the_other_ready_pod() {
    let cluster = Cluster::agents(3);
    let apart = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    let pods = cluster.workload(json!({"name": "web", "replicas": 2, "pod_spec": {"affinity": affinity}}));
    let [live, dead] = [0, 1].map(|index| text(&pods[index]["spec"]["nodeName"]));
    cluster.call("node.stop_kubelet", json!({"node": dead}));
    cluster.call("node.heartbeat", json!({"node": dead, "ready": false}));

    let outcome = cluster.step("drained", live, json!({"keep_available": true, "timeout": 5})).run();

    outcome.code(12).has("evicted", json!([])).says("last ready pod");
}
