//! Rolls a cluster under seeded faults, running again until it is done, and checks what must hold throughout.
//!
//! `NODEROLL_SEEDS` picks the seeds, as `7` or `1-200`. A seed fixes the cluster, the faults and where they strike.
//! The control plane's timing is real, so a failure may take a few tries to show again.

mod faults;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use fastrand::Rng;

use crate::common::*;
use faults::{DEAD_KUBELETS, Fault, pick};

const SEEDS: &str = "1-6";
const SEEDS_AT_ONCE: usize = 3;
const REPLICAS: u64 = 3;
/// An eviction that a fault cuts short can keep the budget shut for two minutes.
const TIMEOUT: u64 = 180;
const NOT_BACK: i64 = 13;
const REFUSED: i64 = 15;

#[derive(Clone, Copy, Debug)]
enum Style {
    RestartCommand,
    OnHost,
    InSteps,
}

struct Roll {
    cluster: Cluster,
    rng: Rng,
    style: Style,
    /// Otherwise the module must find out by itself that an earlier run is dead.
    names_its_runs: bool,
    nodes: Vec<String>,
    allowed_out: u64,
    options: Value,
    faults: Vec<Fault>,
    struck: BTreeMap<&'static str, usize>,
    /// For each node that was reported done, how many restarts it had had.
    done: BTreeMap<String, usize>,
    story: Vec<String>,
}

