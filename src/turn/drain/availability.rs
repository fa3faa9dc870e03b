//! Keeps workloads and webhooks up during a drain: reads what the holds need, and applies them to the leaving pods.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use noderoll_core::drain::{
    Ahead, BROKEN_HINT, Containers, DrainOptions, Goal, Hold, HoldOutcome, HoldSeverity, HoldTimeout, KeepAvailable,
    Leaving, Model, Permissions, RemovalMethod, Replacements, Site, Situation, Sizes, SurgeMode, Webhook, holds,
};
use noderoll_core::findings::{Blocker, Obstacle, Reason};
use noderoll_core::health::Snapshot;
use noderoll_core::model::{Pod, WorkloadKind};
use noderoll_core::placement::Placement;

use super::webhooks::read as read_webhooks;
use super::{Preview, RuleInputs, read_placement};
use crate::failure::Outcome;
use crate::kube::client::Api;
use crate::kube::health::{ClusterWatch, Shortcuts};
use crate::progress::Progress;

/// Where a drain gets its view of the whole cluster.
pub enum ClusterSource {
    Watched(Rc<ClusterWatch>),
    /// It starts its own watches when it first needs them, which it may never.
    OnDemand(Box<Shortcuts>),
}

pub struct Availability<'a> {
    api: &'a Api,
    progress: &'a Progress,
    options: &'a DrainOptions,
    node: &'a str,
    cluster: ClusterSource,
    permissions: Permissions,
    webhooks: Option<Rc<[Webhook]>>,
    sizes: Sizes,
    hold_timeout: HoldTimeout,
    replacements: Replacements,
}

impl<'a> Availability<'a> {
    pub fn new(
        api: &'a Api,
        progress: &'a Progress,
        options: &'a DrainOptions,
        node: &'a str,
        cluster: ClusterSource,
        permissions: Permissions,
    ) -> Self {
        let hold_timeout =
            HoldTimeout::new((options.keep_available == KeepAvailable::Auto).then_some(options.patience));
        let (webhooks, sizes, replacements) = Default::default();
        Self { api, progress, options, node, cluster, permissions, webhooks, sizes, hold_timeout, replacements }
    }

    /// The cluster, with the node's own pods as the drain's watch has them, since two watches are never quite in step.
    pub async fn snapshot(&mut self, pods_here: &[Rc<Pod>]) -> Outcome<Snapshot> {
        let watch = match &mut self.cluster {
            ClusterSource::Watched(watch) => watch.clone(),
            ClusterSource::OnDemand(shortcuts) => {
                let required: &[_] = if self.permissions == Permissions::Roll { &WorkloadKind::ALL } else { &[] };
                let watch = ClusterWatch::start(self.api, "", required, std::mem::take(shortcuts)).await?;
                watch.stop_history();
                self.cluster = ClusterSource::Watched(watch.clone());
                watch
            }
        };
        let mut cluster = watch.snapshot();
        cluster.pods = cluster.pods.with_pods_on(self.node, pods_here);
        Ok(cluster)
    }

    /// What the fates of the `due` pods depend on. A plain drain needs nothing but its own node, nor any permission.
    async fn surroundings(
        &mut self,
        goal: Option<Goal>,
        pods: &[Rc<Pod>],
        due: &[Rc<Pod>],
    ) -> Outcome<(Snapshot, Rc<[Webhook]>, Placement)> {
        let options = self.options;
        if goal == Some(Goal::Drained) && !options.keeps_available() && options.surge == SurgeMode::Never {
            return Ok(Default::default());
        }
        let moving = if goal.is_some_and(Goal::evicts) { due } else { &[] };
        let webhooks = if moving.is_empty() { Rc::default() } else { self.webhooks().await? };
        let cluster = self.snapshot(pods).await?;
        let mut placement = read_placement(self.api, self.progress, self.permissions, &cluster, moving.iter()).await?;
        placement.take_out(self.node);
        Ok((cluster, webhooks, placement))
    }

    async fn webhooks(&mut self) -> Outcome<Rc<[Webhook]>> {
        if let Some(webhooks) = &self.webhooks {
            return Ok(webhooks.clone());
        }
        let webhooks = read_webhooks(self.api, self.progress, self.options, self.permissions).await?;
        Ok(self.webhooks.insert(webhooks.into()).clone())
    }

    /// Surveys those of the node's `pods` that are new to `inputs`.
    pub async fn survey(&mut self, inputs: &mut RuleInputs<'_>, goal: Goal, pods: &[Rc<Pod>]) -> Outcome<()> {
        inputs.refresh(pods).await?;
        let due = inputs.unsurveyed(goal, pods);
        if due.is_empty() {
            return Ok(());
        }
        let (cluster, webhooks, mut placement) = self.surroundings(Some(goal), pods, &due).await?;
        inputs.survey(goal, pods, &Site::new(&cluster, &webhooks), &mut placement).await
    }

