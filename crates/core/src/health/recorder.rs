//! Takes the records of nodes that go together. What concerns the whole cluster is counted once for them all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::bystanders::IdleWorkloads;
use super::record::NodePod;
use super::{ExpectedJob, ExpectedReplicas, Filter, Kill, OwnerKey, Record, Snapshot};
use crate::gather::Gather;
use crate::model::Pod;

pub struct Recorder<'a> {
    cluster: &'a Snapshot,
    filter: &'a Filter,
    failed_up_to: Option<u64>,
    ready_replicas: BTreeMap<OwnerKey, u32>,
    daemons: BTreeMap<OwnerKey, u32>,
    /// For each owner that has a service which only a budget gives away, the UIDs of its work.
    work_beside_services: BTreeMap<OwnerKey, BTreeSet<String>>,
    pods_of_jobs: Vec<&'a Rc<Pod>>,
    idle: IdleWorkloads,
}

/// Whether a budget would make a service of it.
fn depends_on_budget(pod: &Pod) -> bool {
    pod.is_live() && pod.is_service(true) && !pod.is_service(false)
}

fn is_work(cluster: &Snapshot, pod: &Pod) -> bool {
    pod.is_work(depends_on_budget(pod) && cluster.budgets.iter().any(|budget| budget.covers(pod)))
}

impl<'a> Recorder<'a> {
    /// Whether the records of `nodes` need the cluster's budgets.
    pub fn needs_budgets(cluster: &Snapshot, nodes: &[String]) -> bool {
        nodes.iter().flat_map(|node| cluster.pods_on(node)).any(|pod| depends_on_budget(pod))
    }

