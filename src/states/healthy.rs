//! `healthy`: waits until every node, pod and workload is well.

use std::time::Duration;

use noderoll_core::health::Exemptions;

use crate::call::Context;
use crate::failure::{Code, Outcome};
use crate::kube::client::Look;
use crate::kube::health::{HealthOptions, Monitor, StabilityTimer};
use crate::report::Success;
use crate::turn::warn_of_unknown_namespaces;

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
