//! The words that end a failure's message: advice, and how the node is left.

use noderoll_core::text;

#[derive(Default)]
pub struct Aftermath {
    pub advice: Option<Advice>,
    /// The pods whose surges were taken back.
    pub undone_surges: Vec<String>,
    pub left: Option<(String, Left)>,
    /// Only work was in the way, and the node is as it was. So a roll can go on without it.
    pub is_deferrable: bool,
    /// The role will try to bring the node back, so it is too early to say how that is left.
    pub rollback_follows: bool,
}

pub enum Advice {
    /// The unit's last own line.
    Journal(String),
    ReadTheJournal,
    InstallTheVersion,
    NarrowTheCheckBefore,
    NarrowTheCheckAfter,
}

pub enum Left {
    Unchanged,
    /// After a plain drain.
    Drain {
        cordoned: bool,
    },
    /// The claim was dropped, with no restart sent.
    GivenBack {
        cordoned: bool,
    },
    Claimed {
        cordoned: bool,
        proved: bool,
    },
    /// The ledger has no claim for it any more, and it has a roll's cordon.
    CordonedWithoutClaim,
    /// A server that has no Node, and so no cordon.
    Agentless {
        claimed: bool,
    },
    Deleted {
        claimed: bool,
    },
    /// The clean-up did not get through.
    Unknown {
        claimed: bool,
    },
}

impl std::fmt::Display for Aftermath {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.words_with(self.advice.as_ref()))
    }
}

impl Aftermath {
    pub(super) fn words_with(&self, advice: Option<&Advice>) -> String {
        let advice = advice.map(|advice| match advice {
            Advice::Journal(line) => format!("From `journal`: {}", text::sentence(&text::clip(line, 250))),
            Advice::ReadTheJournal => "Look at the node's service and its journal.".into(),
            Advice::InstallTheVersion => "Install that version on the node, or correct expect_version. Going back from a newer one needs skip_checks: [version].".into(),
            Advice::NarrowTheCheckBefore => "If that is known and unrelated, set tolerate_existing: true, or exclude it with health_exclude_namespaces or health_exclude_selector.".into(),
            Advice::NarrowTheCheckAfter => {
                "What cannot come back can be excluded with health_exclude_namespaces or health_exclude_selector.".into()
            }
        });
        let left = self.left.as_ref().filter(|_| !self.rollback_follows).map(|(node, left)| left.words(node));
        let surges = (!self.undone_surges.is_empty())
            .then(|| format!("The surge of {} is undone.", text::few(&self.undone_surges, 3)));
        advice.into_iter().chain(surges).chain(left).collect::<Vec<_>>().join(" ")
    }
}

impl Left {
    fn words(&self, node: &str) -> String {
        match *self {
            Self::Unchanged => "Nothing was changed.".into(),
            Self::Drain { cordoned: true } => format!("{node} stays cordoned."),
            Self::Drain { cordoned: false } => format!("{node} is schedulable again."),
            Self::GivenBack { cordoned: true } => {
                format!("{node} was not restarted, and keeps the cordon that it had.")
            }
            Self::GivenBack { cordoned: false } => format!("{node} was not restarted, and is schedulable again."),
            Self::Claimed { cordoned, proved } => format!(
                "{node} {}: run again to resume, or give it up with state: released.{}",
                if cordoned { "stays cordoned and claimed" } else { "is schedulable, but stays claimed" },
                if proved {
                    " Its restart is proved; resume_within: 0, or a new roll_id, restarts it again."
                } else {
                    ""
                }
            ),
            Self::CordonedWithoutClaim => {
                format!("{node} has a roll's cordon, so it counts as out: run again, or use state: released.")
            }
            Self::Agentless { claimed: true } => {
                format!("{node} stays claimed: run again to resume, or give it up with state: released.")
            }
            Self::Agentless { claimed: false } => format!("{node} was not restarted."),
            Self::Deleted { claimed: true } => format!(
                "The Node {node} no longer exists. Its claim stays, in case its kubelet registers it again; state: released drops it."
            ),
            Self::Deleted { claimed: false } => format!("The Node {node} no longer exists."),
            Self::Unknown { claimed } => {
                let (state, remedy) =
                    if claimed { ("cordoned and claimed", "released") } else { ("cordoned", "uncordoned") };
                format!(
                    "The clean-up did not get through, so {node} may still be {state}: run again, or use state: {remedy}."
                )
            }
        }
    }
}
