//! A PodDisruptionBudget.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Condition, Meta, Pod, Resource};
use crate::cluster::{Path, Selector};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Without one the budget covers no pod; with an empty one, all of its namespace.
    selector: Option<Selector>,
    min_available: Option<Value>,
    max_unavailable: Option<Value>,
    pub unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: i64,
    disruptions_allowed: u32,
    pub current_healthy: u32,
    pub desired_healthy: u32,
    pub expected_pods: u32,
    /// The pods whose eviction the budget has allowed, and that have not been deleted yet.
    pub disrupted_pods: BTreeMap<String, Value>,
    pub conditions: Vec<Condition>,
}

impl Budget {
    pub fn path() -> Path {
        Path::of("policy/v1", "", "poddisruptionbudgets")
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.metadata.namespace == *pod.namespace
            && self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// The server refuses every eviction until the controller has seen the budget's latest version.
    pub fn lags(&self) -> bool {
        self.status.observed_generation < self.metadata.generation
    }

    pub fn room(&self) -> u32 {
        if self.lags() { 0 } else { self.status.disruptions_allowed }
    }

    /// Such as `minAvailable: 1; 1 of 1 pods healthy, 1 needed`.
    pub fn numbers(&self) -> String {
        let rule = match (&self.spec.min_available, &self.spec.max_unavailable) {
            (Some(least), _) => format!("minAvailable: {least}; "),
            (_, Some(most)) => format!("maxUnavailable: {most}; "),
            _ => String::new(),
        };
        let Status { current_healthy, expected_pods, desired_healthy, .. } = self.status;
        format!("{}{current_healthy} of {expected_pods} pods healthy, {desired_healthy} needed", rule.replace('"', ""))
    }
}

impl Resource for Budget {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }
}
