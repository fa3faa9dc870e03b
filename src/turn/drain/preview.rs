//! Goes through nodes' turns without changing anything, and reads what their forecast needs on the way.

use std::rc::Rc;

use noderoll_core::drain::{
    Containers, DEADLOCK_HINT, Forecast, Goal, KeepAvailable, Model, PodAction, Rules, Site, SurgeMode,
};
use noderoll_core::findings::{Blocker, PodNote};
use noderoll_core::model::Pod;
use noderoll_core::order::Order;

use super::RuleInputs;
use crate::failure::Outcome;
use crate::report::refusal;

pub struct Preview<'a> {
    pub site: Site<'a>,
    pub model: Model<'a>,
    pub reboots: bool,
}

impl Preview<'_> {
    /// The node has `pods`, and its batch has begun in the model. Without a `goal` no pod is looked after.
    pub async fn turn(
        &mut self,
        inputs: &mut RuleInputs<'_>,
        node: &str,
        pods: &[Rc<Pod>],
        goal: Option<Goal>,
    ) -> Outcome<Forecast> {
        let (mut forecast, mut staying) = (Forecast::default(), pods.to_vec());
        staying.order_by_key(|pod| pod.id());
        let is_drained = goal.is_some_and(Goal::evicts);
        if let Some(goal) = goal {
            let arrived = if is_drained { self.model.remove_arrivals(node) } else { Vec::new() };
            inputs.refresh(pods).await?;
            inputs.forget_pods();
            inputs.survey(goal, pods, &self.site, &mut self.model.placement).await?;
            let rules = inputs.rules(goal);
            staying.iter().for_each(|pod| self.foresee(pod, &rules, &mut forecast));
            let evicted = pods.iter().filter(|pod| pod.is_live() && rules.may_be_evicted(pod)).cloned().collect();
            self.model.drain(node, evicted, &arrived, &rules, &mut forecast);
            staying.retain(|pod| matches!(rules.action(pod), PodAction::Stay(_) | PodAction::PassOver(_)));
        }
        if self.reboots {
            self.model.reboot(node, is_drained, &mut forecast);
            forecast.costs.lost_work.extend(inputs.jobs.lost_at_reboot(self.site.cluster, staying.iter()).await?);
        }
        if inputs.options.keep_available == KeepAvailable::Always {
            let is_blocked = |pod: &Pod| forecast.blockers.iter().any(|blocker| blocker.id() == pod.id());
            let refused = forecast.interruptions.iter().filter(|expected| !is_blocked(&expected.last_pod));
            let refused: Vec<_> = refused.map(refusal).collect();
            let accept =
                |it: Blocker| Blocker { hint: format!("{} Or accept that with keep_available: auto.", it.hint), ..it };
            let below_floor = std::mem::take(&mut forecast.below_floor).into_iter().map(accept);
            forecast.blockers.extend(refused.into_iter().chain(below_floor));
        }
        forecast.blockers.order_by(|a, b| a.order().cmp(&b.order()));
        Ok(forecast)
    }

    fn foresee(&self, pod: &Rc<Pod>, rules: &Rules<'_>, forecast: &mut Forecast) {
        let (around, id) = (rules.around(pod), pod.id());
        let action = rules.action(pod);
        if let PodAction::Evict | PodAction::Surge = action {
            forecast.pods.insert(id.clone());
            rules.add_costs(pod, &around.workload, &mut forecast.costs);
            around.victims.iter().for_each(|it| rules.add_costs(&it.pod, &it.workload, &mut forecast.costs));
        }
        match action {
            PodAction::Evict => forecast.remarks.extend(remark_on_eviction(pod, rules)),
            PodAction::Surge => {
                forecast.surged.push(rules.note(pod, None, ""));
                let cluster = self.site.cluster;
                if cluster.workloads.get(&cluster.owner_of(pod)).is_some_and(|deployment| deployment.is_managed()) {
                    let workload = &around.workload;
                    forecast.remarks.insert(format!("{workload} has an outage if its operator undoes the surge."));
                }
            }
            PodAction::Wait => forecast.waits_for.push(rules.note_of_wait(pod)),
            PodAction::Stay(note) => {
                let is_retried = pod.owned_by("Job").is_some() && rules.loss(pod).is_none();
                if self.reboots && is_retried && rules.goal.containers() == Containers::MustStop {
                    let detail = "the reboot stops it, and its Job starts anew".into();
                    forecast.costs.started_again.push(PodNote { detail, reason: None, ..note.clone() });
                }
                forecast.stayed.push(note);
            }
            PodAction::Blocked(blockers) => forecast.blockers.extend(blockers),
            PodAction::Finish if !pod.runs_to_completion => {
                forecast.remarks.insert(format!("The drain will wait for {id} to finish, but it restarts for ever."));
            }
            PodAction::Finish | PodAction::PassOver(_) => {}
        }
    }
}

fn remark_on_eviction(pod: &Pod, rules: &Rules<'_>) -> Option<String> {
    let (around, id) = (rules.around(pod), pod.id());
    let why_not_surged = around.surge.clone().and_then(Result::err);
    match (&around.webhook, why_not_surged) {
        (Some(webhook), why) => {
            let why = why.unwrap_or("it is not the ready pod of a Deployment with one replica".into());
            Some(format!(
                "{id} may never be replaced, unless the webhook's matchConditions exempt it: {}, and it cannot be surged: {why}. {DEADLOCK_HINT}",
                webhook.words
            ))
        }
        (None, Some(why)) if rules.options.surge == SurgeMode::Always => {
            Some(format!("{id} will be evicted instead of surged: {why}."))
        }
        _ => None,
    }
}
