//! Finds and reads the kubeconfig. Its content never reaches an error, since it holds keys.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};

use crate::failure::{Failure, Outcome, invalid};
use crate::{file, text};

pub const ADMIN_FILES: [&str; 3] =
    ["/etc/rancher/rke2/rke2.yaml", "/etc/rancher/k3s/k3s.yaml", "/etc/kubernetes/admin.conf"];
/// A longer "path" is more likely the kubeconfig itself, in base64.
const LONGEST_QUOTED_PATH: usize = 200;

#[derive(Clone)]
pub enum Source {
    /// Merged as kubectl does: the first to set a value wins, and missing files are passed over.
    Files(Vec<PathBuf>),
    Inline(String),
}

impl Source {
    /// The first of the usual places that has anything. A broken one is an error, not a reason to go on.
    pub fn usual() -> Option<Self> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let listed: Vec<_> = std::env::split_paths(&listed)
            .filter(|path| !path.as_os_str().is_empty())
            .map(|path| shellexpand::tilde(&path.to_string_lossy()).as_ref().into())
            .collect();
        if !listed.is_empty() {
            return Some(Self::Files(listed));
        }
        let own = std::env::home_dir().map(|home| home.join(".kube/config"));
        let mut places = own.into_iter().chain(ADMIN_FILES.map(PathBuf::from));
        places.find(|path| path.exists()).map(|path| Self::Files(vec![path]))
    }

    /// The cluster and user of `context`, or of the current one.
    pub fn select(&self, context: Option<&str>) -> Outcome<(Cluster, AuthInfo)> {
        let config = self.read()?;
        let known = text::few(config.contexts.iter().map(|named| &named.name), 8);
        let known = if known.is_empty() { "It has none.".into() } else { format!("It has {known}.") };
        let name =
            (context.or(config.current_context.as_deref()).filter(|name| !name.is_empty())).ok_or_else(|| {
                invalid(format!("The kubeconfig has no current context; choose one with `context`. {known}"))
            })?;
        let context = (config.contexts.iter().find(|named| named.name == name))
            .and_then(|named| named.context.as_ref())
            .ok_or_else(|| invalid(format!("The kubeconfig has no context \"{}\". {known}", text::clip(name, 100))))?;
        let lacks = |what: &str, missing: &str| {
            invalid(format!(
                "The kubeconfig's context \"{name}\" names the {what} \"{missing}\", which it does not define."
            ))
        };
        let cluster = (config.clusters.iter().find(|named| named.name == context.cluster))
            .and_then(|named| named.cluster.clone())
            .ok_or_else(|| lacks("cluster", &context.cluster))?;
        let user = config.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
        Ok((cluster, user.and_then(|named| named.auth_info.clone()).unwrap_or_default()))
    }

    fn read(&self) -> Outcome<Kubeconfig> {
        let paths = match self {
            Self::Inline(content) => {
                return Kubeconfig::from_yaml(content).map_err(|error| unreadable("option", &cause(&error)));
            }
            Self::Files(paths) => paths,
        };
        let (mut merged, mut missing) = (None::<Kubeconfig>, Vec::new());
        for path in paths {
            match file::check_readable(path) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
                    missing.push(shown(path))
                }
                Err(error) => return Err(unreadable(&shown(path), &error.to_string())),
                Ok(()) => {
                    let config =
                        Kubeconfig::read_from(path).and_then(|next| merged.take().unwrap_or_default().merge(next));
                    merged = Some(config.map_err(|error| unreadable(&shown(path), &cause(&error)))?);
                }
            }
        }
        merged.ok_or_else(|| unreadable(&text::few(missing, 5), "there is no such file on this host"))
    }
}

fn shown(path: &Path) -> String {
    if path.as_os_str().len() > LONGEST_QUOTED_PATH { "(a very long path)".into() } else { path.display().to_string() }
}

fn unreadable(which: &str, cause: &str) -> Failure {
    invalid(format!("The kubeconfig {which} cannot be read: {cause}."))
}

/// The parser's own message quotes the nearby lines.
fn cause(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            format!("it is not valid YAML, or not in a kubeconfig's shape{}", place.unwrap_or_default())
        }
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        other => other.to_string(),
    }
}
