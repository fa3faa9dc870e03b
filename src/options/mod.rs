//! The raw arguments become one validated value, once, before anything is touched. Every option is checked, and each
//! state is handed only its own.

mod carry;
mod connection;
mod drain;
mod gates;
mod health;
mod job;
mod of_role;
mod planned;
mod restart;
mod roll;
mod spec;
#[cfg(test)]
mod tests;
mod unused;
mod wanted;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use noderoll_core::claim::{NeedReason, RollId, Run, Wanted};
use noderoll_core::drain::DrainOptions;
use noderoll_core::model::Selector;
use noderoll_core::steps::{Route, Step};
use noderoll_core::text;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::carry::{Carry, HostFacts, Part, PlannedHost, TurnCarry};
pub use self::job::PREFIX;
pub use self::of_role::{CloseOptions, StepOptions};
pub use self::planned::PlanOptions;
pub use self::restart::{HostOptions, RestartOptions};
pub use self::roll::{DrainMode, RollOptions};
pub use self::spec::{OPTIONS, STATES, ZONE_LABEL};
use crate::ansible::{Args, Kind, MOST_ENTRIES, check_length};
use crate::failure::{Outcome, invalid};
use crate::host::updates;
use crate::kube::client::Connection;
use crate::kube::health::HealthOptions;

const LONGEST_NAME: usize = 253;
pub const UPDATES_NEED_PATCH: &str = "only_if has updates, which only the playbook noderoll.k8s.patch looks for.";

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum State {
    Healthy,
    #[serde(alias = "cordon")]
    Cordoned,
    #[serde(alias = "uncordon")]
    Uncordoned,
    #[serde(alias = "drain")]
    Drained,
    Prepared,
    Confirmed,
    Restarted,
    Proved,
    Restored,
    Finished,
    Rolled,
    Halted,
    Deferred,
    Released,
    Planned,
    Inspected,
    Snapshotted,
    Paused,
    Resumed,
    Parked,
    Unparked,
    Status,
    Continued,
    Closed,
}

/// A state with its own options.
pub enum Task {
    Healthy { health: HealthOptions },
    Cordoned { name: String, holder: String },
    Uncordoned { name: String, holder: String },
    Drained { name: String, holder: String, drain: DrainOptions, health: HealthOptions },
    Prepared { name: String, roll: RollOptions },
    Confirmed { name: String, roll: RollOptions, by_command: bool },
    Restarted { restart: RestartOptions },
    Proved { name: String, roll: RollOptions, restarted_at: Option<Timestamp> },
    Restored { name: String, roll: RollOptions, restarted_at: Option<Timestamp> },
    Finished { name: String, roll: RollOptions },
    Rolled { restart: RestartOptions, roll: RollOptions },
    Halted { name: Option<String>, run: Run, reason: Option<String> },
    Deferred { roll: RollOptions, reason: Option<String> },
    Released { name: Option<String>, run: Run, roll_id: Option<RollId> },
    Planned { name: Option<String>, options: PlanOptions, carry: Box<Carry> },
    Inspected { restart: RestartOptions, wanted: Wanted, route: Option<Route>, updates: Option<updates::Query> },
    Snapshotted { host: HostOptions },
    Paused { holder: String, reason: String },
    Resumed,
    Parked { name: String, holder: String, drain: DrainOptions, health: HealthOptions },
    Unparked { name: String },
    Status { run: Run },
    Continued(Box<StepOptions>),
    Closed(CloseOptions),
}

pub struct Options {
    pub task: Task,
    pub timeout: Option<Duration>,
    pub diagnostics_file: Option<PathBuf>,
    pub progress_file: Option<PathBuf>,
    pub progress_label: Option<String>,
    pub connection: Connection,
    /// About options that the state does not use.
    pub warnings: Vec<String>,
}

impl Options {
    pub fn parse(mut given: Map<String, Value>, check_mode: bool) -> Outcome<Self> {
        let carry = Carry::take(&mut given)?;
        let mut args = Args::parse(OPTIONS, "", given.clone())?;
        let state = (args.value("state").and_then(|state| serde_json::from_value(state).ok()))
            .ok_or_else(|| invalid(format!("state is required: one of {}.", STATES.join(", "))))?;
        let rules = if state == State::Continued { of_role::state_of(carry.turn.step)? } else { state };
        let (mut restart, roll, timeout) = read(&mut args, rules, &carry, check_mode)?;
        restart.host.has_command |= carry.has_command;
        Ok(Self {
            timeout,
            diagnostics_file: args.path("diagnostics_file"),
            progress_file: args.path("progress_file"),
            progress_label: carry.turn.label.clone(),
            connection: connection::read(&args)?,
            warnings: unused::warnings(state, &args, &roll),
            task: match state {
                State::Planned if !carry.hosts.is_empty() => {
                    let options = PlanOptions::of_the_role(&given, &carry, check_mode)?;
                    Task::Planned { name: None, options, carry: carry.into() }
                }
                State::Closed => Task::Closed(CloseOptions::read(&given, roll.run, carry)?),
                _ => task(state, &args, restart, roll, carry)?,
            },
        })
    }
}

