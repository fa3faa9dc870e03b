//! The admission webhooks that new pods pass through: which pods each covers, and which pods serve it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use serde::Deserialize;

use super::{DrainOptions, KeepAvailable, Permissions};
use crate::cluster::model::{Namespace, Pod, WebhookConfiguration, WebhookSpec};
use crate::cluster::{Api, ApiError, Path, Requirement, Selector};
use crate::failure::Outcome;
use crate::health::Snapshot;
use crate::progress::Progress;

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    selector: BTreeMap<String, String>,
}

/// Leaves out those that are called by URL or through a Service without a selector: no pod is known to serve them.
pub async fn read(
    api: &Api,
    progress: &Progress,
    options: &DrainOptions,
    permissions: Permissions,
) -> Outcome<Vec<Webhook>> {
    if options.keep_available == KeepAvailable::Off {
        return Ok(Vec::new());
    }
    match read_all(api).await {
        Err(error) if error.code() == Some(403) && permissions == Permissions::Kubectl => {
            progress.warn(format!(
                "Admission webhooks may not be read, so one may move together with its clients: {error}"
            ));
            Ok(Vec::new())
        }
        // The server has this API group turned off.
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        webhooks => Ok(webhooks?),
    }
}

async fn read_all(api: &Api) -> Result<Vec<Webhook>, ApiError> {
    let lists = WebhookConfiguration::paths().map(async |path| api.list_optional::<WebhookConfiguration>(&path).await);
    let configurations = try_join_all(lists).await?.concat();
    let specs = configurations.iter().flat_map(|it| &it.webhooks).filter(|spec| spec.admits_new_pods());
    let specs: Vec<_> = specs.filter_map(|spec| Some((spec, spec.client_config.service.as_ref()?))).collect();
    if specs.is_empty() {
        return Ok(Vec::new());
    }
    let names: BTreeSet<_> = specs.iter().map(|(_, service)| *service).collect();
    let services =
        names.iter().map(|it| api.get_optional::<Service>(Path::of("v1", &it.namespace, "services").join(&it.name)));
    let all_namespaces = Path::of("v1", "", "namespaces");
    let (services, namespaces) =
        tokio::try_join!(try_join_all(services), api.list_optional::<Namespace>(&all_namespaces))?;
    let services: BTreeMap<_, _> = names.into_iter().zip(services).collect();
    let webhooks = specs.into_iter().filter_map(|(spec, service)| {
        let selector = &services[service].as_ref()?.spec.selector;
        (!selector.is_empty()).then(|| webhook(spec, &service.namespace, selector.clone(), &namespaces))
    });
    Ok(webhooks.collect())
}

fn webhook(spec: &WebhookSpec, namespace: &str, backends: BTreeMap<String, String>, all: &[Rc<Namespace>]) -> Webhook {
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
