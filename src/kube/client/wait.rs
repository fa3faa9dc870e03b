//! Waits for a condition over all open watches, and confirms that none has stalled before trusting the result.

use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use noderoll_core::model::Path;
use tokio::time::{sleep, timeout};

use super::open_watches::Role;
use super::{Api, Request};
use crate::failure::Outcome;

/// A watch that was up to date this recently is not reopened to confirm it.
const JUST_NOW: Duration = Duration::from_millis(250);
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest time between two looks. Verdicts can change with time alone, such as 30 s after a crash.
const TICK: Duration = Duration::from_millis(500);

/// What one look at the watched objects found.
pub enum Look<T> {
    Done(T),
    /// Look again when something changes, and at the latest after this long.
    Again(Duration),
}

impl<T> Look<T> {
    pub const WAIT: Self = Self::Again(TICK);
}

impl Api {
    /// Waits for the first list of every open watch, and fails if one has ended for good.
    pub async fn loaded(&self) -> Outcome<()> {
        self.watches().caught_up_since(None).await
    }

    /// Brings the watches up to date by reopening them, which costs no list.
    pub async fn catch_up(&self) -> Outcome<()> {
        let now = Instant::now();
        self.catch_up_since(now.checked_sub(JUST_NOW).unwrap_or(now)).await
    }

    pub async fn catch_up_since(&self, moment: Instant) -> Outcome<()> {
        let moment = Some(moment);
        let mut behind = self.watches().behind(moment)?;
        behind.retain(|state| state.role != Role::Optional);
        if behind.is_empty() {
            return Ok(());
        }
        let streams = self.watches_stream().await;
        for state in behind {
            state.must_relist.set(!streams);
            state.reopen.notify_one();
        }
        self.watches().caught_up_since(moment).await
    }

    /// Lets `watches_stream` ask for this one Node, where it would otherwise make the server send them all.
    pub fn note_existing_node(&self, name: &str) {
        self.watches().known_node.replace(Some(name.into()));
    }

    /// Whether watches deliver events at all: behind a gateway that buffers responses they open and stay silent. A
    /// watch of Nodes from version 0 must send an event at once.
    async fn watches_stream(&self) -> bool {
        let nodes = self.watches().known_node.borrow().as_ref().map_or_else(Path::nodes, |it| Path::nodes().only(it));
        let request = Request::watch(nodes, "0", 2 * FIRST_EVENT_TIMEOUT);
        let first_event = async { self.open(&request, 0).await.ok()?.into_body().frame().await?.ok() };
        timeout(FIRST_EVENT_TIMEOUT, first_event).await.is_ok_and(|frame| frame.is_some())
    }

    pub async fn next_change(&self, at_the_latest: Duration) {
        let _ = timeout(at_the_latest.min(TICK), self.watches().changed.notified()).await;
    }

    /// Calls `look` on every change until it returns `Done`, and does so again after the watches have caught up.
    pub async fn wait_for<T>(&self, mut look: impl AsyncFnMut() -> Outcome<Look<T>>) -> Outcome<T> {
        let mut confirming = false;
        loop {
            self.loaded().await?;
            let began = Instant::now();
            match look().await? {
                Look::Done(value) if confirming => return Ok(value),
                Look::Done(_) => {
                    self.catch_up().await?;
                    confirming = true;
                }
                Look::Again(at_the_latest) => {
                    confirming = false;
                    // On a big, busy cluster, leave the watches time to read.
                    sleep(began.elapsed().min(Duration::from_millis(50))).await;
                    self.next_change(at_the_latest).await;
                }
            }
        }
    }
}
