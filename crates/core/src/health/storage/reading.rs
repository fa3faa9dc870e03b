//! Reads an object by its kind's rules as it arrives, so that thousands of volumes take little memory and time.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::baseline::Key;
use super::kinds::{Aspect, Holds, Lag, Rule};
use super::{Copies, KINDS, Kind};
use crate::health::Field;
use crate::model::{Meta, Resource, Stamp};

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Reading {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    uid: String,
    pub is_idle: bool,
    pub aspects: Vec<AspectReading>,
    /// Zero unless the object itself counts its copies.
    pub copies: u8,
    pub checked_at: Option<Stamp>,
    pub ready_pods: Vec<String>,
}

pub struct AspectReading {
    pub key: Key,
    /// None if it is healthy.
    pub fault: Option<String>,
    pub holds: bool,
}

impl TryFrom<Value> for Reading {
    type Error = String;

    fn try_from(object: Value) -> Result<Self, String> {
        let kind = KINDS.iter().find(|kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name);
        let kind = kind.ok_or("an object is not of the kind that was asked for")?;
        let meta = crate::model::from_json::<Meta>(&object["metadata"]).map_err(|error| error.to_string())?;
        let first_broken = |rules: &[Rule]| rules.iter().find_map(|rule| why_broken(rule, &meta, &object));
        let read_aspect = |aspect: &Aspect| AspectReading {
            key: Key::of(&meta.uid, aspect.name),
            fault: first_broken(&aspect.healthy),
            holds: match &aspect.holds {
                Holds::Never => false,
                Holds::WhenAll(rules) => first_broken(rules).is_none(),
                Holds::Always => true,
            },
        };
        let is_idle = meta.deletion_timestamp.is_some() || kind.idle.iter().any(|rules| first_broken(rules).is_none());
        let aspects = kind.aspects.iter().map(read_aspect).collect();
        let copies = match &kind.copies {
            Copies::Field(field) => number(field, &object),
            Copies::Unknown | Copies::LonghornEngines => 0,
        };
        let (mut checked_at, mut ready_pods) = (None, Vec::new());
        match &kind.lag {
            Lag::AtMost(_) => {}
            Lag::Stamp(field) => checked_at = field.values(&object).first().and_then(|at| Stamp::deserialize(*at).ok()),
            Lag::ReadyPods(field) => {
                ready_pods.extend(field.values(&object).into_iter().filter_map(Value::as_str).map(String::from));
            }
        }
        let Meta { namespace, name, uid, .. } = meta;
        Ok(Self { kind, namespace, name, uid, is_idle, aspects, copies, checked_at, ready_pods })
    }
}

impl Resource for Reading {
    fn uid(&self) -> &str {
        &self.uid
    }
}

fn why_broken(rule: &Rule, meta: &Meta, object: &Value) -> Option<String> {
    match rule {
        Rule::Gate(test) => test.why_closed(meta, object),
        Rule::Absent(field) => field.values(object).first().map(|value| format!("{} is {value}", field.name())),
        Rule::AtLeast(found, wanted) => {
            let (count, least) = (number(found, object), number(wanted, object));
            (count < least).then(|| format!("{} is {count}, not {least}", found.name()))
        }
    }
}

/// Operators omit a count of zero.
fn number(field: &Field, object: &Value) -> u8 {
    let found = field.values(object).first().and_then(|value| value.as_u64());
    found.unwrap_or(0).try_into().unwrap_or(u8::MAX)
}

/// The process that serves a Longhorn volume. Only it tells how many replicas a degraded volume has left.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Engine {
    metadata: Meta,
    spec: EngineSpec,
    status: EngineStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EngineSpec {
    volume_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EngineStatus {
    current_state: String,
    replica_mode_map: Option<BTreeMap<String, String>>,
}

impl Engine {
    /// The namespace and name of its volume.
    pub fn volume(&self) -> (&str, &str) {
        (&self.metadata.namespace, &self.spec.volume_name)
    }

    pub fn good_replicas(&self) -> u8 {
        self.modes().filter(|mode| *mode == "RW").count().try_into().unwrap_or(u8::MAX)
    }

    /// A replica is write-only until its rebuild has ended.
    pub fn is_rebuilding(&self) -> bool {
        self.modes().any(|mode| mode == "WO")
    }

    fn modes(&self) -> impl Iterator<Item = &String> {
        self.status.replica_mode_map.iter().flat_map(BTreeMap::values)
    }
}

impl Resource for Engine {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }

    fn is_needed(&self) -> bool {
        self.status.current_state == "running"
    }
}
