//! The workload that a pod belongs to.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::findings::{Cause, Finding};
use crate::model::lookalike_group;

/// Identifies a pod's owner. Pods are counted by owner, since a replacement has another name.
///
/// Its copies share their text: a large batch has tens of thousands of owners, each in a dozen maps.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct OwnerKey(Rc<OwnerName>);

#[derive(Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct OwnerName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Empty, unless the kind only shares its name with a built-in one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
}

impl std::ops::Deref for OwnerKey {
    type Target = OwnerName;

    fn deref(&self) -> &OwnerName {
        &self.0
    }
}

impl OwnerKey {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self::in_group("", kind, namespace, name)
    }

    /// For a kind that may belong to any API group.
    pub fn in_api(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self::in_group(lookalike_group(api_version, kind).unwrap_or_default(), kind, namespace, name)
    }

    fn in_group(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [group, kind, namespace, name] = [group, kind, namespace, name].map(String::from);
        Self(Rc::new(OwnerName { kind, namespace, name, group }))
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
