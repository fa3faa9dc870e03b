//! Requests to the API server.

use std::time::Duration;

use http::{HeaderValue, Method, header};
use kube::core::params::{ListParams, WatchParams};
use noderoll_core::model::{JSON, Path};
use serde_json::Value;

pub const ONLY_METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const MERGE_PATCH: &str = "application/merge-patch+json";
const USER_AGENT: &str = concat!("noderoll/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug)]
pub struct Request {
    path: Path,
    verb: Verb,
    accept: &'static str,
}

/// kube builds lists and watches. Its other builders take a collection and a name, which does not fit `/readyz` or
/// API discovery, so everything else is a method on a complete path.
#[derive(Clone, Debug)]
enum Verb {
    List(ListParams),
    Watch(WatchParams, String),
    Plain(Method, Option<Value>),
}

impl Request {
    pub fn get(path: Path) -> Self {
        Self { path, verb: Verb::Plain(Method::GET, None), accept: JSON }
    }

    /// One page. `token` is the previous page's continue token, or empty.
    pub fn list(path: Path, limit: u32, token: &str) -> Self {
        Self { path, verb: Verb::List(ListParams::default().limit(limit).continue_token(token)), accept: JSON }
    }

    /// The changes since `resource_version`. The server ends the watch after `period`.
    pub(super) fn watch(path: Path, resource_version: &str, period: Duration) -> Self {
        let params = WatchParams::default().timeout(period.as_secs().try_into().unwrap_or(u32::MAX));
        Self { path, verb: Verb::Watch(params, resource_version.into()), accept: JSON }
    }

    /// A PATCH is a JSON merge patch.
    pub fn write(method: Method, path: Path, body: Value) -> Self {
        Self { path, verb: Verb::Plain(method, Some(body)), accept: JSON }
    }

    pub(super) fn is_write(&self) -> bool {
        matches!(self.verb, Verb::Plain(_, Some(_)))
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn to_http(&self) -> anyhow::Result<http::Request<kube::client::Body>> {
        let builder = kube::core::Request::new(&self.path.path);
        let mut request = match &self.verb {
            Verb::List(params) => builder.list(params)?,
            Verb::Watch(params, version) => builder.watch(params, version)?,
            Verb::Plain(method, body) => http::Request::builder()
                .method(method)
                .uri(&self.path.path)
                .header(header::CONTENT_TYPE, if method == Method::PATCH { MERGE_PATCH } else { JSON })
                .body(body.as_ref().map(|body| body.to_string().into_bytes()).unwrap_or_default())?,
        };
        if !self.path.query.is_empty() {
            let separator = if request.uri().query().is_some() { '&' } else { '?' };
            *request.uri_mut() = format!("{}{separator}{}", request.uri(), self.path.query.join("&")).parse()?;
        }
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(self.accept));
        // The server then compresses answers above 128 KiB. For whole pods that would cost too much time.
        if [JSON, ONLY_METADATA].contains(&self.accept) && !matches!(self.verb, Verb::Watch(..)) {
            request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        Ok(request.map(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_change_the_shape_of_a_url() {
        let path = || Path::pods("a/../b?x").only("n,m&o");
        for (request, parameters) in [
            (Request::get(path()), ""),
            (Request::list(path(), 5, "t&u=#"), "&limit=5&continue=t%26u%3D%23&"),
            (
                Request::watch(path(), "1&2", Duration::from_secs(9)),
                "&watch=true&timeoutSeconds=9&allowWatchBookmarks=true&resourceVersion=1%262&",
            ),
        ] {
            assert_eq!(
                request.to_http().unwrap().uri().to_string(),
                format!(
                    "/api/v1/namespaces/a%2F..%2Fb%3Fx/pods?{parameters}fieldSelector=metadata.name%3Dn%5C%2Cm%26o"
                )
            );
        }
    }
}
