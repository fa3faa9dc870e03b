//! What a pod's fate depends on beyond the pod itself: its Job, its workload, a surge, and room elsewhere.

use std::collections::HashMap;
use std::rc::Rc;

use super::Site;
use crate::findings::Reason;
use crate::model::Pod;
use crate::placement::NoPlace;

#[derive(Default)]
pub struct Surroundings {
    /// Such as `Deployment shop/web`.
    pub workload: String,
    /// For the user's consent. Empty where none could be needed.
    pub selector: String,
    /// The setting by which its Job would fail.
    pub last_try: Option<String>,
    pub is_only_replica: bool,
    /// How many pods the workloads under its budget want, if that is known.
    pub budget_size: Option<u32>,
    pub webhook: Option<LockedWebhook>,
    /// None where no surge is wanted, or of any use. The error says why it is not safe.
    pub surge: Option<Result<(), String>>,
    pub no_place: Option<NoPlace>,
    pub could_preempt: bool,
    /// The pods that its replacement would preempt.
    pub victims: Vec<Victim>,
    /// Set once the drain has found that it must stay after all.
    pub stays: Option<(Reason, String)>,
}

/// A webhook that needs the pod to admit the pod's own replacement.
pub struct LockedWebhook {
    pub words: String,
    pub is_conditional: bool,
}

pub struct Victim {
    pub pod: Rc<Pod>,
    pub workload: String,
    pub selector: String,
}

impl Victim {
    pub fn new(pod: Rc<Pod>, site: &Site<'_>) -> Self {
        Self { workload: site.cluster.owner_of(&pod).to_string(), selector: site.selector_for(&pod), pod }
    }
}

#[derive(Default)]
pub struct Survey {
    by_uid: HashMap<Box<str>, Surroundings>,
    /// For a pod that needs no survey, such as one that is terminating.
    nothing: Surroundings,
}

impl Survey {
    pub fn has(&self, pod: &Pod) -> bool {
        self.by_uid.contains_key(&pod.uid)
    }

    pub fn of(&self, pod: &Pod) -> &Surroundings {
        self.by_uid.get(&pod.uid).unwrap_or(&self.nothing)
    }

    pub fn of_mut(&mut self, pod: &Pod) -> &mut Surroundings {
        self.by_uid.entry(pod.uid.clone()).or_default()
    }
}
