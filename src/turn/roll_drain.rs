//! The drain of a roll. Whether `drain: auto` moves pods is decided anew each time, since the node may have recovered.

use std::rc::Rc;

use noderoll_core::drain::{Batch, KeepAvailable, Permissions};
use noderoll_core::model::{Node, Pod};

use super::{goal, will_drain};
use crate::call::Turn;
use crate::failure::{Code, Outcome};
use crate::kube::client::Api;
use crate::kube::health::{ClusterWatch, Shortcuts};
use crate::kube::nodes::find_among;
use crate::options::{DrainMode, RollOptions};
use crate::report::Drained;
use crate::store::saved_pods::SavedPods;
use crate::turn::drain::{Availability, ClusterSource, Drain, RuleInputs, require_for_roll};

pub async fn require_permissions(api: &Api, options: &RollOptions) -> Outcome<()> {
    require_for_roll(api, &options.drain, options.drain_mode != DrainMode::Never, options.scope.may_reboot()).await
}

pub struct RollDrain<'a> {
    turn: Turn<'a>,
    /// None with `drain: false`.
    drain: Option<Drain<'a>>,
    cluster: Option<Rc<ClusterWatch>>,
    /// Once it has begun to move pods, it is kept complete.
    begun: bool,
}

impl<'a> RollDrain<'a> {
    pub async fn start(turn: Turn<'a>, cluster: Option<Rc<ClusterWatch>>) -> Outcome<Self> {
        let (options, report) = (turn.options, &turn.cx.report);
        let on_demand = || {
            let saved = SavedPods::new(turn.api, turn.cx.check_mode, &options.run);
            ClusterSource::OnDemand(Shortcuts { pods: Some(Box::pin(saved.resume())), nodes: None }.into())
        };
        let source = cluster.clone().map_or_else(on_demand, ClusterSource::Watched);
        let has_pods_to_look_after = options.drain_mode != DrainMode::Never && turn.node.agentless.is_none();
        let drain = match goal(options, turn.node, Drained::Yes).filter(|_| has_pods_to_look_after) {
            Some(goal) => Some(
                Drain::start(turn.api, &report.progress, &report.drain, &options.drain, turn.name(), goal, source)
                    .await?,
            ),
            None => None,
        };
        Ok(Self { turn, drain, cluster, begun: false })
    }

    /// For a node that an earlier call has drained.
    pub fn continue_earlier_drain(&mut self) {
        self.drain.iter_mut().for_each(Drain::continue_earlier);
    }

    /// The node's pods, unless no pod is looked after.
    pub fn pods(&self) -> Option<Vec<Rc<Pod>>> {
        self.drain.as_ref().map(Drain::pods)
    }

    pub fn list_pods_at_next_catch_up(&self) {
        self.drain.iter().for_each(Drain::list_pods_at_next_catch_up);
    }

    pub fn decide(&self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<Drained> {
        if self.turn.node.agentless.is_some() {
            return Ok(Drained::No("it has no Node"));
        }
        if self.begun {
            return Ok(Drained::Yes);
        }
        let pods = self.pods().unwrap_or_default();
        let node = find_among(nodes, self.turn.name())?;
        Ok(will_drain(self.turn.options, node, pods.iter(), nodes, Batch { going, back: &[] }))
    }

    /// The drain with the goal that it has now, and whether that is to move pods.
    fn current(&mut self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<Option<(&mut Drain<'a>, bool)>> {
        let goal = goal(self.turn.options, self.turn.node, self.decide(nodes, going)?);
        let Some((drain, goal)) = self.drain.as_mut().zip(goal) else { return Ok(None) };
        drain.set_goal(goal);
        Ok(Some((drain, goal.evicts())))
    }

    /// Fails on the blockers that can be known beforehand.
    pub async fn examine(&mut self, nodes: &[Rc<Node>], going: &[String]) -> Outcome<()> {
        let (turn, options, reboots) = (self.turn, &self.turn.options.drain, self.turn.options.scope.may_reboot());
        if let Some((drain, _)) = self.current(nodes, going)? {
            return drain.examine(going, reboots).await;
        }
        let refuses_interruptions = reboots && options.keep_available == KeepAvailable::Always;
        let Some(cluster) = self.cluster.clone().filter(|_| refuses_interruptions) else { return Ok(()) };
        let pods: Vec<_> = cluster.pods().on(turn.name()).into_iter().cloned().collect();
        let mut inputs = RuleInputs::start(turn.api, turn.progress(), options, Permissions::Roll);
        let mut undrained = Availability::new(
            turn.api,
            turn.progress(),
            options,
            turn.name(),
            ClusterSource::Watched(cluster),
            Permissions::Roll,
        );
        let blockers = undrained.foresee(&mut inputs, None, &pods, going, reboots).await?;
        if blockers.is_empty() {
            return Ok(());
        }
        turn.cx.report.drain.borrow_mut().blockers = blockers;
        Err(Code::Blocked.because(format!("{} is not drained, so it may not be rebooted.", turn.name())))
    }

    pub async fn is_complete(&mut self, nodes: &[Rc<Node>]) -> Outcome<bool> {
        let (begun, going) = (self.begun, &self.turn.options.batch);
        match self.current(nodes, going)? {
            Some((drain, evicts)) => Ok((begun || !evicts) && drain.is_complete().await?),
            None => Ok(true),
        }
    }

    /// The drain to run next, with whether it moves pods, and whether it does so for the first time.
    pub fn begin(&mut self, nodes: &[Rc<Node>]) -> Outcome<Option<(&mut Drain<'a>, bool, bool)>> {
        let evicts = self.current(nodes, &self.turn.options.batch)?.is_some_and(|(_, evicts)| evicts);
        let is_first = evicts && !std::mem::replace(&mut self.begun, true);
        Ok(self.drain.as_mut().map(|drain| (drain, evicts, is_first)))
    }
}
