//! Finds and restarts the node's unit. RKE2's has no start timeout and restarts for ever, so the
//! job is never waited for: the unit's state is.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use noderoll_core::licence::Uptime;
use noderoll_core::text;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::sent_restarts::uptime;
use super::service::USUAL_NAMES;
use super::unit::Unit;
use super::unit_files;
use crate::failure::{Code, Failure, Outcome, invalid};
use crate::program;
use crate::progress::Progress;

const PROPERTIES: &str = "Id,Type,LoadState,ActiveState,SubState,UnitFileState,InvocationID,NRestarts,Result,ExecMainStartTimestampMonotonic";
/// systemd writes these for every container that outlives the unit, which would bury the cause.
const SURVIVOR_NOTES: [&str; 3] =
    ["Found left-over process", "usually indicates unclean termination", "remains running after unit stopped"];
const TOOL_LIMIT: Duration = Duration::from_secs(30);
/// A unit that does not notify is active the moment it is forked, crash loop or not.
const SURVIVAL: Duration = Duration::from_secs(2);
/// A start may fail once or twice for a port that is not free yet.
const CRASH_LOOP: usize = 3;

/// systemd makes this folder when it boots the host.
pub(super) fn runs_the_host() -> bool {
    super::files::system("/run/systemd/system").is_dir()
}

async fn tool(name: &str, arguments: &[&str]) -> anyhow::Result<String> {
    output_of(Command::new(name).args(arguments)).await
}

async fn output_of(command: &mut Command) -> anyhow::Result<String> {
    let name = command.as_std().get_program().display().to_string();
    let finished = program::run_within(TOOL_LIMIT, command.env("SYSTEMD_COLORS", "0"))
        .await
        .with_context(|| format!("{name} could not be run"))?;
    ensure!(finished.status.success(), "{name} failed: {}", text::quote(&finished.stderr));
    Ok(finished.stdout)
}

async fn show(properties: &str, names: &[&str]) -> anyhow::Result<Vec<Unit>> {
    let wanted = format!("--property={properties}");
    let mut command = Command::new("systemctl");
    // It prints times in its own zone.
    Ok(parse_units(&output_of(command.args(["show", &wanted, "--"]).args(names).env("TZ", "UTC")).await?))
}

pub(super) async fn show_one(properties: &str, name: &str) -> anyhow::Result<Unit> {
    show(properties, &[name]).await?.into_iter().next().context("systemctl showed no unit")
}

fn parse_units(output: &str) -> Vec<Unit> {
    output.split("\n\n").map(Unit::parse).collect()
}

fn choose(units: &[Unit]) -> Outcome<String> {
    let best = units.iter().filter_map(Unit::rank).min();
    let names: Vec<_> = units.iter().filter(|unit| best.is_some() && unit.rank() == best).map(Unit::name).collect();
    match names[..] {
        [name] => Ok(name.into()),
        [] => Err(invalid(format!(
            "None of {} is active or enabled on this host. Run the task on the node, name its unit with `service`, or give a `restart_command`.",
            USUAL_NAMES.join(", ")
        ))),
        _ => Err(invalid(format!("The node could be run by {}. Choose with `service`.", names.join(" or ")))),
    }
}

/// Both of RKE2's units are installed on every node, and restarting the idle one would start it beside the other.
fn confirm(named: &Unit, usual: &[Unit]) -> Outcome<String> {
    let name = named.name();
    if named.get("LoadState") != "loaded" && !named.is_running() {
        return Err(invalid(format!("service: the unit {name} is {} on this host.", named.get("LoadState"))));
    }
    match usual.iter().find(|unit| unit.rank() == Some(0)) {
        Some(active) if USUAL_NAMES.contains(&name) && named.get("ActiveState") == "inactive" => Err(invalid(format!(
            "service: {name} is inactive, and this node is run by {}. Leave `service` out.",
            active.name()
        ))),
        _ => Ok(name.into()),
    }
}

