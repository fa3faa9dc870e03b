//! A pod, cut down to what decisions need. Details are kept only where something is wrong.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use serde::Deserialize;

use super::empty_dir::{SAFE_TO_EVICT, SAFE_VOLUMES};
use super::pod_template::{IS_WANTED, has_private_message, template_if_wanted};
use super::pod_wire::{self as wire, Container};
use super::{Condition, EmptyDir, Labels, Owner, Page, Resource, Scheduling, Stamp, Taint, protobuf_payload};
use crate::text;

const TEMPLATE_HASH: &str = "pod-template-hash";
/// The static pods that have Kubernetes' own version. Their names end in the node's.
const CONTROL_PLANE: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const MIRROR: &str = "kubernetes.io/config.mirror";
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const DO_NOT_DISRUPT: [(&str, &str); 3] =
    [("karpenter.sh/do-not-disrupt", "true"), ("karpenter.sh/do-not-evict", "true"), (SAFE_TO_EVICT, "false")];
/// On a Deployment's pod template, and so on its pods: the UID of the pod that a surge has replaced.
pub const SURGE_MARK: &str = "noderoll/surge";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "wire::Pod")]
pub struct Pod {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    /// Its resource version, which counts the writes to etcd.
    pub revision: u64,
    /// Empty until the pod is scheduled.
    pub node: Box<str>,
    pub labels: Labels,
    pub controller: Option<Owner>,
    /// The API's copy of a static pod.
    pub mirror: bool,
    /// Set only for the static pods of the control plane.
    pub control_plane_image: Option<Box<str>>,
    /// Set once the pod is terminating: the end of its grace period.
    pub deletion_due: Option<Stamp>,
    pub finalizers: Box<[String]>,
    /// The kubelet has confirmed that its containers stopped, by setting the deletion grace period to 0.
    pub grace_ended: bool,
    pub phase: Phase,
    pub ready: bool,
    pub ready_changed: Option<Stamp>,
    /// How long it took from its start to its latest Ready. A saved pod lacks this, and only the drain's own are asked.
    pub warm_up: Option<Duration>,
    pub gated: bool,
    pub priority: i32,
    pub may_preempt: bool,
    pub surge_mark: Option<Box<str>>,
    /// The scheduler is removing it to make room for a pod of higher priority.
    pub preempted: bool,
    /// The annotation that asks for it not to be evicted.
    pub do_not_disrupt: Option<&'static (&'static str, &'static str)>,
    /// How often its index of a Job has failed before.
    pub index_failures: u32,
    /// Its containers are not restarted when they succeed.
    pub runs_to_completion: bool,
    pub probes: Option<Probes>,
    pub empty_dirs: Box<[EmptyDir]>,
    pub volume_claims: Box<[String]>,
    /// Init containers first. Empty for a Ready pod that never restarted.
    pub containers: Box<[Container]>,
    /// The conditions that are not True. `status.reason` and `status.message` are added as a condition named `Phase`.
    pub unmet: Box<[Condition]>,
    pub scheduling: Rc<Scheduling>,
    /// Empty without `keep_templates`.
    pub template: Bytes,
}

/// A pod's readiness probes. Each time is the longest among them.
#[derive(Clone, Copy, Debug)]
pub struct Probes {
    pub count: usize,
    pub delay: Duration,
    pub period: Duration,
    /// From a kubelet's start until a probe that always fails has done so `failureThreshold` times.
    pub fail_within: Duration,
}

impl Probes {
    fn of<'a>(probes: impl Iterator<Item = &'a wire::Probe> + Clone) -> Option<Self> {
        let longest = |time: fn(&wire::Probe) -> u64| probes.clone().map(time).max().map(Duration::from_secs);
        Some(Self {
            count: probes.clone().count(),
            delay: longest(|it| it.initial_delay_seconds.into())?,
            period: longest(|it| it.period_seconds.into())?,
            fail_within: longest(|it| {
                // The first try comes within a period, and a slow one delays the next.
                let (period, timeout) = (u64::from(it.period_seconds), u64::from(it.timeout_seconds));
                period + period.max(timeout) * u64::from(it.failure_threshold.saturating_sub(1)) + timeout
            })?,
        })
    }
}

impl From<wire::Pod> for Pod {
    fn from(mut pod: wire::Pod) -> Self {
        trim(&mut pod);
        let template = template_if_wanted(&mut pod);
        Self::new(pod, template)
    }
}

