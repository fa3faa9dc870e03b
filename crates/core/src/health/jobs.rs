//! A Job that lost a running pod in a turn must get another to run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{OwnerKey, why_not_ready, why_stuck};
use crate::findings::{Cause, Finding, Ignored};
use crate::model::{Job, Phase, Pod};

/// A Job that had running pods on the node.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct ExpectedJob {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The UIDs of those pods. They may stay or be evicted.
    pub pods: BTreeSet<String>,
    /// How many of its pods were running or had succeeded, on any node.
    pub working: usize,
}

fn is_running(pod: &Pod) -> bool {
    pod.phase == Phase::Running && !pod.is_terminating() && why_stuck(pod).is_none()
}

/// An evicted pod may exit with 0 too, but has not done its work.
fn is_working(pod: &Pod) -> bool {
    is_running(pod) || (pod.phase == Phase::Succeeded && !pod.is_terminating())
}

impl ExpectedJob {
    /// The Jobs that run some of `pods`.
    pub fn all_among<'a>(pods: impl Iterator<Item = &'a Rc<Pod>>, related: &[&Rc<Pod>]) -> Vec<Self> {
        let mut jobs = BTreeMap::new();
        for pod in pods.filter(|pod| is_running(pod)) {
            let Some(owner) = pod.controller.as_ref().filter(|owner| owner.is_built_in("Job")) else { continue };
            let job = jobs.entry((&pod.namespace, &owner.name)).or_insert_with(|| Self {
                namespace: pod.namespace.to_string(),
                name: owner.name.clone(),
                uid: owner.uid.clone(),
                pods: BTreeSet::new(),
                working: 0,
            });
            job.pods.insert(pod.uid.to_string());
        }
        let counted = |job: Self| Self { working: job.own(related).filter(|pod| is_working(pod)).count(), ..job };
        jobs.into_values().map(counted).collect()
    }

    pub fn key(&self) -> OwnerKey {
        OwnerKey::new("Job", &self.namespace, &self.name)
    }

    fn own<'a>(&self, pods: &[&'a Rc<Pod>]) -> impl Iterator<Item = &'a Rc<Pod>> {
        let is_own = |pod: &&Rc<Pod>| *pod.namespace == self.namespace && pod.owned_by("Job") == Some(&self.name);
        pods.iter().copied().filter(is_own)
    }

    /// Whether its pods alone leave a doubt, so that the Job must be read. A pod that stayed and failed was not lost to
    /// an eviction.
    pub fn seems_short(&self, related: &[&Rc<Pod>]) -> bool {
        let stayed = self.own(related).filter(|pod| self.pods.contains(&*pod.uid) && !pod.is_terminating());
        stayed.count() < self.pods.len() && self.own(related).filter(|pod| is_working(pod)).count() < self.working
    }

    /// For one that seems short. `job` is None if it was deleted.
    pub fn finding(&self, related: &[&Rc<Pod>], job: Option<&Job>, excused: &[Ignored]) -> Option<Finding> {
        let wanted = job.filter(|job| job.uid() == self.uid)?.wanted_pods();
        let waits_for_a_cordon = |pod: &Pod| excused.contains(&Ignored::pod(pod, "WaitsForCordon"));
        let (fine, unfit): (Vec<_>, Vec<_>) =
            self.own(related).filter(|pod| pod.is_live()).partition(|pod| is_running(pod) || waits_for_a_cordon(pod));
        if fine.len() >= self.working.min(wanted as usize) {
            return None;
        }
        let lost = "it lost a running pod in the turn";
        let detail = match unfit.first().map(|pod| (&pod.name, why_not_ready(pod))) {
            Some((pod, cause)) => {
                format!(
                    "{lost}, and its pod {pod} does not run ({})",
                    crate::text::chain(&[&cause.reason, &cause.detail])
                )
            }
            None => format!("{lost}, and has no new one"),
        };
        Some(self.key().finding(Cause::new("NotReplaced", detail)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::samples::cluster;
    use super::*;

    #[test]
    fn a_job_that_lost_a_pod_must_run_another_unless_it_wants_none() {
        let with = |condition: &str| json!({"status": {"conditions": [{"type": condition, "status": "True"}]}});
        let (plain, pair) = (json!({}), json!({"spec": {"parallelism": 2, "completions": 5}}));
        let pair_with = |status: Value| json!({"spec": pair["spec"], "status": status});
        let two = "a ready, b ready @other";
        for (before, after, job, expected) in [
            ("a ready", "a ready", &plain, None),
            ("a ready", "a succeeded", &plain, None),
            ("a ready", "a failed", &plain, None),
            ("a ready", "new unready", &plain, None),
            ("a ready", "new succeeded", &plain, None),
            ("a crash-loop", "", &plain, None),
            ("a ready", "", &plain, Some("has no new one")),
            ("a ready", "a succeeded terminating", &plain, Some("has no new one")),
            ("a ready", "new failed", &plain, Some("has no new one")),
            ("a ready, old succeeded", "old succeeded", &plain, Some("has no new one")),
            ("a ready", "new pending", &plain, Some("ContainerCreating")),
            ("a ready", "new image-pull", &plain, Some("ImagePullBackOff")),
            ("a ready", "new crash-loop", &plain, Some("CrashLoopBackOff")),
            ("a ready", "", &with("Failed"), None),
            ("a ready", "", &with("Complete"), None),
            ("a ready", "", &json!({"spec": {"suspend": true}}), None),
            ("a ready", "", &json!({"metadata": {"uid": "another"}}), None),
            ("a ready", "", &Value::Null, None),
            (two, "b ready", &pair, Some("has no new one")),
            (two, "b ready", &pair_with(json!({"succeeded": 4})), None),
            (two, "b ready", &pair_with(json!({"failedIndexes": "0,2-4"})), None),
            (two, "b ready", &pair_with(json!({"failedIndexes": "0"})), Some("has no new one")),
            // Without a number of completions, the first success tells the other pods to finish.
            (two, "b succeeded", &json!({"spec": {"parallelism": 2}, "status": {"succeeded": 1}}), None),
        ] {
            let of_job = |pods: &str| {
                cluster(&Vec::from_iter(pods.split_terminator(',').map(|it| format!("{it} Job/sum"))).join(","))
            };
            let (earlier, later) = (of_job(before), of_job(after));
            let jobs = ExpectedJob::all_among(earlier.pods_on("here"), &earlier.pods.all());
            let (read, pods): (Option<Job>, _) = (serde_json::from_value(job.clone()).unwrap(), later.pods.all());
            let short = jobs.iter().find(|job| job.seems_short(&pods));
            let detail = short.and_then(|job| job.finding(&pods, read.as_ref(), &[])).map(|it| it.cause.detail);
            assert_eq!(detail.is_some(), expected.is_some(), "{before} | {after} | {job}: {detail:?}");
            assert!(detail.zip(expected).is_none_or(|(detail, words)| detail.contains(words)), "{after}");
        }
    }
}
