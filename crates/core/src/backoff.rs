//! The one backoff: exponential, with a ceiling.

use std::time::Duration;

/// `first`, doubled for each earlier failure, up to `longest`.
pub fn backoff(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << failures.min(16)).min(longest)
}
