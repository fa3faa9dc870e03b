//! The waits after a restart is proved: for the node itself and its own pods, and then for the cluster.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::claim::{Claim, WrongVersion};
use noderoll_core::gather::Gather;
use noderoll_core::health::{Exemptions, Filter, KUBELET_SYNC, Record, Snapshot, Tolerance, Verdict};
use noderoll_core::history::Ledger;
use noderoll_core::model::{Down, Node, Path, Pod, Stamp};
use noderoll_core::proof::{Capabilities, Proof, StaticPods, lagging_pod};
use noderoll_core::text;

use super::HeldClaim;
use super::first_probes::FirstProbes;
use super::killed_work::KilledWork;
use super::quorum::Servers;
use crate::call::{Turn, measure};
use crate::failure::{Code, Outcome};
use crate::kube::client::{Look, Watch};
use crate::kube::health::{JobReader, Monitor, OwnerScales, StabilityTimer, StorageGates};
use crate::kube::nodes::LeaseWatch;
use crate::report::waits;
use crate::store::LedgerWatch;
use crate::store::saved_pods::SavedPods;

/// Time for the scheduler to try again, after which "unschedulable" no longer means the cordon that we lifted.
const SCHEDULER_RETRY: Duration = Duration::from_secs(2);

pub struct Settle<'a> {
    turn: Turn<'a>,
    monitor: Monitor,
    saved_pods: Option<SavedPods>,
    ledger: Rc<LedgerWatch>,
    lease: LeaseWatch,
    killed_work: Option<KilledWork>,
}

/// Whether the node is still up, and can do what it did before. If not, the call waits for that.
fn is_back(turn: Turn<'_>, node: Option<&Rc<Node>>, lease: &mut LeaseWatch, before: Option<&Capabilities>) -> bool {
    let name = turn.name();
    let losses = node.zip(before).map(|(node, before)| before.lost_by(node, &turn.options.accept_changes));
    let why = match (node.map(|node| Down::of(node, lease.liveness())), losses) {
        (None, _) => format!("{name} came back, but {}", waits::NODE_DELETED),
        (Some(Some(down)), _) => format!("{name} came back, but now {down}"),
        (_, Some(losses)) if !losses.is_empty() => waits::losses(name, &losses),
        _ => return true,
    };
    turn.cx.report.health.take();
    turn.progress().waiting(Code::NotBack, format!("settling: {why}"));
    false
}

/// The kubelet that proved the restart has said its last word. The control plane's pods are replaced after it starts.
fn has_its_version(turn: Turn<'_>, cluster: &Snapshot) -> Outcome<bool> {
    let (wanted, name) = (&turn.options.wanted, turn.name());
    let wrong = cluster.node(name).and_then(|node| wanted.wrong_version(node, cluster.pods_on(name).map(|pod| &**pod)));
    turn.cx.cleanup.borrow_mut().has_wrong_version = wrong.is_some();
    let Some((wrong, expected)) = wrong.zip(wanted.version.as_ref()) else { return Ok(true) };
    let why = waits::wrong_version(name, expected, &wrong);
    turn.cx.report.health.take();
    if let WrongVersion::Kubelet(_) = wrong {
        return Err(Code::NotBack.because(format!("After its restart, {why}.")));
    }
    turn.progress().waiting(Code::NotBack, format!("settling: {why}"));
    Ok(false)
}

/// A new version may have been installed without `expect_version`, and the next server must not go before it runs here.
fn has_its_control_plane(turn: Turn<'_>, cluster: &Snapshot, before: Option<&Capabilities>) -> bool {
    let Some(node) = cluster.node(turn.name()) else { return true };
    let (before, pods) = (before.map_or("", |it| &it.kubelet_version), cluster.pods_on(&node.name).map(|pod| &**pod));
    let Some(pod) = lagging_pod(node, before, pods, &turn.options.accept_changes) else { return true };
    turn.cx.report.health.take();
    turn.progress().waiting(Code::NotBack, format!("settling: {}", waits::lagging_pod(node, pod)));
    false
}

