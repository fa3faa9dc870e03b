//! Replicas that can never run, such as Cilium's second operator on a cluster of one node.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::model::{Node, Pod};
use crate::placement::could_run_on;

/// How many pods like this one the cluster could hold, where host ports or anti-affinity keep them apart.
/// None if nothing does, or if no node suits it at all.
pub fn most_replicas(pod: &Pod, nodes: &[Rc<Node>]) -> Option<u32> {
    let suitable: Vec<_> = nodes.iter().filter(|node| could_run_on(pod, node)).collect();
    let against_itself = pod.scheduling.anti_affinity.iter().filter(|term| {
        let in_own_namespace = term.namespaces.iter().any(|name| *name == *pod.namespace)
            || term.namespace_selector.as_ref().map_or(term.namespaces.is_empty(), |it| it.is_empty());
        in_own_namespace && term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    });
    // A node without the label takes any number.
    let domains = against_itself.filter_map(|term| {
        suitable.iter().map(|node| node.labels.get(&term.topology_key)).collect::<Option<BTreeSet<_>>>()
    });
    let by_port = (!pod.scheduling.host_ports.is_empty()).then_some(suitable.len());
    domains.map(|domains| domains.len()).chain(by_port).min().filter(|most| *most > 0)?.try_into().ok()
}
