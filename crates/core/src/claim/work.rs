//! What is asked of a node besides a restart: a reboot, a version, and the user's tasks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const BEFORE_RESTART: &str = "before_restart";
pub const VERIFY: &str = "verify";
pub const AFTER_RESTART: &str = "after_restart";

#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct RequiredSteps {
    pub reboot: bool,
    /// `expect_version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The name of each task file, by when it runs. Keys are text, so that a later release's hook stays owed.
    pub tasks: BTreeMap<String, String>,
}

/// One item of `RequiredSteps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PendingStep {
    Reboot,
    Version(String),
    Tasks { hook: String, file: String },
}

impl PendingStep {
    /// Its word in the option `waive` and in the result's `owed`.
    pub fn name(&self) -> String {
        match self {
            Self::Reboot => "reboot".into(),
            Self::Version(_) => "version".into(),
            Self::Tasks { hook, .. } => format!("{hook}_tasks"),
        }
    }
}

impl RequiredSteps {
    pub fn items(&self) -> Vec<PendingStep> {
        let tasks = self.tasks.iter().map(|(hook, file)| PendingStep::Tasks { hook: hook.clone(), file: file.clone() });
        self.reboot
            .then_some(PendingStep::Reboot)
            .into_iter()
            .chain(self.version.clone().map(PendingStep::Version))
            .chain(tasks)
            .collect()
    }

    /// The items that `offered` would leave undone, unless they are waived. Another version corrects the one owed.
    pub fn beyond(&self, offered: &Self, waived: &[String]) -> Vec<PendingStep> {
        let (has_version, offered) = (offered.version.is_some(), offered.items());
        let is_paid =
            |owed: &PendingStep| offered.contains(owed) || (has_version && matches!(owed, PendingStep::Version(_)));
        self.items().into_iter().filter(|owed| !is_paid(owed) && !waived.contains(&owed.name())).collect()
    }

    /// Only the tasks of one hook.
    pub fn only(&self, hook: &str) -> Self {
        let tasks = self.tasks.get_key_value(hook).map(|(hook, file)| (hook.clone(), file.clone()));
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    /// What is left to do once the restart has been sent.
    pub fn after_sending(&self) -> Self {
        let mut rest = Self { reboot: false, ..self.clone() };
        rest.tasks.remove(BEFORE_RESTART);
        rest
    }
}
