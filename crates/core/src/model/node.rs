//! A Node.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::quantity::{Amounts, thousandths};
use super::{AutoscalerMarks, Condition, Exclusion, Labels, Resource, Rival, Stamp};
use crate::gather::Gather;
use crate::order::Order;
use crate::text;

/// The annotation with which a roll marks a cordon as its own.
pub const CORDON_MARK: &str = "noderoll/cordon";

/// The label with which an operator says that a node is away, and no roll is to wait for it.
pub const PARKED_LABEL: &str = "noderoll/parked";

/// A JSON list of the words of RKE2's config files and command line, with each flag split from its value.
const RKE2_ARGUMENTS: &str = "rke2.io/node-args";

/// Who set a cordon.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub enum Cordon {
    Roll {
        holder: String,
    },
    /// `state: cordoned` or `drained`.
    Task,
    Other,
}

impl Cordon {
    /// The field managers under which the API server records our cordons.
    pub const ROLL_MANAGER: &str = "noderoll-roll";
    pub const TASK_MANAGER: &str = "noderoll";

    /// The mark alone is not enough: it outlives a `kubectl uncordon`, and a later `kubectl cordon`.
    fn of(metadata: &Metadata) -> Self {
        let owner = metadata.managed_fields.iter().find(|entry| entry.fields_v1.spec.unschedulable.is_some());
        match (owner.map(|entry| entry.manager.as_str()), metadata.annotations.get(CORDON_MARK)) {
            (None | Some(Self::ROLL_MANAGER), Some(holder)) => Self::Roll { holder: holder.into() },
            (Some(Self::TASK_MANAGER), _) => Self::Task,
            _ => Self::Other,
        }
    }

    pub fn roll_holder(&self) -> Option<&str> {
        if let Self::Roll { holder } = self { Some(holder) } else { None }
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub name: String,
    pub uid: String,
    /// Its resource version, which counts the writes to etcd.
    pub revision: u64,
    pub labels: Labels,
    pub created: Option<Stamp>,
    pub cordon: Option<Cordon>,
    pub has_cordon_mark: bool,
    /// From external load balancers.
    pub exclusion: Option<Exclusion>,
    pub has_exclusion_mark: bool,
    pub autoscaler_marks: AutoscalerMarks,
    /// The tool that has noted on the Node that it means to restart it.
    pub annotated_by: Option<Rival>,
    /// The taints that keep pods away, but for the cordon's own.
    pub taints: Vec<Taint>,
    pub readiness: Option<Condition>,
    /// The conditions other than Ready.
    pub conditions: Vec<Condition>,
    /// Empty until a kubelet has reported.
    pub kubelet_version: String,
    pub boot_id: String,
    pub machine_id: String,
    pub system_uuid: String,
    pub addresses: Vec<IpAddr>,
    pub allocatable: Amounts,
    /// The settings `disable-…` that RKE2 was last started with.
    pub rke2_disabled: Vec<String>,
    /// Set only where this stands in for a server that has no Node: the address of its API server.
    pub agentless: Option<SocketAddr>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    pub fn cordon() -> Self {
        Self { key: "node.kubernetes.io/unschedulable".into(), value: String::new(), effect: "NoSchedule".into() }
    }
}

impl std::fmt::Display for Taint {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}{}:{}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}

impl Node {
    /// It counts as Ready, since only a live check can tell.
    pub fn agentless(name: &str, address: SocketAddr, api_server: bool, etcd: bool) -> Self {
        let role = |role| format!("node-role.kubernetes.io/{role}");
        let labels = json!({role("control-plane"): api_server.to_string(), role("etcd"): etcd.to_string()});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = super::from_json(&json!({"metadata": {"name": name, "labels": labels}, "status": status}));
        Self { agentless: Some(address), ..node.expect("this is a Node") }
    }

    pub fn is_cordoned(&self) -> bool {
        self.cordon.is_some()
    }

    pub fn roll_holder(&self) -> Option<&str> {
        self.cordon.as_ref()?.roll_holder()
    }

    pub fn is_parked(&self) -> bool {
        self.labels.get(PARKED_LABEL).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    /// Whether it has anything of a roll's, which may have outlived the cordon.
    pub fn has_roll_marks(&self) -> bool {
        self.has_cordon_mark || self.has_exclusion_mark || self.autoscaler_marks.has_a_rolls()
    }

    pub fn is_excluded_by_roll(&self) -> bool {
        self.exclusion.is_some_and(|exclusion| exclusion.by_roll)
    }

    /// RKE2's condition that says that the node's etcd member has no vote. Its absence proves nothing.
    pub fn etcd_not_voter(&self) -> Option<&Condition> {
        Condition::named(&self.conditions, "EtcdIsVoter").filter(|voter| voter.status == "False")
    }

    pub fn is_ready(&self) -> bool {
        self.readiness.as_ref().is_some_and(Condition::is_true)
    }

    pub fn heartbeat(&self) -> Option<Stamp> {
        self.readiness.as_ref()?.last_heartbeat_time
    }

    pub fn why_not_ready(&self) -> String {
        match &self.readiness {
            Some(ready) => {
                text::quote(&text::chain(&[&format!("Ready is {}", ready.status), &ready.reason, &ready.message]))
            }
            None => "its kubelet has never reported".into(),
        }
    }

    fn has_role(&self, role: &str) -> bool {
        self.labels.get(&format!("node-role.kubernetes.io/{role}")).is_some_and(|value| value != "false")
    }

    pub fn has_api_server(&self) -> bool {
        self.has_role("control-plane") || self.has_role("master")
    }

    pub fn has_etcd_label(&self) -> bool {
        self.has_role("etcd")
    }
}

impl Resource for Node {
    const WATCH_PERIOD: Duration = Duration::from_secs(20);

