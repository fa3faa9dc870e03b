//! A last look before the eviction of a pod whose replacement could preempt others. The room that the survey found may
//! have gone since, to new pods or to another drain of the batch.

use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::drain::{Ahead, Goal, Leaving, Site, Victim};
use noderoll_core::model::Pod;

use super::{Drain, read_placement};
use crate::failure::Outcome;

/// A look takes in the whole cluster, so a pod whose eviction is refused does not get one at every change.
const LOOK_LASTS: Duration = Duration::from_secs(1);

impl Drain<'_> {
    /// True if a pod that is about to be asked would preempt pods that its fate has not taken into account.
    pub async fn finds_new_victims(&mut self, ahead: &Ahead) -> Outcome<bool> {
        let due = self.take_due_for_a_look();
        if due.is_empty() {
            return Ok(false);
        }
        let cluster = self.availability.snapshot(&self.pods()).await?;
        let site = Site::new(&cluster, &[]);
        let on_their_way = self.on_their_way(&site, ahead);
        let moving = on_their_way.iter().chain(&due);
        let mut placement = read_placement(self.api, self.progress, self.goal.permissions(), &cluster, moving).await?;
        placement.take_out(self.name);
        on_their_way.iter().for_each(|pod| drop(placement.place(pod)));

        let mut has_found = false;
        for pod in &due {
            let Err(no_place) = placement.try_move(pod) else { continue };
            let (victims, around) = (placement.victims_of(pod), self.inputs.survey.of_mut(pod));
            placement.preempt(pod, &victims);
            if victims.iter().any(|new| around.victims.iter().all(|known| known.pod.uid != new.uid)) {
                around.victims = victims.into_iter().map(|victim| Victim::new(victim, &site)).collect();
                (around.no_place, has_found) = (Some(no_place), true);
            }
        }
        Ok(has_found)
    }

    fn take_due_for_a_look(&mut self) -> Vec<Rc<Pod>> {
        let (wave, now, is_turn) = (self.current_wave(), Instant::now(), matches!(self.goal, Goal::Turn(_)));
        let is_about_to_go = |it: &Leaving| {
            let may_be_sent = now >= it.due || it.budgets.iter().all(|budget| budget.room() > 0);
            let is_free = it.hold.is_none() && may_be_sent;
            it.wave == wave && it.needs_eviction() && !it.in_flight && it.pod.is_live() && is_free
        };
        let mut due = Vec::new();
        for it in self.leaving.values_mut().filter(|it| is_turn && is_about_to_go(it)) {
            let is_stale = it.place_checked.is_none_or(|at| now >= at + LOOK_LASTS);
            if is_stale && self.inputs.survey.of(&it.pod).could_preempt {
                it.place_checked = Some(now);
                due.push(it.pod.clone());
            }
        }
        due
    }

    /// The pods that will take room before those that are asked now.
    fn on_their_way(&self, site: &Site<'_>, ahead: &Ahead) -> Vec<Rc<Pod>> {
        let is_ahead = |pod: &Pod| ahead.as_ref().is_some_and(|nodes| nodes.contains(&*pod.node));
        let is_asked = |pod: &Pod| self.leaving.get(&pod.uid).is_some_and(|it| it.in_flight || it.accepted);
        let needs_room = |pod: &&Rc<Pod>| match pod.is_terminating() {
            _ if pod.is_finished() || !self.options.moves(pod) => false,
            _ if pod.node.is_empty() => pod.unschedulable().is_none(),
            false => is_ahead(pod) || is_asked(pod),
            true => (is_ahead(pod) || *pod.node == *self.name) && site.lacks_replacement_of(pod),
        };
        site.cluster.pods.all().into_iter().filter(needs_room).cloned().collect()
    }
}
