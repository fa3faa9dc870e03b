//! A node's part in a roll: its cordon, its claim, whether it may go, and the proof that it is back.

mod admission;
mod announce;
mod claim;
pub mod cordon;
mod find;
mod lease;
mod ledger;
mod proof;
pub mod quorum;
mod store;

pub use self::admission::{Limit, Rules as Admission};
pub use self::announce::announce;
pub use self::claim::{Claim, Phase, Run, Standing};
pub use self::find::{find, find_among};
pub use self::lease::Pulse;
pub use self::ledger::{Ledger, Scope};
pub use self::proof::{Baseline, Evidence, Moment, Proof, prove};
pub use self::store::{LedgerWatch, Renewal, Store};
