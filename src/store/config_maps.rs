//! Our ConfigMaps in kube-system. Their contents change only by compare-and-swap.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http::Method;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use noderoll_core::history::stored::Unreadable;
use noderoll_core::model::{ApiError, Path, Resource};
use serde_json::json;

use crate::failure::{Code, Outcome};
use crate::kube::client::{Api, Request, Watch};

/// Far more than this module ever packs.
const MOST_UNPACKED_BYTES: u64 = 128 << 20;

#[derive(Clone)]
pub(super) struct ConfigMaps {
    pub api: Api,
    pub dry_run: bool,
}

/// The core crate knows nothing of k8s-openapi, so its `Resource` needs a type of ours.
#[derive(serde::Deserialize)]
pub(super) struct Watched(pub ConfigMap);

impl Resource for Watched {
    fn uid(&self) -> &str {
        self.0.metadata.uid.as_deref().unwrap_or_default()
    }
}

fn collection() -> Path {
    Path::of("v1", "kube-system", "configmaps")
}

/// RBAC answers 403. A policy or a webhook chooses its own code, and a webhook that is down gives 500. A write that
/// follows has its own retries, so nothing is lost if the error was a passing one.
fn is_refusal(error: &ApiError) -> bool {
    error.code().is_some_and(|code| matches!(code, 400..=500) && !matches!(code, 404 | 408 | 409 | 429))
}

pub(super) fn gzip(parts: &mut dyn Iterator<Item = Vec<u8>>, level: Compression) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), level);
    parts.for_each(|part| packed.write_all(&part).expect("it writes to memory"));
    packed.finish().expect("it writes to memory")
}

pub(super) fn gunzip(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut content = Vec::new();
    GzDecoder::new(packed).take(MOST_UNPACKED_BYTES).read_to_end(&mut content)?;
    // The reading has touched the spare room too, and the saved pods are kept for the whole call.
    content.shrink_to_fit();
    Ok(content)
}

pub(super) fn pack(text: &str) -> ByteString {
    ByteString(gzip(&mut std::iter::once(text.into()), Compression::new(3)))
}

pub(super) fn unpack(packed: &ByteString) -> Result<String, Unreadable> {
    let text = gunzip(&packed.0).and_then(|content| std::io::read_to_string(&content[..]));
    text.map_err(|error| Unreadable::Malformed(error.to_string()))
}

impl ConfigMaps {
    pub async fn get(&self, name: &str) -> Outcome<Option<ConfigMap>> {
        Ok(self.api.get(collection().join(name)).await?)
    }

    /// The outer None is for a refused permission.
    pub async fn get_if_permitted(&self, name: &str) -> Outcome<Option<Option<ConfigMap>>> {
        match self.api.get_optional(collection().join(name)).await {
            Err(error) if error.code() == Some(403) => Ok(None),
            stored => Ok(Some(stored?)),
        }
    }

    /// Asks with a dry run. The right to read does not tell, since many accounts may read every ConfigMap.
    pub async fn require_update(&self, name: &str) -> Outcome<()> {
        let outdated = json!({"metadata": {"name": name, "resourceVersion": "1"}});
        let update = Request::write(Method::PUT, collection().join(name).dry_run(true), outdated);
        Ok(self.api.require_permission(&update).await?)
    }

    pub fn watch(&self, name: &str) -> Watch<Watched> {
        Watch::start(&self.api, collection().only(name))
    }

    /// Creates an `object` that has no resource version. False if the ConfigMap has changed since it was read.
    pub async fn put(&self, name: &str, mut object: ConfigMap) -> Outcome<bool> {
        object.metadata.name = Some(name.into());
        let existed = object.metadata.resource_version.is_some();
        let (method, path) =
            if existed { (Method::PUT, collection().join(name)) } else { (Method::POST, collection()) };
        let answer = match self.api.send(&Request::write(method, path.dry_run(self.dry_run), json!(object))).await {
            Err(error) if error.code() == Some(409) || (existed && error.code() == Some(404)) => return Ok(false),
            answer => answer?,
        };
        let written = serde_json::from_slice::<ConfigMap>(&answer).unwrap_or_default();
        if (written.data, written.binary_data) != (object.data, object.binary_data) {
            return Err(Code::Cluster.because(format!(
                "The API server accepted a change to ConfigMap kube-system/{name}, but did not apply it. Check its admission webhooks."
            )));
        }
        Ok(true)
    }

    /// Deletes the ConfigMap, or writes it as `emptied` where it cannot be deleted. False if it has changed since it
    /// was read.
    pub async fn delete_or_empty(&self, name: &str, emptied: ConfigMap) -> Outcome<bool> {
        let metadata = &emptied.metadata;
        // A finalizer would keep the deleted ConfigMap with all that it holds.
        if metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty()) {
            return self.put(name, emptied).await;
        }
        let preconditions = json!({"uid": metadata.uid, "resourceVersion": metadata.resource_version});
        // With a body, the server ignores the query's dryRun.
        let dry_run = Vec::from_iter(self.dry_run.then_some("All"));
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions, "dryRun": dry_run});
        let path = collection().join(name).dry_run(self.dry_run);
        match self.api.send_unless(&Request::write(Method::DELETE, path, options), is_refusal).await {
            Err(error) if is_refusal(&error) => self.put(name, emptied).await,
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            answer => Ok(answer.map(|_| true)?),
        }
    }
}
