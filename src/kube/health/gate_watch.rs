//! Watches gates, and tells for how long they have been open.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use noderoll_core::findings::Finding;
use noderoll_core::health::ObjectGate;
use noderoll_core::model::Path;
use noderoll_core::order::Order;
use serde_json::Value;

use super::prometheus_watch::QueryWatch;
use super::{Gate, GateTarget};
use crate::failure::{Outcome, invalid};
use crate::kube::client::{Api, Watch, discover};

pub enum WatchedGate {
    Objects(Box<ObjectGate>, Watch<Value>),
    Query(QueryWatch),
}

impl WatchedGate {
    /// Fails on a gate that could never open, such as one of an unknown kind.
    pub async fn start_all(api: &Api, gates: impl Iterator<Item = &Gate>) -> Outcome<Vec<Self>> {
        try_join_all(gates.map(|gate| Self::start(api, &gate.subject))).await
    }

    async fn start(api: &Api, subject: &GateTarget) -> Outcome<Self> {
        Ok(match subject {
            GateTarget::Objects(gate) => Self::Objects(gate.clone(), Watch::start(api, locate(gate, api).await?)),
            GateTarget::Query(gate) => Self::Query(QueryWatch::start(api, gate).await?),
        })
    }

    /// What keeps these gates closed, in order. Two gates may find the same.
    pub fn findings_of(gates: &[Self]) -> Vec<Finding> {
        let mut findings: Vec<_> = gates.iter().flat_map(Self::findings).collect();
        findings.order_by(|a, b| a.order().cmp(&b.order()));
        findings.dedup_by(|a, b| a.order() == b.order());
        findings
    }

    fn findings(&self) -> Vec<Finding> {
        match self {
            Self::Objects(gate, watch) => gate.check(&watch.all()),
            Self::Query(watch) => watch.findings(),
        }
    }

    /// Whether an object has failed the gate since the last call, though it may have recovered. A query's `findings`
    /// show that by themselves.
    fn has_relapsed(&self) -> bool {
        let Self::Objects(gate, watch) = self else { return false };
        watch.take_history().into_iter().any(|version| gate.is_closed_by(version))
    }

    pub fn pause(&self) {
        if let Self::Query(watch) = self {
            watch.pause();
        }
    }

    pub fn resume(&self) {
        if let Self::Query(watch) = self {
            watch.resume();
        }
    }
}

pub struct GateWatch {
    gates: Vec<WatchedGate>,
    open_since: Option<Instant>,
}

impl GateWatch {
    pub async fn start(api: &Api, gates: impl Iterator<Item = &Gate>) -> Outcome<Self> {
        let gates = WatchedGate::start_all(api, gates).await?;
        gates.iter().for_each(WatchedGate::resume);
        api.loaded().await?;
        Ok(Self { gates, open_since: None })
    }

    /// Counts the gates as having been open for this long, unless the next look finds one closed.
    pub fn assume_open_for(&mut self, duration: Duration) {
        self.open_since = Instant::now().checked_sub(duration);
    }

    /// How long every gate has been open, counted from the first look at the earliest, or what is closed.
    pub fn look(&mut self) -> Result<Duration, Vec<Finding>> {
        for gate in &self.gates {
            if gate.has_relapsed() {
                self.open_since = None;
            }
        }
        let closed = WatchedGate::findings_of(&self.gates);
        if closed.is_empty() {
            return Ok(self.open_since.get_or_insert_with(Instant::now).elapsed());
        }
        self.open_since = None;
        Err(closed)
    }
}

async fn locate(gate: &ObjectGate, api: &Api) -> Outcome<Path> {
    let path = discover(api, &gate.api_version, &gate.kind, &gate.namespace).await?;
    let path =
        path.ok_or_else(|| invalid(format!("gates: the cluster has no kind {} in {}.", gate.kind, gate.api_version)))?;
    Ok(match &gate.name {
        Some(name) => path.only(name),
        None => path,
    })
}
