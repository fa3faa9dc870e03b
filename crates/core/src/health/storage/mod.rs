//! The built-in gates on Longhorn, Rook's Ceph and CloudNativePG.

mod baseline;
mod kinds;
mod reading;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::baseline::StorageBaseline;
pub use self::kinds::{Copies, KINDS, Kind};
pub use self::reading::{Engine, Reading};
pub use self::verdict::{Objects, SinceReturn, Stamps};
