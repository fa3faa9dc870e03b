//! The watches behind a wait for health.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::judge::{Verdict, judge};
use super::pod::{Memory, PodVerdict};
use super::{Filter, Gate, Leniency, Snapshot};
use crate::cluster::model::{Node, Pod, Workload, WorkloadKind};
use crate::cluster::{Api, Look, Path, Watch};
use crate::failure::{Code, Outcome};
use crate::report::{Call, Finding};
use crate::text;

pub struct Monitor {
    api: Api,

    pods: Watch<Pod>,
    nodes: Watch<Node>,
    workloads: [(WorkloadKind, Watch<Workload>); 3],
    gates: Vec<(Gate, Watch<Value>)>,
    memory: Memory,
}

impl Monitor {
    /// An empty `namespace` watches them all.
    pub async fn start(api: &Api, gates: &[Gate], namespace: &str) -> Outcome<Self> {
        let mut monitor = Self {
            api: api.clone(),

            pods: Watch::start(api, Path::pods(namespace)),
            nodes: Watch::start(api, Path::nodes()),
            workloads: WorkloadKind::ALL.map(|kind| (kind, Watch::start(api, kind.path(namespace)))),
            gates: Vec::new(),
            memory: Memory::default(),
        };
        monitor.pods.take_history();
        for gate in gates {
            monitor.gates.push((gate.clone(), Watch::start(api, gate.locate(api).await?)));
        }
        api.loaded().await?;
        monitor.memory = Memory::beginning_with(&monitor.pods.all());
        Ok(monitor)
    }

    pub fn nodes(&self) -> Vec<Rc<Node>> {
        self.nodes.all()
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut cluster = Snapshot { pods: self.pods.all(), nodes: self.nodes.all(), ..Snapshot::default() };
        for (kind, watch) in &self.workloads {
            cluster.add_workloads(*kind, watch.all());
        }
        cluster
    }

    pub fn judge(&mut self, cluster: &Snapshot, filter: &Filter, leniency: &Leniency<'_>) -> Verdict {
        let now = self.api.now().into();
        // Several changes may arrive between two looks, and hide a crash or a short relapse.
        let mut lapsed = BTreeMap::new();
        for pod in self.pods.take_history() {
            if matches!(self.memory.judge(&pod, now), PodVerdict::Unhealthy(_)) {
                lapsed.insert(pod.uid.clone(), pod);
            }
        }
        let relapsed = !lapsed.is_empty() && {
            let past = Snapshot { pods: lapsed.into_values().collect(), ..cluster.clone() };
            judge(&past, filter, leniency, &mut Memory::default(), now)
                .unhealthy
                .iter()
                .any(|finding| finding.pod.is_some())
        };
        Verdict { relapsed, ..judge(cluster, filter, leniency, &mut self.memory, now) }
    }

    pub fn closed_gates(&self) -> Vec<Finding> {
        self.gates.iter().flat_map(|(gate, watch)| gate.judge(&watch.all())).collect()
    }
}

/// How long the cluster has been healthy without a break.
#[derive(Default)]
pub struct Streak(Option<Instant>);

impl Streak {
    /// Publishes the verdict, and is done once it has been good for `needed`.
    pub fn observe(&mut self, call: &Call, doing: &str, verdict: Verdict, needed: Duration) -> Look<()> {
        if verdict.relapsed || !verdict.unhealthy.is_empty() {
            self.0 = None;
        }
        let look = match verdict
            .unhealthy
            .iter()
            .min_by_key(|finding| (finding.kind != "Node", finding.pod.is_none(), finding.order()))
        {
            Some(first) => {
                let others = match verdict.unhealthy.len() - 1 {
                    0 => String::new(),
                    rest => format!(" and {rest} more"),
                };
                call.waiting(
                    Code::Unhealthy,
                    format!("{doing}: waiting for {} ({}){others}", first.title(), first.cause.reason),
                );
                Look::WAIT
            }
            None => match needed.saturating_sub(self.0.get_or_insert_with(Instant::now).elapsed()) {
                Duration::ZERO => Look::Done(()),
                left => {
                    call.waiting(
                        Code::Unhealthy,
                        format!("{doing}: healthy, and must stay so for {} s", text::seconds(needed)),
                    );
                    Look::Again(left)
                }
            },
        };
        let mut report = call.report();
        (report.unhealthy, report.excused) = (verdict.unhealthy, verdict.ignored);
        look
    }
}
