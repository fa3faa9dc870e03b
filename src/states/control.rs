//! One change of the ledger, by a state that steers rolls from outside.

use noderoll_core::history::Ledger;

use crate::call::Context;
use crate::failure::Outcome;

pub async fn change<T>(cx: &Context, mut change: impl FnMut(&mut Ledger) -> T) -> Outcome<T> {
    let mut changes = false;
    let update = |ledger: &mut Ledger| {
        let before = ledger.clone();
        let result = change(ledger);
        changes |= *ledger != before;
        Ok(result)
    };
    let result = cx.store(cx.connect().await?).update(update).await?;
    cx.progress().changed_if(changes);
    Ok(result)
}
