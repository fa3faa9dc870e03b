//! Everything that rolls keep in the cluster: the claims, and which nodes are finished.
//! It is stored: later releases must be able to read it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Claim, Phase};
use crate::cluster::model::Stamp;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Ledger {
    pub claims: BTreeMap<String, Claim>,
    /// The unfinished rolls that have no `roll_id`.
    pub rolls: Vec<Roll>,
    /// Only the latest id of each node: after a change from A to B and back, A must be rolled out again.
    pub restarted: BTreeMap<String, Restart>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Roll {
    pub pending: BTreeSet<String>,
    pub done: BTreeMap<String, Stamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Restart {
    pub roll_id: String,
    pub at: Stamp,
}

/// What a run is rolling.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub roll_id: Option<String>,
    pub nodes: Vec<String>,
    pub resume_within: Duration,
}

impl Scope {
    fn is_recent(&self, moment: Stamp, now: Stamp) -> bool {
        now.since(moment) < self.resume_within
    }

    /// Whether the restart that the claim has proved is the one that this run wants.
    pub fn accepts_proof(&self, claim: &Claim, now: Stamp) -> bool {
        let recent = |at: Stamp| self.roll_id.is_some() || self.is_recent(at, now);
        claim.phase == Phase::Proved
            && claim.roll_id == self.roll_id
            && claim.proof.as_ref().is_some_and(|proof| recent(proof.at))
    }

    /// A run continues a roll when it has one of the nodes that the roll had yet to finish.
    fn overlaps(&self, roll: &Roll) -> bool {
        self.roll_id.is_none() && self.nodes.iter().any(|node| roll.pending.contains(node))
    }

    fn resumes(&self, roll: &Roll, now: Stamp) -> bool {
        self.overlaps(roll) && roll.done.values().any(|at| self.is_recent(*at, now))
    }
}

impl Ledger {
    /// When the node finished its part in this roll, if it has.
    pub fn finished_at(&self, node: &str, scope: &Scope, now: Stamp) -> Option<Stamp> {
        if self.claims.contains_key(node) {
            return None;
        }
        match &scope.roll_id {
            Some(id) => self.restarted.get(node).filter(|restart| restart.roll_id == *id).map(|restart| restart.at),
            None => self.rolls.iter().find(|roll| scope.resumes(roll, now))?.done.get(node).copied(),
        }
    }

    pub fn has_outdated_roll(&self, scope: &Scope, now: Stamp) -> bool {
        self.rolls.iter().any(|roll| scope.overlaps(roll) && !scope.resumes(roll, now))
    }

    /// Ends the node's claim, and notes the node as finished.
    pub fn finish(&mut self, node: &str, scope: &Scope, now: Stamp) {
        let claim = self.claims.remove(node);
        // However long this node took, the roll was not idle meanwhile.
        let began = claim.as_ref().map_or(now, |claim| claim.taken);
        if let Some((finished, heir)) = claim.as_ref().zip(self.claims.values_mut().next()) {
            heir.record.inherit(&finished.record);
        }
        // The claim says what the restart was for, whoever proves it.
        if let Some(roll_id) = claim.map_or(scope.roll_id.clone(), |claim| claim.roll_id.or(scope.roll_id.clone())) {
            self.restarted.insert(node.into(), Restart { roll_id, at: now });
        }
        self.rolls.retain(|roll| scope.resumes(roll, began) || !scope.overlaps(roll));
        if scope.roll_id.is_none() && !scope.resume_within.is_zero() && !scope.nodes.is_empty() {
            if !self.rolls.iter().any(|roll| scope.overlaps(roll)) {
                self.rolls.push(Roll { pending: scope.nodes.iter().cloned().collect(), done: BTreeMap::new() });
            }
            if let Some(Roll { pending, done }) = self.rolls.iter_mut().find(|roll| scope.overlaps(roll)) {
                pending.extend(scope.nodes.iter().filter(|node| !done.contains_key(*node)).cloned());
            }
        }
        for roll in &mut self.rolls {
            if roll.pending.remove(node) {
                roll.done.insert(node.into(), now);
            }
        }
        self.rolls.retain(|roll| !roll.pending.is_empty());
    }

    /// Drops all that is stored about the nodes that `forgets` picks.
    pub fn forget(&mut self, forgets: impl Fn(&str) -> bool) {
        self.claims.retain(|node, _| !forgets(node));
        self.restarted.retain(|node, _| !forgets(node));
        for roll in &mut self.rolls {
            roll.pending.retain(|node| !forgets(node));
            roll.done.retain(|node, _| !forgets(node));
        }
        self.rolls.retain(|roll| !roll.pending.is_empty() && !roll.done.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600;

    fn scope(nodes: &str, roll_id: Option<&str>) -> Scope {
        Scope {
            roll_id: roll_id.map(Into::into),
            nodes: nodes.split(' ').map(Into::into).collect(),
            resume_within: Duration::from_hours(12),
        }
    }

    fn at(seconds: i64) -> Stamp {
        Stamp { seconds }
    }

    #[test]
    fn only_a_recent_roll_with_work_left_for_this_run_is_resumed() {
        let (all, mut ledger) = (scope("a b c", None), Ledger::default());
        ledger.finish("a", &all, at(0));
        assert_eq!(ledger.finished_at("a", &all, at(HOUR)), Some(at(0)));
        assert_eq!(ledger.finished_at("a", &scope("a", None), at(HOUR)), None);
        assert_eq!(ledger.finished_at("a", &scope("a b c", Some("v2")), at(HOUR)), None);
        assert_eq!(ledger.finished_at("a", &all, at(13 * HOUR)), None);
        assert!(ledger.has_outdated_roll(&all, at(13 * HOUR)));

        ledger.finish("b", &scope("b", None), at(HOUR));
        ledger.finish("c", &all, at(HOUR));
        assert_eq!(ledger, Ledger::default());
    }

    #[test]
    fn going_back_to_an_earlier_id_restarts_again() {
        let mut ledger = Ledger::default();
        ledger.finish("a", &scope("a", Some("v1")), at(0));
        assert!(ledger.finished_at("a", &scope("a", Some("v1")), at(99 * HOUR)).is_some());
        ledger.finish("a", &scope("a", Some("v2")), at(1));
        assert!(ledger.finished_at("a", &scope("a", Some("v1")), at(2)).is_none());
    }
}
