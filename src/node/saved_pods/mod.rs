//! Hands a large cluster's pods from one call of a roll to the next, which then reads only what has changed.
//! It is a cache: after any doubt or error, the pods are listed.

mod format;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::timeout;

use self::format::{Base, Changes, Saved};
use super::config_maps::ConfigMaps;
use crate::cluster::model::Pod;
use crate::cluster::{Api, Path};
use crate::failure::{Code, Failure, Outcome};
use crate::health::{ClusterWatch, PodIndex, Resumed};
use crate::progress::Progress;

const HEAD: &str = "noderoll-pods";
const KEY: &str = "pods.gz";
/// Their names are fixed, so that RBAC can list them.
const MOST_PARTS: u32 = 15;
/// In base64, a part stays below the 1 MiB that nginx and other gateways take in a request by default.
const PART_BYTES: usize = 700 << 10;
/// Fewer are listed in less time than it takes to resume.
const FEWEST_PODS: usize = 1000;
/// A head is kept below one entry for so many pods, and so are the pods that must be read one by one.
const PODS_PER_EXTRA: usize = 16;
const TIME_TO_READ: Duration = Duration::from_secs(20);
const TIME_TO_SAVE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct SavedPods {
    maps: ConfigMaps,
    seen: Rc<RefCell<Seen>>,
}

/// What the call found when it began.
#[derive(Default)]
struct Seen {
    head_revision: Option<String>,
    base: Option<Base>,
}

fn part_name(number: u32) -> String {
    format!("{HEAD}-{number}")
}

fn content(object: &ConfigMap) -> Option<&[u8]> {
    Some(&object.binary_data.as_ref()?.get(KEY)?.0)
}

fn filled(object: ConfigMap, content: Vec<u8>) -> ConfigMap {
    ConfigMap { binary_data: Some([(KEY.into(), ByteString(content))].into()), ..object }
}

fn uid_of(object: &ConfigMap) -> String {
    object.metadata.uid.clone().unwrap_or_default()
}

fn no_uuid() -> Failure {
    Code::Cluster.because("One of them has a UID that is no UUID.")
}

fn read_head(object: &ConfigMap) -> Option<Saved> {
    Saved::decompress(content(object)?).filter(|head| head.written_to == uid_of(object) && head.parts <= MOST_PARTS)
}

impl SavedPods {
    pub fn new(api: &Api, dry_run: bool) -> Self {
        Pod::keep_templates();
        Self { maps: ConfigMaps { api: api.clone(), dry_run }, seen: Rc::default() }
    }

    /// The cluster's pods as a list would give them now.
    pub async fn resume(self) -> Option<Resumed> {
        timeout(TIME_TO_READ, self.read()).await.ok()?
    }

    async fn read(&self) -> Option<Resumed> {
        let object = self.maps.get_if_permitted(HEAD).await.ok()???;
        self.seen.borrow_mut().head_revision.clone_from(&object.metadata.resource_version);
        let (api, head) = (&self.maps.api, read_head(&object)?);
        let backlog = async { api.pods_changed_since(head.version, head.total).await.ok_or(()) };
        let (backlog, base) = tokio::try_join!(backlog, async { self.read_base(&head).await.ok_or(()) }).ok()?;
        self.seen.borrow_mut().base = Some(Base { version: head.base_version, parts: head.parts });
        let (mut pods, mut table) = head.apply_to(base)?;

        let mut names: Vec<_> = pods.extract_if(.., |pod| pod.is_name_only()).collect();
        names.extend(table.not_quiet().into_iter().filter(|pod| pod.is_name_only()).cloned());
        names.iter().for_each(|pod| table.forget_pod(pod));
        names.retain(|pod| !backlog.has(pod));
        let read_again = async |pod: &Rc<Pod>| {
            let found = api.list::<Pod>(&Path::pods(&pod.namespace).only(&pod.name)).await;
            found.map(|found| found.into_iter().find(|found| found.uid == pod.uid))
        };
        pods.extend(try_join_all(names.iter().map(read_again)).await.ok()?.into_iter().flatten());
        backlog.apply(pods, &mut table).map(|rest| (table, rest))
    }

    async fn read_base(&self, head: &Saved) -> Option<Saved> {
        let read = async |number| self.maps.get_if_permitted(&part_name(number)).await;
        let mut compressed = Vec::new();
        for part in try_join_all((0..head.parts).map(read)).await.ok()? {
            compressed.extend_from_slice(content(&part??)?);
        }
        Saved::decompress(&compressed).filter(|base| base.version == head.base_version)
    }

