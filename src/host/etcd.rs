//! Asks the local etcd member about its peers. It notices a dead one in 2 s; the Node takes a minute.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use crate::cluster::{Api, Connection, Path, Request};

pub const USUAL_ADDRESS: &str = "http://127.0.0.1:2381";
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq, Eq)]
pub struct Peers {
    pub connected: usize,
    /// Their member IDs.
    pub lost: BTreeSet<String>,
}

/// An error means that the local member cannot tell.
pub async fn peers(address: &str) -> anyhow::Result<Peers> {
    let etcd = Api::connect(Connection::anonymous(address)).await.map_err(|failure| anyhow!(failure.message))?;
    let ask = async |page: &str| {
        let request = Request::get(Path::root().join(page)).accepting("*/*");
        let answer = tokio::time::timeout(ANSWER_LIMIT, etcd.send_once(&request, 0)).await.ok().and_then(Result::ok);
        answer
            .map(|body| String::from_utf8_lossy(&body).into_owned())
            .with_context(|| format!("{address}/{page} gives no good answer"))
    };
    let peers = read_metrics(&ask("metrics").await?);
    if peers.lost.is_empty() {
        // A member that has never reached a peer does not list it, but has no quorum either.
        let health: serde_json::Value = serde_json::from_str(&ask("health").await?)?;
        ensure!(health["health"] == "true", "it reports itself unhealthy");
    }
    Ok(peers)
}

fn read_metrics(metrics: &str) -> Peers {
    let gauges = |name: &'static str, up: bool| -> BTreeSet<String> {
        let read = |line: &str| {
            let (labels, value) = line.strip_prefix(name)?.strip_prefix('{')?.split_once("} ")?;
            let peer = labels.split_once("Remote=\"")?.1.split('"').next()?;
            ((value.trim().parse::<f64>().ok()? > 0.0) == up).then(|| peer.to_owned())
        };
        metrics.lines().filter_map(read).collect()
    };
    // A removed member stays at 0 among the active peers until etcd restarts.
    let removed = gauges("etcd_network_known_peers", false);
    Peers {
        connected: gauges("etcd_network_active_peers", true).len(),
        lost: gauges("etcd_network_active_peers", false).difference(&removed).cloned().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_peer_is_told_from_a_removed_one() {
        let metrics = "# TYPE etcd_network_active_peers gauge\n\
            etcd_network_active_peers{Local=\"a\",Remote=\"b\"} 1\n\
            etcd_network_active_peers{Local=\"a\",Remote=\"c\"} 0\n\
            etcd_network_active_peers{Local=\"a\",Remote=\"d\"} 0\n\
            etcd_network_known_peers{Local=\"a\",Remote=\"c\"} 1\n\
            etcd_network_known_peers{Local=\"a\",Remote=\"d\"} 0\n";
        assert_eq!(read_metrics(metrics), Peers { connected: 1, lost: ["c".into()].into() });
    }
}
