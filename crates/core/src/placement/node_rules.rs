//! What a node must be for a pod, whatever else runs there: its labels, taints and size, and the reach of volumes.

use crate::model::pod_wire::NodeTerm;
use crate::model::{Labels, Node, NodeRules, Pod, Taint, Volume};

/// Each older label of a volume's zone or region, and the one that replaces it.
const ZONE_LABELS: [(&str, &str); 2] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// Whether the pod could run on the node at some later time: with room made, and no cordon or passing condition.
pub fn could_run_on(pod: &Pod, node: &Node) -> bool {
    let rules = &pod.scheduling.nodes;
    let fit = NodeFit::of(rules, node);
    let has = |name: &String| node.allocatable.get(name).copied().unwrap_or(0);
    fit.selector
        && fit.affinity
        && untolerated(rules, node).all(|taint| taint.key.starts_with("node.kubernetes.io/"))
        && pod.scheduling.requests.iter().all(|(name, asked)| *asked <= has(name))
}

/// Whether no taint makes `to` a worse place for the pod than `from`, where it runs.
pub fn tolerates_move(pod: &Pod, from: &Node, to: &Node) -> bool {
    untolerated(&pod.scheduling.nodes, to).all(|taint| from.taints.contains(taint))
}

/// The taints for not-ready and unreachable are left out, because they outlast a node's recovery by a moment.
pub(super) fn untolerated<'a>(rules: &'a NodeRules, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
    node.taints.iter().filter(|taint| {
        !matches!(taint.key.strip_prefix("node.kubernetes.io/"), Some("not-ready" | "unreachable"))
            && !rules.tolerates(taint)
    })
}

/// Which of a pod's rules a node meets.
#[derive(Clone, Copy)]
pub(super) struct NodeFit {
    pub selector: bool,
    pub affinity: bool,
    pub taints: bool,
}

impl NodeFit {
    pub fn of(rules: &NodeRules, node: &Node) -> Self {
        Self {
            selector: rules.selector.matches(&node.labels),
            affinity: matches_any(&rules.affinity, &node.labels, Some(&node.name)),
            taints: untolerated(rules, node).next().is_none(),
        }
    }
}

/// As in the scheduler, no terms match every node, and an empty term none.
fn matches_any(terms: &[NodeTerm], labels: &Labels, name: Option<&str>) -> bool {
    let matches = |NodeTerm { match_expressions, match_fields }: &NodeTerm| {
        !(match_expressions.is_empty() && match_fields.is_empty())
            && match_expressions.iter().all(|test| test.accepts(labels.get(&test.key)))
            && (name.is_none() || match_fields.iter().all(|test| test.accepts(name)))
    };
    terms.is_empty() || terms.iter().any(matches)
}

/// The nodes from which a volume can be used.
#[derive(Clone, Hash, PartialEq, Eq)]
pub(super) struct Reach {
    affinity: Vec<NodeTerm>,
    /// Its labels of zone and region. A value may list several, joined by `__`.
    zones: Vec<(&'static str, String)>,
}

impl Reach {
    /// None for a volume that every node can use.
    pub fn of(volume: &Volume) -> Option<Self> {
        let zones: Vec<_> =
            zone_keys().filter_map(|key| Some((key, volume.metadata.labels.get(key)?.into()))).collect();
        let affinity = volume.node_affinity().to_vec();
        (!zones.is_empty() || !affinity.is_empty()).then_some(Self { affinity, zones })
    }

    pub fn includes(&self, node: &Node) -> bool {
        let is_in = |(key, listed): &(&str, String)| {
            let newer = || node.labels.get(ZONE_LABELS.iter().find(|(older, _)| older == key)?.1);
            node.labels.get(key).or_else(newer).is_some_and(|zone| listed.split("__").any(|it| it == zone))
        };
        // The scheduler ignores a volume's `matchFields`, and lets a node with no zone at all use any volume.
        matches_any(&self.affinity, &node.labels, None)
            && (self.zones.iter().all(is_in) || zone_keys().all(|key| node.labels.get(key).is_none()))
    }
}

fn zone_keys() -> impl Iterator<Item = &'static str> {
    ZONE_LABELS.into_iter().flat_map(<[_; 2]>::from)
}
