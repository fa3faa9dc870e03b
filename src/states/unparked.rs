//! `unparked`: undoes `parked`.

use crate::call::Context;
use crate::failure::Outcome;
use crate::kube::nodes::Lift;
use crate::report::Success;

pub async fn unparked(cx: &Context, name: &str) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    if !node.is_parked() {
        return Ok(Success::Said(format!("{} was not parked.", node.name)));
    }
    // The label goes last, so that a second try still lifts the cordon.
    let stays_cordoned = cx.nodes(api).uncordon(&node.name, Lift::Tasks, async || Ok(true)).await?;
    cx.note_cordon(stays_cordoned);
    cx.nodes(api).set_parked(&node.name, false).await?;
    Ok(Success::Unparked { stays_cordoned })
}
