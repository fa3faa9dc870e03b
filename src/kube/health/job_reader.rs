//! Reads the Jobs that seem to lack a pod after a turn.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use noderoll_core::health::{ExpectedJob, Snapshot, Verdict};
use noderoll_core::model::Job;

use crate::failure::Outcome;
use crate::kube::client::Api;

const ASK_EVERY: Duration = Duration::from_secs(2);

/// The Jobs that have been read, by UID, each with the time of that. Jobs are not watched, since few turns need one.
#[derive(Default)]
pub struct JobReader(BTreeMap<String, (Option<Job>, Instant)>);

impl JobReader {
    /// Adds the Jobs that still lack a pod to the verdict. The Job controller waits 10 s or more before it replaces one.
    pub async fn check(
        &mut self,
        api: &Api,
        jobs: &[ExpectedJob],
        cluster: &Snapshot,
        verdict: &mut Verdict,
    ) -> Outcome<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let related = cluster.pods.related_to(&Vec::from_iter(jobs.iter().map(ExpectedJob::key)));
        for expected in jobs.iter().filter(|expected| expected.seems_short(&related)) {
            if self.0.get(&expected.uid).is_none_or(|(_, asked)| asked.elapsed() >= ASK_EVERY) {
                let job = api.get(Job::path(&expected.namespace, &expected.name)).await?;
                self.0.insert(expected.uid.clone(), (job, Instant::now()));
            }
            let finding = expected.finding(&related, self.0[&expected.uid].0.as_ref(), &verdict.ignored);
            verdict.unhealthy.extend(finding);
        }
        Ok(())
    }
}
