//! A Namespace, for its labels.

use serde::Deserialize;

use super::{Meta, Resource};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub metadata: Meta,
}

impl Resource for Namespace {
    fn uid(&self) -> &str {
        &self.metadata.uid
    }
}
