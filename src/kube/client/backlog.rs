//! Reads all that has changed since a resource version. Neither silence nor a cache is taken for the end of it.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use noderoll_core::model::pod_wire::PodList;
use noderoll_core::model::{Path, Pod, PodTable, Resource, protobuf_payload, uid_as_number};
use prost::Message;
use tokio::time::{sleep, timeout};

use super::request::ONLY_METADATA;
use super::{Api, ChangeReader, Listed, Request};

/// The API server sends a bookmark 2 s before a watch ends, so this is the shortest watch that gets one.
const SHORTEST_WITH_BOOKMARK: Duration = Duration::from_secs(3);
/// A cache that lags is waited for about as long as a list would take, which the API server is then spared.
const WAIT_FOR_EACH_POD: Duration = Duration::from_micros(200);
/// RKE2's etcd tells a quiet cache its revision every 5 s.
const LONGEST_WAIT: Duration = Duration::from_secs(7);
const PAUSE: Duration = Duration::from_millis(50);
const PAGE_SIZE: u32 = 1000;

pub struct Backlog {
    /// Each pod that has changed up to `version`, by UID. None for one that is gone.
    changed: HashMap<u128, Option<Rc<Pod>>>,
    version: u64,
    /// What etcd had, where the watch could not be shown to have caught up with it.
    in_etcd: Option<Revisions>,
}

/// The revision of every pod at `version`, by UID.
struct Revisions {
    by_uid: HashMap<u128, u64>,
    version: u64,
}

impl Backlog {
    pub fn has(&self, pod: &Pod) -> bool {
        uid_as_number(&pod.uid).is_some_and(|uid| self.changed.contains_key(&uid))
    }

    /// Applies the changes to the cluster's pods, which are `objects` and those of `table`. It gives the ones that the
    /// table then lacks. None if etcd knows of a change that is not among them.
    pub fn apply(mut self, mut objects: Vec<Rc<Pod>>, table: &mut PodTable) -> Option<Listed<Pod>> {
        self.changed.keys().for_each(|uid| table.forget(*uid));
        objects.retain(|pod| !self.has(pod));
        objects.extend(self.changed.values().flatten().cloned());
        if let Some(Revisions { mut by_uid, version }) = self.in_etcd {
            let mut is_behind = false;
            let mut exists = |uid, revision| match by_uid.remove(&uid) {
                Some(in_etcd) => {
                    is_behind |= in_etcd > revision;
                    true
                }
                // A deletion leaves no revision behind, so the watch may have ended before it.
                None => revision > version,
            };
            objects.retain(|pod| uid_as_number(&pod.uid).is_some_and(|uid| exists(uid, pod.revision)));
            let deleted = table.revisions().into_iter().filter(|(uid, revision)| !exists(*uid, *revision));
            deleted.for_each(|(uid, _)| table.forget(uid));
            if is_behind || !by_uid.keys().all(|uid| self.changed.contains_key(uid)) {
                return None;
            }
            self.version = self.version.max(version);
        }
        Some(Listed { objects, version: self.version.to_string() })
    }

    /// Whether the changes have reached `version` within `patience`. None after an error, such as an expired version.
    async fn read_up_to(&mut self, api: &Api, version: u64, patience: Duration) -> Option<bool> {
        let read = async {
            while self.version < version && self.watch_once(api, version).await? {
                // A server that answers at once must not be asked in a tight loop.
                sleep(if self.version < version { PAUSE } else { Duration::ZERO }).await;
            }
            Some(())
        };
        timeout(patience, read).await.unwrap_or(Some(()))?;
        Some(self.version >= version)
    }

    /// Reads up to `version` or to the watch's only bookmark. False if the watch gave nothing at all.
    async fn watch_once(&mut self, api: &Api, version: u64) -> Option<bool> {
        let (from, mut had_bookmark) = (self.version, false);
        let request = Request::watch(Path::pods(""), &from.to_string(), SHORTEST_WITH_BOOKMARK);
        let response = api.open(&request.accepting(Pod::ACCEPT), 0).await.ok()?;
        let (mut reader, mut body) = (ChangeReader::new(response.headers()), response.into_body());
        while self.version < version
            && !had_bookmark
            && let Ok(Some(frame)) = timeout(SHORTEST_WITH_BOOKMARK, body.frame()).await
        {
            for change in reader.read::<Pod>(frame.ok()?.data_ref().map_or(&[], |data| data)) {
                let change = change?;
                self.version = change.version.parse().ok()?;
                match change.object {
                    Some(pod) => drop(self.changed.insert(uid_as_number(&pod.uid)?, change.exists.then_some(pod))),
                    None => had_bookmark = true,
                }
            }
        }
        Some(had_bookmark || self.version != from)
    }
}

