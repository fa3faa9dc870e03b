//! Rolls clusters that are drawn from a seed. `NODEROLL_HARM_SEEDS=1-100` runs more of them.

use fastrand::Rng;

use super::*;

const AGENTS: usize = 3;

#[derive(Debug)]
struct Drawn {
    name: String,
    kind: &'static str,
    /// The fewest ready pods that it may ever have, unless the plan says that it is interrupted.
    floor: u64,
    /// Those of its pods that hold data or work, and must never be asked to leave.
    precious: Vec<String>,
}

fn draw(cluster: &Cluster, dice: &mut Rng, number: usize) -> Drawn {
    let kinds = [
        "deployment",
        "deployment",
        "budgeted",
        "store",
        "replica set",
        "lone",
        "lone store",
        "scratch",
        "data",
        "bare",
        "last try",
        "retried job",
        "runner",
        "shut budget",
    ];
    let (kind, size) = (kinds[dice.usize(..kinds.len())], dice.u64(2..9));
    let (name, node) = (format!("w{number}"), format!("agent-{}", dice.usize(1..=AGENTS)));
    let quarter_less = size - (size / 4).max(1);
    // Work ends by itself after a while, as work does.
    let finishing = json!({"sim": {"finish": dice.u32(4..10)}});
    let (options, floor, is_precious) = match kind {
        "deployment" => (json!({"replicas": size}), quarter_less, false),
        "budgeted" => (json!({"replicas": size, "budget": {"maxUnavailable": 1}}), size - 1, false),
        "store" => (json!({"kind": "StatefulSet", "replicas": 3}), 2, false),
        "replica set" => (json!({"kind": "ReplicaSet", "replicas": size}), quarter_less, false),
        "lone" => (json!({}), 1, false),
        "lone store" => (json!({"kind": "StatefulSet"}), 1, false),
        "scratch" => (merged(with_empty_dir_at("/tmp"), json!({"replicas": 2})), 1, false),
        "data" => (merged(with_empty_dir_at("/data"), json!({"replicas": 2})), 2, true),
        "bare" => (json!({"kind": "Pod"}), 1, true),
        "last try" => (merged(job(0), finishing), 0, true),
        "retried job" => (job(6), 0, false),
        "runner" => (merged(json!({"kind": "Pod", "pod_spec": {"restartPolicy": "Never"}}), finishing), 0, true),
        _ => (json!({"replicas": 2, "budget": {"minAvailable": 2}}), 2, false),
    };
    let pods = cluster.workload(merged(options, json!({"name": name, "node": node})));
    let next = if dice.u8(..20) == 0 { json!({"run": "image-pull"}) } else { json!({"start": dice.f64() / 2.0}) };
    behave(cluster, &name, next, false);
    cluster.call("monitor.track", json!({"selector": format!("app={name}")}));
    Drawn { name, kind, floor, precious: pods.iter().filter(|_| is_precious).map(key).collect() }
}

/// Follows the plan until a turn fails. Returns the workloads that the plan said would be interrupted.
fn roll_as_planned(cluster: &Cluster, options: &Value) -> Vec<String> {
    let planned = cluster.run(merged(options.clone(), json!({"state": "planned"})));
    if planned.rc() != 0 {
        planned.code(12);
        cluster.assert_nothing_written();
        return Vec::new();
    }
    for batch in items(&planned["batches"]) {
        // A broken replacement that was the last pod to leave shows only after the restart, at the deadline.
        let turn = merged(options.clone(), json!({"batch": batch, "holder": "run", "timeout": 45}));
        let calls: Vec<_> = items(batch).iter().map(|node| cluster.roll(text(node), turn.clone()).spawn()).collect();
        let outcomes: Vec<_> = calls.into_iter().map(Running::finish).collect();
        for outcome in &outcomes {
            assert!([0, 12, 14, 15].contains(&outcome.rc()), "{outcome}");
            assert_eq!((&outcome["lost_work"], &outcome["deleted_data"]), (&json!([]), &json!([])), "{outcome}");
        }
        if outcomes.iter().any(|outcome| outcome.rc() != 0) {
            let is_broken = cluster.list("Pod", "").iter().any(|pod| pod.to_string().contains("ImagePullBackOff"));
            let is_undone = outcomes.iter().any(|outcome| outcome.msg().contains("ImagePullBackOff"));
            assert!(is_broken || is_undone, "the roll stopped for no cause: {}", outcomes[0]);
            break;
        }
    }
    let foreseen = items(&planned["plan"]).iter().flat_map(|entry| items(&entry["interruptions"]));
    foreseen.map(|it| text(&it["name"]).to_owned()).collect()
}

fn check_seed(seed: u64) {
    let (cluster, mut dice) = (Cluster::agents(AGENTS), Rng::with_seed(seed));
    let workloads: Vec<_> = (0..dice.usize(3..7)).map(|number| draw(&cluster, &mut dice, number)).collect();
    let reboots = dice.bool();
    for node in 1..=AGENTS {
        cluster.on_restart(&format!("agent-{node}"), json!({"reboot": reboots}));
    }
    let options = json!({"expect_reboot": reboots, "max_unavailable": dice.usize(1..=2)});
    println!("seed {seed}: {options} {:?}", workloads.iter().map(|it| it.kind).collect::<Vec<_>>());

    let foreseen = roll_as_planned(&cluster, &options);

    assert!(reboots || foreseen.is_empty(), "a restart need interrupt nothing: {foreseen:?}");
    let (asked, restarts) = (asked_to_leave(&cluster), cluster.call("restarts", json!({})));
    let rebooted: Vec<_> = items(&restarts).iter().filter(|_| reboots).flat_map(|it| items(&it["pods"])).collect();
    for workload in &workloads {
        let is_lost = |pod: &String| asked.contains(pod) || rebooted.contains(&&json!(pod));
        assert!(!workload.precious.iter().any(is_lost), "data or work is lost: {workload:?}");
        let lowest = lowest_ready(&cluster, &workload.name);
        assert!(lowest >= workload.floor || foreseen.contains(&workload.name), "only {lowest} ready: {workload:?}");
    }
}

#[test]
fn no_data_or_work_is_lost_and_no_floor_is_broken_whether_the_roll_passes_or_stops() {
    let seeds = std::env::var("NODEROLL_HARM_SEEDS").unwrap_or("1-4".into());
    let (first, last) = seeds.split_once('-').expect("NODEROLL_HARM_SEEDS is a range, such as 1-100");
    each_case(first.parse::<u64>().unwrap()..=last.parse().unwrap(), |seed| check_seed(*seed));
}
