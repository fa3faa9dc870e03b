//! The last stretch before a restart: drain, look at the cluster once more, and read the proof's baseline. Whatever
//! changes meanwhile sends the call round again, so that the restart follows a look that is a few seconds old at most.

use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::admission::Quorum;
use noderoll_core::backoff::backoff;
use noderoll_core::claim::{Attempt, LICENCE};
use noderoll_core::drain::Permissions;
use noderoll_core::findings::LostWork;
use noderoll_core::health::Unplaced;
use noderoll_core::history::Ledger;
use noderoll_core::model::{Node, Path, Pod};
use noderoll_core::text;

use super::{AdmissionCheck, CordonGates, FRESH, HeldClaim, LoadBalancerDelay, RollDrain, agentless};
use crate::call::{Turn, admission, measure};
use crate::failure::{Code, Outcome};
use crate::kube::client::Watch;
use crate::kube::health::Monitor;
use crate::kube::nodes::read_baseline;
use crate::options::DrainMode;
use crate::report::{Drained, Success};
use crate::store::saved_pods::SavedPods;
use crate::turn::drain::{Guards, Jobs};

/// After an API outage the controllers and the scheduler reconnect within this long.
const LONGEST_SCHEDULING_WAIT: Duration = Duration::from_secs(30);
/// Between the looks of that wait.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// It ends before a claim that is no longer renewed can expire.
const LONGEST_LICENCE: Duration = Duration::from_secs(20);
/// No restart is sent in this last part of a licence.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(1);

pub struct Licensing<'a> {
    pub turn: Turn<'a>,
    pub claim: HeldClaim<'a>,
    pub admission: AdmissionCheck<'a>,
    pub drain: RollDrain<'a>,
    pub nodes: NodeSource,
    pub gates: CordonGates<'a>,
    pub load_balancers: LoadBalancerDelay<'a>,
    /// None once they are saved.
    pub saved_pods: Option<SavedPods>,
    /// A call checks again only if its restart came late, so each licence lasts longer than the last.
    pub passed_checks: u32,
}

pub enum NodeSource {
    /// The check's watches, which also show where the evicted pods' replacements go.
    Monitor(Box<Monitor>),
    Watch(Watch<Node>),
}

pub struct PassedCheck {
    pub drained: Drained,
    pub quorum: Option<Quorum>,
    pub attempt: Attempt,
    pub send_by: Instant,
}

impl NodeSource {
    pub fn all(&self) -> Vec<Rc<Node>> {
        self.watch().all()
    }

    fn watch(&self) -> &Watch<Node> {
        match self {
            Self::Monitor(monitor) => &monitor.cluster.nodes,
            Self::Watch(watch) => watch,
        }
    }
}

impl<'a> Licensing<'a> {
    /// `confirmed` is true when no further check comes before the restart. `event` is posted once.
    pub async fn run(&mut self, confirmed: bool, mut event: Option<&str>) -> Outcome<PassedCheck> {
        let (turn, mut slow_looks) = (self.turn, self.turn.options.late_restarts + self.passed_checks);
        loop {
            let (mut licence, lost_work) = self.drain_and_look(confirmed).await?;
            let (looked, valid_for) = (licence.send_by, backoff(LICENCE, slow_looks, LONGEST_LICENCE));
            if !turn.cx.check_mode {
                if !self.try_to_license(&mut licence, valid_for, &mut event).await? {
                    continue;
                }
                // A check that is too old, as after a suspend, is repeated. Each try is allowed more, for a slow API server.
                if Instant::now() >= licence.send_by || looked.elapsed() > backoff(LICENCE, slow_looks, Duration::MAX) {
                    slow_looks += 1;
                    continue;
                }
            }
            self.report(&licence, lost_work);
            self.passed_checks += 1;
            return Ok(licence);
        }
    }

    /// For a turn whose next act is another last check, as in a batch. This ends the drain and notes that in the claim,
    /// and licenses nothing. So it may take its time, where twenty calls would have each other begin again.
    pub async fn end_drain(&mut self, event: &str) -> Outcome<PassedCheck> {
        loop {
            let (check, lost_work) = self.drain_and_look(false).await?;
            if self.note_in_claim(&check.attempt, Duration::ZERO).await?.is_some() {
                self.post_event(event, check.drained).await;
                self.report(&check, lost_work);
                return Ok(check);
            }
        }
    }

