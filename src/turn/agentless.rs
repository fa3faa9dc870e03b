//! What differs in the turn of a server without a Node. It is checked and claimed like any server, through a Node that
//! exists only in this call. Nothing is cordoned or drained, and its API server gives the proof.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use noderoll_core::history::Agentless;
use noderoll_core::model::{Node, Path};
use noderoll_core::proof::{Baseline, Evidence, Proof, Unproved};

use super::quorum;
use crate::call::{Context, Turn};
use crate::failure::{Code, Outcome, invalid};
use crate::kube::nodes::api_server;
use crate::options::RollOptions;

const PAUSE: Duration = Duration::from_millis(500);

/// Lets the call find the servers in `agentless_servers`. One that still has a Node is rolled as that Node.
pub async fn load(cx: &Context, own: Option<&str>, options: &RollOptions) -> Outcome<()> {
    let api = cx.connect().await?;
    let stand_in = async |(name, server): (&String, &Agentless)| -> Outcome<Option<Rc<Node>>> {
        if api.get::<Node>(Path::nodes().join(name)).await?.is_some() {
            return Ok(None);
        }
        let mut node = Node::agentless(name, server.address, server.api_server, server.etcd);
        if options.wanted.version.is_some() && server.api_server {
            match api_server::version(api_server::connection(api, server.address)).await {
                Ok(version) => node.kubelet_version = version,
                // It may be restarting, and is asked again before its turn ends.
                Err(_) if own == Some(name) => {}
                Err(error) => cx.progress().warn(format!("The version of {name} is not known: {}.", error.cause)),
            }
        }
        Ok(Some(node.into()))
    };
    let nodes = try_join_all(options.agentless.iter().map(stand_in)).await?;
    cx.agentless.replace(nodes.into_iter().flatten().collect());
    Ok(())
}

pub fn require_provable(node: &Node) -> Outcome<()> {
    if node.agentless.is_none() || node.has_api_server() {
        return Ok(());
    }
    Err(invalid(format!(
        "{0} has neither a Node nor an API server, so nothing could prove its restart. Leave it out of the roll, and use state: restarted on it, which asks its etcd about the other members.",
        node.name
    )))
}

fn boot_id(turn: Turn<'_>) -> &str {
    turn.options.agentless.get(turn.name()).map_or("", |server| &server.boot_id)
}

/// A server that gives no answer may still go, since a restart is often the cure.
pub async fn read_baseline(turn: Turn<'_>, address: SocketAddr) -> Outcome<Baseline> {
    let running = match api_server::process(api_server::connection(turn.api, address)).await {
        Err(error) if error.is_final => {
            return Err(Code::Cluster.because(format!(
                "Only its API server can prove a restart of {}, which has no Node, and https://{address}{}.",
                turn.name(),
                error.cause
            )));
        }
        running => running.ok(),
    };
    Ok(Baseline::of_api_server(running, boot_id(turn), turn.api.now().into()))
}

pub async fn prove(turn: Turn<'_>, address: SocketAddr, evidence: Evidence<'_>) -> Outcome<Proof> {
    let (name, connection) = (turn.name(), || api_server::connection(turn.api, address));
    loop {
        // The start is read first, or the old process could be the one that said ready.
        let missing = match api_server::process(connection()).await {
            Err(error) => format!("its API server gives no answer (https://{address}{})", error.cause),
            Ok(process) => match evidence.judge_api_server(process, boot_id(turn), turn.api.now().into()) {
                Ok(proof) => match quorum::is_ready(connection()).await {
                    Ok(()) => return Ok(proof),
                    Err(cause) => format!("its new API server is not ready ({cause})"),
                },
                Err(Unproved::NoReboot) => {
                    return Err(Code::NotBack.because(format!(
                        "No reboot of {name} is proved: agentless_servers has the boot ID from before. After the reboot, run state: inspected on it again."
                    )));
                }
                Err(_) => format!("its API server is still the process that started at {:.0}", process.started),
            },
        };
        turn.progress().waiting(Code::NotBack, format!("proving that {name} is back: {missing}"));
        tokio::time::sleep(PAUSE).await;
    }
}

/// For every step after the proof: its API server is ready, and runs `expect_version`.
pub async fn wait_until_ready(turn: Turn<'_>, address: SocketAddr) -> Outcome<()> {
    let (name, connection) = (turn.name(), || api_server::connection(turn.api, address));
    loop {
        let cause = match (quorum::is_ready(connection()).await, &turn.options.wanted.version) {
            (Err(cause), _) => cause,
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(expected)) => match api_server::version(connection()).await {
                Ok(runs) if expected.is_met_by(&runs) => return Ok(()),
                Ok(runs) => {
                    turn.cx.cleanup.borrow_mut().has_wrong_version = true;
                    return Err(Code::NotBack.because(format!(
                        "After its restart, the API server of {name} runs {}, but expect_version is {expected}.",
                        noderoll_core::text::clip(&runs, 100)
                    )));
                }
                Err(error) => error.cause,
            },
        };
        turn.progress().waiting(Code::NotBack, format!("settling: the API server of {name} is not ready ({cause})"));
        tokio::time::sleep(PAUSE).await;
    }
}
