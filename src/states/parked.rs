//! `parked`: takes a node out of service for long, so that rolls and health checks pass it over.

use noderoll_core::drain::{Containers, DrainOptions, Goal};

use super::cordoned::cordon;
use super::drained::drained;
use crate::call::Context;
use crate::failure::Outcome;
use crate::kube::health::HealthOptions;
use crate::report::Success;

pub async fn parked(
    cx: &Context,
    name: &str,
    holder: &str,
    options: &DrainOptions,
    health: &HealthOptions,
) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    // A node that is down confirms the end of no pod, so its drain would never end.
    if node.is_ready() {
        drained(cx, name, holder, (options, Goal::Turn(Containers::MustStop)), health).await?;
    } else {
        cordon(cx, api, &node, holder).await?;
    }
    cx.nodes(api).set_parked(&node.name, true).await?;
    Ok(Success::Parked { was_drained: node.is_ready() })
}
