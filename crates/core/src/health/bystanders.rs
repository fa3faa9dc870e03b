//! The workloads that have no pod on a turn's node, but may still lose their last ready one, as to a preemption.
//!
//! There can be very many, so nothing is stored or unpacked for one until something happens to it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{OwnerKey, Snapshot};

/// The workloads that want no pods, as hashes of a bounded range, so that any number of them fits a claim. A workload
/// that shares a hash with one of them is only measured while a call watches.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct IdleWorkloads(BTreeSet<u32>);

impl IdleWorkloads {
    const HASHES: u32 = 1021;

    pub fn of(cluster: &Snapshot) -> Self {
        Self(cluster.workloads.iter().filter(|(_, it)| it.wanted() == 0).map(|(owner, _)| Self::hash(owner)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn may_contain(&self, owner: &OwnerKey) -> bool {
        self.0.contains(&Self::hash(owner))
    }

    /// About 40 hashes take the room of one owner's entry in a record.
    pub fn entries(&self) -> usize {
        self.0.len() / 40
    }

    /// It is stored, so it must be the same in every release.
    fn hash(owner: &OwnerKey) -> u32 {
        owner.to_string().bytes().fold(0, |hash, byte| (hash * 131 + u32::from(byte)) % Self::HASHES)
    }
}
