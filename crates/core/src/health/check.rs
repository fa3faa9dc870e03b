//! Checks the health of the whole cluster, allowing for the nodes that a roll has taken out.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::surplus::most_replicas;
use super::{Advance, ExpectedReplicas, Filter, OwnerKey, PodHistory, PodVerdict, Record, Snapshot};
use crate::findings::{Cause, Finding, Ignored};
use crate::gather::Gather;
use crate::model::{Node, Phase, Pod, Stamp, Workload};
use crate::placement::could_run_on;
use crate::text;

const FAILED_BEFORE: &str = "FailedBefore";
const SURPLUS: &str = "SurplusReplica";

/// What may be unhealthy without failing the check. By default, only the parked nodes and their pods.
#[derive(Default)]
pub struct Exemptions<'a> {
    /// The nodes that are allowed to be out of service, each with the record of what ran on it, if there is one.
    pub out: BTreeMap<&'a str, Option<&'a Record>>,
    /// Whether to excuse pods that are Pending only because a node is cordoned.
    pub cordons: bool,
    /// Whether to excuse pods that are Pending because their workload wants more of them than can ever run.
    pub surplus: bool,
    /// The bare pods that had failed when this record was taken are excused.
    pub failed_before: Option<&'a Record>,
    /// Whether to excuse bare pods of work that have run and failed.
    pub failed_work: bool,
    /// The node that has just been restarted, for which nothing is excused.
    pub restarted: Option<&'a str>,
    /// Of the nodes that a roll has just restarted. A static pod that such a restart stopped has not crashed.
    pub kubelet_starts: BTreeMap<String, Stamp>,
    /// The UIDs of its pods that were unhealthy before. Tolerance and scope apply to them as on any other node.
    pub unwell_before: Option<&'a BTreeSet<String>>,
    pub expected_replicas: &'a [ExpectedReplicas],
    /// With `health_scope: affected`, the only owners that count.
    pub affected: Option<BTreeSet<&'a OwnerKey>>,
    pub tolerance: Tolerance<'a>,
}

impl Exemptions<'_> {
    fn was_unwell(&self, finding: &Finding) -> bool {
        finding.pod.as_ref().zip(self.unwell_before).is_some_and(|(pod, unwell)| unwell.contains(&*pod.uid))
    }

    fn is_failed_work(&self, pod: &Pod) -> bool {
        let has_run = pod.containers.iter().any(|container| container.state.terminated.is_some());
        self.failed_work && pod.is_failed_and_bare() && pod.is_work(false) && has_run
    }

    fn had_failed_before(&self, pod: &Pod) -> bool {
        let Some(own) = self.failed_before.filter(|_| pod.is_failed_and_bare()) else { return false };
        let mut records = self.out.values().flatten().chain([&own]);
        Some(pod.revision) <= own.failed_up_to || records.any(|record| record.failed_here.contains(&*pod.uid))
    }
}

#[derive(Default)]
pub enum Tolerance<'a> {
    #[default]
    Nothing,
    Everything,
    NoWorseThan(&'a BTreeMap<String, u32>),
}

#[derive(Default)]
pub struct Verdict {
    pub unhealthy: Vec<Finding>,
    pub ignored: Vec<Ignored>,
    /// How many pods each owner has unhealthy or missing, excused or not.
    pub unhealthy_counts: BTreeMap<String, u32>,
    /// The pods that are unhealthy or still starting, excused or not.
    pub unwell: Vec<Rc<Pod>>,
    /// Whether a pod was excused for a cordon. Just after an uncordon, that excuse may be out of date.
    pub excused_a_cordon: bool,
    /// Whether a pod that is not excused was unhealthy at some point since the previous check.
    pub relapsed: bool,
    /// The step that a rollout has made since the previous check.
    pub advance: Option<Advance>,
    pub warnings: Vec<String>,
}

