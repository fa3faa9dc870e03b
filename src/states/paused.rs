//! `paused`: lets no roll start another node.

use noderoll_core::claim::{Run, Scope};
use noderoll_core::history::Pause;
use noderoll_core::text;

use super::control::change;
use crate::call::{Context, caller};
use crate::failure::Outcome;
use crate::host;
use crate::report::Success;

pub async fn paused(cx: &Context, holder: &str, reason: &str) -> Outcome<Success> {
    let api = cx.connect().await?;
    let pause = Pause { reason: text::quote(&text::plain(reason)), by: holder.into(), since: api.now().into() };
    let (pause, still_out) = change(cx, |ledger| {
        let (nobody, scope) = (&Run::nobody(host::this_process()), &Scope::default());
        let at_work = ledger.claims.iter().filter(|(_, claim)| claim.is_at_work(caller(api, nobody, scope)));
        let still_out = at_work.map(|(node, _)| node.clone()).collect();
        (ledger.pause(pause.clone()).clone(), still_out)
    })
    .await?;
    cx.report.paused.replace(Some(Some(pause.clone())));
    Ok(Success::Paused { pause, still_out })
}
