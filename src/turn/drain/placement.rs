//! Reads what placement needs beyond nodes and pods, if any pod needs it.

use std::rc::Rc;

use noderoll_core::drain::Permissions;
use noderoll_core::health::Snapshot;
use noderoll_core::model::{Path, Pod, Resource};
use noderoll_core::placement::{Inputs, Placement};

use crate::failure::Outcome;
use crate::kube::client::Api;
use crate::progress::Progress;

/// `moving` are the pods whose replacements will be placed. What a plain drain cannot read rules out no node.
pub async fn read_placement<'a>(
    api: &Api,
    progress: &Progress,
    permissions: Permissions,
    cluster: &Snapshot,
    moving: impl Iterator<Item = &'a Rc<Pod>>,
) -> Outcome<Placement> {
    let moving: Vec<_> = moving.filter(|pod| !pod.is_finished()).collect();
    let mut inputs = Inputs::default();
    if moving.iter().any(|pod| pod.lasting_claims().next().is_some()) {
        let volumes = list(api, progress, permissions, "persistentvolumes", "which nodes their volumes allow").await?;
        inputs.volumes = volumes.unwrap_or_default();
    }
    // The anti-affinity of a pod that stays keeps others away too.
    let affinity = moving.iter().flat_map(|pod| &pod.scheduling.affinity);
    let pods: Vec<_> = cluster.pods.all().into_iter().cloned().collect();
    let mut terms = affinity.chain(pods.iter().flat_map(|pod| &pod.scheduling.anti_affinity));
    if !moving.is_empty() && terms.any(|term| term.namespace_selector.as_ref().is_some_and(|it| !it.is_empty())) {
        inputs.namespaces = list(api, progress, permissions, "namespaces", "affinity with a namespaceSelector").await?;
    }
    if cluster.workloads.values().any(|workload| workload.names_a_node()) {
        let is_pinned = |pod: &Pod| cluster.workloads.get(&cluster.owner_of(pod)).is_some_and(|it| it.names_a_node());
        inputs.pinned = moving.iter().filter(|pod| is_pinned(pod)).map(|pod| pod.uid.clone()).collect();
    }
    Ok(Placement::new(&cluster.nodes, &pods, inputs))
}

async fn list<T: Resource>(
    api: &Api,
    progress: &Progress,
    permissions: Permissions,
    plural: &str,
    rule: &str,
) -> Outcome<Option<Vec<Rc<T>>>> {
    let path = Path::of("v1", "", plural);
    if permissions == Permissions::Roll {
        return Ok(Some(api.list(&path).await?));
    }
    let warn = |error: &_| {
        progress.warn(format!(
            "The {plural} cannot be listed, so the forecast of where pods can go ignores {rule}: {error}"
        ));
    };
    Ok(api.list_optional(&path).await.inspect_err(warn).ok())
}
