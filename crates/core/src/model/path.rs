//! Where an object is on the API server. Every name and selector is escaped here, so it stays text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug)]
pub struct Path {
    pub path: String,
    /// Escaped `key=value` pairs.
    pub query: Vec<String>,
}

impl Path {
    pub fn root() -> Self {
        Self { path: String::new(), query: Vec::new() }
    }

    /// The root of an API version, such as `v1` or `apps/v1`.
    pub fn version(api_version: &str) -> Self {
        match api_version.split_once('/') {
            Some((group, version)) => Self::root().join("apis").join(group).join(version),
            None => Self::root().join("api").join(api_version),
        }
    }

    /// The objects of one resource. An empty `namespace` stands for all, or for none.
    pub fn of(api_version: &str, namespace: &str, plural: &str) -> Self {
        match namespace {
            "" => Self::version(api_version).join(plural),
            _ => Self::version(api_version).join("namespaces").join(namespace).join(plural),
        }
    }

    pub fn pods(namespace: &str) -> Self {
        Self::of("v1", namespace, "pods")
    }

    pub fn pods_on(node: &str) -> Self {
        Self::pods("").where_fields(&[("spec.nodeName", node)])
    }

    pub fn nodes() -> Self {
        Self::of("v1", "", "nodes")
    }

    pub fn join(mut self, segment: &str) -> Self {
        self.path.push('/');
        self.path.extend(utf8_percent_encode(segment, RESERVED));
        self
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.query.push(format!("{key}={}", utf8_percent_encode(value, RESERVED)));
        self
    }

    pub fn where_fields(self, fields: &[(&str, &str)]) -> Self {
        let escaped = |value: &str| value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let terms: Vec<_> = fields.iter().map(|(field, value)| format!("{field}={}", escaped(value))).collect();
        self.with("fieldSelector", &terms.join(","))
    }

    pub fn only(self, name: &str) -> Self {
        self.where_fields(&[("metadata.name", name)])
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        if dry_run { self.with("dryRun", "All") } else { self }
    }
}
