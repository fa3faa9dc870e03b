//! What a drain must be allowed to read.

use futures::future::try_join_all;

use super::{DrainOptions, KeepAvailable};
use crate::cluster::model::{Job, WebhookConfiguration};
use crate::cluster::{Api, Path, Request};
use crate::failure::Outcome;

/// Permission is checked before existence, so any name shows whether a kind may be read.
const ANY_NAME: &str = "noderoll";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permissions {
    /// Those of `deploy/rbac.yaml`. A refusal ends the call.
    Roll,
    /// Those that `kubectl drain` needs. A refusal of anything else is a warning.
    Kubectl,
}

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
