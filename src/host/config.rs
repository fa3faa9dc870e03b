//! Whether the node's program or config files have changed since its process started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use noderoll_core::text;

use super::clock::Moment;
use super::rancher::Rancher;
use super::settings::Settings;
use super::{Identity, RestartCause, Service, files};

/// systemd itself writes the drop-ins here: generators at every reload, and `set-property`, which needs no restart.
const SYSTEMD_OWN: [&str; 2] = ["/run/systemd", "/etc/systemd/system.control"];

#[derive(Default)]
struct Watched {
    files: BTreeSet<PathBuf>,
    /// Files that the product may write during its start.
    defaults: BTreeSet<PathBuf>,
    /// A deleted file leaves no trace but the time of its folder.
    folders: BTreeSet<PathBuf>,
    /// Likewise, but the product adds files of its own during its start.
    shared_folders: BTreeSet<PathBuf>,
}

pub fn restart_cause(service: &Service, here: &Identity) -> RestartCause {
    let name = &service.name;
    ensure!(service.manager.is_some(), "neither systemd nor OpenRC has a service that tells when the node started");
    if !service.is_running {
        return Ok(Some(format!("{name} is not running: it is {}.", service.state)));
    }
    let (started, ready) =
        service.started.zip(service.ready).context("the time of the service's start is not known")?;
    let mut watched = Watched::of_unit(service)?;
    match &here.rancher {
        Some(rancher) => watched.add_rancher(rancher, service)?,
        None => watched.add_kubeadm(service)?,
    }
    let files = [changed(watched.files.difference(&watched.defaults), started)?, changed(&watched.defaults, ready)?];
    let folders = [changed(&watched.folders, started)?, changed(&watched.shared_folders, ready)?];
    Ok(match (text::few(files.concat(), 3), text::few(folders.concat(), 3)) {
        (files, _) if !files.is_empty() => Some(format!("{files} changed after {name} started.")),
        (_, folders) if folders.is_empty() => None,
        (_, folders) => Some(format!("A file in {folders} was removed or added after {name} started.")),
    })
}

fn changed<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, since: Moment) -> anyhow::Result<Vec<String>> {
    let mut changed = Vec::new();
    for path in paths {
        if files::change_times(path)?.into_iter().any(|stamp| since.is_before(stamp)) {
            changed.push(path.display().to_string());
        }
    }
    Ok(changed)
}

impl Watched {
    fn of_unit(service: &Service) -> anyhow::Result<Self> {
        let mut watched = Self::default();
        let users = service.files.iter().filter(|path| !SYSTEMD_OWN.iter().any(|folder| path.starts_with(folder)));
        watched.files.extend(users.cloned());
        // systemd lists a new drop-in only after a reload.
        watched.add_drop_ins(&files::system(&format!("/etc/systemd/system/{}.service.d", service.name)))?;
        if let Some(program) = &service.program {
            watched.add_program(program)?;
        }
        Ok(watched)
    }

    fn add_program(&mut self, program: &Path) -> anyhow::Result<()> {
        ensure!(files::exists(program)?, "{} is missing, so a restart would fail", program.display());
        self.files.insert(program.into());
        Ok(())
    }

    fn add_drop_ins(&mut self, folder: &Path) -> anyhow::Result<()> {
        self.files.extend(files::list(folder, |name| name.ends_with(".conf"))?);
        self.folders.insert(folder.into());
        Ok(())
    }

    fn add_named(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
        for path in paths {
            if path.is_dir() {
                self.add_drop_ins(&path)?;
            } else {
                self.files.insert(path);
            }
        }
        Ok(())
    }

    fn add_rancher(&mut self, rancher: &Rancher, service: &Service) -> anyhow::Result<()> {
        let (folder, data) = (rancher.config_folder(), &rancher.data_dir);
        self.add_program(&rancher.program(service)?)?;
        self.files.extend([rancher.config_file.clone(), folder.join("registries.yaml")]);
        self.files.extend(rancher.drop_ins()?);
        self.folders.insert(rancher.drop_in_folder());
        // The product keeps its own encryption config up to date in server/cred.
        self.add_named(
            rancher.settings.named_files().into_iter().filter(|it| !it.starts_with(data.join("server/cred"))),
        )?;
        self.files.extend(files::list(&data.join("agent/etc/containerd"), |name| name.ends_with(".toml.tmpl"))?);
        let generated = [&format!("00-{}-defaults.conf", rancher.product), "10-cli-config.conf"];
        let is_users = |name: &str| name.ends_with(".conf") && !generated.contains(&name);
        self.files.extend(files::list(&data.join("agent/etc/kubelet.conf.d"), is_users)?);
        let policy = rancher.settings.get("audit-policy-file");
        self.defaults.insert(policy.map_or_else(|| folder.join("audit-policy.yaml"), PathBuf::from));
        self.defaults.insert(folder.join("rke2-pss.yaml"));
        let optional = ["config.yaml", "config.yaml.d", "registries.yaml"];
        if !optional.iter().all(|name| folder.join(name).exists()) {
            self.shared_folders.insert(folder);
        }
        Ok(())
    }

    /// The kubelet applies a change of a static pod's manifest by itself.
    fn add_kubeadm(&mut self, service: &Service) -> anyhow::Result<()> {
        self.add_named(Settings::of_arguments(&service.arguments).named_files())
    }
}
