//! The rules for the three kinds, as tables of states that their operators write.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, from_value, json};

use super::{Engine, Objects, SinceReturn, Stamps, StorageBaseline};
use crate::findings::Finding;
use crate::health::Record;
use crate::model::{Resource, Stamp};

const CHECKED: &str = "2026-03-01T10:00:00Z";
const SERVING: &str = "Cluster in healthy state";
const INACTIVE: &str = "Waiting for the instances to become active";

fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"namespace": "data", "name": "one", "uid": kind});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

/// A volume and its engine, whose replicas have these modes.
fn volume(state: &str, robustness: &str, scheduled: &str, modes: &[&str]) -> Vec<Value> {
    let conditions = json!([{"type": "Scheduled", "status": scheduled}]);
    let status = json!({"state": state, "robustness": robustness, "conditions": conditions});
    let modes: Option<Value> =
        (!modes.is_empty()).then(|| (0..).map(|at: u8| at.to_string()).zip(modes.to_vec()).collect());
    let engine = json!({"currentState": if modes.is_some() { "running" } else { "stopped" }, "replicaModeMap": modes});
    vec![
        object("longhorn.io/v1beta2", "Volume", json!({}), status),
        object("longhorn.io/v1beta2", "Engine", json!({"volumeName": "one"}), engine),
    ]
}

fn ceph(health: &str, checks: &[&str]) -> Vec<Value> {
    let details: Value = checks.iter().map(|check| (*check, json!({"severity": health, "message": "why"}))).collect();
    let status = json!({"ceph": {"health": health, "details": details, "lastChecked": CHECKED}});
    vec![object("ceph.rook.io/v1", "CephCluster", json!({}), status)]
}

fn postgres(phase: &str, ready: u8, wanted: u8) -> Vec<Value> {
    let pods: Vec<_> = (1..=ready).map(|number| format!("db-{number}")).collect();
    let mut status = json!({"phase": phase, "instancesStatus": {"healthy": pods}});
    if ready > 0 {
        status["readyInstances"] = ready.into();
    }
    vec![object("postgresql.cnpg.io/v1", "Cluster", json!({"instances": wanted}), status)]
}

fn with(mut objects: Vec<Value>, path: &[&str], value: impl Into<Value>) -> Vec<Value> {
    *path.iter().fold(&mut objects[0], |at, key| &mut at[*key]) = value.into();
    objects
}

fn read(objects: &[Value]) -> Objects {
    let (engines, others): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|it| it["kind"] == "Engine");
    let engines = engines.into_iter().map(|it| from_value::<Engine>(it).unwrap()).filter(Engine::is_needed);
    let readings = others.into_iter().map(|it| Rc::new(from_value(it).unwrap())).collect();
    Objects::new(readings, &engines.map(Rc::new).collect::<Vec<_>>())
}

fn after(baseline: &StorageBaseline, now: &[Value], seconds: u64, stamps: &Stamps, ready: u8) -> Vec<Finding> {
    let ready_pods = |_: &str| (1..=ready).map(|number| format!("db-{number}")).collect::<HashSet<_>>();
    let since = SinceReturn { elapsed: Duration::from_secs(seconds), stamps, ready_pods: &ready_pods };
    read(now).after_turn(baseline, &since)
}

/// The verdict once every status is up to date.
fn long_after(baseline: &StorageBaseline, now: &[Value]) -> Vec<Finding> {
    after(baseline, now, 3600, &Stamps::new(), 9)
}

fn checked_plus(seconds: u64) -> Stamp {
    from_value::<Stamp>(json!(CHECKED)).unwrap().plus(Duration::from_secs(seconds))
}

/// Empty `words` expect no finding.
#[track_caller]
fn assert_says(case: &str, findings: &[Finding], words: &str) {
    let said: String = findings.iter().map(Finding::describe).collect();
    assert!(said.contains(words) && said.is_empty() == words.is_empty(), "{case}: {said:?}");
}

