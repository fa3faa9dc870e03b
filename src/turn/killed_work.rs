//! Stops the roll when a restart has killed work that stayed on the node, since it would do so on the next node too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use noderoll_core::claim::Claim;
use noderoll_core::findings::Finding;
use noderoll_core::health::{Kill, RestartWindow};
use noderoll_core::history::Ledger;
use noderoll_core::model::Pod;
use noderoll_core::proof::Proof;

use crate::call::Turn;
use crate::failure::{Code, Outcome};
use crate::kube::client::Listener;
use crate::kube::health::ClusterWatch;

/// It listens to every change, because a CI system deletes a failed pod at once.
#[derive(Clone)]
pub struct KilledWork {
    node: String,
    restart: RestartWindow,
    /// By the kill's id.
    seen: Rc<RefCell<BTreeMap<String, Finding>>>,
}

impl Listener<Pod> for KilledWork {
    fn listed(&self, pods: &[Rc<Pod>]) {
        pods.iter().for_each(|pod| self.changed(pod, true));
    }

    fn changed(&self, pod: &Rc<Pod>, exists: bool) {
        if exists
            && *pod.node == self.node
            && let Some(kill) = Kill::of(pod).filter(|kill| kill.is_within(self.restart))
        {
            self.seen.borrow_mut().insert(kill.id(), kill.finding());
        }
    }
}

impl KilledWork {
    /// None after a reboot that was asked for: what that ends was reported as lost beforehand.
    pub fn watch(turn: Turn<'_>, cluster: &ClusterWatch, claim: &Claim, proof: &Proof) -> Option<Self> {
        if proof.rebooted && turn.options.scope.may_reboot() {
            return None;
        }
        let took = proof.at.since(claim.licensed_at.unwrap_or(claim.since));
        let restart = RestartWindow { kubelet_started: proof.kubelet_started, took };
        let work = Self { node: turn.name().into(), restart, seen: Rc::default() };
        cluster.pods().on(turn.name()).into_iter().for_each(|pod| work.changed(pod, true));
        cluster.tell(work.clone());
        Some(work)
    }

    /// Fails once for each kill. No wait brings the work back, so the claim notes it, and a rerun goes on.
    pub async fn stop_if_any(&self, turn: Turn<'_>, claim: &Claim) -> Outcome<()> {
        let (name, filter) = (turn.name(), &turn.options.health.filter);
        let mut kills = self.seen.borrow().clone();
        kills.retain(|id, finding| {
            let is_checked = finding.pod.as_ref().is_some_and(|pod| filter.admits(&pod.namespace, &pod.labels));
            is_checked && !claim.record.known_kills.contains(id)
        });
        if kills.is_empty() {
            return Ok(());
        }
        turn.cx.report.health.borrow_mut().unhealthy = kills.values().cloned().collect();
        let note = |ledger: &mut Ledger| {
            ledger.held(name, turn.caller())?;
            if let Some(claim) = ledger.claims.get_mut(name) {
                claim.record.known_kills.extend(kills.keys().cloned());
            }
            Ok(())
        };
        turn.store().update(note).await?;
        Err(Code::Unhealthy.because(format!(
            "The restart of {name} killed work that had stayed on it. If this restart stops containers, set drain: true. A rerun finishes {name}, and does not stop for this work again."
        )))
    }
}