/// Checks every option but those of the connection. The last of the three is the timeout.
fn read(
    args: &mut Args,
    state: State,
    carry: &Carry,
    check_mode: bool,
) -> Outcome<(RestartOptions, RollOptions, Option<Duration>)> {
    let drain = drain::read(args, state, check_mode)?;
    let timeout = Some(args.duration("timeout")).filter(|limit| !limit.is_zero());
    let restart = RestartOptions::read(args)?;
    let roll = RollOptions::read(args, state, drain, carry, check_mode)?;
    let plans_the_role = state == State::Planned && roll.run.follows_steps && args.value("tasks").is_some();
    check_together(state, &restart, &roll, timeout, plans_the_role)?;
    check_waits_before_restart(state, &roll, timeout, plans_the_role)?;
    Ok((restart, roll, timeout))
}

/// For one of the role's jobs.
fn read_roll(
    given: Map<String, Value>,
    state: State,
    carry: &Carry,
    check_mode: bool,
) -> Outcome<(RollOptions, Option<Duration>)> {
    let (_, roll, timeout) = read(&mut Args::parse(OPTIONS, "", given)?, state, carry, check_mode)?;
    Ok((roll, timeout))
}

fn task(state: State, args: &Args, mut restart: RestartOptions, roll: RollOptions, carry: Carry) -> Outcome<Task> {
    let restarted_at = restart::restarted_at(args)?;
    let (name, holder) = (restart.name.clone(), roll.run.holder.clone());
    let required = name.clone().ok_or_else(|| invalid("name is required for this state."));
    Ok(match state {
        State::Healthy => Task::Healthy { health: roll.health },
        State::Cordoned => Task::Cordoned { name: required?, holder },
        State::Uncordoned => Task::Uncordoned { name: required?, holder },
        State::Drained => Task::Drained { name: required?, holder, drain: roll.drain, health: roll.health },
        State::Prepared => Task::Prepared { name: required?, roll },
        State::Confirmed => Task::Confirmed { name: required?, roll, by_command: !restart.command.is_empty() },
        State::Restarted => Task::Restarted { restart },
        State::Proved => Task::Proved { name: required?, roll, restarted_at },
        State::Restored => Task::Restored { name: required?, roll, restarted_at },
        State::Finished => Task::Finished { name: required?, roll },
        State::Rolled => Task::Rolled { restart, roll },
        State::Halted => Task::Halted { name, run: roll.run, reason: args.text("reason") },
        State::Deferred => Task::Deferred { roll, reason: args.text("reason") },
        State::Released => Task::Released { name, run: roll.run, roll_id: roll.scope.roll_id },
        State::Planned => Task::Planned { name, options: PlanOptions::of_one_call(roll), carry: carry.into() },
        State::Inspected => {
            let route = carry.job.map(|job| job.route()).transpose()?;
            Task::Inspected { restart, wanted: roll.wanted, route, updates: carry.updates }
        }
        State::Snapshotted => Task::Snapshotted { host: restart.host },
        State::Paused => {
            let reason =
                args.text("reason").ok_or_else(|| invalid("paused needs a reason, for whoever finds the pause."))?;
            Task::Paused { holder, reason }
        }
        State::Resumed => Task::Resumed,
        State::Parked => Task::Parked { name: required?, holder, drain: roll.drain, health: roll.health },
        State::Unparked => Task::Unparked { name: required? },
        State::Status => Task::Status { run: Run { holder: String::new(), anonymous: false, ..roll.run } },
        State::Continued | State::Closed => {
            let step = carry.turn.step.unwrap_or(Step::Begun);
            // The other steps only read the host, and the role has seen to it that this can be done.
            restart.host.has_command |= carry.turn.has_command || step != Step::Restarted;
            restart.is_on_the_node = true;
            restart.gives_up_on_crashes = carry.turn.route.has_rollback();
            Task::Continued(Box::new(StepOptions { step, carry, restart, roll, restarted_at }))
        }
    })
}