    /// The blockers of the turn, as the plan would find them. It leaves `inputs` with no pod surveyed.
    pub async fn foresee(
        &mut self,
        inputs: &mut RuleInputs<'_>,
        goal: Option<Goal>,
        pods: &[Rc<Pod>],
        batch: &[String],
        reboots: bool,
    ) -> Outcome<Vec<Blocker>> {
        let moving: Vec<_> = pods.iter().filter(|pod| pod.is_live() && self.options.moves(pod)).cloned().collect();
        let (cluster, webhooks, placement) = self.surroundings(goal, pods, &moving).await?;
        let model = Model::new(&cluster, self.options, placement);
        let mut preview = Preview { site: Site::new(&cluster, &webhooks), model, reboots };
        preview.model.begin_batch(&[batch, &[self.node.into()]].concat());
        let forecast = preview.turn(inputs, self.node, pods, goal).await?;
        inputs.forget_pods();
        inputs.jobs.forget();
        Ok(forecast.blockers)
    }

    /// Sets each pod's `hold`, and notes in `inputs` the pods that must stay after all. `wave` is the one that is
    /// leaving now. Returns the blockers that end the drain.
    pub async fn apply(
        &mut self,
        leaving: &mut BTreeMap<Box<str>, Leaving>,
        inputs: &mut RuleInputs<'_>,
        pods: &[Rc<Pod>],
        (wave, containers, ahead): (usize, Containers, &Ahead),
    ) -> Outcome<Vec<Blocker>> {
        self.progress.extend_deadline(self.hold_timeout.spend(Instant::now()));
        leaving.values_mut().for_each(|it| it.hold = None);
        let options = self.options;
        let is_watched = |it: &Leaving| {
            options.keeps_available() || matches!(it.removal, RemovalMethod::Surge | RemovalMethod::Surging(_))
        };
        if !leaving.values().any(|it| it.wave == wave && it.removal != RemovalMethod::Wait && is_watched(it)) {
            return Ok(Vec::new());
        }
        let (webhooks, cluster, now) = (self.webhooks().await?, self.snapshot(pods).await?, Instant::now());
        let clock = self.api.now().into();
        let moving = leaving.values().filter(|it| it.wave == wave && it.removal.moves() && is_watched(it));
        self.replacements.expect(moving.map(|it| &it.pod), &cluster);
        let broken = self.replacements.broken(&cluster, clock, now);
        // A broken replacement stops the drain only while pods remain to evict. It may be waiting for one that we evicted.
        let has_pods_to_keep = leaving.values().any(|it| it.removal.moves() && !it.accepted && it.pod.is_live());
        if has_pods_to_keep && !broken.is_empty() {
            return Ok(broken);
        }
        if !options.keeps_available() {
            return Ok(Vec::new());
        }

        let is_due = |it: &Leaving| {
            let is_unasked = it.removal == RemovalMethod::Surge || (it.needs_eviction() && !it.in_flight);
            it.wave == wave && is_unasked && it.pod.is_live() && it.pod.controller.is_some()
        };
        for it in leaving.values_mut().filter(|it| is_due(it) && it.removal == RemovalMethod::Evict && it.tries == 0) {
            // The webhook's other pods may have gone since the survey.
            let is_locked = webhooks.iter().any(|webhook| webhook.is_locked_in(&cluster, &it.pod));
            if is_locked && inputs.survey.of(&it.pod).surge.is_none() && inputs.survey.of(&it.pod).webhook.is_none() {
                inputs.survey.of_mut(&it.pod).surge = Some(Ok(()));
                it.removal = RemovalMethod::Surge;
            }
        }
        let node = self.node;
        let situation =
            Situation { node, cluster: &cluster, webhooks: &webhooks, options, leaving, containers, ahead, now: clock };
        let due = leaving.values().filter(|it| is_due(it)).collect();
        let judge = |pod: &Pod, hold: &Hold| self.hold_timeout.judge(pod, hold, containers, now);
        let mut found = holds::find(&situation, &mut self.sizes, due, judge);

        let mut blockers = Vec::new();
        for (uid, it) in leaving.iter_mut().filter(|(_, it)| is_due(it)) {
            let found = found.remove(uid);
            match &found {
                Some((hold, HoldOutcome::Stay)) => {
                    let reason = if hold.severity == HoldSeverity::Budget { Reason::Budget } else { Reason::Floor };
                    inputs.survey.of_mut(&it.pod).stays = Some((reason, hold.words()));
                }
                Some((hold, HoldOutcome::EndTheDrain)) => {
                    let workload = Some(cluster.owner_of(&it.pod).to_string());
                    let blocker = Blocker::pod(&it.pod, Obstacle::BrokenReplacement, hold.words(), BROKEN_HINT);
                    blockers.push(Blocker { workload, ..blocker });
                }
                _ => {}
            }
            // A budget does its own holding, and only the server knows when it has opened.
            let hold = found.map(|(hold, _)| hold).filter(|hold| hold.severity != HoldSeverity::Budget);
            it.hold = self.hold_timeout.in_force(uid, hold, now);
        }
        self.hold_timeout.warnings.drain(..).for_each(|warning| self.progress.warn(warning));
        Ok(blockers)
    }
}