    /// The check allows no restart yet: its `send_by` is the moment of the look.
    async fn drain_and_look(&mut self, confirmed: bool) -> Outcome<(PassedCheck, Vec<LostWork>)> {
        let turn = self.turn;
        loop {
            self.claim.wait_for_cordon().await;
            self.drain().await?;
            self.load_balancers.wait(&self.claim, || self.nodes.all()).await?;
            self.gates.wait().await?;
            // This comes before the last look, so that it cannot make a licence older.
            if let (Some(saved), NodeSource::Monitor(monitor)) = (self.saved_pods.take(), &self.nodes) {
                saved.save(&monitor.cluster, turn.progress()).await;
            }
            if self.wait_for_admission().await? {
                break;
            }
        }
        let looked = Instant::now();
        let drained = self.drain.decide(&self.nodes.all(), &turn.options.batch)?;
        let lost_work = self.work_lost_at_reboot(drained).await?;
        let baseline = Some(match turn.node.agentless {
            Some(address) => agentless::read_baseline(turn, address).await?,
            None => read_baseline(turn.api, turn.progress(), turn.name()).await?,
        });
        let attempt = Attempt { baseline, drained: drained == Drained::Yes, confirmed, passed: None };
        Ok((PassedCheck { drained, quorum: self.admission.quorum(), attempt, send_by: looked }, lost_work))
    }

    fn report(&self, check: &PassedCheck, lost_work: Vec<LostWork>) {
        let turn = self.turn;
        if let (Drained::No(reason), DrainMode::Auto, None) =
            (check.drained, turn.options.drain_mode, turn.node.agentless)
        {
            turn.progress().warn(format!("{} is cordoned but not drained: {reason}.", turn.name()));
        }
        turn.cx.report.drain.borrow_mut().at_risk.lost_work.extend(lost_work);
        turn.cx.report.node.borrow_mut().send_by = Some(check.send_by);
    }

    /// Only the call that took the node out looks, so that a turn names each pod once.
    async fn work_lost_at_reboot(&self, drained: Drained) -> Outcome<Vec<LostWork>> {
        let (turn, options) = (self.turn, self.turn.options);
        let (NodeSource::Monitor(monitor), true) = (&self.nodes, options.scope.work.reboot) else {
            return Ok(Vec::new());
        };
        let stays = |pod: &Pod| drained != Drained::Yes || !options.drain.pod_selector.matches(&pod.labels);
        let cluster = monitor.snapshot();
        // The drain's own watch has seen the end of the work that it waited for. The monitor's may be behind.
        let pods = self.drain.pods().unwrap_or_else(|| cluster.pods_on(turn.name()).cloned().collect());
        let staying = pods.iter().filter(|pod| stays(pod));
        Jobs::new(turn.api, turn.progress(), Permissions::Roll).lost_at_reboot(&cluster, staying).await
    }

