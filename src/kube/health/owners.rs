//! Asks an owner that is not watched, such as an operator's resource, whether it was scaled down, replaced or deleted.

use std::collections::BTreeMap;
use std::time::Instant;

use noderoll_core::findings::Finding;
use noderoll_core::health::{ExpectedReplicas, OwnerKey};
use noderoll_core::model::ApiError;
use noderoll_core::timings::OWNER_LOOKUP;
use serde_json::Value;

use crate::kube::client::{Api, discover};
use crate::progress::Progress;

/// For each owner: how many pods it wants now (None if unknown), and when it was last asked.
#[derive(Default)]
pub struct OwnerScales(BTreeMap<OwnerKey, (Option<u32>, Instant)>);

impl OwnerScales {
    /// `recorded`, lowered for the owners that now want less.
    pub fn due(&self, mut recorded: Vec<ExpectedReplicas>) -> Vec<ExpectedReplicas> {
        for expected in &mut recorded {
            if let Some((Some(wanted), _)) = self.0.get(&expected.owner) {
                expected.ready = expected.ready.min(*wanted);
            }
        }
        recorded
    }

    /// The owners that were found to be deleted, or to want no pods.
    pub fn unwanted(&self) -> impl Iterator<Item = &OwnerKey> {
        self.0.iter().filter(|(_, (wanted, _))| *wanted == Some(0)).map(|(owner, _)| owner)
    }

    /// The owners that have a finding and whose kind is not always watched.
    pub fn lagging<'a>(expected_replicas: &'a [ExpectedReplicas], findings: &[Finding]) -> Vec<&'a ExpectedReplicas> {
        expected_replicas
            .iter()
            .filter(|expected| {
                !expected.is_watched() && findings.iter().any(|finding| expected.owner.is_subject_of(finding))
            })
            .collect()
    }

    pub async fn refresh(&mut self, progress: &Progress, api: &Api, lagging: &[&ExpectedReplicas]) {
        for expected in lagging {
            if self.0.get(&expected.owner).is_none_or(|(_, asked)| asked.elapsed() >= OWNER_LOOKUP) {
                let wanted = wanted(api, expected).await.unwrap_or_else(|error| {
                    progress
                        .warn(format!("Cannot tell whether {} was scaled down or deleted: {error}", expected.owner));
                    None
                });
                self.0.insert(expected.owner.clone(), (wanted, Instant::now()));
            }
        }
    }
}

/// How many pods the owner wants: 0 if it is gone, None if it has no replica count.
async fn wanted(api: &Api, expected: &ExpectedReplicas) -> Result<Option<u32>, ApiError> {
    let owner = &expected.owner;
    let Some(path) = discover(api, &expected.api_version, &owner.kind, &owner.namespace).await? else {
        return Ok(None);
    };
    let path = path.join(&owner.name);
    let same =
        |owner: &Value| owner["metadata"]["uid"] == *expected.uid && owner["metadata"]["deletionTimestamp"].is_null();
    let Some(owner) = api.get_optional::<Value>(path.clone()).await?.filter(same) else { return Ok(Some(0)) };
    let replicas = match owner["spec"]["replicas"].as_u64() {
        Some(replicas) => Some(replicas),
        // A Scale leaves its count out when that is 0.
        None => api
            .get_optional::<Value>(path.join("scale"))
            .await?
            .map(|scale| scale["spec"]["replicas"].as_u64().unwrap_or(0)),
    };
    Ok(replicas.and_then(|replicas| replicas.try_into().ok()))
}
