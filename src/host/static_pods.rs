//! The static pods that this host's node runs once it has started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use noderoll_core::proof::{KUBE_PROXY, RKE2_PODS};

use super::settings::Settings;
use super::{Identity, Service, files};
use crate::file;

/// `namespace/name` of each. RKE2 removes its own manifests at a start and writes them again when it is ready to, so
/// those go by its settings.
pub fn list(service: &Service, here: &Identity) -> anyhow::Result<Vec<String>> {
    let folder = folder(service, here)?;
    ensure!(folder.is_dir(), "{} is no folder", folder.display());
    let rke2 = here.rancher.as_ref().filter(|rancher| rancher.product == "rke2");
    let is_rke2s = |file: &str| rke2.is_some() && RKE2_PODS.iter().any(|(pod, _)| file == format!("{pod}.yaml"));
    // The kubelet reads every file whose name does not start with a dot.
    let manifests = files::list(&folder, |file| !file.starts_with('.') && !is_rke2s(file))?;
    let mut pods =
        manifests.iter().filter(|it| !it.is_dir()).map(|it| pod_of(it)).collect::<Result<BTreeSet<_>, _>>()?;
    if let Some(rke2) = rke2 {
        let runs =
            |(pod, off): &&(&str, &str)| if here.server { !is_off(&rke2.settings, off) } else { *pod == KUBE_PROXY };
        pods.extend(RKE2_PODS.iter().filter(runs).map(|(pod, _)| format!("kube-system/{pod}")));
    }
    Ok(Vec::from_iter(pods))
}

/// RKE2 turns two of these settings on by itself.
fn is_off(settings: &Settings, setting: &str) -> bool {
    settings.is_on(setting)
        || match setting {
            "disable-etcd" => settings.get("datastore-endpoint").is_some(),
            "disable-cloud-controller" => {
                matches!(settings.get("cloud-provider-name"), Some("rancher-vsphere" | "harvester"))
            }
            _ => false,
        }
}

/// A manifest that cannot be read is an error: the kubelet drops its pod too, but nobody meant that.
fn pod_of(manifest: &Path) -> anyhow::Result<String> {
    let place = || manifest.display().to_string();
    let pod = file::parse_yaml(&files::read(manifest)?.unwrap_or_default()).map_err(|cause| anyhow!(cause));
    let pod = pod.with_context(place)?;
    let name = pod["metadata"]["name"].as_str().context("it names no pod").with_context(place)?;
    Ok(format!("{}/{name}", pod["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or("default")))
}

/// The kubelet's flag outranks its config file and that file's drop-ins.
fn folder(service: &Service, here: &Identity) -> anyhow::Result<PathBuf> {
    let (flags, usual, own_drop_ins) = match &here.rancher {
        Some(rancher) => (
            rancher.settings.handed_to("kubelet"),
            rancher.data_dir.join("agent/pod-manifests"),
            Some(rancher.data_dir.join("agent/etc/kubelet.conf.d")),
        ),
        None => (Settings::of_arguments(&service.arguments), files::system("/etc/kubernetes/manifests"), None),
    };
    let mut configs = Vec::new();
    let drop_ins = |folder: &Path| files::list(folder, |name| name.ends_with(".conf"));
    configs.extend(own_drop_ins.as_deref().map(drop_ins).transpose()?.unwrap_or_default());
    configs.extend(flags.get("config").map(PathBuf::from));
    configs.extend(flags.get("config-dir").map(|it| drop_ins(Path::new(it))).transpose()?.unwrap_or_default());
    let mut config = Settings::default();
    for path in &configs {
        config.extend(Settings::of_file(path)?);
    }
    Ok(flags.get("pod-manifest-path").or(config.get("staticPodPath")).map_or(usual, PathBuf::from))
}