/// Drops what no decision reads. It is done to every pod, so that a saved one cannot be judged differently.
fn trim(wire::Pod { metadata, spec, status }: &mut wire::Pod) {
    let is_read = |key: &str| {
        [MIRROR, INDEX_FAILURES, SAFE_VOLUMES, SURGE_MARK].contains(&key) || DO_NOT_DISRUPT.iter().any(|it| it.0 == key)
    };
    metadata.annotations.retain(|key, _| is_read(key));
    if !metadata.annotations.contains_key(MIRROR) {
        spec.containers.iter_mut().chain(&mut spec.init_containers).for_each(|container| container.image.clear());
    }
    // A DaemonSet's pod never moves, and its affinity names its node, so that no two pods could share their rules.
    if !spec.node_name.is_empty() && metadata.owner_references.iter().any(|it| it.controller && it.kind == "DaemonSet")
    {
        spec.affinity.node_affinity = wire::NodeAffinity::default();
    }
    spec.volumes.retain(|wire::Volume { source, .. }| {
        source.empty_dir.is_some() || source.persistent_volume_claim.is_some() || source.ephemeral.is_some()
    });
    let dies_with_the_pod =
        |name: &str| spec.volumes.iter().any(|it| it.name == name && it.source.persistent_volume_claim.is_none());
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        container.volume_mounts.retain(|mount| dies_with_the_pod(&mount.name));
    }
    drop_if_unset(&mut status.start_time);

    let succeeded = status.phase == "Succeeded";
    let ready =
        status.phase == "Running" && Condition::named(&status.conditions, "Ready").is_some_and(Condition::is_true);
    status.conditions.retain(|condition| {
        condition.name == "Ready" || is_preemption(condition) || !(ready || succeeded || condition.is_true())
    });
    let never_failed = |container: &Container| {
        container.restart_count == 0 && container.last_state.terminated.is_none() && container.state.waiting.is_none()
    };
    if succeeded || (ready && status.init_container_statuses.iter().chain(&status.container_statuses).all(never_failed))
    {
        (status.init_container_statuses, status.container_statuses) = Default::default();
    }
    status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).for_each(trim_container);
    status.conditions.iter_mut().for_each(|condition| drop_if_unset(&mut condition.last_transition_time));
    for message in status.conditions.iter_mut().map(|condition| &mut condition.message).chain([&mut status.message]) {
        *message = text::quote(message);
    }
}

fn is_preemption(condition: &Condition) -> bool {
    condition.name == "DisruptionTarget" && condition.is_true() && condition.reason == "PreemptionByScheduler"
}

/// A time that is null in JSON is an empty message in protobuf, which would read as 1970.
fn drop_if_unset(time: &mut Option<Stamp>) {
    time.take_if(|time| time.seconds == 0);
}

fn trim_container(container: &mut Container) {
    for state in [&mut container.state, &mut container.last_state] {
        let exit = state.terminated.iter_mut().flat_map(|exit| [&mut exit.started_at, &mut exit.finished_at]);
        exit.chain(state.running.iter_mut().map(|running| &mut running.started_at)).for_each(drop_if_unset);
        let waiting = state.waiting.iter_mut().flat_map(|waiting| [&mut waiting.reason, &mut waiting.message]);
        for words in waiting.chain(state.terminated.iter_mut().flat_map(|exit| [&mut exit.reason, &mut exit.message])) {
            *words = text::quote(words);
        }
    }
}

