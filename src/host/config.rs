//! Whether the node's program or config files have changed since its process started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use noderoll_core::text;

use super::clock::ClockReading;
use super::rancher::Rancher;
use super::settings::Settings;
use super::{Identity, RestartCause, Service, files};

/// systemd itself writes the drop-ins here: generators at every reload, and `set-property`, which needs no restart.
const SYSTEMD_OWN: [&str; 2] = ["/run/systemd", "/etc/systemd/system.control"];
/// How long after a boot agents such as Rancher's still set the modes and owners of the files that they manage.
const BOOT_TIME: SignedDuration = SignedDuration::from_mins(5);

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

/// A removed `config.yaml` leaves no other trace than an editor's swap file does. `counts_doubts` takes both for a change.
pub fn restart_cause(service: &Service, here: &Identity, counts_doubts: bool) -> RestartCause {
    let name = &service.name;
    ensure!(service.manager.is_some(), "neither systemd nor OpenRC has a service that tells when the node started");
    if !service.is_running {
        return Ok(Some(format!("{name} is not running: it is {}.", service.state)));
    }
    let Changes { files, folders } = changes(service, here, counts_doubts)?;
    Ok(match (text::few(files, 3), text::few(folders, 3)) {
        (files, _) if !files.is_empty() => Some(format!("{files} changed after {name} started.")),
        (_, folders) if folders.is_empty() => None,
        (_, folders) => Some(format!("A file in {folders} was removed or added after {name} started.")),
    })
}

/// The paths that have changed since the service started.
pub struct Changes {
    pub files: Vec<String>,
    folders: Vec<String>,
}

pub fn changes(service: &Service, here: &Identity, counts_doubts: bool) -> anyhow::Result<Changes> {
    let (started, ready) =
        service.started.zip(service.ready).context("the time of the service's start is not known")?;
    let mut watched = Watched::of_unit(service)?;
    match &here.rancher {
        Some(rancher) => watched.add_rancher(rancher, service)?,
        None => watched.add_kubeadm(service)?,
    }
    if let Some(rancher) = here.rancher.as_ref().filter(|_| !counts_doubts) {
        watched.shared_folders.remove(&rancher.config_folder());
    }
    // Installing the release that runs already changes nothing.
    if let Some((program, id)) = service.program.as_ref().zip(service.process_id)
        && !changed([program], started)?.is_empty()
        && files::are_alike(program, &files::system(&format!("/proc/{id}/exe")))
    {
        watched.files.remove(program);
    }
    let files = [changed(watched.files.difference(&watched.defaults), started)?, changed(&watched.defaults, ready)?];
    let folders = [changed(&watched.folders, started)?, changed(&watched.shared_folders, ready)?];
    Ok(Changes { files: files.concat(), folders: folders.concat() })
}

fn changed<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, since: ClockReading) -> anyhow::Result<Vec<String>> {
    let mut changed = Vec::new();
    for path in paths {
        let times = files::change_times(path)?;
        let Some((&own, links)) = times.split_first() else { continue };
        let is_changed =
            since.is_before(own) && !is_touch_at_boot(own, files::write_times(path)?, since, ClockReading::of_boot());
        if is_changed || links.iter().any(|stamp| since.is_before(*stamp)) {
            changed.push(path.display().to_string());
        }
    }
    Ok(changed)
}

/// Whether only a file's attributes changed, while the host booted. That would make each reboot ask for another restart.
/// Later it counts, since `cp -p` of a backup looks the same. `written` has the mtimes of the file and of its folder.
fn is_touch_at_boot(changed: Timestamp, written: [Timestamp; 2], started: ClockReading, booted: ClockReading) -> bool {
    let is_during_boot = booted.is_before(changed) && !booted.later_by(BOOT_TIME).is_before(changed);
    is_during_boot && !written.into_iter().any(|stamp| started.is_before(stamp))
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
        self.add_named(rancher.settings.named_files())?;
        let containerd = data.join("agent/etc/containerd");
        self.files.extend(files::list(&containerd, |name| name.ends_with(".toml.tmpl"))?);
        for imports in ["config.toml.d", "config-v3.toml.d"].map(|name| containerd.join(name)) {
            self.files.extend(files::list(&imports, |name| name.ends_with(".toml"))?);
            self.shared_folders.insert(imports);
        }
        let kubelet = data.join("agent/etc/kubelet.conf.d");
        self.files.extend(files::list(&kubelet, |name| name.ends_with(".conf"))?);
        // A setting may name this folder, to which every start adds files.
        self.folders.remove(&kubelet);
        self.files.retain(|path| !rancher.writes(path));
        let policy = rancher.settings.get("audit-policy-file");
        self.defaults.insert(policy.map_or_else(|| folder.join("audit-policy.yaml"), PathBuf::from));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_attributes_during_the_boot_is_passed_over() {
        let ago = |minutes| Timestamp::now() - SignedDuration::from_mins(minutes);
        let (started, booted) = (ClockReading::shown(ago(59)).unwrap(), ClockReading::shown(ago(60)).unwrap());
        for (case, changed, written, folder_written, is_touch) in [
            ("chmod during the boot", 58, 900, 900, true),
            ("written during the boot", 58, 58, 900, false),
            ("an old file was moved here", 58, 900, 58, false),
            ("later, it may be `cp -p` of a backup", 30, 900, 900, false),
        ] {
            let written = [ago(written), ago(folder_written)];
            assert_eq!(is_touch_at_boot(ago(changed), written, started, booted), is_touch, "{case}");
        }
    }
}
