//! The last stretch before a restart: drain, look at the cluster once more, and read the proof's baseline. Whatever
//! changes meanwhile sends the call round again, so that the restart follows a look that is a few seconds old at most.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::admission::{AdmissionCheck, FRESH};
use super::claim::HeldClaim;
use super::context::{Turn, admission};
use super::cordon_gates::CordonGates;
use super::drain_mode::will_drain;
use super::load_balancers::LoadBalancerDelay;
use super::{agentless, measure};
use crate::cluster::model::{Node, Pod};
use crate::cluster::{Watch, backoff};
use crate::drain::{Availability, Batch, Drain, work_lost_at_reboot};
use crate::failure::{Code, Outcome};
use crate::health::{ClusterWatch, Monitor};
use crate::node::quorum::Quorum;
use crate::node::{SavedPods, find_among, read_baseline};
use crate::options::DrainMode;
use crate::progress::LostWork;
use crate::report::{Drained, Success};
use crate::roll::{Attempt, LICENCE, Ledger};
use crate::text;

/// After an API outage the controllers and the scheduler reconnect within this long.
const LONGEST_SCHEDULING_WAIT: Duration = Duration::from_secs(30);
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
}

pub enum NodeSource {
    /// The check's watches, which also show where the evicted pods' replacements go.
    Monitor(Box<Monitor>),
    Watch(Watch<Node>),
}

pub struct Licence {
    pub drained: Drained,
    pub quorum: Option<Quorum>,
    pub attempt: Attempt,
    pub send_by: Instant,
}

/// The drain of a roll. Whether `drain: auto` drains is decided anew each time, since the node may have recovered.
pub struct RollDrain<'a> {
    turn: Turn<'a>,
    /// None with `drain: false`.
    drain: Option<Drain<'a>>,
    cluster: Option<Rc<ClusterWatch>>,
    /// Once it has begun, it is kept complete.
    begun: bool,
}

impl<'a> RollDrain<'a> {
    pub async fn start(turn: Turn<'a>, cluster: Option<Rc<ClusterWatch>>) -> Outcome<Self> {
        let (options, report) = (turn.options, &turn.cx.report);
        let drain = match options.drain_mode {
            DrainMode::Never => None,
            _ if turn.node.agentless.is_some() => None,
            _ => Some(
                Drain::start(turn.api, &report.progress, &report.drain, &options.drain, turn.name(), cluster.clone())
                    .await?,
            ),
        };
        Ok(Self { turn, drain, cluster, begun: false })
    }

    /// For a node that an earlier call has drained.
    pub fn continue_earlier_drain(&mut self) {
        self.drain.iter_mut().for_each(Drain::continue_earlier);
    }