impl Roll {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (kind, max_unavailable, allowed_out) =
            pick(&mut rng, &[("agents", 1, 1), ("agents", 2, 2), ("servers", 2, 1)]);
        let cluster = Cluster::new(json!({kind: 3}));
        cluster.workload(json!({"name": "cni", "kind": "DaemonSet", "probe": 1}));
        let sim = json!({"start": 0.2, "stop": 0.1});
        cluster.workload(json!({"name": "web", "replicas": REPLICAS, "sim": sim, "budget": {"maxUnavailable": 1}}));
        cluster.call("monitor.track", json!({"selector": "app=web"}));
        let nodes: Vec<_> = cluster.list("Node", "").iter().map(key).collect();
        let roll_id = rng.bool().then_some("config-1");
        Self {
            style: [Style::RestartCommand, Style::OnHost, Style::InSteps][(seed % 3) as usize],
            options: json!({"nodes": nodes, "max_unavailable": max_unavailable, "roll_id": roll_id, "timeout": TIMEOUT}),
            faults: faults::draw(seed, &mut rng),
            names_its_runs: rng.bool(),
            struck: BTreeMap::new(),
            done: BTreeMap::new(),
            story: vec![format!("seed {seed}: {kind}, max_unavailable {max_unavailable}, roll_id {roll_id:?}")],
            cluster,
            rng,
            nodes,
            allowed_out,
        }
    }

    /// Like a careless operator, each run starts anywhere and goes on after a refusal. Only the module keeps order.
    fn run_until_done(&mut self) {
        for run in 1..=20 {
            let ended: Vec<_> = (1..run).map(|earlier| format!("run-{earlier}")).collect();
            if self.names_its_runs {
                self.options["holder"] = json!(format!("run-{run}"));
                self.options["ended_holders"] = json!(ended);
            }
            let mut order = self.nodes.clone();
            self.rng.shuffle(&mut order);
            let mut finished = 0;
            for node in &order {
                match self.roll(node) {
                    Some(0) => finished += 1,
                    Some(REFUSED) => {}
                    _ => break,
                }
                // Once the roll has ended, one more call would rightly start the next.
                if self.has_ended() {
                    return;
                }
            }
            if finished == order.len() || self.has_ended() {
                return;
            }
        }
        panic!("running again does not finish the roll");
    }

    fn has_ended(&self) -> bool {
        let restarted = self.cluster.restarts();
        self.nodes.iter().all(|node| restarted.contains(node)) && self.cluster.stored_state().is_null()
    }

    /// Returns the code that ended the node's turn, or nothing where a signal did.
    fn roll(&mut self, node: &str) -> Option<i64> {
        let host = self.cluster.info["hosts"][node].clone();
        let outcome = match self.style {
            Style::RestartCommand => {
                self.call(node, json!({"state": "rolled", "restart_command": host["restart_command"]}))?
            }
            Style::OnHost => self.call(node, json!({"state": "rolled"}))?,
            Style::InSteps => self.roll_in_steps(node)?,
        };
        if outcome.rc() == 0 {
            self.assert_truly_done(node);
        }
        Some(outcome.rc())
    }

    fn roll_in_steps(&mut self, node: &str) -> Option<Outcome> {
        let prepared = self.call(node, json!({"state": "prepared"}))?;
        if prepared.rc() != 0 {
            return Some(prepared);
        }
        let mut restarted_at = Value::Null;
        let dead_before = self.struck.get(DEAD_KUBELETS).copied();
        if prepared["restart_needed"] == true {
            let restarted = self.call(node, json!({"state": "restarted", "quorum": prepared["quorum"]}))?;
            if restarted.rc() != 0 {
                return Some(restarted);
            }
            restarted_at = restarted["restarted_at"].clone();
        }
        let restore = json!({"state": "restored", "restarted_at": restarted_at});
        if self.struck.get(DEAD_KUBELETS).copied() == dead_before {
            return self.call(node, restore);
        }
        // The restart itself went well, so this call has to find the kubelet missing.
        let outcome = self.module(node, restore).with(json!({"timeout": 5})).run();
        self.story.push(format!("  restored without a kubelet, rc {}: {}", outcome.rc(), outcome.msg()));
        assert_eq!(outcome.rc(), NOT_BACK, "the kubelet of {node} is dead");
        Some(outcome)
    }

    fn module(&self, node: &str, args: Value) -> Module {
        self.cluster
            .on_host(node, merged(self.options.clone(), args))
            .with(json!({"name": node}))
            .env("KUBECONFIG", text(&self.cluster.info["proxy_kubeconfig"]))
    }

    fn call(&mut self, node: &str, args: Value) -> Option<Outcome> {
        let state = args["state"].clone();
        let module = self.module(node, args);
        // A call on a finished node ends too soon for a fault to be well spent on it.
        let is_due = !self.done.contains_key(node) && (state == "rolled" || self.rng.u8(..3) > 0);
        let fault = is_due.then(|| self.faults.pop()).flatten();
        self.story.push(format!("{} {state} {node} under {fault:?}", self.options["holder"]));
        let (outcome, may_fail) = match fault {
            Some(fault) => self.run_under(fault, node, module),
            None => (Some(module.run()), false),
        };
        self.cluster.call("proxy.heal", json!({}));
        self.story.push(match &outcome {
            Some(outcome) => format!("  rc {} after {} s: {}", outcome.rc(), outcome["elapsed"], outcome.msg()),
            None => "  died".to_owned(),
        });
        let expected: &[i64] = if may_fail { &[0, 10, 12, NOT_BACK, 14, REFUSED, 16] } else { &[0, REFUSED] };
        assert!(outcome.as_ref().map_or(may_fail, |it| expected.contains(&it.rc())), "the call had no cause to end so");
        outcome
    }

    fn restarts_of(&self, node: &str) -> Vec<Value> {
        let restarts = self.cluster.call("restarts", json!({}));
        items(&restarts).iter().filter(|restart| restart["node"] == node).cloned().collect()
    }

    fn assert_truly_done(&mut self, node: &str) {
        let restarts = self.restarts_of(node);
        let last = restarts.last().unwrap_or_else(|| panic!("false success: {node} was skipped"));
        assert_eq!(last["back"], true, "false success: the kubelet of {node} is not back");
        assert!(!self.cluster.is_cordoned(node), "false success: {node} is still cordoned");
        let when_first_done = *self.done.entry(node.to_owned()).or_insert(restarts.len());
        assert_eq!(restarts.len(), when_first_done, "{node} was restarted after it was done");
    }

    fn assert_invariants(&mut self) {
        let seen = self.cluster.call("monitor.report", json!({}));
        assert!(seen["lowest_ready"]["app=web"].as_u64().unwrap() >= REPLICAS - 1, "the budget was broken: {seen}");
        assert!(seen["most_out"].as_u64().unwrap() <= self.allowed_out, "too many nodes were out: {seen}");
        assert_eq!([&seen["cordoned"], &seen["claimed"]], [&json!([]); 2], "a cordon or a claim is left");
        assert_eq!(
            self.cluster.stored_state().is_null(),
            self.options["roll_id"].is_null(),
            "only an id leaves records"
        );
        for node in self.nodes.clone() {
            self.assert_truly_done(&node);
            let proof = items(&seen["claims"]).iter().find(|claims| claims["phases"][&node] == "proved");
            for restart in self.restarts_of(&node) {
                let repeated = proof.is_some_and(|proof| proof["at"].as_f64() < restart["at"].as_f64());
                assert!(!repeated, "a proved restart was repeated: {restart}");
                assert_ne!(restart["cordoned"], false, "restarted without a cordon: {restart}");
                // The pods are unknown if the API server was down just then.
                let pods = restart["pods"].as_array().into_iter().flatten();
                for pod in
                    pods.filter_map(|pod| text(pod).strip_prefix("default/")).filter(|pod| pod.starts_with("web-"))
                {
                    self.assert_came_after_the_drain(pod, &restart);
                }
            }
        }
    }

    /// After an API outage the scheduler may not know of a cordon yet, and binds a pod to a node that is drained.
    fn assert_came_after_the_drain(&self, pod: &str, restart: &Value) {
        let bindings = self.cluster.requests(json!({"agent": "", "resource": "pods/binding", "name": pod}));
        let bound = bindings.last().and_then(|binding| binding["ended"].as_f64());
        let on_node = format!("spec.nodeName%3D{}", text(&restart["node"]));
        let last_look = (self.cluster.requests(json!({"resource": "pods"})).iter())
            .filter(|look| text(&look["uri"]).contains(&on_node))
            .filter_map(|look| look["at"].as_f64())
            .rfind(|at| Some(*at) < restart["at"].as_f64())
            .expect("the module read the node's pods");
        assert!(bound > Some(last_look), "restarted without a drain of {pod}, bound at {bound:?}: {restart}");
        println!("{pod} was bound to a cordoned node, {:.3} s after the drain's last look", bound.unwrap() - last_look);
    }
}

