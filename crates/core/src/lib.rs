//! The rules by which noderoll decides, as pure code: nothing here does I/O, reads a clock or is async. So each rule has a
//! table test beside it that runs in milliseconds. docs/architecture.md says what each module is for.

pub mod admission;
pub mod backoff;
pub mod claim;
pub mod drain;
pub mod findings;
pub mod gather;
pub mod health;
pub mod history;
pub mod licence;
pub mod metrics;
pub mod model;
pub mod order;
pub mod packing;
pub mod placement;
pub mod plan;
pub mod proof;
pub mod run_progress;
pub mod steps;
pub mod text;
pub mod timings;
pub mod transitions;
