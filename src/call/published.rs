//! The turn that a call tells `state: status` about.

use std::cell::Cell;
use std::time::Duration;

use noderoll_core::claim::{Caller, Run, Scope, Standing};
use noderoll_core::history::Ledger;

use crate::options::RollOptions;

/// The turn that a call works on. It outlives the state, for the end of the call.
pub struct Published {
    pub node: String,
    pub run: Run,
    pub scope: Scope,
    pub claim_for: Duration,
    pub interval: Duration,
    /// `wait: false` sits out only hiccups, and a call that is then refused has written nothing.
    pub waits_to_begin: bool,
    pub has_wait: Cell<bool>,
}

impl Published {
    pub fn of(node: &str, options: &RollOptions) -> Self {
        Self {
            node: node.into(),
            run: options.run.clone(),
            scope: options.scope.clone(),
            claim_for: options.claim_for,
            interval: WORTH_TELLING * u32::try_from(options.batch.len() / 3 + 1).unwrap_or(u32::MAX),
            waits_to_begin: options.health.wait,
            has_wait: Cell::new(false),
        }
    }

    /// Whether another call has the node, so that it is that call's to tell of.
    pub fn is_anothers(&self, ledger: &Ledger, caller: Caller<'_>) -> bool {
        ledger.claims.get(&self.node).is_some_and(|it| matches!(it.standing(caller), Standing::Live | Standing::Busy))
    }
}

/// A shorter wait is not worth a write. Every call of a batch writes to the one ledger, so there it is longer.
pub const WORTH_TELLING: Duration = Duration::from_secs(3);
