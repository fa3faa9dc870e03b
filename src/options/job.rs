//! What one host's role variables ask for, and the mistakes in them that need no cluster to find.

use std::collections::BTreeMap;

use jiff::Timestamp;
use noderoll_core::gather::Gather;
use noderoll_core::model::Stamp;
use noderoll_core::run_progress::Deadline;
use noderoll_core::steps::{Method, Route, Step};
use noderoll_core::text;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::spec::TASKS;
use crate::ansible::{Kind, duration};
use crate::failure::{Outcome, invalid};

/// It opens the name of each of the role's variables.
pub const PREFIX: &str = "rke2_rolling_restart_";

const TASK_FILES: [(&str, Step); 5] = [
    ("before_drain_tasks", Step::BeforeDrainTasks),
    ("before_restart_tasks", Step::BeforeRestartTasks),
    ("verify_tasks", Step::VerifyTasks),
    ("after_restart_tasks", Step::AfterRestartTasks),
    ("rollback_tasks", Step::RollbackTasks),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The variables that are options of the module too.
    pub options: Map<String, Value>,
    method: String,
    /// The name of each task file, by when it runs.
    tasks: BTreeMap<String, String>,
    pub has_command: bool,
    has_service: bool,
    /// The end of `window`, and `finish_by` where that is a time. The controller has read them, since only that knows
    /// the user's time zone.
    ends: Vec<Deadline>,
    /// `finish_by` otherwise.
    finish_in: String,
}

impl Job {
    fn words(&self, option: &str) -> Vec<String> {
        let list = self.options.get(option).and_then(|given| Kind::List.coerce(given.clone()));
        list.and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default()
    }

    pub fn route(&self) -> Outcome<Route> {
        let method = match self.method.as_str() {
            "service" => Method::Service,
            "reboot" => Method::Reboot,
            "auto" => Method::Auto,
            other => {
                let given = text::clip(other, 60);
                return Err(invalid(format!(
                    "{PREFIX}method is '{given}'. Give service or reboot, or auto for whichever is needed."
                )));
            }
        };
        let tasks = TASK_FILES.iter().filter(|(name, _)| self.tasks.contains_key(*name)).map(|(_, step)| *step);
        let skips_api = self.words("skip_checks").iter().any(|check| check == "api");
        Ok(Route { method, tasks: tasks.collect(), skips_api, ..Route::default() })
    }

    /// The options that stand for the method and the task files.
    pub fn derived_options(&self) -> Outcome<Map<String, Value>> {
        let route = self.route()?;
        self.check(&route)?;
        let claimed =
            TASKS.iter().filter_map(|hook| Some((hook.name, json!(self.tasks.get(&format!("{}_tasks", hook.name))?))));
        let reboots = if route.method == Method::Auto { json!("auto") } else { json!(route.method == Method::Reboot) };
        Ok(Map::from_iter([("tasks".into(), claimed.collect()), ("expect_reboot".into(), reboots)]))
    }

    pub fn arguments(&self) -> Outcome<Map<String, Value>> {
        Ok(self.options.clone().into_iter().chain(self.derived_options()?).gather())
    }

    /// `began` is when the role started, in seconds since 1970.
    pub fn deadlines(&self, began: f64) -> Outcome<Vec<Deadline>> {
        Ok(self.ends.iter().cloned().chain(self.end_of_duration(began)?).collect())
    }

    fn end_of_duration(&self, began: f64) -> Outcome<Option<Deadline>> {
        if self.finish_in.is_empty() {
            return Ok(None);
        }
        let is_bare_number = self.finish_in.parse::<f64>().is_ok();
        let problem = match duration(&self.finish_in) {
            _ if is_bare_number => "a bare number is ambiguous, since YAML reads an unquoted 5:30 as 330",
            None => "that is neither a duration with its units nor a time",
            Some(time) => {
                let at = began + time.as_secs_f64();
                let shown = Stamp::from(Timestamp::from_second(at as i64).unwrap_or_default()).to_string();
                return Ok(Some(Deadline { at, shown, ..Deadline::default() }));
            }
        };
        Err(invalid(format!(
            "{PREFIX}finish_by is '{}': {problem}. Give a duration (4h), a time of day (\"05:30\", \"05:30 Europe/Berlin\") or a timestamp (2027-01-31T05:30:00Z).",
            text::clip(&self.finish_in, 60)
        )))
    }

    fn check(&self, route: &Route) -> Outcome<()> {
        let has_deadline = !self.deadlines(0.0)?.is_empty();
        let mistake = if route.method != Method::Reboot && self.has_service && self.has_command {
            format!("Give {PREFIX}service or {PREFIX}restart_command, not both.")
        } else if !route.skips_api {
            return Ok(());
        } else if route.method != Method::Service || self.has_command {
            "With skip_checks: [api], only a restart of the service can be proved, not a command or reboot.".into()
        } else if has_deadline {
            "With skip_checks: [api], no run can go on where another ended. Remove finish_by and window.".into()
        } else if route.has_rollback() {
            "With skip_checks: [api], no node can be put back in service by a rollback. Remove rollback_tasks, or use the playbook rke2_rolling_restart.".into()
        } else if self.words("only_if").iter().any(|reason| reason == "version") {
            "With skip_checks: [api], no node's version can be read. Remove version from only_if.".into()
        } else {
            return Ok(());
        };
        Err(invalid(mistake))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(changes: Value) -> Job {
        let mut given = json!({"method": "service"});
        given.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(given).unwrap()
    }

    #[test]
    fn a_duration_counts_from_the_start_of_the_role() {
        for (given, seconds) in [("4h", 14400.0), ("1H 30 Min", 5400.0), ("10 minutes", 600.0), ("1.5h", 5400.0)] {
            assert_eq!(job(json!({"finish_in": given})).deadlines(100.0).unwrap()[0].at, 100.0 + seconds);
        }
    }

    #[test]
    fn each_mistake_is_named() {
        let without_api = json!({"skip_checks": "quorum, api"});
        for (changes, words) in [
            (json!({"method": "Reboot"}), "Give service or reboot"),
            (json!({"has_service": true, "has_command": true}), "not both"),
            (json!({"options": without_api, "method": "auto"}), "only a restart of the service"),
            (json!({"options": without_api, "finish_in": "1h"}), "Remove finish_by"),
            (json!({"options": {"skip_checks": ["api"], "only_if": ["version"]}}), "Remove version"),
            (json!({"options": without_api, "tasks": {"rollback_tasks": "undo.yml"}}), "Remove rollback_tasks"),
            (json!({"finish_in": "330"}), "unquoted 5:30"),
            (json!({"finish_in": "5.3"}), "unquoted 5:30"),
            (json!({"finish_in": "1h30"}), "neither a duration"),
            (json!({"finish_in": "-1h"}), "neither a duration"),
            (json!({"finish_in": "5:3"}), "neither a duration"),
            (json!({"finish_in": "True"}), "neither a duration"),
            (json!({"finish_in": "2027-01-01"}), "neither a duration"),
            (json!({"finish_in": "99999999999999999999d"}), "neither a duration"),
        ] {
            let message = job(changes.clone()).arguments().unwrap_err().message;
            assert!(message.contains(words), "{changes}: {message}");
        }
    }
}
