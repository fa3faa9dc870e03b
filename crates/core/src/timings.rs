//! The waits that tests have to sit out. The feature `short-timings` shortens them in the binary that `make test`
//! uses, and the module's tests read this same file.
//!
//! Only a wait belongs here. A limit within which something must answer, such as a request's timeout, a claim's lease or
//! the time that a new kubelet gets to report, stays beside its rule: a shorter one would fail on a loaded machine.

use std::time::Duration;

pub const ARE_SHORT: bool = cfg!(feature = "short-timings");

const fn seconds(real: u64, short: u64) -> Duration {
    Duration::from_secs(if ARE_SHORT { short } else { real })
}

/// How often a running call renews its claim: twice within the claim's lease, with time to spare.
pub const CLAIM_RENEWAL: Duration = seconds(12, 6);

/// Even `wait: false` sits out a hiccup of etcd, such as the election after the last server's restart.
pub const QUORUM_PATIENCE: Duration = seconds(10, 2);

/// RKE2 and k3s rewrite EtcdIsVoter every 15 s, so it says False for that long after a member is back.
pub const VOTER_LAG: Duration = seconds(20, 4);

/// A kubelet compares its status with the Node's this often, and renews its Lease as often.
pub const KUBELET_STATUS_PERIOD: Duration = seconds(10, 4);

/// How long a replacement pod may be broken. A first pull or start often fails, and the kubelet tries again after 10 s.
pub const BROKEN_REPLACEMENT: Duration = seconds(15, 13);

/// How often a wait reads again how many replicas an owner wants.
pub const OWNER_LOOKUP: Duration = seconds(10, 3);

/// How long a unit that says it has started is still watched for a crash, unless its kubelet reports before that.
pub const CRASH_WATCH: Duration = seconds(20, 3);

/// How long a refresh of apt's lists is tried again.
pub const APT_PATIENCE: Duration = seconds(60, 2);

// The real values must outlast what they wait for.
const _: () = assert!(ARE_SHORT || (VOTER_LAG.as_secs() > 15 && BROKEN_REPLACEMENT.as_secs() > 10));
