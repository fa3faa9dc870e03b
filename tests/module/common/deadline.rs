//! For tests whose expected end is the module's own deadline.

use super::{Module, Outcome, json};

/// Runs a call with a short timeout, until that falls during the wait whose message has `words`.
/// On a loaded machine it may fall earlier, so the call must bear repeating. Any other end is returned as it is.
#[track_caller]
pub fn timed_out(words: &str, call: impl Fn() -> Module) -> Outcome {
    let mut seconds = 2;
    loop {
        let outcome = call().with(json!({"timeout": seconds})).spawn().finish();
        if !outcome.msg().starts_with("Timed out") || outcome.msg().contains(words) || seconds >= 32 {
            return outcome.says("Timed out").says(words);
        }
        seconds *= 2;
    }
}
