//! Decides whether a failed request is worth another try.

use std::time::{Duration, Instant};

use noderoll_core::backoff::backoff;
use noderoll_core::model::ApiError;

/// How long to keep trying a server that has never answered.
pub const FIRST_ANSWER: Duration = Duration::from_secs(15);
/// How long to retry authentication and permission errors. A restart can renew certificates, and empties the RBAC
/// cache.
const RECOVERY: Duration = Duration::from_secs(30);

pub struct RetryPolicy {
    opened: Instant,
    /// Whether the API server is known to exist. If so, a lack of answers is an outage to wait for, not a wrong
    /// address.
    established: bool,
    last_outage: Option<Instant>,
    refused_since: Option<Instant>,
    down: bool,
    recoveries: u32,
}

impl RetryPolicy {
    pub fn new(now: Instant) -> Self {
        Self { opened: now, established: false, last_outage: None, refused_since: None, down: false, recoveries: 0 }
    }

    pub fn expect_outage(&mut self, now: Instant) {
        self.established = true;
        self.last_outage = Some(now);
    }

    pub fn note(&mut self, error: Option<&ApiError>, now: Instant) {
        match error {
            Some(ApiError::NoAnswer(_)) => self.note_outage(now),
            Some(error) if is_auth_error(error) => drop(self.refused_since.get_or_insert(now)),
            Some(error) if matches!(error.code(), Some(502..=504)) => {
                self.established = true;
                self.note_outage(now);
            }
            _ => {
                self.established = true;
                self.refused_since = None;
                self.recoveries += u32::from(std::mem::take(&mut self.down));
            }
        }
    }

    fn note_outage(&mut self, now: Instant) {
        self.down = true;
        self.last_outage = Some(now);
        self.refused_since = None;
    }

    pub fn is_transient(&self, error: &ApiError, now: Instant) -> bool {
        let recent = |moment: Instant| now.duration_since(moment) < RECOVERY;
        match error {
            ApiError::NoAnswer(_) => self.first_answer_left(now).is_none_or(|left| !left.is_zero()),
            error if is_auth_error(error) => self.established && self.refused_since.is_none_or(recent),
            error => match error.code() {
                Some(403) => self.last_outage.is_some_and(recent),
                Some(408 | 429 | 500..) => true,
                _ => false,
            },
        }
    }

    /// None once the server has answered.
    pub fn first_answer_left(&self, now: Instant) -> Option<Duration> {
        (!self.established).then(|| (self.opened + FIRST_ANSWER).saturating_duration_since(now))
    }

    /// How many outages have ended.
    pub fn recoveries(&self) -> u32 {
        self.recoveries
    }
}

/// Whether the error is about credentials or certificates, so that reloading them might help.
pub fn is_auth_error(error: &ApiError) -> bool {
    matches!(error, ApiError::Tls(_) | ApiError::Credentials(_)) || error.code() == Some(401)
}

/// The backoff for a failed request. It has jitter, so that the watches of many runs do not all reconnect at once.
pub fn retry_pause(failures: u32) -> Duration {
    backoff(Duration::from_millis(200), failures, Duration::from_secs(4)).mul_f64(0.75 + fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(policy: &mut RetryPolicy, error: &ApiError, at: Instant) -> bool {
        policy.note(Some(error), at);
        policy.is_transient(error, at)
    }

    #[test]
    fn a_first_contact_is_impatient_and_an_outage_is_ridden_out() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (silence, tls) = (ApiError::NoAnswer(String::new()), ApiError::Tls(String::new()));
        let mut policy = RetryPolicy::new(start);
        assert!(!passes(&mut policy, &tls, at(0)));
        assert!(passes(&mut policy, &silence, at(14)));
        assert!(!passes(&mut policy, &silence, at(15)));

        policy.note(None, at(15));
        assert!(passes(&mut policy, &silence, at(900)));
        assert!(passes(&mut policy, &tls, at(901)));
        assert!(passes(&mut policy, &tls, at(930)));
        assert!(!passes(&mut policy, &tls, at(931)));
    }
}
