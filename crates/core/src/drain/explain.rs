//! The words for a pod's fate: why it stays, why it stops a turn, and what its eviction costs.

use std::rc::Rc;

use super::{Consent, DEADLOCK_HINT, Goal, Rules};
use crate::findings::{Blocker, ConsentRequest, Costs, Loss, LostWork, Obstacle, PodNote, Reason};
use crate::model::{Budget, Pod};
use crate::text;

impl Rules<'_> {
    pub fn note(&self, pod: &Pod, reason: Option<Reason>, detail: &str) -> PodNote {
        PodNote { reason, detail: detail.into(), ..PodNote::new(pod, &self.around(pod).workload) }
    }

    /// For work that the turn waits for.
    pub fn note_of_wait(&self, pod: &Pod) -> PodNote {
        let consent = ConsentRequest { option: "force", selector: self.around(pod).selector.clone() };
        PodNote { consent: Some(consent), ..self.note(pod, None, &self.explain(pod, Reason::Work)) }
    }

    /// A clause about the pod.
    pub fn explain(&self, pod: &Pod, reason: Reason) -> String {
        let (around, budgets) = (self.around(pod), self.budgets_of(pod));
        match reason {
            Reason::EmptyDirData => {
                let volumes = text::few(self.volumes_at_risk(pod, &self.options.delete_emptydir_data), 3);
                let kind =
                    if pod.empty_dirs.iter().all(|it| it.is_ephemeral) { "ephemeral volume" } else { "emptyDir" };
                format!("the data in its {kind} ({volumes}) would be lost")
            }
            Reason::Unmanaged if pod.is_daemon() => "its DaemonSet is gone, so nothing would replace it".into(),
            Reason::Unmanaged => "no controller would replace it".into(),
            Reason::Work => self.loss(pod).as_ref().map(Loss::cause).unwrap_or_default(),
            Reason::Job => "its Job would start again from the beginning".into(),
            Reason::OnlyReplica => match &around.surge {
                Some(Err(why)) => format!("it is the only replica, and it cannot be surged: {why}"),
                _ => "it is the only replica".into(),
            },
            Reason::NoPlace => {
                let why = around.no_place.as_ref().map(|why| format!(" ({}: {})", why.reason, why.detail));
                format!("no other node can take it{}", why.unwrap_or_default())
            }
            Reason::Preempts => {
                let victims = text::few(around.victims.iter().map(|victim| victim.pod.id()), 3);
                format!("no other node has room for it, so it would preempt {victims}")
            }
            Reason::Budget => match &budgets[..] {
                [budget] => format!("budget {} can never open ({})", budget.id(), budget.numbers()),
                _ => overlap_words(&budgets),
            },
            Reason::Webhook => around.webhook.as_ref().map(|it| it.words.clone()).unwrap_or_default(),
            Reason::NotDrained => "its node is not drained".into(),
            Reason::Floor => "its workload cannot spare it".into(),
        }
    }

    pub fn blockers(&self, pod: &Rc<Pod>, reason: Reason) -> Vec<Blocker> {
        let (around, detail, budgets) = (self.around(pod), self.explain(pod, reason), self.budgets_of(pod));
        let blocker = |obstacle, detail: &str, hint: &str| Blocker {
            workload: Some(around.workload.clone()),
            ..Blocker::pod(pod, obstacle, detail, hint)
        };
        let until_consent = |obstacle, option, selector: &str| {
            let request = ConsentRequest { option, selector: selector.into() };
            let hint = format!("To accept that, set {request}.");
            Blocker { consent: Some(request), ..blocker(obstacle, &detail, &hint) }
        };
        let no_surge = || match &around.surge {
            Some(Err(why)) => format!("{detail}, and it cannot be surged: {why}"),
            _ if reason == Reason::Webhook => {
                format!("{detail}, and it cannot be surged: it is not the ready pod of a Deployment with one replica")
            }
            _ => detail.clone(),
        };
        vec![match reason {
            Reason::EmptyDirData if self.goal == Goal::Drained => {
                blocker(Obstacle::EmptyDirData, &detail, "Set delete_emptydir_data: true to accept that.")
            }
            Reason::Unmanaged if self.goal == Goal::Drained => {
                blocker(Obstacle::UnmanagedPod, &detail, "Delete it, or set force: true.")
            }
            Reason::EmptyDirData => until_consent(Obstacle::EmptyDirData, "delete_emptydir_data", &around.selector),
            Reason::Unmanaged => until_consent(Obstacle::UnmanagedPod, "force", &around.selector),
            Reason::Webhook => blocker(Obstacle::WebhookDeadlock, &no_surge(), DEADLOCK_HINT),
            Reason::Budget if budgets.len() > 1 => blocker(Obstacle::MultipleBudgets, &detail, OVERLAP_HINT),
            Reason::Budget => {
                let hint = "Add a replica or relax the budget, or accept the outage with disable_eviction: true.";
                blocker(Obstacle::BudgetNeverOpens, &no_surge(), hint)
            }
            // `fate` stops for no other reason than a preemption that would lose something.
            _ => {
                let losses = around.victims.iter().flat_map(|victim| {
                    let options = self.consents_needed_for(victim).into_iter();
                    options.map(|option| {
                        let lost = if option == "force" { "work" } else { "emptyDir's data" };
                        let detail = format!("{detail}, and the {lost} of {} would be lost", victim.pod.id());
                        Blocker { detail, ..until_consent(Obstacle::Preempts, option, &victim.selector) }
                    })
                });
                return losses.collect();
            }
        }]
    }

    /// Adds what is lost, or must start again, when the pod leaves.
    pub fn add_costs(&self, pod: &Rc<Pod>, workload: &str, costs: &mut Costs) {
        if !pod.is_live() {
            return;
        }
        let (note, is_turn) = (PodNote::new(pod, workload), self.goal != Goal::Drained);
        let volumes = self.volumes_at_risk(pod, &Consent::Scratch);
        if !volumes.is_empty() {
            costs.deleted_data.push(PodNote { volumes, ..note.clone() });
        }
        let loss = match self.loss(pod) {
            Some(Loss::NotRetried) if !is_turn => None,
            None if is_turn && pod.controller.is_none() => Some(Loss::Unmanaged),
            loss => loss,
        };
        match loss {
            Some(loss) => costs.lost_work.push(LostWork { pod: pod.clone(), note, loss, by_reboot: false }),
            None if is_turn && pod.owned_by("Job").is_some() => {
                costs.started_again.push(PodNote { detail: "its Job has tries left, and starts anew".into(), ..note });
            }
            None => {}
        }
    }
}

const OVERLAP_HINT: &str = "Delete a budget, or narrow its selector.";

fn overlap_words(budgets: &[Rc<Budget>]) -> String {
    let mut names: Vec<_> = budgets.iter().map(|budget| budget.id()).collect();
    names.sort();
    let named = if names.len() > 1 { format!(" ({})", text::few(&names, 5)) } else { String::new() };
    format!("more than one budget covers it{named}, and Kubernetes never evicts such a pod")
}

/// For a pod whose eviction the server has refused for that reason.
pub fn overlap(pod: &Rc<Pod>, budgets: &[Rc<Budget>]) -> Blocker {
    Blocker::pod(pod, Obstacle::MultipleBudgets, overlap_words(budgets), OVERLAP_HINT)
}
