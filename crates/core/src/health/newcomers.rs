//! Tells the pods that are merely starting from those that stay unready.
//!
//! A CI system always has a few pods that are seconds old, so a wait for all of them would never end. But a young pod
//! may also be the latest try of a controller whose pods never work. So youth alone excuses nothing: pods like it must
//! have been seen to start well during this wait.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use super::{PodIndex, why_stuck};
use crate::model::{Pod, Stamp, uid_as_number};

/// A pod may take this much longer than twice the slowest start of its family, but never more than `LONGEST_START`.
const SLACK: Duration = Duration::from_secs(10);
const LONGEST_START: Duration = Duration::from_mins(2);
/// A good start outweighs one pod that never worked, such as a build that was cancelled, but not two in a row.
const CREDIT_OF_A_GOOD_START: u8 = 2;

/// Names for ever wider groups of pods that are alike. See `families_of`.
type Families = [String; 4];
/// How many of those go by the owner's name.
const NARROW_FAMILIES: usize = 2;

#[derive(Default)]
pub struct Newcomers {
    /// The UIDs of the pods that were there at the first look, or have worked since. None takes no pod for new.
    not_new: Option<HashSet<u128>>,
    /// The pods that have not worked yet, by UID.
    starting: HashMap<u128, Start>,
    /// A family has an entry once the start of one of its pods has ended.
    outcomes: HashMap<String, Outcomes>,
}

#[derive(Default)]
struct Outcomes {
    /// It is above 0 while the starts go well.
    credit: u8,
    slowest: Duration,
}

struct Start {
    families: Families,
    /// None for a pod that was there at the first look, which is never excused.
    appeared: Option<Stamp>,
}

impl Newcomers {
    /// `unready` are those of `pods` that do not work.
    pub fn at_first_look<'a>(pods: &PodIndex, unready: impl Iterator<Item = &'a Rc<Pod>>) -> Self {
        let start = |pod: &Rc<Pod>| Some((candidate(pod)?, Start { families: families_of(pod), appeared: None }));
        Self { not_new: Some(pods.uids()), starting: unready.filter_map(start).collect(), outcomes: HashMap::new() }
    }

    /// The pod works, or has succeeded. From now on it is judged like any other.
    pub fn note_working(&mut self, pod: &Pod, now: Stamp) {
        let (Some(uid), Some(not_new)) = (candidate(pod), &mut self.not_new) else { return };
        let (is_new, start) = (not_new.insert(uid), self.starting.remove(&uid));
        if !is_new && start.is_none() {
            return;
        }
        let took = start.and_then(|start| start.appeared).map_or(Duration::ZERO, |at| now.since(at));
        // An older pod may just have been repaired, which says nothing about strangers.
        let reach = if is_new { usize::MAX } else { NARROW_FAMILIES };
        for family in families_of(pod).into_iter().take(reach) {
            let outcomes = self.outcomes.entry(family).or_default();
            *outcomes = Outcomes { credit: CREDIT_OF_A_GOOD_START, slowest: outcomes.slowest.max(took) };
        }
    }

    /// Whether a live pod that does not work may be taken to be starting.
    pub fn is_starting(&mut self, pod: &Pod, now: Stamp) -> bool {
        let (Some(uid), Some(not_new)) = (candidate(pod), &self.not_new) else { return false };
        if not_new.contains(&uid) {
            return false;
        }
        let start =
            self.starting.entry(uid).or_insert_with(|| Start { families: families_of(pod), appeared: Some(now) });
        // The narrowest family of which anything is known decides, so that a healthy neighbour covers for nobody.
        let Some(family) = start.families.iter().find_map(|family| self.outcomes.get(family)) else { return false };
        let limit = (2 * family.slowest + SLACK).min(LONGEST_START);
        family.credit > 0 && start.appeared.is_some_and(|at| now.since(at) < limit) && why_stuck(pod).is_none()
    }

    /// Notes the pods that have gone or failed without ever having worked. `in_doubt` are all that are not quiet.
    pub fn note_losses(&mut self, in_doubt: &[&Rc<Pod>]) {
        let live: HashSet<_> = in_doubt.iter().filter(|pod| pod.is_live()).filter_map(|pod| candidate(pod)).collect();
        for (_, lost) in self.starting.extract_if(|uid, _| !live.contains(uid)) {
            for family in lost.families {
                let outcomes = self.outcomes.entry(family).or_default();
                outcomes.credit = outcomes.credit.saturating_sub(1);
            }
        }
    }
}

/// The pod's UID, if it is a bare pod, a Job's or an operator's. Any other stands for a replica that is missing.
fn candidate(pod: &Pod) -> Option<u128> {
    let is_replica = ["ReplicaSet", "StatefulSet", "ReplicationController"].iter().any(|it| pod.owned_by(it).is_some());
    if is_replica || pod.is_node_pod() { None } else { uid_as_number(&pod.uid) }
}

