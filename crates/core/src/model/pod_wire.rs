//! A pod as the API server sends it: in protobuf, which it encodes three times as fast, or in JSON where a gateway
//! insists. The tags are those of k8s.io/api/core/v1/generated.proto, which never change.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Deserializer, Serialize};

pub use super::selector::LabelSelector;
use super::{Condition, Owner, PageMeta, Requirement, Stamp};

/// Declares messages that both decoders fill, and that tolerate any missing field.
macro_rules! messages {
    ($($item:item)*) => {$(
        #[derive(Clone, Deserialize, Message)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

messages! {
    pub struct PodList {
        #[prost(message, required, tag = "1")] pub metadata: PageMeta,
        #[prost(message, repeated, tag = "2")] pub items: Vec<Pod>,
    }

    pub struct Pod {
        #[prost(message, required, tag = "1")] pub metadata: Metadata,
        #[prost(message, required, tag = "2")] pub spec: Spec,
        #[prost(message, required, tag = "3")] pub status: Status,
    }

    pub struct Metadata {
        #[prost(string, tag = "1")] pub name: String,
        #[prost(string, tag = "3")] pub namespace: String,
        #[prost(string, tag = "5")] pub uid: String,
        #[prost(string, tag = "6")] pub resource_version: String,
        #[prost(message, optional, tag = "9")] pub deletion_timestamp: Option<Stamp>,
        #[prost(int64, optional, tag = "10")] pub deletion_grace_period_seconds: Option<i64>,
        #[prost(btree_map = "string, string", tag = "11")] pub labels: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "12")] pub annotations: BTreeMap<String, String>,
        #[prost(message, repeated, tag = "13")] pub owner_references: Vec<Owner>,
        #[prost(string, repeated, tag = "14")] pub finalizers: Vec<String>,
    }

    pub struct Spec {
        #[prost(message, repeated, tag = "1")] pub volumes: Vec<Volume>,
        #[prost(message, repeated, tag = "2")] pub containers: Vec<ContainerSpec>,
        #[prost(string, tag = "3")] pub restart_policy: String,
        #[prost(btree_map = "string, string", tag = "7")] pub node_selector: BTreeMap<String, String>,
        #[prost(string, tag = "10")] pub node_name: String,
        #[prost(bool, tag = "11")] pub host_network: bool,
        #[prost(message, required, tag = "18")] pub affinity: Affinity,
        #[prost(message, repeated, tag = "20")] pub init_containers: Vec<ContainerSpec>,
        #[prost(message, repeated, tag = "22")] pub tolerations: Vec<Toleration>,
        #[prost(int32, tag = "25")] pub priority: i32,
        #[prost(string, tag = "31")] pub preemption_policy: String,
        #[prost(btree_map = "string, message", tag = "32")] pub overhead: BTreeMap<String, Quantity>,
        #[prost(message, repeated, tag = "33")] pub topology_spread_constraints: Vec<Spread>,
        #[prost(message, repeated, tag = "38")] pub scheduling_gates: Vec<Present>,
        #[prost(message, required, tag = "40")] pub resources: Resources,
    }

    pub struct Present {}

    pub struct Volume {
        #[prost(string, tag = "1")] pub name: String,
        #[prost(message, required, tag = "2")] #[serde(flatten)] pub source: VolumeSource,
    }

    pub struct VolumeSource {
        #[prost(message, optional, tag = "2")] pub empty_dir: Option<EmptyDirSource>,
        #[prost(message, optional, tag = "10")] pub persistent_volume_claim: Option<ClaimSource>,
        #[prost(message, optional, tag = "29")] pub ephemeral: Option<Present>,
    }

    pub struct EmptyDirSource {
        #[prost(string, tag = "1")] pub medium: String,
    }

    pub struct ClaimSource {
        #[prost(string, tag = "1")] pub claim_name: String,
    }

    pub struct ContainerSpec {
        #[prost(string, tag = "1")] pub name: String,
        #[prost(string, tag = "2")] pub image: String,
        #[prost(message, repeated, tag = "6")] pub ports: Vec<Port>,
        #[prost(message, required, tag = "8")] pub resources: Resources,
        #[prost(message, repeated, tag = "9")] pub volume_mounts: Vec<Mount>,
        #[prost(message, optional, tag = "11")] pub readiness_probe: Option<Probe>,
        #[prost(string, tag = "24")] pub restart_policy: String,
    }

    pub struct Mount {
        #[prost(string, tag = "1")] pub name: String,
        #[prost(string, tag = "3")] pub mount_path: String,
    }

    pub struct Port {
        #[prost(int32, tag = "2")] pub host_port: i32,
        #[prost(int32, tag = "3")] pub container_port: i32,
        #[prost(string, tag = "4")] pub protocol: String,
        #[prost(string, tag = "5")] #[serde(rename = "hostIP")] pub host_ip: String,
    }

    pub struct Resources {
        #[prost(btree_map = "string, message", tag = "2")] pub requests: BTreeMap<String, Quantity>,
    }

    pub struct Probe {
        #[prost(uint32, tag = "2")] pub initial_delay_seconds: u32,
        #[prost(uint32, tag = "3")] pub timeout_seconds: u32,
        #[prost(uint32, tag = "4")] pub period_seconds: u32,
        #[prost(uint32, tag = "6")] pub failure_threshold: u32,
    }

    pub struct Affinity {
        #[prost(message, required, tag = "1")] pub node_affinity: NodeAffinity,
        #[prost(message, required, tag = "2")] pub pod_affinity: PodAffinity,
        #[prost(message, required, tag = "3")] pub pod_anti_affinity: PodAffinity,
    }

    pub struct PodAffinity {
        #[prost(message, repeated, tag = "1")] pub required_during_scheduling_ignored_during_execution: Vec<PodTerm>,
    }

    pub struct PodTerm {
        #[prost(message, optional, tag = "1")] pub label_selector: Option<LabelSelector>,
        #[prost(string, repeated, tag = "2")] pub namespaces: Vec<String>,
        #[prost(string, tag = "3")] pub topology_key: String,
        #[prost(message, optional, tag = "4")] pub namespace_selector: Option<LabelSelector>,
        #[prost(string, repeated, tag = "5")] pub match_label_keys: Vec<String>,
        #[prost(string, repeated, tag = "6")] pub mismatch_label_keys: Vec<String>,
    }

    pub struct Spread {
        #[prost(uint32, tag = "1")] pub max_skew: u32,
        #[prost(string, tag = "2")] pub topology_key: String,
        #[prost(string, tag = "3")] pub when_unsatisfiable: String,
        #[prost(message, optional, tag = "4")] pub label_selector: Option<LabelSelector>,
        #[prost(uint32, tag = "5")] pub min_domains: u32,
        #[prost(string, tag = "6")] pub node_affinity_policy: String,
        #[prost(string, tag = "7")] pub node_taints_policy: String,
        #[prost(string, repeated, tag = "8")] pub match_label_keys: Vec<String>,
    }

    pub struct NodeAffinity {
        #[prost(message, required, tag = "1")] pub required_during_scheduling_ignored_during_execution: NodeSelector,
    }

    pub struct NodeSelector {
        #[prost(message, repeated, tag = "1")] pub node_selector_terms: Vec<NodeTerm>,
    }

    #[derive(Eq, Hash, PartialEq)]
    pub struct NodeTerm {
        #[prost(message, repeated, tag = "1")] pub match_expressions: Vec<Requirement>,
        #[prost(message, repeated, tag = "2")] pub match_fields: Vec<Requirement>,
    }

    #[derive(Eq, Hash, PartialEq)]
    pub struct Toleration {
        #[prost(string, tag = "1")] pub key: String,
        #[prost(string, tag = "2")] pub operator: String,
        #[prost(string, tag = "3")] pub value: String,
        #[prost(string, tag = "4")] pub effect: String,
    }

    pub struct Status {
        #[prost(string, tag = "1")] pub phase: String,
        #[prost(message, repeated, tag = "2")] pub conditions: Vec<Condition>,
        #[prost(string, tag = "3")] pub message: String,
        #[prost(string, tag = "4")] pub reason: String,
        #[prost(message, optional, tag = "7")] pub start_time: Option<Stamp>,
        #[prost(message, repeated, tag = "8")] pub container_statuses: Vec<Container>,
        #[prost(message, repeated, tag = "10")] pub init_container_statuses: Vec<Container>,
    }

    #[derive(Serialize)]
    pub struct Container {
        #[prost(string, tag = "1")] pub name: String,
        #[prost(message, required, tag = "2")] pub state: State,
        #[prost(message, required, tag = "3")] pub last_state: State,
        #[prost(bool, tag = "4")] pub ready: bool,
        #[prost(int32, tag = "5")] pub restart_count: i32,
        #[prost(bool, optional, tag = "9")] #[serde(skip_serializing)] pub started: Option<bool>,
    }

    #[derive(Serialize)]
    pub struct State {
        #[prost(message, optional, boxed, tag = "1")] pub waiting: Option<Box<Waiting>>,
        #[prost(message, optional, tag = "2")] pub running: Option<Running>,
        #[prost(message, optional, boxed, tag = "3")] pub terminated: Option<Box<Terminated>>,
    }

    #[derive(Serialize)]
    pub struct Waiting {
        #[prost(string, tag = "1")] pub reason: String,
        #[prost(string, tag = "2")] pub message: String,
    }

    #[derive(Serialize)]
    pub struct Running {
        #[prost(message, optional, tag = "1")] pub started_at: Option<Stamp>,
    }

    #[derive(Serialize)]
    pub struct Terminated {
        #[prost(int32, tag = "1")] pub exit_code: i32,
        #[prost(string, tag = "3")] pub reason: String,
        #[prost(string, tag = "4")] pub message: String,
        #[prost(message, optional, tag = "5")] pub started_at: Option<Stamp>,
        #[prost(message, optional, tag = "6")] pub finished_at: Option<Stamp>,
    }
}

impl ContainerSpec {
    /// For an init container: whether it runs on beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// A bare string in JSON, and a message around one in protobuf.
#[derive(Clone, Message, PartialEq)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(|text| Self { text })
    }
}
