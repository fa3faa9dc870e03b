//! The ledger: the claims on nodes, which nodes are done, and what `state: status` tells.

mod agentless;
mod annex;
mod ledger;
mod pause;
mod records;
mod refusal;
mod rolls;
mod runs;
mod skew;
mod status;
pub mod stored;
mod words;

pub use self::agentless::Agentless;
pub use self::annex::Annex;
pub use self::ledger::Ledger;
pub use self::records::{EtcdSnapshot, LastFailure, Pause, Wait};
pub use self::refusal::{Out, QuorumRisk, Refusal, WhyOut};
pub use self::skew::Skew;
pub use self::status::{RollState, RollStatus};
pub use self::words::{how_to_restore_etcd, owed_items};
