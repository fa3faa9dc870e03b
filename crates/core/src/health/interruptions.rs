//! Measures how long each workload has no ready pod during a node's turn. Pure: it is told of each change, and the time.
//!
//! A turn is several calls, and nobody watches between them. There the pods' own stamps give the times, to the second.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::missed_outages::possibly_lost;
use super::{ExpectedReplicas, OwnerKey, PodIndex, PodsByOwner, Record, Snapshot, why_stuck};
use crate::gather::Gather;
use crate::model::{Phase, Pod, Stamp};
use crate::text;

#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub enum InterruptionReason {
    SingleReplica,
    /// Its last ready pod was evicted because no other could become ready.
    NoReplacement,
    KeepAvailableOff,
    /// Its pods were not drained, and the node rebooted.
    Rebooted,
    /// A pod of higher priority took its place.
    Preempted,
    /// Its last ready pod was not evicted, and stopped being ready. A later release's reason reads as this one too.
    #[default]
    #[serde(other)]
    NotReady,
}

/// What one workload has lost so far. It is stored with the claim.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Interruption {
    #[serde(flatten)]
    pub owner: OwnerKey,
    pub millis: u64,
    /// While it has no ready pod: the moment up to which `millis` counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down_at: Option<Timestamp>,
    /// None while it has always had a ready pod.
    pub reason: Option<InterruptionReason>,
    /// Why a new pod could not start: a reason, and after a colon what the pod says, which is never stored.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub obstacle: String,
}

impl Interruption {
    fn of(owner: OwnerKey) -> Self {
        Self { owner, millis: 0, down_at: None, reason: None, obstacle: String::new() }
    }

    fn without_pods_words(&self) -> Self {
        Self { obstacle: self.obstacle.split(':').next().unwrap_or_default().into(), ..self.clone() }
    }

    fn begin(&mut self, at: Timestamp, reason: InterruptionReason) {
        self.down_at.get_or_insert(at);
        self.reason.get_or_insert(reason);
    }

    fn count_until(&mut self, now: Timestamp) {
        if let Some(at) = self.down_at.as_mut().filter(|at| now > **at) {
            self.millis += now.duration_since(std::mem::replace(at, now)).as_millis() as u64;
        }
    }

    fn end(&mut self, at: Timestamp) {
        self.count_until(at);
        self.down_at = None;
    }
}

/// The turn whose interruptions are measured.
#[derive(Clone, Copy)]
pub struct Measured<'a> {
    pub node: &'a str,
    /// The nodes that go with it. What is lost on them is measured by their own turns.
    pub batch: &'a [String],
    pub keeps_available: bool,
    pub record: &'a Record,
    /// What earlier calls have measured.
    pub stored: &'a [Interruption],
    /// When the turn began, if nobody has watched for a part of the time since.
    pub since: Option<Stamp>,
    /// Nothing that was missed began before this.
    pub last_look: Timestamp,
    /// When the kubelet started, on its own clock, if the node has rebooted since `last_look`.
    pub rebooted: Option<Stamp>,
}

#[derive(Default)]
pub struct InterruptionLog {
    node: String,
    keeps_available: bool,
    /// The other nodes of the batch.
    mates: BTreeSet<String>,
    /// The node's workloads, and the others to which something has happened.
    workloads: BTreeMap<OwnerKey, Tracked>,
    /// The owners that had no ready pod to lose, or want none any more.
    passed_over: BTreeSet<OwnerKey>,
    /// It is still true of each owner that is neither in `workloads` nor passed over.
    earlier: PodsByOwner,
    /// The recorded owners whose services are known only by their budgets.
    by_budget: BTreeMap<OwnerKey, ExpectedReplicas>,
    /// The workloads without their pods, to find a pod's owner.
    owners: Snapshot,
    /// After a reboot, a Ready on the node that is no newer than this was written before it.
    stale_until: Option<Stamp>,
    /// None until the log has begun.
    last_look: Option<Timestamp>,
    is_watching: bool,
}

