//! Reads which nodes kured and system-upgrade-controller are working on.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use noderoll_core::model::{Node, Path, Pod, Resource, Rival, RivalWork, WorkloadKind};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::{Code, Outcome};
use crate::kube::client::{Api, Listener, Watch};
use crate::progress::Progress;

/// One look serves all the nodes of a batch whose cordons are lifted together.
const JUST_NOW: Duration = Duration::from_millis(250);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Their work as it was last listed. Both lists are small, and unlike a watch a list cannot lag.
#[derive(Default)]
pub struct Rivals {
    work: RefCell<RivalWork>,
    listed: Cell<Option<Instant>>,
    /// It ends with the watch that feeds it, so that it cannot go stale.
    pods: RefCell<Weak<RivalPods>>,
}

/// The UID of each of their running pods, with its node.
#[derive(Default)]
struct RivalPods(RefCell<Vec<(Box<str>, String, Rival)>>);

impl Listener<Pod> for Rc<RivalPods> {
    fn listed(&self, pods: &[Rc<Pod>]) {
        self.0.take();
        pods.iter().for_each(|pod| self.changed(pod, true));
    }

    fn changed(&self, pod: &Rc<Pod>, exists: bool) {
        let mut known = self.0.borrow_mut();
        known.retain(|(uid, ..)| *uid != pod.uid);
        known.extend(Rival::of_pod(pod).filter(|_| exists).map(|(node, rival)| (pod.uid.clone(), node, rival)));
    }
}

impl Rivals {
    /// For a call that watches the cluster's pods anyway. A list by label would make the API server read them all.
    pub fn follow(&self, watch: &Watch<Pod>) {
        let pods = Rc::<RivalPods>::default();
        pods.listed(&watch.all());
        self.pods.replace(Rc::downgrade(&pods));
        watch.tell(pods);
    }

    pub async fn refresh(&self, api: &Api, max_age: Duration) -> Outcome<()> {
        if self.listed.get().is_some_and(|listed| listed.elapsed() < max_age) {
            return Ok(());
        }
        let (asked, mut work) = (Instant::now(), RivalWork::default());
        for set in api.list::<Metadata>(&WorkloadKind::DaemonSet.path("")).await? {
            work.note_daemon_set(&set.0, api.now().into());
        }
        for path in RivalWork::job_paths() {
            api.list::<Value>(&path).await?.iter().for_each(|job| work.note_job(job, api.now().into()));
        }
        self.work.replace(work);
        self.listed.set(Some(asked));
        Ok(())
    }

    pub fn on(&self, node: &Node) -> Option<Rival> {
        self.work.borrow().on(node).or_else(|| self.by_pod(&node.name))
    }

    fn by_pod(&self, name: &str) -> Option<Rival> {
        let pods = self.pods.borrow().upgrade()?;
        pods.0.borrow().iter().find(|(_, node, _)| node == name).map(|(.., rival)| rival.clone())
    }

    /// Whether a roll's cordon must stay for a rival's sake, which it then says in a warning.
    pub async fn need_cordon(&self, api: &Api, progress: &Progress, name: &str) -> Outcome<bool> {
        let rival = self.relying_on_cordon(api, name).await?;
        let warn = |rival: &Rival| progress.warn(format!("The cordon of {name} stays. {}", rival.at_work_on(name)));
        Ok(rival.inspect(warn).is_some())
    }

    /// Waits until a roll's cordon may be lifted, and says whether it had to.
    pub async fn wait_to_uncordon(&self, api: &Api, progress: &Progress, name: &str) -> Outcome<bool> {
        let mut has_waited = false;
        while let Some(rival) = self.relying_on_cordon(api, name).await? {
            progress.waiting(Code::Unsafe, format!("waiting to lift the cordon: {}", rival.at_work_on(name)));
            tokio::time::sleep(LOOK_EVERY).await;
            has_waited = true;
        }
        Ok(has_waited)
    }

    /// A tool that finds a node cordoned sets no cordon of its own, so the roll's is all that keeps pods away.
    async fn relying_on_cordon(&self, api: &Api, name: &str) -> Outcome<Option<Rival>> {
        self.refresh(api, JUST_NOW).await?;
        if !self.work.borrow().names(name) && self.by_pod(name).is_none() {
            return Ok(None);
        }
        let node = api.get::<Node>(Path::nodes().join(name)).await?;
        Ok(node.filter(|node| node.roll_holder().is_some()).and_then(|node| self.on(&node)))
    }
}

/// An object without its spec and status.
#[derive(Deserialize)]
#[serde(transparent)]
struct Metadata(Value);

impl Resource for Metadata {
    const ACCEPT: &'static str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

    fn uid(&self) -> &str {
        self.0.uid()
    }
}
