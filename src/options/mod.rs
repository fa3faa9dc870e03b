//! The raw arguments become one validated value, once, before anything is touched.

mod connection;
mod drain;
mod health;
mod spec;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::spec::{OPTIONS, STATES};
use crate::ansible::{Args, Kind};
use crate::cluster::{Connection, Selector};
use crate::drain::DrainOptions;
use crate::failure::{Outcome, invalid};
use crate::health::HealthOptions;
use crate::host::{Process, hostname};
use crate::node::quorum::Quorum;
use crate::node::{Limit, Run, Scope};
use crate::text;

const LONGEST_NAME: usize = 253;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Healthy,
    #[serde(alias = "cordon")]
    Cordoned,
    #[serde(alias = "uncordon")]
    Uncordoned,
    #[serde(alias = "drain")]
    Drained,
    Prepared,
    Restarted,
    Restored,
    Rolled,
    Halted,
    Released,
    Planned,
    Inspected,
}

pub struct Options {
    pub state: State,
    pub name: Option<String>,
    pub timeout: Option<Duration>,
    pub diagnostics_file: Option<PathBuf>,
    pub progress_file: Option<PathBuf>,
    pub progress_label: Option<String>,
    pub connection: Connection,
    pub health: HealthOptions,
    pub drain: DrainOptions,
    pub uncordon_on_failure: bool,
    pub restart: RestartOptions,
    pub roll: RollOptions,
    pub skip: Skips,
}

pub struct RestartOptions {
    pub service: Option<String>,
    pub command: Vec<String>,
    pub data_dir: Option<PathBuf>,
    pub restarted_at: Option<Timestamp>,
    pub expect_reboot: bool,
    pub quorum: Option<Quorum>,
    pub apiserver_port: Option<u16>,
}

pub struct RollOptions {
    /// None is `auto`.
    pub drain: Option<bool>,
    pub limit: Limit,
    pub batch: Vec<String>,
    pub servers: Vec<String>,
    pub rehearsed: Vec<String>,
    pub scope: Scope,
    pub run: Run,
    pub claim_for: Duration,
    pub reason: Option<String>,
}

pub struct Skips {
    pub health: bool,
    pub quorum: bool,
    pub api: bool,
}

impl Options {
    pub fn parse(given: Map<String, Value>) -> Outcome<Self> {
        let mut args = Args::parse(OPTIONS, "", given)?;
        let drain = drain::read(&mut args)?;
        let state = (args.value("state").and_then(|state| serde_json::from_value(state).ok()))
            .ok_or_else(|| invalid(format!("state is required: one of {}.", STATES.join(", "))))?;
        let skips = |check: &str| {
            args.list("skip_checks").iter().any(|skipped| skipped == check || (skipped == "api" && check == "quorum"))
        };
        let options = Self {
            state,
            name: args.text("name").map(|name| object_name("name", &name)).transpose()?,
            timeout: Some(args.duration("timeout")).filter(|limit| !limit.is_zero()),
            diagnostics_file: args.path("diagnostics_file"),
            progress_file: args.path("progress_file"),
            progress_label: args.text("progress_label"),
            connection: connection::read(&args)?,
            health: health::read(&args)?,
            drain,
            uncordon_on_failure: args.flag("uncordon_on_failure"),
            restart: RestartOptions::read(&args)?,
            roll: RollOptions::read(&args, state)?,
            skip: Skips { health: skips("health"), quorum: skips("quorum"), api: skips("api") },
        };
        options.check_together()?;
        Ok(options)
    }

    fn check_together(&self) -> Outcome<()> {
        use State::{Cordoned, Drained, Halted, Healthy, Prepared, Restarted, Restored, Rolled, Uncordoned};
        let has_command = !self.restart.command.is_empty();
        let mistake = match self.state {
            Cordoned | Uncordoned | Drained | Prepared | Restored if self.name.is_none() => {
                "name is required for this state."
            }
            Rolled if has_command && self.name.is_none() => {
                "name is required with restart_command, which may act on any machine."
            }
            Restarted | Rolled if has_command && self.restart.service.is_some() => {
                "Give service or restart_command, not both."
            }
            Halted if self.roll.run.anonymous && self.name.is_none() => {
                "halted needs holder or name, to tell whose claims are meant."
            }
            Healthy | Restored | Rolled
                if self.health.wait && self.timeout.is_some_and(|limit| limit <= self.health.stable_for) =>
            {
                "timeout must be longer than stable_for, or the call could never succeed."
            }
            _ => return Ok(()),
        };
        Err(invalid(mistake))
    }
}