struct Tracked {
    interruption: Interruption,
    replicas: u32,
    /// The UIDs of its ready pods. Most have one or two, for which a set would take several times the memory.
    ready: Vec<Box<str>>,
    /// It had no pod on the node.
    is_bystander: bool,
    /// The claim's record tells a later call that it had a ready pod.
    is_recorded: bool,
    /// An operator has deleted its last pod, and made no other. That is how a deletion or a scaling to 0 looks.
    seems_unwanted: bool,
}

impl Tracked {
    fn new(interruption: Interruption, replicas: u32, is_bystander: bool) -> Self {
        Self { interruption, replicas, ready: Vec::new(), is_bystander, is_recorded: false, seems_unwanted: false }
    }

    fn was_interrupted(&self) -> bool {
        self.interruption.reason.is_some() && !self.seems_unwanted
    }
}

impl InterruptionLog {
    /// Begins to watch, or goes on after a pause.
    pub fn begin(&mut self, turn: Measured<'_>, cluster: &Snapshot, now: Timestamp) {
        (self.node, self.keeps_available, self.stale_until) = (turn.node.into(), turn.keeps_available, turn.rebooted);
        self.owners = Snapshot { workloads: cluster.workloads.clone(), ..Snapshot::default() };
        self.mates = turn.batch.iter().filter(|node| *node != turn.node).cloned().collect();
        let by_budget = turn.record.owners.iter().filter(|it| it.services_but_for.is_some());
        self.by_budget = by_budget.map(|it| (it.owner.clone(), it.clone())).collect();
        self.earlier = PodsByOwner::new(cluster.pods.clone());

        self.track_own(turn, cluster);
        if let Some(since) = turn.since {
            self.track_missed(cluster, possibly_lost(cluster, turn.record, since));
        }
        self.last_look = self.last_look.max(Some(turn.last_look));
        self.is_watching = true;
        self.note_all(&cluster.pods, now);
        self.forget_unwanted(cluster);
    }

    /// The workloads that have or had a pod on the node, and those that earlier calls have tracked.
    fn track_own(&mut self, turn: Measured<'_>, cluster: &Snapshot) {
        // A DaemonSet with several ready pods is left to be a bystander, which saves unpacking one pod for each node.
        let is_widespread = |pod: &Pod| {
            pod.is_daemon() && cluster.workloads.get(&cluster.owner_of(pod)).is_some_and(|set| set.ready() > 1)
        };
        let here =
            cluster.pods_on(turn.node).filter(|pod| self.is_service(pod) && pod.is_live() && !is_widespread(pod));
        let here = cluster.count_by_owner(here);
        let tracked = turn.record.owners.iter().map(|it| &it.owner).chain(turn.stored.iter().map(|it| &it.owner));
        let is_counted = |pod: &Pod| pod.is_live() && self.is_service(pod);
        let live = cluster.pods_of(&cluster.pods, &mut here.keys().chain(tracked), &is_counted);
        let ready_of = |owner: &OwnerKey| live.get(owner).into_iter().flatten().filter(|pod| pod.ready);

        // A workload that was down before the turn is not the roll's doing. The oldest records count work too.
        let recorded = turn.record.owners.iter().filter(|it| it.ready > 0 && (it.long_running_only || it.is_watched()));
        let serving = here.keys().filter(|owner| ready_of(owner).next().is_some());
        let fresh = recorded.map(|it| &it.owner).chain(serving).cloned().map(Interruption::of);
        let in_record: BTreeSet<_> = turn.record.owners.iter().map(|it| &it.owner).gather();
        for interruption in turn.stored.iter().cloned().chain(fresh) {
            let owner = interruption.owner.clone();
            let wanted = cluster.workloads.get(&owner).map(|workload| workload.wanted());
            let replicas = wanted.or(live.get(&owner).map(|pods| pods.len().max(1) as u32)).unwrap_or(1);
            let is_bystander = !here.contains_key(&owner) && !in_record.contains(&owner);
            let tracked = Tracked::new(interruption, replicas, is_bystander);
            self.workloads.entry(owner).or_insert(tracked);
        }
        for expected in turn.record.owners.iter().filter(|it| it.ready > 0) {
            self.workloads.get_mut(&expected.owner).into_iter().for_each(|tracked| tracked.is_recorded = true);
        }
        for (owner, tracked) in self.workloads.iter_mut().filter(|_| turn.rebooted.is_some()) {
            if here.contains_key(owner) && ready_of(owner).all(|pod| *pod.node == *turn.node) {
                tracked.interruption.begin(turn.last_look, InterruptionReason::Rebooted);
            }
        }
    }

