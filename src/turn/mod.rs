//! The steps of a node's turn. Each looks at the cluster, asks the core crate, acts, and stores.
//!
//! 1. `begin` finds what an earlier run has left to do.
//! 2. `take_out` runs `check`, and then claims and cordons the node.
//! 3. `licence` runs `drain`, and then the last check before the restart.
//! 4. `restart`.
//! 5. `restore` runs `prove`, lifts the cordon, and runs `settle`.

mod admission;
pub mod agentless;
mod begin;
pub mod check;
mod claim;
mod cordon_gates;
mod cordon_keeper;
pub mod drain;
mod drain_mode;
mod first_probes;
mod fit_host;
mod killed_work;
mod leaders;
mod licence;
mod load_balancers;
pub mod needs;
pub mod own_node;
pub mod prove;
pub mod quorum;
mod restart;
mod restore;
mod roll_drain;
pub mod settle;
pub mod skip;
mod take_out;

pub use self::admission::{AdmissionCheck, FRESH, LocalMember, RECENT};
pub use self::begin::{adopt, already_done, note_remaining, remaining, skip_preparing};
pub use self::check::warn_of_unknown_namespaces;
pub use self::claim::{HeldClaim, after_first_delivery, read_ledger, wait_out_licence};
pub use self::cordon_gates::CordonGates;
pub use self::drain_mode::{goal, why_must_be_empty, will_drain};
pub use self::fit_host::require_fit_host;
pub use self::licence::{Licensing, NodeSource};
pub use self::load_balancers::LoadBalancerDelay;
pub use self::needs::control_plane_pods;
pub use self::restart::{Mechanism, Restart, Sent, read_host};
pub use self::restore::{Subject, prove_only, put_back_unrestarted, restore};
pub use self::roll_drain::{RollDrain, require_permissions};
pub use self::take_out::take_out;
