//! Emptying a node: which pods go, how fast they are asked to, and what stands in the way.

mod availability;
mod consent;
mod controllers;
mod diagnose;
mod dry_run;
mod evict;
mod explain;
mod fate;
mod floor;
mod forecast;
mod holds;
mod inputs;
mod late;
mod leaving;
mod lost;
mod open_nodes;
mod operator_budgets;
mod order;
mod outlook;
mod pace;
mod patience;
mod permissions;
mod placement;
mod preemption;
mod preview;
mod replacements;
mod rules;
mod run;
mod site;
mod surge;
mod surging;
mod survey;
mod volumes;
mod webhooks;

use std::time::Duration;

pub use self::availability::{Availability, ClusterSource};
pub use self::consent::Consent;
pub use self::diagnose::trace_causes;
pub use self::fate::Containers;
pub use self::floor::floor;
pub use self::forecast::{Expected, Forecast, Model, SurgeOffer, Unplaced};
pub use self::inputs::RuleInputs;
pub use self::lost::Jobs;
pub use self::open_nodes::{Batch, nodes_open_to, reason_not_to_drain};
pub use self::permissions::{Permissions, require_for_roll};
pub use self::placement::read_placement;
pub use self::preview::Preview;
pub use self::rules::{PodAction, Rules};
pub use self::run::{Drain, Guards, Permission};
pub use self::site::Site;
pub use self::surge::undo as undo_surge;
pub use self::webhooks::read as read_webhooks;
use crate::cluster::Selector;

/// What a drain is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// `state: drained`, which keeps kubectl's rules.
    Drained,
    /// A node's turn in a roll.
    Turn(Containers),
    /// A turn in which no pod can be moved. Work is still waited for, if the containers must stop.
    InPlace(Containers),
}

impl Goal {
    pub fn containers(self) -> Containers {
        match self {
            Self::Drained => Containers::MustStop,
            Self::Turn(containers) | Self::InPlace(containers) => containers,
        }
    }

    pub fn permissions(self) -> Permissions {
        if self == Self::Drained { Permissions::Kubectl } else { Permissions::Roll }
    }

    pub fn evicts(self) -> bool {
        !matches!(self, Self::InPlace(_))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SurgeMode {
    /// `auto`: only where the pod could not stay.
    ToEmptyTheNode,
    Always,
    #[default]
    Never,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum KeepAvailable {
    Auto,
    Always,
    #[default]
    Off,
}

#[derive(Clone, Default)]
pub struct DrainOptions {
    /// Check mode.
    pub dry_run: bool,
    pub uncordon_on_failure: bool,
    pub force: Consent,
    pub delete_emptydir_data: Consent,
    pub disable_eviction: bool,
    pub ignore_daemonsets: bool,
    /// None uses each pod's own grace period.
    pub grace_period: Option<Duration>,
    pub pod_selector: Selector,
    pub skip_overdue: Option<Duration>,
    /// kubectl's `--timeout`, which limits the drain alone.
    pub time_limit: Option<Duration>,
    pub keep_available: KeepAvailable,
    /// How much of the time in which `KeepAvailable::Auto` holds pods back is added to the deadline.
    pub patience: Duration,
    pub surge: SurgeMode,
    pub later_waves: Vec<Selector>,
    pub let_finish: Vec<Selector>,
    pub let_finish_jobs: Vec<String>,
    pub wait_for_volume_detach: bool,
}

impl DrainOptions {
    pub fn keeps_available(&self) -> bool {
        self.keep_available != KeepAvailable::Off
    }
}
