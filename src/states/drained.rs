//! `drained`: cordons a node and empties it, by kubectl's rules. `parked` does so by those of a roll.

use noderoll_core::drain::{DrainOptions, Goal, KeepAvailable};
use noderoll_core::model::Cordon;

use super::cordoned::cordon;
use crate::call::{Context, Undo, measure};
use crate::failure::Outcome;
use crate::kube::health::{ClusterWatch, HealthOptions};
use crate::progress::Activity;
use crate::report::Success;
use crate::turn::CordonGates;
use crate::turn::drain::{ClusterSource, Drain, Guards, Permission};

pub async fn drained(
    cx: &Context,
    name: &str,
    holder: &str,
    (options, goal): (&DrainOptions, Goal),
    health: &HealthOptions,
) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    cx.progress().begin(Activity::Drain);
    let cluster = match options.keep_available {
        KeepAvailable::Off => None,
        _ => Some(ClusterWatch::for_drain(api).await?),
    };
    let source = cluster.clone().map_or_else(|| ClusterSource::OnDemand(Box::default()), ClusterSource::Watched);
    let mut drain = Drain::start(api, cx.progress(), &cx.report.drain, options, &node.name, goal, source).await?;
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
    // A roll's own task files may drain its node further. Were the cordon to outlast the roll, every node would keep one.
    if let Some(Cordon::Roll { .. }) = cordon(cx, api, &node, holder).await? {
        cx.progress().warn(format!("The cordon of {name} is a roll's, which will lift it. state: cordoned keeps it."));
    }
    gates.wait_after_cordon().await?;
    let gates_hold: Permission<'_> = &|| Box::pin(gates.wait());
    drain.run(Guards { permission: gates.apply().then_some(gates_hold), drains_ahead: None }).await?;
    cx.nodes(api).post_event_if_changed(&node, "Drained", &Success::Drained.message(&cx.report)).await;
    Ok(Success::Drained)
}