    /// `owners` had a ready pod when the turn began.
    fn track_missed(&mut self, cluster: &Snapshot, owners: BTreeSet<OwnerKey>) {
        // The pods of a whole batch are not unpacked for nothing.
        if owners.is_empty() {
            return;
        }
        let on_mates = cluster.count_by_owner(self.mates.iter().flat_map(|node| cluster.pods_on(node)));
        for owner in owners.into_iter().filter(|owner| !on_mates.contains_key(owner)) {
            self.workloads.entry(owner.clone()).or_insert_with(|| Tracked::new(Interruption::of(owner), 1, true));
        }
    }

    /// Begins to track an owner to which something happens for the first time, if it had a ready pod until then.
    fn track_bystander(&mut self, owner: &OwnerKey) {
        if self.workloads.contains_key(owner) || self.passed_over.contains(owner) {
            return;
        }
        let mut ready = self.earlier.related_to(owner);
        ready.retain(|pod| self.is_service(pod) && pod.is_serving() && self.owners.owner_of(pod) == *owner);
        // The turn of a mate measures the workloads that it moves.
        let is_a_mates = ready.iter().any(|pod| self.mates.contains(&*pod.node) && !pod.is_daemon())
            || ready.iter().all(|pod| self.mates.contains(&*pod.node));
        if ready.is_empty() || is_a_mates {
            self.passed_over.insert(owner.clone());
            return;
        }
        let tracked = Tracked::new(Interruption::of(owner.clone()), ready.len() as u32, true);
        let ready = ready.iter().map(|pod| pod.uid.clone()).collect();
        self.workloads.insert(owner.clone(), Tracked { ready, ..tracked });
    }

    fn is_service(&self, pod: &Pod) -> bool {
        let has_budget = || self.by_budget.get(&self.owners.owner_of(pod)).is_some_and(|it| it.vouches_for(pod));
        pod.is_service(pod.runs_to_completion && has_budget())
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.is_serving() && (*pod.node != self.node || self.stale_until.is_none_or(|at| pod.ready_changed > Some(at)))
    }

    fn reason(&self, tracked: &Tracked, was_preempted: bool, has_left_the_node: bool) -> InterruptionReason {
        match has_left_the_node && !tracked.is_bystander && !tracked.interruption.owner.is("DaemonSet") {
            _ if was_preempted => InterruptionReason::Preempted,
            false => InterruptionReason::NotReady,
            true if tracked.replicas <= 1 => InterruptionReason::SingleReplica,
            true if self.keeps_available => InterruptionReason::NoReplacement,
            true => InterruptionReason::KeepAvailableOff,
        }
    }

    /// One change, as it happens.
    pub fn note(&mut self, pod: &Pod, exists: bool, now: Timestamp) {
        self.last_look = Some(now);
        if !self.is_service(pod) {
            return;
        }
        let owner = self.owners.owner_of(pod);
        self.track_bystander(&owner);
        let Some(tracked) = self.workloads.get(&owner).filter(|_| !self.passed_over.contains(&owner)) else { return };
        let (is_ready, is_deleted) = (exists && self.is_ready(pod), !exists || pod.is_terminating());
        let reason = self.reason(tracked, pod.preempted, *pod.node == self.node && is_deleted);
        let is_watched = self.owners.workloads.contains_key(&owner);
        let Some(tracked) = self.workloads.get_mut(&owner) else { return };
        tracked.seems_unwanted &= is_deleted;
        tracked.ready.retain(|uid| *uid != pod.uid);
        if is_ready {
            tracked.ready.push(pod.uid.clone());
            return tracked.interruption.end(now);
        }
        if !tracked.ready.is_empty() {
            return;
        }
        if tracked.is_bystander && pod.phase == Phase::Succeeded && pod.runs_to_completion && !is_deleted {
            // It had a probe, but was work all the same.
            return self.forget(&owner);
        }
        if tracked.interruption.reason.is_none() {
            tracked.seems_unwanted = tracked.is_bystander && !is_watched && is_deleted && !pod.preempted;
        }
        tracked.interruption.begin(now, reason);
        note_obstacle(&mut tracked.interruption, pod);
    }

