//! Watches the cluster's pods, nodes and workloads. The health check and the drain of one call share it.

use std::cell::RefCell;
use std::rc::Rc;

use futures::future::LocalBoxFuture;
use noderoll_core::health::{PodIndex, Snapshot};
use noderoll_core::model::{Node, Path, Pod, PodTable, Workload, WorkloadKind};

use crate::failure::Outcome;
use crate::kube::client::{Api, Listed, Listener, Shortcut, Watch};

/// The saved pods that have not changed, and the rest.
pub type Resumed = (PodTable, Listed<Pod>);

/// What may save a list.
#[derive(Default)]
pub struct Shortcuts {
    pub pods: Option<LocalBoxFuture<'static, Option<Resumed>>>,
    pub nodes: Option<Watch<Node>>,
}

/// The saved pods that have not changed. The watch has all the others.
#[derive(Clone, Default)]
struct Unchanged(Rc<RefCell<PodTable>>);

impl Listener<Pod> for Unchanged {
    fn listed(&self, _: &[Rc<Pod>]) {
        self.0.take();
    }

    fn changed(&self, pod: &Rc<Pod>, _: bool) {
        self.0.borrow_mut().forget_pod(pod);
    }
}

/// Keeps the workloads of one kind current in a snapshot.
struct WorkloadFeed(WorkloadKind, Rc<RefCell<Snapshot>>);

impl Listener<Workload> for WorkloadFeed {
    fn listed(&self, workloads: &[Rc<Workload>]) {
        let mut cluster = self.1.borrow_mut();
        cluster.forget_workloads(self.0);
        cluster.add_workloads(self.0, workloads.into());
    }

    fn changed(&self, workload: &Rc<Workload>, exists: bool) {
        self.1.borrow_mut().note_workload(self.0, workload, exists);
    }
}

pub struct ClusterWatch {
    pub pod_changes: Watch<Pod>,
    unchanged: Unchanged,
    pub nodes: Watch<Node>,
    workloads: Vec<(WorkloadKind, Watch<Workload>)>,
    /// It has only the workloads. To index them anew for each look would cost more than the look.
    indexed: Rc<RefCell<Snapshot>>,
}

impl ClusterWatch {
    /// An empty `namespace` watches them all. The kinds that are not `required` are watched if that is permitted.
    pub async fn start(
        api: &Api,
        namespace: &str,
        required: &[WorkloadKind],
        Shortcuts { pods, nodes }: Shortcuts,
    ) -> Outcome<Rc<Self>> {
        let unchanged = Unchanged::default();
        let kept = unchanged.clone();
        let shortcut: Shortcut<Pod> = Some(Box::pin(async move {
            let (table, rest) = pods?.await?;
            kept.0.replace(table);
            Some(rest)
        }));
        let mut watch = Self {
            pod_changes: Watch::start_by(api, Path::pods(namespace), shortcut),
            unchanged,
            nodes: nodes.unwrap_or_else(|| Watch::start(api, Path::nodes())),
            workloads: required.iter().map(|kind| (*kind, Watch::start(api, kind.path(namespace)))).collect(),
            indexed: Rc::default(),
        };
        watch.tell(watch.unchanged.clone());
        watch.pod_changes.take_history();
        api.loaded().await?;
        // These start last because an API server that has just restarted refuses everything for a moment, which would
        // be mistaken for a missing permission.
        let others = WorkloadKind::ALL.into_iter().filter(|kind| !required.contains(kind));
        watch.workloads.extend(others.map(|kind| (kind, Watch::start_if_permitted(api, kind.path(namespace)))));
        api.loaded().await?;
        for (kind, workloads) in &watch.workloads {
            let feed = WorkloadFeed(*kind, watch.indexed.clone());
            feed.listed(&workloads.all());
            workloads.tell(feed);
        }
        Ok(watch.into())
    }

    /// For a drain outside a roll, which needs no permission for workloads.
    pub async fn for_drain(api: &Api) -> Outcome<Rc<Self>> {
        Self::start(api, "", &[], Shortcuts::default()).await.inspect(|watch| watch.pod_changes.stop_history())
    }

    /// For a user that judges no pod's history, which would otherwise grow with every change.
    pub fn stop_history(&self) {
        self.pod_changes.stop_history();
    }

    pub fn pods(&self) -> PodIndex {
        PodIndex::new(self.pod_changes.all(), self.unchanged.0.borrow().clone())
    }

    /// The resource version of `pods`. None if their watch has ended.
    pub fn version_of_pods(&self) -> Option<u64> {
        self.pod_changes.version()?.parse().ok()
    }

    pub fn tell(&self, listener: impl Listener<Pod> + 'static) {
        self.pod_changes.tell(listener);
    }

    pub fn tell_of_workloads<L: Listener<Workload> + 'static>(&self, listener: impl Fn(WorkloadKind) -> L) {
        self.workloads.iter().for_each(|(kind, watch)| watch.tell(listener(*kind)));
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut cluster = Snapshot { pods: self.pods(), nodes: self.nodes.all(), ..self.indexed.borrow().clone() };
        // A watch that has ended tells its listeners nothing more.
        for (kind, _) in self.workloads.iter().filter(|(_, watch)| watch.failure().is_some()) {
            cluster.forget_workloads(*kind);
        }
        cluster
    }
}
