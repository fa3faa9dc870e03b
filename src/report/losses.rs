//! The words for what a roll costs: interruptions, and work that is lost.

use std::time::Duration;

use noderoll_core::findings::{Loss, LostWork, PodNote};
use noderoll_core::health::{Interruption, InterruptionReason};
use noderoll_core::order::Order;
use noderoll_core::text;
use serde_json::{Value, json};

pub fn interruption(it: &Interruption) -> Value {
    let reason = it.reason.unwrap_or_default();
    let cause = match reason {
        InterruptionReason::SingleReplica => "its only replica was evicted",
        InterruptionReason::NoReplacement => "its last ready pod was evicted before another could become ready",
        InterruptionReason::KeepAvailableOff => "its ready pods were evicted together, as keep_available is false",
        InterruptionReason::Rebooted => "its pods were on the node when that rebooted",
        InterruptionReason::Preempted => "its last ready pod was preempted by one of higher priority",
        InterruptionReason::NotReady => "its last ready pod stopped being ready",
    };
    let detail = match it.obstacle.as_str() {
        "" => cause.into(),
        obstacle => format!("{cause} ({obstacle})"),
    };
    json!({
        "namespace": it.owner.namespace,
        "kind": it.owner.kind,
        "name": it.owner.name,
        "seconds": text::seconds(Duration::from_millis(it.millis)),
        "reason": reason,
        "detail": detail,
        "ongoing": it.down_at.is_some(),
    })
}

/// A sentence for `msg` that names the longest first, or nothing.
pub fn interruptions(mut all: Vec<&Interruption>) -> Option<String> {
    all.order_by_key(|it| std::cmp::Reverse(it.millis));
    let each = all.iter().map(|it| {
        let so_far = if it.down_at.is_some() { " so far" } else { "" };
        format!("{} for {:.1} s{so_far}", it.owner, it.millis as f64 / 1000.0)
    });
    (!all.is_empty()).then(|| format!("Without a ready pod: {}.", text::few(each, 3)))
}

fn describe(lost: &LostWork) -> (&'static str, String, String) {
    let drain_first = if lost.by_reboot { "have it drained, and " } else { "" };
    let let_finish = format!("To wait for such a pod instead, {drain_first}select it with let_finish");
    match &lost.loss {
        Loss::JobFails { job, setting, has_failed } => {
            let (is, fails) = if *has_failed { ("was", "has failed") } else { ("is", "will fail") };
            let detail = format!("its Job {job} {is} on its last try ({setting}), and {fails}");
            ("JobFails", detail, format!("{let_finish}, or set let_finish_jobs: [{job}]."))
        }
        Loss::DoNotDisrupt { .. } => ("DoNotDisrupt", lost.loss.cause(), format!("{let_finish}.")),
        Loss::NotRetried => ("NotRetried", lost.loss.cause(), format!("{let_finish}.")),
        Loss::Unmanaged => ("Unmanaged", lost.loss.cause(), "To keep such a pod, leave it out of force.".into()),
    }
}

pub fn lost_work(lost: &LostWork) -> Value {
    let ((reason, detail, hint), PodNote { namespace, name, workload, .. }) = (describe(lost), &lost.note);
    json!({"namespace": namespace, "name": name, "workload": workload, "reason": reason, "detail": detail, "hint": hint})
}

pub fn lost_work_warning(lost: &LostWork, is_rehearsal: bool) -> String {
    let (_, detail, hint) = describe(lost);
    let fate = match is_rehearsal {
        _ if lost.by_reboot => "stays on its node, and loses its work in the reboot",
        true => "will be evicted, and lose its work",
        false => "was evicted, and its work is lost",
    };
    format!("{} {fate}: {detail}. {hint}", lost.pod.id())
}
