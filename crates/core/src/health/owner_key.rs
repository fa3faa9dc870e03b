//! The workload that a pod belongs to.

use serde::{Deserialize, Serialize};

use crate::findings::{Cause, Finding};
use crate::model::lookalike_group;

/// Identifies a pod's owner. Pods are counted by owner, since a replacement has another name.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct OwnerKey {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Empty, unless the kind only shares its name with a built-in one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
}

impl OwnerKey {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into(), group: String::new() }
    }

    /// For a kind that may belong to any API group.
    pub fn in_api(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: lookalike_group(api_version, kind).unwrap_or_default().into(),
            ..Self::new(kind, namespace, name)
        }
    }

    /// Whether it is the built-in kind of this name.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && self.group.is_empty()
    }

    pub fn node(name: &str) -> Self {
        Self::new("Node", "", name)
    }

    pub fn is_subject_of(&self, finding: &Finding) -> bool {
        (&finding.kind, &finding.namespace, &finding.name) == (&self.kind, &self.namespace, &self.name)
    }

    pub fn finding(&self, cause: Cause) -> Finding {
        Finding::new(&self.kind, &self.namespace, &self.name, cause)
    }
}

impl std::fmt::Display for OwnerKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(out, "{}{dot}{} {}/{}", self.kind, self.group, self.namespace, self.name)
    }
}