    pub fn new(cluster: &'a Snapshot, nodes: &[String], filter: &'a Filter) -> Self {
        let owners = cluster.count_by_owner(nodes.iter().flat_map(|node| cluster.pods_on(node)));
        let related = cluster.pods.related_to(owners.keys());
        let failed = cluster.pods.not_quiet().into_iter().filter(|pod| pod.is_failed_and_bare());
        let parked: BTreeSet<_> = cluster.nodes.iter().filter(|it| it.is_parked()).map(|it| it.name.as_str()).gather();
        let related = || related.iter().copied();
        let is_replica = |pod: &Pod| pod.is_serving() && !is_work(cluster, pod);
        let mut work_beside_services = BTreeMap::new();
        for (owner, pods) in cluster.group_by_owner(related().filter(|pod| depends_on_budget(pod)).collect()) {
            let (work, services): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| is_work(cluster, pod));
            if !services.is_empty() {
                work_beside_services.insert(owner, work.iter().map(|pod| pod.uid.to_string()).collect());
            }
        }
        Self {
            work_beside_services,
            pods_of_jobs: related().filter(|pod| pod.owned_by("Job").is_some()).collect(),
            idle: IdleWorkloads::of(cluster),
            cluster,
            filter,
            failed_up_to: failed.map(|pod| pod.revision).max(),
            ready_replicas: cluster
                .count_by_owner(related().filter(|it| is_replica(it) && !parked.contains(&*it.node))),
            daemons: cluster.count_by_owner(related().filter(|pod| pod.is_daemon() && !pod.is_finished())),
        }
    }

    /// `node` is one of those given to `new`. A pod that `may_leave` may also stay.
    pub fn take(&self, node: &str, may_leave: impl Fn(&Pod) -> bool) -> Record {
        let (cluster, pods) = (self.cluster, || self.cluster.pods_on(node));
        let staying = pods().filter(|pod| pod.is_node_pod() && !pod.is_finished());
        let staying: BTreeMap<_, _> = staying.map(|pod| (cluster.owner_of(pod), pod)).gather();

        // A service must be there after the restart, whether it moves or stays. Work is not owed.
        let checked = || pods().filter(|pod| pod.is_live() && self.filter.admits(&pod.namespace, &pod.labels));
        let is_expected = |pod: &&Rc<Pod>| !is_work(cluster, pod) && (may_leave(pod) || !pod.is_node_pod());
        let mut owners = BTreeMap::new();
        for pod in checked().filter(is_expected) {
            let Some(controller) = pod.controller.as_ref().filter(|it| !it.is_built_in("Job")) else { continue };
            let expected = owners.entry(cluster.owner_of(pod)).or_insert_with_key(|owner| ExpectedReplicas {
                owner: owner.clone(),
                ready: self.ready_replicas.get(owner).copied().unwrap_or(0),
                api_version: controller.api_version.as_str().into(),
                uid: controller.uid.as_str().into(),
                moved: 0,
                long_running_only: true,
                services_but_for: self.work_beside_services.get(owner).cloned(),
            });
            expected.moved += u32::from(may_leave(pod));
        }
        Record {
            node_pods: staying.into_iter().map(|(owner, pod)| self.node_pod(owner, pod)).collect(),
            owners: owners.into_values().collect(),
            known_kills: pods().filter_map(|pod| Kill::of(pod)).map(|kill| kill.id()).collect(),
            jobs: ExpectedJob::all_among(checked(), &self.pods_of_jobs),
            idle: self.idle.clone(),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::PodHistory;
    use super::super::check_cluster;
    use super::super::samples::{at, cluster, pod};
    use super::super::{Exemptions, Tolerance};
    use super::*;

    #[test]
    fn an_owner_owes_its_services_and_not_its_work() {
        let budget = json!({"metadata": {"namespace": "shop"}, "spec": {"selector": {"matchLabels": {"app": "kept"}}}});
        for (before, needs_budgets, after, is_owed) in [
            ("a ready Vm/x", false, "", true),
            ("a ready once probed Vm/x", false, "", true),
            ("a ready once probed Vm/x", false, "b ready once probed Vm/x", false),
            ("a ready once probed Vm/x", false, "a succeeded once probed Vm/x, b ready once Vm/x", true),
            ("a ready once Vm/x", true, "", false),
            ("kept-1 ready once Vm/x", true, "", true),
            ("kept-1 ready once Vm/x", true, "kept-1 ready once Vm/x", false),
            ("kept-1 ready once Vm/x, task ready once Vm/x", true, "kept-2 ready once Vm/x", false),
            ("kept-1 ready once Vm/x, task ready once Vm/x", true, "task ready once Vm/x", true),
            ("kept-1 ready once probed Job/x", false, "", false),
            ("kept-1 ready once", false, "", false),
            ("kept-1 ready once Vm/x @other", false, "", false),
        ] {
            let (mut earlier, nodes, filter) = (cluster(before), ["here".into()], Filter::default());
            assert_eq!(Recorder::needs_budgets(&earlier, &nodes), needs_budgets, "{before}");
            earlier.budgets.push(serde_json::from_value(budget.clone()).unwrap());
            let record = Recorder::new(&earlier, &nodes, &filter).take("here", |_| true);
            let exemptions = Exemptions { expected_replicas: &record.owners, ..Exemptions::default() };
            let verdict = check_cluster(&cluster(after), &filter, &exemptions, &mut PodHistory::default(), at(0));
            assert_eq!(!verdict.unhealthy.is_empty(), is_owed, "{before} | {after}");
        }
    }

    #[test]
    fn a_pod_that_stayed_is_held_to_how_it_was() {
        // Whether it holds the uncordon, and whether it fails the later check with `tolerate_existing` or a narrow scope.
        for (before, after, rebooted, holds_cordon, fails) in [
            ("a ready", "a ready", false, false, false),
            ("a ready", "a unready", false, true, true),
            ("a ready", "a unready", true, false, true),
            ("a unready", "a unready", false, false, false),
            ("a unready DaemonSet/cni", "a unready DaemonSet/cni", true, true, true),
            ("a ready once", "a succeeded once", false, false, false),
            ("a ready once", "a failed once", false, false, false),
            ("a ready once probed", "a failed once probed", false, true, true),
        ] {
            let filter = Filter::default();
            let check = |pods, exemptions: &Exemptions<'_>| {
                check_cluster(&cluster(pods), &filter, exemptions, &mut PodHistory::default(), at(0))
            };
            let (mut record, first) = (Record::default(), check(before, &Exemptions::default()));
            record.note_unwell("here", &first.unwell);
            let strict = || Exemptions {
                restarted: Some("here"),
                failed_work: true,
                unwell_before: Some(&record.unwell_here),
                ..Exemptions::default()
            };
            let is_due = record.is_due_before_uncordon(&pod(after), rebooted, &filter);
            assert_eq!(is_due && !check(after, &strict()).unhealthy.is_empty(), holds_cordon, "{before} | {after}");
            let tolerant = Exemptions { tolerance: Tolerance::NoWorseThan(&first.unhealthy_counts), ..strict() };
            for exemptions in [tolerant, Exemptions { affected: Some(BTreeSet::new()), ..strict() }] {
                assert_eq!(!check(after, &exemptions).unhealthy.is_empty(), fails, "{before} | {after}");
            }
        }
    }
}