fn forget_removed_static_pods(turn: Turn<'_>, cluster: &Snapshot, record: &mut Record) {
    let Some(node) = cluster.node(turn.name()) else { return };
    let (options, read_here) = (turn.options, &turn.cx.report.node.borrow().static_pods);
    let on_host = read_here.as_ref().or(options.static_pods.get(turn.name())).map(Vec::as_slice);
    let pods = StaticPods { node, all_nodes: &cluster.nodes, on_host, accepted: &options.accept_changes };
    record.node_pods.retain(|pod| {
        let (namespace, name) = (&pod.owner.namespace, &pod.owner.name);
        let Some(why) = pods.why_removed(namespace, name).filter(|_| pod.owner.is("Pod")) else { return true };
        turn.progress().warn(format!("The static pod {namespace}/{name} is not waited for: {why}."));
        false
    });
}

/// The user's tasks after the restart may have taken the node down again, which only a renewal after them rules out.
pub async fn wait_until_still_back(turn: Turn<'_>, before: Option<&Capabilities>) -> Outcome<()> {
    let node = Watch::<Node>::start(turn.api, Path::nodes().only(turn.name()));
    let mut lease = LeaseWatch::start(turn.api, turn.name());
    let look = async || {
        let is_alive = lease.lease().is_none() || lease.renewal_seen().is_some();
        if !is_back(turn, node.single().as_ref(), &mut lease, before) {
            return Ok(Look::WAIT);
        }
        turn.progress()
            .waiting(Code::NotBack, format!("settling: waiting for the kubelet of {} to renew its Lease", turn.name()));
        Ok(if is_alive { Look::Done(()) } else { Look::WAIT })
    };
    turn.api.wait_for(look).await
}

impl<'a> Settle<'a> {
    pub async fn start(
        turn: Turn<'a>,
        held: Option<&HeldClaim<'_>>,
        lease: LeaseWatch,
        nodes: Option<Watch<Node>>,
    ) -> Outcome<Self> {
        turn.progress().waiting(Code::Cluster, "settling: reading the cluster");
        let ledger = held.map_or_else(|| turn.store().watch().into(), HeldClaim::watch);
        let (monitor, saved_pods) = turn.monitor(nodes).await?;
        turn.cx.note_roll_cordons(&monitor.nodes());
        Ok(Self { turn, monitor, saved_pods: Some(saved_pods), ledger, lease, killed_work: None })
    }

    /// For the roll's next call. Only the first time counts.
    pub async fn save_pods(&mut self) {
        if let Some(saved) = self.saved_pods.take() {
            self.ledger.forget_annexes();
            saved.save(&self.monitor.cluster, self.turn.progress()).await;
        }
    }

    /// `rebooted` is when the kubelet started, if this call has proved a reboot.
    pub async fn measure(&self, rebooted: Option<Stamp>) -> Outcome<()> {
        let ledger = self.ledger.with_whole_claim(self.turn.name()).await?;
        measure::begin_for_turn(self.turn, &self.monitor.cluster, ledger.claims.get(self.turn.name()), rebooted);
        Ok(())
    }

    /// The cluster, the ledger and this node's record. None while the node itself is not back.
    async fn look(&mut self) -> Outcome<Option<(Snapshot, Ledger, Record)>> {
        let (mut ledger, name) = (self.ledger.with_records().await?, self.turn.name());
        // The last node of a batch has the owners of them all, which are not worth a copy.
        let take_record = |claim: &mut Claim| {
            let owners = std::mem::take(&mut claim.record.owners);
            Record { owners, ..claim.record.clone() }
        };
        let mut record = ledger.claims.get_mut(name).map(take_record).unwrap_or_default();
        let claim = ledger.claims.get(name);
        self.monitor.watch_daemon_sets_of(&record);
        let (cluster, before) = (self.monitor.snapshot(), claim.and_then(|claim| claim.capabilities.as_ref()));
        self.turn.cx.report.interruptions.borrow_mut().forget_unwanted(&cluster);
        forget_removed_static_pods(self.turn, &cluster, &mut record);
        let is_back = self.turn.node.agentless.is_some()
            || (has_its_version(self.turn, &cluster)?
                && has_its_control_plane(self.turn, &cluster, before)
                && is_back(self.turn, cluster.node(name), &mut self.lease, before));
        Ok(is_back.then_some((cluster, ledger, record)))
    }