impl Api {
    /// None if the server no longer has those changes, or does not show that they are all. The cluster has about
    /// `pods` pods. The caller sets a deadline.
    pub async fn pods_changed_since(&self, version: u64, pods: u32) -> Option<Backlog> {
        let no_pod = || Path::pods("kube-system").only("noderoll-no-such-pod");
        // An etcd that holds only the pods may have been restored from a snapshot.
        let now = self.version_of(no_pod()).await.filter(|now| *now >= version)?;
        // From Kubernetes 1.31 on, that read brings the cache which serves watches up to date.
        let is_cached = self.version_of(no_pod().with("resourceVersion", "0")).await? >= now;
        let patience = if is_cached { LONGEST_WAIT } else { (WAIT_FOR_EACH_POD * pods).min(LONGEST_WAIT) };
        let mut backlog = Backlog { changed: HashMap::new(), version, in_etcd: None };
        if backlog.read_up_to(self, now, patience).await? {
            return Some(backlog);
        }
        // A cache that has stalled looks like one with no news, so etcd is asked which pods have changed.
        let revisions = self.revisions_of_pods().await?;
        let is_complete = backlog.read_up_to(self, *revisions.by_uid.values().max()?, LONGEST_WAIT).await?;
        is_complete.then_some(Backlog { in_etcd: Some(revisions), ..backlog })
    }

    async fn version_of(&self, pods: Path) -> Option<u64> {
        let page = self.send_once(&Request::get(pods), 0).await.ok()?;
        Pod::decode_page(&page).ok()?.metadata.resource_version.parse().ok()
    }

    async fn revisions_of_pods(&self) -> Option<Revisions> {
        let (mut by_uid, mut token) = (HashMap::new(), String::new());
        loop {
            let request = Request::list(Path::pods(""), PAGE_SIZE, &token).accepting(ONLY_METADATA);
            let page = PodList::decode(protobuf_payload(&self.send_once(&request, 0).await.ok()?)?).ok()?;
            for pod in page.items {
                by_uid.insert(uid_as_number(&pod.metadata.uid)?, pod.metadata.resource_version.parse().ok()?);
            }
            token = page.metadata.next;
            if token.is_empty() {
                return Some(Revisions { by_uid, version: page.metadata.resource_version.parse().ok()? });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod((uid, revision): (u128, u64)) -> Rc<Pod> {
        let uid = format!("00000000-0000-0000-0000-{uid:012x}");
        serde_json::from_value(json!({"metadata": {"uid": uid, "resourceVersion": revision.to_string()}})).unwrap()
    }

    #[test]
    fn the_pods_must_agree_with_what_etcd_had() {
        let (a, b, deleted, later) = (1, 2, 3, 4);
        // The pods that were saved, those that the watch gave (0 for gone), and the outcome. etcd had a and b at 9.
        for (saved, watched, expected) in [
            (vec![(a, 1)], vec![(b, 5)], Some(vec![a, b])),
            (vec![(a, 1), (b, 4)], vec![(b, 5)], Some(vec![a, b])),
            (vec![(a, 1), (deleted, 2)], vec![(b, 5)], Some(vec![a, b])),
            (vec![(a, 1)], vec![(b, 0), (later, 10)], Some(vec![a, later])),
            (vec![(a, 1), (b, 4)], vec![], None),
            (vec![(a, 1)], vec![], None),
        ] {
            let pods: Vec<_> = saved.iter().copied().map(pod).collect();
            for (read, in_table) in [(&pods[..], &[][..]), (&[], &pods)] {
                let changed = watched.iter().map(|it| (it.0, (it.1 > 0).then(|| pod(*it)))).collect();
                let in_etcd = Some(Revisions { by_uid: [(a, 1), (b, 5)].into(), version: 9 });
                let mut table = PodTable::new(PodTable::default().columns_with(in_table).unwrap()).unwrap();
                let listed = Backlog { changed, version: 5, in_etcd }.apply(read.into(), &mut table);
                let uids = listed.map(|listed| {
                    table.all().into_iter().chain(&listed.objects).map(|pod| uid_as_number(&pod.uid).unwrap()).collect()
                });
                assert_eq!(uids, expected, "{saved:?} {watched:?}");
            }
        }
    }
}
