//! The options of the two states that only the role calls.

use jiff::Timestamp;
use noderoll_core::claim::{Run, Scope};
use noderoll_core::run_progress::RunProgress;
use noderoll_core::steps::Step;
use serde_json::{Map, Value, json};

use super::carry::{Carry, Stop};
use super::{RestartOptions, RollOptions, State, read_roll};
use crate::failure::{Outcome, invalid};

/// For `continued`.
pub struct StepOptions {
    pub step: Step,
    pub carry: Carry,
    pub restart: RestartOptions,
    pub roll: RollOptions,
    pub restarted_at: Option<Timestamp>,
}

/// For `closed`.
pub struct CloseOptions {
    pub run: Run,
    pub stops: Vec<Stop>,
    pub progress: RunProgress,
    /// One for each id, with the nodes that the run leaves for the next or has passed over.
    pub scopes: Vec<Scope>,
    pub is_whole: bool,
}

/// The state whose rules the options of this step follow.
pub(super) fn state_of(step: Option<Step>) -> Outcome<State> {
    Ok(match step.ok_or_else(|| invalid("state: continued is for the role alone, which gives its carry."))? {
        Step::Prepared => State::Prepared,
        Step::Confirmed => State::Confirmed,
        Step::Proved => State::Proved,
        Step::Restored | Step::Withdrawn | Step::RolledBack => State::Restored,
        Step::Finished => State::Finished,
        _ => State::Continued,
    })
}

impl CloseOptions {
    pub(super) fn read(given: &Map<String, Value>, run: Run, mut carry: Carry) -> Outcome<Self> {
        carry.run.defer_the_rest();
        let (passed_over, mut scopes) = (carry.run.all_passed_over(), Vec::new());
        for (job, left) in carry.run.left_by_id() {
            let mut arguments = given.clone();
            arguments.extend(carry.run.jobs[job].as_object().cloned().unwrap_or_default());
            arguments.insert("nodes".into(), passed_over.keys().chain(&left).map(|node| json!(node)).collect());
            let scope = read_roll(arguments, State::Closed, &carry, false)?.0.scope;
            scopes.push(Scope { passed_over: passed_over.keys().cloned().collect(), ..scope });
        }
        Ok(Self { run, stops: carry.stops, progress: carry.run, scopes, is_whole: carry.is_whole })
    }
}
