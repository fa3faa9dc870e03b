//! List-and-watch. kube's own watcher is not used because it reopens with no backoff, misses an HTTP-level 410, and
//! takes minutes to notice a dead connection.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::{LocalBoxFuture, OptionFuture};
use http_body_util::BodyExt;
use kube::client::Body;
use noderoll_core::model::{ApiError, Path, Resource};
use tokio::task::JoinHandle;
use tokio::time::{sleep, sleep_until, timeout};

use super::api::Listed;
use super::api::Need;
use super::changes::Change;
use super::open_watches::{Role, WatchState};
use super::{Api, ChangeReader, Request, retry_pause};

/// The server ends each watch after its period. One that outlives it by this much is dead.
const OVERDUE: Duration = Duration::from_secs(3);
/// A new watch receives its backlog at once, so it counts as up to date after this long without an event.
const PAUSE: Duration = Duration::from_millis(40);
const LONGEST_BACKLOG: Duration = Duration::from_millis(200);
/// A pause that ends this late was spent stopped or suspended, so its silence shows nothing.
const FROZEN: Duration = Duration::from_secs(2);
const SHORT_LIVED: Duration = Duration::from_secs(2);
const SHORTEST_POLL: Duration = Duration::from_secs(2);

pub struct Watch<T> {
    store: Rc<RefCell<Cache<T>>>,
    state: Rc<WatchState>,
    task: JoinHandle<()>,
}

/// A cheaper way to get a watch's first list. It may come to nothing. Listeners are not told of it.
pub type Shortcut<T> = Option<LocalBoxFuture<'static, Option<Listed<T>>>>;

struct Cache<T> {
    by_uid: HashMap<Box<str>, Rc<T>>,
    /// The resource version up to which `by_uid` has every change.
    version: String,
    /// Every version since the last `take_history`. None while nothing is recorded.
    history: Option<Vec<Rc<T>>>,
    listeners: Vec<Box<dyn Listener<T>>>,
}

/// Is told of each change as it arrives, whatever the call is waiting for. It is dropped with its watch.
pub trait Listener<T> {
    /// Changes may have been missed before this list.
    fn listed(&self, objects: &[Rc<T>]);
    fn changed(&self, object: &Rc<T>, exists: bool);
}

impl<T: Resource> Watch<T> {
    pub fn start(api: &Api, path: Path) -> Self {
        Self::start_by(api, path, None)
    }

    pub fn start_by(api: &Api, path: Path, shortcut: Shortcut<T>) -> Self {
        Self::spawn(api, path, Role::Essential, shortcut)
    }

    /// For what the module can do without. If it ends, `failure` says why and waits go on.
    pub fn start_optional(api: &Api, path: Path) -> Self {
        Self::spawn(api, path, Role::Optional, None)
    }

    /// For what the user may not be allowed to read. If so, `failure` says why. If not, it is like any other watch.
    pub fn start_if_permitted(api: &Api, path: Path) -> Self {
        Self::spawn(api, path, Role::IfPermitted, None)
    }

    fn spawn(api: &Api, path: Path, role: Role, shortcut: Shortcut<T>) -> Self {
        let store = Cache { by_uid: HashMap::new(), version: String::new(), history: None, listeners: Vec::new() };
        let store = Rc::new(RefCell::new(store));
        let state = Rc::new(WatchState { role, ..WatchState::default() });
        api.watches().add(&state);
        let worker = WatchTask { api: api.clone(), path, store: store.clone(), state: state.clone() };
        let task = tokio::task::spawn_local(async move {
            let Err(error) = worker.run(shortcut).await;
            worker.store.borrow_mut().by_uid.clear();
            worker.state.ended.replace(Some(error));
            worker.api.watches().changed.notify_one();
        });
        Self { store, state, task }
    }

    pub fn all(&self) -> Vec<Rc<T>> {
        self.store.borrow().by_uid.values().cloned().collect()
    }

