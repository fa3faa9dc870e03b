//! What a host can ask the cluster about itself, with the credentials that it has. Each is one try, so that a dead
//! server costs no time.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use noderoll_core::model::{Node, Path};

use super::quorum;
use crate::host::Identity;
use crate::kube::client::{Api, Connection, Request, Source};

const ANSWER_LIMIT: Duration = Duration::from_secs(3);

pub fn connection(kubeconfig: PathBuf) -> Connection {
    Connection { kubeconfig: Some(Source::Files(vec![kubeconfig])), ..Connection::default() }
}

pub async fn is_api_ready(here: &Identity) -> bool {
    match here.kubeconfig.clone().filter(|_| here.api_server) {
        Some(kubeconfig) => quorum::is_ready(connection(kubeconfig)).await.is_ok(),
        None => false,
    }
}

pub async fn read(here: &Identity) -> anyhow::Result<Node> {
    let ask = async {
        let api = Api::connect(connection(here.kubelet_kubeconfig.clone())).await;
        let api = api.map_err(|failure| anyhow!(failure.message))?;
        let answer = api.send_once(&Request::get(Path::nodes().join(&here.name())), 0).await;
        Ok(serde_json::from_slice(&answer.map_err(|error| anyhow!("{error}"))?)?)
    };
    let answer = tokio::time::timeout(ANSWER_LIMIT, ask).await.ok();
    answer.with_context(|| format!("the API server gave the kubelet no answer in {} s", ANSWER_LIMIT.as_secs()))?
}
