//! The ledger's ConfigMap and its annexes, and the file of saved pods.

mod annexes;
mod config_maps;
mod ledger;
mod queue;
pub mod saved_pods;

pub use self::ledger::{LedgerWatch, Store};
