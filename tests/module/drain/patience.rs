//! Waves, pods that are left to finish, and volumes that have to detach.

use super::*;

fn asked(cluster: &Cluster) -> Vec<String> {
    evictions(cluster, json!({})).iter().map(|request| text(&request["name"]).to_owned()).collect()
}

#[test]
fn each_wave_starts_when_the_one_before_is_gone() {
    let cluster = quiet_cluster();
    cluster.apply(json!([pod("csi", json!({})), pod("engine", never_stops()), pod("web", never_stops())]));
    let waves = drain(json!({"evict_last": ["app in (engine, replica)", "app=nothing", "app=csi"]}));

    let outcome = run_into_deadline(&["Terminating", "EarlierWave"], || cluster.module(waves.clone())).code(12);
    assert_eq!(blockers(&outcome), ["csi: EarlierWave", "engine: EarlierWave", "web: Terminating"]);
    assert!(asked(&cluster).iter().all(|name| name == "web"));

    let mut running = cluster.module(waves).spawn();
    cluster.simulate("web", "stop", "0");
    running
        .wait_until("the second wave", |_| cluster.get("Pod", "engine")["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(evictions(&cluster, json!({"name": "csi"})), NOTHING);
    cluster.simulate("engine", "stop", "0");
    running.finish().succeeded();
    assert!(cluster.pods_on(NODE).is_empty());
}

#[test]
fn chosen_pods_are_left_to_finish() {
    let cluster = quiet_cluster();
    let of_job = |name| json!({"metadata": {"ownerReferences": owner("batch/v1", "Job", name)}});
    cluster.apply(json!([
        pod("helm", merged(of_job("helm-install-canal"), with_empty_dir())),
        pod("other", of_job("my-helm-install-copy")),
        pod("render", unmanaged()),
    ]));
    let patient = drain(json!({"let_finish": ["app=render"], "let_finish_jobs": ["helm-install-*"]}));

    cluster.module(patient.clone()).check_mode().run().succeeded().has("evicted", json!(["default/other"]));
    let mut running = cluster.module(patient.clone()).spawn();
    running.wait_for_progress("2 of 3 pods left");
    running.signal(SIGTERM);
    let outcome = running.finish().says("let_finish");
    assert_eq!(blockers(&outcome), ["helm: StillRunning", "render: StillRunning"]);

    let mut running = cluster.module(patient).spawn();
    running.wait_for_progress("2 of 2 pods left");
    cluster.write_status("Pod", "helm", json!({"phase": "Succeeded"}));
    running.wait_for_progress("1 of 2 pods left");
    cluster.write_status("Pod", "render", json!({"phase": "Failed"}));
    running.finish().succeeded().has("evicted", json!([]));
    assert_eq!(asked(&cluster), ["other", "other"]);
}

/// The claim, the volume's attachment to `node`, and a pod that uses it, all named `name`.
fn attached_volume(cluster: &Cluster, name: &str, node: &str) {
    let spec = merged(claim_volume(cluster, name, &["ReadWriteOnce"]), json!({"nodeName": node}));
    cluster.apply(json!([attachment(name, &format!("pv-{name}"), node), pod(name, json!({"spec": spec}))]));
}

fn attachment(name: &str, volume: &str, node: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": name},
        "spec": {"attacher": "example.test", "nodeName": node, "source": {"persistentVolumeName": volume}},
        "status": {"attached": true},
    })
}

fn until_detached() -> Value {
    drain(json!({"wait_for_volume_detach": true}))
}

#[test]
fn the_drain_ends_when_the_evicted_pods_volumes_are_detached_from_this_node() {
    let cluster = quiet_cluster();
    for (name, node) in [("db", NODE), ("staying", NODE), ("elsewhere", "node-b")] {
        attached_volume(&cluster, name, node);
    }
    let mut running = cluster.module(until_detached()).with(json!({"pod_selector": "app!=staying"})).spawn();

    running.wait_for_progress("1 volume still attached");
    cluster.apply(attachment("db-moved", "pv-db", "node-b"));
    cluster.delete("VolumeAttachment", "db");

    running.finish().succeeded().has("evicted", json!(["default/db"])).has("blockers", json!([]));
    cluster.run(drain(json!({}))).succeeded().has("evicted", json!(["default/staying"]));
}

#[test]
fn a_volume_that_stays_attached_is_named_and_a_second_try_waits_for_it_too() {
    let cluster = quiet_cluster();
    attached_volume(&cluster, "db", NODE);
    cluster.write_status("VolumeAttachment", "db", json!({"detachError": {"message": "device is busy"}}));
    let mut running = cluster.module(until_detached()).spawn();
    running.wait_for_progress("1 volume still attached");
    running.signal(SIGTERM);
    let outcome = running.finish().code(16).says("pv-db").says("device is busy");
    assert_eq!(outcome.column("blockers", "reason"), ["VolumeAttached"]);

    run_into_deadline(&["VolumeAttached"], || cluster.module(until_detached())).code(12).says("pv-db");
}

#[test]
fn a_volume_whose_claim_goes_with_its_pod_is_waited_for() {
    let cluster = quiet_cluster();
    attached_volume(&cluster, "scratch", NODE);
    cluster.simulate("scratch", "stop", "never");
    let mut running = cluster.module(until_detached()).spawn();
    running.wait_for_progress("1 of 1 pod left, default/scratch is stopping");

    // As for an ephemeral volume, or a StatefulSet that is scaled down meanwhile.
    cluster.patch("PersistentVolumeClaim", "scratch", json!({"metadata": {"finalizers": null}}));
    cluster.delete("PersistentVolumeClaim", "scratch");
    cluster.simulate("scratch", "stop", "0");

    running.wait_for_progress("1 volume still attached (default/scratch)");
    cluster.delete("VolumeAttachment", "scratch");
    running.finish().succeeded();
}
