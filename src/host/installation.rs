//! How RKE2 or k3s is installed on this host, as far as the ready-made playbooks need to know.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::rancher::Rancher;
use super::{Identity, Service, config, files};

/// Rancher's agent, or the settings that it writes. It applies Rancher's own version at each of its starts.
pub fn is_provisioned_by_rancher(here: &Identity) -> bool {
    let has_its_settings = here.rancher.as_ref().is_some_and(|it| it.drop_in_folder().join("50-rancher.yaml").exists());
    has_its_settings || files::system("/etc/systemd/system/rancher-system-agent.service").exists()
}

/// A key is null where it cannot be told, and `product` is so under kubeadm.
pub fn describe(service: &Service, here: &Identity) -> Value {
    let rancher = here.rancher.as_ref();
    // What the playbooks leave behind when a run is cut short.
    let job_folders =
        ["noderoll-upgrade", "noderoll-configure"].iter().filter_map(|name| Some(rancher?.data_dir.join(name)));
    json!({
        "job_folders": job_folders.filter(|folder| folder.exists()).collect::<Vec<_>>(),
        "product": rancher.map(|rancher| rancher.product),
        "program": rancher.and_then(|rancher| rancher.program(service).ok()),
        "config_file": rancher.map(|rancher| &rancher.config_file),
        "config_digests": rancher.map(config_digests),
        "data_dir": rancher.map(|rancher| &rancher.data_dir),
        "unit_files": service.files,
        "changed_files": config::changes(service, here, false).ok().map(|changes| changes.files),
        "by_rancher": is_provisioned_by_rancher(here),
        // As the releases name it.
        "cpu": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
    })
}

/// They spare `configure` two modules on each host whose file is right. It compares a file that is not named here itself.
fn config_digests(rancher: &Rancher) -> Map<String, Value> {
    let mut digests = Map::new();
    for path in [rancher.config_file.clone()].iter().chain(rancher.drop_ins().iter().flatten()) {
        if let Some(Ok(content)) = path.is_file().then(|| fs::read(path)) {
            digests.insert(path.display().to_string(), BASE64_STANDARD.encode(Sha256::digest(content)).into());
        }
    }
    digests
}
