//! Reads Jobs, to tell which pods are their last try.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use noderoll_core::drain::{Permissions, loss_of};
use noderoll_core::findings::{Loss, LostWork, PodNote};
use noderoll_core::gather::Gather;
use noderoll_core::health::Snapshot;
use noderoll_core::model::{Job, Pod};

use crate::failure::Outcome;
use crate::kube::client::Api;
use crate::progress::Progress;

/// Reads each Job once.
pub struct Jobs<'a> {
    api: &'a Api,
    progress: &'a Progress,
    permissions: Permissions,
    /// By namespace and name. None for one that does not exist.
    known: BTreeMap<(String, String), Option<Job>>,
}

impl<'a> Jobs<'a> {
    pub fn new(api: &'a Api, progress: &'a Progress, permissions: Permissions) -> Self {
        Self { api, progress, permissions, known: BTreeMap::new() }
    }

    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// For each of `pods` that is its Job's last try if all the `going` pods stop: the setting that makes it so, by UID.
    pub async fn last_tries(
        &mut self,
        pods: &[Rc<Pod>],
        going: &[Rc<Pod>],
        by_eviction: bool,
    ) -> Outcome<BTreeMap<Box<str>, String>> {
        let unknown: BTreeSet<_> = pods.iter().filter_map(job_of).filter(|it| !self.known.contains_key(it)).gather();
        let jobs = try_join_all(unknown.iter().map(|(namespace, name)| self.read(namespace, name))).await?;
        self.known.extend(unknown.into_iter().zip(jobs));
        let last_try = |pod: &Rc<Pod>| {
            let name = job_of(pod)?;
            let together =
                going.iter().filter(|other| other.is_live() && job_of(other).as_ref() == Some(&name)).count();
            Some((pod.uid.clone(), self.known[&name].as_ref()?.fails_by(pod, together as u32, by_eviction)?))
        };
        Ok(pods.iter().filter_map(last_try).gather())
    }

    async fn read(&self, namespace: &str, name: &str) -> Outcome<Option<Job>> {
        if self.permissions == Permissions::Roll {
            return Ok(self.api.get(Job::path(namespace, name)).await?);
        }
        match self.api.get_optional(Job::path(namespace, name)).await {
            Err(error) if error.code() == Some(403) => {
                self.progress.warn("Jobs may not be read, so one on its last try goes unnoticed.");
                Ok(None)
            }
            job => Ok(job?),
        }
    }

    /// Asks the Jobs how they fared, once their pods are gone. A pod may have finished its work while it was stopping.
    pub async fn confirm(&self, expected: Vec<LostWork>) -> Outcome<Vec<LostWork>> {
        let confirmed = expected.into_iter().map(async |mut lost| {
            if let Loss::JobFails { job, has_failed, .. } = &mut lost.loss {
                match self.read(&lost.pod.namespace, job).await? {
                    Some(job) if job.has_succeeded() => return Outcome::Ok(None),
                    job => *has_failed = job.is_some_and(|job| job.has_failed()),
                }
            }
            Ok(Some(lost))
        });
        Ok(try_join_all(confirmed).await?.into_iter().flatten().collect())
    }

    /// Of the evicted `pods`, those whose Jobs seemed to have tries left, and have failed all the same. A pod's own exit
    /// code cannot be foreseen. The Job controller records a failure before it lets the pod disappear.
    pub async fn failed_after_all(&self, pods: Vec<(Rc<Pod>, PodNote)>) -> Outcome<Vec<LostWork>> {
        let asked = pods.into_iter().map(async |(pod, note)| {
            let Some((namespace, job)) = job_of(&pod) else { return Outcome::Ok(None) };
            let has_failed = self.read(&namespace, &job).await?.is_some_and(|job| job.was_failed_by(&pod));
            let loss = Loss::JobFails { job, setting: "by the way in which its pod ended".into(), has_failed };
            Ok(has_failed.then_some(LostWork { pod, note, loss, by_reboot: false }))
        });
        Ok(try_join_all(asked).await?.into_iter().flatten().collect())
    }

    /// What a reboot would lose, with `staying` still on the node. A node's own pods are meant to share its fate.
    pub async fn lost_at_reboot<'p>(
        &mut self,
        cluster: &Snapshot,
        staying: impl Iterator<Item = &'p Rc<Pod>>,
    ) -> Outcome<Vec<LostWork>> {
        let pods: Vec<_> = staying.filter(|pod| pod.is_live() && !pod.is_node_pod()).cloned().collect();
        let last_tries = self.last_tries(&pods, &pods, false).await?;
        let lost = |pod: &Rc<Pod>| {
            let loss = loss_of(pod, last_tries.get(&pod.uid).map(String::as_str), false)?;
            let note = PodNote::new(pod, &cluster.owner_of(pod).to_string());
            Some(LostWork { pod: pod.clone(), note, loss, by_reboot: true })
        };
        Ok(pods.iter().filter_map(lost).collect())
    }
}

fn job_of(pod: &Rc<Pod>) -> Option<(String, String)> {
    Some((pod.namespace.to_string(), pod.owned_by("Job")?.into()))
}