impl Drop for Roll {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.story.join("\n"));
        }
    }
}

#[test]
fn a_roll_under_faults_finishes_safely() {
    let range = std::env::var("NODEROLL_SEEDS").unwrap_or_else(|_| SEEDS.to_owned());
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    let number = |text: &str| text.parse::<u64>().expect("NODEROLL_SEEDS is a number or a range, such as 1-200");
    let seeds = Mutex::new(number(first)..=number(last));
    let next_seed = || seeds.lock().unwrap().next();
    let (struck, failed) = (Mutex::new(BTreeMap::<_, usize>::new()), Mutex::new(Vec::new()));
    let try_seed = |seed| {
        let (mut roll, started) = (Roll::new(seed), Instant::now());
        roll.run_until_done();
        roll.assert_invariants();
        println!("seed {seed} held, {:?} in {:.0?}, under {:?}", roll.style, started.elapsed(), roll.struck);
        for (fault, count) in &roll.struck {
            *struck.lock().unwrap().entry(*fault).or_default() += count;
        }
    };

    thread::scope(|scope| {
        for _ in 0..SEEDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if catch_unwind(|| try_seed(seed)).is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });

    let (struck, failed) = (struck.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("seeds {range}: {} failed; faults that struck: {struck:?}", failed.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(!struck.is_empty(), "no fault struck");
}
