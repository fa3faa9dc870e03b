//! The drain in check mode, which asks the server for a dry run of each eviction.

use std::time::Instant;

use futures::future::join_all;
use noderoll_core::drain::{EvictionRefusal, RemovalMethod};
use noderoll_core::text;

use super::run::Answer;
use super::{Drain, evict};
use crate::failure::Outcome;

impl Drain<'_> {
    /// A dry run spends no budget, so it shows only what is blocked now.
    pub async fn rehearse(&mut self) -> Outcome<()> {
        let mut lasting = self.follow_pods().await?;
        let (api, options, node) = (self.api, self.options, self.node()?);
        let asked =
            self.leaving.values().filter(|leaving| leaving.removal == RemovalMethod::Evict).map(async |leaving| {
                let request = evict::request(&leaving.pod, options, true);
                let result = api
                    .send_unless(&request, |error| {
                        !matches!(EvictionRefusal::from(error.clone()), EvictionRefusal::Failed(_))
                    })
                    .await;
                Answer { pod: leaving.pod.clone(), sent: Instant::now(), result: result.map(drop) }
            });
        for answer in join_all(asked).await {
            self.note_answer(answer)?;
        }
        for leaving in self.leaving.values().filter(|leaving| leaving.removal.moves()) {
            self.count_as_evicted(&leaving.pod);
            let blocker = leaving.blocker(&node, usize::MAX, api.now().into(), Instant::now());
            match leaving.refusal {
                Some(EvictionRefusal::OverlappingBudgets) => lasting.push(blocker),
                Some(EvictionRefusal::Outdated) | None => {}
                Some(_) => self.progress.warn(format!(
                    "{} could not be evicted now ({:?}): {}",
                    blocker.id(),
                    blocker.reason,
                    text::sentence(&blocker.detail)
                )),
            }
        }
        let passes = lasting.is_empty();
        self.report.borrow_mut().blockers = lasting;
        if passes { Ok(()) } else { Err(self.blocked()) }
    }
}
