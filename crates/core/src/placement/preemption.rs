//! Whose place a pod of high priority would take, when no node has room for it.

use std::cmp::Reverse;
use std::rc::Rc;

use super::Placement;
use crate::model::Pod;
use crate::order::Order;

/// The scheduler stops looking after so many nodes too.
const MOST_CANDIDATES: usize = 100;

impl Placement {
    /// Whether the replacement of `pod` could take the place of a pod that runs now, or of a later one with no priority.
    pub fn could_preempt(&self, pod: &Pod) -> bool {
        pod.may_preempt && pod.priority > self.lowest_priority.min(0)
    }

    /// Gives the pod the place of its `victims`, and these any other that is left.
    pub fn preempt(&mut self, pod: &Rc<Pod>, victims: &[Rc<Pod>]) {
        if !victims.is_empty() {
            victims.iter().for_each(|victim| self.remove(victim));
            std::iter::once(pod).chain(victims).for_each(|pod| drop(self.place(pod)));
        }
    }

    /// The pods that the scheduler would stop for the replacement of `pod`, which has no place as things are. Empty if
    /// that would not help. It changes nothing.
    pub fn victims_of(&mut self, pod: &Pod) -> Vec<Rc<Pod>> {
        let Some(&resident) = self.by_uid.get(&pod.uid) else { return Vec::new() };
        if !pod.may_preempt || pod.priority <= self.lowest_priority {
            return Vec::new();
        }
        self.what_if(|model| {
            model.move_to(resident, None);
            let filter = model.filter(resident);
            let nodes: Vec<_> = model.candidates(&filter).collect();
            let choices = nodes.into_iter().filter_map(|node| model.what_if(|model| model.make_room(resident, node)));
            // The scheduler prefers the node whose most important victim matters least, and then the fewest victims.
            let cost = |victims: &Vec<Rc<Pod>>| (victims.iter().map(|victim| victim.priority).max(), victims.len());
            choices.take(MOST_CANDIDATES).min_by_key(cost).unwrap_or_default()
        })
    }

    /// As the scheduler does it: remove every pod of lower priority, and put back those that can be spared, the most
    /// important first. None if the resident does not fit even then.
    fn make_room(&mut self, resident: usize, node: usize) -> Option<Vec<Rc<Pod>>> {
        let priority = self.residents[resident].pod.priority;
        let mut lower: Vec<_> = self.by_node[node].iter().copied().collect();
        lower.retain(|other| self.residents[*other].pod.priority < priority);
        lower.order_by_key(|other| Reverse(self.residents[*other].pod.priority));
        lower.iter().for_each(|other| self.move_to(*other, None));
        if lower.is_empty() || !self.fits(resident, node) {
            return None;
        }
        let mut victims = Vec::new();
        for other in lower {
            self.move_to(other, Some(node));
            if !self.fits(resident, node) {
                self.move_to(other, None);
                victims.push(self.residents[other].pod.clone());
            }
        }
        Some(victims)
    }

    fn fits(&mut self, resident: usize, node: usize) -> bool {
        let filter = self.filter(resident);
        self.misfit(&filter, node).is_none()
    }
}
