//! A pod that has nowhere to go, or that would take another's place.

use super::*;

#[test]
fn pods_stay_where_the_only_other_node_runs_windows() {
    let on = |name, system| json!({"name": name, "labels": {"kubernetes.io/os": system}});
    let cluster = Cluster::new(json!({"nodes": [on(NODE, "linux"), on("windows", "windows")]}));
    let for_linux = json!({"replicas": 2, "pod_spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}});
    serve(&cluster, "coredns", for_linux, json!({}));

    let outcome = cluster.roll(NODE, json!({})).run().succeeded().mentions("nodeSelector");

    assert_eq!(why(&outcome["stayed"]), ["Deployment coredns: NoPlace"; 2]);
    assert_eq!((asked_to_leave(&cluster), lowest_ready(&cluster, "coredns")), (vec![], 2));
}

#[test]
fn the_rest_of_a_workload_stays_when_the_scheduler_knows_better_than_the_plan() {
    let cluster = Cluster::agents(2);
    serve(&cluster, "web", json!({"replicas": 3}), json!({}));
    serve(&cluster, "api", json!({"replicas": 3, "budget": {"maxUnavailable": 1}}), json!({}));
    cluster.call("proxy.fault", json!({"fault": "hold", "method": "POST", "path": "/eviction"}));
    let mut call = cluster.proxied(json!({"state": "prepared", "name": NODE, "timeout": 0})).spawn();
    call.wait_until("the evictions", |_| cluster.call("proxy.held", json!({})).as_u64() >= Some(2));

    crate::unnoticed::close_to_the_scheduler(&cluster, "agent-2");
    cluster.call("proxy.let_go", json!({}));

    let outcome = call.finish().succeeded().says("2 pods moved, 4 stayed");
    assert_eq!(why(&outcome["stayed"])[1..3], ["Deployment api: Budget", "Deployment web: Floor"]);
    assert_eq!(["web", "api"].map(|app| lowest_ready(&cluster, app)), [2, 2]);
}

/// Two nodes with room for one such pod each: `NODE` has one of high priority, and the other has `victim`.
fn crowded(victim: Value) -> Cluster {
    let cluster = Cluster::agents(2);
    for node in [NODE, "agent-2"] {
        cluster.write_status("Node", node, json!({"allocatable": {"cpu": "1"}}));
    }
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000});
    cluster.apply(class);
    let sized = |options: Value| {
        let mut options = merged(json!({"pod_spec": {"containers": [{"name": "app", "image": "app"}]}}), options);
        options["pod_spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "600m"}});
        options
    };
    cluster.workload(merged(sized(victim), json!({"name": "victim", "node": "agent-2"})));
    let important =
        json!({"kind": "Job", "extra": {"spec": {"backoffLimit": 6}}, "pod_spec": {"priorityClassName": "high"}});
    serve(&cluster, "important", sized(important), json!({}));
    cluster
}

#[test]
fn a_preemption_is_avoided_or_foreseen() {
    let cluster = crowded(json!({}));

    let planned = plan(&cluster, emptying()).succeeded().warns("will preempt default/victim-");
    assert_eq!(crate::unnoticed::reasons(&planned["plan"][0]["interruptions"]), ["victim: Preempted"]);
    let outcome = cluster.roll(NODE, json!({"force": true})).run().succeeded().has("interruptions", json!([]));

    assert_eq!(why(&outcome["stayed"]), ["Job important: Preempts"]);
}

#[test]
fn a_preemption_that_would_lose_data_needs_consent() {
    let cluster = crowded(with_empty_dir_at("/data"));

    let refused = plan(&cluster, emptying()).code(12).says("the emptyDir's data of default/victim-");

    assert_eq!(why(&refused["blockers"]), ["Job important: Preempts"]);
    let planned = plan(&cluster, merged(emptying(), refused["consent"].clone())).succeeded();
    assert_eq!(planned["plan"][0]["deleted_data"][0]["workload"], "Deployment default/victim");
}
