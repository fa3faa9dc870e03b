//! Puts a claimed node's cordon back as soon as someone lifts it, whatever the call is doing at that moment.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::backoff::backoff;
use noderoll_core::model::{Cordon, Node, Path};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::call::{Turn, caller};
use crate::failure::Code;
use crate::kube::client::{Listener, Watch};
use crate::kube::nodes::NodeWriter;
use crate::progress::Progress;

/// So that a controller which keeps lifting the cordon is not fought at full speed.
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A pod that the scheduler chose the node for while it had no cordon is bound within this long.
const BINDING_LAG: Duration = Duration::from_secs(1);

pub struct CordonKeeper<'a> {
    turn: Turn<'a>,
    node: Rc<Watch<Node>>,
    /// When the cordon was last put back.
    put_back: Rc<Cell<Option<Instant>>>,
    task: JoinHandle<()>,
}

struct Wake(Rc<Notify>);

impl Listener<Node> for Wake {
    fn listed(&self, _: &[Rc<Node>]) {
        self.0.notify_one();
    }

    fn changed(&self, _: &Rc<Node>, _: bool) {
        self.0.notify_one();
    }
}

impl<'a> CordonKeeper<'a> {
    pub fn start(turn: Turn<'a>) -> Self {
        let node = Rc::new(Watch::start(turn.api, Path::nodes().only(turn.name())));
        let put_back = Rc::<Cell<_>>::default();
        let task = tokio::task::spawn_local(keep(turn, node.clone(), put_back.clone()));
        Self { turn, node, put_back, task }
    }

    /// For a cordon that the call has just put back itself.
    pub fn note_put_back(&self) {
        self.put_back.set(Some(Instant::now()));
    }

    /// Whether the cordon is there, and every pod that got past it shows on the node by now.
    pub fn has_stood(&self) -> bool {
        !is_lifted(&self.node) && self.put_back.get().is_none_or(|at| at.elapsed() >= BINDING_LAG)
    }

    pub async fn wait_until_it_has_stood(&self) {
        while !self.has_stood() {
            let activity = format!("putting back the cordon of {}, which someone has lifted", self.turn.name());
            self.turn.progress().waiting(Code::Unsafe, activity);
            self.turn.api.next_change(PAUSE).await;
        }
    }
}

impl Drop for CordonKeeper<'_> {
    fn drop(&mut self) {
        self.task.abort();
        if self.put_back.get().is_some() {
            let (progress, name) = (self.turn.progress(), self.turn.name());
            progress.mark_changed();
            progress.warn(format!("Someone lifted the cordon of {name} during its turn, so it was put back."));
        }
    }
}

fn is_lifted(node: &Watch<Node>) -> bool {
    node.single().is_some_and(|node| !node.is_cordoned())
}

fn keep(
    turn: Turn<'_>,
    node: Rc<Watch<Node>>,
    put_back: Rc<Cell<Option<Instant>>>,
) -> impl Future<Output = ()> + use<> {
    let (api, store, changed) = (turn.api.clone(), turn.store(), Rc::new(Notify::new()));
    let (name, run, scope) = (turn.name().to_owned(), turn.options.run.clone(), turn.options.scope.clone());
    node.tell(Wake(changed.clone()));
    async move {
        let (progress, mut failures) = (Progress::default(), 0);
        let writer = NodeWriter { api: &api, progress: &progress, dry_run: false };
        // `released` ends the claim before it lifts the cordon, which then stays lifted.
        let may_write = async || {
            let is_held = store.read().await?.held(&name, caller(&api, &run, &scope)).is_ok();
            if is_held {
                put_back.set(Some(Instant::now()));
            }
            Ok(is_held)
        };
        loop {
            while !is_lifted(&node) {
                changed.notified().await;
            }
            match writer.cordon(&name, Cordon::Roll { holder: run.holder.clone() }, &may_write).await {
                Ok(Some(_)) => failures = 0,
                Ok(None) | Err(_) => failures += 1,
            }
            // The write may have been slow, and the scheduler's time counts from its end.
            put_back.set(put_back.get().map(|_| Instant::now()));
            sleep(backoff(PAUSE, failures, LONGEST_PAUSE)).await;
        }
    }
}