    /// A new list of every pod, after a time in which changes were missed.
    pub fn note_list(&mut self, pods: PodIndex, now: Timestamp) {
        let serving: BTreeSet<_> = pods.all().into_iter().filter(|pod| pod.is_serving()).map(|pod| &pod.uid).gather();
        let mut lost = self.earlier.all();
        lost.retain(|pod| pod.is_serving() && self.is_service(pod) && !serving.contains(&pod.uid));
        for owner in self.owners.count_by_owner(lost.into_iter()).keys() {
            self.track_bystander(owner);
        }
        self.note_all(&pods, now);
        self.earlier = PodsByOwner::new(pods);
    }

    fn note_all(&mut self, pods: &PodIndex, now: Timestamp) {
        let last_look = self.last_look.replace(now).unwrap_or(now).min(now);
        let mut by_owner = self.owners.pods_of(pods, &mut self.workloads.keys(), &|pod| self.is_service(pod));
        let mut workloads = std::mem::take(&mut self.workloads);
        for (owner, tracked) in workloads.iter_mut().filter(|(owner, _)| !self.passed_over.contains(owner)) {
            let pods = by_owner.remove(owner).unwrap_or_default();
            let has_live_pod = pods.iter().any(|pod| pod.is_live());
            tracked.seems_unwanted &= !has_live_pod;
            let (ready, unready): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| self.is_ready(pod));
            let changed = |pod: &&Pod| pod.ready_changed.map_or(now, |stamp| middle_of(stamp).min(now));
            match ready.iter().map(changed).min() {
                Some(first_ready) => tracked.interruption.end(first_ready),
                None => {
                    let began = unready.iter().map(changed).max().unwrap_or(now).max(last_look);
                    let is_here = unready.iter().any(|pod| *pod.node == self.node && pod.is_live());
                    let was_preempted = unready.iter().any(|pod| pod.preempted);
                    if tracked.interruption.reason.is_none() {
                        let is_an_operators = tracked.is_bystander && !self.owners.workloads.contains_key(owner);
                        tracked.seems_unwanted = is_an_operators && !has_live_pod && !was_preempted;
                    }
                    tracked.interruption.begin(began, self.reason(tracked, was_preempted, !is_here));
                    unready.iter().for_each(|pod| note_obstacle(&mut tracked.interruption, pod));
                }
            }
            tracked.ready = ready.iter().map(|pod| pod.uid.clone()).collect();
        }
        self.workloads = workloads;
    }

    /// The new kubelet has had time to correct every Ready on the node.
    pub fn trust_the_node(&mut self, pods: &PodIndex, now: Timestamp) {
        if self.stale_until.take().is_some() {
            pods.on(&self.node).into_iter().filter(|pod| pod.is_serving()).for_each(|pod| self.note(pod, true, now));
        }
    }

    /// A workload that someone has deleted or scaled to 0 is not waiting for a pod.
    pub fn forget_unwanted(&mut self, cluster: &Snapshot) {
        let was_known = |owner: &OwnerKey| owner.is("Deployment") || self.owners.workloads.contains_key(owner);
        let is_unwanted =
            |owner: &OwnerKey| cluster.workloads.get(owner).map_or(was_known(owner), |it| it.wanted() == 0);
        self.workloads.retain(|owner, tracked| tracked.interruption.down_at.is_none() || !is_unwanted(owner));
    }

    /// The owner wants no pods any more. An interruption that had ended by then still counts.
    pub fn forget(&mut self, owner: &OwnerKey) {
        if self.workloads.get(owner).is_some_and(|tracked| tracked.interruption.down_at.is_some()) {
            self.workloads.remove(owner);
        }
        self.passed_over.insert(owner.clone());
    }

    pub fn pause(&mut self, now: Timestamp) {
        self.count_until(now);
        self.is_watching = false;
        self.earlier = PodsByOwner::default();
    }

    pub fn count_until(&mut self, now: Timestamp) {
        if self.is_watching {
            self.last_look = Some(now);
            self.workloads.values_mut().for_each(|tracked| tracked.interruption.count_until(now));
        }
    }

    /// The workloads that had no ready pod. None if nothing was measured.
    pub fn interruptions(&self) -> Option<Vec<&Interruption>> {
        let interrupted = self.workloads.values().filter(|tracked| tracked.was_interrupted());
        self.last_look.map(|_| interrupted.map(|tracked| &tracked.interruption).collect())
    }

    /// What a later call needs besides the record. None if nothing was measured.
    pub fn to_store(&self) -> Option<Vec<Interruption>> {
        let is_needed = |it: &&Tracked| it.was_interrupted() || !(it.is_bystander || it.is_recorded);
        let needed = self.workloads.values().filter(is_needed);
        self.last_look.map(|_| needed.map(|it| it.interruption.without_pods_words()).collect())
    }
}

