//! Follows a blocker to its cause: the other pods that keep a budget shut, and why they are not ready.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::future::try_join_all;

use crate::cluster::model::Pod;
use crate::cluster::{Api, Path};
use crate::health::{attach_events, why_not_ready};
use crate::report::{Blocker, Call, Cause, Finding, Obstacle};
use crate::text;

const MOST_NAMESPACES: usize = 20;

pub async fn trace_causes(call: &Call, api: &Api, blockers: &mut [Blocker]) {
    let depends_on_others = |blocker: &&Blocker| blocker.budget.is_some() || blocker.reason == Obstacle::SurgePending;
    let namespaces: BTreeSet<_> =
        blockers.iter().filter(depends_on_others).map(|blocker| blocker.namespace.as_str()).collect();
    let paths: Vec<_> = namespaces.into_iter().take(MOST_NAMESPACES).map(Path::pods).collect();
    let mut pods = match try_join_all(paths.iter().map(|path| api.list_optional::<Pod>(path))).await {
        Ok(lists) => lists.concat(),
        Err(error) => return call.warn(format!("The pods that keep the budgets shut cannot be named: {error}")),
    };
    pods.retain(|pod| !pod.is_serving() && !pod.is_finished() && blockers.iter().any(|blocker| holds(pod, blocker)));
    // A pod that is merely on its way out is the least likely culprit.
    pods.sort_by_key(|pod| (pod.is_terminating(), pod.id()));
    let cause = |pod: &Pod| if pod.is_terminating() { Cause::new("Terminating", "") } else { why_not_ready(pod) };
    let mut findings: Vec<_> = pods.iter().map(|pod| Finding::pod(pod, cause(pod))).collect();
    attach_events(call, api, &mut findings).await;
    let findings: Vec<_> = findings.into_iter().map(Rc::new).collect();
    for blocker in blockers {
        let culprits = pods.iter().zip(&findings).filter(|(pod, _)| holds(pod, blocker));
        blocker.held_by = culprits.map(|(_, finding)| finding.clone()).take(10).collect();
        explain(blocker);
    }
}

fn holds(other: &Pod, blocker: &Blocker) -> bool {
    match (&blocker.budget, &blocker.pod) {
        (Some(budget), _) => budget.covers(other),
        (None, Some(pod)) => {
            blocker.reason == Obstacle::SurgePending
                && pod.namespace == other.namespace
                && pod.deployment() == other.deployment()
        }
        _ => false,
    }
}

fn explain(blocker: &mut Blocker) {
    let Some(first) = blocker.held_by.first() else {
        let Some(status) = blocker.budget.as_ref().map(|budget| &budget.status) else { return };
        if let Some(failure) = status.conditions.iter().find(|condition| condition.reason == "SyncFailed") {
            blocker.detail = format!("{}. Its controller fails: {}", blocker.detail, text::quote(&failure.message));
        } else if !status.disrupted_pods.is_empty() {
            blocker.detail = format!(
                "{}. It still counts an eviction of {} that was cut short, which Kubernetes forgets after 2 minutes",
                blocker.detail,
                text::few(status.disrupted_pods.keys(), 3)
            );
        } else if status.current_healthy < status.expected_pods {
            blocker.detail.push_str(". The missing pods do not exist: see their controller's events");
        }
        return;
    };
    let others = match blocker.held_by.len() - 1 {
        0 => String::new(),
        rest => format!(" It also waits for at least {}.", text::count(rest, "other pod")),
    };
    blocker.detail = format!("{}. It waits for {}{others}", blocker.detail, first.describe());
    let (Some(budget), Some(pod)) = (&blocker.budget, &blocker.pod) else { return };
    let crashing = !pod.ready
        || first.pod.as_ref().is_some_and(|other| other.containers.iter().any(|container| container.restart_count > 0));
    if crashing && budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow" {
        blocker.hint = "Fix the application. With unhealthyPodEvictionPolicy: AlwaysAllow, the budget lets pods go that are not ready; disable_eviction: true overrides it.".into();
    } else if budget.status.desired_healthy < budget.status.expected_pods {
        blocker.hint = "Get that pod ready, relax the budget, or accept the outage with disable_eviction: true.".into();
    }
}
