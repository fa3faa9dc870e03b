//! Has RKE2's or k3s's own program take a snapshot of etcd, with the user's settings for its place and for S3.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Context;
use noderoll_core::gather::Gather;
use noderoll_core::text;
use tokio::process::Command;

use super::rancher::Rancher;
use super::settings::Settings;
use super::{Manager, Service, files, secrets, systemd};
use crate::program;

/// The product adds the node and the time. Retention goes by this name, so it never takes the user's snapshots.
const NAME: &str = "noderoll";
/// These go by their variables, since any user can read a command line.
const SECRET_FLAGS: [(&str, &str); 3] = [
    ("etcd-s3-access-key", "AWS_ACCESS_KEY_ID"),
    ("etcd-s3-secret-key", "AWS_SECRET_ACCESS_KEY"),
    ("etcd-s3-session-token", "AWS_SESSION_TOKEN"),
];

pub struct SnapshotCommand {
    pub program: PathBuf,
    arguments: Vec<String>,
    environment: BTreeMap<String, OsString>,
    /// None where there is no journal to read.
    unit: Option<String>,
    uses_s3: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SnapshotAttempt {
    Saved {
        name: String,
        /// The program says nothing of a failed upload.
        missing_from_s3: bool,
    },
    /// The server is taking another, such as a scheduled one.
    Busy,
    Failed {
        cause: String,
        journal: Vec<String>,
    },
}

impl SnapshotCommand {
    pub fn find(rancher: &Rancher, service: &Service) -> anyhow::Result<Self> {
        secrets::of(rancher, service)?.iter().for_each(|secret| text::keep_secret(secret));
        let program = rancher.program(service)?;
        which::which(&program).ok().with_context(|| format!("{} is missing, or no program", program.display()))?;
        let mut arguments = vec![
            "etcd-snapshot".into(),
            "save".into(),
            format!("--name={NAME}"),
            format!("--data-dir={}", rancher.data_dir.display()),
        ];
        arguments.extend(own_server(rancher.product, &rancher.settings).map(|url| format!("--etcd-server={url}")));
        // It would write the snapshot's name to the server's log file, and not to us.
        arguments.extend(rancher.settings.get("log").map(|_| "--log=".into()));
        // It sends the server its own S3 settings, so it needs the keys that the unit has.
        let keys = service.environment.iter().filter(|(name, _)| name.starts_with("AWS_"));
        let mut environment: BTreeMap<_, _> = keys.map(|(name, value)| (name.clone(), value.into())).gather();
        // It reads the config files, but knows nothing of the server's command line.
        for (name, value) in Settings::of_arguments(&service.arguments).pairs() {
            match SECRET_FLAGS.iter().find(|(flag, _)| *flag == name) {
                Some((_, variable)) => drop(environment.insert((*variable).into(), value.into())),
                None if name.starts_with("etcd-s3") || name == "etcd-snapshot-dir" => {
                    arguments.push(format!("--{name}={value}"));
                }
                None => {}
            }
        }
        // The default file may be missing, but one that is named may not.
        if rancher.config_file != rancher.config_folder().join("config.yaml") {
            environment.insert(rancher.variable_name("CONFIG_FILE"), rancher.config_file.clone().into());
        }
        let uses_s3 = rancher.settings.is_on("etcd-s3");
        let unit = (service.manager == Some(Manager::Systemd)).then(|| service.name.clone());
        Ok(Self { program, arguments, environment, unit, uses_s3 })
    }

    /// fapolicyd trusts only what came in a package, so it refuses a program from the tarball.
    fn why_not_run(&self, error: &io::Error) -> String {
        if error.kind() != io::ErrorKind::PermissionDenied || !files::system("/etc/fapolicyd/rules.d").is_dir() {
            return format!("it could not be run: {error}");
        }
        format!(
            "it could not be run: {error}. If fapolicyd is on, add the rule `allow perm=any all : path={}` to /etc/fapolicyd/rules.d/80-rke2.rules, and run `fagenrules --load`",
            self.program.display()
        )
    }

