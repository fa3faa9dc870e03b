//! Feeds the log of interruptions from a watch, and keeps what it has measured with the claim.

use std::cell::RefCell;
use std::rc::Rc;

use noderoll_core::claim::{Caller, Claim};
use noderoll_core::drain::KeepAvailable;
use noderoll_core::health::{InterruptionLog, Measured, OwnerKey, Record};
use noderoll_core::history::Ledger;
use noderoll_core::model::{Pod, Stamp, Workload, WorkloadKind};

use super::{Context, Turn};
use crate::kube::client::{Api, Listener};
use crate::kube::health::ClusterWatch;

struct Feed {
    api: Api,
    log: Rc<RefCell<InterruptionLog>>,
}

impl Listener<Pod> for Feed {
    fn listed(&self, pods: &[Rc<Pod>]) {
        self.log.borrow_mut().note_list(pods.iter().cloned().collect(), self.api.now());
    }

    fn changed(&self, pod: &Rc<Pod>, exists: bool) {
        self.log.borrow_mut().note(pod, exists, self.api.now());
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.log.borrow_mut().pause(self.api.now());
    }
}

/// Tells the log of the workloads of one kind that no longer want any pod.
struct UnwantedFeed {
    kind: WorkloadKind,
    log: Rc<RefCell<InterruptionLog>>,
}

impl Listener<Workload> for UnwantedFeed {
    fn listed(&self, workloads: &[Rc<Workload>]) {
        workloads.iter().for_each(|workload| self.changed(workload, true));
    }

    fn changed(&self, workload: &Rc<Workload>, exists: bool) {
        let metadata = &workload.metadata;
        if !exists || metadata.deletion_timestamp.is_some() || workload.wanted() == 0 {
            self.log.borrow_mut().forget(&OwnerKey::new(self.kind.name(), &metadata.namespace, &metadata.name));
        }
    }
}

/// Measures for as long as `cluster` is watched. A rehearsal interrupts nothing.
fn begin(cx: &Context, api: &Api, cluster: &ClusterWatch, turn: Measured<'_>) {
    if !cx.check_mode {
        cx.report.interruptions.borrow_mut().begin(turn, &cluster.snapshot(), api.now());
        cluster.tell(Feed { api: api.clone(), log: cx.report.interruptions.clone() });
        cluster.tell_of_workloads(|kind| UnwantedFeed { kind, log: cx.report.interruptions.clone() });
    }
}

pub fn begin_for_drain(cx: &Context, api: &Api, cluster: &ClusterWatch, node: &str) {
    let (record, last_look) = (&Record::default(), api.now());
    let drain = Measured {
        node,
        batch: &[],
        keeps_available: true,
        record,
        stored: &[],
        since: None,
        last_look,
        rebooted: None,
    };
    begin(cx, api, cluster, drain);
}

/// Goes on from what earlier calls have left with the claim. `rebooted` is when the kubelet started after a reboot.
pub fn begin_for_turn(turn: Turn<'_>, cluster: &ClusterWatch, claim: Option<&Claim>, rebooted: Option<Stamp>) {
    let no_record = Record::default();
    let measured = Measured {
        node: turn.name(),
        batch: &turn.options.batch,
        since: claim.filter(|claim| claim.phase.attempt().is_some()).map(|claim| claim.since),
        keeps_available: turn.options.drain.keep_available != KeepAvailable::Off,
        record: claim.map_or(&no_record, |claim| &claim.record),
        stored: claim.map_or(&[], |claim| &claim.interruptions),
        last_look: claim.map_or(turn.api.now(), |claim| claim.licensed_at.unwrap_or(claim.since).into()),
        rebooted,
    };
    begin(turn.cx, turn.api, cluster, measured);
}

pub fn note_licence(turn: Turn<'_>, ledger: &mut Ledger) {
    store(turn.cx, ledger, turn.name(), turn.caller());
    ledger.claims.get_mut(turn.name()).into_iter().for_each(|claim| claim.licensed_at = Some(turn.caller().now));
}

/// It changes only a claim that is this call's.
pub fn store(cx: &Context, ledger: &mut Ledger, node: &str, caller: Caller<'_>) {
    let Some(claim) = ledger.claims.get_mut(node).filter(|claim| claim.is_held_by(caller.run)) else { return };
    let Some(api) = cx.connected() else { return };
    let mut log = cx.report.interruptions.borrow_mut();
    log.count_until(api.now());
    if let Some(measured) = log.to_store() {
        (claim.interruptions, claim.interruptions_in) = (measured, None);
    }
}
