//! Hands a large cluster's pods from one call of a roll to the next on the same host, which then reads only what has
//! changed. It is a cache: after any doubt or error, the pods are listed.

mod file;
mod format;

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use noderoll_core::claim::Run;
use noderoll_core::model::{Namespace, Path, Pod, PodTable};
use tokio::time::timeout;

use self::format::Saved;
use crate::kube::client::Api;
use crate::kube::health::{ClusterWatch, Resumed};
use crate::progress::Progress;
use crate::store::Store;

/// Fewer are listed in less time than it takes to resume.
const FEWEST_PODS: usize = 1000;
/// The pods that must be read one by one are kept below one in so many.
const PODS_PER_SINGLE_READ: usize = 16;
const TIME_TO_READ: Duration = Duration::from_secs(20);
const TIME_TO_ASK: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct SavedPods {
    api: Api,
    dry_run: bool,
    /// A lone rehearsal does not. But the role rehearses every node's turn, and each would list the whole cluster.
    saves: bool,
}

impl SavedPods {
    pub fn new(api: &Api, dry_run: bool, run: &Run) -> Self {
        Pod::keep_templates();
        Self { api: api.clone(), dry_run, saves: !dry_run || run.follows_steps }
    }

    /// The cluster's pods as a list would give them now.
    pub async fn resume(self) -> Option<Resumed> {
        timeout(TIME_TO_READ, self.read()).await.ok()?
    }

    /// The UID of the ledger's ConfigMap. It differs in another cluster, and after etcd was restored to before the roll.
    /// A rehearsal creates no ledger, and may take the cluster's own UID, which no real call accepts.
    async fn origin(&self) -> Option<String> {
        let ask = async {
            let ledger = Store::new(&self.api, self.dry_run).uid().await.ok()?;
            if ledger.is_some() || !self.dry_run {
                return ledger;
            }
            let system = Path::of("v1", "", "namespaces").only("kube-system");
            Some(self.api.list_optional::<Namespace>(&system).await.ok()?.first()?.metadata.uid.clone())
        };
        timeout(TIME_TO_ASK, ask).await.ok()?
    }

    async fn read(&self) -> Option<Resumed> {
        let saved = Saved::decompress(&file::read()?)?;
        if self.origin().await? != saved.origin {
            return None;
        }
        let mut table = PodTable::new(saved.pods)?;
        let backlog = self.api.pods_changed_since(saved.version, table.size().try_into().ok()?).await?;

        let mut names: Vec<_> = table.not_quiet().into_iter().filter(|pod| pod.is_name_only()).cloned().collect();
        names.iter().for_each(|pod| table.forget_pod(pod));
        names.retain(|pod| !backlog.has(pod));
        let read_again = async |pod: &Rc<Pod>| {
            let found = self.api.list::<Pod>(&Path::pods(&pod.namespace).only(&pod.name)).await;
            found.map(|found| found.into_iter().find(|found| found.uid == pod.uid))
        };
        let pods = try_join_all(names.iter().map(read_again)).await.ok()?.into_iter().flatten().collect();
        backlog.apply(pods, &mut table).map(|rest| (table, rest))
    }

    /// A failure costs only speed, so it is at most a warning.
    pub async fn save(&self, cluster: &ClusterWatch, progress: &Progress) {
        let Some(version) = cluster.version_of_pods().filter(|_| self.saves) else { return };
        let pods = cluster.pods();
        let total = pods.read.len() + pods.saved.size();
        let read_one_by_one = pods.read.iter().filter(|pod| pod.has_private_message()).count();
        if total < FEWEST_PODS || read_one_by_one * PODS_PER_SINGLE_READ >= total {
            // An older file would cost each call more changes to read.
            return file::remove();
        }
        let Some(origin) = self.origin().await else { return };
        let Some(columns) = pods.saved.columns_with(&pods.read) else { return };
        if let Err(error) = file::write(&Saved::new(origin, version, columns).compress()) {
            let path = file::path();
            progress.warn(format!(
                "The pods could not be saved in {}, so the next call lists them all again: {error}.",
                path.display()
            ));
        }
    }
}