    /// The call's deadline bounds it: a large snapshot may take minutes to upload.
    pub async fn run(&self) -> SnapshotAttempt {
        let finished =
            match program::run(Command::new(&self.program).args(&self.arguments).envs(&self.environment)).await {
                Ok(finished) => finished,
                Err(error) => {
                    return SnapshotAttempt::Failed { cause: self.why_not_run(&error), journal: Vec::new() };
                }
            };
        let output = format!("{}\n{}", finished.stdout, finished.stderr);
        // It exits with 0 even if etcd gave no snapshot, or the disk was full.
        if let Some(saved) = saved(&output, self.uses_s3).filter(|_| finished.status.success()) {
            return saved;
        }
        let journal = match &self.unit {
            Some(unit) => systemd::journal(unit).await,
            None => Vec::new(),
        };
        match cause(&output, &journal, finished.status.success()) {
            Some(cause) if cause.contains("already in progress") => SnapshotAttempt::Busy,
            Some(cause) => SnapshotAttempt::Failed { cause, journal },
            None => SnapshotAttempt::Failed {
                cause: format!("it ended with {}, and named no snapshot", finished.status),
                journal,
            },
        }
    }
}

/// Where the server listens, if not where the program looks for it.
fn own_server(product: &str, settings: &Settings) -> Option<String> {
    let (usual, port) = match product {
        "k3s" => (6443, settings.port("supervisor-port").or(settings.port("https-listen-port"))),
        _ => (9345, None),
    };
    let place = SocketAddr::new(settings.bind_address().unwrap_or(Ipv4Addr::LOCALHOST.into()), port.unwrap_or(usual));
    (place != (Ipv4Addr::LOCALHOST, usual).into() && settings.get("etcd-server").is_none())
        .then(|| format!("https://{place}"))
}

/// The text of a log line such as `time="..." level=info msg="Snapshot a saved."`.
fn message(line: &str) -> &str {
    let line = line.trim();
    line.split_once(" msg=\"").map_or(line, |(_, text)| text.strip_suffix('"').unwrap_or(text))
}

fn saved(output: &str, uses_s3: bool) -> Option<SnapshotAttempt> {
    let after = |words| output.lines().filter_map(move |line| Some(message(line).split_once(words)?.1));
    // There is one such line for the file, and another for its copy in S3.
    let names: Vec<_> = after("Snapshot ").filter_map(|rest| rest.strip_suffix(" saved.")).collect();
    if let Some(name) = names.first() {
        return Some(SnapshotAttempt::Saved { name: (*name).into(), missing_from_s3: uses_s3 && names.len() < 2 });
    }
    // Older releases take the snapshot themselves, and say only where it is to go.
    let path = after("Saving etcd snapshot to ").next()?;
    let file = [path.to_owned(), format!("{path}.zip")].into_iter().find(|path| Path::new(path).is_file())?;
    let missing_from_s3 = uses_s3 && !output.contains("S3 upload complete");
    Some(SnapshotAttempt::Saved { name: files::name(Path::new(&file)).into(), missing_from_s3 })
}

/// The server tells the program only an error's number, and logs the cause under it.
fn cause(output: &str, journal: &[String], exited_well: bool) -> Option<String> {
    let logged = |words: &str| journal.iter().rfind(|line| line.contains(words)).map(|line| message(line));
    let cause = if exited_well {
        let failure = "Failed to take etcd snapshot";
        output.lines().rfind(|line| line.contains(failure)).map(message).or_else(|| logged(failure))
    } else {
        let last = message(output.lines().rfind(|line| !line.trim().is_empty())?);
        last.find("etcd-snapshot error ID ").and_then(|at| logged(&format!("{}: ", &last[at..]))).or(Some(last))
    };
    cause.map(text::quote)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_told_of_a_server_that_listens_elsewhere() {
        for (product, line, expected) in [
            ("rke2", "--bind-address=0.0.0.0 --https-listen-port=7443", None),
            ("rke2", "--bind-address=fd00::1", Some("https://[fd00::1]:9345")),
            ("k3s", "--https-listen-port=6443", None),
            ("k3s", "--https-listen-port=7443", Some("https://127.0.0.1:7443")),
            ("k3s", "--https-listen-port=7443 --supervisor-port=9000", Some("https://127.0.0.1:9000")),
            ("k3s", "--https-listen-port=7443 --etcd-server=https://own", None),
        ] {
            let settings = Settings::of_arguments(&line.split(' ').map(String::from).collect::<Vec<_>>());
            assert_eq!(own_server(product, &settings).as_deref(), expected, "{line}");
        }
    }
}
