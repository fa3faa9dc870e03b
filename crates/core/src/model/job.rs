//! A Job: how many more of its pods may fail.

use serde::Deserialize;

use super::{Condition, Meta, Path, Pod};

/// How a container ends when SIGTERM or SIGKILL stops it.
const EXIT_CODES_OF_A_STOP: [i32; 2] = [143, 137];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    backoff_limit: u32,
    backoff_limit_per_index: Option<u32>,
    pod_failure_policy: FailurePolicy,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    action: String,
    on_pod_conditions: Vec<Condition>,
    on_exit_codes: Option<ExitCodes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

impl Rule {
    fn matches(&self, exit_code: i32, by_eviction: bool) -> bool {
        let disruption = Condition::named(&self.on_pod_conditions, "DisruptionTarget");
        match &self.on_exit_codes {
            Some(codes) => codes.values.contains(&exit_code) == (codes.operator == "In"),
            None => by_eviction && disruption.is_some_and(Condition::is_true),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    failed: u32,
    succeeded: u32,
    failed_indexes: String,
    conditions: Vec<Condition>,
}

impl Job {
    pub fn path(namespace: &str, name: &str) -> Path {
        Path::of("batch/v1", namespace, "jobs").join(name)
    }

    /// The setting by which the Job fails if it loses `together` pods, of which `pod` is one. A plain deletion sets no
    /// DisruptionTarget condition, so a failure policy sees only an eviction.
    pub fn fails_by(&self, pod: &Pod, together: u32, by_eviction: bool) -> Option<String> {
        let Spec { backoff_limit, backoff_limit_per_index, pod_failure_policy, .. } = &self.spec;
        EXIT_CODES_OF_A_STOP.into_iter().find_map(|exit_code| {
            let rule = pod_failure_policy.rules.iter().find(|rule| rule.matches(exit_code, by_eviction));
            match (rule.map(|rule| &*rule.action), backoff_limit_per_index) {
                (Some("Ignore"), _) => None,
                (Some(action @ ("FailJob" | "FailIndex")), _) => Some(format!("podFailurePolicy: {action}")),
                (_, Some(limit)) if pod.index_failures >= *limit => Some(format!("backoffLimitPerIndex: {limit}")),
                _ if self.status.failed + together <= *backoff_limit => None,
                _ if self.status.failed >= *backoff_limit => Some(format!("backoffLimit: {backoff_limit}")),
                _ => Some(format!("backoffLimit: {backoff_limit}, as {together} of its pods go together")),
            }
        })
    }

    /// Whether it has lost an index, or failed as a whole, since it was as `earlier`.
    pub fn has_failed_since(&self, earlier: &Self) -> bool {
        let is_over = |job: &Self| job.has("Failed") || job.has("FailureTarget");
        (is_over(self) && !is_over(earlier)) || self.count_failed_indexes() > earlier.count_failed_indexes()
    }

    pub fn has_failed(&self) -> bool {
        self.has("Failed") || self.has("FailureTarget") || !self.status.failed_indexes.is_empty()
    }

    pub fn has_succeeded(&self) -> bool {
        self.has("Complete") || self.has("SuccessCriteriaMet")
    }

    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// How many pods its controller means to have running now.
    pub fn wanted_pods(&self) -> u32 {
        let is_over = self.has_succeeded() || self.has("Failed") || self.has("FailureTarget");
        if is_over || self.spec.suspend || self.metadata.deletion_timestamp.is_some() {
            return 0;
        }
        let parallelism = self.spec.parallelism.unwrap_or(1);
        match self.spec.completions {
            Some(all) => parallelism.min(all.saturating_sub(self.status.succeeded + self.count_failed_indexes())),
            // After its first success, such a Job starts no more pods.
            None if self.status.succeeded > 0 => 0,
            None => parallelism,
        }
    }

    /// They are written like `1,3-5`.
    fn count_failed_indexes(&self) -> u32 {
        let length = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)? + 1)
        };
        self.status.failed_indexes.split(',').filter_map(length).sum()
    }

    fn has(&self, condition: &str) -> bool {
        Condition::named(&self.status.conditions, condition).is_some_and(Condition::is_true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_fails_when_it_has_no_try_left() {
        let on_disruption = |action| {
            let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
            json!({"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}, rule]})
        };
        let on_exit = |action, operator, codes: &[i32]| {
            let by_code = json!({"action": action, "onExitCodes": {"operator": operator, "values": codes}});
            json!({"rules": [by_code, on_disruption("Count")["rules"][1]]})
        };
        let patient = |policy| json!({"backoffLimit": 6, "podFailurePolicy": policy});
        let per_index = |limit| json!({"backoffLimit": i32::MAX, "backoffLimitPerIndex": limit});
        let annotations = json!({"batch.kubernetes.io/job-index-failure-count": "1"});
        let pod: Pod = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        for (spec, failed, together, by_eviction, expected) in [
            (json!({"backoffLimit": 0}), 0, 1, true, Some("backoffLimit: 0")),
            (json!({"backoffLimit": 2}), 1, 1, true, None),
            (json!({"backoffLimit": 2}), 2, 1, true, Some("backoffLimit: 2")),
            (json!({"backoffLimit": 2}), 0, 3, true, Some("backoffLimit: 2, as 3 of its pods go together")),
            (patient(on_exit("FailJob", "NotIn", &[42])), 0, 1, true, Some("podFailurePolicy: FailJob")),
            (patient(on_exit("FailJob", "In", &[137])), 0, 1, false, Some("podFailurePolicy: FailJob")),
            (patient(on_exit("FailJob", "NotIn", &[137, 143])), 0, 1, true, None),
            (patient(on_exit("Ignore", "In", &[137, 143])), 6, 1, true, None),
            (patient(on_exit("Ignore", "In", &[143])), 6, 1, true, Some("backoffLimit: 6")),
            (json!({"podFailurePolicy": on_disruption("Ignore")}), 0, 1, true, None),
            (json!({"podFailurePolicy": on_disruption("Ignore")}), 0, 1, false, Some("backoffLimit: 0")),
            (json!({"podFailurePolicy": on_disruption("Count")}), 0, 1, true, Some("backoffLimit: 0")),
            (
                json!({"backoffLimit": 6, "podFailurePolicy": on_disruption("FailJob")}),
                0,
                1,
                true,
                Some("podFailurePolicy: FailJob"),
            ),
            (per_index(1), 9, 1, true, Some("backoffLimitPerIndex: 1")),
            (per_index(2), 9, 1, true, None),
        ] {
            let job: Job = serde_json::from_value(json!({"spec": spec, "status": {"failed": failed}})).unwrap();
            assert_eq!(job.fails_by(&pod, together, by_eviction).as_deref(), expected, "{spec} {failed} {together}");
        }
    }
}
