//! How a claim gets from one phase to the next. `model_check` drives these through every interleaving.

#[cfg(test)]
mod model_check;
#[cfg(test)]
mod records_tests;
mod rollback;
mod stop;
mod turn;

pub use self::stop::Release;
pub use self::turn::{Before, Remaining, Restoration};