impl Pod {
    /// From a pod that is trimmed.
    pub fn new(wire::Pod { metadata, mut spec, status }: wire::Pod, template: Bytes) -> Self {
        let phase = match status.phase.as_str() {
            "Pending" | "" => Phase::Pending,
            "Running" => Phase::Running,
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ => Phase::Unknown,
        };
        let readiness = Condition::named(&status.conditions, "Ready");
        let ready = phase == Phase::Running && readiness.is_some_and(Condition::is_true);
        let ready_changed = readiness.and_then(|condition| condition.last_transition_time);
        let preempted = status.conditions.iter().any(is_preemption);

        let containers = status.init_container_statuses.into_iter().chain(status.container_statuses);
        let own =
            Condition { name: "Phase".into(), reason: status.reason, message: status.message, ..Condition::default() };
        let unmet = (status.conditions.into_iter().chain([own]))
            .filter(|condition| !ready && phase != Phase::Succeeded && !condition.is_true());

        let scheduling = Scheduling::take_from(&mut spec, &metadata.labels);
        let probes = spec
            .containers
            .iter()
            .chain(&spec.init_containers)
            .filter_map(|container| container.readiness_probe.as_ref());
        let claims = spec.volumes.iter().filter_map(|volume| match &volume.source.persistent_volume_claim {
            Some(claim) => Some(claim.claim_name.clone()),
            None => volume.source.ephemeral.as_ref().map(|_| format!("{}-{}", metadata.name, volume.name)),
        });
        let mirror = metadata.annotations.contains_key(MIRROR);
        let is_component = |name: &&str| metadata.name == format!("{name}-{}", spec.node_name);
        let is_control_plane = mirror && metadata.namespace == "kube-system" && CONTROL_PLANE.iter().any(is_component);
        Self {
            mirror,
            control_plane_image: spec
                .containers
                .first()
                .filter(|_| is_control_plane)
                .map(|it| it.image.as_str().into()),
            phase,
            ready,
            ready_changed,
            preempted,
            containers: containers.collect(),
            template,
            unmet: unmet.collect(),
            probes: Probes::of(probes),
            volume_claims: claims.collect(),
            empty_dirs: EmptyDir::all_of(&metadata, &spec),
            warm_up: ready_changed.zip(status.start_time).filter(|_| ready).map(|(ready, start)| ready.since(start)),
            priority: spec.priority,
            may_preempt: spec.preemption_policy != "Never",
            surge_mark: metadata.annotations.get(SURGE_MARK).map(|uid| uid.as_str().into()),
            runs_to_completion: matches!(spec.restart_policy.as_str(), "Never" | "OnFailure"),
            gated: !spec.scheduling_gates.is_empty(),
            scheduling: scheduling.shared(),
            node: spec.node_name.into(),
            do_not_disrupt: (DO_NOT_DISRUPT.iter())
                .find(|(key, value)| metadata.annotations.get(*key).is_some_and(|given| given == value)),
            index_failures: (metadata.annotations.get(INDEX_FAILURES))
                .and_then(|count| count.parse().ok())
                .unwrap_or(0),
            controller: metadata.owner_references.into_iter().find(|owner| owner.controller),
            deletion_due: metadata.deletion_timestamp,
            grace_ended: metadata.deletion_grace_period_seconds == Some(0),
            finalizers: metadata.finalizers.into(),
            labels: metadata.labels.into(),
            namespace: metadata.namespace.into(),
            name: metadata.name.into(),
            uid: metadata.uid.into(),
            revision: metadata.resource_version.parse().unwrap_or(u64::MAX),
        }
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_due.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it is healthy, whatever the time and whatever a call has seen before. One that ever restarted is not.
    pub fn is_quiet(&self) -> bool {
        let is_well = self.phase == Phase::Succeeded || (self.ready && self.owned_by("Job").is_none());
        is_well && !self.is_terminating() && self.containers.is_empty()
    }

    /// The name of its controller. A pod without one, or a static pod, is its own owner.
    pub fn owner_name(&self) -> &str {
        self.controller.as_ref().filter(|_| !self.mirror).map_or(&self.name, |owner| &owner.name)
    }

    /// Nothing will ever replace it.
    pub fn is_failed_and_bare(&self) -> bool {
        self.phase == Phase::Failed && self.controller.is_none() && !self.mirror
    }

    /// Neither terminating nor finished.
    pub fn is_live(&self) -> bool {
        !self.is_terminating() && !self.is_finished()
    }

    /// Whether a controller other than a Job or a DaemonSet, of any API group, keeps it running.
    pub fn is_replica(&self) -> bool {
        !self.is_node_pod() && self.controller.as_ref().is_some_and(|owner| owner.kind != "Job")
    }

    /// As `is_service`, without a DaemonSet's pods, which no drain moves and no floor counts.
    pub fn is_service_replica(&self, has_budget: bool) -> bool {
        self.is_replica() && !self.is_work(has_budget)
    }

    /// Whether it is work, which ends by itself, and not a service. Some operators run services in pods that are never
    /// restarted, and a budget or a readiness probe gives those away.
    pub fn is_work(&self, has_budget: bool) -> bool {
        let is_of_job = self.controller.as_ref().is_some_and(|owner| owner.kind == "Job");
        self.runs_to_completion && (is_of_job || !(has_budget || self.probes.is_some()))
    }

    /// Whether its controller is meant to keep such a pod ready.
    pub fn is_service(&self, has_budget: bool) -> bool {
        let is_controlled = !self.mirror && self.controller.as_ref().is_some_and(|owner| owner.kind != "Job");
        is_controlled && !self.is_work(has_budget)
    }

    pub fn is_serving(&self) -> bool {
        self.ready && !self.is_terminating()
    }

    /// The name of its controller, if that is the built-in kind of this name.
    pub fn owned_by(&self, kind: &str) -> Option<&str> {
        self.controller.as_ref().filter(|owner| owner.is_built_in(kind)).map(|owner| owner.name.as_str())
    }

    /// Whether its controller is a DaemonSet of any API group.
    pub fn is_daemon(&self) -> bool {
        self.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    /// Whether it belongs to its node and is never drained: a static pod or a DaemonSet's.
    pub fn is_node_pod(&self) -> bool {
        self.mirror || self.is_daemon()
    }

    /// The name of the Deployment that probably owns it: its ReplicaSet's name without the hash.
    /// The caller must check that this Deployment exists and selects the pod.
    pub fn deployment(&self) -> Option<&str> {
        // An Argo Rollout often has the name and the selector of the Deployment that it replaces.
        let set = self.owned_by("ReplicaSet").filter(|_| self.labels.get("rollouts-pod-template-hash").is_none())?;
        Some(set.rsplit_once('-')?.0)
    }

    /// The scheduler's message, if it found no node for the pod.
    pub fn unschedulable(&self) -> Option<&str> {
        let refusal = self.unmet.iter().find(|condition| condition.reason == "Unschedulable")?;
        Some(&refusal.message)
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.scheduling.nodes.tolerates(&Taint::cordon())
    }

    /// The claims that its replacement would use too.
    pub fn lasting_claims(&self) -> impl Iterator<Item = &String> {
        let is_ephemeral = |claim: &str| {
            let volume = claim.strip_prefix(&*self.name).and_then(|rest| rest.strip_prefix('-'));
            self.scheduling.ephemeral_volumes.iter().any(|name| Some(name.as_str()) == volume)
        };
        self.volume_claims.iter().filter(move |claim| !is_ephemeral(claim))
    }

    /// The pod that a new rollout of its Deployment would make. Selectors that follow the template's hash, through
    /// `matchLabelKeys`, then select the new revision.
    pub fn next_revision(&self) -> Self {
        let hash = format!("after-{}", self.uid);
        let mut scheduling = Scheduling::clone(&self.scheduling);
        if let Some(old) = self.labels.get(TEMPLATE_HASH) {
            scheduling.pod_selectors().for_each(|selector| selector.replace_value(TEMPLATE_HASH, old, &hash));
        }
        let labels = self.labels.with(TEMPLATE_HASH, &hash);
        Self { uid: hash.into(), labels, scheduling: scheduling.shared(), ..self.clone() }
    }
}

impl Resource for Pod {
    const ACCEPT: &'static str = "application/vnd.kubernetes.protobuf, application/json";
    const WATCH_PERIOD: Duration = Duration::from_secs(10);

    fn uid(&self) -> &str {
        &self.uid
    }

    fn decode_page(body: &[u8]) -> Result<Page<Self>, String> {
        let Some(payload) = protobuf_payload(body) else { return Page::from_json(body) };
        let list = wire::PodList::decode(payload).map_err(|error| error.to_string())?;
        Page { metadata: list.metadata, items: list.items.into_iter().map(Self::from).collect() }.checked()
    }

    fn from_protobuf(object: &[u8]) -> Option<Self> {
        wire::Pod::decode(object).ok().map(Self::from)
    }
}

impl Pod {
    /// Fills `template` in the pods that are read from now on. It costs memory, so only the calls that save pods ask.
    pub fn keep_templates() {
        IS_WANTED.set(true);
    }

    /// Whether only its name was saved, so that it must be read from the cluster again.
    pub fn is_name_only(&self) -> bool {
        self.revision == u64::MAX
    }

    /// A container's messages may quote its log or its command. Those may hold secrets, so they are not stored.
    pub fn has_private_message(&self) -> bool {
        has_private_message(self.containers.iter())
    }
}