    /// Ends the watches.
    pub fn into_claim(self) -> HeldClaim<'a> {
        self.claim
    }

    async fn drain(&mut self) -> Outcome<()> {
        let (turn, claim, nodes) = (self.turn, &self.claim, self.nodes.all());
        if self.drain.is_complete(&nodes).await? {
            return Ok(());
        }
        let Some((drain, evicts, is_first)) = self.drain.begin(&nodes)? else { return Ok(()) };
        let gates = &self.gates;
        let may_evict = async || {
            gates.wait().await?;
            claim.check().await
        };
        let guards =
            Guards { permission: Some(&|| Box::pin(may_evict())), drains_ahead: Some(&|| claim.drains_ahead()) };
        if let Err(failure) = drain.run(guards).await {
            // A release lifts the cordon too, and is the better explanation.
            claim.check().await?;
            return Err(failure);
        }
        if !evicts {
            return Ok(());
        }
        if is_first {
            turn.nodes().post_event_if_changed(turn.node, "Drained", &Success::Drained.message(&turn.cx.report)).await;
        }
        self.wait_for_scheduling().await
    }

    /// A scheduler that has not yet seen the cordon may give a replacement to this very node. Once each has its node,
    /// that has either happened, and the drain takes it again, or cannot happen any more.
    async fn wait_for_scheduling(&self) -> Outcome<()> {
        let turn = self.turn;
        let NodeSource::Monitor(monitor) = &self.nodes else { return Ok(()) };
        if turn.cx.check_mode || turn.cx.report.drain.borrow().evicted.is_empty() {
            return Ok(());
        }
        let patience = turn.cx.timeout.map_or(LONGEST_SCHEDULING_WAIT, |it| (it / 4).min(LONGEST_SCHEDULING_WAIT));
        let (began, ledger) = (Instant::now(), self.claim.watch().with_whole_claim(turn.name()).await?);
        let Some(claim) = ledger.claims.get(turn.name()) else { return Ok(()) };
        let mut unplaced = Unplaced::of(&claim.record);
        while began.elapsed() < patience {
            let mut cluster = monitor.snapshot();
            // The monitor's watch may still show a pod that the drain has seen leave.
            cluster.pods = cluster.pods.with_pods_on(turn.name(), &self.drain.pods().unwrap_or_default());
            let waiting = unplaced.still_waiting(&cluster);
            if waiting.is_empty() {
                break;
            }
            let owners = text::few(waiting.iter().map(ToString::to_string), 3);
            turn.progress().waiting(Code::Blocked, format!("draining: the replacements of {owners} have no node yet"));
            // Controllers that a large batch keeps busy take seconds, while pods change all the time.
            tokio::time::sleep((began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            turn.api.next_change(FRESH).await;
        }
        Ok(())
    }

    /// False if the drain needs to run again first.
    async fn wait_for_admission(&mut self) -> Outcome<bool> {
        let turn = self.turn;
        turn.progress().waiting(Code::Cluster, "checking once more before the restart");
        loop {
            turn.api.loaded().await?;
            let (nodes, ledger) = (self.nodes.all(), self.claim.ledger()?);
            if !turn.cx.check_mode && !self.drain.is_complete(&nodes).await? {
                return Ok(false);
            }
            if self.admission.may_go(&nodes, &ledger, &[turn.name().into()], FRESH).await? {
                return Ok(true);
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Brings the Node and its pods up to date without trusting a watch, whose cache could hide an uncordon or a late pod.
    /// All Nodes are listed only if their watch lacks the latest of this one.
    async fn read_directly(&self) -> Outcome<()> {
        let turn = self.turn;
        if turn.node.agentless.is_none() {
            let stored = turn.api.get::<Node>(Path::nodes().join(turn.name())).await?;
            let watched = self.nodes.all().into_iter().find(|node| node.name == turn.name());
            // The cordon's keeper has only a watch too.
            let is_lifted = stored.as_ref().is_some_and(|node| !node.is_cordoned());
            if is_lifted {
                self.claim.put_cordon_back().await?;
            }
            if is_lifted || stored.map(|node| node.revision) != watched.map(|node| node.revision) {
                self.nodes.watch().list_at_next_catch_up();
            }
        }
        self.drain.list_pods_at_next_catch_up();
        turn.api.catch_up_since(Instant::now()).await
    }

    /// Gives the moment from which `valid_for` counts. None if the call has to wait, and look again.
    async fn note_in_claim(&mut self, attempt: &Attempt, valid_for: Duration) -> Outcome<Option<Instant>> {
        let (turn, states, mut noted) = (self.turn, self.admission.states(&self.nodes.all()), Instant::now());
        let mark = |ledger: &mut Ledger| {
            noted = Instant::now();
            measure::note_licence(turn, ledger);
            ledger.mark_prepared(turn.name(), attempt.clone(), valid_for, admission(turn.api, turn.options, &states))
        };
        let verdict = turn.store().try_update(mark).await?;
        Ok(self.admission.passes(verdict)?.then_some(noted))
    }

    async fn post_event(&self, reason: &str, drained: Drained) {
        let message = Success::Prepared { drained, quorum: None }.message(&self.turn.cx.report);
        self.turn.nodes().post_event_if_changed(self.turn.node, reason, &message).await;
    }

    /// Stores the licence, and says whether everything that it rests on still holds after that.
    async fn try_to_license(
        &mut self,
        licence: &mut PassedCheck,
        valid_for: Duration,
        event: &mut Option<&str>,
    ) -> Outcome<bool> {
        let turn = self.turn;
        turn.api.catch_up().await?;
        let Some(noted) = self.note_in_claim(&licence.attempt, valid_for).await? else { return Ok(false) };
        licence.send_by = noted + valid_for - TIME_TO_ARRIVE;
        if let Some(reason) = event.take() {
            self.post_event(reason, licence.drained).await;
        }

        turn.cx.rivals.refresh(turn.api, Duration::ZERO).await?;
        self.read_directly().await?;
        let (nodes, ledger) = (self.nodes.all(), turn.store().read().await?);
        let verdict =
            ledger.may_restart(turn.name(), admission(turn.api, turn.options, &self.admission.states(&nodes)));
        let waits_are_over = self.load_balancers.is_over(&nodes) && self.gates.hold() && self.claim.cordon_has_stood();
        Ok(self.admission.passes(verdict)? && waits_are_over && self.drain.is_complete(&nodes).await?)
    }
}
