//! Goes through nodes' turns without changing anything, and reads what their forecast needs on the way.

use std::rc::Rc;

use super::forecast::{Forecast, Model};
use super::surge::{self, Surge};
use super::webhooks::{DEADLOCK_HINT, Webhook};
use super::{DrainOptions, KeepAvailable, PodAction, Rules, lost};
use crate::cluster::Api;
use crate::cluster::model::Pod;
use crate::failure::Outcome;
use crate::health::Snapshot;
use crate::progress::{Blocker, Obstacle, Progress};
use crate::report::forecast::refusal;

pub struct Preview<'a> {
    pub api: &'a Api,
    pub progress: &'a Progress,
    pub options: &'a DrainOptions,
    pub cluster: &'a Snapshot,
    pub webhooks: &'a [Webhook],
    pub model: Model<'a>,
    pub reboots: bool,
}

impl Preview<'_> {
    /// The node has `pods`, and its batch has begun in the model. Without `rules` it is not drained.
    pub async fn turn(&mut self, node: &str, pods: &[Rc<Pod>], rules: Option<&Rules<'_>>) -> Outcome<Forecast> {
        let mut forecast = Forecast::default();
        if let Some(rules) = rules {
            let mut evicted = Vec::new();
            for pod in pods {
                if leaves(pod, rules, &mut forecast) && !self.surges(pod, pods, &mut forecast).await? {
                    evicted.push(pod.clone());
                }
            }
            forecast.lost_work = lost::find(self.api, self.progress, self.options, &evicted).await?;
            self.model.drain(node, evicted, rules, &mut forecast);
        }
        if self.reboots {
            self.model.reboot(node, rules.is_some(), &mut forecast);
            let staying = pods.iter().filter(|pod| rules.is_none_or(|it| matches!(it.action(pod), PodAction::Stay(_))));
            forecast.lost_work.extend(lost::find_at_reboot(self.api, self.progress, staying).await?);
        }
        if self.options.keep_available == KeepAvailable::Always {
            let is_blocked = |pod: &Pod| forecast.blockers.iter().any(|blocker| blocker.id() == pod.id());
            let refused = forecast.interruptions.iter().filter(|expected| !is_blocked(&expected.last_pod));
            let refused: Vec<_> = refused.map(refusal).collect();
            forecast.blockers.extend(refused);
        }
        forecast.blockers.sort_by(|a, b| a.order().cmp(&b.order()));
        Ok(forecast)
    }

    async fn surges(&mut self, pod: &Rc<Pod>, neighbours: &[Rc<Pod>], forecast: &mut Forecast) -> Outcome<bool> {
        let locked = self.webhooks.iter().filter(|webhook| webhook.is_locked_in(self.cluster, pod));
        let locked = locked.min_by_key(|webhook| webhook.is_conditional);
        if !self.options.surge && locked.is_none() {
            return Ok(false);
        }
        let placement = &mut self.model.placement;
        let why_not = match surge::assess(self.api, self.options, pod, neighbours, placement).await? {
            Surge::Safe(_) | Surge::UnderWay => {
                placement.remove(pod);
                return Ok(true);
            }
            Surge::Unsafe(reason) => Some(reason),
            Surge::NoUse => None,
        };
        let Some(webhook) = locked else {
            forecast
                .warnings
                .extend(why_not.map(|it| format!("{} will be evicted instead of surged: {it}.", pod.id())));
            return Ok(false);
        };
        let why_not = why_not.unwrap_or("it is not the ready pod of a Deployment with one replica".into());
        let detail = format!("{}, and it cannot be surged: {why_not}", webhook.deadlock());
        if webhook.is_conditional {
            let unless = "unless the webhook's matchConditions exempt it";
            forecast
                .warnings
                .insert(format!("{} may never be replaced, {unless}: {detail}. {DEADLOCK_HINT}", pod.id()));
        } else {
            forecast.blockers.push(Blocker::pod(pod, Obstacle::WebhookDeadlock, detail, DEADLOCK_HINT));
        }
        Ok(false)
    }
}

fn leaves(pod: &Rc<Pod>, rules: &Rules<'_>, forecast: &mut Forecast) -> bool {
    match rules.action(pod) {
        PodAction::Evict => return forecast.pods.insert(pod.id()),
        PodAction::Blocked(blockers) => forecast.blockers.extend(blockers),
        PodAction::Finish if !pod.runs_to_completion => {
            forecast
                .warnings
                .insert(format!("The drain will wait for {} to finish, but it restarts for ever.", pod.id()));
        }
        PodAction::Finish | PodAction::Stay(_) => {}
    }
    false
}
