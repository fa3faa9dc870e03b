//! An Event. Its time, count and source each have an old and a new field.

use serde::Deserialize;

use super::{Meta, Path, Resource, Stamp};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    metadata: Meta,
    pub involved_object: Subject,
    pub reason: String,
    pub message: String,
    count: u32,
    series: Series,
    last_timestamp: Option<Stamp>,
    event_time: Option<Stamp>,
    first_timestamp: Option<Stamp>,
    source: Source,
    reporting_component: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    count: u32,
    last_observed_time: Option<Stamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Source {
    component: String,
}

impl Event {
    pub fn path(namespace: &str) -> Path {
        Path::of("v1", namespace, "events")
    }

    pub fn last_seen(&self) -> Option<Stamp> {
        self.series.last_observed_time.or(self.last_timestamp).or(self.event_time).or(self.first_timestamp)
    }

    pub fn revision(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or_default()
    }

    pub fn times(&self) -> u32 {
        self.count.max(self.series.count).max(1)
    }

    pub fn component(&self) -> &str {
        if self.source.component.is_empty() { &self.reporting_component } else { &self.source.component }
    }
}

impl Resource for Event {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }
}
