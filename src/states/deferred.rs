//! `deferred`: ends a run so that the next goes on from there.

use noderoll_core::text;

use super::control::change;
use crate::call::{Context, caller};
use crate::failure::Outcome;
use crate::options::RollOptions;
use crate::report::Success;
use crate::turn::needs;

pub async fn deferred(cx: &Context, options: &mut RollOptions, reason: Option<&str>) -> Outcome<Success> {
    let api = cx.connect().await?;
    needs::read(api, None, options).await?;
    let why = text::quote(reason.unwrap_or("no reason was given"));
    let nodes = change(cx, |ledger| ledger.defer(&why, caller(api, &options.run, &options.scope))).await?;
    Ok(Success::Deferred { nodes })
}