    fn uid(&self) -> &str {
        &self.uid
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    uid: String,
    labels: Labels,
    creation_timestamp: Option<Stamp>,
    annotations: Annotations,
    managed_fields: Vec<ManagedFields>,
}

impl Metadata {
    fn exclusion(&self) -> Option<Exclusion> {
        self.labels.get(Exclusion::LABEL)?;
        let owner = self.managed_fields.iter().find(|entry| entry.fields_v1.metadata.labels.exclusion.is_some());
        Some(Exclusion::of(self.annotations.get(Exclusion::MARK), owner.map(|it| (it.manager.as_str(), it.time))))
    }
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Annotations(BTreeMap<String, String>);

impl Annotations {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn rke2_disabled(&self) -> Vec<String> {
        let words: Vec<String> =
            self.get(RKE2_ARGUMENTS).and_then(|it| serde_json::from_slice(it.as_bytes()).ok()).unwrap_or_default();
        let flags = words.iter().enumerate().filter(|(_, word)| word.starts_with("--disable-"));
        let is_on = |value: &String| {
            value.starts_with('-') || matches!(value.as_str(), "1" | "t" | "T" | "true" | "True" | "TRUE")
        };
        let last: BTreeMap<_, _> = flags.map(|(at, flag)| (&flag[2..], words.get(at + 1).is_none_or(is_on))).gather();
        last.into_iter().filter(|(_, on)| *on).map(|(name, _)| name.into()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    time: Option<Stamp>,
    fields_v1: OwnedFields,
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(default, rename = "f:spec")]
    spec: OwnedSpec,
    #[serde(default, rename = "f:metadata")]
    metadata: OwnedMetadata,
}

#[derive(Default, Deserialize)]
struct OwnedMetadata {
    #[serde(default, rename = "f:labels")]
    labels: OwnedLabels,
}

#[derive(Default, Deserialize)]
struct OwnedLabels {
    #[serde(rename = "f:node.kubernetes.io/exclude-from-external-load-balancers")]
    exclusion: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:unschedulable")]
    unschedulable: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    addresses: Vec<Address>,
    allocatable: BTreeMap<String, String>,
    node_info: Info,
}

#[derive(Deserialize)]
struct Address {
    #[serde(rename = "type")]
    kind: String,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    #[serde(rename = "kubeletVersion")]
    kubelet_version: String,
    #[serde(rename = "bootID")]
    boot_id: String,
    #[serde(rename = "machineID")]
    machine_id: String,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, mut status }: Wire) -> Self {
        status.addresses.order_by_key(|address| address.kind != "InternalIP");
        let cordon = Taint::cordon();
        Self {
            cordon: spec.unschedulable.then(|| Cordon::of(&metadata)),
            exclusion: metadata.exclusion(),
            has_exclusion_mark: metadata.annotations.get(Exclusion::MARK).is_some(),
            autoscaler_marks: AutoscalerMarks::of(&metadata.annotations.0),
            annotated_by: Rival::annotated(&|key| metadata.annotations.get(key).is_some()),
            rke2_disabled: metadata.annotations.rke2_disabled(),
            agentless: None,
            created: metadata.creation_timestamp,
            name: metadata.name,
            uid: metadata.uid,
            revision: metadata.resource_version.parse().unwrap_or_default(),
            labels: metadata.labels,
            has_cordon_mark: metadata.annotations.get(CORDON_MARK).is_some(),
            taints: spec
                .taints
                .into_iter()
                .filter(|taint| taint.effect != "PreferNoSchedule" && *taint != cordon)
                .collect(),
            readiness: Condition::named(&status.conditions, "Ready").cloned(),
            conditions: status.conditions.into_iter().filter(|condition| condition.name != "Ready").collect(),
            kubelet_version: status.node_info.kubelet_version,
            boot_id: status.node_info.boot_id,
            machine_id: status.node_info.machine_id,
            system_uuid: status.node_info.system_uuid,
            addresses: status.addresses.iter().filter_map(|address| address.address.parse().ok()).collect(),
            allocatable: status
                .allocatable
                .into_iter()
                .map(|(name, quantity)| (name, thousandths(&quantity)))
                .collect(),
        }
    }
}
