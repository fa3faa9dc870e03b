//! Finds and reads the kubeconfig. Its content never reaches an error, since it holds keys.
//!
//! kube's own reader refuses files that kubectl reads, so only the chosen cluster and user become kube's types.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster};
use noderoll_core::text::{self, scalar_text};
use serde_json::Value;

use crate::failure::{Failure, Outcome, invalid};
use crate::file;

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
    /// The first of the default locations that exists. If that file is broken, the later ones are not tried.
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

    /// The cluster and user of `context`, or of the current one. As for kubectl, the rest may be incomplete.
    pub fn select(&self, context: Option<&str>) -> Outcome<(Cluster, AuthInfo)> {
        let files = self.read()?;
        let contexts = files.iter().flat_map(|file| file.entries("contexts")).map(|(name, _)| name);
        let known = text::few(contexts, 8);
        let known = if known.is_empty() { "It has none.".into() } else { format!("It has {known}.") };
        let current = files.iter().find_map(|file| scalar_text(&file.content["current-context"]));
        let name = context.map(String::from).or(current).ok_or_else(|| {
            invalid(format!("The kubeconfig has no current context; choose one with `context`. {known}"))
        })?;
        let find = |list: &str, name: &str| files.iter().find_map(|file| file.entry(list, name));
        let context = find("contexts", &name)
            .ok_or_else(|| invalid(format!("The kubeconfig has no context \"{}\". {known}", text::clip(&name, 100))))?;
        let named = |key: &str| scalar_text(&context[key]).unwrap_or_default();
        let cluster = find("clusters", &named("cluster")).ok_or_else(|| {
            let missing = text::clip(&named("cluster"), 100);
            invalid(format!(
                "The kubeconfig's context \"{name}\" names the cluster \"{missing}\", which it does not define."
            ))
        })?;
        let misshapen = |part: &str| {
            invalid(format!("The kubeconfig's {part} for context \"{name}\" has a field of the wrong type."))
        };
        let user = find("users", &named("user")).map(serde_json::from_value).transpose();
        Ok((
            serde_json::from_value(cluster).map_err(|_| misshapen("cluster"))?,
            user.map_err(|_| misshapen("user"))?.unwrap_or_default(),
        ))
    }

    fn read(&self) -> Outcome<Vec<File>> {
        let paths = match self {
            Self::Inline(content) => {
                return Ok(vec![File::parse(content, Path::new("")).map_err(|cause| unreadable("option", &cause))?]);
            }
            Self::Files(paths) => paths,
        };
        let mut files = Vec::new();
        for path in paths {
            let file = match file::read_text(path) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => continue,
                Err(error) => Err(error.to_string()),
                Ok(content) => File::parse(&content, path.parent().unwrap_or(path)),
            };
            files.push(file.map_err(|cause| unreadable(&shown(path), &cause))?);
        }
        if files.is_empty() {
            return Err(unreadable(
                &text::few(paths.iter().map(|path| shown(path)), 5),
                "there is no such file on this host",
            ));
        }
        Ok(files)
    }
}

struct File {
    content: Value,
    /// What its relative paths start from.
    folder: PathBuf,
}

impl File {
    fn parse(yaml: &str, folder: &Path) -> Result<Self, String> {
        let mut content = file::parse_yaml(yaml)?;
        let is_list = |key: &&str| content[*key].is_array() || content[*key].is_null();
        if !(content.is_object() || content.is_null()) || !["clusters", "contexts", "users"].iter().all(is_list) {
            return Err("it is not in a kubeconfig's shape, with lists of clusters, contexts and users".into());
        }
        drop_blanks(&mut content);
        Ok(Self { content, folder: folder.into() })
    }

    fn entries(&self, list: &str) -> impl Iterator<Item = (String, &Value)> {
        let entries = self.content[list].as_array().into_iter().flatten();
        entries.filter_map(|entry| Some((scalar_text(&entry["name"])?, entry)))
    }

    /// The `cluster` of an entry of `clusters`, and so on, with relative paths resolved.
    fn entry(&self, list: &str, name: &str) -> Option<Value> {
        let (_, entry) = self.entries(list).filter(|(known, _)| known == name).last()?;
        let mut body = entry.get(list.trim_end_matches('s'))?.clone();
        for field in ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile", "/exec/command"] {
            // A command without a slash is looked for on PATH.
            if let Some(Value::String(path)) = body.pointer_mut(field)
                && (field != "/exec/command" || path.contains('/'))
            {
                *path = self.folder.join(&*path).to_string_lossy().into();
            }
        }
        Some(body)
    }
}

/// Removes null and empty fields, which kubectl treats as not set.
fn drop_blanks(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| !value.is_null() && (value != "" || key == "value"));
            fields.values_mut().for_each(drop_blanks);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_blanks),
        _ => {}
    }
}

fn shown(path: &Path) -> String {
    if path.as_os_str().len() > LONGEST_QUOTED_PATH { "(a very long path)".into() } else { path.display().to_string() }
}

fn unreadable(which: &str, cause: &str) -> Failure {
    invalid(format!("The kubeconfig {which} cannot be read: {cause}."))
}
