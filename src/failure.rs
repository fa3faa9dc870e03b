//! Why a call failed: one of the documented return codes, and a message for the operator.

use noderoll_core::history::stored::{Unreadable, VERSION};
use noderoll_core::history::{Pause, Refusal};
use noderoll_core::text;

/// 3 to 9 stay unused: with password logins Ansible takes 5 and 6 for sshpass's own failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Fault = 1,
    Invalid = 2,
    Cluster = 10,
    NoSuchNode = 11,
    Blocked = 12,
    NotBack = 13,
    Unhealthy = 14,
    Unsafe = 15,
    Interrupted = 16,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), pause: None }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// The pause that is the cause. A roll takes that for an orderly end.
    pub pause: Option<Box<Pause>>,
}

pub type Outcome<T> = Result<T, Failure>;

pub fn invalid(message: impl Into<String>) -> Failure {
    Code::Invalid.because(message)
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let pause = if let Refusal::Paused { pause, .. } = &refusal { Some(pause.clone().into()) } else { None };
        Self { pause, ..Code::Unsafe.because(refusal.to_string()) }
    }
}

impl From<Unreadable> for Failure {
    fn from(unreadable: Unreadable) -> Self {
        let cause = match unreadable {
            Unreadable::Malformed(cause) => text::quote(&cause),
            Unreadable::Version(version) => {
                format!("they have format version {version}, and this release knows up to {VERSION}; upgrade noderoll")
            }
            Unreadable::Needs(features) => {
                format!("they use {}, which this release does not know; upgrade noderoll", text::few(features, 5))
            }
        };
        Code::Unsafe.because(format!(
            "The claims in ConfigMap kube-system/noderoll cannot be read: {cause}. If no roll is running, check that no node is out, and delete it."
        ))
    }
}