pub(super) async fn find_unit(progress: &Progress, named: Option<&str>) -> Outcome<String> {
    progress.waiting(Code::NotBack, "asking systemd for the node's unit");
    let unreadable = |error: anyhow::Error| {
        Code::NotBack
            .because(format!("The node's unit cannot be found: {error:#}. Without systemd, give a `restart_command`."))
    };
    let usual = show(PROPERTIES, &USUAL_NAMES).await.map_err(unreadable)?;
    match named {
        Some(name) => confirm(&show_one(PROPERTIES, name).await.map_err(unreadable)?, &usual),
        None => choose(&usual),
    }
}

/// `own`, if a boot starts it, and each other unit of a node that a boot starts although it does not run now.
pub(super) async fn started_at_boot(own: &str) -> anyhow::Result<Vec<String>> {
    let mut names = USUAL_NAMES.to_vec();
    names.push(own);
    let mut started = Vec::new();
    for unit in show("Id,ActiveState,UnitFileState,WantedBy,RequiredBy", &names).await? {
        // An alias shows its unit a second time.
        let name = unit.name().to_owned();
        if unit.starts_at_boot() && (name == own || !unit.is_running()) && !started.contains(&name) {
            started.push(name);
        }
    }
    Ok(started)
}

fn not_restarted(name: &str, error: &anyhow::Error) -> Failure {
    Code::NotBack.because(format!("{name} could not be restarted: {error:#}."))
}

/// Reloads systemd if the unit's files have changed, since a restart would otherwise apply the old ones.
pub async fn load_as_on_disk(name: &str) -> Outcome<()> {
    current_unit(name).await.map(drop).map_err(|error| not_restarted(name, &error))
}

async fn current_unit(name: &str) -> anyhow::Result<Unit> {
    let properties = format!("{PROPERTIES},NeedDaemonReload,DropInPaths");
    let unit = show_one(&properties, name).await?;
    if unit.load_fault().is_none() && !unit_files::need_reload(&unit)? {
        return Ok(unit);
    }
    tool("systemctl", &["daemon-reload"]).await?;
    show_one(&properties, name).await
}

/// Returns the unit's invocation ID, by which `Start` tells the new process from the old.
pub async fn prepare_restart(progress: &Progress, name: &str) -> Outcome<String> {
    progress.waiting(Code::NotBack, format!("restarting {name}"));
    let unit = current_unit(name).await.map_err(|error| not_restarted(name, &error))?;
    if unit.get("ActiveState") == "failed" {
        // A unit that has hit its start limit refuses to start until this is done.
        tool("systemctl", &["reset-failed", "--", name]).await.map_err(|error| not_restarted(name, &error))?;
    }
    Ok(unit.get("InvocationID").into())
}

/// A restart that has been sent. Another call on the same host may wait for it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Start {
    pub unit: String,
    asked: Uptime,
    /// The old process's, and then that of each new one that was seen.
    invocations: Vec<String>,
}

impl Start {
    pub async fn send(progress: &Progress, name: &str, old_invocation: String) -> Outcome<Self> {
        let asked = uptime();
        tool("systemctl", &["restart", "--no-block", "--", name]).await.map_err(|error| not_restarted(name, &error))?;
        progress.mark_changed();
        Ok(Self { unit: name.into(), asked, invocations: vec![old_invocation] })
    }

