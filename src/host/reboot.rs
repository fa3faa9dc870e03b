//! Whether the operating system asks for a reboot, as Debian, RHEL and SUSE each say so.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use noderoll_core::text;
use tokio::process::Command;

use super::clock::ClockReading;
use super::service::assignments;
use super::{RestartCause, files};
use crate::program;

const TOOL_LIMIT: Duration = Duration::from_secs(120);
const DEBIAN_MARKER: &str = "/run/reboot-required";
/// libzypp and transactional-update write it, and `zypper needs-rebooting` only looks whether it is there.
const SUSE_MARKER: &str = "/run/reboot-needed";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Family {
    Debian,
    RedHat,
    Suse,
}

/// RHEL's tool takes seconds, so it is run only if `may_be_slow`.
pub async fn restart_cause(may_be_slow: bool) -> RestartCause {
    if files::exists(&files::system(DEBIAN_MARKER))? {
        let packages = files::read(&files::system(&format!("{DEBIAN_MARKER}.pkgs")))?.unwrap_or_default();
        return Ok(Some(format!("{DEBIAN_MARKER} exists{}.", for_packages(packages.lines()))));
    }
    if files::exists(&files::system(SUSE_MARKER))? {
        return Ok(Some(format!("{SUSE_MARKER} exists.")));
    }
    match this_family()? {
        Family::Debian => new_kernel(),
        Family::Suse => Ok(None),
        Family::RedHat => {
            ensure!(may_be_slow, "dnf is asked only if only_if has reboot_required");
            ask_needs_restarting().await
        }
    }
}

pub(super) fn this_family() -> anyhow::Result<Family> {
    let release = match files::read(&files::system("/etc/os-release"))? {
        Some(release) => release,
        None => files::read(&files::system("/usr/lib/os-release"))?.context("the host has no /etc/os-release")?,
    };
    family(&release)
}

fn family(os_release: &str) -> anyhow::Result<Family> {
    let ids = assignments(os_release).filter(|(name, _)| name == "ID" || name == "ID_LIKE");
    let ids = ids.map(|(_, ids)| ids).collect::<Vec<_>>().join(" ");
    let family = ids.split_whitespace().find_map(|id| match id {
        "debian" | "ubuntu" => Some(Family::Debian),
        "rhel" | "centos" | "fedora" => Some(Family::RedHat),
        "suse" | "opensuse" | "sles" => Some(Family::Suse),
        _ => None,
    });
    family.with_context(|| format!("os-release says \"{}\", which is not like Debian, RHEL or SUSE", text::quote(&ids)))
}

fn for_packages<'a>(packages: impl Iterator<Item = &'a str>) -> String {
    match text::few(packages.map(str::trim).filter(|name| !name.is_empty()), 5) {
        names if names.is_empty() => names,
        names => format!(", for {}", text::quote(&names)),
    }
}

/// Debian's kernels leave the marker to a hook of an optional package, such as unattended-upgrades.
fn new_kernel() -> RestartCause {
    let boot = ClockReading::of_boot();
    for image in
        files::list(&files::system("/boot"), |name| name.starts_with("vmlinuz-") || name.starts_with("vmlinux-"))?
    {
        if files::change_times(&image)?.into_iter().any(|stamp| boot.is_before(stamp)) {
            return Ok(Some(format!("The kernel {} was installed after the host booted.", files::name(&image))));
        }
    }
    Ok(None)
}

async fn ask_needs_restarting() -> RestartCause {
    // Before dnf, it was a program of yum-utils.
    let words: &[&str] =
        if which::which("dnf").is_ok() { &["dnf", "needs-restarting", "-r"] } else { &["needs-restarting", "-r"] };
    let mut command = Command::new(words[0]);
    let finished = program::run_within(TOOL_LIMIT, command.args(&words[1..]).env("LC_ALL", "C")).await;
    let tool = words.join(" ");
    let finished = finished.with_context(|| format!("`{tool}` could not be run"))?;
    match finished.status.code() {
        Some(0) => Ok(None),
        // Every error of dnf's has this exit code too, a missing plugin among them.
        Some(1) if finished.stdout.contains("Reboot is required") => {
            let packages = finished.stdout.lines().filter_map(|line| line.strip_prefix("  * "));
            Ok(Some(format!("`{tool}` asks for a reboot{}.", for_packages(packages))))
        }
        _ => {
            let said = text::quote(&format!("{} {}", finished.stderr, finished.stdout));
            bail!("`{tool}` failed with {}: {said}", finished.status)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distribution_is_known_by_what_it_is_like() {
        for (release, expected) in [
            ("ID=debian", Some(Family::Debian)),
            ("ID=pop\nID_LIKE=\"ubuntu debian\"", Some(Family::Debian)),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", Some(Family::RedHat)),
            ("ID=\"amzn\"\nID_LIKE=\"fedora\"", Some(Family::RedHat)),
            ("ID=\"sl-micro\"\nID_LIKE=\"suse\"", Some(Family::Suse)),
            ("ID=flatcar\nID_LIKE=coreos\nVERSION_ID=debian", None),
            ("", None),
        ] {
            assert_eq!(family(release).ok(), expected, "{release}");
        }
    }
}
