//! Carries out a drain: reads what the pods' fates depend on, sends the evictions, and finds what is in the way.

mod asking;
mod availability;
mod controllers;
mod diagnose;
mod dry_run;
mod evict;
mod inputs;
mod jobs;
mod late;
mod permissions;
mod placement;
mod preemption;
mod preview;
mod run;
mod surge;
mod surging;
mod survey;
mod volumes;
mod webhooks;

pub use self::availability::{Availability, ClusterSource};
pub use self::diagnose::trace_causes;
pub use self::inputs::RuleInputs;
pub use self::jobs::Jobs;
pub use self::permissions::require_for_roll;
pub use self::placement::read_placement;
pub use self::preview::Preview;
pub use self::run::{Drain, Guards, Permission};
pub use self::surge::undo as undo_surge;
pub use self::webhooks::read as read_webhooks;