    /// Makes the next `catch_up_since` list its objects. A watch is served from a cache, and one that has stalled looks
    /// like one with no news. A list is as new as etcd.
    pub fn list_at_next_catch_up(&self) {
        self.state.must_relist.set(true);
    }

    /// The resource version of its objects. None unless it is live.
    pub fn version(&self) -> Option<String> {
        self.is_live().then(|| self.store.borrow().version.clone())
    }

    /// For a watch on one name.
    pub fn single(&self) -> Option<Rc<T>> {
        self.store.borrow().by_uid.values().next().cloned()
    }

    /// The versions that arrived since the last call. The first call starts the record.
    pub fn take_history(&self) -> Vec<Rc<T>> {
        self.store.borrow_mut().history.replace(Vec::new()).unwrap_or_default()
    }

    /// Drops the recorded versions, and records none until the next `take_history`.
    pub fn stop_history(&self) {
        self.store.borrow_mut().history = None;
    }

    pub fn tell(&self, listener: impl Listener<T> + 'static) {
        self.store.borrow_mut().listeners.push(Box::new(listener));
    }

    /// Whether it has listed its objects and still runs. If not, an empty watch says nothing about the cluster.
    pub fn is_live(&self) -> bool {
        self.state.caught_up.get().is_some() && self.failure().is_none()
    }

    pub fn failure(&self) -> Option<ApiError> {
        self.state.ended.borrow().clone()
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.task.abort();
        self.store.borrow_mut().listeners.clear();
    }
}

#[derive(PartialEq, Eq)]
enum End {
    /// A reader asked to reopen the watch, to confirm that it is up to date.
    Reopen,
    Closed,
    /// Events may have been missed, so a new list is needed.
    Lost,
}

struct WatchTask<T> {
    api: Api,
    path: Path,
    store: Rc<RefCell<Cache<T>>>,
    state: Rc<WatchState>,
}

impl<T: Resource> WatchTask<T> {
    async fn run(&self, shortcut: Shortcut<T>) -> Result<Infallible, ApiError> {
        let mut early_closes = 0;
        match OptionFuture::from(shortcut).await.flatten() {
            Some(listed) => self.replace_all(listed),
            None => self.list().await?,
        }
        loop {
            let began = Instant::now();
            let end = match self.open().await? {
                Some(_) if self.is_ahead_of_server().await => return self.poll().await,
                Some(response) => self.read_events(response).await,
                None => End::Lost,
            };
            if end == End::Reopen {
                if self.state.must_relist.take() {
                    self.list().await?;
                }
                continue;
            }
            if began.elapsed() < T::WATCH_PERIOD {
                // It was cut off, and the server that answers next may have been restored.
                self.state.may_be_ahead.set(true);
            }
            if began.elapsed() < SHORT_LIVED {
                sleep(retry_pause(early_closes)).await;
                early_closes += 1;
            } else {
                early_closes = 0;
            }
            // If watches keep closing early, fall back to slow polling.
            if end == End::Lost || early_closes > 1 {
                self.list().await?;
            }
        }
    }

    /// It asks only when there is a doubt.
    async fn is_ahead_of_server(&self) -> bool {
        if !self.state.may_be_ahead.get() {
            return false;
        }
        let Some(current) = self.api.revision_of::<T>(self.path.clone()).await else {
            // Without an answer, only a list can end the doubt.
            self.state.must_relist.set(true);
            self.state.reopen.notify_one();
            return false;
        };
        self.state.may_be_ahead.set(current < self.state.revision.get());
        self.state.may_be_ahead.get()
    }

    /// An API server that has lived through a restore of etcd keeps the lost changes in its cache, and would send them
    /// to a new watch. So from then on only lists count.
    async fn poll(&self) -> Result<Infallible, ApiError> {
        loop {
            let began = Instant::now();
            self.list().await?;
            let _ = timeout(SHORTEST_POLL + 4 * began.elapsed(), self.state.reopen.notified()).await;
        }
    }

