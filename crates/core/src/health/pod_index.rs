//! A snapshot's pods. Each question is about them all, but unpacks only the saved pods that could be in its answer.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::OwnerKey;
use crate::model::{Pod, PodTable, Stamp, uid_as_number};

#[derive(Clone, Default)]
pub struct PodIndex {
    /// The pods that this call has read from the cluster.
    pub read: Vec<Rc<Pod>>,
    /// The others.
    pub saved: PodTable,
    /// Of `read`, and built at the first use. A batch asks for each of its nodes, and a plan for every node.
    by_node: OnceCell<HashMap<Box<str>, Vec<Rc<Pod>>>>,
}

impl PodIndex {
    pub fn new(read: Vec<Rc<Pod>>, saved: PodTable) -> Self {
        Self { read, saved, by_node: OnceCell::new() }
    }

    /// `saved` has at least those of the saved pods that pass the test.
    fn matching<'a>(&'a self, saved: Vec<&'a Rc<Pod>>, test: &dyn Fn(&Pod) -> bool) -> Vec<&'a Rc<Pod>> {
        self.read.iter().chain(saved).filter(|pod| test(pod)).collect()
    }

    /// In a large cluster this costs more than all the rest of a call.
    pub fn all(&self) -> Vec<&Rc<Pod>> {
        self.matching(self.saved.all(), &|_| true)
    }

    /// This unpacks none.
    pub fn uids(&self) -> HashSet<u128> {
        let saved = self.saved.revisions().into_iter().map(|(uid, _)| uid);
        saved.chain(self.read.iter().filter_map(|pod| uid_as_number(&pod.uid))).collect()
    }

    pub fn not_quiet(&self) -> Vec<&Rc<Pod>> {
        self.matching(self.saved.not_quiet(), &|pod| !pod.is_quiet())
    }

    pub fn on(&self, node: &str) -> Vec<&Rc<Pod>> {
        let index = || {
            let mut by_node = HashMap::<_, Vec<_>>::new();
            self.read.iter().for_each(|pod| by_node.entry(&pod.node).or_default().push(pod.clone()));
            by_node.into_iter().map(|(node, pods)| (node.clone(), pods)).collect()
        };
        self.by_node.get_or_init(index).get(node).into_iter().flatten().chain(self.saved.on(node)).collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<&Rc<Pod>> {
        self.matching(self.saved.of_owners(&[(namespace, "")]), &|pod| *pod.namespace == *namespace)
    }

    /// Those whose Ready condition has changed after `moment`.
    pub fn changed_after(&self, moment: Stamp) -> Vec<&Rc<Pod>> {
        self.matching(self.saved.changed_after(moment), &|pod| pod.ready_changed > Some(moment))
    }

    /// Every pod of the `owners`, and few others.
    pub fn related_to<'a>(&self, owners: impl IntoIterator<Item = &'a OwnerKey>) -> Vec<&Rc<Pod>> {
        self.named_after(&owners.into_iter().map(|owner| (owner.namespace.as_str(), owner.name.as_str())).collect())
    }

    fn named_after(&self, owners: &BTreeSet<(&str, &str)>) -> Vec<&Rc<Pod>> {
        self.matching(self.saved.of_owners(&Vec::from_iter(owners.iter().copied())), &|pod| {
            let is_named = |name| owners.contains(&(&*pod.namespace, name));
            // A ReplicaSet is named after its Deployment, and a Job after its CronJob.
            is_named(pod.owner_name()) || pod.owner_name().rsplit_once('-').is_some_and(|(parent, _)| is_named(parent))
        })
    }

    /// With `pods` in the place of those that it has on the node.
    pub fn with_pods_on(&self, node: &str, pods: &[Rc<Pod>]) -> Self {
        let mut saved = self.saved.clone();
        self.saved.on(node).into_iter().for_each(|pod| saved.forget_pod(pod));
        Self::new(self.read.iter().filter(|pod| *pod.node != *node).chain(pods).cloned().collect(), saved)
    }
}

