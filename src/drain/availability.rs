//! Keeps workloads and webhooks up during a drain: reads what the holds need, and applies them to the leaving pods.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use super::holds::{self, Situation, Sizes};
use super::leaving::{Leaving, Way};
use super::outlook::STUCK;
use super::patience::Patience;
use super::webhooks::{self, Webhook};
use super::{DrainOptions, KeepAvailable, Model, Preview, Rules, read_placement};
use crate::cluster::Api;
use crate::cluster::model::Pod;
use crate::failure::Outcome;
use crate::health::{ClusterWatch, Snapshot};
use crate::progress::{Blocker, Progress};
use crate::text;

pub struct Availability<'a> {
    api: &'a Api,
    progress: &'a Progress,
    options: &'a DrainOptions,
    node: &'a str,
    cluster: Option<Rc<ClusterWatch>>,
    webhooks: Option<Rc<[Webhook]>>,
    sizes: Sizes,
    patience: Patience,
}

impl<'a> Availability<'a> {
    /// Without `cluster`, it starts its own watches when it first needs them.
    pub fn new(
        api: &'a Api,
        progress: &'a Progress,
        options: &'a DrainOptions,
        node: &'a str,
        cluster: Option<Rc<ClusterWatch>>,
    ) -> Self {
        let patience = Patience::new((options.keep_available == KeepAvailable::Auto).then_some(options.patience));
        Self { api, progress, options, node, cluster, webhooks: None, sizes: Sizes::new(), patience }
    }

    /// The cluster, with the node's own pods as the drain's watch has them, since two watches are never quite in step.
    pub async fn snapshot(&mut self, pods_here: &[Rc<Pod>]) -> Outcome<Snapshot> {
        let watch = match &self.cluster {
            Some(watch) => watch,
            None => self.cluster.insert(ClusterWatch::for_drain(self.api).await?),
        };
        let mut cluster = watch.snapshot();
        cluster.pods = cluster.pods.with_pods_on(self.node, pods_here);
        Ok(cluster)
    }

    pub async fn webhooks(&mut self) -> Outcome<Rc<[Webhook]>> {
        Ok(match &self.webhooks {
            Some(webhooks) => webhooks.clone(),
            None => self.webhooks.insert(webhooks::read(self.api, self.progress, self.options).await?.into()).clone(),
        })
    }

    /// The blockers that only a forecast of the turn shows. Without `rules` the node is not drained.
    pub async fn foresee(
        &mut self,
        pods: &[Rc<Pod>],
        rules: Option<&Rules<'_>>,
        batch: &[String],
        reboots: bool,
    ) -> Outcome<Vec<Blocker>> {
        let (api, progress, options) = (self.api, self.progress, self.options);
        let moving: Vec<_> = pods.iter().filter(|pod| rules.is_some() && pod.is_live() && options.moves(pod)).collect();
        let webhooks = if moving.is_empty() { Rc::default() } else { self.webhooks().await? };
        let may_be_locked = |pod: &&Rc<Pod>| webhooks.iter().any(|webhook| webhook.is_locked_by(pod, [].iter()));
        if options.keep_available != KeepAvailable::Always && !moving.iter().any(may_be_locked) {
            return Ok(Vec::new());
        }
        let cluster = self.snapshot(pods).await?;
        let model = Model::new(&cluster, options, read_placement(api, progress, &cluster, moving.into_iter()).await);
        let mut preview = Preview { api, progress, options, cluster: &cluster, webhooks: &webhooks, model, reboots };
        preview.model.begin_batch(&[batch, &[self.node.into()]].concat());
        Ok(preview.turn(self.node, pods, rules).await?.blockers)
    }

    /// Sets each pod's `hold`, and its `way` where that must change. `wave` is the one that is leaving now.
    pub async fn apply(
        &mut self,
        leaving: &mut BTreeMap<Box<str>, Leaving>,
        pods: &[Rc<Pod>],
        wave: usize,
    ) -> Outcome<()> {
        self.progress.extend_deadline(self.patience.spend(Instant::now()));
        let keeps = self.options.keep_available != KeepAvailable::Off;
        let is_due = |it: &Leaving| {
            let is_unasked = it.way == Way::Surge || (it.needs_eviction() && !it.in_flight);
            keeps && it.wave == wave && is_unasked && it.pod.is_live() && it.pod.controller.is_some()
        };
        leaving.values_mut().for_each(|it| it.hold = None);
        if !leaving.values().any(|it| is_due(it) || it.way == Way::Surging) {
            return Ok(());
        }
        let (webhooks, cluster, now) = (self.webhooks().await?, self.snapshot(pods).await?, Instant::now());
        leaving.values_mut().for_each(|it| self.choose_way(it, &cluster, &webhooks, now));

        let (node, options) = (self.node, self.options);
        let situation =
            Situation { node, cluster: &cluster, webhooks: &webhooks, options, leaving, now: self.api.now().into() };
        let due = leaving.values().filter(|it| is_due(it)).collect();
        let mut found =
            holds::find(&situation, &mut self.sizes, due, |pod, hold| self.patience.gives_up(pod, hold, now));
        for (uid, it) in leaving.iter_mut().filter(|(_, it)| is_due(it)) {
            it.hold = self.patience.in_force(uid, found.remove(uid), now);
        }
        self.patience.warnings.drain(..).for_each(|warning| self.progress.warn(warning));
        Ok(())
    }

    fn choose_way(&self, leaving: &mut Leaving, cluster: &Snapshot, webhooks: &[Webhook], now: Instant) {
        let pod = leaving.pod.clone();
        let is_locked = webhooks.iter().any(|webhook| webhook.is_locked_in(cluster, &pod));
        if is_locked && leaving.way == Way::Evict && leaving.tries == 0 && !leaving.surge_tried {
            leaving.way = Way::Surge;
        }
        if leaving.way != Way::Surging || is_locked || self.options.keep_available == KeepAvailable::Always {
            return;
        }
        let mut siblings =
            cluster.pods.in_namespace(&pod.namespace).into_iter().filter(|it| it.deployment() == pod.deployment());
        let refusal = siblings.find_map(|it| it.unschedulable()).filter(|_| pod.is_live());
        leaving.unschedulable_since = refusal.and(leaving.unschedulable_since.or(Some(now)));
        if let Some(refusal) = refusal.filter(|_| leaving.unschedulable_since.is_some_and(|since| now >= since + STUCK))
        {
            let (id, refusal) = (pod.id(), text::sentence(refusal));
            self.progress
                .warn(format!("{id} is evicted instead of surged: no other node suits its replacement: {refusal}"));
            leaving.way = Way::Evict;
        }
    }
}
