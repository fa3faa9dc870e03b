//! Sends a drain's evictions when their turn comes, and notes the answers.

use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::backoff::backoff;
use noderoll_core::drain::{EvictionRefusal, pace};
use noderoll_core::findings::Obstacle;
use noderoll_core::model::{ApiError, Pod};
use noderoll_core::order::Order;
use tokio::task::JoinSet;

use super::evict;
use super::run::{Answer, Drain, Permission};
use crate::failure::Outcome;

/// Caps the evictions in flight, so that none queues for a connection after its claim was checked.
const MOST_PERMITTED_AT_ONCE: usize = 14;

/// If a `Permission` takes longer, as behind a closed gate, the pods are judged again before any is asked.
const JUDGEMENT_LASTS: Duration = Duration::from_secs(2);

impl Drain<'_> {
    /// Each eviction is a task of its own, so that it goes on while this loop waits for a lookup.
    pub async fn ask(
        &mut self,
        answers: &mut JoinSet<Answer>,
        outage_ended: bool,
        permission: Option<Permission<'_>>,
    ) -> Outcome<()> {
        let (wave, now) = (self.current_wave(), Instant::now());
        let mut candidates: Vec<_> = self.leaving.values_mut().filter(|leaving| leaving.wave == wave).collect();
        candidates.order_by_key(|leaving| leaving.asked);
        let room = permission.map_or(usize::MAX, |_| MOST_PERMITTED_AT_ONCE.saturating_sub(answers.len()));
        let mut due = Vec::new();
        for leaving in candidates {
            if outage_ended && matches!(leaving.refusal, Some(EvictionRefusal::Failed(ApiError::NoAnswer(_)))) {
                leaving.due = now;
            }
            if due.len() < room && self.pace.take_turn(leaving, now) {
                due.push((leaving.pod.clone(), leaving.tries - 1));
            }
        }
        if let Some(permission) = permission.filter(|_| !due.is_empty()) {
            permission().await?;
            if now.elapsed() > backoff(JUDGEMENT_LASTS, self.late_permissions, Duration::MAX) {
                self.late_permissions += 1;
                self.take_back(&due, now);
                return Ok(());
            }
            self.late_permissions = 0;
        }
        for (pod, earlier_tries) in due {
            let (api, request) = (self.api.clone(), evict::request(&pod, self.options, false));
            answers.spawn_local(async move {
                Answer { pod, sent: now, result: api.send_once(&request, earlier_tries).await.map(drop) }
            });
        }
        Ok(())
    }

    /// For evictions that got their turn, and were not sent.
    fn take_back(&mut self, due: &[(Rc<Pod>, u32)], since: Instant) {
        self.pace.end_turn(since);
        for (pod, earlier_tries) in due {
            if let Some(leaving) = self.leaving.get_mut(&pod.uid) {
                (leaving.in_flight, leaving.tries) = (false, *earlier_tries);
            }
        }
    }

    pub fn note_answer(&mut self, Answer { pod, sent, result }: Answer) -> Outcome<()> {
        self.pace.end_turn(sent);
        match &result {
            Ok(()) => self.count_as_evicted(&pod),
            Err(error) => self.fail_if_final(error)?,
        }
        if let Some(leaving) = self.leaving.get_mut(&pod.uid) {
            leaving.in_flight = false;
            match result {
                Ok(()) => (leaving.accepted, leaving.refusal) = (true, None),
                Err(error) => pace::refused(leaving, error, Instant::now()),
            }
        }
        Ok(())
    }

    pub fn count_as_evicted(&self, pod: &Pod) {
        self.report.borrow_mut().evicted.insert(pod.id());
        self.progress.changed_if(!pod.is_terminating() || self.options.grace_period.is_some());
    }

    fn fail_if_final(&self, error: &ApiError) -> Outcome<()> {
        match EvictionRefusal::from(error.clone()) {
            EvictionRefusal::Failed(error) if !self.api.is_transient(&error) => {
                self.report.borrow_mut().blockers.retain(|blocker| blocker.reason != Obstacle::EvictionFailed);
                Err(error.into())
            }
            _ => Ok(()),
        }
    }
}