fn note_obstacle(interruption: &mut Interruption, pod: &Pod) {
    if let Some(cause) = why_stuck(pod).filter(|_| pod.is_live()) {
        interruption.obstacle = text::clip(&text::chain(&[&cause.reason, &cause.detail]), 200);
    }
}

fn middle_of(second: Stamp) -> Timestamp {
    let start = Timestamp::from(second);
    start.checked_add(SignedDuration::from_millis(500)).unwrap_or(start)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::samples::{at, cluster, pod};
    use super::super::{Filter, Recorder};
    use super::*;
    use crate::model::WorkloadKind;

    /// The StatefulSet `db` and the DaemonSet `gpu` exist wherever they have a pod.
    fn with_workloads(pods: &str, wanted: u32, created: i64) -> Snapshot {
        let mut cluster = cluster(pods);
        for (kind, name) in [(WorkloadKind::StatefulSet, "db"), (WorkloadKind::DaemonSet, "gpu")] {
            let metadata = json!({"namespace": "shop", "name": name, "creationTimestamp": at(created)});
            if pods.contains(&format!("/{name}")) || wanted == 0 {
                let workload = json!({"metadata": metadata, "spec": {"replicas": wanted}});
                cluster.add_workloads(kind, vec![serde_json::from_value(workload).unwrap()]);
            }
        }
        cluster
    }

    fn log_of(record: &Record, cluster: &Snapshot, since: Option<Stamp>) -> InterruptionLog {
        let (mut log, now) = (InterruptionLog::default(), at(0).into());
        let batch = &["here".into(), "mate".into()];
        let turn = Measured {
            node: "here",
            batch,
            keeps_available: true,
            record,
            stored: &[],
            since,
            last_look: now,
            rebooted: None,
        };
        log.begin(turn, cluster, now);
        log
    }

    fn record_of(cluster: &Snapshot) -> Record {
        Recorder::new(cluster, &["here".into()], &Filter::default()).take("here", |_| true)
    }

    fn reasons(log: &InterruptionLog) -> String {
        Vec::from_iter(log.interruptions().unwrap().iter().map(|it| format!("{:?}", it.reason.unwrap()))).join(" ")
    }

    #[test]
    fn any_workload_that_loses_its_last_ready_pod_is_listed_and_no_other_is_stored() {
        // Each pod has the owner and the words of the first column.
        for (owner, before, changes, expected) in [
            ("StatefulSet/db @far", "a ready", "a ready preempted terminating", "Preempted"),
            ("StatefulSet/db @far", "a ready", "a unready, a ready", "NotReady"),
            ("StatefulSet/db @far", "a ready, b ready", "a ready preempted terminating", ""),
            ("StatefulSet/db @far", "a ready", "b ready, a ready terminating", ""),
            ("StatefulSet/db @far", "a unready", "a unready terminating", ""),
            ("StatefulSet/db @far", "a ready", "unwanted, a ready terminating", ""),
            ("StatefulSet/db @far", "a ready", "a ready terminating, unwanted", ""),
            ("StatefulSet/db @mate", "a ready", "a ready terminating", ""),
            ("DaemonSet/gpu @far", "a ready", "a ready preempted terminating", "Preempted"),
            ("DaemonSet/gpu", "a ready", "a unready", "NotReady"),
            ("Vm/x @far", "a ready", "a ready preempted terminating", "Preempted"),
            ("Vm/x @far", "a ready", "a ready terminating", ""),
            ("Vm/x @far", "a ready", "a ready terminating, b pending", "NotReady"),
            ("Vm/x once probed", "a ready", "a ready terminating", "SingleReplica"),
            ("Vm/x once probed", "a ready", "a succeeded", "NotReady"),
            ("Step/x once probed @far", "a ready", "a ending, a succeeded", ""),
            ("Step/x once", "a ready", "a ready terminating", ""),
            ("Step/x once @far", "a ready", "a failed", ""),
            ("Job/x @far", "a ready", "a ready preempted terminating", ""),
            ("StatefulSet/db", "a ready", "a ready terminating, b image-pull", "SingleReplica"),
            ("StatefulSet/db", "a unready", "a unready terminating, b image-pull", ""),
            ("Vm/x", "a ready, b ready", "a ready terminating, b ready terminating", "NoReplacement"),
            ("Vm/x", "a ready, b ready", "a ready terminating, c ready, b ready terminating", ""),
        ] {
            let cluster = with_workloads(&format!("{} {owner}", before.replace(',', &format!(" {owner},"))), 1, -9);
            let record = record_of(&cluster);
            let mut log = log_of(&record, &cluster, None);
            for change in changes.split(", ") {
                match change {
                    "unwanted" => log.forget(&OwnerKey::new("StatefulSet", "shop", "db")),
                    _ => log.note(&pod(&format!("{change} {owner}")), true, at(1).into()),
                }
            }
            assert_eq!(reasons(&log), expected, "{owner} | {before} | {changes}");
            assert_eq!(log.to_store().unwrap().len(), usize::from(!expected.is_empty()), "{owner} | {changes}");
        }
    }

    #[test]
    fn what_was_lost_while_nobody_watched_is_found_afterwards() {
        let (ready, pending) = ("a ready StatefulSet/db @far", "b pending StatefulSet/db @far");
        let (served, later) = (with_workloads(ready, 1, -9), with_workloads(pending, 1, -9));
        let mut log = log_of(&Record::default(), &served, None);
        log.note_list(later.pods.clone(), at(1).into());
        assert_eq!(reasons(&log), "NotReady");

        let was_down = Record {
            unhealthy_counts: BTreeMap::from([("StatefulSet shop/db".into(), 1)]).into(),
            ..Record::default()
        };
        for (case, record, later, expected) in [
            ("it was ready", record_of(&served), &later, "NotReady"),
            ("it still is", record_of(&served), &served, ""),
            ("it was down", was_down, &later, ""),
            ("it was scaled up from 0", record_of(&with_workloads("", 0, -9)), &later, ""),
            ("it was scaled to 0", record_of(&served), &with_workloads("", 0, -9), ""),
            ("it is new", Record::default(), &with_workloads(pending, 1, 5), ""),
            ("an operator's is new", Record::default(), &cluster("a pending Vm/x @far"), ""),
            (
                "an operator's was preempted",
                Record::default(),
                &cluster("a ready preempted terminating Vm/x @far"),
                "Preempted",
            ),
        ] {
            assert_eq!(reasons(&log_of(&record, later, Some(at(0)))), expected, "{case}");
        }
    }
}
