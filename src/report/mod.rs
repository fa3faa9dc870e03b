//! The words and the JSON of a result, made from a state's outcome and from what the call had found when it ended.

pub mod consent_form;
mod fates;
pub mod forecast;
mod host;
mod left;
mod losses;
mod message;
mod plan;
mod plan_table;
pub mod role_words;
mod status;
mod stored;
mod success;
pub mod waits;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;
use noderoll_core::findings::{DrainReport, HealthReport, Loss};
use noderoll_core::gather::Gather;
use noderoll_core::health::InterruptionLog;
use noderoll_core::history::Pause;
use noderoll_core::model::Stamp;
use noderoll_core::order::Order;
use noderoll_core::text;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::fates::grouped;
pub use self::forecast::refusal;
pub use self::host::Host;
pub use self::left::{Advice, Aftermath, Left};
pub use self::plan::{Plan, PlanEntry};
pub use self::plan_table::PlanTable;
pub use self::status::Status;
pub use self::success::{Drained, Restored, Success};
use crate::failure::{Failure, Outcome};
use crate::file;
use crate::progress::Progress;

const DIAGNOSTICS_VERSION: u32 = 1;
/// What steers the role, and explains nothing.
const ROLE_KEYS: [&str; 5] = ["carry", "next", "rollback", "row", "schedule"];

#[derive(Default)]
pub struct Report {
    pub progress: Progress,
    pub drain: RefCell<DrainReport>,
    pub health: RefCell<HealthReport>,
    pub interruptions: Rc<RefCell<InterruptionLog>>,
    pub node: RefCell<NodeReport>,
    pub plan: RefCell<Option<Plan>>,
    /// Set once the call has something to say of a pause: it has looked for one, or has been refused for one.
    pub paused: RefCell<Option<Option<Pause>>>,
    /// More keys for the result, which only the role reads.
    pub for_the_role: RefCell<Value>,
}

/// What is known of the call's node. A key is in the result once it is known.
#[derive(Default, Serialize)]
pub struct NodeReport {
    #[serde(rename = "node")]
    pub name: Option<String>,
    pub service: Option<String>,
    pub already_done: Option<bool>,
    pub restart_needed: Option<bool>,
    /// What its claim is owed.
    pub owed: Option<Vec<String>>,
    pub cordon_kept: Option<bool>,
    /// Null in the result once a restart has begun whose moment is not known.
    #[serde(skip)]
    pub restarted_at: Option<Option<Timestamp>>,
    /// The seconds spent waiting for the new kubelet's first probes.
    pub held: Option<f64>,
    pub journal: Option<Vec<String>>,
    /// What this call has read on the node's host.
    pub static_pods: Option<Vec<String>>,
    /// When the licence for its restart ends.
    #[serde(skip)]
    pub send_by: Option<Instant>,
    #[serde(skip)]
    pub is_agentless: bool,
    /// Whether the node was cordoned when the call began, and whether it is now.
    #[serde(skip)]
    pub cordoned: Option<(bool, bool)>,
}

/// How Ansible called us.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub check: bool,
    pub diff: bool,
    /// Its tables tell of lost work, so that needs no warning.
    pub for_the_role: bool,
}

impl Report {
    /// The result of a call that could not start.
    pub fn refused(failure: Failure) -> Value {
        Self::default().result(&Err(failure), &Aftermath::default(), Mode::default())
    }

