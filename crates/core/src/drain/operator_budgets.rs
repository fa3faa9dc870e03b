//! The budgets that operators open and shut by themselves. To override one can lose data, so that is never advised.

use crate::model::{Budget, Pod};

/// A label of the operator's pods with its value (empty for any), what the budget protects, and the safe way on.
const KNOWN: [(&str, &str, &str, &str); 4] = [
    (
        "longhorn.io/component",
        "instance-manager",
        "Longhorn keeps it shut while this node has a volume in use, or the last healthy replica of one",
        "Give that volume a healthy replica on another node, or raise timeout if one is being rebuilt.",
    ),
    (
        "app",
        "rook-ceph-osd",
        "Rook keeps it shut while Ceph's data would lack copies without this OSD",
        "Get every placement group clean, or raise timeout if Ceph is recovering.",
    ),
    (
        "app",
        "rook-ceph-mon",
        "Rook keeps it shut while Ceph's monitors could lose their quorum",
        "Get the other monitors into quorum.",
    ),
    (
        "cnpg.io/cluster",
        "",
        "CloudNativePG keeps it shut until another instance is the primary, and the others are ready",
        "Give the database a ready replica on another node, or raise timeout if it is switching over.",
    ),
];

/// What the budget protects, and a hint. None for a budget that no operator looks after.
pub fn purpose(budget: &Budget, pod: &Pod) -> Option<(String, &'static str)> {
    let has_label = |key, value: &str| pod.labels.get(key).is_some_and(|given| value.is_empty() || given == value);
    if let Some((.., protects, hint)) = KNOWN.iter().find(|(key, value, ..)| has_label(key, value)) {
        return Some(((*protects).into(), hint));
    }
    let custom_owner = pod.controller.as_ref().filter(|owner| !owner.is_kubernetes_own());
    let owner = budget.metadata.owner_references.first().or(custom_owner)?;
    let hint = "See what its operator waits for, or raise timeout.";
    Some((format!("The operator of {} {} decides when its pod may go", owner.kind, owner.name), hint))
}
