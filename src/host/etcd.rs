//! Asks the local etcd member about its peers. It notices a dead one in 2 s; the Node takes a minute.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use noderoll_core::gather::Gather;
use noderoll_core::metrics::samples;
use noderoll_core::model::Path;

use crate::kube::client::{Api, Connection, Request};

pub const USUAL_ADDRESS: &str = "http://127.0.0.1:2381";
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
/// etcd probes a member that is down every 5 s, and one that was removed never again.
const PROBE_GAP: Duration = Duration::from_secs(6);

#[derive(Debug, PartialEq, Eq)]
pub struct Peers {
    pub connected: usize,
    /// The IDs of the members that are down.
    pub lost: BTreeSet<String>,
    /// Those that are down or were removed, which etcd 3.4 and 3.5 show alike, with how often each was probed.
    pub absent: BTreeMap<String, u64>,
}

/// What one call has seen of the probes of absent peers: each one's count, and since when it stands.
#[derive(Default)]
pub struct ProbeLog(BTreeMap<String, (u64, Instant)>);

impl ProbeLog {
    /// The absent peers that may still be members, because etcd has not been seen to stop probing them.
    pub fn still_probed(&mut self, peers: &Peers, now: Instant) -> Vec<String> {
        let is_probed = |(peer, probes): &(&String, &u64)| {
            let seen = self.0.entry((*peer).clone()).or_insert((**probes, now));
            if seen.0 != **probes {
                *seen = (**probes, now);
            }
            now - seen.1 < PROBE_GAP
        };
        peers.absent.iter().filter(is_probed).map(|(peer, _)| peer.clone()).collect()
    }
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
    if peers.lost.is_empty() && peers.absent.is_empty() {
        // A member that has never reached a peer does not list it, but has no quorum either.
        let health: serde_json::Value = serde_json::from_slice(ask("health").await?.as_bytes())?;
        ensure!(health["health"] == "true", "it reports itself unhealthy");
    }
    Ok(peers)
}

fn read_metrics(page: &str) -> Peers {
    let by_peer = |metric, label| -> BTreeMap<&str, f64> {
        samples(page, metric).filter_map(|sample| Some((sample.label(label)?, sample.value))).gather()
    };
    // A removed member keeps its series until etcd restarts. Only 3.6 says who the members are.
    let known = by_peer("etcd_network_known_peers", "Remote");
    let probes = by_peer("etcd_network_peer_round_trip_time_seconds_count", "To");
    let mut peers = Peers { connected: 0, lost: BTreeSet::new(), absent: BTreeMap::new() };
    for (peer, active) in by_peer("etcd_network_active_peers", "Remote") {
        match known.get(peer) {
            Some(0.0) => {}
            _ if active > 0.0 => peers.connected += 1,
            Some(_) => drop(peers.lost.insert(peer.into())),
            None => drop(peers.absent.insert(peer.into(), probes.get(peer).map_or(0, |count| *count as u64))),
        }
    }
    peers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(metric: &str, label: &str, values: &[(&str, u32)]) -> String {
        let line = |(peer, value): &(&str, u32)| format!("etcd_network_{metric}{{{label}=\"{peer}\"}} {value}\n");
        values.iter().map(line).collect()
    }

    #[test]
    fn on_3_6_a_lost_peer_is_told_from_a_removed_one_at_once() {
        let active = page("active_peers", "Remote", &[("b", 1), ("c", 0), ("d", 0), ("e", 1)]);
        let known = page("known_peers", "Remote", &[("a", 1), ("b", 1), ("c", 1), ("d", 0), ("e", 0)]);
        let expected = Peers { connected: 1, lost: ["c".into()].into(), absent: BTreeMap::new() };
        assert_eq!(read_metrics(&(active + &known)), expected);
    }

    #[test]
    fn before_3_6_a_peer_is_removed_once_its_probes_have_stopped() {
        let (mut log, began) = (ProbeLog::default(), Instant::now());
        let mut look = |second, probes| {
            let active = page("active_peers", "Remote", &[("b", 1), ("down", 0), ("removed", 0)]);
            let probes = page("peer_round_trip_time_seconds_count", "To", &[("down", probes), ("removed", 4)]);
            log.still_probed(&read_metrics(&(active + &probes)), began + Duration::from_secs(second))
        };
        assert_eq!(look(0, 10), ["down", "removed"]);
        assert_eq!(look(5, 12), ["down", "removed"]);
        assert_eq!(look(7, 12), ["down"]);
    }
}