    pub fn result(&self, outcome: &Outcome<Success>, aftermath: &Aftermath, mode: Mode) -> Value {
        self.sort();
        let stored_msg = outcome.as_ref().err().map(|failure| self.stored_msg(failure, aftermath));
        let (drain, health, node) = (self.drain.borrow(), self.health.borrow(), self.node.borrow());
        let log = self.interruptions.borrow();
        // To remove a bare pod is all that `force` is for, so that is only listed.
        let work = drain.lost_work().filter(|lost| !matches!(lost.loss, Loss::Unmanaged) && !mode.for_the_role);
        work.for_each(|lost| self.progress.warn(losses::lost_work_warning(lost, mode.check)));
        let (rc, msg) = match outcome {
            Ok(success) if mode.check && self.progress.has_changed() => (0, success.rehearsal(self)),
            Ok(success) => {
                let interruptions = log.interruptions().and_then(losses::interruptions).unwrap_or_default();
                (0, message::success(&format!("{} {interruptions}", success.message(self))))
            }
            Err(Failure { code, message, .. }) => {
                (*code as u8, message::failure(message, &drain.blockers, &health.unhealthy, &aftermath.to_string()))
            }
        };
        let timings = self.progress.timings();
        let mut result = json!({
            "changed": self.progress.has_changed(),
            "failed": rc != 0,
            "rc": rc,
            "msg": msg,
            "elapsed": text::seconds(self.progress.elapsed()),
            "step": self.progress.activity(),
            "timings": timings.iter().map(|(step, took)| (*step, text::seconds(*took))).gather::<BTreeMap<_, _>>(),
            "evicted": drain.evicted,
            "lost_work": drain.lost_work().map(losses::lost_work).collect::<Vec<_>>(),
            "deleted_data": drain.deleted_data().collect::<Vec<_>>(),
            "started_again": drain.started_again().collect::<Vec<_>>(),
            "stayed": drain.stayed,
            "ignored": drain.passed_over.iter().chain(&health.excused).gather::<BTreeSet<_>>(),
            "blockers": drain.blockers,
            "unhealthy": health.unhealthy,
            "warnings": self.progress.warnings(),
        });
        add(&mut result, json!(*node), |value| !value.is_null());
        add(&mut result, self.plan.borrow().as_ref().map(Plan::keys).unwrap_or_default(), |_| true);
        add(&mut result, outcome.as_ref().map(Success::keys).unwrap_or_default(), |_| true);
        add(&mut result, self.for_the_role.take(), |_| true);
        if let Some(words) = outcome.as_ref().ok().and_then(|success| success.k8s_drain_result(self, mode.check)) {
            result["result"] = words.into();
        }
        add(&mut result, json!({"stored_msg": stored_msg}), |value| !value.is_null());
        if aftermath.is_deferrable {
            result["deferrable"] = true.into();
        }
        if let Some(interruptions) = log.interruptions() {
            result["interruptions"] = interruptions.into_iter().map(losses::interruption).collect();
        }
        let pause = match outcome {
            Err(failure) => failure.pause.clone().map(|pause| Some(*pause)).or(self
                .plan
                .borrow()
                .as_ref()
                .and(self.paused.borrow().clone())),
            Ok(_) => self.paused.borrow().clone(),
        };
        if let Some(pause) = pause {
            result["paused"] = json!(pause);
        }
        if let Some(restarted_at) = node.restarted_at {
            result["restarted_at"] = json!(restarted_at);
        }
        if let Some((before, after)) = node.cordoned.filter(|_| mode.diff) {
            result["diff"] = json!({
                "before": {"unschedulable": before, "pods": drain.evicted},
                "after": {"unschedulable": after, "pods": []},
            });
        }
        result
    }

    fn sort(&self) {
        let blockers = &mut self.drain.borrow_mut().blockers;
        blockers.order_by(|a, b| a.order().cmp(&b.order()));
        blockers.dedup_by(|a, b| a.order() == b.order() && a.consent == b.consent);
        self.health.borrow_mut().unhealthy.order_by(|a, b| a.order().cmp(&b.order()));
    }

    /// Writes the result again, with each finding's container states, and says in the result where, or why not.
    pub fn write_diagnostics(&self, path: &Path, result: &mut Value) {
        let mut diagnostics = result.clone();
        diagnostics
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| !ROLE_KEYS.contains(&key.as_str())));
        diagnostics["version"] = DIAGNOSTICS_VERSION.into();
        diagnostics["written_at"] = json!(Stamp::from(Timestamp::now()));
        for (index, finding) in self.health.borrow().unhealthy.iter().enumerate() {
            diagnostics["unhealthy"][index] = finding.in_full();
        }
        for (index, blocker) in self.drain.borrow().blockers.iter().enumerate() {
            diagnostics["blockers"][index]["held_by"] =
                blocker.held_by.iter().map(|finding| finding.in_full()).collect();
        }
        text::make_plain(&mut diagnostics);
        let file = file::open_output(path, OpenOptions::new().write(true).truncate(true));
        match file.and_then(|mut file| file.write_all(format!("{diagnostics:#}\n").as_bytes())) {
            Ok(()) => result["diagnostics_file"] = path.to_string_lossy().into(),
            Err(error) => {
                self.progress.warn(format!("diagnostics_file {} cannot be written: {error}.", path.display()));
                result["warnings"] = json!(self.progress.warnings());
            }
        }
    }
}

fn add(result: &mut Value, keys: Value, keep: fn(&Value) -> bool) {
    if let (Value::Object(result), Value::Object(keys)) = (result, keys) {
        result.extend(keys.into_iter().filter(|(_, value)| keep(value)));
    }
}