fn check_together(
    state: State,
    restart: &RestartOptions,
    roll: &RollOptions,
    timeout: Option<Duration>,
    plans_the_role: bool,
) -> Outcome<()> {
    use State::{Deferred, Halted, Healthy, Planned, Prepared, Restarted, Restored, Rolled};
    let has_command = !restart.command.is_empty();
    let waits_for_reboots = roll.wanted.only_if.contains(&NeedReason::RebootRequired);
    // A playbook that reboots the node itself may say so with `drain: true` alone.
    let may_reboot =
        has_command || roll.scope.may_reboot() || (state == Prepared && roll.drain_mode == DrainMode::Always);
    let mistake = match state {
        Rolled if has_command && restart.name.is_none() => {
            "name is required with restart_command, which may act on any machine."
        }
        Restarted | Rolled if has_command && restart.host.service.is_some() => {
            "Give service or restart_command, not both."
        }
        Halted if roll.run.anonymous && restart.name.is_none() => {
            "halted needs holder or name, to tell whose claims are meant."
        }
        Deferred if roll.scope.nodes.is_empty() => "deferred needs nodes: all those of the roll.",
        Rolled if roll.skip_api && !roll.wanted.only_if.is_empty() => {
            "only_if needs the API, to tell whether a roll has stopped at the node. Remove it, or skip_checks: [api]."
        }
        Rolled if roll.wanted.only_if.contains(&NeedReason::Updates) => UPDATES_NEED_PATCH,
        Rolled if waits_for_reboots && !has_command => {
            "only_if has reboot_required, which a restart of the service never clears. Give a restart_command that reboots."
        }
        Planned | Prepared if waits_for_reboots && !may_reboot => {
            "only_if has reboot_required, which a restart of the service never clears. Set expect_reboot to true or auto (in the role, rke2_rolling_restart_method to reboot or auto)."
        }
        // The role plans with the options that its `restored` will have.
        _ if (matches!(state, Healthy | Restored | Rolled) || plans_the_role)
            && roll.health.wait
            && timeout.is_some_and(|limit| limit <= roll.health.stable_for) =>
        {
            "timeout must be longer than stable_for, or the call could never succeed."
        }
        _ => return Ok(()),
    };
    Err(invalid(mistake))
}

/// The delay and the gates' `stable_for` run side by side. `rolled` has `stable_for` once more, after the restart.
fn check_waits_before_restart(
    state: State,
    roll: &RollOptions,
    timeout: Option<Duration>,
    plans_the_role: bool,
) -> Outcome<()> {
    let rolls = (matches!(state, State::Prepared | State::Rolled) || plans_the_role) && !roll.skip_api;
    let health = &roll.health;
    let has_gates = (rolls || state == State::Drained) && health.gates_after_cordon().next().is_some();
    let waits = [
        has_gates.then_some((health.stable_for, "the stable_for of the gates with after_cordon")),
        rolls.then_some((roll.load_balancer_delay, "load_balancer_delay")),
    ];
    let Some((before, what)) = waits.into_iter().flatten().filter(|(wait, _)| !wait.is_zero()).max() else {
        return Ok(());
    };
    let settles = state == State::Rolled && !(roll.skip_health && health.gates.is_empty());
    let after = if settles { health.stable_for } else { Duration::ZERO };
    if timeout.is_none_or(|limit| limit > before + after) {
        return Ok(());
    }
    Err(invalid(format!(
        "timeout must be longer than {what}{} ({} s), or the call could never succeed.",
        if after.is_zero() { "" } else { " plus stable_for after the restart" },
        text::seconds(before + after)
    )))
}

/// `api` covers `quorum`, which asks the API too.
fn skips(args: &Args, check: &str) -> bool {
    args.list("skip_checks").iter().any(|skipped| skipped == check || (skipped == "api" && check == "quorum"))
}

/// None for `auto`, and if the option is not given.
fn auto_or_flag(args: &Args, option: &str) -> Outcome<Option<bool>> {
    flag_or(args, option, "auto")
}

/// As `auto_or_flag`, for an option that takes more `words`, which the caller has tried already.
fn flag_or(args: &Args, option: &str, words: &str) -> Outcome<Option<bool>> {
    let Some(given) = args.value(option) else { return Ok(None) };
    let word = args.text(option).unwrap_or_default().trim().to_lowercase();
    match Kind::Bool.coerce(word.as_str().into()).and_then(|value| value.as_bool()) {
        None if word != "auto" => Err(invalid(format!(
            "{option} must be {words}, true or false, but is {}.",
            text::clip(&given.to_string(), 60)
        ))),
        flag => Ok(flag),
    }
}

/// In lower case, as Kubernetes names are.
fn object_name(option: &str, name: &str) -> Outcome<String> {
    let fits = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    if name.len() > LONGEST_NAME
        || !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !name.chars().all(fits)
    {
        return Err(invalid(format!(
            "{option}: \"{}\" is not a Kubernetes name, which has only letters, digits, dashes and dots.",
            text::clip(name, 100)
        )));
    }
    Ok(name.to_lowercase())
}

/// In the order given, each once.
fn object_names(args: &Args, option: &str) -> Outcome<Vec<String>> {
    let mut names = args.list(option).iter().map(|name| object_name(option, name)).collect::<Outcome<Vec<_>>>()?;
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

fn selector(option: &str, text: &str) -> Outcome<Selector> {
    check_length(option, text.split(',').count(), MOST_ENTRIES)?;
    text.parse().map_err(|cause: String| {
        invalid(format!("{option} is not a label selector such as app=web,tier!=db: {}.", text::clip(&cause, 200)))
    })
}
