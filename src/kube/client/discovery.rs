//! Finds where the objects of a kind live.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use noderoll_core::model::{ApiError, Path};

use super::Api;

/// The path of all objects of `kind`, in `namespace` if it has one. None if the cluster has no such kind.
pub async fn discover(api: &Api, api_version: &str, kind: &str, namespace: &str) -> Result<Option<Path>, ApiError> {
    let served = api.get::<APIResourceList>(Path::version(api_version)).await?.unwrap_or_default();
    let mut resources = served.resources.iter().filter(|resource| !resource.name.contains('/'));
    Ok(resources
        .find(|resource| resource.kind.eq_ignore_ascii_case(kind))
        .map(|resource| Path::of(api_version, if resource.namespaced { namespace } else { "" }, &resource.name)))
}