    /// Returns a moment when the old process was dead and the new one had not yet done anything.
    pub async fn wait_until_active(&mut self, progress: &Progress, gives_up_on_crashes: bool) -> Outcome<Timestamp> {
        let name = &self.unit;
        loop {
            let unit = show_one(PROPERTIES, name).await.map_err(|error| not_restarted(name, &error))?;
            let invocation = unit.get("InvocationID").to_owned();
            let is_new = invocation != self.invocations[0];
            if !invocation.is_empty() && !self.invocations.contains(&invocation) {
                self.invocations.push(invocation);
            }
            let waited = uptime().since(&self.asked);
            let age = unit.age().unwrap_or(waited).min(waited);
            let crashes = self.invocations.len().saturating_sub(2);
            match unit.get("ActiveState") {
                _ if gives_up_on_crashes && crashes >= CRASH_LOOP => {
                    return Err(Code::NotBack.because(format!("{name} has crashed {crashes} times since its restart.")));
                }
                "active" if is_new && (age >= SURVIVAL || !matches!(unit.get("Type"), "simple" | "exec")) => {
                    return Ok(Timestamp::now() - age);
                }
                "failed" if is_new => {
                    return Err(Code::NotBack.because(format!("{name} failed to start ({}).", unit.get("Result"))));
                }
                _ => progress.waiting(Code::NotBack, format!("restarting {name}: the unit is {}", unit.state())),
            }
            // Each look is a process, so a long start gets fewer of them.
            tokio::time::sleep((waited / 16).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
        }
    }
}

pub async fn journal(name: &str) -> Vec<String> {
    match tool("journalctl", &[&format!("--unit={name}"), "--lines=1000", "--no-pager", "--output=short-iso"]).await {
        Ok(output) => {
            super::last_lines(output.lines().filter(|line| !SURVIVOR_NOTES.iter().any(|note| line.contains(note))))
        }
        Err(error) => vec![format!("(the journal cannot be read: {error:#})")],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(states: &[(&str, &str, &str)]) -> Result<String, String> {
        let block = |(id, active, file): &(_, _, _)| {
            format!("Id={id}.service\nLoadState=loaded\nActiveState={active}\nUnitFileState={file}\n")
        };
        choose(&parse_units(&states.iter().map(block).collect::<Vec<_>>().join("\n")))
            .map_err(|failure| failure.message)
    }

    #[test]
    fn a_boot_starts_a_unit_that_is_enabled_or_pulled_in() {
        for (state, wanted_by, starts) in [
            ("enabled", "", true),
            ("enabled-runtime", "multi-user.target", false),
            ("disabled", "", false),
            ("disabled", "backup.service", false),
            ("disabled", "multi-user.target", true),
            ("static", "node.service", true),
            ("static", "", false),
            ("masked", "multi-user.target", false),
        ] {
            let unit = Unit::parse(&format!("UnitFileState={state}\nWantedBy={wanted_by}"));
            assert_eq!(unit.starts_at_boot(), starts, "{state}, wanted by {wanted_by}");
        }
    }

    #[test]
    fn the_idle_one_of_two_installed_units_is_refused() {
        let units = parse_units(
            "Id=rke2-server.service\nLoadState=loaded\nActiveState=inactive\n\nId=rke2-agent.service\nLoadState=loaded\nActiveState=active\n",
        );
        assert!(confirm(&units[0], &units).unwrap_err().message.contains("run by rke2-agent"));
        assert_eq!(confirm(&units[1], &units).unwrap(), "rke2-agent");
        assert_eq!(confirm(&units[0], &units[..1]).unwrap(), "rke2-server");
    }

    #[test]
    fn the_unit_in_use_is_chosen_and_a_tie_is_refused() {
        assert_eq!(
            chosen(&[("rke2-server", "failed", "enabled"), ("rke2-agent", "active", "disabled")]).unwrap(),
            "rke2-agent"
        );
        assert_eq!(
            chosen(&[("rke2-server", "inactive", "disabled"), ("rke2-agent", "inactive", "enabled")]).unwrap(),
            "rke2-agent"
        );
        assert!(chosen(&[("rke2-server", "inactive", "disabled")]).unwrap_err().starts_with("None of"));
        assert!(
            chosen(&[("k3s", "active", "enabled"), ("kubelet", "active", "enabled")])
                .unwrap_err()
                .contains("k3s or kubelet")
        );
    }
}
