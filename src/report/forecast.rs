//! The words for what a turn is expected to cost, each with its remedy.

use std::collections::{BTreeMap, BTreeSet};

use noderoll_core::drain::{Expected, Forecast, SurgeOffer, Unplaced};
use noderoll_core::findings::{Blocker, Obstacle};
use noderoll_core::health::InterruptionReason;
use noderoll_core::text;
use serde_json::{Value, json};

use super::losses;

/// The keys of a plan's entry.
pub fn keys(forecast: &Forecast) -> Value {
    let interruption = |it: &Expected| {
        let (owner, (detail, hint)) = (&it.owner, explain(it));
        json!({"namespace": owner.namespace, "kind": owner.kind, "name": owner.name, "reason": it.reason, "detail": detail, "hint": hint})
    };
    let unplaced = |Unplaced { pod, owner, why, preempts }: &Unplaced| {
        let detail = match text::few(preempts, 3) {
            victims if victims.is_empty() => why.detail.clone(),
            victims => format!("{}, so it will preempt {victims}", why.detail),
        };
        json!({"namespace": pod.namespace, "name": pod.name, "workload": owner.to_string(), "reason": why.reason, "detail": detail})
    };
    json!({
        "pods": forecast.pods,
        "blockers": forecast.blockers,
        "interruptions": forecast.interruptions.iter().map(interruption).collect::<Vec<_>>(),
        "unplaced": forecast.unplaced.iter().map(unplaced).collect::<Vec<_>>(),
        "below_floor": forecast.below_floor,
        "lost_work": forecast.costs.lost_work.iter().map(losses::lost_work).collect::<Vec<_>>(),
        "deleted_data": forecast.costs.deleted_data,
        "started_again": forecast.costs.started_again,
        "stayed": forecast.stayed,
        "surged": forecast.surged,
        "waits_for": forecast.waits_for,
        "remarks": forecast.remarks,
        "warnings": warnings(forecast),
    })
}

/// The remarks, and a sentence for each cost in the lists.
pub fn warnings(forecast: &Forecast) -> BTreeSet<String> {
    let mut warnings = forecast.remarks.clone();
    let is_refused = |it: &&Expected| forecast.blockers.iter().any(|blocker| blocker.id() == it.last_pod.id());
    warnings.extend(forecast.interruptions.iter().filter(|it| !is_refused(it)).map(|it| {
        let (detail, hint) = explain(it);
        format!("{} will have an outage: {detail}. {hint}", it.owner)
    }));
    warnings.extend(forecast.below_floor.iter().map(|it| {
        format!("{} will fall below its floor: {}. {}", it.workload.as_deref().unwrap_or_default(), it.detail, it.hint)
    }));
    let mut alike = BTreeMap::<_, Vec<&Unplaced>>::new();
    forecast.unplaced.iter().for_each(|it| alike.entry((&it.owner, &it.why.reason)).or_default().push(it));
    warnings.extend(alike.into_values().map(|all| {
        let (Unplaced { pod, why, .. }, pods) = (all[0], text::few(all.iter().map(|it| it.pod.id()), 3));
        let victims = text::few(all.iter().flat_map(|it| &it.preempts), 3);
        if !victims.is_empty() {
            return format!("{pods} will preempt {victims} ({}): {}.", why.reason, why.detail);
        }
        let plight = if why.tied { "tied to that node" } else { "with no other place" };
        format!("{pods} will wait for {} to return, {plight} ({}): {}.", pod.node, why.reason, why.detail)
    }));
    warnings.extend(forecast.costs.lost_work.iter().map(|lost| losses::lost_work_warning(lost, true)));
    warnings.extend(
        forecast
            .costs
            .deleted_data
            .iter()
            .map(|it| format!("{} will lose the data in its emptyDir ({}).", it.id(), text::few(&it.volumes, 3))),
    );
    warnings
        .extend(forecast.costs.started_again.iter().map(|it| format!("{} will start again: {}.", it.id(), it.detail)));
    warnings.extend(forecast.waits_for.iter().map(|it| format!("The turn will wait for {}: {}.", it.id(), it.detail)));
    warnings
}

/// For `keep_available: true`.
pub fn refusal(expected: &Expected) -> Blocker {
    let (detail, hint) = explain(expected);
    let hint = format!("{hint} Or accept the interruption with keep_available: auto.");
    let detail = format!("{} would have no ready pod: {detail}", expected.owner);
    let workload = Some(expected.owner.to_string());
    Blocker { workload, ..Blocker::pod(&expected.last_pod, Obstacle::Interruption, detail, &hint) }
}

/// The cause, and the remedy.
fn explain(it: &Expected) -> (String, String) {
    let node = &it.last_pod.node;
    let for_one_replica = match &it.surge {
        SurgeOffer::Helps if it.last_pod.lasting_claims().next().is_some() => {
            "add a replica, or set surge: true unless its volume is ReadWriteOnce".into()
        }
        SurgeOffer::Helps => "set surge: true, or add a replica".into(),
        SurgeOffer::RuledOut(why) => format!("add a replica, since surge cannot help while {why}"),
        SurgeOffer::None => "add a replica".into(),
    };
    let (cause, remedy) = match it.reason {
        InterruptionReason::SingleReplica => (format!("its only replica is on {node}"), &*for_one_replica),
        InterruptionReason::KeepAvailableOff => (
            format!("its ready pods are evicted together in the turn of {node}, and no budget covers them"),
            "set keep_available: auto, or give it a budget",
        ),
        InterruptionReason::Rebooted if it.last_pod.tolerates_cordon() => (
            format!("its pods tolerate the cordon, so even after a drain they can be on {node} when it reboots"),
            "narrow their tolerations, or run a replica on another node",
        ),
        InterruptionReason::Rebooted => (
            format!("its ready pods stay where they are while {node} reboots"),
            "have them drained, or run a replica on another node",
        ),
        InterruptionReason::Preempted => (
            format!("a moved pod of higher priority will preempt its last ready pod, on {node}"),
            "make room in the cluster",
        ),
        InterruptionReason::NoReplacement | InterruptionReason::NotReady => {
            (format!("its last ready pod is on {node}"), "get another of its pods ready on another node")
        }
    };
    match &it.no_place {
        Some(why) => {
            let first = if why.tied { "Let it run on another node too" } else { "Make room for it on another node" };
            let then =
                if it.reason == InterruptionReason::NoReplacement { String::new() } else { format!("; then {remedy}") };
            (
                format!("{cause}, and no other node can take it ({}: {})", why.reason, why.detail),
                format!("{first}{then}."),
            )
        }
        None => (cause, format!("To avoid it, {remedy}.")),
    }
}
