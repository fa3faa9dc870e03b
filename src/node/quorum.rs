//! Live checks that a server may go. A dead member's Node says Ready for another minute.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::cluster::model::Node;
use crate::cluster::{Api, ApiError, Connection, Path, Request, ip_address, is_loopback};
use crate::failure::{Code, Outcome};
use crate::host::etcd;
use crate::report::Call;
use crate::text;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
/// Long enough for a hiccup, such as the election after the last server's restart.
const PATIENCE: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_millis(500);
const WAYS_OUT: &str = "Repair it first. If it is only out of reach from here, run the task on a server, or set apiserver_port; skip_checks: [quorum] overrides.";
const USUAL_PORT: u16 = 6443;

/// What `prepared` learnt, for the check on the node itself.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Quorum {
    pub members: usize,
    /// Whether every other member has answered.
    pub confirmed: bool,
}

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
        let direct = is_loopback(api.server()) || nodes.iter().any(is_a_node);
        let mut all: Vec<_> =
            nodes.iter().filter(|node| node.is_server() || named.contains(&node.name)).cloned().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Self { api, all, port: port.or(api.server().port_u16().filter(|_| direct)).unwrap_or(USUAL_PORT) }
    }

    /// Without any etcd label, as under kubeadm, each server has a member.
    fn is_member(&self, node: &Node) -> bool {
        node.has_etcd_label() || !self.all.iter().any(|server| server.has_etcd_label())
    }

    pub fn serves_api(node: &Node) -> bool {
        node.has_api_server() || !node.has_etcd_label()
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Why this server's own API server is not ready. It is not when its etcd member is down.
    pub async fn objection(&self, node: &Node) -> Option<String> {
        let Some(address) = node.addresses.first() else { return Some("its Node has no address to ask".into()) };
        let url = format!("https://{}", SocketAddr::new(*address, self.port));
        let connection = Connection { redirect: Some(url.clone()), ..self.api.connection().clone() };
        is_ready(connection).await.err().map(|cause| format!("{url}/readyz: {cause}"))
    }

    /// Asks every other server's own API server.
    pub async fn check(&self, call: &Call, target: &str) -> Outcome<Quorum> {
        let others = || self.all.iter().filter(|node| node.name != target);
        let refuse = |node: &Node, cause: &str| {
            format!("{target} may not go, for etcd's quorum: the server {} fails its live check ({cause}).", node.name)
        };
        if let Some((node, veto)) = others().find_map(|node| Some((node, node.etcd_veto.as_ref()?))) {
            return Err(Code::Unsafe
                .because(refuse(node, &text::chain(&["EtcdIsVoter is False", &text::quote(&veto.message)]))));
        }
        let asked: Vec<_> = others().filter(|node| Self::serves_api(node)).collect();

        patiently(call, async || {
            let objections = join_all(asked.iter().map(|node| self.objection(node))).await;
            let failing = asked.iter().zip(objections).filter_map(|(node, cause)| Some(refuse(node, &cause?)));
            failing.reduce(|all, next| format!("{all} {next}")).map_or(Ok(()), |all| Err(format!("{all} {WAYS_OUT}")))
        })
        .await?;

        let members = self.all.iter().filter(|node| self.is_member(node)).count();
        let target_is_member = self.all.iter().any(|node| node.name == target && self.is_member(node));
        if target_is_member && members <= 2 {
            call.warn(format!(
                "etcd has {}, so the API will pause while {target} restarts.",
                text::count(members, "member")
            ));
        } else if asked.is_empty() {
            call.warn(format!("{target} has the only API server, so the API will pause while it restarts."));
        }
        let confirmed = !target_is_member || others().all(|node| Self::serves_api(node));
        Ok(Quorum { members, confirmed })
    }
}

pub async fn is_ready(connection: Connection) -> Result<(), String> {
    let mut detour = String::new();
    let ask = async {
        let api = Api::connect(connection).await.map_err(|failure| failure.message)?;
        if let Some(proxy) = api.proxy() {
            detour = format!("; it was asked through the proxy {proxy}, which NO_PROXY can avoid");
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
        .map_err(|cause| cause + &detour)
}

/// Asks the etcd member at `address`, on this host, about its peers.
pub async fn check_locally(call: &Call, address: &str, known: Option<Quorum>) -> Outcome<()> {
    let Quorum { members, confirmed } = known.unwrap_or_default();
    let refuse = |cause: String| {
        Err(format!(
            "This server may not go, for etcd's quorum: {cause}. Repair that first, or override with skip_checks: [quorum]."
        ))
    };
    call.waiting(Code::Unsafe, "checking: asking the local etcd about its peers");
    patiently(call, async || match etcd::peers(address).await {
        Ok(peers) if !peers.lost.is_empty() => {
            refuse(format!("its member has lost the connection to member {}", text::few(&peers.lost, 3)))
        }
        Ok(peers) if peers.connected + 1 < members => {
            refuse(format!("its member reaches {} of the {} others", peers.connected, members - 1))
        }
        Ok(peers) => {
            if known.is_none() && peers.connected < 2 {
                call.warn(format!(
                    "etcd has {}, so the API will pause during the restart.",
                    text::count(peers.connected + 1, "member")
                ));
            }
            Ok(())
        }
        // A restart is the usual cure for a member that is down, and the others have answered.
        Err(_) if confirmed => Ok(()),
        Err(error) => {
            refuse(format!("its own member cannot tell how the others are ({error}), and they were not asked"))
        }
    })
    .await
}

async fn patiently(call: &Call, check: impl AsyncFn() -> Result<(), String>) -> Outcome<()> {
    let began = Instant::now();
    loop {
        match check().await {
            Ok(()) => return Ok(()),
            Err(refusal) if began.elapsed() >= PATIENCE => return Err(Code::Unsafe.because(refusal)),
            Err(refusal) => call.waiting(Code::Unsafe, format!("checking: {refusal}")),
        }
        tokio::time::sleep(ASK_AGAIN).await;
    }
}
