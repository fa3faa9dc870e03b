//! The results of the states that concern only the host.

use std::collections::BTreeMap;
use std::path::PathBuf;

use noderoll_core::claim::NeedReason;
use noderoll_core::history::Agentless;
use noderoll_core::model::Machine;
use serde::Serialize;

use crate::host::Manager;

#[derive(Serialize)]
pub struct Host {
    pub node: String,
    pub node_source: &'static str,
    pub service: Option<String>,
    pub service_manager: Option<Manager>,
    pub roles: Vec<&'static str>,
    pub agentless: Option<Agentless>,
    pub kubeconfig: Option<PathBuf>,
    pub api_ready: bool,
    pub apiserver_port: Option<u16>,
    pub machine: Machine,
    pub static_pods: Option<Vec<String>>,
    pub version: Option<String>,
    pub reasons: Vec<NeedReason>,
    pub reason_details: BTreeMap<NeedReason, String>,
    /// Why each of these could not be judged.
    pub reasons_unknown: BTreeMap<NeedReason, String>,
}

impl Host {
    pub(super) fn words(&self) -> String {
        let run_by = self.service.as_ref().map(|service| format!(", run by {service}")).unwrap_or_default();
        let identity = format!("This host is the node {} ({}){run_by}.", self.node, self.roles.join(", "));
        self.reason_details.values().fold(identity, |words, detail| format!("{words} {detail}"))
    }
}
