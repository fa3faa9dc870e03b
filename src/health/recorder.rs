//! Takes the records of nodes that go together. What concerns the whole cluster is counted once for them all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::record::{ExpectedReplicas, NodePod, is_replica};
use super::{Filter, OwnerKey, Record, Snapshot};
use crate::cluster::model::Pod;

pub struct Recorder<'a> {
    cluster: &'a Snapshot,
    filter: &'a Filter,
    failed_up_to: Option<u64>,
    ready_replicas: BTreeMap<OwnerKey, u32>,
    daemons: BTreeMap<OwnerKey, u32>,
}

impl<'a> Recorder<'a> {
    pub fn new(cluster: &'a Snapshot, nodes: &[String], filter: &'a Filter) -> Self {
        let owners = cluster.count_by_owner(nodes.iter().flat_map(|node| cluster.pods_on(node)));
        let related = cluster.pods.related_to(owners.keys());
        let failed = cluster.pods.not_quiet().into_iter().filter(|pod| pod.is_failed_and_bare());
        let parked: BTreeSet<_> = cluster.nodes.iter().filter(|it| it.is_parked()).map(|it| it.name.as_str()).collect();
        let related = || related.iter().copied();
        Self {
            cluster,
            filter,
            failed_up_to: failed.map(|pod| pod.revision).max(),
            ready_replicas: cluster
                .count_by_owner(related().filter(|it| is_replica(it) && !parked.contains(&*it.node))),
            daemons: cluster.count_by_owner(related().filter(|pod| pod.is_daemon() && !pod.is_finished())),
        }
    }

    /// `node` is one of those given to `new`.
    pub fn take(&self, node: &str, leaves: impl Fn(&Pod) -> bool) -> Record {
        let (cluster, pods) = (self.cluster, || self.cluster.pods_on(node));
        let staying = pods().filter(|pod| pod.is_node_pod() && !pod.is_finished());
        let staying: BTreeMap<_, _> = staying.map(|pod| (cluster.owner_of(pod), pod)).collect();

        // A pod that is not drained must be there after the restart too, unless it runs to completion.
        let keeps_running = |pod: &Pod| !pod.runs_to_completion && !pod.is_node_pod();
        let is_expected = |pod: &&Rc<Pod>| {
            (leaves(pod) || keeps_running(pod)) && pod.is_live() && self.filter.admits(&pod.namespace, &pod.labels)
        };
        let mut owners = BTreeMap::new();
        for pod in pods().filter(is_expected) {
            let Some(controller) = pod.controller.as_ref().filter(|it| !it.is_built_in("Job")) else { continue };
            let expected = owners.entry(cluster.owner_of(pod)).or_insert_with_key(|owner| ExpectedReplicas {
                owner: owner.clone(),
                ready: self.ready_replicas.get(owner).copied().unwrap_or(0),
                api_version: controller.api_version.clone(),
                uid: controller.uid.clone(),
                moved: 0,
                long_running_only: true,
            });
            expected.moved += u32::from(leaves(pod));
        }
        Record {
            node_pods: staying.into_iter().map(|(owner, pod)| self.node_pod(owner, pod)).collect(),
            owners: owners.into_values().collect(),
            failed_up_to: self.failed_up_to,
            failed_here: pods().filter(|pod| pod.is_failed_and_bare()).map(|pod| pod.uid.to_string()).collect(),
            ..Record::default()
        }
    }

    fn node_pod(&self, owner: OwnerKey, pod: &Pod) -> NodePod {
        let (wanted, api_version) = match pod.controller.as_ref().filter(|_| !owner.group.is_empty()) {
            None => (self.cluster.workloads.get(&owner).map(|workload| workload.wanted()), String::new()),
            // The check before a restart does not read this kind, so its pods give its size.
            Some(controller) => (self.daemons.get(&owner).copied(), controller.api_version.clone()),
        };
        NodePod { owner, wanted: wanted.unwrap_or(0), api_version }
    }
}
