//! The user's options for a health check.

use std::time::Duration;

use noderoll_core::health::Filter;

use super::Gate;

#[derive(Clone, Default)]
pub struct HealthOptions {
    pub wait: bool,
    pub stable_for: Duration,
    pub filter: Filter,
    pub affected_only: bool,
    pub tolerate_existing: bool,
    pub gates: Vec<Gate>,
    pub skip_storage: bool,
}

impl HealthOptions {
    pub fn gates_after_cordon(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(|gate| gate.after_cordon)
    }
}
