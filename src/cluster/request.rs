//! Requests to the API server. Every name and selector is escaped here, so it stays text.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
pub const JSON: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Path {
    path: String,
    query: String,
}

impl Path {
    pub fn root() -> Self {
        Self { path: String::new(), query: String::new() }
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
        self.query.push(if self.query.is_empty() { '?' } else { '&' });
        self.query.push_str(key);
        self.query.push('=');
        self.query.extend(utf8_percent_encode(value, RESERVED));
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

#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: Path,
    body: Option<Value>,
    accept: &'static str,
}

impl Request {
    pub fn get(path: Path) -> Self {
        Self { method: Method::GET, path, body: None, accept: JSON }
    }

    /// A PATCH is a JSON merge patch.
    pub fn write(method: Method, path: Path, body: Value) -> Self {
        Self { method, path, body: Some(body), accept: JSON }
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn to_http(&self) -> http::Result<http::Request<kube::client::Body>> {
        let content_type = if self.method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = self.body.as_ref().map(|body| body.to_string().into_bytes()).unwrap_or_default();
        http::Request::builder()
            .method(self.method.clone())
            .uri(format!("{}{}", self.path.path, self.path.query))
            .header(http::header::ACCEPT, self.accept)
            .header(http::header::CONTENT_TYPE, content_type)
            .header(http::header::USER_AGENT, concat!("noderoll/", env!("CARGO_PKG_VERSION")))
            .body(body.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_change_the_shape_of_a_url() {
        let request = Request::get(Path::pods("a/../b?x").only("n,m&o")).to_http().unwrap();
        assert_eq!(
            request.uri().to_string(),
            "/api/v1/namespaces/a%2F..%2Fb%3Fx/pods?fieldSelector=metadata.name%3Dn%5C%2Cm%26o"
        );
    }
}