    /// Once a list was permitted, a 403 may come from an API server that is still starting, so it is retried.
    fn need(&self) -> Need {
        match self.state.role {
            Role::Essential => Need::Essential,
            Role::IfPermitted if self.state.caught_up.get().is_some() => Need::Essential,
            Role::IfPermitted | Role::Optional => Need::Optional,
        }
    }

    async fn list(&self) -> Result<(), ApiError> {
        let listed = self.api.list_as::<T>(&self.path, self.need()).await?;
        self.store.borrow().listeners.iter().for_each(|listener| listener.listed(&listed.objects));
        self.replace_all(listed);
        Ok(())
    }

    fn replace_all(&self, Listed { objects, version }: Listed<T>) {
        let mut store = self.store.borrow_mut();
        store.by_uid = objects.into_iter().map(|object| (object.uid().into(), object)).collect();
        self.state.revision.set(version.parse().unwrap_or(0));
        store.version = version;
        self.state.may_be_ahead.set(false);
        self.state.listed.set(Some(Instant::now()));
        self.mark_caught_up();
    }

    fn mark_caught_up(&self) {
        self.state.caught_up.set(Some(Instant::now()));
        self.api.watches().changed.notify_one();
    }

    /// None when the version has expired, or the watch keeps failing.
    async fn open(&self) -> Result<Option<http::Response<Body>>, ApiError> {
        let request =
            Request::watch(self.path.clone(), &self.store.borrow().version, T::WATCH_PERIOD).accepting(T::ACCEPT);
        let mut retries = self.api.retries();
        for failures in 0.. {
            match self.api.open(&request, 0).await {
                Ok(response) => return Ok(Some(response)),
                Err(error) if error.code() == Some(410) || (failures >= 2 && self.api.is_transient(&error)) => break,
                Err(error) => retries.pause_after(error, self.need()).await?,
            }
        }
        Ok(None)
    }

    async fn read_events(&self, response: http::Response<Body>) -> End {
        let opened = tokio::time::Instant::now();
        let mut backlog_ends = Some(opened + PAUSE);
        let (mut reader, mut body) = (ChangeReader::new(response.headers()), response.into_body());
        loop {
            let frame = tokio::select! {
                biased;
                () = self.state.reopen.notified(), if backlog_ends.is_none() => return End::Reopen,
                frame = body.frame() => frame,
                () = sleep_until(backlog_ends.unwrap_or(opened)), if backlog_ends.is_some() => {
                    if opened.elapsed() > FROZEN {
                        return End::Reopen;
                    }
                    backlog_ends = None;
                    if !self.state.must_relist.get() {
                        self.mark_caught_up();
                    }
                    continue;
                }
                () = sleep_until(opened + T::WATCH_PERIOD + OVERDUE) => return End::Lost,
            };
            let Some(Ok(frame)) = frame else { return End::Closed };
            for change in reader.read(frame.data_ref().map_or(&[], |data| data)) {
                let Some(change) = change else { return End::Lost };
                self.apply(change);
            }
            backlog_ends = backlog_ends.map(|_| (tokio::time::Instant::now() + PAUSE).min(opened + LONGEST_BACKLOG));
        }
    }

    fn apply(&self, Change { version, object, exists }: Change<T>) {
        let mut store = self.store.borrow_mut();
        self.state.revision.set(version.parse().unwrap_or(0));
        store.version = version;
        let Some(object) = object else { return };
        store.listeners.iter().for_each(|listener| listener.changed(&object, exists));
        if exists && object.is_needed() {
            store.history.iter_mut().for_each(|history| history.push(object.clone()));
            store.by_uid.insert(object.uid().into(), object);
        } else {
            store.by_uid.remove(object.uid());
        }
        self.api.watches().changed.notify_one();
    }
}
