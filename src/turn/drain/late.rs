//! Pods that arrive during the drain. They are evicted too, unless they would keep coming back.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::backoff::backoff;
use noderoll_core::drain::PodAction;
use noderoll_core::findings::{Blocker, Obstacle};
use noderoll_core::model::{Path, Pod};
use serde_json::Value;

use crate::failure::Outcome;
use crate::kube::client::Api;
use crate::progress::Progress;

/// How often the pods of one controller may come back to the node, beyond one for each that it had.
const MOST_RETURNS: usize = 3;
/// How long a scheduler can miss the cordon: after an API outage, its watch of the nodes backs off for up to a minute.
const SCHEDULER_LAG: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub enum Late {
    Usual,
    /// The usual rules apply after this pause, in which the scheduler can catch up.
    After(Duration),
    Instead(PodAction),
}

#[derive(Default)]
pub struct LatePods {
    first_return: Option<Instant>,
    pauses: u32,
    /// By pod UID.
    scheduled: HashMap<Box<str>, bool>,
}

impl LatePods {
    /// What to do with a pod that arrived after the cordon.
    pub async fn judge(
        &mut self,
        api: &Api,
        progress: &Progress,
        pod: &Rc<Pod>,
        taken: &HashMap<String, Rc<Pod>>,
        first: &BTreeSet<Box<str>>,
    ) -> Outcome<Late> {
        let stays = |reason, why: &str| {
            progress.warn(format!("{} came to {} after the cordon and stays there: {why}.", pod.id(), pod.node));
            Ok(Late::Instead(PodAction::PassOver(reason)))
        };
        if pod.tolerates_cordon() {
            return stays("ToleratesCordon", "it tolerates the cordon, so it would only come back");
        }
        let has_same_name = taken.get(&pod.id()).is_some_and(|earlier| earlier.uid != pod.uid);
        if !has_same_name && !keeps_returning(pod, taken, first) {
            return Ok(Late::Usual);
        }
        let may_lag = self.first_return.get_or_insert_with(Instant::now).elapsed() < SCHEDULER_LAG;
        if may_lag && self.was_scheduled(api, pod).await? {
            self.pauses += 1;
            return Ok(Late::After(backoff(FIRST_PAUSE, self.pauses - 1, LONGEST_PAUSE)));
        }
        if has_same_name {
            return stays("Replacement", "it has replaced a pod of the same name");
        }
        let (detail, hint) = if self.pauses > 0 && !may_lag {
            (
                "its scheduler keeps putting pods on this node, past the cordon",
                "Check that the scheduler reaches the API server and respects cordons, or leave it out with pod_selector.",
            )
        } else {
            (
                "its controller keeps starting pods on this node, past the cordon",
                "Take nodeName out of its template, or leave it out with pod_selector.",
            )
        };
        Ok(Late::Instead(PodAction::Blocked(vec![Blocker::pod(pod, Obstacle::KeepsReturning, detail, hint)])))
    }

    /// Whether a scheduler chose the node. A binding leaves no managed field, unlike a `nodeName` from a template.
    async fn was_scheduled(&mut self, api: &Api, pod: &Pod) -> Outcome<bool> {
        if let Some(known) = self.scheduled.get(&pod.uid) {
            return Ok(*known);
        }
        let found = api.list::<Value>(&Path::pods(&pod.namespace).only(&pod.name)).await?;
        let mut managers = found.iter().filter_map(|it| it["metadata"]["managedFields"].as_array()).flatten();
        let scheduled = managers.all(|manager| manager["fieldsV1"]["f:spec"]["f:nodeName"].is_null());
        self.scheduled.insert(pod.uid.clone(), scheduled);
        Ok(scheduled)
    }
}

fn keeps_returning(pod: &Pod, taken: &HashMap<String, Rc<Pod>>, first: &BTreeSet<Box<str>>) -> bool {
    let Some(owner) = &pod.controller else { return false };
    let siblings =
        taken.values().filter(|sibling| sibling.controller.as_ref().is_some_and(|other| other.uid == owner.uid));
    let (original, late): (Vec<_>, Vec<_>) = siblings.partition(|sibling| first.contains(&sibling.uid));
    late.len() >= original.len() + MOST_RETURNS
}
