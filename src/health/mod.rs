//! Health checks: pure verdicts on pods, workloads and nodes, and the watches that supply them.

mod bystanders;
mod cause;
mod check;
mod cluster_watch;
mod events;
mod gate;
mod gate_objects;
mod gate_watch;
mod interruptions;
mod jobs;
mod kills;
mod monitor;
mod newcomers;
mod owners;
mod pod;
mod pod_index;
mod prometheus;
mod prometheus_answer;
mod prometheus_watch;
mod record;
mod recorder;
mod replacements;
#[cfg(test)]
mod samples;
mod snapshot;
mod stale;
mod storage;
mod surplus;

use std::time::Duration;

pub use self::cause::{why_not_ready, why_stuck};
pub use self::check::{Exemptions, Tolerance, Verdict};
pub use self::cluster_watch::{ClusterWatch, Resumed, Shortcuts};
pub use self::events::attach_events;
pub use self::gate::{Gate, Subject, why_unasked};
pub use self::gate_objects::{Field, ObjectGate, Test};
pub use self::gate_watch::GateWatch;
pub use self::interruptions::{Interruption, InterruptionLog, InterruptionReason, Measured};
pub use self::jobs::JobReader;
pub use self::kills::{Kill, RestartWindow};
pub use self::monitor::{Monitor, StabilityTimer};
pub use self::owners::OwnerScales;
pub use self::pod_index::PodIndex;
pub use self::prometheus::{Address, QueryGate};
pub use self::record::Record;
pub use self::recorder::Recorder;
pub use self::snapshot::{OwnerKey, Snapshot};
pub use self::stale::{KUBELET_SYNC, LONGEST_HOLD, NewKubelet};
pub use self::storage::{StorageBaseline, StorageGates};
use crate::cluster::{Labels, Selector};

#[derive(Clone, Default)]
pub struct HealthOptions {
    pub wait: bool,
    pub stable_for: Duration,
    pub filter: Filter,
    pub affected_only: bool,
    pub tolerate_existing: bool,
    pub gates: Vec<Gate>,
    pub skip_storage: bool,
}

impl HealthOptions {
    pub fn gates_after_cordon(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(|gate| gate.after_cordon)
    }
}

/// Which pods and workloads the user wants checked.
#[derive(Clone, Default)]
pub struct Filter {
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    pub excluded: Option<Selector>,
}

impl Filter {
    pub fn admits_namespace(&self, namespace: &str) -> bool {
        let listed = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.namespaces.is_empty() || listed(&self.namespaces)) && !listed(&self.excluded_namespaces)
    }

    pub fn admits(&self, namespace: &str, labels: &Labels) -> bool {
        self.admits_namespace(namespace) && !self.excluded.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
