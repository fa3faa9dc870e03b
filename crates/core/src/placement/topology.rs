//! The rules that depend on other pods: each closes some domains, which are the values of a node label.

use std::collections::HashMap;
use std::rc::Rc;

use super::census::Counts;
use crate::model::{Node, Spread};

/// The domain of each node for one label.
pub(super) struct Topology {
    pub key: String,
    domain: Vec<Option<usize>>,
    size: usize,
}

impl Topology {
    pub fn new(key: &str, nodes: &[Rc<Node>]) -> Self {
        let mut known = HashMap::new();
        let numbered = nodes.iter().map(|node| {
            let next = known.len();
            Some(*known.entry(node.labels.get(key)?).or_insert(next))
        });
        let domain = numbered.collect();
        Self { key: key.into(), domain, size: known.len() }
    }

    pub fn has(&self, node: usize) -> bool {
        self.domain[node].is_some()
    }

    fn occupied(&self, pods: &Counts) -> impl Iterator<Item = usize> {
        pods.keys().filter_map(|node| self.domain[*node])
    }

    pub fn has_any(&self, pods: &Counts) -> bool {
        self.occupied(pods).next().is_some()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Affinity,
    AntiAffinity,
    /// The anti-affinity of a pod that is there already.
    Repelled,
    Spread,
}

/// The domains that one rule leaves open to one pod.
pub(super) struct Limit {
    pub kind: Kind,
    pub topology: Rc<Topology>,
    open: Vec<bool>,
}

impl Limit {
    /// `is_first` says that the pod is the first of a group that wants to be together, which may start anywhere.
    pub fn near(topology: Rc<Topology>, pods: &Counts, is_first: bool) -> Self {
        let mut open = vec![is_first; topology.size];
        topology.occupied(pods).for_each(|domain| open[domain] = true);
        Self { kind: Kind::Affinity, topology, open }
    }

    pub fn away_from(kind: Kind, topology: Rc<Topology>, pods: &Counts) -> Self {
        let mut open = vec![true; topology.size];
        topology.occupied(pods).for_each(|domain| open[domain] = false);
        Self { kind, topology, open }
    }

    /// Only the nodes that are `included` have their domain and their pods counted.
    pub fn spread(
        topology: Rc<Topology>,
        rule: &Spread,
        pods: &Counts,
        counts_itself: bool,
        included: &[bool],
    ) -> Self {
        let mut totals = vec![None; topology.size];
        for (domain, included) in topology.domain.iter().zip(included) {
            if let (Some(domain), true) = (domain, included) {
                totals[*domain] = Some(0);
            }
        }
        for (node, count) in pods.iter().filter(|(node, _)| included[**node]) {
            if let Some(total) = topology.domain[*node].and_then(|domain| totals[domain].as_mut()) {
                *total += count;
            }
        }
        let (domains, least) = totals.iter().flatten().fold((0, u32::MAX), |(n, least), it| (n + 1, least.min(*it)));
        let most = rule.max_skew.saturating_add(if domains < rule.min_domains { 0 } else { least });
        let open = totals.iter().map(|total| total.unwrap_or(0) + u32::from(counts_itself) <= most).collect();
        Self { kind: Kind::Spread, topology, open }
    }

    /// A node without the label is near no pod, and has no place in a spread.
    pub fn allows(&self, node: usize) -> bool {
        match self.topology.domain[node] {
            Some(domain) => self.open[domain],
            None => matches!(self.kind, Kind::AntiAffinity | Kind::Repelled),
        }
    }
}
