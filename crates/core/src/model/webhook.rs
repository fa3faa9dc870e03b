//! Admission webhooks, mutating and validating alike.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Meta, Path, Resource, Selector};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    metadata: Meta,
    pub webhooks: Vec<WebhookSpec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookSpec {
    pub name: String,
    pub client_config: ClientConfig,
    pub failure_policy: String,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<IgnoredAny>,
    rules: Vec<Rule>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ClientConfig {
    /// None for a webhook that is called by URL.
    pub service: Option<ServiceName>,
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct ServiceName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
    scope: String,
}

impl WebhookConfiguration {
    pub fn paths() -> [Path; 2] {
        ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
            .map(|plural| Path::of("admissionregistration.k8s.io/v1", "", plural))
    }
}

impl WebhookSpec {
    pub fn admits_new_pods(&self) -> bool {
        let has = |list: &[String], words: &[&str]| list.iter().any(|it| it == "*" || words.contains(&it.as_str()));
        self.rules.iter().any(|rule| {
            has(&rule.operations, &["CREATE"])
                && has(&rule.api_groups, &[""])
                && has(&rule.api_versions, &["v1"])
                && has(&rule.resources, &["pods", "pods/*", "*/*"])
                && rule.scope != "Cluster"
        })
    }
}

impl Resource for WebhookConfiguration {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }
}
