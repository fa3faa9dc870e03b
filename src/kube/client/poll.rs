//! Asks again and again what cannot be watched. A wait has it ask once more before a success, as it reopens a watch.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;
use tokio::time::timeout_at;

use super::Api;
use super::open_watches::WatchState;

/// Far longer than a question takes.
const UNTIL_THE_NEXT_ANSWER: Duration = Duration::from_secs(3600);

pub struct Poll {
    task: JoinHandle<()>,
    state: Rc<WatchState>,
}

/// One question and its answer.
#[derive(Clone, Copy)]
pub struct Asked {
    pub at: Instant,
    /// Whether a wait could succeed on this answer. Only then is it worth confirming, which may take long.
    pub is_good: bool,
}

impl Asked {
    fn current_until(self) -> Instant {
        if self.is_good { self.at } else { Instant::now() + UNTIL_THE_NEXT_ANSWER }
    }
}

impl Poll {
    /// Goes on from the `last` answer, until it is dropped. `ask` must have a deadline.
    pub fn start(api: &Api, period: Duration, mut last: Asked, ask: impl AsyncFn() -> Asked + 'static) -> Self {
        let (api, state) = (api.clone(), Rc::new(WatchState::default()));
        state.caught_up.set(Some(last.current_until()));
        api.watches().add(&state);
        let own_state = state.clone();
        let task = tokio::task::spawn_local(async move {
            loop {
                let _ = timeout_at((last.at + period).into(), state.reopen.notified()).await;
                last = ask().await;
                state.caught_up.set(Some(last.current_until()));
                api.watches().changed.notify_one();
            }
        });
        Self { task, state: own_state }
    }
}

impl Drop for Poll {
    fn drop(&mut self) {
        self.task.abort();
        // The task keeps the state until the runtime drops it, and no wait may expect an answer meanwhile.
        self.state.caught_up.set(Some(Instant::now() + UNTIL_THE_NEXT_ANSWER));
    }
}
