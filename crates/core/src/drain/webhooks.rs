//! The admission webhooks that new pods pass through: which pods each covers, and which pods serve it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::health::Snapshot;
use crate::model::{Namespace, Pod, Requirement, Selector, WebhookSpec};

pub const DEADLOCK_HINT: &str = "Give it a second replica, or exclude its own pods from the webhook.";

pub struct Webhook {
    pub name: String,
    /// With `failurePolicy: Fail`, no pod that it covers can be created while it is down.
    pub is_required: bool,
    /// It has `matchConditions`, which only the API server can evaluate, so it may cover fewer pods than `covers` says.
    pub is_conditional: bool,
    namespaces: BTreeSet<String>,
    clients: Selector,
    backend_namespace: String,
    backends: Selector,
}

impl Webhook {
    /// Whether the pod's replacement would pass through it.
    pub fn covers(&self, pod: &Pod) -> bool {
        pod.controller.is_some() && self.namespaces.contains(&*pod.namespace) && self.clients.matches(&pod.labels)
    }

    pub fn is_served_by(&self, pod: &Pod) -> bool {
        *pod.namespace == self.backend_namespace && self.backends.matches(&pod.labels)
    }

    pub fn backends<'a>(&self, cluster: &'a Snapshot) -> impl Iterator<Item = &'a Rc<Pod>> {
        cluster.pods.in_namespace(&self.backend_namespace).into_iter().filter(|pod| self.is_served_by(pod))
    }

    /// As `is_locked_by`, where all the cluster's pods stay.
    pub fn is_locked_in(&self, cluster: &Snapshot, pod: &Pod) -> bool {
        self.is_served_by(pod) && self.is_locked_by(pod, self.backends(cluster))
    }

    /// What is true of a pod that locks it.
    pub fn deadlock(&self) -> String {
        format!("it is the only pod behind the webhook {}, which must admit its replacement", self.name)
    }

    /// Whether it needs this pod to admit the pod's own replacement. `staying` are the pods that could serve instead.
    pub fn is_locked_by<'a>(&self, pod: &Pod, mut staying: impl Iterator<Item = &'a Rc<Pod>>) -> bool {
        self.is_required
            && self.is_served_by(pod)
            && self.covers(pod)
            && pod.is_live()
            && !staying.any(|other| other.uid != pod.uid && self.is_served_by(other) && other.is_live())
    }
}

pub fn webhook(
    spec: &WebhookSpec,
    namespace: &str,
    backends: BTreeMap<String, String>,
    all: &[Rc<Namespace>],
) -> Webhook {
    let covered = all.iter().map(|it| &it.metadata).filter(|it| spec.namespace_selector.matches(&it.labels));
    Webhook {
        name: spec.name.clone(),
        is_required: spec.failure_policy == "Fail",
        is_conditional: !spec.match_conditions.is_empty(),
        namespaces: covered.map(|it| it.name.clone()).collect(),
        clients: spec.object_selector.clone(),
        backend_namespace: namespace.into(),
        backends: backends.into_iter().map(|(key, value)| Requirement::equals(key, value)).collect(),
    }
}
