//! The options that the states of a roll share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use noderoll_core::admission::Limit;
use noderoll_core::claim::{RequiredSteps, RollId, Run, Scope, Wanted};
use noderoll_core::drain::DrainOptions;
use noderoll_core::history::Agentless;
use noderoll_core::model::{Node, is_label_key};
use noderoll_core::text;
use serde_json::{Value, json};

use super::carry::Carry;
use super::{LONGEST_NAME, State, auto_or_flag, flag_or, health, object_name, object_names, skips, spec, wanted};
use crate::ansible::{Args, Kind, MOST_ENTRIES, check_length};
use crate::failure::{Outcome, invalid};
use crate::host;
use crate::kube::health::HealthOptions;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DrainMode {
    Auto,
    Always,
    Never,
}

pub struct RollOptions {
    pub run: Run,
    pub scope: Scope,
    pub wanted: Wanted,
    pub limit: Limit,
    /// The node label that names a zone. None where zones are turned off.
    pub topology_key: Option<String>,
    pub batch: Vec<String>,
    pub servers: Vec<String>,
    pub agentless: BTreeMap<String, Agentless>,
    /// Empty outside check mode.
    pub rehearsed: Vec<String>,
    /// How often the host has refused a restart as late. Each time the next licence lasts longer.
    pub late_restarts: u32,
    pub claim_for: Duration,
    pub load_balancer_delay: Duration,
    pub drain_mode: DrainMode,
    /// `drain: movable`, which is `auto` with the word that the tasks before the restart leave containers running.
    pub tasks_keep_containers: bool,
    pub drain: DrainOptions,
    pub health: HealthOptions,
    pub accept_changes: Vec<String>,
    /// By node, as its host has told them.
    pub static_pods: BTreeMap<String, Vec<String>>,
    /// The run is known to have claimed the node, as one that gives `tasks` has.
    pub has_claimed: bool,
    pub apiserver_port: Option<u16>,
    pub skip_health: bool,
    pub skip_quorum: bool,
    pub skip_api: bool,
    pub skip_version: bool,
}

impl RollOptions {
    pub(super) fn read(
        args: &Args,
        state: State,
        drain: DrainOptions,
        carry: &Carry,
        check_mode: bool,
    ) -> Outcome<Self> {
        let port = args.text("apiserver_port").map(|port| {
            port.parse().ok().filter(|port| *port > 0).ok_or_else(|| invalid("apiserver_port must be from 1 to 65535."))
        });
        let wanted = wanted::read(args)?;
        Ok(Self {
            run: run(args, state, carry)?,
            scope: Scope {
                passed_over: carry.turn.passed_over.iter().cloned().collect(),
                ..scope(args, state, &wanted)?
            },
            wanted,
            limit: limit(args)?,
            topology_key: topology_key(args)?,
            batch: object_names(args, "batch")?,
            servers: object_names(args, "servers")?,
            agentless: agentless(args)?,
            rehearsed: if check_mode { carry.turn.rehearsed.clone() } else { Vec::new() },
            late_restarts: carry.turn.late_restarts,
            claim_for: args.duration("claim_for"),
            load_balancer_delay: args.duration("load_balancer_delay"),
            drain_mode: drain_mode(args)?,
            tasks_keep_containers: is_movable(args),
            drain,
            health: health::read(args)?,
            accept_changes: args.list("accept_changes"),
            static_pods: static_pods(args)?,
            has_claimed: args.value("tasks").is_some() && !skips(args, "api"),
            apiserver_port: port.transpose()?,
            skip_health: skips(args, "health"),
            skip_quorum: skips(args, "quorum"),
            skip_api: skips(args, "api"),
            skip_version: skips(args, "version"),
        })
    }

    pub fn zone_of<'a>(&self, node: &'a Node) -> Option<&'a str> {
        node.labels.get(self.topology_key.as_ref()?)
    }
}

fn run(args: &Args, state: State, carry: &Carry) -> Outcome<Run> {
    let holder = label(args, "holder")?;
    let user = std::env::var("SUDO_USER").or(std::env::var("USER")).unwrap_or("noderoll".into());
    Ok(Run {
        anonymous: holder.is_none(),
        continues: matches!(
            state,
            State::Confirmed | State::Proved | State::Restored | State::Finished | State::Halted | State::Closed
        ),
        follows_steps: carry.turn.step.is_some() || !carry.hosts.is_empty() || state == State::Closed,
        holder: holder.unwrap_or_else(|| format!("{user}@{}", host::hostname())),
        process: host::this_process(),
        ended_holders: [&carry.ended_holders[..], &carry.turn.ended_holders].concat(),
        take_over: args.flag("take_over"),
    })
}

fn scope(args: &Args, state: State, wanted: &Wanted) -> Outcome<Scope> {
    let (reboot, version) = (auto_or_flag(args, "expect_reboot")?, wanted.version.as_ref().map(ToString::to_string));
    let work = RequiredSteps { reboot: reboot == Some(true), version, tasks: tasks(args, state)? };
    Ok(Scope {
        roll_id: args.value("roll_id").map(roll_id).transpose()?.flatten(),
        nodes: object_names(args, "nodes")?,
        needs: BTreeMap::new(),
        passed_over: BTreeSet::new(),
        job: job(&work, reboot.is_none(), wanted),
        resume_within: args.duration("resume_within"),
        work,
        reboots_if_needed: reboot.is_none(),
        waived: args.list("waive"),
    })
}

