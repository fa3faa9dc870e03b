//! What a server's last check has learnt about etcd.

use serde::Serialize;

/// What the other servers said, for the check on the node itself.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Quorum {
    /// 0 where they could not be counted.
    pub members: usize,
    /// Whether every other member has answered.
    pub confirmed: bool,
}
