//! How many ready pods a workload without a budget keeps: as many as its own rollout would. Pure.

use serde_json::Value;

use crate::health::OwnerKey;
use crate::model::Workload;

/// Of a workload that wants `size` pods. `workload` is None for a kind that is not built in.
pub fn floor(owner: &OwnerKey, workload: Option<&Workload>, size: u32) -> u32 {
    let may_lack = match workload {
        Some(deployment) if owner.is("Deployment") => match deployment.strategy().kind.as_str() {
            "Recreate" => size,
            _ => share_of(size, &deployment.strategy().rolling_update.max_unavailable),
        },
        Some(_) if owner.is("ReplicaSet") || owner.is("ReplicationController") => size / 4,
        // A StatefulSet or an operator's kind may need a quorum.
        _ => 1,
    };
    // One pod may always go, or the node could never be emptied. And the last of several never goes with the others.
    if size <= 1 { 0 } else { size - may_lack.clamp(1, size - 1) }
}

/// A number, or a percentage that is rounded down as Kubernetes does for `maxUnavailable`.
fn share_of(size: u32, amount: &Value) -> u32 {
    let percent = amount.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u64>().ok());
    let count = percent.map(|percent| u64::from(size).saturating_mul(percent) / 100).or(amount.as_u64());
    count.unwrap_or(0).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workload_keeps_what_its_own_rollout_would() {
        let rolling = |most| json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": most}});
        for (kind, strategy, size, expected) in [
            ("Deployment", rolling(json!("25%")), 12, 9),
            ("Deployment", rolling(json!("25%")), 7, 6),
            ("Deployment", rolling(json!("25%")), 3, 2),
            ("Deployment", rolling(json!("25%")), 1, 0),
            ("Deployment", rolling(json!("25%")), 0, 0),
            ("Deployment", rolling(json!(5)), 12, 7),
            ("Deployment", rolling(json!(0)), 12, 11),
            ("Deployment", rolling(json!("100%")), 12, 1),
            ("Deployment", json!({"type": "Recreate"}), 12, 1),
            ("ReplicaSet", json!({}), 12, 9),
            ("ReplicationController", json!({}), 2, 1),
            ("StatefulSet", json!({}), 12, 11),
            ("EtcdCluster", Value::Null, 3, 2),
        ] {
            let workload: Option<Workload> = serde_json::from_value(json!({"spec": {"strategy": strategy}})).ok();
            let owner = OwnerKey::new(kind, "shop", "web");
            assert_eq!(floor(&owner, workload.as_ref(), size), expected, "{kind} {strategy} {size}");
        }
    }
}
