//! Verdicts on pods, workloads, nodes and storage, and the record of what must be well again after a turn.

mod bystanders;
mod cause;
mod check;
mod filter;
mod gate_objects;
mod interruptions;
mod jobs;
mod kills;
mod kubelets;
mod missed_outages;
mod newcomers;
mod owner_key;
mod pod;
mod pod_index;
mod pods_by_owner;
mod promql;
mod record;
mod recorder;
mod replacements;
mod rollouts;
#[cfg(test)]
mod samples;
#[cfg(test)]
pub(crate) mod scenes;
mod snapshot;
mod stale;
pub mod storage;
mod surplus;

pub use self::cause::{why_not_ready, why_stuck};
pub use self::check::{Exemptions, Tolerance, Verdict, check_cluster};
pub use self::filter::Filter;
pub use self::gate_objects::{CLOSED, Field, ObjectGate, Test};
pub use self::interruptions::{Interruption, InterruptionLog, InterruptionReason, Measured};
pub use self::jobs::ExpectedJob;
pub use self::kills::{Kill, RestartWindow};
pub use self::kubelets::{AWAITING_RENEWAL, check_kubelets};
pub use self::owner_key::OwnerKey;
pub use self::pod::{PodHistory, PodVerdict};
pub use self::pod_index::PodIndex;
pub use self::pods_by_owner::PodsByOwner;
pub use self::promql::required_metrics;
pub use self::record::{ExpectedReplicas, Record};
pub use self::recorder::Recorder;
pub use self::replacements::Unplaced;
pub use self::rollouts::{Advance, Rollouts};
pub use self::snapshot::{Snapshot, schedule_in};
pub use self::stale::{KUBELET_SYNC, LONGEST_HOLD, NewKubelet};
