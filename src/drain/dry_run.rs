//! The drain in check mode, which asks the server for a dry run of each eviction.

use std::time::Instant;

use futures::future::join_all;

use super::evict::{self, Refusal};
use super::leaving::Way;
use super::run::{Answer, Drain};
use crate::failure::Outcome;
use crate::text;

impl Drain<'_> {
    /// A dry run spends no budget, so it shows only what is blocked now.
    pub(super) async fn rehearse(&mut self) -> Outcome<()> {
        let mut lasting = self.follow_pods().await?;
        let (api, options, node) = (self.api, self.options, self.node()?);
        let asked = self.leaving.values().filter(|leaving| leaving.way == Way::Evict).map(async |leaving| {
            let request = evict::request(&leaving.pod, options, true);
            let result =
                api.send_unless(&request, |error| !matches!(Refusal::from(error.clone()), Refusal::Failed(_))).await;
            Answer { pod: leaving.pod.clone(), sent: Instant::now(), result: result.map(drop) }
        });
        for answer in join_all(asked).await {
            self.note_answer(answer)?;
        }
        for leaving in self.leaving.values().filter(|leaving| leaving.way.moves()) {
            self.count_as_evicted(&leaving.pod);
            let blocker = leaving.blocker(&node, usize::MAX, api.now().into());
            match leaving.refusal {
                Some(Refusal::OverlappingBudgets) => lasting.push(blocker),
                Some(Refusal::Outdated) | None => {}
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
