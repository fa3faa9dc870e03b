//! Learns whether an operator's resource that has not regained its pods was scaled down, replaced or deleted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::OwnerKey;
use super::record::Regain;
use crate::cluster::{Api, ApiError, discover};
use crate::report::{Call, Finding};

const ASK_EVERY: Duration = Duration::from_secs(10);

/// How many pods each owner wants now, where it says, and when it was asked.
#[derive(Default)]
pub struct OwnerSizes(BTreeMap<OwnerKey, (Option<u32>, Instant)>);

impl OwnerSizes {
    /// `recorded`, lowered for the owners that now want less.
    pub fn due(&self, recorded: &[Regain]) -> Vec<Regain> {
        let wanted = |regain: &Regain| self.0.get(&regain.owner).and_then(|(wanted, _)| *wanted).unwrap_or(u32::MAX);
        recorded.iter().map(|regain| Regain { ready: regain.ready.min(wanted(regain)), ..regain.clone() }).collect()
    }

    /// The owners among `findings` whose size no watch tells.
    pub fn lagging<'a>(regains: &'a [Regain], findings: &[Finding]) -> Vec<&'a Regain> {
        regains
            .iter()
            .filter(|regain| !regain.is_watched() && findings.iter().any(|finding| regain.owner.is_subject_of(finding)))
            .collect()
    }

    pub async fn refresh(&mut self, call: &Call, api: &Api, lagging: &[&Regain]) {
        for regain in lagging {
            if self.0.get(&regain.owner).is_none_or(|(_, asked)| asked.elapsed() >= ASK_EVERY) {
                let wanted = wanted(api, regain).await.unwrap_or_else(|error| {
                    call.warn(format!("Cannot tell whether {} was scaled down or deleted: {error}", regain.owner));
                    None
                });
                self.0.insert(regain.owner.clone(), (wanted, Instant::now()));
            }
        }
    }
}

/// None if the owner does not say.
async fn wanted(api: &Api, regain: &Regain) -> Result<Option<u32>, ApiError> {
    let OwnerKey { kind, namespace, name } = &regain.owner;
    let Some(path) = discover(api, &regain.api_version, kind, namespace).await? else { return Ok(None) };
    let path = path.join(name);
    let same = |owner: &Value| {
        owner["metadata"]["uid"] == regain.uid.as_str() && owner["metadata"]["deletionTimestamp"].is_null()
    };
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
