//! Live checks that a server may go. A dead member's Node says Ready for another minute.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use noderoll_core::admission::Quorum;
use noderoll_core::history::QuorumRisk;
use noderoll_core::model::{ApiError, Node, Path, is_server};
use noderoll_core::order::Order;
use noderoll_core::text;

use crate::host::{ProbeLog, etcd};
use crate::kube::client::{Api, Connection, Request, ip_address, is_loopback};
use crate::progress::Progress;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const USUAL_PORT: u16 = 6443;

pub struct Servers<'a> {
    api: &'a Api,
    all: Vec<Rc<Node>>,
    port: u16,
}

impl<'a> Servers<'a> {
    pub fn new(api: &'a Api, nodes: &[Rc<Node>], named: &[String], port: Option<u16>) -> Self {
        let host = api.server().host().unwrap_or_default();
        let address = ip_address(host);
        let is_a_node =
            |node: &Rc<Node>| node.name == host || address.is_some_and(|address| node.addresses.contains(&address));
        // A load balancer's port says nothing about the servers behind it.
        let direct = is_loopback(api.server()) || nodes.iter().any(is_a_node);
        let mut all: Vec<_> = nodes.iter().filter(|node| is_server(node, named)).cloned().collect();
        all.order_by(|a, b| a.name.cmp(&b.name));
        Self { api, all, port: port.or(api.server().port_u16().filter(|_| direct)).unwrap_or(USUAL_PORT) }
    }

    /// Without any etcd label, as under kubeadm, each server has a member. But RKE2 and k3s label theirs, so with no
    /// label they run on SQLite or an external datastore.
    fn is_member(&self, node: &Node) -> bool {
        let labels_members =
            ["+rke2", "+k3s"].iter().any(|product| node.kubelet_version.contains(product)) || node.agentless.is_some();
        node.has_etcd_label() || !(labels_members || self.all.iter().any(|server| server.has_etcd_label()))
    }

    fn serves_api(node: &Node) -> bool {
        node.has_api_server() || !node.has_etcd_label()
    }

    /// Why the node's own API server is not ready. None for an agent, and for the only server, which has just answered.
    pub async fn why_own_api_is_down(&self, name: &str) -> Option<String> {
        let node = self.all.iter().find(|node| node.name == name && self.all.len() > 1)?;
        self.why_api_is_down(node).await
    }

    /// An API server is not ready while its etcd member is down.
    async fn why_api_is_down(&self, node: &Node) -> Option<String> {
        if !Self::serves_api(node) {
            return None;
        }
        let address = node.agentless.or(node.addresses.first().map(|ip| SocketAddr::new(*ip, self.port)));
        let Some(address) = address else { return Some("its Node has no address to ask".into()) };
        let answer = is_ready(crate::kube::nodes::connection(self.api, address)).await;
        answer.err().map(|cause| format!("https://{address}/readyz: {cause}"))
    }

    /// Asks every other server's own API server, once. None for an agent.
    pub async fn ask_others(&self, progress: &Progress, name: &str) -> Result<Option<Quorum>, Vec<QuorumRisk>> {
        let Some(target) = self.all.iter().find(|node| node.name == name) else { return Ok(None) };
        // Parking never excuses a member of etcd.
        let others: Vec<_> =
            self.all.iter().filter(|node| node.name != name && (self.is_member(node) || !node.is_parked())).collect();
        let answers = join_all(others.iter().map(async |node| {
            let cause = match node.etcd_not_voter() {
                Some(condition) => text::chain(&["EtcdIsVoter is False", &text::quote(&condition.message)]),
                None => self.why_api_is_down(node).await?,
            };
            let (parked, may_lag) = (node.is_parked(), node.etcd_not_voter().is_some());
            Some(QuorumRisk::Server { name: node.name.clone(), cause, parked, may_lag })
        }));
        let risks: Vec<_> = answers.await.into_iter().flatten().collect();
        if !risks.is_empty() {
            return Err(risks);
        }
        let members = self.all.iter().filter(|node| self.is_member(node)).count();
        if self.is_member(target) && members <= 2 && target.agentless.is_some() {
            // Its peers may have no Nodes either, so only its own member can count them.
            return Ok(Some(Quorum::default()));
        } else if self.is_member(target) && members <= 2 {
            let members = text::count(members, "member");
            progress.warn(format!("etcd has {members}, so the API will pause while {name} restarts."));
        } else if !others.iter().any(|node| Self::serves_api(node)) {
            let known = if target.agentless.is_some() { " that this call knows of" } else { "" };
            progress.warn(format!("{name} has the only API server{known}, so the API will pause while it restarts."));
        }
        let confirmed = !self.is_member(target) || others.iter().all(|node| Self::serves_api(node));
        Ok(Some(Quorum { members, confirmed }))
    }
}