pub fn check_cluster(
    cluster: &Snapshot,
    filter: &Filter,
    exemptions: &Exemptions<'_>,
    history: &mut PodHistory,
    now: Stamp,
) -> Verdict {
    let is_parked = |node: &&Rc<Node>| node.is_parked() && exemptions.restarted != Some(&node.name);
    let mut check = HealthCheck {
        parked: cluster.nodes.iter().filter(is_parked).map(|node| (node.name.as_str(), node)).collect(),
        cluster,
        filter,
        exemptions,
        verdict: Verdict::default(),
        unhealthy: Vec::new(),
        allowances: BTreeMap::new(),
        not_for_the_roll: BTreeMap::new(),
        moving: BTreeMap::new(),
        surplus: BTreeMap::new(),
        not_yet_available: BTreeMap::new(),
    };
    for expected in exemptions.out.values().flatten().flat_map(|record| &record.owners) {
        *check.moving.entry(expected.owner.clone()).or_default() += expected.moved;
    }
    check.allowances = check.moving.clone();
    history.kubelet_starts.clone_from(&exemptions.kubelet_starts);
    let in_doubt = cluster.pods.not_quiet();
    in_doubt.iter().for_each(|pod| check.check_pod(pod, history.check(pod, now)));
    history.note_losses(&in_doubt);
    cluster.not_yet_available(now).for_each(|pod| check.note_not_yet_available(pod));
    cluster.nodes.iter().for_each(|node| check.check_node(node));
    let counted = recount(cluster, in_doubt);
    for (owner, workload) in cluster.workloads.iter() {
        check.check_workload(
            owner,
            workload,
            counted.get(owner).map_or(workload.ready(), |ready| workload.ready().min(*ready)),
        );
    }
    let mut verdict = check.apply_scope_and_tolerance();
    check.check_expected_replicas(&mut verdict);
    verdict.warnings = warn_of_lasting_faults(&verdict.ignored);
    verdict
}

/// No wait would mend these, so a roll goes on. They are still faults.
fn warn_of_lasting_faults(ignored: &[Ignored]) -> Vec<String> {
    let faults = [
        (FAILED_BEFORE, "have no controller and had failed already"),
        (SURPLUS, "stay Pending, since their workloads want more replicas than there are nodes for"),
    ];
    let warn = |(reason, fault): (&str, &str)| {
        let pods = ignored.iter().filter(|it| it.reason == reason);
        let pods: BTreeSet<_> = pods.map(|it| format!("{}/{}", it.namespace, it.name)).gather();
        (!pods.is_empty()).then(|| format!("The roll goes on although these pods {fault}: {}.", text::few(pods, 5)))
    };
    faults.into_iter().filter_map(warn).collect()
}

/// Counts the ready pods of each owner that has a terminating or failed pod, since its status may still include that
/// pod.
fn recount(cluster: &Snapshot, in_doubt: Vec<&Rc<Pod>>) -> BTreeMap<OwnerKey, u32> {
    let losing =
        cluster.count_by_owner(in_doubt.into_iter().filter(|pod| pod.is_terminating() || pod.phase == Phase::Failed));
    let ready = cluster.count_by_owner(cluster.pods.related_to(losing.keys()).into_iter().filter(|it| it.is_serving()));
    losing.keys().map(|owner| (owner.clone(), ready.get(owner).copied().unwrap_or(0))).gather()
}

struct HealthCheck<'a> {
    parked: BTreeMap<&'a str, &'a Rc<Node>>,
    cluster: &'a Snapshot,
    filter: &'a Filter,
    exemptions: &'a Exemptions<'a>,
    verdict: Verdict,
    /// The findings before scope and tolerance are applied, each with its owner and the number of pods that it is
    /// about.
    unhealthy: Vec<(OwnerKey, u32, Finding)>,
    /// How many pods each owner may lack, because those pods are excused.
    allowances: BTreeMap<OwnerKey, u32>,
    /// The part of `allowances` that is due to parked nodes, surplus replicas, and cordons which this roll did not
    /// place. It does not lower the expected replicas, since those were counted without such pods.
    not_for_the_roll: BTreeMap<OwnerKey, u32>,
    /// For each owner, how many more unready pods may be excused as replacements for pods on nodes that are out.
    moving: BTreeMap<OwnerKey, u32>,
    /// For each owner, how many more Pending pods may be excused as surplus.
    surplus: BTreeMap<OwnerKey, u32>,
    /// Each owner's pods that are Ready, but not yet for minReadySeconds.
    not_yet_available: BTreeMap<OwnerKey, Vec<Rc<Pod>>>,
}

