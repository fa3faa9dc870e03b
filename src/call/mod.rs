//! What every call has, whatever its state: the connection, the report, the deadline, and the notes of what to undo.

mod context;
pub mod deadline;
pub mod left_out;
pub mod measure;
pub mod publish;
mod published;
mod undo;

pub use self::context::{Context, Turn, admission, caller};
pub use self::deadline::without_panics;
pub use self::measure::store;
pub use self::published::Published;
pub use self::undo::{Cleanup, Undo};
