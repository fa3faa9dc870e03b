//! One request to evict or delete a pod.

use http::Method;
use noderoll_core::drain::DrainOptions;
use noderoll_core::model::{Path, Pod};
use serde_json::json;

use crate::kube::client::Request;

/// The request names the UID, so that a replacement with the same name is never evicted.
pub fn request(pod: &Pod, options: &DrainOptions, dry_run: bool) -> Request {
    let mut deletion = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}});
    if let Some(grace) = options.grace_period {
        deletion["gracePeriodSeconds"] = grace.as_secs().into();
    }
    if dry_run {
        deletion["dryRun"] = json!(["All"]);
    }
    let path = Path::pods(&pod.namespace).join(&pod.name);
    if options.disable_eviction {
        return Request::write(Method::DELETE, path.dry_run(dry_run), deletion);
    }
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": deletion,
    });
    Request::write(Method::POST, path.join("eviction").dry_run(dry_run), eviction)
}
