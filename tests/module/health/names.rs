//! A seeded property: no name or namespace changes a verdict.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const SEED: u64 = 20;
const RENAMED_COPIES: usize = 5;
/// What a filter on printed text would trip over.
const WORDS: &str = "init crash error running completed pending evicted terminating failed ready unknown \
    crashloopbackoff kube-system helm-install job 0 1";
const NAMESPACES: &str = "kube-system default kube-public init crash error running completed";

/// One copy of a case. Its names are unique in the cluster, so each finding leads back to it.
struct Copy<'a> {
    rng: &'a mut Rng,
    taken: &'a mut BTreeSet<String>,
    namespace: String,
    names: BTreeMap<String, String>,
}

fn pick(rng: &mut Rng, words: &str) -> String {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap().to_owned()
}

impl Copy<'_> {
    fn new_name(&mut self, old: &str) -> String {
        // A ReplicaSet is named after its Deployment.
        if let Some(deployment) = old.strip_suffix("-5d8f") {
            return format!("{}-5d8f", self.new_name(deployment));
        }
        while !self.names.contains_key(old) {
            let words: Vec<_> = (0..self.rng.usize(1..=3)).map(|_| pick(self.rng, WORDS)).collect();
            if self.taken.insert(words.join("-")) {
                self.names.insert(old.into(), words.join("-"));
            }
        }
        self.names[old].clone()
    }

    fn rename(&mut self, value: &mut Value) {
        match value {
            Value::Array(entries) => entries.iter_mut().for_each(|entry| self.rename(entry)),
            Value::Object(fields) => {
                for (field, value) in fields {
                    match field.as_str() {
                        "name" | "app" => *value = self.new_name(text(value)).into(),
                        "namespace" => *value = self.namespace.clone().into(),
                        _ => self.rename(value),
                    }
                }
            }
            _ => {}
        }
    }

    /// Creates the case's objects, and returns the names that they got.
    fn create(mut self, cluster: &Cluster, case: &Value) -> BTreeSet<String> {
        let mut objects = case["objects"].clone();
        self.rename(&mut objects);
        cluster.apply(objects);
        for name in items(&case["then_delete"]) {
            cluster.delete("Pod", &format!("{}/{}", self.namespace, self.names[text(name)]));
        }
        self.names.into_values().collect()
    }
}

/// What the result says of the objects with these names, without the names.
fn verdict(outcome: &Outcome, names: &BTreeSet<String>) -> Vec<String> {
    let said = |list: &'static str| {
        let own = items(&outcome[list]).iter().filter(|entry| names.contains(text(&entry["name"])));
        own.map(move |entry| format!("{list} {} {}", entry["kind"], entry["reason"]))
    };
    let mut verdict: Vec<_> = said("unhealthy").chain(said("ignored")).collect();
    verdict.sort();
    verdict
}

#[test]
fn no_name_or_namespace_changes_a_verdict() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../pod-health.json")).unwrap();
    let (cluster, mut rng, mut taken) = (Cluster::bare(), Rng::with_seed(SEED), BTreeSet::new());
    let mut copy = |case| {
        let namespace = pick(&mut rng, NAMESPACES);
        Copy { rng: &mut rng, taken: &mut taken, namespace, names: BTreeMap::new() }.create(&cluster, case)
    };
    let copies: Vec<Vec<_>> = cases.iter().map(|case| (0..RENAMED_COPIES).map(|_| copy(case)).collect()).collect();

    let outcome = cluster.run(healthy(json!({"wait": false}))).code(14);

    for (case, copies) in cases.iter().zip(&copies) {
        let first = verdict(&outcome, &copies[0]);
        let is_healthy = first.iter().all(|entry| entry.starts_with("ignored"));
        assert_eq!(case["healthy"], is_healthy, "{} as {:?}: {first:?}", case["case"], copies[0]);
        for names in copies {
            assert_eq!(verdict(&outcome, names), first, "{} as {names:?}", case["case"]);
        }
    }
}
