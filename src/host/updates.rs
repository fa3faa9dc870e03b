//! Asks the operating system's package manager what it would upgrade. That refreshes its lists, and installs nothing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use noderoll_core::backoff::backoff;
use noderoll_core::gather::Gather;
use noderoll_core::text;
use noderoll_core::timings::APT_PATIENCE;
use serde::Deserialize;
use tokio::process::Command;

use super::reboot::{Family, this_family};
use crate::program;

/// Without the `--setopt`, a repository that cannot be reached would look like one with no updates.
const DNF_QUERY: &str = "dnf --assumeyes --setopt=*.skip_if_unavailable=false --quiet --refresh repoquery --upgrades --latest-limit=1 --queryformat %{name}\n";

const APT_REHEARSAL: &str = "apt-get --simulate dist-upgrade";

/// zypper prints each update's description too.
const LONGEST_LISTING: usize = 8 << 20;

/// What the playbook `patch` asks.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// `ansible_package_use`, or `auto`.
    manager: String,
    /// The beginnings of the names of packages that it does not change.
    left_alone: Vec<String>,
}

impl Query {
    fn leaves_alone(&self, package: &str) -> bool {
        self.left_alone.iter().any(|start| package.starts_with(start))
    }
}

pub struct Updates {
    pub manager: &'static str,
    pub packages: BTreeSet<String>,
}

pub async fn find(query: &Query) -> anyhow::Result<Updates> {
    let family = match query.manager.as_str() {
        "auto" => this_family().context("name the package manager in ansible_package_use")?,
        "apt" => Family::Debian,
        "dnf" | "dnf4" | "dnf5" => Family::RedHat,
        "zypper" => Family::Suse,
        other => bail!("ansible_package_use is '{}', and not apt, dnf or zypper", text::clip(other, 60)),
    };
    let (manager, listed, package_in): (_, _, fn(&str) -> Option<&str>) = match family {
        Family::Debian => {
            refresh_apt().await?;
            ("apt", rehearse_apt(query).await?, upgraded_by_apt)
        }
        Family::RedHat => ("dnf", output_of(DNF_QUERY).await?, |line| line.split_whitespace().next()),
        Family::Suse => {
            output_of("zypper --non-interactive refresh").await?;
            ("zypper", output_of("zypper --non-interactive --xmlout list-updates").await?, upgraded_by_zypper)
        }
    };
    // One of zypper's lines may have several elements.
    let offered = listed.split(['\n', '<']).filter_map(package_in);
    Ok(Updates { manager, packages: offered.filter(|name| !query.leaves_alone(name)).map(String::from).gather() })
}

/// The install in playbooks/jobs/patch/patch.yml holds the packages that are left alone at their versions. So does this,
/// or an update that needs one of them changed would get the node a turn in every run, and never be installed.
async fn rehearse_apt(query: &Query) -> anyhow::Result<String> {
    let unheld = output_of(APT_REHEARSAL).await?;
    let changes = unheld.lines().filter_map(|line| line.strip_prefix("Inst ").or_else(|| line.strip_prefix("Remv ")));
    let to_hold = changes.filter_map(installed_package).filter(|(name, _)| query.leaves_alone(name));
    let held: String = to_hold.map(|(name, version)| format!(" {name}={version}")).collect();
    if held.is_empty() { Ok(unheld) } else { output_of(&format!("{APT_REHEARSAL}{held}")).await }
}

/// apt's daily timer may hold the lock on the lists, and apt does not wait for that one.
async fn refresh_apt() -> anyhow::Result<String> {
    let (began, mut failures) = (Instant::now(), 0);
    loop {
        match output_of("apt-get update").await {
            Err(_) if began.elapsed() < APT_PATIENCE => failures += 1,
            refreshed => return refreshed,
        }
        tokio::time::sleep(backoff(Duration::from_millis(500), failures, APT_PATIENCE / 4)).await;
    }
}

/// The words of `line` are split at spaces. The call's own deadline ends a program that hangs.
async fn output_of(line: &str) -> anyhow::Result<String> {
    let words: Vec<_> = line.split(' ').collect();
    let finished =
        program::run_keeping(LONGEST_LISTING, Command::new(words[0]).args(&words[1..]).env("LC_ALL", "C")).await;
    let finished = finished.with_context(|| format!("{} could not be run", words[0]))?;
    ensure!(!finished.is_cut, "{} printed more than can be read", words[0]);
    // apt only warns of a repository that it cannot reach.
    if finished.status.success() && !finished.stderr.contains("Failed to fetch") {
        return Ok(finished.stdout);
    }
    let said = finished.stderr.split_whitespace().chain(finished.stdout.split_whitespace());
    bail!("{} failed: {}", words[0], text::quote(&Vec::from_iter(said.map(only_to_the_host)).join(" ")))
}

/// A repository's login, path and query may each hold a token. playbooks/jobs/patch/patch.yml hides the same.
fn only_to_the_host(word: &str) -> String {
    if let Some((scheme, address)) = word.split_once("://") {
        let (authority, path) = address.split_once(['/', '?']).unwrap_or((address, ""));
        // A later @ may be the path's, or end a password that has a slash.
        let host = if path.contains('@') { "********" } else { authority.rsplit('@').next().unwrap_or_default() };
        return format!("{scheme}://{host}/********");
    }
    // apt names each of its lists after the address, with _ for each slash.
    match word.split_once('_') {
        Some((to_the_host, _)) if to_the_host.contains("/apt/lists/") => format!("{to_the_host}_********"),
        _ => word.into(),
    }
}

/// A package that is not installed yet is no update. It comes with one.
fn upgraded_by_apt(line: &str) -> Option<&str> {
    installed_package(line.strip_prefix("Inst ")?).map(|(name, _)| name)
}

/// The name and the version, which apt puts in brackets after the name only if the package is installed.
fn installed_package(change: &str) -> Option<(&str, &str)> {
    let (name, rest) = change.split_once(' ')?;
    Some((name, rest.strip_prefix('[')?.split_once(']')?.0))
}

fn upgraded_by_zypper(element: &str) -> Option<&str> {
    let attributes = element.strip_prefix("update")?;
    attributes.split_once(" name=\"")?.1.split('"').next().filter(|_| attributes.starts_with(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_repository_only_the_host_is_shown() {
        for (word, shown) in [
            ("https://me:p@ss@mirror:8443/token/repo?key=token", "https://mirror:8443/********"),
            ("https://mirror?key=token", "https://mirror/********"),
            ("https://mirror/repo?user=me@example.com&key=token", "https://********/********"),
            ("https://me:pass/word@mirror/repo", "https://********/********"),
            ("/var/lib/apt/lists/mirror_token_Packages", "/var/lib/apt/lists/mirror_********"),
            ("/var/lib/apt/lists/lock", "/var/lib/apt/lists/lock"),
            ("sudo_1.9_amd64.deb", "sudo_1.9_amd64.deb"),
        ] {
            assert_eq!(only_to_the_host(word), shown);
        }
    }
}
