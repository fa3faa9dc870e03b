//! Pure: what storage and databases have against a node's going, and against the end of its turn.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use super::baseline::HEALTHY;
use super::kinds::Lag;
use super::reading::AspectReading;
use super::{Copies, Engine, Reading, StorageBaseline};
use crate::findings::{Cause, Finding};
use crate::health::CLOSED;
use crate::model::{Resource, Stamp};
use crate::order::Order;
use crate::text;

const LATE: &str = "GateStatusLate";
/// An operator that has not looked for this long has stopped. It is far more than any two clocks should differ.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// The objects at one moment.
pub struct Objects {
    readings: Vec<Rc<Reading>>,
    /// By the UID of their volume.
    replicas: HashMap<String, Replicas>,
}

#[derive(Clone, Copy, Default)]
struct Replicas {
    good: u8,
    is_rebuilding: bool,
}

/// The stamp that each object had when the nodes were back, by its UID.
pub type Stamps = HashMap<String, Stamp>;

/// What shows whether a status was written after the nodes came back.
pub struct SinceReturn<'a> {
    pub elapsed: Duration,
    pub stamps: &'a Stamps,
    /// Takes a namespace, and gives the names of its ready pods.
    pub ready_pods: &'a dyn Fn(&str) -> HashSet<String>,
}

impl Objects {
    pub fn new(readings: Vec<Rc<Reading>>, engines: &[Rc<Engine>]) -> Self {
        // A volume has two engines while it migrates.
        let mut by_volume = HashMap::<_, Replicas>::new();
        for engine in engines {
            let replicas = by_volume.entry(engine.volume()).or_default();
            replicas.good = replicas.good.max(engine.good_replicas());
            replicas.is_rebuilding |= engine.is_rebuilding();
        }
        let mut replicas = HashMap::new();
        for volume in readings.iter().filter(|it| matches!(it.kind.copies, Copies::LonghornEngines)) {
            let found = by_volume.get(&(volume.namespace.as_str(), volume.name.as_str()));
            replicas.insert(volume.uid().to_owned(), found.copied().unwrap_or_default());
        }
        Self { readings, replicas }
    }

    pub fn baseline(&self) -> StorageBaseline {
        StorageBaseline::new(self.aspects().map(|(object, aspect)| {
            let level = if aspect.fault.is_none() { HEALTHY } else { self.replicas(object).good };
            (aspect.key.clone(), level)
        }))
    }

    pub fn stamps(&self) -> Stamps {
        self.readings.iter().filter_map(|object| Some((object.uid().to_owned(), object.checked_at?))).collect()
    }

    /// A node that `is_out` already may be the cause of a fault, and its turn the cure. So it waits only for a rebuild
    /// that is running, which ends without it.
    pub fn before_turn(&self, is_out: bool, now: Stamp) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (object, aspect) in self.aspects() {
            let Some(fault) = &aspect.fault else { continue };
            if self.replicas(object).is_rebuilding {
                findings.push(finding(object, CLOSED, &format!("{fault}, and a replica is being rebuilt")));
            } else if aspect.holds && !is_out {
                findings.push(finding(object, CLOSED, fault));
            }
        }
        for object in self.in_use().filter(|_| !is_out) {
            if let Some(at) = object.checked_at.filter(|at| now.since(*at) > ABANDONED_AFTER) {
                findings.push(finding(object, LATE, &format!("its operator has not checked it since {at}")));
            }
        }
        sorted(findings)
    }

    /// What is worse than in `before`, or is still recovering. Failing that, what may be either without saying so yet.
    pub fn after_turn(&self, before: &StorageBaseline, since: &SinceReturn<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (object, aspect) in self.aspects() {
            let Some(fault) = &aspect.fault else { continue };
            let (replicas, earlier) = (self.replicas(object), before.level(&aspect.key));
            let detail = match earlier {
                HEALTHY => format!("it was healthy before the turn, and now {fault}"),
                _ if replicas.good < earlier => {
                    format!("its good copies fell from {earlier} to {} in the turn, and {fault}", replicas.good)
                }
                _ if replicas.is_rebuilding => format!("{fault}, and a replica is being rebuilt"),
                _ if aspect.holds => fault.clone(),
                _ => continue,
            };
            findings.push(finding(object, CLOSED, &detail));
        }
        sorted(if findings.is_empty() { self.late(before, since) } else { findings })
    }

    fn late(&self, before: &StorageBaseline, since: &SinceReturn<'_>) -> Vec<Finding> {
        let (mut findings, mut waiting_kinds, mut ready_pods) = (Vec::new(), HashMap::new(), HashMap::new());
        for object in &self.readings {
            // A volume that follows its pod to another node is detached for a moment.
            let was_in_use = object.aspects.iter().any(|aspect| before.level(&aspect.key) > 0);
            match &object.kind.lag {
                Lag::AtMost(lag) if since.elapsed < *lag && (was_in_use || !object.is_idle) => {
                    waiting_kinds.entry(object.kind.name).or_insert_with(|| {
                        let detail = format!("their status can be {} s late", lag.as_secs());
                        Finding { name: "*".into(), ..finding(object, LATE, &detail) }
                    });
                }
                Lag::Stamp(_) if !object.is_idle => {
                    if let Some(at) = since.stamps.get(object.uid()).filter(|at| object.checked_at <= Some(**at)) {
                        let detail = format!("its operator last checked it at {at}, before the node was back");
                        findings.push(finding(object, LATE, &detail));
                    }
                }
                Lag::ReadyPods(_) if !object.is_idle && was_in_use => {
                    let namespace = object.namespace.as_str();
                    let ready = ready_pods.entry(namespace).or_insert_with(|| (since.ready_pods)(namespace));
                    if let Some(pod) = object.ready_pods.iter().find(|pod| !ready.contains(*pod)) {
                        findings.push(finding(object, LATE, &format!("it counts the pod {pod}, which is not ready")));
                    }
                }
                _ => {}
            }
        }
        findings.extend(waiting_kinds.into_values());
        findings
    }

    fn in_use(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().map(|object| &**object).filter(|object| !object.is_idle)
    }

    fn aspects(&self) -> impl Iterator<Item = (&Reading, &AspectReading)> {
        self.in_use().flat_map(|object| object.aspects.iter().map(move |aspect| (object, aspect)))
    }

    fn replicas(&self, object: &Reading) -> Replicas {
        let counted = Replicas { good: object.copies, is_rebuilding: false };
        self.replicas.get(object.uid()).copied().unwrap_or(counted)
    }
}

fn finding(object: &Reading, reason: &str, detail: &str) -> Finding {
    let detail = format!("{}; skip_checks: [storage] overrides", text::clip(detail, 260));
    Finding::new(object.kind.name, &object.namespace, &object.name, Cause::new(reason, detail))
}

fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.order_by(|a, b| a.order().cmp(&b.order()));
    findings
}