    /// A failure costs only speed, so it is a warning.
    pub async fn save(&self, cluster: &ClusterWatch, progress: &Progress) {
        let Some(version) = cluster.version_of_pods().filter(|_| !self.maps.dry_run) else { return };
        let pods = cluster.pods();
        let changes = Changes::of(&pods);
        let read_one_by_one = pods.read.iter().filter(|pod| pod.has_private_message()).count();
        if changes.total < FEWEST_PODS || read_one_by_one * PODS_PER_EXTRA >= changes.total {
            // Left alone, they would cost each call more changes to read. If this fails, the roll's end tries again.
            if self.seen.take().head_revision.is_some() {
                let _ = timeout(TIME_TO_SAVE, delete(&self.maps)).await;
            }
            return;
        }
        let why = match timeout(TIME_TO_SAVE, self.write(&pods, &changes, version)).await {
            Ok(Ok(true)) => return,
            Ok(Ok(false)) => "That is not permitted. Apply the current deploy/rbac.yaml.".into(),
            Ok(Err(failure)) => failure.message,
            Err(_) => format!("The API server did not take them in {} s.", TIME_TO_SAVE.as_secs()),
        };
        progress.warn(format!(
            "The pods could not be saved in ConfigMap kube-system/{HEAD}, so the next call lists them all again. {why}"
        ));
    }

    /// False without the permission. Where another call has saved meanwhile, as in a batch, it may write nothing.
    async fn write(&self, pods: &PodIndex, changes: &Changes<'_>, version: u64) -> Outcome<bool> {
        let Some(object) = self.maps.get_if_permitted(HEAD).await? else { return Ok(false) };
        let Some(object) = object else { return self.create(pods, changes.total, version).await };
        let seen = self.seen.take();
        let stored = read_head(&object);
        // After a list, the pods owe nothing to any base.
        let base = seen.base.filter(|_| pods.saved.original_size() > 0);
        match base.zip(stored).filter(|(base, stored)| stored.base_version == base.version) {
            Some((_, stored)) if stored.version >= version => {}
            Some((base, _)) if changes.entries() * PODS_PER_EXTRA < changes.total => {
                let head = Saved::head(base, changes, version, uid_of(&object)).ok_or_else(no_uuid)?;
                self.maps.put(HEAD, filled(object, head.compress())).await?;
            }
            None if object.metadata.resource_version != seen.head_revision => {}
            _ => self.write_base(object, pods, changes.total, version).await?,
        }
        Ok(true)
    }

    /// The head is created empty, since it has to name its own UID.
    async fn create(&self, pods: &PodIndex, total: usize, version: u64) -> Outcome<bool> {
        let is_permitted = self.maps.may_update(HEAD).await?;
        if is_permitted
            && self.maps.put(HEAD, ConfigMap::default()).await?
            && let Some(object) = self.maps.get(HEAD).await?
        {
            self.write_base(object, pods, total, version).await?;
        }
        Ok(is_permitted)
    }

    async fn write_base(&self, object: ConfigMap, pods: &PodIndex, total: usize, version: u64) -> Outcome<()> {
        let compressed = Saved::base(pods, version).ok_or_else(no_uuid)?.compress();
        let parts = compressed.len().div_ceil(PART_BYTES).try_into().unwrap_or(u32::MAX);
        if parts > MOST_PARTS {
            return Err(Code::Cluster.because(format!("They would take more than {MOST_PARTS} ConfigMaps.")));
        }
        let head = Saved::head(Base { version, parts }, &Changes::none(total), version, uid_of(&object));
        // The head goes first, so that only one call of a batch uploads a base.
        if !self.maps.put(HEAD, filled(object, head.ok_or_else(no_uuid)?.compress())).await? {
            return Ok(());
        }
        let write = async |(number, part): (u32, &[u8])| {
            self.maps.remove(&part_name(number)).await?;
            self.maps.put(&part_name(number), filled(ConfigMap::default(), part.into())).await
        };
        try_join_all((0..).zip(compressed.chunks(PART_BYTES)).map(write)).await.map(drop)
    }
}

/// False if nothing was saved.
pub(super) async fn delete(maps: &ConfigMaps) -> Outcome<bool> {
    if maps.get_if_permitted(HEAD).await?.flatten().is_none() {
        return Ok(false);
    }
    try_join_all((0..MOST_PARTS).map(async |number| maps.remove(&part_name(number)).await)).await?;
    maps.remove(HEAD).await.map(|()| true)
}
