//! Finds out what a pod's fate depends on beyond the pod itself: its Job, its workload, a surge, and room elsewhere.
//!
//! That costs requests and a look at the whole cluster, so each pod is surveyed once. It also keeps a pod's fate from
//! changing because its neighbours have begun to move.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::try_join_all;
use noderoll_core::drain::{
    Containers, Facts, Fate, Goal, KeepAvailable, LockedWebhook, Site, SurgeMode, Surroundings, Victim,
};
use noderoll_core::gather::Gather;
use noderoll_core::health::why_stuck;
use noderoll_core::model::Pod;
use noderoll_core::order::Order;
use noderoll_core::placement::{NoPlace, Placement};
use noderoll_core::text;

use super::{RuleInputs, surge};
use crate::failure::Outcome;

impl RuleInputs<'_> {
    /// Those of `pods` that `survey` has yet to see, by name, so that the same cluster gives the same answers.
    pub fn unsurveyed(&self, goal: Goal, pods: &[Rc<Pod>]) -> Vec<Rc<Pod>> {
        let rules = self.rules(goal);
        let is_due = |pod: &&Rc<Pod>| !self.survey.has(pod) && rules.action_without_fate(pod).is_none();
        let mut due: Vec<_> = pods.iter().filter(is_due).cloned().collect();
        due.order_by(|a, b| (&a.name, &a.namespace).cmp(&(&b.name, &b.namespace)));
        due
    }

    /// `pods` are all those of one node, which is out in `placement`. The pods that leave are moved in there.
    pub async fn survey(
        &mut self,
        goal: Goal,
        pods: &[Rc<Pod>],
        site: &Site<'_>,
        placement: &mut Placement,
    ) -> Outcome<()> {
        let due = self.unsurveyed(goal, pods);
        self.survey_owners(goal, &due, pods, site, placement).await?;
        if let Goal::InPlace(_) = goal {
            return Ok(());
        }
        self.survey_surges(goal, &due, pods, placement).await?;
        if goal != Goal::Drained || self.options.keep_available == KeepAvailable::Always {
            self.survey_places(goal, &due, site, placement);
        }
        Ok(())
    }

    async fn survey_owners(
        &mut self,
        goal: Goal,
        due: &[Rc<Pod>],
        here: &[Rc<Pod>],
        site: &Site<'_>,
        placement: &Placement,
    ) -> Outcome<()> {
        // Each pod that a batch evicts uses up one of its Job's tries.
        let mut going = here.to_vec();
        let with_jobs = due.iter().filter(|pod| pod.owned_by("Job").is_some());
        for namespace in with_jobs.map(|pod| &pod.namespace).gather::<std::collections::BTreeSet<_>>() {
            let is_going_too = |other: &&Rc<Pod>| other.node != due[0].node && placement.is_out(&other.node);
            going.extend(site.neighbours(namespace).filter(is_going_too).cloned());
        }
        let mut last_tries = self.jobs.last_tries(due, &going, !self.options.disable_eviction).await?;

        let mut selectors = BTreeMap::new();
        for pod in due {
            let (owner, budgets) = (site.cluster.owner_of(pod), self.rules(goal).budgets_of(pod));
            let is_service = pod.is_service_replica(!budgets.is_empty());
            let may_need_consent = goal.containers() == Containers::MustStop
                && (!is_service || !pod.empty_dirs.is_empty() || pod.do_not_disrupt.is_some());
            let locked = site.webhooks.iter().filter(|webhook| webhook.is_locked_in(site.cluster, pod));
            *self.survey.of_mut(pod) = Surroundings {
                workload: owner.to_string(),
                selector: match may_need_consent {
                    true => selectors.entry(owner.clone()).or_insert_with(|| site.selector_for(pod)).clone(),
                    false => String::new(),
                },
                last_try: last_tries.remove(&pod.uid),
                // One that is broken has nothing to lose, and a new start may be its cure.
                is_only_replica: is_service && why_stuck(pod).is_none() && site.size_of(&owner, pod) == 1,
                budget_size: budgets.first().and_then(|it| site.size_under(it)),
                webhook: (locked.min_by_key(|webhook| webhook.is_conditional))
                    .map(|webhook| LockedWebhook { words: webhook.deadlock(), is_conditional: webhook.is_conditional }),
                ..Surroundings::default()
            };
        }
        Ok(())
    }

    async fn survey_surges(
        &mut self,
        goal: Goal,
        due: &[Rc<Pod>],
        here: &[Rc<Pod>],
        placement: &mut Placement,
    ) -> Outcome<()> {
        let (api, options, rules) = (self.api, self.options, self.rules(goal));
        let wants_surge = |pod: &&Rc<Pod>| {
            let (facts, around) = (rules.facts(pod), rules.around(pod));
            let must_leave = goal.containers() == Containers::MustStop;
            let is_wanted = match options.surge {
                SurgeMode::Always => around.is_only_replica || goal == Goal::Drained,
                _ if around.webhook.is_some() => must_leave,
                SurgeMode::ToEmptyTheNode => {
                    must_leave && around.is_only_replica && (options.keeps_available() || facts.budget_never_opens)
                }
                SurgeMode::Never => false,
            };
            let with_surge = rules.fate(&Facts { can_surge: true, ..facts }, pod);
            is_wanted && pod.deployment().is_some() && !matches!(with_surge, Fate::Stay(_) | Fate::Wait)
        };
        let wanted: Vec<_> = due.iter().filter(wants_surge).collect();
        let checks = try_join_all(
            wanted.iter().map(|pod| surge::check(api, options, pod, here, rules.around(pod).webhook.is_some())),
        )
        .await?;
        for (pod, check) in wanted.into_iter().zip(checks) {
            let booked = check.map(|check| check.and_then(|rollout| rollout.book_room(pod, placement)));
            self.survey.of_mut(pod).surge = booked;
        }
        Ok(())
    }

    fn survey_places(&mut self, goal: Goal, due: &[Rc<Pod>], site: &Site<'_>, placement: &mut Placement) {
        due.iter().for_each(|pod| self.survey.of_mut(pod).could_preempt = placement.could_preempt(pod));
        let rules = self.rules(goal);
        let (surged, mut evicted): (Vec<_>, Vec<_>) = due.iter().partition(|pod| rules.facts(pod).can_surge);
        evicted.retain(|pod| rules.may_be_evicted(pod));
        surged.iter().for_each(|pod| placement.remove(pod));
        let must_leave = goal.containers() == Containers::MustStop;
        if must_leave {
            evicted.iter().for_each(|pod| placement.remove(pod));
        }
        for pod in evicted.into_iter().filter(|pod| pod.controller.is_some()) {
            // The scheduler knows rules that the model does not.
            let sibling = site.unschedulable_pod_of(&site.cluster.owner_of(pod)).filter(|_| !must_leave);
            let no_place = match sibling.filter(|sibling| sibling.scheduling == pod.scheduling && !pod.node.is_empty())
            {
                Some(sibling) => {
                    let detail = format!("it finds none for {}", text::clip(&sibling.id(), 200));
                    Some(NoPlace { reason: "scheduler".into(), detail, tied: false })
                }
                None if must_leave => placement.place(pod).err(),
                None => placement.try_move(pod).err(),
            };
            let victims = if no_place.is_some() { placement.victims_of(pod) } else { Vec::new() };
            if must_leave {
                placement.preempt(pod, &victims);
            }
            let around = self.survey.of_mut(pod);
            around.no_place = no_place;
            around.victims = victims.into_iter().map(|victim| Victim::new(victim, site)).collect();
        }
    }
}
