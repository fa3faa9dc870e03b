//! Whether a kubelet that has reported is still alive. Its Lease tells long before the Node does.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::model::Stamp;
use crate::cluster::{Api, Path, Watch};

const USUAL_DURATION: u64 = 40;

pub struct Pulse {
    api: Api,
    lease: Watch<Value>,
    /// Its last renewal, and when that was by our clock. None if it may have been long ago.
    seen: Option<(Value, Option<Instant>)>,
}

impl Pulse {
    pub fn start(api: &Api, node: &str) -> Self {
        let path = Path::of("coordination.k8s.io/v1", "kube-node-lease", "leases").only(node);
        Self { api: api.clone(), lease: Watch::start_optional(api, path), seen: None }
    }

    /// A kubelet renews four times within the Lease's duration, so half of it is two missed renewals.
    /// Without a Lease to read, the Node's own word is all there is.
    pub fn has_stopped(&mut self) -> bool {
        let Some(lease) = self.lease.single() else { return false };
        let renewed = &lease["spec"]["renewTime"];
        let when = match &self.seen {
            Some((known, when)) if known == renewed => *when,
            Some(_) => Some(Instant::now()),
            // A node whose clock lags looks silent until its next renewal.
            None => serde_json::from_value(renewed.clone())
                .ok()
                .and_then(|at| Instant::now().checked_sub(Stamp::from(self.api.now()).since(at))),
        };
        self.seen = Some((renewed.clone(), when));
        let duration = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(USUAL_DURATION));
        when.is_none_or(|when| when.elapsed() > duration / 2)
    }
}
