//! What a drain must be allowed to read.

use futures::future::try_join_all;
use noderoll_core::drain::{DrainOptions, KeepAvailable};
use noderoll_core::model::{Job, Path, WebhookConfiguration};

use crate::failure::Outcome;
use crate::kube::client::{Api, Request};

/// Permission is checked before existence, so any name shows whether a kind may be read.
const ANY_NAME: &str = "noderoll";

/// Tries each read that a turn's safeguards make only for some pods, or only after the cordon, so that a missing
/// permission stops a roll before its first change.
pub async fn require_for_roll(api: &Api, options: &DrainOptions, drains: bool, reboots: bool) -> Outcome<()> {
    let list = |path| Request::list(path, 1, "");
    let mut reads = Vec::new();
    if drains || reboots {
        reads.push(Request::get(Job::path("default", ANY_NAME)));
    }
    if drains {
        reads.extend(["persistentvolumes", "namespaces"].map(|plural| list(Path::of("v1", "", plural))));
    }
    if drains && options.keep_available != KeepAvailable::Off {
        reads.extend(WebhookConfiguration::paths().map(list));
        reads.push(Request::get(Path::of("v1", "default", "services").join(ANY_NAME)));
    }
    try_join_all(reads.iter().map(|read| api.require_permission(read))).await?;
    Ok(())
}