fn tasks(args: &Args, state: State) -> Outcome<BTreeMap<String, String>> {
    let files = Args::parse(spec::TASKS, "tasks.", args.mapping("tasks"))?;
    let mut tasks = BTreeMap::new();
    for hook in spec::TASKS {
        tasks.extend(label(&files, hook.name)?.map(|file| (hook.name.to_owned(), file)));
    }
    // One task has no room for the user's between its steps.
    tasks.retain(|_, _| state != State::Rolled);
    Ok(tasks)
}

fn job(work: &RequiredSteps, reboots_if_needed: bool, wanted: &Wanted) -> String {
    let reboot = if reboots_if_needed { "reboot if needed" } else { "reboot" };
    let mut parts = Vec::from_iter((work.reboot || reboots_if_needed).then(|| reboot.to_owned()));
    parts.extend(work.version.iter().map(|version| format!("version {}", version.trim_start_matches('v'))));
    parts.extend(work.tasks.iter().map(|(hook, file)| format!("{hook} {file}")));
    parts.extend((!wanted.only_if.is_empty()).then(|| format!("only if {}", json!(wanted.only_if))));
    parts.join(", ")
}

/// Text stays text, even where it looks like a mapping: a config file's JSON makes a good id.
fn roll_id(given: Value) -> Outcome<Option<RollId>> {
    let plain = |label: &str, value: Value| {
        let text = Kind::Text.coerce(value).and_then(|text| text.as_str().map(String::from));
        match text.filter(|text| !text.is_empty()) {
            Some(text) if text.len() <= LONGEST_NAME => Ok(text),
            Some(_) => Err(invalid(format!("{label} may have at most {LONGEST_NAME} characters."))),
            None => {
                Err(invalid(format!("{label} must be text that is not empty, as in abc123 or {{config: abc123}}.")))
            }
        }
    };
    let Value::Object(ids) = given else { return plain("roll_id", given).map(|id| Some(RollId::Plain(id))) };
    let entry = |(name, id): (String, Value)| {
        let name = plain("A name in roll_id", name.into())?;
        Ok((name.clone(), plain(&format!("roll_id.{name}"), id)?))
    };
    let ids = ids.into_iter().map(entry).collect::<Outcome<BTreeMap<_, _>>>()?;
    Ok((!ids.is_empty()).then_some(RollId::Named(ids)))
}

/// Text that is stored in the cluster.
fn label(args: &Args, option: &str) -> Outcome<Option<String>> {
    match args.text(option) {
        Some(label) if label.len() > LONGEST_NAME => {
            Err(invalid(format!("{option} may have at most {LONGEST_NAME} characters.")))
        }
        label => Ok(label),
    }
}

fn is_movable(args: &Args) -> bool {
    args.text("drain").is_some_and(|word| word.trim().eq_ignore_ascii_case("movable"))
}

fn drain_mode(args: &Args) -> Outcome<DrainMode> {
    if is_movable(args) {
        return Ok(DrainMode::Auto);
    }
    Ok(match flag_or(args, "drain", "auto, movable")? {
        Some(true) => DrainMode::Always,
        Some(false) => DrainMode::Never,
        None => DrainMode::Auto,
    })
}

fn limit(args: &Args) -> Outcome<Limit> {
    let limit = args.text("max_unavailable").unwrap_or_default();
    limit.parse().map_err(|()| {
        let given = text::clip(&limit, 60);
        invalid(format!("max_unavailable must be a count from 1, from 1% to 100%, or auto, but is \"{given}\"."))
    })
}

fn topology_key(args: &Args) -> Outcome<Option<String>> {
    match args.text("topology_key").filter(|key| !key.is_empty()) {
        Some(key) if !is_label_key(&key) => Err(invalid(format!(
            "topology_key must be the key of a node label, such as topology.kubernetes.io/zone, or empty, but is \"{}\".",
            text::clip(&key, 100)
        ))),
        key => Ok(key),
    }
}

/// Any other host gives null, which is left out.
fn agentless(args: &Args) -> Outcome<BTreeMap<String, Agentless>> {
    let entry = |(name, server): (String, Value)| {
        let server = serde_json::from_value(server).map_err(|_| {
            invalid("agentless_servers must map each server to the `agentless` that state: inspected returned.")
        })?;
        Ok((object_name("agentless_servers", &name)?, server))
    };
    let mut servers = args.mapping("agentless_servers");
    servers.retain(|_, it| !it.is_null() && it != "");
    check_length("agentless_servers", servers.len(), MOST_ENTRIES)?;
    servers.into_iter().map(entry).collect()
}

/// A host that could not tell gives null, which is left out.
fn static_pods(args: &Args) -> Outcome<BTreeMap<String, Vec<String>>> {
    let entry = |(node, pods): (String, Value)| {
        let pods: Option<Vec<String>> = serde_json::from_value(pods).ok();
        let pods = pods.filter(|pods| pods.iter().all(|pod| pod.contains('/'))).ok_or_else(|| {
            invalid("static_pods must map each node to the `static_pods` that state: restarted or inspected returned.")
        })?;
        Ok((object_name("static_pods", &node)?, pods))
    };
    args.mapping("static_pods").into_iter().filter(|(_, pods)| !pods.is_null() && pods != "").map(entry).collect()
}
