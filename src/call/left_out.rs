//! Whatever the state, a call that has seen a node left out by a roll names it.

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use noderoll_core::claim::{Run, Scope, Standing};
use noderoll_core::history::{Out, WhyOut};
use noderoll_core::model::{Exclusion, Liveness, Node, NodeState, Path};
use noderoll_core::text;

use super::{Context, caller};
use crate::failure::{Code, Outcome};
use crate::host;
use crate::kube::client::Api;
use crate::options::Task;
use crate::report::Success;

const TIME_LIMIT: Duration = Duration::from_secs(3);
const MOST_NAMED: usize = 10;
const MOST_READ_ONE_BY_ONE: usize = 20;

pub async fn warn(cx: &Context, task: &Task, outcome: &Outcome<Success>) {
    let Some(api) = cx.connected() else { return };
    // A refusal names the nodes itself, and after the other two the cluster is not to be asked again.
    if outcome.as_ref().is_err_and(|it| matches!(it.code, Code::Unsafe | Code::Cluster | Code::Interrupted)) {
        return;
    }
    let nobody = Run::nobody(host::this_process());
    let run = match task {
        Task::Planned { .. } | Task::Restarted { .. } | Task::Inspected { .. } | Task::Snapshotted { .. } => return,
        // These name the nodes that are out in their results.
        Task::Status { .. } | Task::Paused { .. } => return,
        // The role's plan has named them.
        Task::Closed(_) => return,
        Task::Continued(call) => &call.roll.run,
        Task::Released { .. } if cx.check_mode => return,
        Task::Cordoned { .. } | Task::Uncordoned { .. } | Task::Drained { .. }
            if cx.roll_cordons.borrow().is_empty() =>
        {
            return;
        }
        Task::Prepared { roll, .. }
        | Task::Confirmed { roll, .. }
        | Task::Proved { roll, .. }
        | Task::Deferred { roll, .. }
        | Task::Restored { roll, .. }
        | Task::Finished { roll, .. }
        | Task::Rolled { roll, .. } => &roll.run,
        Task::Halted { run, .. } => run,
        _ => &nobody,
    };
    let own = cx.cleanup.borrow().claimed_node();
    let is_in_hand = |out: &Out| match &out.why {
        WhyOut::Claimed(claim) if matches!(claim.standing, Standing::Own | Standing::Busy) => {
            claim.failure.is_none() || matches!(task, Task::Halted { .. })
        }
        _ => false,
    };
    match tokio::time::timeout(TIME_LIMIT, find(cx, api, run)).await {
        Ok(Ok(mut left_out)) => {
            left_out.retain(|out| Some(&out.node) != own.as_ref() && !is_in_hand(out));
            warn_of(cx, &left_out);
        }
        Ok(Err(failure)) => {
            cx.progress().warn(format!("Whether a node is still out after a roll is not known. {}", failure.message))
        }
        Err(_) => {
            cx.progress().warn("Whether a node is still out after a roll is not known: the API server was too slow.")
        }
    }
}

pub fn warn_of(cx: &Context, left_out: &[Out]) {
    left_out.iter().take(MOST_NAMED).for_each(|out| cx.progress().warn(out.to_string()));
    if let Some(rest) = left_out.get(MOST_NAMED..).filter(|rest| !rest.is_empty()) {
        cx.progress()
            .warn(format!("Also still out after a roll: {}.", text::few(rest.iter().map(|out| &out.node), 50)));
    }
}

async fn find(cx: &Context, api: &Api, run: &Run) -> Outcome<Vec<Out>> {
    let ledger = cx.store(api).read_if_permitted().await?.unwrap_or_default();
    // Read again, since a turn may have ended after its cordon was seen.
    let unclaimed: Vec<_> = cx.roll_cordons.take().into_iter().filter(|it| !ledger.claims.contains_key(it)).collect();
    let nodes = read_nodes(api, &unclaimed).await?;
    for node in nodes.iter().filter(|node| node.is_excluded_by_roll() && node.roll_holder().is_none()) {
        cx.progress().warn(format!(
            "A roll has kept {} from load balancers, with the label {}. Roll it again, or use state: released.",
            node.name,
            Exclusion::LABEL
        ));
    }
    let states: Vec<_> = nodes.iter().map(|node| NodeState::of(node, &[], Liveness::Alive)).collect();
    Ok(ledger.left_out(&states, caller(api, run, &Scope::default())))
}

/// The last call of a large batch has seen the cordons of them all.
async fn read_nodes(api: &Api, names: &[String]) -> Outcome<Vec<Rc<Node>>> {
    if names.len() > MOST_READ_ONE_BY_ONE {
        let all = api.list::<Node>(&Path::nodes()).await?;
        return Ok(all.into_iter().filter(|node| names.contains(&node.name)).collect());
    }
    let found = try_join_all(names.iter().map(|name| api.get::<Node>(Path::nodes().join(name)))).await?;
    Ok(found.into_iter().flatten().map(Rc::new).collect())
}
