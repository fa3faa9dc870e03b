//! What a call has found and done so far. It is always current, since a deadline or a signal may
//! end the call at any await.

mod findings;
mod message;

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::SetOnce;

pub use self::findings::{Blocker, Cause, Finding, Ignored, Obstacle};
use crate::cluster::model::Stamp;
use crate::failure::{Code, Failure, Outcome, invalid};
use crate::{file, text};

const DIAGNOSTICS_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Check,
    Drain,
    Restart,
    Prove,
    Settle,
}

pub struct Report {
    pub changed: bool,
    pub evicted: BTreeSet<String>,
    /// What the drain left where it is.
    pub passed_over: BTreeSet<Ignored>,
    /// What the latest verdict on health did not count.
    pub excused: Vec<Ignored>,
    pub blockers: Vec<Blocker>,
    pub unhealthy: Vec<Finding>,
    /// Whether the node was cordoned when the call began, and whether it is now.
    pub cordon: Option<(bool, bool)>,
    pub step: Step,
    /// The failure that the deadline would be now.
    pub waiting: Failure,
    warnings: Vec<String>,
    extra: Map<String, Value>,
    began: Instant,
    step_began: Instant,
    timings: BTreeMap<Step, Duration>,
}

pub struct Call {
    pub check_mode: bool,
    report: RefCell<Report>,
    progress: RefCell<Option<Progress>>,
    aborted: SetOnce<Failure>,
}

struct Progress {
    file: File,
    label: String,
}

impl Call {
    pub fn new(check_mode: bool) -> Self {
        let now = Instant::now();
        let report = Report {
            changed: false,
            evicted: BTreeSet::new(),
            passed_over: BTreeSet::new(),
            excused: Vec::new(),
            blockers: Vec::new(),
            unhealthy: Vec::new(),
            cordon: None,
            step: Step::Check,
            waiting: Code::Cluster.because("starting"),
            warnings: Vec::new(),
            extra: Map::new(),
            began: now,
            step_began: now,
            timings: BTreeMap::new(),
        };
        Self { check_mode, report: RefCell::new(report), progress: RefCell::new(None), aborted: SetOnce::new() }
    }

    pub fn write_progress_to(&self, path: &Path, label: Option<&str>) -> Outcome<()> {
        let file = file::open_output(path, OpenOptions::new().append(true))
            .map_err(|error| invalid(format!("progress_file {} cannot be written: {error}.", path.display())))?;
        let label = label.map(|label| format!("{label}, ")).unwrap_or_default();
        self.progress.replace(Some(Progress { file, label }));
        Ok(())
    }

    pub fn report(&self) -> RefMut<'_, Report> {
        self.report.borrow_mut()
    }

    pub fn begin(&self, step: Step) {
        let mut report = self.report();
        if report.step != step {
            report.close_step();
            report.step = step;
        }
    }

    /// Says what the call now waits for, and which code a deadline would give.
    pub fn waiting(&self, code: Code, activity: impl Into<String>) {
        let waiting = code.because(activity);
        let mut report = self.report();
        if waiting.message != report.waiting.message
            && let Some(Progress { file, label }) = self.progress.borrow_mut().as_mut()
        {
            let line = text::plain(&format!("{} {label}{}", Stamp::from(jiff::Timestamp::now()), waiting.message));
            // A full disk is no reason to abandon a node.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        report.waiting = waiting;
    }

    pub fn mark_changed(&self) {
        self.report().changed = true;
    }

    pub fn warn(&self, warning: impl AsRef<str>) {
        let warning = text::clip(warning.as_ref(), 2 * text::QUOTE_LIMIT);
        let mut report = self.report();
        if !report.warnings.contains(&warning) {
            report.warnings.push(warning);
        }
    }

    /// Adds a key to the result.
    pub fn set(&self, key: &str, value: impl Serialize) {
        self.report().extra.insert(key.into(), json!(value));
    }

    /// Ends the call from a background task.
    pub fn abort(&self, failure: Failure) {
        let _ = self.aborted.set(failure);
    }

    pub async fn aborted(&self) -> Failure {
        self.aborted.wait().await.clone()
    }
}

impl Report {
    fn close_step(&mut self) {
        let began = std::mem::replace(&mut self.step_began, Instant::now());
        *self.timings.entry(self.step).or_default() += began.elapsed();
    }

    /// The result for Ansible. `left` says how a failure leaves the node.
    pub fn result(&mut self, outcome: &Outcome<String>, left: &str, with_diff: bool) -> Value {
        self.close_step();
        self.blockers.sort_by(|a, b| a.order().cmp(&b.order()));
        self.blockers.dedup_by(|a, b| a.order() == b.order());
        self.unhealthy.sort_by(|a, b| a.order().cmp(&b.order()));
        let (rc, msg) = match outcome {
            Ok(message) => (0, message::success(message)),
            Err(failure) => {
                (failure.code as u8, message::failure(&failure.message, &self.blockers, &self.unhealthy, left))
            }
        };
        let mut result = json!({
            "changed": self.changed,
            "failed": rc != 0,
            "rc": rc,
            "msg": msg,
            "elapsed": text::seconds(self.began.elapsed()),
            "step": self.step,
            "timings": self.timings.iter().map(|(step, took)| (*step, text::seconds(*took))).collect::<BTreeMap<_, _>>(),
            "evicted": self.evicted,
            "ignored": self.passed_over.iter().chain(&self.excused).collect::<BTreeSet<_>>(),
            "blockers": self.blockers,
            "unhealthy": self.unhealthy,
            "warnings": self.warnings,
        });
        for (key, value) in &self.extra {
            result[key] = value.clone();
        }
        if let Some((before, after)) = self.cordon.filter(|_| with_diff) {
            result["diff"] = json!({
                "before": {"unschedulable": before, "pods": self.evicted},
                "after": {"unschedulable": after, "pods": []},
            });
        }
        result
    }

    /// The result again, with each finding's container states.
    pub fn write_diagnostics(&self, path: &Path, result: &Value) -> std::io::Result<()> {
        let mut diagnostics = result.clone();
        diagnostics["version"] = DIAGNOSTICS_VERSION.into();
        diagnostics["written_at"] = json!(Stamp::from(jiff::Timestamp::now()));
        for (index, finding) in self.unhealthy.iter().enumerate() {
            diagnostics["unhealthy"][index] = finding.in_full();
        }
        for (index, blocker) in self.blockers.iter().enumerate() {
            diagnostics["blockers"][index]["held_by"] =
                blocker.held_by.iter().map(|finding| finding.in_full()).collect();
        }
        text::make_plain(&mut diagnostics);
        let mut file = file::open_output(path, OpenOptions::new().write(true).truncate(true))?;
        file.write_all(format!("{diagnostics:#}\n").as_bytes())
    }
}
