//! The module's result. Each assertion shows all of it when it fails, and returns it for the next.

use std::fmt;
use std::ops::Deref;
use std::process::ExitStatus;

use super::{Value, items, text};

/// Index it as JSON: `outcome["evicted"]`.
pub struct Outcome {
    result: Value,
    /// What `progress_file` held at the end.
    pub progress: String,
}

impl Outcome {
    /// Asserts what must hold on every path.
    #[track_caller]
    pub(super) fn checked(status: ExitStatus, stdout: &str, stderr: &str, progress: String) -> Self {
        assert_eq!(stderr, "", "stderr must be empty; stdout: {stdout}");
        let result = match serde_json::from_str(stdout) {
            Ok(result @ Value::Object(_)) => result,
            other => panic!("stdout must be exactly one JSON object ({other:?}): {stdout}"),
        };
        let it = Self { result, progress };
        assert_eq!(status.code().map(i64::from), Some(it.rc()), "the exit status must equal rc: {it}");
        assert_eq!(it["failed"], it.rc() != 0, "failed must follow rc: {it}");
        assert!(it["changed"].is_boolean() && it["elapsed"].is_number(), "changed or elapsed is missing: {it}");
        assert!(it["step"].is_string() && it["timings"].is_object(), "step or timings is missing: {it}");
        assert!((1..2000).contains(&it.msg().chars().count()), "msg must be short, and not empty: {it}");
        for list in ["evicted", "ignored", "blockers", "unhealthy"] {
            let entries = it[list].as_array().unwrap_or_else(|| panic!("{list} is missing: {it}"));
            assert!(entries.windows(2).all(|pair| pair[0] != pair[1]), "{list} has a duplicate: {it}");
        }
        it
    }

    pub fn rc(&self) -> i64 {
        self["rc"].as_i64().unwrap_or_else(|| panic!("rc is missing: {self}"))
    }

    pub fn msg(&self) -> &str {
        text(&self["msg"])
    }

    /// One key of each entry of a list, such as the `reason` of each of the `blockers`.
    pub fn column(&self, list: &str, key: &str) -> Vec<&str> {
        items(&self[list]).iter().map(|entry| text(&entry[key])).collect()
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.code(0)
    }

    #[track_caller]
    pub fn code(self, rc: i64) -> Self {
        assert_eq!(self.rc(), rc, "rc of {self}");
        self
    }

    #[track_caller]
    pub fn changed(self, changed: bool) -> Self {
        self.has("changed", changed)
    }

    #[track_caller]
    pub fn has(self, key: &str, value: impl Into<Value>) -> Self {
        assert_eq!(self[key], value.into(), "{key} of {self}");
        self
    }

    /// `msg` holds the words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.msg().contains(words), "msg lacks {words:?}: {self}");
        self
    }

    /// One of the warnings holds the words.
    #[track_caller]
    pub fn warns(self, words: &str) -> Self {
        assert!(holds(&self["warnings"], words), "no warning has {words:?}: {self}");
        self
    }

    /// Some text in the result holds the words.
    #[track_caller]
    pub fn mentions(self, words: &str) -> Self {
        assert!(holds(&self, words), "the result lacks {words:?}: {self}");
        self
    }

    /// Neither the result nor the progress file holds the words.
    #[track_caller]
    pub fn never_mentions(self, words: &str) -> Self {
        assert!(!holds(&self, words) && !self.progress.contains(words), "the output has {words:?}: {self}");
        self
    }
}

fn holds(value: &Value, words: &str) -> bool {
    match value {
        Value::String(text) => text.contains(words),
        Value::Array(entries) => entries.iter().any(|entry| holds(entry, words)),
        Value::Object(entries) => entries.iter().any(|(key, entry)| key.contains(words) || holds(entry, words)),
        _ => false,
    }
}

impl Deref for Outcome {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.result
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}\n{}", self.result, self.progress)
    }
}
