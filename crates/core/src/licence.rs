//! The right to restart a node, in a form that its host can check with no credentials and no trust in any other clock.
//!
//! A call on the host reads how long that has been up. The controller counts the time from that answer until it sends
//! the last check, and the last check adds its own. So it knows the *least* that the host's uptime can be, and gives
//! the licence an end on that clock. Whatever ssh delays on the way only makes the licence end sooner.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A reading of a host's clock. It counts from the boot, so that nobody can set it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Uptime {
    pub boot_id: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Licence {
    /// The host performs each one once.
    pub id: String,
    /// None under `skip_checks: [api]`, where there is no check that could grow old.
    pub until: Option<Uptime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Restart,
    /// This is a second delivery of the call.
    AlreadySent,
    Late,
}

impl Uptime {
    /// After a reboot in between, it is the least that can have passed.
    pub fn since(&self, earlier: &Self) -> Duration {
        let before = if self.boot_id == earlier.boot_id { earlier.seconds } else { 0.0 };
        Duration::try_from_secs_f64(self.seconds - before).unwrap_or_default()
    }
}

impl Licence {
    /// `was_sent` is whether the host has a record of this licence.
    pub fn judge(&self, now: &Uptime, was_sent: bool) -> Permission {
        let has_ended = |until: &Uptime| until.boot_id != now.boot_id || now.seconds >= until.seconds;
        if was_sent {
            Permission::AlreadySent
        } else if self.until.as_ref().is_some_and(has_ended) {
            Permission::Late
        } else {
            Permission::Restart
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_counted_on_the_hosts_clock_and_at_least_from_its_boot() {
        let at = |boot_id: &str, seconds| Uptime { boot_id: boot_id.into(), seconds };
        for (now, seconds) in [(at("a", 104.0), 4), (at("a", 99.0), 0), (at("rebooted", 30.0), 30)] {
            assert_eq!(now.since(&at("a", 100.0)), Duration::from_secs(seconds), "{now:?}");
        }
    }

    #[test]
    fn a_licence_is_good_once_until_its_end_in_the_same_boot() {
        let at = |boot_id: &str, seconds| Uptime { boot_id: boot_id.into(), seconds };
        for (until, now, was_sent, verdict) in [
            (Some(at("a", 104.0)), at("a", 103.9), false, Permission::Restart),
            (Some(at("a", 104.0)), at("a", 104.0), false, Permission::Late),
            (Some(at("a", 104.0)), at("rebooted", 3.0), false, Permission::Late),
            (Some(at("a", 104.0)), at("a", 101.0), true, Permission::AlreadySent),
            (Some(at("a", 104.0)), at("rebooted", 3.0), true, Permission::AlreadySent),
            (None, at("a", 9999.0), false, Permission::Restart),
            (None, at("a", 9999.0), true, Permission::AlreadySent),
        ] {
            assert_eq!(Licence { id: String::new(), until }.judge(&now, was_sent), verdict, "{now:?}");
        }
    }
}
