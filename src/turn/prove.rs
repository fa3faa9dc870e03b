//! Waits for the proof that a node is back.

use std::time::{Duration, Instant};

use noderoll_core::model::{Node, Path, Stamp, second_node};
use noderoll_core::proof::{Evidence, Proof};

use crate::call::Turn;
use crate::failure::{Code, Outcome};
use crate::kube::client::{Look, Watch};
use crate::kube::nodes::{KubeletWatch, LeaseWatch};
use crate::report::waits;

/// `since` is when the turn began. It also gives its watch of the Nodes, which saves the next step a list.
pub async fn prove(
    turn: Turn<'_>,
    evidence: Evidence<'_>,
    lease: &mut LeaseWatch,
    since: Stamp,
) -> Outcome<(Proof, Option<Watch<Node>>)> {
    if let Some(address) = turn.node.agentless {
        return Ok((super::agentless::prove(turn, address, evidence).await?, None));
    }
    let (api, name) = (turn.api, turn.name());
    let (nodes, mut kubelet) = (Watch::<Node>::start(api, Path::nodes()), KubeletWatch::start(api, name));
    let look = async || {
        let nodes = nodes.all();
        let missing = match nodes.iter().find(|node| node.name == name) {
            None => waits::NODE_DELETED.into(),
            Some(node) => match evidence.judge(&kubelet.report(node, lease), api.now().into()) {
                Ok(proof) => return Ok(Look::Done(proof)),
                Err(missing) => waits::unproved(&missing, node, kubelet.events_error()),
            },
        };
        let second = second_node(turn.node, &nodes, since);
        turn.cx.cleanup.borrow_mut().has_second_node = second.is_some();
        let missing = second.map_or(missing, |second| waits::second_node(name, second));
        turn.progress().waiting(Code::NotBack, format!("proving that {name} is back: {missing}"));
        Ok(Look::WAIT)
    };
    Ok((api.wait_for(look).await?, Some(nodes)))
}

/// The user's tasks may have just restarted the kubelet, and its start would then pass for that of a `restart_command`
/// that does nothing. Once it has renewed its Lease, its start is in the baseline. If they stopped it, none will come.
pub async fn wait_for_running_kubelet(turn: Turn<'_>) -> Outcome<()> {
    let (mut watch, began) = (LeaseWatch::start(turn.api, turn.name()), Instant::now());
    turn.progress().waiting(Code::Cluster, "waiting for the kubelet's next renewal of its Lease");
    turn.api.loaded().await?;
    let patience = watch.lease().map_or(Duration::ZERO, |lease| lease.duration);
    while watch.renewal_seen().is_none() && began.elapsed() < patience {
        turn.api.next_change(patience).await;
    }
    if !patience.is_zero() && watch.renewal_seen().is_none() {
        turn.progress().warn(format!(
            "No kubelet runs on {} after before_restart_tasks, so the next one to start proves the restart, even if restart_command does nothing.",
            turn.name()
        ));
    }
    Ok(())
}
