//! `resumed`: ends the pause.

use super::control::change;
use crate::call::Context;
use crate::failure::Outcome;
use crate::report::Success;

pub async fn resumed(cx: &Context) -> Outcome<Success> {
    // A second try, after the first one's answer was lost, finds no pause.
    let mut ended = None;
    change(cx, |ledger| ended = ledger.pause.take().or(ended.take())).await?;
    cx.report.paused.replace(Some(None));
    Ok(Success::Resumed(ended))
}