impl RestartOptions {
    fn read(args: &Args) -> Outcome<Self> {
        let service = args.text("service");
        let is_unit = |name: &str| {
            !name.starts_with('-')
                && name.chars().all(|character| character.is_ascii_alphanumeric() || ":_.@-".contains(character))
        };
        if let Some(name) = service.as_deref().filter(|name| !is_unit(name)) {
            return Err(invalid(format!("service: \"{}\" is not the name of a systemd unit.", text::clip(name, 100))));
        }
        // Restarting reboot.target is not what anyone means.
        if let Some(name) = service.as_deref().filter(|name| name.ends_with(".target")) {
            return Err(invalid(format!("service: {name} is a target, not a service.")));
        }
        let restarted_at = args.text("restarted_at").map(|text| {
            text.parse().map_err(|_| {
                invalid(format!(
                    "restarted_at must be a time with its zone, such as 2030-01-31T09:00:00Z, but is \"{}\".",
                    text::clip(&text, 60)
                ))
            })
        });
        let port = args.text("apiserver_port").map(|port| {
            port.parse().ok().filter(|port| *port > 0).ok_or_else(|| invalid("apiserver_port must be from 1 to 65535."))
        });
        let quorum = Args::parse(spec::QUORUM, "quorum.", args.mapping("quorum"))?;
        Ok(Self {
            service,
            command: args.list("restart_command"),
            data_dir: args.path("data_dir"),
            restarted_at: restarted_at.transpose()?,
            expect_reboot: args.flag("expect_reboot"),
            quorum: quorum.text("members").and_then(|members| {
                Some(Quorum { members: members.parse().ok()?, confirmed: quorum.flag("confirmed") })
            }),
            apiserver_port: port.transpose()?,
        })
    }
}

impl RollOptions {
    fn read(args: &Args, state: State) -> Outcome<Self> {
        let drain = match args.text("drain").map(|word| word.trim().to_lowercase()).as_deref() {
            Some("auto") => None,
            word => Some(
                word.and_then(|word| Kind::Bool.coerce(word.into())?.as_bool())
                    .ok_or_else(|| invalid("drain must be auto, true or false."))?,
            ),
        };
        let limit = args.text("max_unavailable").unwrap_or_default();
        let limit = limit.parse().map_err(|()| {
            invalid(format!(
                "max_unavailable must be a count from 1, or from 1% to 100%, but is \"{}\".",
                text::clip(&limit, 60)
            ))
        })?;
        let label = |option: &str| match args.text(option) {
            Some(label) if label.len() > LONGEST_NAME => {
                Err(invalid(format!("{option} may have at most {LONGEST_NAME} characters.")))
            }
            label => Ok(label),
        };
        let holder = label("holder")?;
        let run = Run {
            anonymous: holder.is_none(),
            continues: matches!(state, State::Restored | State::Halted),
            holder: holder.unwrap_or_else(|| {
                format!(
                    "{}@{}",
                    std::env::var("SUDO_USER").or(std::env::var("USER")).unwrap_or("noderoll".into()),
                    hostname()
                )
            }),
            process: Process::this(),
            ended_holders: args.list("ended_holders"),
            take_over: args.flag("take_over"),
        };
        Ok(Self {
            drain,
            limit,
            batch: object_names(args, "batch")?,
            servers: object_names(args, "servers")?,
            rehearsed: object_names(args, "rehearsed")?,
            scope: Scope {
                roll_id: label("roll_id")?,
                nodes: object_names(args, "nodes")?,
                resume_within: args.duration("resume_within"),
            },
            run,
            claim_for: args.duration("claim_for"),
            reason: args.text("reason"),
        })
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
    text.parse().map_err(|cause: String| {
        invalid(format!("{option} is not a label selector such as app=web,tier!=db: {}.", text::clip(&cause, 200)))
    })
}