impl FromIterator<Rc<Pod>> for PodIndex {
    fn from_iter<I: IntoIterator<Item = Rc<Pod>>>(pods: I) -> Self {
        Self::new(pods.into_iter().collect(), PodTable::default())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::super::{PodHistory, PodVerdict};
    use super::*;

    const OWNERS: [&str; 5] = ["web", "web-5d8f", "web-2-77c", "weber", "db"];
    const NOW: Stamp = Stamp { seconds: 1_800_000_000 };

    fn random_pod(number: u32, dice: &mut Rng) -> Rc<Pod> {
        let mut pick = |words: &[&'static str]| *dice.choice(words).unwrap();
        let owner = json!({
            "apiVersion": pick(&["apps/v1", "batch/v1"]), "kind": pick(&["ReplicaSet", "Job", "DaemonSet"]),
            "name": pick(&OWNERS), "controller": pick(&["yes", "yes", "no"]) == "yes",
        });
        let (namespace, node) = (pick(&["a", "ab"]), pick(&["", "n1", "n10", "n2"]));
        let phase = pick(&["Running", "Running", "Running", "Pending", "Succeeded", "Failed"]);
        let ready = pick(&["True", "True", "False"]);
        let mut recent = |one_in| (dice.u8(..one_in) == 0).then(|| Stamp { seconds: NOW.seconds - dice.i64(-5..60) });
        let crash = recent(5).map(|at| json!({"exitCode": 1, "finishedAt": at}));
        let pod = json!({
            "metadata": {
                "namespace": namespace, "name": format!("web-{number}"), "ownerReferences": [owner],
                "uid": format!("{number:08x}-0000-0000-0000-000000000000"), "deletionTimestamp": recent(8),
            },
            "spec": {"nodeName": node},
            "status": {
                "phase": phase,
                "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": recent(2)}],
                "containerStatuses": [{"state": {"running": {}}, "lastState": {"terminated": crash}}],
            },
        });
        serde_json::from_value(pod).unwrap()
    }

    fn answers(index: &PodIndex) -> Vec<BTreeSet<String>> {
        let mut answers = vec![index.all(), index.not_quiet(), index.changed_after(Stamp { seconds: NOW.seconds - 9 })];
        answers.extend(["", "n1", "n2", "n3"].map(|node| index.on(node)));
        answers.extend(["a", "ab", "b"].map(|namespace| index.in_namespace(namespace)));
        answers.extend(OWNERS.map(|name| index.related_to([&OwnerKey::new("", "a", name)])));
        let described = |pods: Vec<&Rc<Pod>>| {
            let described: BTreeSet<_> = pods.iter().map(|pod| format!("{pod:?}")).collect();
            assert_eq!(described.len(), pods.len());
            described
        };
        answers.into_iter().map(described).collect()
    }

    #[test]
    fn saved_pods_give_the_answers_of_a_list_under_churn() {
        Pod::keep_templates();
        let mut dice = Rng::with_seed(14);
        let (mut cluster, mut index) = (HashMap::new(), PodIndex::default());
        for round in 0..30 {
            if round % 4 == 3 {
                let base = PodTable::new(index.saved.columns_with(&index.read).unwrap()).unwrap();
                index = PodIndex::new(Vec::new(), base);
            }
            for number in std::iter::repeat_n((), 25).map(|()| dice.u32(..100)).collect::<Vec<_>>() {
                let pod = random_pod(number, &mut dice);
                index.saved.forget_pod(&pod);
                index.read.retain(|other| other.uid != pod.uid);
                cluster.remove(&number);
                if dice.u8(..5) > 0 {
                    index.read.push(pod.clone());
                    cluster.insert(number, pod);
                }
            }
            let resumed = PodIndex::new(index.read.clone(), index.saved.clone());
            let listed: PodIndex = cluster.values().cloned().collect();
            assert_eq!(answers(&resumed), answers(&listed), "round {round}");
            assert_eq!(answers(&resumed.with_pods_on("n1", &[])), answers(&listed.with_pods_on("n1", &[])));
        }
    }

    #[test]
    fn no_health_check_has_anything_to_say_of_a_quiet_pod() {
        let mut dice = Rng::with_seed(14);
        let quiet: Vec<_> = (0..1000).map(|it| random_pod(it, &mut dice)).filter(|pod| pod.is_quiet()).collect();
        assert!(quiet.len() > 100);
        for pod in quiet {
            assert_eq!(PodHistory::default().check(&pod, NOW), PodVerdict::Fine, "{pod:?}");
        }
    }
}
