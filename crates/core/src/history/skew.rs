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
    Downgrade {
        from: Version,
    },
    /// No option overrides this one.
    NeedsEtcdRestore {
        from: Version,
    },
    SkipsMinor {
        from: Version,
    },
    AheadOf {
        server: String,
        runs: Version,
    },
}

impl Skew {
    pub fn can_be_overridden(&self) -> bool {
        !matches!(self.problem, SkewProblem::NeedsEtcdRestore { .. })
    }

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
            Ok(from) if node.server && expected.is_of_earlier_minor_than(&from) => {
                SkewProblem::NeedsEtcdRestore { from }
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_goes_neither_back_nor_past_a_minor_version_nor_ahead_of_a_server() {
        let node = |name: &str| NodeState {
            name: name.into(),
            server: name == "server",
            version: "v1.33.7+rke2r2".into(),
            ..NodeState::default()
        };
        let all = [node("server"), node("agent")];
        for (name, expected, server_goes_first, problem) in [
            ("server", "1.32", false, "restore"),
            ("agent", "1.32", false, "downgrade"),
            ("server", "1.33.6", false, "downgrade"),
            ("server", "v1.33.7+rke2r1", false, "downgrade"),
            ("server", "1.35", false, "skips"),
            ("server", "v1.34.4+rke2r1", false, "none"),
            ("agent", "1.33", false, "none"),
            ("agent", "1.33.8", false, "ahead"),
            ("agent", "1.34", false, "ahead"),
            ("agent", "1.34", true, "none"),
            ("agent", "1.35", true, "skips"),
        ] {
            let skew = Skew::of(&node(name), &expected.parse().unwrap(), &all, |_| server_goes_first);
            let found = match skew.map(|skew| skew.problem) {
                None => "none",
                Some(SkewProblem::Downgrade { .. }) => "downgrade",
                Some(SkewProblem::NeedsEtcdRestore { .. }) => "restore",
                Some(SkewProblem::SkipsMinor { .. }) => "skips",
                Some(SkewProblem::AheadOf { .. }) => "ahead",
            };
            assert_eq!(found, problem, "{name} to {expected}");
        }
    }
}