    fn decide(&self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<Drained> {
        if self.turn.node.agentless.is_some() {
            return Ok(Drained::No("it has no Node"));
        }
        if self.begun {
            return Ok(Drained::Yes);
        }
        let pods = self.drain.as_ref().map(Drain::pods).unwrap_or_default();
        let node = find_among(nodes, self.turn.name())?;
        Ok(will_drain(self.turn.options, node, pods.iter(), nodes, Batch { going, back: &[] }))
    }

    fn due(&mut self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<Option<&mut Drain<'a>>> {
        let drains = self.decide(nodes, going)? == Drained::Yes;
        Ok(self.drain.as_mut().filter(|_| drains))
    }

    /// Fails on the blockers that can be known beforehand.
    pub async fn examine_if_due(&mut self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<()> {
        let (turn, reboots) = (self.turn, self.turn.options.scope.may_reboot());
        if let Some(drain) = self.due(nodes, going)? {
            return drain.examine(going, reboots).await;
        }
        let Some(cluster) = self.cluster.clone().filter(|_| reboots) else { return Ok(()) };
        let pods: Vec<_> = cluster.pods().on(turn.name()).into_iter().cloned().collect();
        let mut undrained =
            Availability::new(turn.api, turn.progress(), &turn.options.drain, turn.name(), Some(cluster));
        let blockers = undrained.foresee(&pods, None, going, reboots).await?;
        if blockers.is_empty() {
            return Ok(());
        }
        turn.cx.report.drain.borrow_mut().blockers = blockers;
        Err(Code::Blocked.because(format!("{} is not drained, so it may not be rebooted.", turn.name())))
    }

    /// Whether an eviction or a restart could still disturb a pod of the node.
    pub fn has_pods_at_stake(&mut self, nodes: &[Rc<Node>], is_down: bool) -> Outcome<bool> {
        let options = self.turn.options;
        Ok(match self.due(nodes, &options.batch)? {
            Some(drain) => drain.pods().iter().any(|pod| options.drain.moves(pod)),
            None => !is_down,
        })
    }

    async fn is_complete(&mut self, nodes: &[Rc<Node>]) -> Outcome<bool> {
        let (begun, going) = (self.begun, &self.turn.options.batch);
        match self.due(nodes, going)? {
            Some(drain) => Ok(begun && drain.is_complete().await?),
            None => Ok(true),
        }
    }
}

impl NodeSource {
    pub fn all(&self) -> Vec<Rc<Node>> {
        match self {
            Self::Monitor(monitor) => monitor.nodes(),
            Self::Watch(watch) => watch.all(),
        }
    }
}

impl<'a> Licensing<'a> {
    /// With `confirmed`, this call or its next task sends the restart. `event` is posted once.
    pub async fn run(&mut self, confirmed: bool, mut event: Option<&str>) -> Outcome<Licence> {
        let (turn, mut slow_looks) = (self.turn, 0);
        loop {
            self.drain().await?;
            self.load_balancers.wait(&self.claim, || self.nodes.all()).await?;
            self.gates.wait().await?;
            // This comes before the last look, so that it cannot make a licence older.
            if let (Some(saved), NodeSource::Monitor(monitor)) = (self.saved_pods.take(), &self.nodes) {
                saved.save(&monitor.cluster, turn.progress()).await;
            }
            if !self.wait_for_admission().await? {
                continue;
            }
            let looked = Instant::now();
            let drained = self.drain.decide(&self.nodes.all(), &turn.options.batch)?;
            let lost_work = self.work_lost_at_reboot(drained).await?;
            let baseline = Some(match turn.node.agentless {
                Some(address) => agentless::read_baseline(turn, address).await?,
                None => read_baseline(turn.api, turn.progress(), turn.name()).await?,
            });
            let attempt = Attempt { baseline, drained: drained == Drained::Yes, confirmed, passed: None };
            let mut licence = Licence { drained, quorum: self.admission.quorum(), attempt, send_by: looked };
            let valid_for = backoff(LICENCE, slow_looks, LONGEST_LICENCE);
            if !turn.cx.check_mode {
                if !self.try_to_license(&mut licence, valid_for, &mut event).await? {
                    continue;
                }
                // A frozen call looks again. With a slow API server every look is old, so each try is allowed more.
                if Instant::now() >= licence.send_by || looked.elapsed() > backoff(LICENCE, slow_looks, Duration::MAX) {
                    slow_looks += 1;
                    continue;
                }
            }
            if let (Drained::No(reason), DrainMode::Auto, None) =
                (drained, turn.options.drain_mode, turn.node.agentless)
            {
                turn.progress().warn(format!("{} is cordoned but not drained: {reason}.", turn.name()));
            }
            turn.cx.report.drain.borrow_mut().at_risk.extend(lost_work);
            return Ok(licence);
        }
    }

    /// Only the call that took the node out looks, so that a turn names each pod once.
    async fn work_lost_at_reboot(&self, drained: Drained) -> Outcome<Vec<LostWork>> {
        let (turn, options) = (self.turn, self.turn.options);
        let (NodeSource::Monitor(monitor), true) = (&self.nodes, options.scope.work.reboot) else {
            return Ok(Vec::new());
        };
        let stays = |pod: &Pod| drained != Drained::Yes || !options.drain.pod_selector.matches(&pod.labels);
        let cluster = monitor.snapshot();
        work_lost_at_reboot(turn.api, turn.progress(), cluster.pods_on(turn.name()).filter(|pod| stays(pod))).await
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
        let is_first = !std::mem::replace(&mut self.drain.begun, true);
        let Some(drain) = &mut self.drain.drain else { return Ok(()) };
        let gates = &self.gates;
        let may_evict = async || {
            gates.wait().await?;
            claim.check().await
        };
        if let Err(failure) = drain.run(Some(&|| Box::pin(may_evict()))).await {
            // A release lifts the cordon too, and is the better explanation.
            claim.check().await?;
            return Err(failure);
        }
        gates.waive();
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
        let (began, ledger) = (Instant::now(), self.claim.watch().with_records(|node| node == turn.name()).await?);
        let Some(claim) = ledger.claims.get(turn.name()) else { return Ok(()) };
        while began.elapsed() < patience {
            let waiting = claim.record.unplaced_replacements(&monitor.snapshot());
            if waiting.is_empty() {
                break;
            }
            let owners = text::few(waiting.iter().map(ToString::to_string), 3);
            turn.progress().waiting(Code::Blocked, format!("draining: the replacements of {owners} have no node yet"));
            tokio::time::sleep(Duration::from_millis(20)).await;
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

    /// Stores the licence, and says whether everything that it rests on still holds after that.
    async fn try_to_license(
        &mut self,
        licence: &mut Licence,
        valid_for: Duration,
        event: &mut Option<&str>,
    ) -> Outcome<bool> {
        let turn = self.turn;
        turn.api.catch_up().await?;
        let states = self.admission.states(&self.nodes.all());
        let mark = |ledger: &mut Ledger| {
            licence.send_by = Instant::now() + valid_for - TIME_TO_ARRIVE;
            measure::note_licence(turn, ledger);
            ledger.mark_prepared(
                turn.name(),
                licence.attempt.clone(),
                valid_for,
                admission(turn.api, turn.options, &states),
            )
        };
        if !self.admission.passes(turn.store().try_update(mark).await?)? {
            return Ok(false);
        }
        if let Some(reason) = event.take() {
            let message = Success::Prepared { drained: licence.drained, quorum: None }.message(&turn.cx.report);
            turn.nodes().post_event_if_changed(turn.node, reason, &message).await;
        }

        turn.api.catch_up_since(Instant::now()).await?;
        let (nodes, ledger) = (self.nodes.all(), turn.store().read().await?);
        let verdict =
            ledger.may_restart(turn.name(), admission(turn.api, turn.options, &self.admission.states(&nodes)));
        let waits_are_over = self.load_balancers.is_over(&nodes) && self.gates.hold();
        Ok(self.admission.passes(verdict)? && waits_are_over && self.drain.is_complete(&nodes).await?)
    }
}
