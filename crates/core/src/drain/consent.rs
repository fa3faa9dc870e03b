//! The user's consent to a loss: `delete_emptydir_data` and `force`. Pure.

use std::rc::Rc;

use crate::model::{EmptyDir, Labels, Pod, Selector};

/// A selector of consent sees these as labels too, so that it can name one workload and no namesake elsewhere.
const NAMESPACE: &str = "metadata.namespace";
const NAME: &str = "metadata.name";
const JOB_NAME: &str = "batch.kubernetes.io/job-name";
/// The labels by which people tell workloads apart.
const NAMING_LABELS: [&str; 6] = [
    "app",
    "app.kubernetes.io/component",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/name",
    "component",
    "k8s-app",
];
/// Labels with these words differ from one pod, revision or run to the next.
const PASSING_WORDS: [&str; 6] = ["hash", "uid", "pod-name", "index", "revision", "job-name"];

#[derive(Clone, Default)]
pub enum Consent {
    #[default]
    Nothing,
    /// `delete_emptydir_data: auto`.
    Scratch,
    /// Scratch, and the pods that one of these matches. Each comes with its text.
    Selected(Vec<(String, Selector)>),
    Everything,
}

impl Consent {
    pub fn covers(&self, pod: &Pod) -> bool {
        match self {
            Self::Nothing | Self::Scratch => false,
            Self::Selected(selectors) => {
                let labels = visible_labels(pod);
                selectors.iter().any(|(_, selector)| selector.matches(&labels))
            }
            Self::Everything => true,
        }
    }

    /// The pod's emptyDirs that may not be deleted.
    pub fn kept_empty_dirs<'a>(&self, pod: &'a Pod) -> impl Iterator<Item = &'a EmptyDir> {
        let covers_scratch = !matches!(self, Self::Nothing);
        let at_risk = pod.empty_dirs.iter().filter(move |volume| !(volume.is_scratch && covers_scratch));
        at_risk.filter(|_| !self.covers(pod))
    }

    /// The selectors as the user wrote them.
    pub fn selectors(&self) -> Vec<&str> {
        let Self::Selected(selectors) = self else { return Vec::new() };
        selectors.iter().map(|(text, _)| text.as_str()).collect()
    }
}

fn visible_labels(pod: &Pod) -> Labels {
    pod.labels.with(NAMESPACE, &pod.namespace).with(NAME, &pod.name)
}

/// A short selector that covers `pod` and its later replacements, and if possible none of the `strangers`, which are
/// the pods of the other workloads in its namespace.
pub fn selector_for(pod: &Pod, strangers: &[&Rc<Pod>]) -> String {
    let labels_where = |keep: fn(&str) -> bool| pod.labels.iter().filter(|(key, _)| keep(key)).collect::<Vec<_>>();
    let naming = labels_where(|key| NAMING_LABELS.contains(&key));
    let lasting = labels_where(|key| !PASSING_WORDS.iter().any(|word| key.contains(word)));
    let is_exact = |labels: &&Vec<(&str, &str)>| {
        let matches = |other: &&Rc<Pod>| labels.iter().all(|(key, value)| other.labels.get(key) == Some(value));
        !labels.is_empty() && !strangers.iter().any(matches)
    };
    // A controller's next pod has another name, so its labels are the better choice even if they are not exact.
    let fallback = if pod.controller.is_some() && !lasting.is_empty() { &lasting } else { &vec![(NAME, &*pod.name)] };
    let of_job = labels_where(|key| key == JOB_NAME);
    let chosen = [&naming, &lasting, &of_job].into_iter().find(is_exact).unwrap_or(fallback);
    let terms = chosen.iter().copied().chain([(NAMESPACE, &*pod.namespace)]);
    terms.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(namespace: &str, name: &str, labels: &Value) -> Rc<Pod> {
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
        let volumes = json!([{"name": "data", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}]);
        let containers = json!([{"volumeMounts": [{"name": "data", "mountPath": "/data"}]}]);
        serde_json::from_value(json!({"metadata": metadata, "spec": {"volumes": volumes, "containers": containers}}))
            .unwrap()
    }

    fn selected(text: &str) -> Consent {
        Consent::Selected(vec![(text.into(), text.parse().unwrap())])
    }

    #[test]
    fn consent_covers_what_it_names() {
        let prometheus = pod("watch", "prom-0", &json!({"app": "prom"}));
        for (consent, kept) in [
            (Consent::Nothing, &["data", "shm"][..]),
            (Consent::Scratch, &["data"]),
            (selected("app=web"), &["data"]),
            (selected("app=prom"), &[]),
            (selected("app=prom,metadata.namespace=shop"), &["data"]),
            (selected("metadata.name=prom-0,metadata.namespace=watch"), &[]),
            (Consent::Everything, &[]),
        ] {
            let names: Vec<_> = consent.kept_empty_dirs(&prometheus).map(|volume| &volume.name).collect();
            assert_eq!(names, kept, "{:?}", consent.selectors());
        }
    }

    #[test]
    fn the_offered_selector_covers_the_pod_and_no_stranger() {
        let stranger = pod("shop", "db-admin", &json!({"app": "db", "tier": "admin"}));
        for (labels, expected) in [
            (json!({"app": "web", "tier": "front", "pod-template-hash": "5d8f"}), "app=web"),
            (json!({"app": "db", "tier": "data", "controller-revision-hash": "x"}), "app=db,tier=data"),
            (json!({"run": "debug"}), "run=debug"),
            (json!({JOB_NAME: "sum", "job-name": "sum", "controller-uid": "x"}), "batch.kubernetes.io/job-name=sum"),
            (json!({"app": "db"}), "metadata.name=it"),
            (json!({}), "metadata.name=it"),
        ] {
            let it = pod("shop", "it", &labels);
            let offered = selector_for(&it, &[&stranger]);
            assert_eq!(offered, format!("{expected},metadata.namespace=shop"));
            let consent = selected(&offered);
            assert!(consent.covers(&it) && !consent.covers(&stranger) && !consent.covers(&pod("other", "it", &labels)));
        }
    }
}
