//! Waits until the volumes of the evicted pods are detached, so that a reboot strands none.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::model::Pod;
use crate::cluster::{Api, Look, Path, Watch};
use crate::failure::{Code, Outcome};
use crate::report::{Blocker, Call, Obstacle};
use crate::text;

/// `claims` are given by namespace and name.
pub async fn wait_for_detach(
    call: &Call,
    api: &Api,
    node: &str,
    mut claims: BTreeSet<(String, String)>,
) -> Outcome<()> {
    if claims.is_empty() || call.check_mode {
        return Ok(());
    }
    // A volume that a pod still on the node uses will not be detached.
    let staying = api.list::<Pod>(&Path::pods("").where_fields(&[("spec.nodeName", node)])).await?;
    claims.retain(|(namespace, claim)| {
        !staying
            .iter()
            .any(|pod| *pod.namespace == *namespace && !pod.is_finished() && pod.volume_claims.contains(claim))
    });
    let found =
        try_join_all(claims.iter().map(|(namespace, claim)| {
            api.get::<Value>(Path::of("v1", namespace, "persistentvolumeclaims").join(claim))
        }))
        .await?;
    let by_volume: BTreeMap<&str, _> = found
        .iter()
        .zip(&claims)
        .filter_map(|(object, claim)| Some((object.as_ref()?["spec"]["volumeName"].as_str()?, claim)))
        .collect();

    let attachments = Watch::<Value>::start(api, Path::of("storage.k8s.io/v1", "", "volumeattachments"));
    api.wait_for(async || {
        let here = attachments.all().into_iter().filter(|attachment| attachment["spec"]["nodeName"] == node);
        let blockers: Vec<_> = here
            .filter_map(|attachment| {
                let volume = attachment["spec"]["source"]["persistentVolumeName"].as_str()?;
                let (namespace, claim) = by_volume.get(volume)?;
                let error = text::quote(attachment["status"]["detachError"]["message"].as_str().unwrap_or_default());
                let detail =
                    text::chain(&[&format!("the volume {volume} of this claim is still attached to {node}"), &error]);
                Some(Blocker::new(namespace, claim, node, Obstacle::VolumeAttached, detail, "Check its CSI driver."))
            })
            .collect();
        let left = blockers.len();
        call.report().blockers = blockers;
        if left == 0 {
            return Ok(Look::Done(()));
        }
        call.waiting(Code::Blocked, format!("draining: {} still attached", text::count(left, "volume")));
        Ok(Look::WAIT)
    })
    .await
}
