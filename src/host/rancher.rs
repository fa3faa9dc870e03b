//! Where RKE2 or k3s keeps its program, its settings and its data on this host. The two are laid out alike.

use noderoll_core::order::Order;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::settings::Settings;
use super::{Service, files};

/// Where the installers put the program. sudo's PATH often lacks these.
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/local/bin", "/opt/rke2/bin", "/opt/bin", "/usr/bin"];

/// The settings that are read here and that have a variable, which starts with `RKE2_` or `K3S_`.
const VARIABLES: [(&str, &str); 16] = [
    ("DATA_DIR", "data-dir"),
    ("NODE_NAME", "node-name"),
    ("KUBECONFIG_OUTPUT", "write-kubeconfig"),
    ("AUDIT_POLICY_FILE", "audit-policy-file"),
    ("CLOUD_PROVIDER_CONFIG", "cloud-provider-config"),
    ("CLOUD_PROVIDER_NAME", "cloud-provider-name"),
    ("DATASTORE_ENDPOINT", "datastore-endpoint"),
    ("DATASTORE_CAFILE", "datastore-cafile"),
    ("DATASTORE_CERTFILE", "datastore-certfile"),
    ("DATASTORE_KEYFILE", "datastore-keyfile"),
    ("TOKEN_FILE", "token-file"),
    ("AGENT_TOKEN_FILE", "agent-token-file"),
    ("VPN_AUTH_FILE", "vpn-auth-file"),
    ("RESOLV_CONF", "resolv-conf"),
    ("KUBELET_PATH", "kubelet-path"),
    ("POD_SECURITY_ADMISSION_CONFIG_FILE", "pod-security-admission-config-file"),
];
/// The files and folders that the product writes in its data folder, and that a setting may name.
const WRITTEN: [&str; 7] = [
    "bin",
    "server/cred",
    "server/tls",
    "server/etc/cloud-config.yaml",
    "server/etc/egress-selector-config.yaml",
    "agent/etc/resolv.conf",
    "agent/etc/kubelet.conf.d/10-cli-config.conf",
];
pub const USUAL_API_PORT: u16 = 6443;

pub struct Rancher {
    /// `rke2` or `k3s`.
    pub product: &'static str,
    pub config_file: PathBuf,
    pub settings: Settings,
    pub data_dir: PathBuf,
    /// Each config file that gave no settings for being malformed, with the cause.
    pub malformed: Vec<String>,
}

impl Rancher {
    const PRODUCTS: [&str; 2] = ["rke2", "k3s"];

    /// Reads what the product reads: its variables, its config file, the drop-ins by name, then its command line. The
    /// last one wins.
    pub fn read(product: &'static str, service: &Service, data_dir: Option<&Path>) -> anyhow::Result<Self> {
        let variable = |name| service.environment.get(&variable_name(product, name)).filter(|value| !value.is_empty());
        let flags = Settings::of_arguments(&service.arguments);
        let config_file = (variable("CONFIG_FILE").map(PathBuf::from).or(flags.get("config").map(PathBuf::from)))
            .unwrap_or_else(|| config_folder(product).join("config.yaml"));
        let (mut of_files, mut malformed) = (Settings::default(), Vec::new());
        for path in std::iter::once(config_file.clone()).chain(drop_ins(&config_file)?) {
            let added = of_files.add_yaml(&files::read(&path)?.unwrap_or_default());
            malformed.extend(added.err().map(|cause| format!("{}: {cause}", path.display())));
        }
        let mut settings: Settings =
            VARIABLES.iter().filter_map(|(name, setting)| Some(((*setting).into(), variable(name)?.clone()))).collect();
        settings.extend(of_files);
        settings.extend(flags);
        // A service starts in the root folder.
        let configured = settings.get("data-dir").map(|path| Path::new("/").join(path));
        let usual = || files::system("/var/lib/rancher").join(product);
        let data_dir = data_dir.map(PathBuf::from).or(configured).unwrap_or_else(usual);
        Ok(Self { product, config_file, settings, data_dir, malformed })
    }

    /// Both products, but first the one whose config folder is there.
    pub fn likeliest_products() -> [&'static str; 2] {
        let mut products = Self::PRODUCTS;
        products.order_by_key(|product| !config_folder(product).is_dir());
        products
    }

    /// The product that the unit's program is named after, or else the unit itself.
    pub fn product_of(service: &Service) -> Option<&'static str> {
        let names = [service.program.as_deref().map_or("", files::name), &service.name];
        names.iter().find_map(|name| Self::PRODUCTS.into_iter().find(|product| name.starts_with(product)))
    }

    /// The name that the settings give the node, where no certificate tells yet.
    pub fn node_name(&self) -> anyhow::Result<String> {
        let name = self.settings.get("node-name").map_or_else(super::process::hostname, String::from);
        if !self.settings.is_on("with-node-id") {
            return Ok(name);
        }
        let id = files::read(&files::system("/etc/rancher/node/id"))?;
        Ok(id.map_or(name.clone(), |id| format!("{name}-{}", id.trim())))
    }

    /// RKE2 has no setting for it, and all its kubeconfigs have the port. Some of k3s's have that of a local proxy.
    pub fn api_port(&self) -> Option<u16> {
        (self.product == "k3s").then(|| self.settings.port("https-listen-port").unwrap_or(USUAL_API_PORT))
    }

    pub fn config_folder(&self) -> PathBuf {
        config_folder(self.product)
    }

    pub fn drop_ins(&self) -> anyhow::Result<Vec<PathBuf>> {
        drop_ins(&self.config_file)
    }

    pub fn drop_in_folder(&self) -> PathBuf {
        self.config_file.with_added_extension("d")
    }

    /// Whether the product itself writes this file, at its start or as it runs.
    pub fn writes(&self, path: &Path) -> bool {
        if path == self.config_folder().join("rke2-pss.yaml") {
            return self.settings.get("pod-security-admission-config-file").is_none();
        }
        let Ok(path) = path.strip_prefix(&self.data_dir) else { return false };
        let defaults = format!("agent/etc/kubelet.conf.d/00-{}-defaults.conf", self.product);
        let is_credential = path.parent() == Some(Path::new("agent"))
            && path.extension().is_some_and(|end| end == "crt" || end == "key" || end == "kubeconfig");
        is_credential || path.starts_with(defaults) || WRITTEN.iter().any(|written| path.starts_with(written))
    }

    pub fn variable_name(&self, name: &str) -> String {
        variable_name(self.product, name)
    }

    /// The program that a restart would run. The unit names it, unless it starts a wrapper.
    pub fn program(&self, service: &Service) -> anyhow::Result<PathBuf> {
        let named = service.program.clone().filter(|path| files::name(path) == self.product);
        let usual = || {
            let mut places = PROGRAM_FOLDERS.iter().map(|folder| files::system(folder).join(self.product));
            places.find(|path| path.is_file())
        };
        named.or_else(|| which::which(self.product).ok()).or_else(usual).with_context(|| {
            format!("the program {} is not on PATH, nor in {}", self.product, PROGRAM_FOLDERS.join(", "))
        })
    }
}

fn config_folder(product: &str) -> PathBuf {
    files::system("/etc/rancher").join(product)
}

fn variable_name(product: &str, name: &str) -> String {
    format!("{}_{name}", product.to_uppercase())
}

fn drop_ins(config_file: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_yaml = |name: &str| [".yaml", ".yml"].iter().any(|end| name.to_lowercase().ends_with(end));
    let mut paths = files::list(&config_file.with_added_extension("d"), is_yaml)?;
    paths.retain(|path| !path.is_dir());
    Ok(paths)
}
