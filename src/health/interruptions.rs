//! Measures how long each workload of a node has no ready pod. Pure: it is told of each change, and the time.
//!
//! A turn is several calls, and nobody watches between them. There the pods' own stamps give the times, to the second.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cause::why_stuck;
use super::{OwnerKey, PodIndex, Record, Snapshot};
use crate::cluster::model::{Phase, Pod, Stamp};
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
    /// Why a new pod could not start.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub obstacle: String,
}

impl Interruption {
    fn of(owner: OwnerKey) -> Self {
        Self { owner, millis: 0, down_at: None, reason: None, obstacle: String::new() }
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
    pub keeps_available: bool,
    pub record: &'a Record,
    /// What earlier calls have measured.
    pub stored: &'a [Interruption],
    /// Nothing that was missed began before this.
    pub last_look: Timestamp,
    /// When the kubelet started, on its own clock, if the node has rebooted since `last_look`.
    pub rebooted: Option<Stamp>,
}

#[derive(Default)]
pub struct InterruptionLog {
    node: String,
    keeps_available: bool,
    workloads: BTreeMap<OwnerKey, Tracked>,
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
    ready: BTreeSet<Box<str>>,
}

impl InterruptionLog {
    /// Begins to watch, or goes on after a pause.
    pub fn begin(&mut self, turn: Measured<'_>, cluster: &Snapshot, now: Timestamp) {
        (self.node, self.keeps_available, self.stale_until) = (turn.node.into(), turn.keeps_available, turn.rebooted);
        self.owners = Snapshot { workloads: cluster.workloads.clone(), ..Snapshot::default() };
        let here = cluster.count_by_owner(cluster.pods_on(turn.node).filter(|pod| pod.is_replica() && pod.is_live()));
        let tracked = turn.record.owners.iter().map(|it| &it.owner).chain(turn.stored.iter().map(|it| &it.owner));
        let related = cluster.pods.related_to(here.keys().chain(tracked));
        let related = || related.iter().copied().filter(|pod| pod.is_live());
        let (live, ready) =
            (cluster.count_by_owner(related()), cluster.count_by_owner(related().filter(|it| it.ready)));
        let elsewhere = cluster.count_by_owner(related().filter(|pod| pod.ready && *pod.node != *turn.node));

        // A workload that was down before the turn is not the roll's doing.
        let recorded = turn.record.owners.iter().filter(|it| it.ready > 0 && it.owner.kind != "Job");
        let serving = here.keys().filter(|owner| ready.contains_key(owner));
        let fresh = recorded.map(|it| &it.owner).chain(serving).cloned().map(Interruption::of);
        for interruption in turn.stored.iter().cloned().chain(fresh) {
            let owner = interruption.owner.clone();
            let wanted = cluster.workloads.get(&owner).map(|workload| workload.wanted());
            let replicas = wanted.or(live.get(&owner).copied()).unwrap_or(1);
            self.workloads.entry(owner).or_insert(Tracked { interruption, replicas, ready: BTreeSet::new() });
        }
        for (owner, tracked) in self.workloads.iter_mut().filter(|_| turn.rebooted.is_some()) {
            if here.contains_key(owner) && !elsewhere.contains_key(owner) {
                tracked.interruption.begin(turn.last_look, InterruptionReason::Rebooted);
            }
        }
        self.last_look = self.last_look.max(Some(turn.last_look));
        self.is_watching = true;
        self.note_all(&cluster.pods, now);
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.is_serving() && (*pod.node != self.node || self.stale_until.is_none_or(|at| pod.ready_changed > Some(at)))
    }

    fn reason(&self, replicas: u32, was_evicted: bool) -> InterruptionReason {
        match was_evicted {
            false => InterruptionReason::NotReady,
            true if replicas <= 1 => InterruptionReason::SingleReplica,
            true if self.keeps_available => InterruptionReason::NoReplacement,
            true => InterruptionReason::KeepAvailableOff,
        }
    }

    /// One change, as it happens.
    pub fn note(&mut self, pod: &Pod, exists: bool, now: Timestamp) {
        self.last_look = Some(now);
        let owner = self.owners.owner_of(pod);
        let Some(replicas) = self.workloads.get(&owner).map(|tracked| tracked.replicas) else { return };
        let is_ready = exists && self.is_ready(pod);
        let reason = self.reason(replicas, *pod.node == self.node && (!exists || pod.is_terminating()));
        let Some(Tracked { interruption, ready, .. }) = self.workloads.get_mut(&owner) else { return };
        if is_ready {
            ready.insert(pod.uid.clone());
            return interruption.end(now);
        }
        ready.remove(&pod.uid);
        if ready.is_empty() && pod.phase == Phase::Succeeded && pod.runs_to_completion && !pod.is_terminating() {
            // A workflow that has done its work serves nobody.
            self.workloads.remove(&owner);
        } else if ready.is_empty() {
            interruption.begin(now, reason);
            note_obstacle(interruption, pod);
        }
    }

    /// Every pod, after a time in which changes were missed.
    pub fn note_all(&mut self, pods: &PodIndex, now: Timestamp) {
        let last_look = self.last_look.replace(now).unwrap_or(now).min(now);
        let mut by_owner = self.owners.group_by_owner(pods.related_to(self.workloads.keys()));
        let mut workloads = std::mem::take(&mut self.workloads);
        for (owner, tracked) in &mut workloads {
            let pods = by_owner.remove(owner).unwrap_or_default();
            let (ready, unready): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| self.is_ready(pod));
            let changed = |pod: &&Pod| pod.ready_changed.map_or(now, |stamp| middle_of(stamp).min(now));
            match ready.iter().map(changed).min() {
                Some(first_ready) => tracked.interruption.end(first_ready),
                None => {
                    let began = unready.iter().map(changed).max().unwrap_or(now).max(last_look);
                    let is_here = unready.iter().any(|pod| *pod.node == self.node && pod.is_live());
                    tracked.interruption.begin(began, self.reason(tracked.replicas, !is_here));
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

    pub fn pause(&mut self, now: Timestamp) {
        self.count_until(now);
        self.is_watching = false;
    }

    pub fn count_until(&mut self, now: Timestamp) {
        if self.is_watching {
            self.last_look = Some(now);
            self.workloads.values_mut().for_each(|tracked| tracked.interruption.count_until(now));
        }
    }

    /// The workloads that had no ready pod. None if nothing was measured.
    pub fn interruptions(&self) -> Option<Vec<&Interruption>> {
        let all = self.workloads.values().map(|tracked| &tracked.interruption);
        self.last_look.map(|_| all.filter(|it| it.reason.is_some()).collect())
    }

    /// What a later call needs besides `record`. None if nothing was measured.
    pub fn to_store(&self, record: &Record) -> Option<Vec<Interruption>> {
        let recorded: BTreeSet<_> = record.owners.iter().filter(|it| it.ready > 0).map(|it| &it.owner).collect();
        let all = self.workloads.values().map(|tracked| &tracked.interruption);
        self.last_look.map(|_| all.filter(|it| it.reason.is_some() || !recorded.contains(&it.owner)).cloned().collect())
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
