//! The most specific reason why a pod is not ready.

use crate::findings::Cause;
use crate::model::pod_wire::{Container, Terminated};
use crate::model::{Condition, Pod};
use crate::text;

pub fn why_not_ready(pod: &Pod) -> Cause {
    let condition = |name: &str, fallback: &str| {
        let said = |condition: &&Condition| !condition.reason.is_empty() || !condition.message.is_empty();
        let condition = pod.unmet.iter().filter(|condition| condition.name == name).find(said)?;
        Some(Cause::new(if condition.reason.is_empty() { fallback } else { &condition.reason }, &condition.message))
    };
    let starting = |container: &Container| waiting(container).filter(|cause| cause.reason != "PodInitializing");
    condition("PodScheduled", "NotScheduled")
        .or_else(|| condition("Phase", "Failed"))
        .or_else(|| {
            pod.containers.iter().find_map(|container| waiting_in_error(container).or_else(|| failed(container)))
        })
        .or_else(|| pod.containers.iter().find_map(starting))
        .or_else(|| pod.containers.iter().find_map(unready_after_failure))
        .or_else(|| condition("Ready", "NotReady"))
        .or_else(|| pod.containers.iter().find_map(waiting))
        .unwrap_or_else(|| match &*pod.node {
            "" => Cause::new("Pending", "it has not been given a node"),
            _ => Cause::new("NotReady", format!("its phase is {:?}, and it is not Ready", pod.phase)),
        })
}

/// Why a pod that is not ready will not become so by itself. None for one that may be starting.
pub fn why_stuck(pod: &Pod) -> Option<Cause> {
    let has_failed = |it: &Container| waiting_in_error(it).or(failed(it)).or(unready_after_failure(it)).is_some();
    let is_stuck = pod.gated || pod.unschedulable().is_some() || pod.containers.iter().any(has_failed);
    (is_stuck && !pod.ready).then(|| why_not_ready(pod))
}

fn waiting(container: &Container) -> Option<Cause> {
    let state = container.state.waiting.as_ref()?;
    let detail = text::chain(&[&format!("container {}", container.name), &state.message]);
    Some(Cause::new(if state.reason.is_empty() { "Waiting" } else { &state.reason }, with_last_exit(detail, container)))
}

pub fn waiting_in_error(container: &Container) -> Option<Cause> {
    waiting(container)
        .filter(|cause| !matches!(cause.reason.as_str(), "Waiting" | "ContainerCreating" | "PodInitializing"))
}

fn failed(container: &Container) -> Option<Cause> {
    let exit = container.state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?;
    Some(Cause::new(exit_reason(exit), format!("container {} ended with {}", container.name, describe(exit))))
}

fn unready_after_failure(container: &Container) -> Option<Cause> {
    let exit = container.last_state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?;
    let detail = format!("container {} is running again, but is not ready", container.name);
    (container.state.running.is_some() && !container.ready)
        .then(|| Cause::new(exit_reason(exit), with_last_exit(detail, container)))
}

pub fn with_last_exit(detail: String, container: &Container) -> String {
    match container.state.terminated.as_ref().or(container.last_state.terminated.as_ref()) {
        Some(exit) => format!("{detail} (last exit: {}; restarts: {})", describe(exit), container.restart_count),
        None => detail,
    }
}

fn exit_reason(exit: &Terminated) -> &str {
    if exit.reason.is_empty() { "Error" } else { &exit.reason }
}

pub fn describe(exit: &Terminated) -> String {
    text::chain(&[&format!("{}, code {}", exit_reason(exit), exit.exit_code), &exit.message])
}
