//! Whether any other node is open to a node's pods at all. If none is, `drain: auto` only cordons it. Pure.

use std::collections::HashSet;
use std::rc::Rc;

use crate::model::{Node, Pod};
use crate::placement::tolerates_move;

/// How the other nodes will have changed by the time that a node is drained.
#[derive(Clone, Copy, Default)]
pub struct Batch<'a> {
    /// The nodes that are cordoned in the same batch.
    pub going: &'a [String],
    /// The nodes that are out now, but will be back in service.
    pub back: &'a [String],
}

/// Why `drain: auto` only cordons `target`.
pub fn reason_not_to_drain(target: &Node, pods: &[&Pod], nodes: &[Rc<Node>], batch: Batch<'_>) -> Option<&'static str> {
    let going: HashSet<_> = batch.going.iter().collect();
    if !target.is_ready() {
        Some("it is not Ready, so its pods could not stop")
    } else if nodes_open_to(target, pods, nodes, batch.back).all(|other| going.contains(&other.name)) {
        Some("no other node can take its pods")
    } else {
        None
    }
}

/// The nodes that are in service, and that no taint closes to all of `target`'s pods. Lack of room and a pod's own
/// rules do not count here: `fate` decides about each such pod.
pub fn nodes_open_to<'a>(
    target: &'a Node,
    pods: &'a [&'a Pod],
    nodes: &'a [Rc<Node>],
    back: &'a [String],
) -> impl Iterator<Item = &'a Node> {
    nodes.iter().map(|other| &**other).filter(move |other| {
        let in_service = (other.is_ready() && !other.is_cordoned()) || back.contains(&other.name);
        let mut running = pods.iter().filter(|pod| !pod.is_finished()).peekable();
        let takes_one = running.peek().is_none() || running.any(|pod| tolerates_move(pod, target, other));
        other.name != target.name && in_service && takes_one
    })
}
