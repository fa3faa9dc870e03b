//! How long a drain keeps up its holds, and what it does when waiting is of no more use. Pure: it is told the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::replacement_status::Stall;
use super::{Containers, Hold, HoldOutcome, HoldSeverity};
use crate::model::Pod;
use crate::text;

/// A pod that has just turned Ready gets traffic only once kube-proxy has synced, which it does once a second.
const ENDPOINTS_SYNC: Duration = Duration::from_secs(1);

/// A pod's UID, and the reason of a hold on it.
type Key = (Box<str>, String);

#[derive(Default)]
pub struct HoldTimeout {
    /// How much of the time with a pod held is added to the deadline. None under `keep_available: true`.
    limit: Option<Duration>,
    spent: Duration,
    /// The last look, if a pod was held then.
    holding_at: Option<Instant>,
    /// The limit of each hold's outlook, and since when it has had that.
    stuck: BTreeMap<Key, (Duration, Instant)>,
    given_up: BTreeSet<Key>,
    /// Each pod's latest hold, and when that was last found.
    latest: BTreeMap<Box<str>, (Hold, Instant)>,
    pub warnings: Vec<String>,
}

/// What follows when a hold has stalled for as long as its outlook allows.
fn after_stall(hold: &Hold, stall: Stall, containers: Containers, accepts_interruptions: bool) -> HoldOutcome {
    match (hold.severity, stall, containers) {
        (HoldSeverity::Nothing, ..) => HoldOutcome::Evict,
        (HoldSeverity::Interruption, Stall::NotCreated, _) if hold.has_lost_pods => HoldOutcome::EndTheDrain,
        (_, _, Containers::KeepRunning) => HoldOutcome::Stay,
        (HoldSeverity::MissedWebhook, ..) => HoldOutcome::Evict,
        // Only the node's return gives the new pod a place, and the node cannot return before it has gone.
        (HoldSeverity::Interruption, Stall::Unplaced, _) if accepts_interruptions => HoldOutcome::Evict,
        (HoldSeverity::Interruption, Stall::Broken | Stall::NotCreated, _) => HoldOutcome::EndTheDrain,
        (HoldSeverity::Interruption | HoldSeverity::Deadlock | HoldSeverity::Budget, ..) => HoldOutcome::KeepHolding,
    }
}

impl HoldTimeout {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Begins a look. Returns the time since the last one that is to be added to the deadline.
    pub fn spend(&mut self, now: Instant) -> Duration {
        let held = self.holding_at.take().map_or(Duration::ZERO, |at| now - at);
        let spent = held.min(self.limit.unwrap_or_default().saturating_sub(self.spent));
        self.spent += spent;
        spent
    }

    pub fn judge(&mut self, pod: &Pod, hold: &Hold, containers: Containers, now: Instant) -> HoldOutcome {
        let key = (pod.uid.clone(), hold.reason.clone());
        let stall = self.lasting_stall(&key, hold, now);
        let is_spent = self.limit.is_some_and(|limit| self.spent >= limit);
        let verdict = match stall {
            _ if self.given_up.contains(&key)
                && hold.replacement.stall.is_some_and(|(it, _)| it == Stall::Unplaced) =>
            {
                HoldOutcome::Evict
            }
            Some(stall) => after_stall(hold, stall, containers, self.limit.is_some()),
            // Time alone never justifies an interruption. It ends only the holds that merely put moves in order.
            None if is_spent && matches!(hold.severity, HoldSeverity::Nothing | HoldSeverity::MissedWebhook) => {
                after_stall(hold, Stall::OtherDrain, containers, true)
            }
            None => HoldOutcome::KeepHolding,
        };
        if verdict == HoldOutcome::Evict {
            self.latest.remove(&pod.uid);
            if hold.severity != HoldSeverity::Nothing && self.given_up.insert(key) {
                let state = text::sentence(&hold.replacement.state);
                self.warnings.push(format!("{} is evicted although {}: {state}", pod.id(), hold.reason));
            }
        }
        verdict
    }

    /// The hold's stall, once that has lasted for as long as it may.
    fn lasting_stall(&mut self, key: &Key, hold: &Hold, now: Instant) -> Option<Stall> {
        let earlier = self.stuck.remove(key);
        let (stall, limit) = hold.replacement.stall?;
        let since = earlier.filter(|(known, _)| *known == limit).map_or(now, |(_, since)| since);
        self.stuck.insert(key.clone(), (limit, since));
        (now >= since + limit).then_some(stall)
    }

