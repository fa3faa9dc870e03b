//! A claim's phase, and the form that `state.json` gives it.

use serde::{Deserialize, Serialize};

use super::work::RequiredSteps;
use crate::proof::{Baseline, Proof};

#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(try_from = "PhaseFields", into = "PhaseFields")]
pub enum Phase {
    /// Claimed and cordoned with its batch. No call for this node has begun.
    Reserved,
    Draining,
    /// Drained. The restart may have been sent.
    Prepared(Attempt),
    /// The new kubelet has reported Ready.
    Proved(Attempt, Proof),
    /// Back in service. Only the user's tasks after the restart are still owed.
    Restored(Attempt, Proof),
}

/// One try at restarting the node.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Attempt {
    /// None if the node was restarted without being prepared.
    pub baseline: Option<Baseline>,
    pub drained: bool,
    /// A call was told to send the restart, so no other call is.
    pub confirmed: bool,
    /// The user's tasks that passed before it. None where format 1, which did not store them, is the source.
    pub passed: Option<RequiredSteps>,
}

impl Phase {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Draining => "draining",
            Self::Prepared(_) => "prepared",
            Self::Proved(..) => "proved",
            Self::Restored(..) => "restored",
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Reserved | Self::Draining => None,
            Self::Prepared(attempt) | Self::Proved(attempt, _) | Self::Restored(attempt, _) => Some(attempt),
        }
    }

    pub fn proof(&self) -> Option<&Proof> {
        match self {
            Self::Proved(_, proof) | Self::Restored(_, proof) => Some(proof),
            _ => None,
        }
    }
}

/// A claim's phase as it is stored.
#[derive(Deserialize, Serialize)]
pub struct PhaseFields {
    phase: String,
    attempt: Option<Attempt>,
    proof: Option<Proof>,
}

impl From<Phase> for PhaseFields {
    fn from(phase: Phase) -> Self {
        Self { phase: phase.name().into(), attempt: phase.attempt().cloned(), proof: phase.proof().cloned() }
    }
}

impl TryFrom<PhaseFields> for Phase {
    type Error = String;

    fn try_from(PhaseFields { phase, attempt, proof }: PhaseFields) -> Result<Self, String> {
        match (phase.as_str(), attempt, proof) {
            ("reserved", ..) => Ok(Self::Reserved),
            ("draining", ..) => Ok(Self::Draining),
            ("prepared", Some(attempt), _) => Ok(Self::Prepared(attempt)),
            ("proved", Some(attempt), Some(proof)) => Ok(Self::Proved(attempt, proof)),
            ("restored", Some(attempt), Some(proof)) => Ok(Self::Restored(attempt, proof)),
            _ => Err(format!("the phase {phase} is unknown, or lacks its attempt or proof")),
        }
    }
}