    async fn stop_for_killed_work(&self, ledger: &Ledger) -> Outcome<()> {
        match self.killed_work.as_ref().zip(ledger.claims.get(self.turn.name())) {
            Some((work, claim)) => work.stop_if_any(self.turn, claim).await,
            None => Ok(()),
        }
    }

    fn observe(&self, timer: &mut StabilityTimer, verdict: Verdict, needed: Duration) -> Look<()> {
        timer.observe(self.turn.progress(), &self.turn.cx.report.health, "settling", verdict, needed)
    }

    /// Waits until the node's DaemonSet and static pods, and the pods that stayed on it, are healthy as the new kubelet has found them.
    pub async fn own_pods(&mut self, proof: &Proof, proved: Instant) -> Outcome<()> {
        let (turn, name) = (self.turn, self.turn.name());
        // Only what is excluded by name is excused on the node itself.
        let filter = &Filter { namespaces: Vec::new(), ..turn.options.health.filter.clone() };
        let mut hold = FirstProbes::new(turn, proof, proved);
        if let Some(claim) = self.ledger.current()?.claims.get(name) {
            self.killed_work = KilledWork::watch(turn, &self.monitor.cluster, claim, proof);
        }
        let (mut held, mut holding_since) = (Duration::ZERO, None::<Instant>);
        let look = async || {
            held += holding_since.take().map_or(Duration::ZERO, |since| since.elapsed());
            turn.cx.report.node.borrow_mut().held = Some(text::seconds(held));
            let Some((cluster, ledger, record)) = self.look().await? else { return Ok(Look::WAIT) };
            let exemptions = Exemptions {
                restarted: Some(name),
                kubelet_starts: [(name.into(), proof.kubelet_started)].into(),
                failed_before: Some(&record),
                failed_work: true,
                ..Exemptions::default()
            };
            let mut verdict = self.monitor.check(&cluster, filter, &exemptions);
            // Only the claim tells how the other pods were before, and only the cordon that they are no newcomers.
            let has_stayed = ledger.claims.contains_key(name) && cluster.node(name).is_some_and(|it| it.is_cordoned());
            let checked = &turn.options.health.filter;
            let is_due = |pod: &Rc<Pod>| {
                pod.is_node_pod() || (has_stayed && record.is_due_before_uncordon(pod, proof.rebooted, checked))
            };
            verdict.unhealthy.retain(|it| it.node == name && it.pod.as_ref().is_some_and(is_due));
            // The new kubelet gets the time to report all killed work, so that one failure names it all.
            if proved.elapsed() >= KUBELET_SYNC {
                self.stop_for_killed_work(&ledger).await?;
            }
            verdict.unhealthy.extend(record.missing_node_pods(&cluster, name, filter));
            if let waiting @ Look::Again(_) = self.observe(&mut StabilityTimer::default(), verdict, Duration::ZERO) {
                return Ok(waiting);
            }
            let judged = cluster.pods_on(name).filter(|pod| filter.admits(&pod.namespace, &pod.labels));
            let judged: Vec<_> = judged.map(|pod| &**pod).collect();
            let looked = Instant::now();
            if let Some(node) = cluster.node(name)
                && let Some(pause) = hold.pause(node, &judged).await
            {
                holding_since = Some(looked);
                return Ok(Look::Again(pause));
            }
            self.stop_for_killed_work(&ledger).await?;
            turn.cx.report.interruptions.borrow_mut().trust_the_node(&cluster.pods, turn.api.now());
            Ok(self.own_api_server(&cluster).await)
        };
        turn.api.wait_for(look).await
    }

    /// A server's static pods can look fine while its etcd member has not rejoined.
    async fn own_api_server(&self, cluster: &Snapshot) -> Look<()> {
        let (turn, name) = (self.turn, self.turn.name());
        if turn.options.skip_quorum {
            return Look::Done(());
        }
        let servers =
            Servers::new(turn.api, &turn.cx.with_agentless(&cluster.nodes), turn.servers, turn.options.apiserver_port);
        let Some(cause) = servers.why_own_api_is_down(name).await else { return Look::Done(()) };
        turn.progress().waiting(Code::NotBack, format!("settling: the API server of {name} is not ready ({cause})"));
        tokio::time::sleep(Duration::from_millis(500)).await;
        Look::Again(Duration::ZERO)
    }

