//! The states that need no claim: `healthy`, `cordoned`, `uncordoned` and `drained`.

use std::time::Duration;

use serde::de::IgnoredAny;

use super::cleanup::Undo;
use super::cordon_gates::CordonGates;
use super::{Context, measure};
use crate::cluster::model::{Cordon, Node};
use crate::cluster::{Api, Look, Path};
use crate::drain::{ClusterSource, Drain, DrainOptions, Goal, Guards, KeepAvailable, Permission};
use crate::failure::{Code, Outcome};
use crate::health::{ClusterWatch, Exemptions, Filter, HealthOptions, Monitor, StabilityTimer};
use crate::node::Lift;
use crate::progress::{Progress, Step};
use crate::report::Success;

pub async fn healthy(cx: &Context, options: &HealthOptions) -> Outcome<Success> {
    let (api, filter) = (cx.connect().await?, &options.filter);
    let only_namespace = if let [only] = &filter.namespaces[..] { only } else { "" };
    let mut monitor = Monitor::start(api, &options.gates, only_namespace).await?;
    cx.note_roll_cordons(&monitor.nodes());
    warn_of_unknown_namespaces(api, cx.progress(), filter).await;
    let mut stability = StabilityTimer::default();
    let needed = if options.wait { options.stable_for } else { Duration::ZERO };
    api.wait_for(async || {
        let cluster = monitor.snapshot();
        let mut verdict = monitor.check(&cluster, filter, &Exemptions::default());
        verdict.unhealthy.extend(monitor.closed_gates());
        match stability.observe(cx.progress(), &cx.report.health, "checking health", verdict, needed) {
            Look::Done(()) => {
                let pods =
                    cluster.pods.all().into_iter().filter(|pod| filter.admits(&pod.namespace, &pod.labels)).count();
                Ok(Look::Done(Success::Healthy { nodes: cluster.nodes.len(), pods }))
            }
            Look::Again(_) if !options.wait => Err(Code::Unhealthy.because("The cluster is not healthy.")),
            Look::Again(after) => Ok(Look::Again(after)),
        }
    })
    .await
}

/// A misspelt namespace has nothing unhealthy in it.
pub async fn warn_of_unknown_namespaces(api: &Api, progress: &Progress, filter: &Filter) {
    for name in &filter.namespaces {
        if let Ok(None) = api.get_optional::<IgnoredAny>(Path::of("v1", "", "namespaces").join(name)).await {
            progress.warn(format!("health_namespaces names {name}, which does not exist."));
        }
    }
}

pub async fn cordoned(cx: &Context, name: &str, holder: &str) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    cx.progress().begin(Step::Drain);
    cordon(cx, api, &node, holder).await?;
    Ok(Success::Cordoned { was_cordoned: node.is_cordoned() })
}

async fn cordon(cx: &Context, api: &Api, node: &Node, holder: &str) -> Outcome<()> {
    cx.progress().waiting(Code::Cluster, format!("cordoning {}", node.name));
    if let Some(Cordon::Roll { .. }) = cx.nodes(api).cordon(&node.name, Cordon::Task, async || Ok(true)).await? {
        cx.progress().warn(format!(
            "The cordon of {} is a roll's, which will lift it. To keep it, use state: released and cordon again.",
            node.name
        ));
    }
    cx.note_cordon(true);
    cx.nodes(api).post_event_if_changed(node, "Cordoned", &format!("Cordoned by {holder}.")).await;
    Ok(())
}

pub async fn uncordoned(cx: &Context, name: &str, holder: &str) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    cx.progress().begin(Step::Settle);
    cx.nodes(api).uncordon(&node.name, Lift::Anyones, async || Ok(true)).await?;
    cx.note_cordon(false);
    if node.is_cordoned() {
        cx.nodes(api).post_event(&node, "Uncordoned", &format!("Uncordoned by {holder}.")).await;
    }
    Ok(Success::Uncordoned { was_cordoned: node.is_cordoned() })
}

pub async fn drained(
    cx: &Context,
    name: &str,
    holder: &str,
    options: &DrainOptions,
    health: &HealthOptions,
) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    cx.progress().begin(Step::Drain);
    let cluster = match options.keep_available {
        KeepAvailable::Off => None,
        _ => Some(ClusterWatch::for_drain(api).await?),
    };
    let source = cluster.clone().map_or_else(|| ClusterSource::OnDemand(Box::default()), ClusterSource::Watched);
    let mut drain =
        Drain::start(api, cx.progress(), &cx.report.drain, options, &node.name, Goal::Drained, source).await?;
    drain.examine(&[], false).await?;
    let gates = CordonGates::start(cx, api, health).await?;
    // The drain that emptied the node may itself be what keeps a gate closed.
    if node.is_cordoned() && !drain.pods().iter().any(|pod| options.moves(pod)) {
        gates.waive();
    }
    cluster.inspect(|cluster| measure::begin_for_drain(cx, api, cluster, &node.name));
    if !node.is_cordoned() {
        cx.cleanup.borrow_mut().undo = Some(Undo::Cordon { lift: options.uncordon_on_failure });
    }
    cordon(cx, api, &node, holder).await?;
    gates.wait_after_cordon().await?;
    let gates_hold: Permission<'_> = &|| Box::pin(gates.wait());
    drain.run(Guards { permission: gates.apply().then_some(gates_hold), drains_ahead: None }).await?;
    cx.nodes(api).post_event_if_changed(&node, "Drained", &Success::Drained.message(&cx.report)).await;
    Ok(Success::Drained)
}
