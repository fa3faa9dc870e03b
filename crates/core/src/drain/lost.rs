//! Work that an eviction or a reboot destroys: a Job's last try, a pod that nobody would start again, or one that asks
//! not to be disturbed.

use crate::findings::Loss;
use crate::model::Pod;

/// `last_try` is the setting by which the pod's Job would fail.
pub fn loss_of(pod: &Pod, last_try: Option<&str>, has_budget: bool) -> Option<Loss> {
    match (pod.owned_by("Job"), last_try, pod.do_not_disrupt) {
        (Some(job), Some(setting), _) => {
            Some(Loss::JobFails { job: job.into(), setting: setting.into(), has_failed: false })
        }
        (.., Some((key, value))) => Some(Loss::DoNotDisrupt { key, value }),
        (None, ..) if pod.is_work(has_budget) => Some(Loss::NotRetried),
        _ => None,
    }
}
