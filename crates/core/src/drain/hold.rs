//! Why one pod may not be evicted yet.

use super::replacement_status::ReplacementStatus;
use crate::findings::Obstacle;

#[derive(Clone, Debug)]
pub struct Hold {
    pub obstacle: Obstacle,
    /// Why the pod is held, such as `it is the last ready pod of Deployment shop/web`.
    pub reason: String,
    pub replacement: ReplacementStatus,
    pub severity: HoldSeverity,
    /// Its workload has fewer pods than when the drain began.
    pub has_lost_pods: bool,
    /// It lasts until a new pod is ready, and that pod will be the only one to serve.
    pub ends_with_a_ready_pod: bool,
}

impl Hold {
    pub(super) fn new(
        obstacle: Obstacle,
        reason: String,
        replacement: ReplacementStatus,
        severity: HoldSeverity,
    ) -> Self {
        Self { obstacle, reason, replacement, severity, has_lost_pods: false, ends_with_a_ready_pod: false }
    }

    pub fn words(&self) -> String {
        format!("{}, and {}", self.reason, self.replacement.state)
    }
}

/// What it costs to give a hold up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldSeverity {
    /// It only leaves the first move to another drain or a controller, so it is given up in silence.
    Nothing,
    /// Pods that do not exist yet may miss a webhook. They may need this very node, so it is given up, with a warning.
    MissedWebhook,
    Interruption,
    /// The pod's budget is what holds it, so the hold only tells whether waiting is still of use.
    Budget,
    /// No pod could be created again, so it is never given up.
    Deadlock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldOutcome {
    KeepHolding,
    Evict,
    /// The pod stays through the restart.
    Stay,
    EndTheDrain,
}
