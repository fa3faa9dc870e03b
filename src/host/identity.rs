//! Which node this host is, and what it does in the cluster, read from RKE2's, k3s's or kubeadm's files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Map, Value};

use crate::ansible::{Kind, scalar_text};
use crate::cluster::ADMIN_FILES;
use crate::failure::{Outcome, invalid};
use crate::file;

pub struct Identity {
    /// From the kubelet's certificate, which is the name that the API server knows it by.
    pub certified_name: Option<String>,
    pub configured_name: Option<String>,
    pub server: bool,
    pub api_server: bool,
    /// Where its etcd member serves /health and /metrics. None if it has no member.
    pub etcd: Option<String>,
    pub kubeconfig: Option<PathBuf>,
}

impl Identity {
    pub fn read(unit: &str, data_dir: Option<&Path>) -> Outcome<Self> {
        let identity = match ["rke2", "k3s"].into_iter().find(|product| unit.starts_with(product)) {
            Some(product) => Self::of_rancher(product, Some(!unit.contains("agent")), data_dir),
            None if unit == "kubelet" && data_dir.is_none() => Self::of_kubeadm(),
            None => Self::of_any(data_dir),
        };
        identity.map_err(|error| {
            invalid(format!("This host's node cannot be identified: {error:#}. The task needs root: use `become`."))
        })
    }

    /// Under a unit of the user's own, only the files can tell.
    fn of_any(data_dir: Option<&Path>) -> anyhow::Result<Self> {
        for product in ["rke2", "k3s"] {
            let identity = Self::of_rancher(product, None, data_dir)?;
            if identity.certified_name.is_some() || data_dir.is_some() {
                return Ok(identity);
            }
        }
        Self::of_kubeadm()
    }

    fn of_rancher(product: &str, server: Option<bool>, data_dir: Option<&Path>) -> anyhow::Result<Self> {
        let settings = merged_settings(&Path::new("/etc/rancher").join(product))?;
        let setting = |key: &str| settings.get(key).and_then(scalar_text);
        let data_dir = (data_dir.map(PathBuf::from).or(setting("data-dir").map(PathBuf::from)))
            .unwrap_or_else(|| Path::new("/var/lib/rancher").join(product));
        let has = |path: &str| data_dir.join(path).try_exists().with_context(|| data_dir.display().to_string());
        let server = match server {
            Some(server) => server,
            None => has("server/tls")?,
        };
        let disabled =
            setting("disable-apiserver").and_then(|value| Kind::Bool.coerce(value.into())) == Some(true.into());
        let etcd_only =
            disabled || (has("agent/pod-manifests/etcd.yaml")? && !has("agent/pod-manifests/kube-apiserver.yaml")?);
        let written =
            setting("write-kubeconfig").unwrap_or_else(|| format!("/etc/rancher/{product}/{product}.yaml")).into();
        let etcd =
            (server && has("server/db/etcd/member")?).then(|| etcd_address(&data_dir.join("server/db/etcd/config")));
        Ok(Self {
            certified_name: certified_name(&data_dir.join("agent/client-kubelet.crt"))?,
            configured_name: setting("node-name"),
            server,
            api_server: server && !etcd_only,
            etcd: etcd.transpose()?,
            kubeconfig: [written, data_dir.join("server/cred/admin.kubeconfig")]
                .into_iter()
                .find(|path| server && path.exists()),
        })
    }

    fn of_kubeadm() -> anyhow::Result<Self> {
        let runs = |name: &str| Path::new("/etc/kubernetes/manifests").join(name).try_exists();
        let (api_server, etcd_member) = (runs("kube-apiserver.yaml")?, runs("etcd.yaml")?);
        Ok(Self {
            certified_name: certified_name(Path::new("/var/lib/kubelet/pki/kubelet-client-current.pem"))?,
            configured_name: None,
            server: api_server || etcd_member,
            api_server,
            etcd: etcd_member.then(|| super::etcd::USUAL_ADDRESS.into()),
            kubeconfig: Some(PathBuf::from(ADMIN_FILES[2])).filter(|path| path.exists()),
        })
    }

    /// Without a certificate this is the name that the kubelet would choose.
    pub fn name(&self) -> String {
        self.certified_name.clone().or(self.configured_name.clone()).unwrap_or_else(super::hostname).to_lowercase()
    }

    pub fn roles(&self) -> Vec<&'static str> {
        let roles = [
            ("agent", !self.server),
            ("server", self.server),
            ("control-plane", self.api_server),
            ("etcd", self.etcd.is_some()),
        ];
        roles.into_iter().filter(|(_, held)| *held).map(|(role, _)| role).collect()
    }
}

fn read_if_there(path: &Path) -> anyhow::Result<Option<String>> {
    match file::read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).with_context(|| path.display().to_string()),
    }
}

/// A file that is missing, or that RKE2 would reject, gives no settings.
fn read_settings(path: &Path) -> anyhow::Result<Map<String, Value>> {
    match read_if_there(path)?.map(|content| file::parse_yaml(&content)) {
        Some(Ok(Value::Object(settings))) => Ok(settings),
        _ => Ok(Map::new()),
    }
}

/// `config.yaml`, then its drop-ins in the order of their names. The last to set a value wins.
fn merged_settings(folder: &Path) -> anyhow::Result<Map<String, Value>> {
    let entries = folder.join("config.yaml.d").read_dir().into_iter().flatten().flatten();
    let mut drop_ins: Vec<_> = entries.map(|entry| entry.path()).collect();
    drop_ins.retain(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
    drop_ins.sort();
    let mut merged = read_settings(&folder.join("config.yaml"))?;
    for path in drop_ins {
        merged.extend(read_settings(&path)?);
    }
    Ok(merged)
}

/// The loopback address among those in the configuration that RKE2 and k3s write for etcd.
fn etcd_address(config: &Path) -> anyhow::Result<String> {
    let config = Value::Object(read_settings(config)?);
    let mut addresses = config["listen-metrics-urls"].as_str().unwrap_or_default().split(',');
    Ok(addresses
        .find(|address| address.starts_with("http://127.") || address.starts_with("http://[::1]"))
        .unwrap_or(super::etcd::USUAL_ADDRESS)
        .into())
}

fn certified_name(path: &Path) -> anyhow::Result<Option<String>> {
    let Some(content) = read_if_there(path)? else { return Ok(None) };
    let mut blocks = x509_parser::pem::Pem::iter_from_buffer(content.as_bytes()).map_while(Result::ok);
    let name = blocks.find_map(|block| {
        let certificate = block.parse_x509().ok()?;
        let subject = certificate.subject().iter_common_name().next()?.as_str().ok()?;
        subject.strip_prefix("system:node:").map(String::from)
    });
    name.map(Some).with_context(|| format!("{} holds no node's certificate", path.display()))
}