pub async fn is_ready(connection: Connection) -> Result<(), String> {
    let mut proxy_note = String::new();
    let ask = async {
        let api = Api::connect(connection).await.map_err(|failure| failure.message)?;
        if let Some(proxy) = api.proxy() {
            proxy_note = format!("; it was asked through the proxy {proxy}, which NO_PROXY can avoid");
        }
        let request = Request::get(Path::root().join("readyz")).accepting("*/*");
        api.send_once(&request, 0).await.map(drop).map_err(|error| match error {
            ApiError::Status(status) if status.message.contains("[-]") => {
                text::few(status.message.lines().filter(|line| line.starts_with("[-]")), 3)
            }
            other => other.to_string(),
        })
    };
    let answer = tokio::time::timeout(ANSWER_LIMIT, ask).await;
    answer
        .unwrap_or_else(|_| Err(format!("no answer in {} s", ANSWER_LIMIT.as_secs())))
        .map_err(|cause| cause + &proxy_note)
}

/// Asks the etcd member at `address`, on this host, about its peers, once.
pub async fn ask_local_member(
    progress: &Progress,
    address: &str,
    known: Option<Quorum>,
    log: &mut ProbeLog,
) -> Result<(), QuorumRisk> {
    let known = known.filter(|quorum| quorum.members > 0 || quorum.confirmed);
    let cause = match etcd::peers(address).await {
        Ok(peers) => match why_peers_are_missing(&peers, known, log) {
            Some(cause) => cause,
            None => {
                if known.is_none() && peers.connected < 2 {
                    let members = text::count(peers.connected + 1, "member");
                    progress.warn(format!("etcd has {members}, so the API will pause during the restart."));
                }
                return Ok(());
            }
        },
        // A restart is the usual cure for a member that is down, and the others have answered.
        Err(_) if known.is_some_and(|quorum| quorum.confirmed) => return Ok(()),
        Err(error) => format!("its own member cannot tell how the others are ({error}), and they were not asked"),
    };
    Err(QuorumRisk::LocalMember { cause })
}

fn why_peers_are_missing(peers: &etcd::Peers, known: Option<Quorum>, log: &mut ProbeLog) -> Option<String> {
    let lost = |ids: String| format!("its member has lost the connection to member {ids}");
    let (absent, probed) = (text::few(peers.absent.keys(), 3), log.still_probed(peers, Instant::now()));
    match known.map(|quorum| quorum.members.saturating_sub(1)) {
        _ if !peers.lost.is_empty() => Some(lost(text::few(&peers.lost, 3))),
        Some(others) if peers.connected < others && absent.is_empty() => {
            Some(format!("its member reaches {} of the {others} others", peers.connected))
        }
        Some(others) if peers.connected < others => Some(lost(absent)),
        // A member that has just gone down is not probed for up to 30 s, so silence alone does not show a removal.
        None if !absent.is_empty() => {
            Some(format!("{}; if that was removed, pass on `quorum` from state: prepared", lost(absent)))
        }
        _ if probed.is_empty() => None,
        _ => Some(format!(
            "{}, which has no Node; if it is gone for good, remove it from etcd",
            lost(text::few(probed, 3))
        )),
    }
}
