//! Hands a large cluster's pods from one call of a roll to the next on the same host, which then reads only what has
//! changed. It is a cache: after any doubt or error, the pods are listed.

mod file;
mod format;

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use noderoll_core::model::{Path, Pod, PodTable};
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
}

impl SavedPods {
    pub fn new(api: &Api, dry_run: bool) -> Self {
        Pod::keep_templates();
        Self { api: api.clone(), dry_run }
    }

    /// The cluster's pods as a list would give them now.
    pub async fn resume(self) -> Option<Resumed> {
        timeout(TIME_TO_READ, self.read()).await.ok()?
    }

    async fn ledger_uid(&self) -> Option<String> {
        timeout(TIME_TO_ASK, Store::new(&self.api, self.dry_run).uid()).await.ok()?.ok()?
    }

    async fn read(&self) -> Option<Resumed> {
        let saved = Saved::decompress(&file::read()?)?;
        if self.ledger_uid().await? != saved.ledger {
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
        let Some(version) = cluster.version_of_pods().filter(|_| !self.dry_run) else { return };
        let pods = cluster.pods();
        let total = pods.read.len() + pods.saved.size();
        let read_one_by_one = pods.read.iter().filter(|pod| pod.has_private_message()).count();
        if total < FEWEST_PODS || read_one_by_one * PODS_PER_SINGLE_READ >= total {
            // An older file would cost each call more changes to read.
            return file::remove();
        }
        let Some(ledger) = self.ledger_uid().await else { return };
        let Some(columns) = pods.saved.columns_with(&pods.read) else { return };
        if let Err(error) = file::write(&Saved::new(ledger, version, columns).compress()) {
            let path = file::path();
            progress.warn(format!(
                "The pods could not be saved in {}, so the next call lists them all again: {error}.",
                path.display()
            ));
        }
    }
}
