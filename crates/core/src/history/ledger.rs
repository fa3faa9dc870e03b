//! Everything that rolls keep in the cluster: the claims, and which nodes are finished. `stored` has its format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::records::Roll;
use super::records::RunRecord;
use super::{EtcdSnapshot, LastFailure, Out, Pause, Wait, WhyOut};
use crate::claim::{Caller, Claim, PassedOver, Restarts};
use crate::gather::Gather;
use crate::model::{NodeState, Stamp};

#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Ledger {
    pub claims: BTreeMap<String, Claim>,
    pub rolls: Vec<Roll>,
    pub restarted: BTreeMap<String, Restarts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<RunRecord>,
    /// By node.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<String, Wait>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<LastFailure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<EtcdSnapshot>,
    /// The servers named here that have no Node, so that no run takes them for deleted.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub agentless: BTreeSet<String>,
    /// The holder that has just finished each node, until it takes another or closes. It may repeat its last call.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub finished_by: BTreeMap<String, String>,
    /// Sections of later releases, which are written back as they were read.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Ledger {
    /// When the node finished its part in the caller's roll, if it has.
    pub fn finished_at(&self, node: &str, caller: Caller<'_>) -> Option<Stamp> {
        let scope = caller.scope;
        let at = match &scope.roll_id {
            _ if self.claims.contains_key(node) => None,
            Some(id) => self.restarted.get(node)?.at(id, scope.work.reboot),
            None => self.resumed_roll(caller)?.finished_at(node, scope),
        };
        at.filter(|at| !scope.is_outdated(node, *at))
    }

    /// Why the caller's roll leaves the node alone. Only parking does that to a node which an earlier run left out.
    pub fn passed_over(&self, node: &str, caller: Caller<'_>) -> Option<PassedOver> {
        let why = caller.scope.needs.get(node)?.passed_over()?;
        let is_set_aside = |claim: &Claim| why == PassedOver::Parked && !claim.is_at_work(caller);
        self.claims.get(node).is_none_or(is_set_aside).then_some(why)
    }

    /// As `passed_over`, also for a node that only the run's plan has judged.
    pub(crate) fn passes_over(&self, node: &str, caller: Caller<'_>) -> bool {
        self.passed_over(node, caller).is_some()
            || (caller.scope.passed_over.contains(node) && !self.claims.contains_key(node))
    }

    /// Whether the node is parked, and no run is in the middle of its turn.
    pub fn is_parked(&self, node: &NodeState, caller: Caller<'_>) -> bool {
        node.parked && self.claims.get(&node.name).is_none_or(|claim| !claim.is_at_work(caller))
    }

    /// Why a roll has this node out, if one has. A roll's cordon counts as a claim when the ledger has lost that.
    pub fn why_left_out(&self, node: &NodeState, caller: Caller<'_>) -> Option<WhyOut> {
        match self.claims.get(&node.name) {
            Some(claim) => Some(WhyOut::Claimed(claim.summary(caller).into())),
            None => node.roll_holder().map(|holder| WhyOut::Cordoned { holder: holder.into() }),
        }
    }

    /// Every node that a roll has out, by name. Claims count even where their node is not among `nodes`.
    pub fn left_out(&self, nodes: &[NodeState], caller: Caller<'_>) -> Vec<Out> {
        let unclaimed = nodes.iter().filter(|node| !self.claims.contains_key(&node.name));
        let cordoned = unclaimed.filter_map(|node| Some((node.name.clone(), self.why_left_out(node, caller)?)));
        let claimed = self.claims.iter().map(|(node, it)| (node.clone(), WhyOut::Claimed(it.summary(caller).into())));
        let by_name: BTreeMap<_, _> = claimed.chain(cordoned).gather();
        by_name.into_iter().map(|(node, why)| Out { node, why }).collect()
    }

    /// Ends the node's claim, and notes the node as finished.
    pub(crate) fn note_finished(&mut self, node: &str, rebooted: bool, caller: Caller<'_>) {
        let claim = self.claims.remove(node);
        let began = claim.as_ref().map_or(caller.now, |claim| claim.taken);
        let kubelet_started = claim.as_ref().and_then(|claim| Some(claim.phase.proof()?.kubelet_started));
        // The claim says what the restart was for, whoever proves it.
        if let Some(id) = claim.and_then(|claim| claim.roll_id).or(caller.scope.roll_id.clone()) {
            self.restarted.entry(node.into()).or_default().note(id, caller.now, rebooted);
        }
        self.note_in_rolls(node, rebooted, began, caller);
        self.note_run_past(node, kubelet_started, caller);
        if caller.run.follows_steps {
            self.finished_by.insert(node.into(), caller.run.holder.clone());
        }
    }

    /// Whether an earlier delivery of the caller's call has ended the node's turn.
    pub fn was_just_finished(&self, node: &str, caller: Caller<'_>) -> bool {
        self.finished_by.get(node) == Some(&caller.run.holder)
    }

    /// Drops all that is stored about the nodes that `forgets` picks.
    pub(crate) fn forget(&mut self, forgets: impl Fn(&str) -> bool) {
        self.claims.retain(|node, _| !forgets(node));
        self.restarted.retain(|node, _| !forgets(node));
        self.finished_by.retain(|node, _| !forgets(node));
        self.rolls.retain_mut(|roll| {
            let awaits_closing = roll.pending.is_empty();
            roll.pending.retain(|node| !forgets(node));
            roll.done.retain(|node, _| !forgets(node));
            roll.not_rebooted.retain(|node| !forgets(node));
            (awaits_closing || !roll.pending.is_empty()) && !roll.done.is_empty()
        });
        for run in &mut self.runs {
            run.to_do.retain(|node| !forgets(node));
            run.done.retain(|node, _| !forgets(node));
        }
        self.runs.retain(|run| !run.to_do.is_empty());
        self.waits.retain(|node, _| !forgets(node));
        self.last_failure.take_if(|failure| failure.node.as_deref().is_some_and(&forgets));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::claim::{RollId, Run, Scope};

    const HOUR: i64 = 3600;

    fn scope(nodes: &str, roll_id: Option<&str>) -> Scope {
        Scope {
            roll_id: roll_id.map(|id| RollId::Plain(id.into())),
            nodes: nodes.split(' ').map(Into::into).collect(),
            resume_within: Duration::from_hours(12),
            ..Scope::default()
        }
    }

    fn finish(ledger: &mut Ledger, node: &str, scope: &Scope, seconds: i64) {
        ledger.note_finished(node, scope.work.reboot, Run::named("run", 1).at(scope, seconds));
    }

    fn is_finished(ledger: &Ledger, node: &str, scope: &Scope, seconds: i64) -> bool {
        ledger.finished_at(node, Run::named("run", 1).at(scope, seconds)).is_some()
    }

    #[test]
    fn only_a_recent_roll_with_work_left_for_this_run_is_resumed() {
        let (all, mut ledger) = (scope("a b c", None), Ledger::default());
        finish(&mut ledger, "a", &all, 0);
        assert!(is_finished(&ledger, "a", &all, HOUR));
        assert!(!is_finished(&ledger, "a", &scope("a", None), HOUR));
        assert!(!is_finished(&ledger, "a", &scope("a b c", Some("v2")), HOUR));
        assert!(!is_finished(&ledger, "a", &all, 13 * HOUR));
        assert!(ledger.has_outdated_roll(Run::named("run", 1).at(&all, 13 * HOUR)));

        finish(&mut ledger, "b", &scope("b", None), HOUR);
        finish(&mut ledger, "c", &all, HOUR);
        assert_eq!(ledger, Ledger::default());
    }

    #[test]
    fn going_back_to_an_earlier_id_restarts_again() {
        let mut ledger = Ledger::default();
        finish(&mut ledger, "a", &scope("a", Some("v1")), 0);
        assert!(is_finished(&ledger, "a", &scope("a", Some("v1")), 99 * HOUR));
        finish(&mut ledger, "a", &scope("a", Some("v2")), 1);
        assert!(!is_finished(&ledger, "a", &scope("a", Some("v1")), 2));
    }

    #[test]
    fn a_run_that_reboots_skips_only_the_nodes_that_were_rebooted() {
        let (restarts, mut ledger) = (scope("a b c", None), Ledger::default());
        let mut reboots = restarts.clone();
        reboots.work.reboot = true;
        finish(&mut ledger, "a", &restarts, 0);
        finish(&mut ledger, "b", &reboots, 1);
        assert_eq!(["a", "b"].map(|node| is_finished(&ledger, node, &reboots, 2)), [false, true]);

        finish(&mut ledger, "c", &reboots, 2);
        assert!(is_finished(&ledger, "c", &reboots, 3), "the roll stays open for a");
        finish(&mut ledger, "a", &reboots, 3);
        assert_eq!(ledger, Ledger::default());
    }
}
