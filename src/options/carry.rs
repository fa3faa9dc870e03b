//! `carry`: all that passes between the role and the module beside the user's options. It is private to the two.
//!
//! The role hands on unread what earlier calls returned, and adds the few facts that only the controller has.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use noderoll_core::claim::NeedReason;
use noderoll_core::licence::{Licence, Uptime};
use noderoll_core::model::{Machine, from_json};
use noderoll_core::run_progress::{EndedTurn, RunProgress};
use noderoll_core::steps::{Route, Seen, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::job::Job;
use crate::failure::{Outcome, invalid};
use crate::host::systemd::Start;
use crate::host::updates;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Carry {
    // From earlier calls.
    pub run: RunProgress,
    pub turn: TurnCarry,
    /// The turns that have ended since `run` was returned.
    pub ended: BTreeMap<String, EndedTurn>,
    /// What the plans of earlier rounds of `serial` have said.
    pub printed: BTreeSet<u32>,

    // From the controller, for any call.
    /// The runs that are known to have stopped. Their claims count as expired.
    pub ended_holders: Vec<String>,
    /// The call runs through Ansible's local connection.
    pub is_on_controller: bool,

    // For `inspected`.
    pub job: Option<Job>,
    /// The host has a `restart_command`, so it need not have a service.
    pub has_command: bool,
    /// Asks for the updates that `patch` would install.
    pub updates: Option<updates::Query>,

    // For `planned`.
    pub hosts: Vec<PlannedHost>,
    pub jobs: Vec<Job>,
    pub forks: usize,
    pub takes_snapshot: bool,

    // For `planned` and `closed`.
    /// The run is meant for the whole cluster, since nothing such as `--limit` narrows it.
    pub is_whole: bool,

    // For `planned` and `continued`.
    /// When the round or the batch began, in seconds since 1970.
    pub began: f64,

    // For `continued`.
    /// When the call was sent, on a clock of the controller that nobody can set.
    pub sent: f64,
    /// When the turn's last call was answered, on the same clock.
    pub answered: f64,
    /// Another server could do the API work.
    pub has_spare: bool,
    pub reboot_command: String,
    /// The turn has stopped, and the call is part of its rollback.
    pub rolls_back: bool,

    // For `closed`.
    pub stops: Vec<Stop>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlannedHost {
    /// In the inventory.
    pub name: String,
    pub node: String,
    /// Its place in `jobs`.
    pub job: usize,
    pub part: Part,
    /// None for a parked node whose host could not be asked.
    pub facts: Option<HostFacts>,
    /// Whether it has each reason that a ready-made playbook has judged. That outranks `facts`.
    pub surveyed: BTreeMap<NeedReason, bool>,
}

/// A host's part in the run.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    #[default]
    Now,
    /// A later round of `serial` brings it.
    Later,
    /// It is only known, such as a server that does the API work.
    None,
}

/// What `inspected` has found.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct HostFacts {
    pub server: bool,
    pub agentless: Value,
    pub static_pods: Value,
    pub machine: Machine,
    pub reasons: Vec<NeedReason>,
    /// Why the node might not return from a restart.
    pub obstacles: Vec<String>,
}

/// Why a run has stopped: at a node, or before any.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub node: Option<String>,
    pub reason: String,
    pub is_rolled_back: bool,
}

/// What one call of a turn leaves for the next.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TurnCarry {
    pub node: String,
    pub route: Route,
    pub seen: Seen,
    /// The call to make.
    pub step: Option<Step>,
    /// They are laid over the user's, such as `batch` and `restarted_at`.
    pub options: Map<String, Value>,
    /// Those of `nodes` that need no turn, so that the roll's record does not wait for them.
    pub passed_over: Vec<String>,
    /// In check mode, the nodes whose turns came earlier. A real run would have brought them back.
    pub rehearsed: Vec<String>,
    /// The words that open each progress line.
    pub label: Option<String>,
    pub ended_holders: Vec<String>,
    pub has_command: bool,
    /// The last reading of the node's clock, and the controller's clock when that had arrived.
    pub uptime: Uptime,
    pub uptime_arrived: Option<f64>,
    pub licence: Licence,
    pub late_restarts: u32,
    /// The restart that `started` is to wait for.
    pub start: Option<Start>,
    /// When the turn began, and when its restart was sent, on the controller's clock.
    pub began: f64,
    pub restart_sent: f64,
    pub cordon_kept: bool,
    pub pods_moved: usize,
    /// Whether the interruptions have been measured up to now.
    pub is_measured: bool,
    pub snapshot: Option<String>,

    // For a rollback.
    pub is_server: bool,
    /// An earlier run took the node out, and may have restarted it.
    pub resumes: bool,
    /// That run has put it back in service, so that only tasks are left.
    pub was_in_service: bool,
    /// What its kubelet ran before any run took it out.
    pub version_before: String,
    /// When the turn began, on the node's own clock.
    pub began_on_node: Timestamp,
}

impl PlannedHost {
    fn apply_survey(&mut self) {
        if let Some(HostFacts { reasons, .. }) = &mut self.facts {
            reasons.retain(|reason| !self.surveyed.contains_key(reason));
            reasons.extend(self.surveyed.iter().filter(|(_, has_it)| **has_it).map(|(reason, _)| *reason));
        }
    }
}

impl TurnCarry {
    fn begin_rollback(&mut self) {
        (self.step, self.late_restarts, self.start) = (Some(Step::RollbackBegun), 0, None);
        (self.seen.is_rolling_back, self.seen.needs_nothing) = (true, false);
        // The turn's own restart must not pass for that of the rollback.
        self.options.remove("restarted_at");
    }
}

impl Carry {
    /// Takes it out of the arguments, and lays over them the options that it holds.
    pub(super) fn take(given: &mut Map<String, Value>) -> Outcome<Self> {
        let mut carry: Self = match given.remove("carry").filter(|carry| !carry.is_null() && carry != "") {
            Some(carry) => from_json(&carry).map_err(|_| invalid("carry is for the role alone. Leave it out."))?,
            None => Self::default(),
        };
        if carry.rolls_back && !carry.turn.seen.is_rolling_back {
            carry.turn.begin_rollback();
        }
        carry.hosts.iter_mut().for_each(PlannedHost::apply_survey);
        given.extend(carry.turn.options.clone());
        if let Some(job) = &carry.job {
            given.extend(job.arguments()?);
        }
        carry.run.ended.append(&mut carry.ended);
        carry.turn.uptime_arrived.get_or_insert(carry.answered);
        if carry.has_mate_that_waited_in_vain() {
            // That mate's call has given back the nodes that it had reserved. One that is reserved anew, and has been
            // given back too without our knowing, would stay reserved for ever.
            given.insert("batch".into(), Value::Null);
        }
        Ok(carry)
    }

    fn has_mate_that_waited_in_vain(&self) -> bool {
        let batch = self.turn.options.get("batch").and_then(Value::as_array).into_iter().flatten();
        batch.filter_map(|mate| self.run.ended.get(mate.as_str()?)?.deferral.as_ref()).any(|it| it.is_for_work)
    }

    pub fn hosts_of_run(&self) -> impl Iterator<Item = &PlannedHost> {
        self.hosts.iter().filter(|host| host.part != Part::None)
    }
}
