//! The order of a roll, and which nodes go together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::admission::Admission;
use crate::claim::{Caller, PassedOver};
use crate::history::Ledger;
use crate::model::{NodeState, Version};
use crate::order::Order;
use crate::transitions::Remaining;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// An earlier run left the node out.
    Resume,
    #[default]
    Roll,
    Skip,
    Unneeded,
    Parked,
}

impl Action {
    pub fn has_turn(self) -> bool {
        matches!(self, Self::Resume | Self::Roll)
    }
}

#[derive(Clone, Debug)]
pub struct PlannedTurn<'a> {
    pub node: &'a NodeState,
    pub zone: Option<&'a str>,
    pub action: Action,
    pub next: Remaining,
    /// Its turn would wait for work to end.
    pub is_busy: bool,
}

/// Nodes that an earlier run left out come first, then servers, then agents zone by zone. Otherwise the given order is
/// kept, but that the `busy` nodes come last among their kind and zone. `zones` has the zone of each node that is in one.
///
/// In a downgrade the servers come last, so that no kubelet is ever ahead of them.
pub fn order<'a>(
    nodes: &[&'a NodeState],
    zones: &BTreeMap<&str, &'a str>,
    busy: &BTreeSet<&str>,
    ledger: &Ledger,
    caller_for: &dyn Fn(&str) -> Caller<'a>,
) -> Vec<PlannedTurn<'a>> {
    let turn = |node: &&'a NodeState| {
        let caller = caller_for(&node.name);
        let next = ledger.remaining(&node.name, caller);
        let action = match next {
            Remaining::Nothing(_) => Action::Skip,
            Remaining::PassOver(PassedOver::Unneeded) => Action::Unneeded,
            Remaining::PassOver(PassedOver::Parked) => Action::Parked,
            _ if ledger.why_left_out(node, caller).is_some() => Action::Resume,
            _ => Action::Roll,
        };
        PlannedTurn {
            node,
            zone: zones.get(node.name.as_str()).copied(),
            action,
            next,
            is_busy: busy.contains(node.name.as_str()),
        }
    };
    let mut turns: Vec<_> = nodes.iter().map(turn).collect();
    let ranks = zone_ranks(&turns);
    let is_downgrade = |node: &NodeState| {
        let wanted = caller_for(&node.name).scope.work.version.as_ref().and_then(|it| it.parse::<Version>().ok());
        wanted.zip(node.version.parse().ok()).is_some_and(|(wanted, runs)| wanted.is_older_than(&runs))
    };
    let servers_go_last =
        turns.iter().any(|turn| turn.node.server && turn.action.has_turn() && is_downgrade(turn.node));
    turns.order_by_key(|turn| {
        let zone = (!turn.node.server).then(|| ranks[&turn.zone]);
        (turn.action != Action::Resume, turn.node.server && servers_go_last, zone, turn.is_busy)
    });
    turns
}

/// The zone that an earlier run was in comes first: that of a node it left out, or else of the last that it finished.
fn zone_ranks<'a>(turns: &[PlannedTurn<'a>]) -> BTreeMap<Option<&'a str>, usize> {
    let mut agents: Vec<_> = turns.iter().filter(|turn| !turn.node.server).collect();
    agents.order_by_key(|turn| {
        let finished = if let Remaining::Nothing(at) = turn.next { Some(at) } else { None };
        (turn.action != Action::Resume, Reverse(finished))
    });
    let mut ranks = BTreeMap::new();
    for (rank, turn) in agents.iter().enumerate() {
        ranks.entry(turn.zone).or_insert(rank);
    }
    ranks
}

/// Each batch is within one zone. `next_batch` is called once for each, in order, with the turns that could go together
/// and the most that the limit allows. It may reorder them, and says how many of the first ones go.
pub fn batches<'a>(
    turns: &[PlannedTurn<'a>],
    ledger: &Ledger,
    admission: Admission<'_>,
    next_batch: &mut dyn FnMut(&mut [&PlannedTurn<'a>], usize) -> usize,
) -> Vec<Vec<String>> {
    let names = |turns: &[&PlannedTurn<'_>]| turns.iter().map(|turn| turn.node.name.clone()).collect::<Vec<_>>();
    let with = |keep: fn(Action) -> bool| turns.iter().filter(|turn| keep(turn.action)).collect::<Vec<_>>();
    let resumed = names(&with(|action| action == Action::Resume));
    let largest = admission.allowed_out().saturating_sub(admission.others_out(ledger, &resumed).len()).max(1);
    let mut batches = Vec::new();
    let mut rolled = with(Action::has_turn);
    for mut waiting in rolled.chunk_by_mut(|a, b| {
        !a.node.server && !b.node.server && (a.action, a.zone, a.is_busy) == (b.action, b.zone, b.is_busy)
    }) {
        while !waiting.is_empty() {
            let size = next_batch(waiting, largest.min(waiting.len())).max(1);
            let (batch, rest) = waiting.split_at_mut(size);
            batches.push(names(batch));
            waiting = rest;
        }
    }
    batches
}