#[test]
fn a_turn_ends_when_nothing_is_worse_than_before() {
    let healthy = || volume("attached", "healthy", "True", &["RW", "RW", "RW"]);
    let short = |modes| volume("attached", "degraded", "False", modes);
    let detached = || volume("detached", "unknown", "True", &[]);
    let (ok, warn) = (|| ceph("HEALTH_OK", &[]), |checks| ceph("HEALTH_WARN", checks));
    let serving = || postgres(SERVING, 3, 3);
    let hibernated = with(postgres(SERVING, 0, 3), &["metadata", "annotations", "cnpg.io/hibernation"], "on");
    let table = [
        ("a volume is healthy again", healthy(), healthy(), ""),
        ("it is rebuilding", healthy(), short(&["RW", "RW", "WO"]), "Volume data/one: GateClosed: it was healthy"),
        ("its replica has no place", healthy(), short(&["RW", "RW"]), r#"robustness is "degraded""#),
        ("it is faulted", healthy(), volume("detached", "faulted", "True", &[]), "faulted"),
        ("it is attaching", healthy(), volume("attaching", "unknown", "True", &[]), "unknown"),
        ("it was detached meanwhile", healthy(), detached(), ""),
        ("it was deleted", healthy(), vec![], ""),
        ("it is being deleted", healthy(), with(short(&["RW"]), &["metadata", "deletionTimestamp"], CHECKED), ""),
        ("it was made again", healthy(), with(short(&["RW"]), &["metadata", "uid"], "new"), ""),
        ("it is degraded for good", short(&["RW", "RW"]), short(&["RW", "RW"]), ""),
        ("and has lost another replica", short(&["RW", "RW"]), short(&["RW", "ERR"]), "fell from 2 to 1"),
        ("and was told to want fewer", short(&["RW", "RW"]), volume("attached", "healthy", "True", &["RW"]), ""),
        ("it was detached, and is degraded for good", detached(), short(&["RW", "RW"]), ""),
        ("it is new, and rebuilding", vec![], short(&["RW", "WO"]), "being rebuilt"),
        ("Ceph has noout", ok(), warn(&["OSDMAP_FLAGS", "OSD_FLAGS", "RECENT_CRASH"]), ""),
        ("a lasting warning hides nothing", warn(&["MON_DISK_LOW"]), warn(&["MON_DISK_LOW", "PG_DEGRADED"]), "PG_DEG"),
        ("a monitor is down", ok(), warn(&["MON_DOWN"]), "MON_DOWN"),
        ("an OSD was down before", warn(&["OSD_DOWN"]), warn(&["OSD_DOWN"]), ""),
        ("and hides no monitor", warn(&["OSD_DOWN"]), warn(&["OSD_DOWN", "MON_DOWN"]), "MON_DOWN"),
        ("Ceph has a new error", ok(), ceph("HEALTH_ERR", &["PG_DAMAGED"]), "HEALTH_ERR"),
        ("it had one before", ceph("HEALTH_ERR", &["PG_DAMAGED"]), ceph("HEALTH_ERR", &["PG_DAMAGED"]), ""),
        ("Rook cannot ask", ceph("HEALTH_ERR", &["PG_DAMAGED"]), ceph("HEALTH_ERR", &["error"]), "details.error"),
        ("a database serves again", serving(), serving(), ""),
        ("its phase is behind its count", serving(), postgres(SERVING, 2, 3), "readyInstances is 2, not 3"),
        ("it has no instance", serving(), postgres(INACTIVE, 0, 3), "readyInstances is 0, not 3"),
        ("it switches over", serving(), postgres("Switchover in progress", 3, 3), "Switchover in progress"),
        ("its update waits for a person", serving(), postgres("Waiting for user action", 3, 3), ""),
        ("it was scaled down", serving(), postgres(SERVING, 2, 2), ""),
        ("it was hibernated", serving(), hibernated, ""),
        ("it lacked an instance before", postgres(INACTIVE, 2, 3), postgres(INACTIVE, 2, 3), ""),
        ("and has lost another", postgres(INACTIVE, 2, 3), postgres(INACTIVE, 1, 3), "fell from 2 to 1"),
    ];
    for (case, before, now, words) in table {
        assert_says(case, &long_after(&read(&before).baseline(), &now), words);
    }
}

#[test]
fn a_node_waits_for_what_recovers_and_not_for_what_stays_broken() {
    let degraded = |scheduled, modes| volume("attached", "degraded", scheduled, modes);
    let recovering = || ceph("HEALTH_WARN", &["PG_DEGRADED"]);
    let unchecked = with(recovering(), &["spec", "healthCheck", "daemonHealth", "status", "disabled"], true);
    // The last two columns are for a node in service, and for one that is out already.
    let table = [
        ("a replica is rebuilt", degraded("False", &["RW", "WO"]), "being rebuilt", "being rebuilt"),
        ("its rebuild is still to begin", degraded("True", &["RW", "RW"]), "degraded", ""),
        ("three replicas on two nodes", degraded("False", &["RW", "RW"]), "", ""),
        ("a spare replica is rebuilt", volume("attached", "healthy", "True", &["RW", "RW", "WO"]), "", ""),
        ("a volume is detached", volume("detached", "unknown", "True", &[]), "", ""),
        ("a volume is faulted", volume("detached", "faulted", "True", &[]), "", ""),
        ("placement groups are degraded", recovering(), "PG_DEGRADED", ""),
        ("some are inactive", ceph("HEALTH_WARN", &["PG_AVAILABILITY"]), "PG_AVAILABILITY", ""),
        ("Ceph has other warnings", ceph("HEALTH_WARN", &["OSDMAP_FLAGS", "OSD_DOWN"]), "", ""),
        ("Ceph runs elsewhere", with(recovering(), &["spec", "external", "enable"], true), "", ""),
        ("Rook was told not to look", unchecked, "", ""),
        ("Ceph is not set up yet", with(recovering(), &["status"], Value::Null), "", ""),
        ("a database fails over", postgres("Failing over", 2, 3), "readyInstances is 2", ""),
        ("an instance stays down", postgres(INACTIVE, 2, 3), "", ""),
    ];
    for (case, objects, in_service, out) in table {
        assert_says(case, &read(&objects).before_turn(false, checked_plus(60)), in_service);
        assert_says(case, &read(&objects).before_turn(true, checked_plus(60)), out);
    }
    let unwatched = read(&ceph("HEALTH_OK", &[])).before_turn(false, checked_plus(601));
    assert_says("Rook has stopped", &unwatched, "has not checked it since 2026-03-01T10:00:00Z");
}

#[test]
fn a_healthy_status_counts_only_once_it_is_known_to_be_new() {
    let (attached, detached) =
        (volume("attached", "healthy", "True", &["RW"]), volume("detached", "unknown", "True", &[]));
    let (ok, serving) = (ceph("HEALTH_OK", &[]), postgres(SERVING, 3, 3));
    let checked_again = with(ok.clone(), &["status", "ceph", "lastChecked"], "2026-03-01T10:01:00Z");
    // The numbers are the seconds since the node's return, and the database's ready pods.
    let table = [
        ("Longhorn may not have polled", &attached, &attached, 14, 0, "Volume data/*: GateStatusLate"),
        ("it has", &attached, &attached, 15, 0, ""),
        ("a volume may be on its way", &attached, &detached, 0, 0, "GateStatusLate"),
        ("no volume is in use", &detached, &detached, 0, 0, ""),
        ("Rook has not looked again", &ok, &ok, 3600, 0, "before the node was back"),
        ("it has", &ok, &checked_again, 0, 0, ""),
        ("a database counts a pod that is down", &serving, &serving, 3600, 2, "counts the pod db-3"),
        ("its pods bear it out", &serving, &serving, 0, 3, ""),
    ];
    for (case, before, now, seconds, ready, words) in table {
        let before = read(before);
        assert_says(case, &after(&before.baseline(), now, seconds, &before.stamps(), ready), words);
    }
}

#[test]
fn the_last_node_back_owes_the_best_state_that_any_node_saw() {
    let record = |objects: &[Value]| Record { storage: read(objects).baseline(), ..Record::default() };
    let degraded = volume("attached", "degraded", "False", &["RW", "RW"]);
    let (first, second) = (record(&volume("attached", "healthy", "True", &["RW"; 3])), record(&degraded));
    assert_says("alone", &long_after(&second.storage, &degraded), "");
    for (mut last, finished) in [(first.clone(), &second), (second.clone(), &first)] {
        let from_annexes = Record::of_parts([(&last, false), (finished, true)].into_iter());
        last.inherit(finished);
        assert_eq!(last, from_annexes);
        assert_says("inherited", &long_after(&last.storage, &degraded), "was healthy");
    }
}

#[test]
fn a_baseline_is_stored_in_a_fixed_and_small_form() {
    let record = Record { storage: read(&postgres(INACTIVE, 2, 3)).baseline(), ..Record::default() };
    assert_eq!(json!(record)["storage"], json!({"/M2LYIhY0PLy": 2}));
    assert_eq!(from_value::<Record>(json!(record)).unwrap(), record);
    assert_eq!(json!(Record::default()).get("storage"), None);
}
