//! A gate that is a Prometheus query, and how it is asked.

use std::time::Duration;

use noderoll_core::findings::{Cause, Finding};
use noderoll_core::model::{ApiError, Path};
use noderoll_core::text;

use super::prometheus_answer::{self, Answer};
use crate::failure::{Outcome, invalid};
use crate::kube::client::{Api, Connection, Request};

/// Thousands of series. An open gate's answer has none.
const ANSWER_LIMIT_MIB: usize = 2;

#[derive(Clone)]
pub struct QueryGate {
    /// Such as `gates[0]`.
    pub label: String,
    pub query: String,
    pub address: Address,
    /// How long one answer may take.
    pub patience: Duration,
}

#[derive(Clone)]
pub enum Address {
    /// `place` is the host and port, which alone are shown.
    Url { place: String, connection: Box<Connection> },
    /// `name` is as the API server's proxy takes it, such as `https:prometheus:9090`.
    Service { namespace: String, name: String, prefix: Vec<String> },
}

impl QueryGate {
    pub fn cannot_ask(&self, why: &str) -> Finding {
        let (namespace, name) = match &self.address {
            Address::Url { place, .. } => ("", place),
            Address::Service { namespace, name, .. } => (namespace.as_str(), name),
        };
        Finding::new("Prometheus", namespace, name, Cause::new(CANNOT_ASK, text::quote(why)))
    }

    /// A URL gets a client of its own, which knows nothing of the cluster's credentials.
    pub async fn connect(&self, cluster: &Api) -> Outcome<Api> {
        let Address::Url { connection, .. } = &self.address else { return Ok(cluster.clone()) };
        let client = Api::connect(Connection::clone(connection)).await;
        client.map_err(|failure| invalid(format!("{}: {}", self.label, failure.message)))
    }

    pub async fn ask(&self, client: &Api) -> Answer {
        match client.fetch(&self.request(), self.patience, ANSWER_LIMIT_MIB).await {
            Ok(response) => prometheus_answer::read(&self.query, &response),
            Err(error) => Answer::Unknown(self.explain(error, client)),
        }
    }

    /// A GET, so that a Service needs no verb but `get`.
    fn request(&self) -> Request {
        let root = match &self.address {
            Address::Url { .. } => Path::root(),
            Address::Service { namespace, name, prefix } => {
                let proxy = Path::of("v1", namespace, "services").join(name).join("proxy");
                prefix.iter().fold(proxy, |path, segment| path.join(segment))
            }
        };
        Request::get(root.join("api").join("v1").join("query").with("query", &self.query))
    }

    fn explain(&self, error: ApiError, client: &Api) -> String {
        let route = match (&self.address, client.proxy()) {
            (Address::Service { .. }, _) => ", through the API server".into(),
            (Address::Url { .. }, proxy) => proxy.map(|it| format!(", through the proxy {it}")).unwrap_or_default(),
        };
        match (error, &self.address) {
            (ApiError::NoAnswer(cause), _) => format!("{cause}{route}"),
            (ApiError::Garbled(cause), _) => format!("the answer cannot be used: {cause}"),
            (error @ ApiError::Tls(_), Address::Url { .. }) => format!("{error}. Check the gate's url and ca_cert"),
            (error, _) => format!("{error}{route}"),
        }
    }
}

pub const CANNOT_ASK: &str = "GateCannotAsk";
