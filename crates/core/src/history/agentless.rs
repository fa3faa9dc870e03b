//! A server that runs with `disable-agent`. It has no Node, so the cluster knows of it only what its host has told.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::model::NodeState;

/// What `inspected` returns on such a server.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Agentless {
    /// Where its API server listens, if it has one.
    pub address: SocketAddr,
    pub api_server: bool,
    pub etcd: bool,
    pub boot_id: String,
}

impl Ledger {
    /// Whether the name is neither among `nodes` nor that of a server which never has a Node.
    pub fn is_deleted(&self, name: &str, nodes: &[NodeState]) -> bool {
        !self.agentless.contains(name) && nodes.iter().all(|node| node.name != name)
    }

    /// The agentless servers that only the ledger knows of.
    pub(crate) fn agentless_beyond(&self, nodes: &[NodeState]) -> Vec<NodeState> {
        let unknown = self.agentless.iter().filter(|name| nodes.iter().all(|node| node.name != **name));
        unknown
            .map(|name| NodeState { name: name.clone(), server: true, agentless: true, ..NodeState::default() })
            .collect()
    }

    /// Drops the names of which nothing else is stored, so that a finished roll leaves an empty ledger.
    pub fn prune_agentless(&mut self) {
        self.agentless.retain(|name| {
            self.claims.contains_key(name)
                || self.restarted.contains_key(name)
                || self.rolls.iter().any(|roll| roll.pending.contains(name) || roll.done.contains_key(name))
                || self.runs.iter().any(|run| run.to_do.contains(name) || run.done.contains_key(name))
        });
    }
}
