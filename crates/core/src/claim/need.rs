//! Whether a node needs a turn at all: `only_if`, `expect_version`, and the label that parks it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Node, Pod, Stamp, Version};

/// A word of `only_if`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NeedReason {
    Version,
    Config,
    Certificates,
    RebootRequired,
    /// Only the playbook `patch` can tell.
    Updates,
}

/// What a roll is for.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub version: Option<Version>,
    /// Empty if every node is to be restarted.
    pub only_if: Vec<NeedReason>,
    /// What `inspected` has found on each host.
    pub reasons: BTreeMap<String, Vec<NeedReason>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PassedOver {
    /// It has none of the reasons in `only_if`.
    Unneeded,
    Parked,
}

/// What the node itself shows. It outranks the records of earlier restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    None(PassedOver),
    /// At that time it ran something older than is wanted, so no restart until then counts.
    Outdated(NeedReason, Stamp),
    /// The same, for a reason that `only_if` lacks. The node has no turn unless it is claimed already.
    OutdatedButUnneeded(NeedReason, Stamp),
}

impl Need {
    pub(crate) fn passed_over(self) -> Option<PassedOver> {
        match self {
            Self::None(why) => Some(why),
            Self::Outdated(..) => None,
            Self::OutdatedButUnneeded(..) => Some(PassedOver::Unneeded),
        }
    }

    /// Why the node is outdated, and when that was seen.
    pub fn outdated(self) -> Option<(NeedReason, Stamp)> {
        match self {
            Self::None(_) => None,
            Self::Outdated(reason, seen) | Self::OutdatedButUnneeded(reason, seen) => Some((reason, seen)),
        }
    }
}

/// A part of a node that does not run the expected version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WrongVersion {
    Kubelet(String),
    Pod { name: String, image: String },
}

impl Wanted {
    /// `pods` may be any, as long as the node's static pods are among them.
    pub fn wrong_version<'a>(&self, node: &Node, mut pods: impl Iterator<Item = &'a Pod>) -> Option<WrongVersion> {
        let expected = self.version.as_ref()?;
        if !expected.is_met_by(&node.kubelet_version) {
            return Some(WrongVersion::Kubelet(node.kubelet_version.clone()));
        }
        pods.find_map(|pod| {
            let image = pod.control_plane_image.as_deref().filter(|_| *pod.node == node.name)?;
            (!expected.is_met_by_image(image)).then(|| WrongVersion::Pod { name: pod.id(), image: image.into() })
        })
    }

    /// The version is judged from the cluster, whatever the host said of it.
    pub fn reasons_of<'a>(&self, node: &Node, pods: impl Iterator<Item = &'a Pod>) -> Vec<NeedReason> {
        let of_host = self.reasons.get(&node.name).into_iter().flatten().filter(|it| **it != NeedReason::Version);
        self.wrong_version(node, pods).map(|_| NeedReason::Version).into_iter().chain(of_host.copied()).collect()
    }

    /// Whether `only_if` asks something that only the host can tell, and nobody has asked it.
    pub fn lacks_reasons_of(&self, node: &str) -> bool {
        self.only_if.iter().any(|reason| *reason != NeedReason::Version) && !self.reasons.contains_key(node)
    }

    /// Whether `only_if` restarts the node because its host asks for a reboot.
    pub fn asks_for_reboot_of(&self, node: &str) -> bool {
        let reason = &NeedReason::RebootRequired;
        self.only_if.contains(reason) && self.reasons.get(node).is_some_and(|reasons| reasons.contains(reason))
    }

    /// None leaves the decision to the records.
    pub fn need(&self, node: &Node, reasons: &[NeedReason], now: Stamp) -> Option<Need> {
        let counts = |reason: &NeedReason| self.only_if.contains(reason);
        let is_judged = !self.only_if.is_empty() && !self.lacks_reasons_of(&node.name);
        let is_unneeded = is_judged && !reasons.iter().any(counts) && node.roll_holder().is_none();
        // The other reasons can outlast a turn, which a roll in nightly windows would then repeat for ever.
        let outdated = reasons.iter().find(|reason| matches!(reason, NeedReason::Version | NeedReason::Config));
        match outdated {
            _ if node.is_parked() => Some(Need::None(PassedOver::Parked)),
            Some(reason) if is_unneeded => Some(Need::OutdatedButUnneeded(*reason, now)),
            Some(reason) => Some(Need::Outdated(*reason, now)),
            None => is_unneeded.then_some(Need::None(PassedOver::Unneeded)),
        }
    }
}
