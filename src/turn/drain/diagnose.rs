//! Finds the cause behind a blocker: the unready or missing pods that a budget or a surge waits for.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::future::{join_all, try_join_all};
use noderoll_core::drain::purpose;
use noderoll_core::findings::{Blocker, Cause, Finding, Obstacle};
use noderoll_core::gather::Gather;
use noderoll_core::health::why_not_ready;
use noderoll_core::model::{Node, PARKED_LABEL, Path, Pod};
use noderoll_core::order::Order;
use noderoll_core::text;

use super::controllers::Controllers;
use crate::kube::client::Api;
use crate::kube::health::attach_events;
use crate::progress::Progress;

const MOST_NAMESPACES: usize = 20;

pub async fn trace_causes(progress: &Progress, api: &Api, blockers: &mut [Blocker]) {
    let mut blockers: Vec<_> = blockers.iter_mut().filter(|blocker| waits_for_other_pods(blocker)).collect();
    let namespaces: BTreeSet<_> = blockers.iter().map(|blocker| blocker.namespace.as_str()).gather();
    let namespaces = namespaces.iter().copied().take(MOST_NAMESPACES);
    let pods = try_join_all(namespaces.clone().map(async |namespace| api.list_optional(&Path::pods(namespace)).await));
    let controllers = join_all(namespaces.map(|namespace| Controllers::read(api, namespace)));
    let (pods, controllers) = tokio::join!(pods, controllers);
    let all_pods: Vec<Rc<Pod>> = match pods {
        Ok(lists) => lists.concat(),
        Err(error) => return progress.warn(format!("The pods that keep the budgets shut cannot be named: {error}")),
    };
    if let Some(error) = controllers.iter().flat_map(|controllers| &controllers.errors).next() {
        progress.warn(format!("A controller that cannot create its pods may go unnamed: {error}"));
    }
    let mut pods = all_pods.clone();
    pods.retain(|pod| {
        !pod.is_serving() && !pod.is_finished() && blockers.iter().any(|blocker| is_waited_for_by(pod, blocker))
    });
    // List terminating pods last: they are the least likely cause.
    pods.order_by_key(|pod| (pod.is_terminating(), pod.id()));
    let cause = |pod: &Pod| if pod.is_terminating() { Cause::new("Terminating", "") } else { why_not_ready(pod) };
    let mut findings: Vec<_> = pods.iter().map(|pod| Finding::pod(pod, cause(pod))).collect();
    attach_events(progress, api, &mut findings).await;
    let findings: Vec<_> = findings.into_iter().map(Rc::new).collect();
    // It only adds advice, so the usual advice stands in if it fails.
    let parked = match findings.is_empty() {
        true => Vec::new(),
        false => {
            api.list_optional::<Node>(&Path::nodes().with("labelSelector", PARKED_LABEL)).await.unwrap_or_default()
        }
    };
    for blocker in &mut blockers {
        let culprits = pods.iter().zip(&findings).filter(|(pod, _)| is_waited_for_by(pod, blocker));
        blocker.held_by = culprits.map(|(_, finding)| finding.clone()).take(10).collect();
        let related: Vec<_> = all_pods.iter().filter(|pod| is_waited_for_by(pod, blocker)).collect();
        let controllers = controllers.iter().find(|controllers| controllers.namespace == blocker.namespace);
        match controllers.and_then(|controllers| controllers.create_failure(blocker, &related)) {
            Some(failure) if blocker.held_by.iter().all(|finding| finding.cause.reason == "Terminating") => {
                blocker.detail = format!("{}. {failure}", blocker.detail);
                blocker.hint = "Fix the quota, webhook or policy that refuses the pod.".into();
            }
            Some(failure) => {
                explain(blocker);
                blocker.detail = format!("{} {failure}", blocker.detail);
            }
            None => explain(blocker),
        }
        let is_parked = |finding: &&Rc<Finding>| parked.iter().any(|it| it.name == finding.node && it.is_parked());
        if let Some(Finding { node, namespace, name, .. }) = blocker.held_by.iter().find(is_parked).map(|it| &**it) {
            blocker.hint = format!(
                "{node} is parked, but the budget still misses {namespace}/{name}. Delete that pod so that it starts elsewhere (a StatefulSet's needs --force, which is safe only while the node is off), or relax the budget."
            );
        }
    }
}

fn waits_for_other_pods(blocker: &Blocker) -> bool {
    match &blocker.budget {
        Some(budget) => budget.compute_failure().is_none(),
        None => blocker.reason == Obstacle::SurgePending,
    }
}

fn is_waited_for_by(other: &Pod, blocker: &Blocker) -> bool {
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
        if !status.disrupted_pods.is_empty() {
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
    if purpose(budget, pod).is_some() {
        return;
    }
    let crashing = !pod.ready
        || first.pod.as_ref().is_some_and(|other| other.containers.iter().any(|container| container.restart_count > 0));
    if crashing && budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow" {
        blocker.hint = "Fix the application. With unhealthyPodEvictionPolicy: AlwaysAllow (from Kubernetes 1.27), the budget lets pods go that are not ready; disable_eviction: true overrides it.".into();
    } else if budget.status.desired_healthy < budget.status.expected_pods {
        blocker.hint = "Get that pod ready, relax the budget, or accept the outage with disable_eviction: true.".into();
    }
}