    /// Waits for the cluster, and returns the other nodes that are out, and whose turns will judge what this one excused.
    pub async fn cluster(&mut self) -> Outcome<Vec<String>> {
        let (turn, name, options) = (self.turn, self.turn.name(), self.turn.options);
        let health = &options.health;
        let mut storage = StorageGates::start(turn.api, health).await?;
        if options.skip_health && health.gates.is_empty() && storage.is_empty() {
            return Ok(Vec::new());
        }
        let (mut stability, mut scales, began) = (StabilityTimer::default(), OwnerScales::default(), Instant::now());
        let mut jobs = JobReader::default();
        let look = async || {
            let Some((cluster, ledger, mut record)) = self.look().await? else {
                stability = StabilityTimer::default();
                storage.note_node_out();
                return Ok(Look::WAIT);
            };
            let expected = scales.due(std::mem::take(&mut record.owners));
            scales.unwanted().for_each(|owner| turn.cx.report.interruptions.borrow_mut().forget(owner));
            let was_down = |node: &&Rc<Node>| node.name != name && !node.is_ready() && record.was_down(&node.name);
            let down_before = cluster.nodes.iter().filter(was_down).map(|node| (node.name.as_str(), None));
            let is_parked = |node: &str| cluster.node(node).is_some_and(|node| node.is_parked());
            let still_out =
                || ledger.still_out(name).filter(|(node, it)| !is_parked(node) || it.is_at_work(turn.caller()));
            let (attended, abandoned): (Vec<_>, Vec<_>) = still_out()
                .map(|(node, _)| node.clone())
                .partition(|node| ledger.is_attended(node, &options.batch, turn.caller()));
            let claimed = still_out().map(|(node, claim)| (node.as_str(), Some(&claim.record)));
            let exemptions = Exemptions {
                out: down_before.chain(claimed).collect(),
                cordons: true,
                surplus: true,
                failed_before: Some(&record),
                failed_work: true,
                restarted: Some(name),
                kubelet_starts: ledger.kubelet_starts(),
                unwell_before: Some(&record.unwell_here),
                expected_replicas: &expected,
                affected: health.affected_only.then(|| expected.iter().map(|it| &it.owner).gather::<BTreeSet<_>>()),
                tolerance: match health.tolerate_existing {
                    true => Tolerance::NoWorseThan(&record.unhealthy_counts),
                    false => Tolerance::Nothing,
                },
            };
            let mut verdict = self.monitor.check(&cluster, &health.filter, &exemptions);
            if !abandoned.is_empty() {
                // No later turn judges what those claims excuse, so they may excuse only what was so before this one.
                let mut strict =
                    Exemptions { tolerance: Tolerance::NoWorseThan(&record.unhealthy_counts), ..exemptions };
                strict.out.retain(|node, _| !abandoned.iter().any(|it| it == node));
                let mut worse = self.monitor.check(&cluster, &health.filter, &strict).unhealthy;
                worse.retain(|finding| verdict.unhealthy.iter().all(|known| known.order() != finding.order()));
                verdict.unhealthy.extend(worse);
            }
            self.stop_for_killed_work(&ledger).await?;
            let lagging = OwnerScales::lagging(&expected, &verdict.unhealthy);
            verdict.unhealthy.extend(record.missing_node_pods(&cluster, name, &health.filter));
            if options.skip_health {
                (verdict.unhealthy, verdict.excused_a_cordon) = (Vec::new(), false);
            } else {
                jobs.check(turn.api, &record.jobs, &cluster, &mut verdict).await?;
            }
            // A gate such as "every volume is healthy" cannot open while another node is out. That node's turn judges it.
            if attended.is_empty() {
                verdict.unhealthy.extend(self.monitor.closed_gates());
                verdict.unhealthy.extend(storage.after_turn(&cluster, &record.storage));
            } else {
                storage.note_node_out();
            }
            let outdated = verdict.excused_a_cordon && began.elapsed() < SCHEDULER_RETRY;
            let look = self.observe(&mut stability, verdict, health.stable_for);
            scales.refresh(turn.progress(), turn.api, &lagging).await;
            Ok(match look {
                Look::Done(()) if outdated => Look::WAIT,
                Look::Done(()) => Look::Done(attended),
                Look::Again(after) => Look::Again(after),
            })
        };
        turn.api.wait_for(look).await
    }
}
