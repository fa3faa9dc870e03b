//! A PersistentVolume: whose it is, and which nodes can reach it.

use serde::Deserialize;

use super::pod_wire::{NodeSelector, NodeTerm};
use super::{Meta, Resource};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    claim_ref: ClaimRef,
    node_affinity: NodeAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: String,
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    required: NodeSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

impl Volume {
    /// Its claim's namespace and name. A released volume still names a claim, which may have been made anew.
    pub fn claim(&self) -> Option<(&str, &str)> {
        (self.status.phase == "Bound").then_some((&self.spec.claim_ref.namespace, &self.spec.claim_ref.name))
    }

    /// One of these must match, if there are any.
    pub fn node_affinity(&self) -> &[NodeTerm] {
        &self.spec.node_affinity.required.node_selector_terms
    }
}

impl Resource for Volume {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }
}
