//! A Node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;

use super::{Amounts, Condition, Resource, Stamp, amount};
use crate::cluster::Labels;
use crate::text;

/// The annotation with which a roll marks a cordon as its own.
pub const CORDON_MARK: &str = "noderoll/cordon";

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub name: String,
    pub uid: String,
    /// Its resource version, which counts the writes to etcd.
    pub revision: u64,
    pub labels: Labels,
    pub cordoned: bool,
    pub has_cordon_mark: bool,
    /// The taints that keep pods away, but for the cordon's own.
    pub taints: Vec<Taint>,
    pub readiness: Option<Condition>,
    /// RKE2's word that the node's etcd member has no vote. Its absence proves nothing.
    pub etcd_veto: Option<Condition>,
    pub boot_id: String,
    pub addresses: Vec<IpAddr>,
    pub allocatable: Amounts,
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

impl Node {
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

    pub fn is_server(&self) -> bool {
        self.has_api_server() || self.has_etcd_label()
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
    annotations: BTreeMap<String, serde::de::IgnoredAny>,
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
    #[serde(rename = "bootID")]
    boot_id: String,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, mut status }: Wire) -> Self {
        status.addresses.sort_by_key(|address| address.kind != "InternalIP");
        let cordon = Taint::cordon();
        Self {
            name: metadata.name,
            uid: metadata.uid,
            revision: metadata.resource_version.parse().unwrap_or_default(),
            labels: metadata.labels,
            cordoned: spec.unschedulable,
            has_cordon_mark: metadata.annotations.contains_key(CORDON_MARK),
            taints: spec
                .taints
                .into_iter()
                .filter(|taint| taint.effect != "PreferNoSchedule" && *taint != cordon)
                .collect(),
            readiness: Condition::named(&status.conditions, "Ready").cloned(),
            etcd_veto: Condition::named(&status.conditions, "EtcdIsVoter")
                .filter(|voter| voter.status == "False")
                .cloned(),
            boot_id: status.node_info.boot_id,
            addresses: status.addresses.iter().filter_map(|address| address.address.parse().ok()).collect(),
            allocatable: status.allocatable.into_iter().map(|(name, quantity)| (name, amount(&quantity))).collect(),
        }
    }
}