impl HealthCheck<'_> {
    fn is_restarted(&self, node: &str) -> bool {
        self.exemptions.restarted == Some(node)
    }

    fn check_pod(&mut self, pod: &Rc<Pod>, verdict: PodVerdict) {
        let is_parked = self.parked.contains_key(&*pod.node);
        if verdict != PodVerdict::Fine && pod.is_live() {
            self.verdict.unwell.push(pod.clone());
        }
        let cause = match verdict {
            PodVerdict::Fine => return,
            PodVerdict::Ignored(reason) => {
                if !pod.is_finished() && is_parked {
                    self.allow_apart_from_the_roll(self.cluster.owner_of(pod));
                } else if !pod.is_finished() && self.exemptions.out.contains_key(&*pod.node) {
                    self.allow(self.cluster.owner_of(pod));
                }
                return self.verdict.ignored.push(Ignored::pod(pod, reason));
            }
            PodVerdict::Unhealthy(cause) => cause,
        };
        let owner = self.cluster.owner_of(pod);
        *self.verdict.unhealthy_counts.entry(owner.to_string()).or_default() += 1;
        if is_parked || self.waits_for_a_parked_node(pod) {
            if !pod.ready {
                self.allow_apart_from_the_roll(owner);
            }
            return self.verdict.ignored.push(Ignored::pod(pod, "Parked"));
        }
        let excuse = if !self.filter.admits(&pod.namespace, &pod.labels) {
            "Excluded"
        } else if self.exemptions.had_failed_before(pod) {
            FAILED_BEFORE
        } else if self.exemptions.is_failed_work(pod) {
            "WorkFailed"
        } else if self.take_as_surplus(pod, &owner) {
            self.allow_apart_from_the_roll(owner);
            return self.verdict.ignored.push(Ignored::pod(pod, SURPLUS));
        } else if self.exemptions.out.contains_key(&*pod.node) {
            "NodeOut"
        } else if self.exemptions.cordons && waits_for_a_cordon(pod, self.cluster.nodes.iter()) {
            self.verdict.excused_a_cordon = true;
            let of_the_roll = |node: &&Rc<Node>| {
                self.is_restarted(&node.name) || self.exemptions.out.contains_key(node.name.as_str())
            };
            if !waits_for_a_cordon(pod, self.cluster.nodes.iter().filter(of_the_roll)) {
                *self.not_for_the_roll.entry(owner.clone()).or_default() += 1;
            }
            "WaitsForCordon"
        } else if !self.is_restarted(&pod.node) && self.moving.get(&owner).is_some_and(|left| *left > 0) {
            self.moving.entry(owner).and_modify(|left| *left -= 1);
            return self.verdict.ignored.push(Ignored::pod(pod, "NodeOut"));
        } else {
            return self.unhealthy.push((owner, 1, Finding::pod(pod, cause)));
        };
        if !pod.ready {
            self.allow(owner);
        }
        self.verdict.ignored.push(Ignored::pod(pod, excuse));
    }

    fn take_as_surplus(&mut self, pod: &Pod, owner: &OwnerKey) -> bool {
        if !self.exemptions.surplus || !pod.node.is_empty() || pod.unschedulable().is_none() {
            return false;
        }
        let left = self.surplus.entry(owner.clone()).or_insert_with(|| {
            let wanted = self.cluster.workloads.get(owner).map_or(0, |workload| workload.wanted());
            most_replicas(pod, &self.cluster.nodes).map_or(0, |most| wanted.saturating_sub(most))
        });
        left.checked_sub(1).inspect(|rest| *left = *rest).is_some()
    }

    /// Whether the scheduler has found no node for it, and a parked one could take it but for its cordon or its state.
    /// A pod that a node of the roll could take too may be waiting for that, and is judged as such.
    fn waits_for_a_parked_node(&self, pod: &Pod) -> bool {
        let names_a_closed_node = |message: &str| message.contains("unschedulable") || message.contains("taint");
        let is_of_the_roll =
            |node: &&Rc<Node>| self.exemptions.out.contains_key(node.name.as_str()) && !node.is_parked();
        pod.node.is_empty()
            && pod.unschedulable().is_some_and(names_a_closed_node)
            && self.parked.values().any(|node| (node.is_cordoned() || !node.is_ready()) && could_run_on(pod, node))
            && !waits_for_a_cordon(pod, self.cluster.nodes.iter().filter(is_of_the_roll))
    }

    fn allow_apart_from_the_roll(&mut self, owner: OwnerKey) {
        *self.not_for_the_roll.entry(owner.clone()).or_default() += 1;
        self.allow(owner);
    }

    fn note_not_yet_available(&mut self, pod: &Rc<Pod>) {
        let owner = self.cluster.owner_of(pod);
        if self.exemptions.out.contains_key(&*pod.node) {
            self.allow(owner.clone());
        }
        self.not_yet_available.entry(owner).or_default().push(pod.clone());
    }

    /// How many of an owner's `ready` pods are available.
    fn available(&self, owner: &OwnerKey, ready: u32) -> u32 {
        let waiting = self.not_yet_available.get(owner).map_or(0, Vec::len);
        ready.saturating_sub(waiting.try_into().unwrap_or(u32::MAX))
    }

    fn allow(&mut self, owner: OwnerKey) {
        *self.allowances.entry(owner).or_default() += 1;
    }

    fn check_node(&mut self, node: &Node) {
        if node.is_ready() {
            return;
        }
        let finding = Finding::new("Node", "", &node.name, Cause::new("NotReady", node.why_not_ready()));
        let owner = OwnerKey::node(&node.name);
        self.verdict.unhealthy_counts.insert(owner.to_string(), 1);
        if self.parked.contains_key(node.name.as_str()) {
            return self.verdict.ignored.push(finding.ignored("Parked"));
        }
        if self.exemptions.out.contains_key(node.name.as_str()) {
            return self.verdict.ignored.push(finding.ignored("NodeOut"));
        }
        self.unhealthy.push((owner, 1, finding));
    }

    fn check_workload(&mut self, owner: &OwnerKey, workload: &Workload, ready: u32) {
        let available = workload.available().min(self.available(owner, ready));
        let short = workload.wanted().saturating_sub(available);
        if short == 0 {
            return;
        }
        let count = self.verdict.unhealthy_counts.entry(owner.to_string()).or_default();
        *count = short.max(*count);
        let numbers = format!("{ready} of {} pods are ready", workload.wanted());
        let cause = match workload.failure_condition() {
            Some(failure) => Cause::new(&failure.reason, text::chain(&[&numbers, &text::quote(&failure.message)])),
            None if ready < workload.wanted() => Cause::new("TooFewReady", numbers),
            None => Cause::new("TooFewAvailable", too_few_available(workload, available, workload.wanted())),
        };
        let mut finding = owner.finding(cause);
        // Nothing on the restarted node is excused, so a finding that is about a pod there must name that node.
        if let Some(pod) =
            self.not_yet_available.get(owner).into_iter().flatten().find(|pod| self.is_restarted(&pod.node))
        {
            finding.node = pod.node.to_string();
        }
        let unexcused = short.saturating_sub(self.allowance(owner));
        if !self.admits(workload) {
            self.verdict.ignored.push(finding.ignored("Excluded"));
        } else if unexcused == 0 {
            self.verdict.ignored.push(finding.ignored("PodsExcused"));
        } else {
            self.unhealthy.push((owner.clone(), unexcused, finding));
        }
    }

    fn admits(&self, workload: &Workload) -> bool {
        [&workload.metadata.labels, workload.pod_labels()]
            .iter()
            .all(|labels| self.filter.admits(&workload.metadata.namespace, labels))
    }

    fn allowance(&self, owner: &OwnerKey) -> u32 {
        // A node that is out or parked may lack the DaemonSet's pod altogether.
        let out = self.exemptions.out.iter().filter(|(node, _)| !self.parked.contains_key(**node));
        let away = out.chain(self.parked.keys().map(|node| (node, &None)));
        let lacks_its_pod = |(node, record): &(&&str, &Option<&Record>)| {
            let expected = match record {
                Some(record) => record.node_pods.iter().any(|node_pod| node_pod.owner == *owner),
                None => self.cluster.node(node).is_some_and(|node| !node.is_ready()),
            };
            expected
                && !self.cluster.pods_on(node).any(|pod| !pod.is_finished() && self.cluster.owner_of(pod) == *owner)
        };
        let absent = if owner.is("DaemonSet") { away.filter(lacks_its_pod).count() } else { 0 };
        self.allowances.get(owner).copied().unwrap_or(0) + u32::try_from(absent).unwrap_or(u32::MAX)
    }

    /// Sorts the findings into unhealthy and ignored, by `health_scope` and `tolerate_existing`.
    fn apply_scope_and_tolerance(&mut self) -> Verdict {
        // A broken pod is also missing from its workload, so take the larger of the two counts rather than their sum.
        let mut counts = BTreeMap::<OwnerKey, (u32, u32)>::new();
        for (owner, weight, finding) in &self.unhealthy {
            let (pods, short) = counts.entry(owner.clone()).or_default();
            *(if finding.pod.is_some() { pods } else { short }) += weight;
        }
        let mut verdict = std::mem::take(&mut self.verdict);
        for (owner, _, finding) in std::mem::take(&mut self.unhealthy) {
            let (pods, short) = counts[&owner];
            let tolerated = match self.exemptions.tolerance {
                Tolerance::Nothing => false,
                Tolerance::Everything => true,
                Tolerance::NoWorseThan(before) => {
                    before.get(&owner.to_string()).is_some_and(|before| pods.max(short) <= *before)
                }
            };
            let in_scope =
                owner.is("Node") || self.exemptions.affected.as_ref().is_none_or(|owners| owners.contains(&owner));
            match (in_scope, tolerated) {
                _ if self.is_restarted(&finding.node) && !self.exemptions.was_unwell(&finding) => {
                    verdict.unhealthy.push(finding)
                }
                (false, _) => verdict.ignored.push(finding.ignored("NotAffected")),
                (true, true) => verdict.ignored.push(finding.ignored("Tolerated")),
                (true, false) => verdict.unhealthy.push(finding),
            }
        }
        verdict
    }

    /// Checks that each owner has as many ready pods as before the restart. It counts pods, because a workload's status
    /// lags and custom resources have no standard status.
    fn check_expected_replicas(&self, verdict: &mut Verdict) {
        let expected_replicas = self.exemptions.expected_replicas;
        let owners = &mut expected_replicas.iter().map(|expected| &expected.owner);
        let pods = self.cluster.pods_of(&self.cluster.pods, owners, &|pod| !self.parked.contains_key(&*pod.node));
        for expected @ ExpectedReplicas { owner, ready: before, .. } in expected_replicas {
            let workload = self.cluster.workloads.get(owner);
            let due = match workload {
                Some(workload) if self.admits(workload) => workload.wanted().min(*before),
                None if !expected.is_watched() && self.filter.admits_namespace(&owner.namespace) => *before,
                _ => 0,
            };
            let has = pods[owner].iter().filter(|pod| expected.is_met_by(pod)).count() as u32;
            let excused = self.allowance(owner) - self.not_for_the_roll.get(owner).copied().unwrap_or(0);
            let available = self.available(owner, has);
            if available + excused >= due || verdict.unhealthy.iter().any(|finding| owner.is_subject_of(finding)) {
                continue;
            }
            let cause = match workload.filter(|_| has + excused >= due) {
                Some(workload) => Cause::new("TooFewAvailable", too_few_available(workload, available, due)),
                None => {
                    let had = text::count(*before as usize, "ready pod");
                    Cause::new("NotReplaced", format!("it had {had} before the restart, and has {has} now"))
                }
            };
            verdict.unhealthy.push(owner.finding(cause));
        }
    }
}

fn too_few_available(workload: &Workload, available: u32, wanted: u32) -> String {
    let seconds = workload.min_ready().as_secs();
    format!("{available} of {wanted} pods are available, that is, Ready for its minReadySeconds of {seconds}")
}

/// Whether only a cordon keeps the pod Pending. The scheduler's message mentions the cordon for any pod that fits
/// nowhere, so the pod must also be able to run on one of the cordoned `nodes`.
fn waits_for_a_cordon<'a>(pod: &Pod, mut nodes: impl Iterator<Item = &'a Rc<Node>>) -> bool {
    pod.node.is_empty()
        && pod.unschedulable().is_some_and(|message| message.contains("unschedulable"))
        && !pod.tolerates_cordon()
        && nodes.any(|node| node.is_cordoned() && could_run_on(pod, node))
}

#[cfg(test)]
mod cases;
#[cfg(test)]
mod tests;
