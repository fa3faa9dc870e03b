//! The upgrades that Kubernetes does not support.

use crate::model::{NodeState, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skew {
    pub node: String,
    pub expected: Version,
    pub problem: SkewProblem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkewProblem {
    Downgrade { from: Version },
    SkipsMinor { from: Version },
    AheadOf { server: String, runs: Version },
}

impl Skew {
    /// Why `node` may not be brought to `expected`. `goes_first` picks the servers that will be there before it.
    pub fn of(
        node: &NodeState,
        expected: &Version,
        all: &[NodeState],
        goes_first: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        if expected.is_met_by(&node.version) {
            return None;
        }
        let lags = |server: &NodeState| {
            let runs = server.version.parse().ok().filter(|runs| expected.compare(runs).is_gt())?;
            Some(SkewProblem::AheadOf { server: server.name.clone(), runs })
        };
        let problem = match node.version.parse::<Version>() {
            Ok(from) if expected.is_older_than(&from) => SkewProblem::Downgrade { from },
            Ok(from) if (expected.major, expected.minor.saturating_sub(1)) > (from.major, from.minor) => {
                SkewProblem::SkipsMinor { from }
            }
            _ if node.server => return None,
            _ => all.iter().filter(|other| other.server && !goes_first(&other.name)).find_map(lags)?,
        };
        Some(Self { node: node.name.clone(), expected: expected.clone(), problem })
    }
}
