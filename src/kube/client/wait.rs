//! Waits for a condition over all open watches, and confirms that none has stalled before trusting the result.

use std::rc::Rc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use noderoll_core::model::{Node, Path};
use tokio::time::{sleep, timeout};

use super::open_watches::{Role, WatchState};
use super::{Api, Request};
use crate::failure::Outcome;

/// A watch that was up to date this recently is not reopened to confirm it.
const JUST_NOW: Duration = Duration::from_millis(250);
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest time between two looks. Verdicts can change with time alone, such as 30 s after a crash.
const TICK: Duration = Duration::from_millis(500);
const REST_PER_WORK: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(50);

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
        let (streams, ()) = tokio::join!(self.watches_stream(), self.doubt_watches_ahead());
        for state in behind {
            state.must_relist.set(state.must_relist.get() || !streams);
            state.reopen.notify_one();
        }
        self.watches().caught_up_since(moment).await
    }

    /// After etcd is restored from a snapshot, a watch waits in silence for a version that is now in the future. One
    /// small list shows which watches may be such. Each then asks for itself, since its kind may have another store.
    async fn doubt_watches_ahead(&self) {
        let reached: Vec<_> = self.watches().all().into_iter().map(|state| (state.revision.get(), state)).collect();
        let name = self.watches().known_node.borrow().clone().unwrap_or_else(|| "noderoll-no-such-node".into());
        let current = self.revision_of::<Node>(Path::nodes().only(&name)).await.unwrap_or(0);
        for (_, state) in reached.iter().filter(|(revision, _)| *revision > current) {
            state.may_be_ahead.set(true);
            state.reopen.notify_one();
        }
    }

    /// Runs `read` beside the caller. A wait's next look comes only after it has ended.
    pub fn read_before_next_look(&self, read: impl Future<Output = ()> + 'static) {
        let (api, unloaded) = (self.clone(), Rc::new(WatchState { role: Role::Optional, ..WatchState::default() }));
        self.watches().add(&unloaded);
        tokio::task::spawn_local(async move {
            read.await;
            drop(unloaded);
            api.watches().changed.notify_one();
        });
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

    /// As `next_change`, after a look that `began` then. Where looks are slow, since the cluster is big or a batch's
    /// calls share the CPU, it rests first, so that one look takes in many changes.
    pub async fn next_look(&self, began: Instant, at_the_latest: Duration) {
        sleep((REST_PER_WORK * began.elapsed()).min(LONGEST_REST)).await;
        self.next_change(at_the_latest).await;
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
                    self.next_look(began, at_the_latest).await;
                }
            }
        }
    }
}
