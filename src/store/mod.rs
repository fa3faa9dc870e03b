//! The ledger's ConfigMap and its annexes.

mod annexes;
mod config_maps;
mod ledger;
pub mod saved_pods;

pub use self::ledger::{LedgerWatch, Store};