    /// The hold that is in force on a pod, given the one that was `found` now.
    pub fn in_force(&mut self, uid: &str, found: Option<Hold>, now: Instant) -> Option<Hold> {
        self.latest.extend(found.map(|hold| (uid.into(), (hold, now))));
        let (hold, at) = self.latest.get(uid)?;
        let lasts = *at == now || (hold.ends_with_a_ready_pod && now < *at + ENDPOINTS_SYNC);
        self.holding_at = self.holding_at.or(lasts.then_some(now));
        lasts.then(|| hold.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::replacement_status::ReplacementStatus;
    use super::Containers::{KeepRunning, MustStop};
    use super::HoldOutcome::{EndTheDrain, Evict, KeepHolding, Stay};
    use super::*;
    use crate::findings::Obstacle;

    fn hold(severity: HoldSeverity, stall: Option<Stall>, has_lost_pods: bool) -> Hold {
        let replacement =
            ReplacementStatus { state: "state".into(), stall: stall.map(|stall| (stall, Duration::from_secs(3))) };
        let (obstacle, reason) = (Obstacle::LastReadyPod, "reason".into());
        Hold { obstacle, reason, replacement, severity, has_lost_pods, ends_with_a_ready_pod: false }
    }

    #[test]
    fn only_a_pod_that_needs_this_node_makes_a_floor_give_way() {
        for (severity, stall, has_lost_pods, keep_running, must_stop, without_interruptions) in [
            (HoldSeverity::Interruption, Stall::Unplaced, true, Stay, Evict, KeepHolding),
            (HoldSeverity::Interruption, Stall::Broken, false, Stay, EndTheDrain, EndTheDrain),
            (HoldSeverity::Interruption, Stall::NotCreated, false, Stay, EndTheDrain, EndTheDrain),
            (HoldSeverity::Interruption, Stall::NotCreated, true, EndTheDrain, EndTheDrain, EndTheDrain),
            (HoldSeverity::Budget, Stall::Unplaced, true, Stay, KeepHolding, KeepHolding),
            (HoldSeverity::MissedWebhook, Stall::NotCreated, true, Stay, Evict, Evict),
            (HoldSeverity::Nothing, Stall::OtherDrain, false, Evict, Evict, Evict),
        ] {
            let hold = hold(severity, Some(stall), has_lost_pods);
            let verdicts = [(KeepRunning, true), (MustStop, true), (MustStop, false)]
                .map(|(containers, accepts)| after_stall(&hold, stall, containers, accepts));
            assert_eq!(verdicts, [keep_running, must_stop, without_interruptions], "{severity:?} {stall:?}");
        }
    }

    /// The second in which a hold is given up, of looks a second apart, and the number of warnings.
    fn end_of(
        limit: Option<u64>,
        severity: HoldSeverity,
        stall: impl Fn(u64) -> Option<Stall>,
    ) -> (Option<u64>, usize) {
        let pod: Pod = serde_json::from_value(json!({"metadata": {"uid": "a"}})).unwrap();
        let (start, mut hold_timeout) = (Instant::now(), HoldTimeout::new(limit.map(Duration::from_secs)));
        let end = (0..100).find(|second| {
            let (now, hold) = (start + Duration::from_secs(*second), hold(severity, stall(*second), false));
            hold_timeout.spend(now);
            let found = (hold_timeout.judge(&pod, &hold, MustStop, now) == KeepHolding).then_some(hold);
            hold_timeout.in_force("a", found, now).is_none()
        });
        (end, hold_timeout.warnings.len())
    }

    #[test]
    fn a_hold_ends_by_its_stake_its_outlook_and_the_limit() {
        let (coming, stuck) = (|_| None, |_| Some(Stall::Unplaced));
        let stuck_but_once = |second| (second != 2).then_some(Stall::Unplaced);
        assert_eq!(end_of(Some(20), HoldSeverity::Interruption, coming), (None, 0));
        assert_eq!(end_of(Some(20), HoldSeverity::MissedWebhook, coming), (Some(20), 1));
        assert_eq!(end_of(Some(20), HoldSeverity::Interruption, stuck), (Some(3), 1));
        assert_eq!(end_of(Some(20), HoldSeverity::Interruption, stuck_but_once), (Some(6), 1));
        assert_eq!(end_of(None, HoldSeverity::Interruption, stuck), (None, 0));
        assert_eq!(end_of(None, HoldSeverity::Nothing, stuck), (Some(3), 0));
        assert_eq!(end_of(None, HoldSeverity::Nothing, coming), (None, 0));
        assert_eq!(end_of(Some(20), HoldSeverity::Deadlock, stuck), (None, 0));
    }
}
