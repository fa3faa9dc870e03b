//! After a restart, a pod's Ready condition may still be the one that the old kubelet wrote.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::metrics::samples;
use crate::model::{Pod, Stamp};

const LONGEST_WAIT_FOR_A_PROBE: Duration = Duration::from_secs(30);
pub const LONGEST_HOLD: Duration = Duration::from_mins(3);
/// Time for a probe's result to reach the API server.
const PROBE_MARGIN: Duration = Duration::from_secs(1);
/// The kubelet's housekeeping period. Within it, a new kubelet corrects the status of the pods that it finds.
pub const KUBELET_SYNC: Duration = Duration::from_secs(2);

pub struct NewKubelet {
    pub started: Stamp,
    pub rebooted: bool,
    /// It leaves a container Ready until its probe has failed `failureThreshold` times, as from Kubernetes 1.35.
    pub keeps_ready: bool,
    /// By pod, the containers whose readiness probe has passed since it started, as far as it has said.
    passed: HashMap<String, HashSet<String>>,
}

impl NewKubelet {
    pub fn new(started: Stamp, rebooted: bool) -> Self {
        Self { started, rebooted, keeps_ready: false, passed: HashMap::new() }
    }

    /// `page` is its /metrics/probes, whose counters begin anew with each process.
    pub fn note_probes(&mut self, page: &str) {
        let passes = samples(page, "prober_probe_total").filter(|it| {
            it.value > 0.0 && it.label("probe_type") == Some("Readiness") && it.label("result") == Some("successful")
        });
        for pass in passes {
            let [namespace, pod, container] = ["namespace", "pod", "container"].map(|it| pass.label(it).unwrap_or(""));
            self.passed.entry(format!("{namespace}/{pod}")).or_default().insert(container.into());
        }
    }

    /// For how long after the proof of the restart this pod may look Ready without being so.
    pub fn stale_for(&self, pod: &Pod) -> Duration {
        if !pod.is_serving() || pod.ready_changed > Some(self.started) {
            return Duration::ZERO;
        }
        let passed = self.passed.get(&pod.id()).map_or(0, HashSet::len);
        match &pod.probes {
            Some(probes) if !self.keeps_ready => (probes.period + PROBE_MARGIN).min(LONGEST_WAIT_FOR_A_PROBE),
            Some(probes) if passed < probes.count => probes.fail_within + PROBE_MARGIN,
            _ if self.rebooted || pod.mirror => KUBELET_SYNC,
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn where_ready_is_kept_the_hold_lasts_until_every_probe_has_passed_or_could_have_failed() {
        let probe = json!({"periodSeconds": 10, "timeoutSeconds": 1, "failureThreshold": 3});
        let slow = json!({"periodSeconds": 2, "timeoutSeconds": 15, "failureThreshold": 3});
        let pod: Pod = serde_json::from_value(json!({
            "metadata": {"namespace": "shop", "name": "web"},
            "spec": {"containers": [{"readinessProbe": probe}, {"readinessProbe": slow}, {}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }))
        .unwrap();
        let mut kubelet = NewKubelet::new(Stamp { seconds: 100 }, false);
        assert_eq!(kubelet.stale_for(&pod).as_secs(), 11);

        kubelet.keeps_ready = true;
        let mut after = |container, kind, result| {
            let labels = format!(r#"container="{container}",namespace="shop",pod="web",probe_type="{kind}""#);
            kubelet.note_probes(&format!("prober_probe_total{{{labels},result=\"{result}\"}} 1"));
            kubelet.stale_for(&pod).as_secs()
        };
        assert_eq!(after("a", "Readiness", "successful"), 48);
        assert_eq!(after("b", "Liveness", "successful"), 48);
        assert_eq!(after("b", "Readiness", "failed"), 48);
        assert_eq!(after("b", "Readiness", "successful"), 0);
    }
}
