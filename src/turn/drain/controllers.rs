//! Finds out why a controller has not created the pods that a budget or a surge waits for.

use std::rc::Rc;

use futures::future::join_all;
use noderoll_core::findings::Blocker;
use noderoll_core::health::{OwnerKey, Snapshot};
use noderoll_core::model::{ApiError, Event, Pod, Workload, WorkloadKind};
use noderoll_core::text;

use crate::kube::client::Api;

/// The workloads and FailedCreate events of one namespace.
pub struct Controllers {
    pub namespace: String,
    cluster: Snapshot,
    failed_creates: Vec<Rc<Event>>,
    /// The lists that could not be read. The others are still used.
    pub errors: Vec<ApiError>,
}

impl Controllers {
    pub async fn read(api: &Api, namespace: &str) -> Self {
        let kinds = WorkloadKind::ALL;
        let workloads = join_all(kinds.map(async |kind| (kind, api.list_optional(&kind.path(namespace)).await)));
        let events = Event::path(namespace).where_fields(&[("reason", "FailedCreate")]);
        let (workloads, events) = tokio::join!(workloads, api.list_optional(&events));

        let (mut cluster, mut errors) = (Snapshot::default(), Vec::new());
        for (kind, list) in workloads {
            cluster.add_workloads(kind, list.map_err(|error| errors.push(error)).unwrap_or_default());
        }
        let failed_creates = events.map_err(|error| errors.push(error)).unwrap_or_default();
        Self { namespace: namespace.into(), cluster, failed_creates, errors }
    }

    /// Says which controller cannot create a pod that `blocker` waits for, and quotes it.
    /// `pods` are those that its budget covers, or those of its Deployment.
    pub fn create_failure(&self, blocker: &Blocker, pods: &[&Rc<Pod>]) -> Option<String> {
        let live = pods.iter().copied().filter(|pod| !pod.is_terminating() && !pod.is_finished());
        let live = self.cluster.count_by_owner(live);
        // A budget also waits for a workload that it covers and that has no pod left.
        let covered = |workload: &Workload| blocker.budget.as_ref().is_some_and(|it| it.selects(workload.pod_labels()));
        let covered = self.cluster.workloads.iter().filter(|(_, workload)| covered(workload)).map(|(owner, _)| owner);
        live.keys().chain(covered).find_map(|owner| {
            let workload = self.cluster.workloads.get(owner);
            let words = match workload.and_then(|workload| workload.replica_failure()) {
                Some(failure) => text::chain(&["ReplicaFailure", &failure.message]),
                // An event outlives its cause by an hour, so it counts only while pods are missing.
                None if workload.is_some_and(|it| live.get(owner).copied().unwrap_or(0) >= it.wanted()) => return None,
                None => text::chain(&["FailedCreate", &self.latest_event(owner)?.message]),
            };
            Some(format!("{owner} cannot create a pod: {}", text::quote(&words)))
        })
    }

    fn latest_event(&self, owner: &OwnerKey) -> Option<&Rc<Event>> {
        let about_owner = |event: &&Rc<Event>| {
            let object = &event.involved_object;
            OwnerKey::in_api(&object.api_version, &object.kind, &object.namespace, &object.name) == *owner
        };
        self.failed_creates.iter().filter(about_owner).max_by_key(|event| event.last_seen())
    }
}