/// Its owner, the owners whose names differ only in their last part, its kind of owner in its namespace, and that kind
/// anywhere. Many CI systems make an owner, or even a namespace, for each pod.
fn families_of(pod: &Pod) -> Families {
    let kind = pod.controller.as_ref().map_or("Pod", |owner| &owner.kind);
    let (namespace, name) = (&pod.namespace, pod.owner_name());
    let stem = name.rsplit_once('-').map_or(name, |(stem, _)| stem);
    [
        format!("{kind} {namespace}/{name}"),
        format!("{kind} {namespace}/{stem}-*"),
        format!("{kind} {namespace}"),
        kind.into(),
    ]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::samples::{at, pod};
    use super::super::{PodHistory, PodVerdict};

    /// Each step is `NAME STATE...` or `wait SECONDS`. Those before `|` make the first look. Returns the pods that count.
    fn counted_after(story: &str) -> String {
        let (first_look, later) = story.split_once('|').unwrap();
        let steps = |text: &'_ str| {
            Vec::from_iter(text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from))
        };
        let mut pods = BTreeMap::from_iter(steps(first_look).iter().map(|step| pod(step)).map(|it| (it.id(), it)));
        let mut history = PodHistory::beginning_with(&pods.values().cloned().collect());
        let (mut now, mut counted) = (0, Vec::new());
        for step in steps(later) {
            match step.split_once(' ').unwrap() {
                ("wait", seconds) => now += seconds.parse::<i64>().unwrap(),
                (name, "gone") => drop(pods.remove(&pod(name).id())),
                _ => drop(pods.insert(pod(&step).id(), pod(&step))),
            }
            let counts = |pod: &&std::rc::Rc<_>| matches!(history.check(pod, at(now)), PodVerdict::Unhealthy(_));
            counted = pods.values().filter(counts).map(|pod| pod.name.to_string()).collect();
            history.note_losses(&Vec::from_iter(pods.values()));
        }
        counted.join(" ")
    }

    #[test]
    fn a_new_pod_is_excused_only_while_pods_like_it_start_well() {
        for (story, expected) in [
            ("ci-1 pending | ci-2 pending, ci-1 ready", ""),
            ("ci-1 pending | ci-1 succeeded, ci-2 unready", ""),
            ("| ci-1 pending Job/a-1, ci-1 unready Job/a-1, ci-2 pending Job/a-2", ""),
            ("| a ready Runner/a, b pending Runner/b", ""),
            ("| one/ci ready, two/ci pending", ""),
            // Nothing shows yet that such pods ever work.
            ("| ci-1 pending", "ci-1"),
            ("ci-1 ready | ci-2 pending", "ci-2"),
            ("web unready | web ready, ci-1 pending", "ci-1"),
            ("| ci-1 ready, db-1 pending Database/db", "db-1"),
            // It was there at the first look, is stuck, is slow, or has worked before.
            ("ci-1 pending | ci-2 ready", "ci-1"),
            ("ci-1 ready | ci-2 ready, ci-1 unready", "ci-1"),
            ("| ci-1 ready, ci-2 image-pull, ci-3 unschedulable, ci-4 crash-loop", "ci-2 ci-3 ci-4"),
            ("| ci-1 ready Job/a, ci-2 image-pull Job/a", "ci-2"),
            ("| ci-1 ready, ci-2 pending, wait 10", "ci-2"),
            ("| ci-1 pending, wait 20, ci-1 ready, ci-2 pending, wait 49", ""),
            ("| ci-1 pending, wait 20, ci-1 ready, ci-2 pending, wait 50", "ci-2"),
            ("| ci-1 pending, wait 100, ci-1 ready, ci-2 pending, wait 120", "ci-2"),
            ("| ci-1 pending, ci-1 ready, ci-2 ready, ci-1 unready", "ci-1"),
            // It stands for a replica, or belongs to its node.
            ("| a ready ReplicaSet/web, b pending ReplicaSet/web", "b"),
            ("| a ready DaemonSet/cni, b pending DaemonSet/cni", "b"),
            // Its controller keeps replacing pods that never work, whatever its neighbours do.
            ("a pending Db/x | a gone, b pending Db/x, c ready Db/y", "b"),
            ("bad-1 pending | bad-1 gone, ci-1 ready, bad-2 pending, ci-2 pending", "bad-2"),
            ("| ci-1 ready, ci-2 pending, ci-2 gone, ci-3 pending", ""),
            ("| ci-1 ready, ci-2 pending, ci-2 gone, ci-3 pending, ci-3 gone, ci-4 pending", "ci-4"),
            // Work whose containers have ended well is not Ready for a moment before it has succeeded.
            ("ci-1 ready once | ci-1 ending once", ""),
            ("ci-1 ready | ci-1 ending", "ci-1"),
        ] {
            assert_eq!(counted_after(story), expected, "{story}");
        }
    }
}
