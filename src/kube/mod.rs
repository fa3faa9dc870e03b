//! Talks to the cluster. The core crate decides what the answers mean.

pub mod client;
pub mod health;
pub mod nodes;
