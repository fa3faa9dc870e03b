//! `status`: tells how the rolls stand.

use noderoll_core::claim::{Run, Scope};
use noderoll_core::model::{Liveness, Node, NodeState, Path};

use crate::call::{Context, caller};
use crate::failure::Outcome;
use crate::report::{Status, Success};

pub async fn status(cx: &Context, run: &Run) -> Outcome<Success> {
    let api = cx.connect().await?;
    let (nodes, ledger) = (api.list::<Node>(&Path::nodes()).await?, cx.store(api).read().await?);
    let nodes: Vec<_> = nodes.iter().map(|node| NodeState::of(node, &[], Liveness::Alive)).collect();
    cx.report.paused.replace(Some(ledger.pause.clone()));
    Ok(Success::Status(Status::of(&ledger, &nodes, caller(api, run, &Scope::default())).into()))
}
