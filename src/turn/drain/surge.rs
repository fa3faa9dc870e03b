//! Moves a Deployment's only replica with no gap, by restarting its rollout. The controller then
//! starts the new pod and removes the old one by itself, so the replica count is never touched and
//! a killed run leaves nothing to undo.

use std::rc::Rc;

use http::Method;
use noderoll_core::drain::{DrainOptions, EvictionRefusal, Rollout, SurgeMode, why_unsafe};
use noderoll_core::model::{ApiError, Path, Pod, SURGE_MARK, Workload, WorkloadKind, from_json};
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::kube::client::{Api, Request};

/// None if the pod is not the only, ready replica of a Deployment. The error says why a surge is not safe.
pub type Checked = Option<Result<Rollout, String>>;

/// `neighbours` are the pods on the same node.
pub async fn check(
    api: &Api,
    options: &DrainOptions,
    pod: &Pod,
    neighbours: &[Rc<Pod>],
    is_for_webhook: bool,
) -> Outcome<Checked> {
    let checked = async {
        let checked = read(api, pod, neighbours).await?;
        // A user who has not asked for a surge may not have given the permission, and must learn that in the plan.
        if matches!(checked, Some(Ok(_))) && (options.surge != SurgeMode::Always || options.dry_run) {
            api.send(&set_mark(pod, Some(&pod.uid), true)).await?;
        }
        Ok(checked)
    };
    checked.await.or_else(|error| refused(pod, error, is_for_webhook).map(|why| Some(Err(why))))
}

/// A policy that forbids the rollout makes a surge unsafe. A missing permission must not quietly become an outage.
fn refused(pod: &Pod, error: ApiError, is_for_webhook: bool) -> Outcome<String> {
    let lacks_permission = error.code() == Some(403) && error.to_string().contains(" resource \"");
    match EvictionRefusal::from(error.clone()) {
        // Such a pod is not evicted either, and its deadlock is the better explanation.
        _ if lacks_permission && is_for_webhook => Ok(error.to_string()),
        EvictionRefusal::Denied(words) if !lacks_permission => {
            Ok(format!("its Deployment may not be changed ({words})"))
        }
        _ => {
            let mut failure = Failure::from(error);
            failure.message += &format!(" That is for a surge of {}, which surge: false turns off.", pod.id());
            Err(failure)
        }
    }
}

async fn read(api: &Api, pod: &Pod, neighbours: &[Rc<Pod>]) -> Result<Checked, ApiError> {
    if pod.deployment().is_none() || !pod.is_serving() {
        return Ok(None);
    }
    let deployment = api.get::<Value>(deployment_of(pod)).await?.unwrap_or_default();
    let owns_only_this = |workload: &Workload| workload.wanted() == 1 && workload.selects(&pod.labels);
    let Some(workload) = from_json::<Workload>(&deployment).ok().filter(owns_only_this) else { return Ok(None) };
    if let Some(reason) = why_unsafe(&workload, pod) {
        return Ok(Some(Err(reason.into())));
    }
    for claim in &pod.volume_claims {
        let path = Path::of("v1", &pod.namespace, "persistentvolumeclaims").join(claim);
        let volume = api.get::<Value>(path).await?.unwrap_or_default();
        let modes = volume["spec"]["accessModes"].as_array().map_or(&[][..], Vec::as_slice);
        let shareable = modes.iter().any(|mode| mode == "ReadWriteMany") || modes == ["ReadOnlyMany"];
        let own = volume["metadata"]["ownerReferences"][0]["uid"] == *pod.uid;
        if !own && !shareable {
            return Ok(Some(Err(format!("its volume {claim} is ReadWriteOnce"))));
        }
    }
    let is_under_way = neighbours.iter().any(|neighbour| workload.surge_mark() == Some(&neighbour.uid));
    Ok(Some(Ok(Rollout { deployment, is_under_way })))
}

/// Starts the rollout, unless it is no longer safe. Returns the Deployment's generation from which on it has the mark.
pub async fn start(api: &Api, pod: &Pod, neighbours: &[Rc<Pod>]) -> Outcome<Result<i64, String>> {
    let started = async {
        let deployment = match read(api, pod, neighbours).await? {
            None => return Ok(Err("it is no longer its Deployment's only, ready replica".into())),
            Some(Err(why)) => return Ok(Err(why)),
            Some(Ok(Rollout { deployment, is_under_way: true })) => deployment,
            Some(Ok(_)) => {
                let answer = api.send(&set_mark(pod, Some(&pod.uid), false)).await?;
                serde_json::from_slice(&answer).map_err(|error| ApiError::Garbled(error.to_string()))?
            }
        };
        Ok(Ok(deployment["metadata"]["generation"].as_i64().unwrap_or(0)))
    };
    started.await.or_else(|error| refused(pod, error, false).map(Err))
}

/// Gives the Deployment the template of `pod` again, so that its controller drops the new pod and keeps the old one.
/// False if the Deployment has no surge of that pod.
pub async fn undo(api: &Api, pod: &Pod) -> Outcome<bool> {
    let deployment = api.get::<Workload>(deployment_of(pod)).await?;
    let is_surging = deployment.is_some_and(|deployment| deployment.surge_mark() == Some(&pod.uid));
    if is_surging {
        api.send(&set_mark(pod, pod.surge_mark.as_deref(), false)).await?;
    }
    Ok(is_surging)
}

fn deployment_of(pod: &Pod) -> Path {
    WorkloadKind::Deployment.path(&pod.namespace).join(pod.deployment().unwrap_or_default())
}

fn set_mark(pod: &Pod, mark: Option<&str>, dry_run: bool) -> Request {
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {SURGE_MARK: mark}}}}});
    Request::write(Method::PATCH, deployment_of(pod).dry_run(dry_run), patch)
}
