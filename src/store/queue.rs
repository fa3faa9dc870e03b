//! Lets the calls on one host write the ledger one after another, once they have met a conflict.
//!
//! Of the writers that race, one wins and all others begin again, so a batch would cost the square of its size. Only
//! speed rests on this lock: each write is still a compare-and-swap.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::private_folder;

const TRY_EVERY: Duration = Duration::from_millis(10);
/// The call in front may be frozen, or wait for another cluster.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The next call's turn comes when the result is dropped. None if this one goes without a turn.
pub(super) async fn wait_for_turn() -> Option<File> {
    lock(&private_folder::existing().ok()?, LONGEST_WAIT).await
}

async fn lock(folder: &Path, patience: Duration) -> Option<File> {
    let (folder, began) = (File::open(folder).ok()?, Instant::now());
    loop {
        match folder.try_lock() {
            Ok(()) => return Some(folder),
            Err(TryLockError::WouldBlock) if began.elapsed() < patience => sleep(TRY_EVERY).await,
            Err(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_gets_its_turn_after_the_one_in_front_or_goes_without() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store");
        let in_front = lock(&folder, Duration::MAX).await;
        assert!(in_front.is_some() && lock(&folder, TRY_EVERY).await.is_none());
        let (next, ()) = tokio::join!(biased; lock(&folder, Duration::MAX), async { drop(in_front) });
        assert!(next.is_some());
    }
}
