//! Keeps the annexes of claims in ConfigMaps beside the ledger. Their names are fixed, so that RBAC can list them.
//!
//! An annex is written before the ledger that names it. Its key holds the revision of the ledger that this write will
//! replace. Once the ledger is past that revision, the write has either happened or never will, so an annex that the
//! ledger does not name then can be dropped.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use noderoll_core::claim::Claim;
use noderoll_core::gather::Gather;
use noderoll_core::history::stored::Unreadable;
use noderoll_core::history::{Annex, Ledger};

use super::config_maps::{ConfigMaps, pack, unpack};
use crate::failure::{Code, Failure, Outcome};

const SHARDS: u8 = 16;

pub(super) fn new_key(revision: u64) -> String {
    format!("{}.{revision}.{:016x}", fastrand::u8(..SHARDS), fastrand::u64(..))
}

fn config_map_of(key: &str) -> String {
    format!("noderoll-annex-{}", key.split('.').next().unwrap_or_default())
}

fn revision_of(key: &str) -> Option<u64> {
    key.split('.').nth(1)?.parse().ok()
}

pub(super) fn lost(key: &str) -> Failure {
    Code::Unsafe.because(format!(
        "ConfigMap kube-system/{} has lost what ran on a node before it was claimed, so the roll cannot tell whether that is back. Check the nodes that are out, and use state: released.",
        config_map_of(key)
    ))
}

/// The first annex is only created, so a missing right to update one would otherwise show with nodes already out.
pub(super) async fn require_permission(maps: &ConfigMaps) -> Outcome<()> {
    maps.require_update(&config_map_of("0")).await
}

/// Moves the bulk out of `next`, which is to replace `current`, the ledger at `revision`.
pub(super) async fn move_out(maps: &ConfigMaps, next: &mut Ledger, current: &Ledger, revision: u64) -> Outcome<()> {
    let mut added = BTreeMap::<_, BTreeMap<_, _>>::new();
    next.move_to_annexes(|annex| {
        let key = new_key(revision);
        let content = pack(&serde_json::to_string(&annex).expect("an annex has text for keys"));
        added.entry(config_map_of(&key)).or_default().insert(key.clone(), content);
        key
    });
    let named: HashSet<_> = current.annex_keys().collect();
    let is_needed = |key: &String| named.contains(key) || revision_of(key) >= Some(revision);
    let add = async |(name, added): (&String, &BTreeMap<_, _>)| loop {
        let mut shard = maps.get(name).await?.unwrap_or_default();
        let annexes = shard.binary_data.get_or_insert_default();
        annexes.retain(|key, _| is_needed(key));
        annexes.extend(added.clone());
        if maps.put(name, shard).await? {
            return Outcome::Ok(());
        }
    };
    try_join_all(added.iter().map(add)).await.map(drop)
}

/// For after the ledger at `revision` was replaced by one that names no annex.
pub(super) async fn delete_all(maps: &ConfigMaps, revision: u64) -> Outcome<()> {
    let is_spent =
        |shard: &ConfigMap| shard.binary_data.iter().flatten().all(|(key, _)| revision_of(key) <= Some(revision));
    let delete = async |shard: u8| {
        let name = config_map_of(&shard.to_string());
        match maps.get(&name).await?.filter(is_spent) {
            Some(shard) => maps.delete_or_empty(&name, ConfigMap { binary_data: None, ..shard }).await,
            None => Ok(false),
        }
    };
    try_join_all((0..SHARDS).map(delete)).await.map(drop)
}

/// Reads each annex once.
#[derive(Default)]
pub(super) struct AnnexReader(RefCell<HashMap<String, Annex>>);

impl AnnexReader {
    pub fn forget(&self) {
        self.0.take();
    }

    /// If an annex is missing, it gives that key, and leaves the claims as they are.
    pub async fn make_whole(&self, maps: &ConfigMaps, claims: Vec<&mut Claim>) -> Outcome<Option<String>> {
        let unread = || {
            let keys = claims.iter().flat_map(|claim| claim.annex_keys());
            keys.filter(|key| !self.0.borrow().contains_key(*key)).gather::<BTreeSet<_>>()
        };
        let keys = unread();
        let names: BTreeSet<_> = keys.iter().map(|key| config_map_of(key)).gather();
        // One at a time, since together they may take 16 MiB, and more while they are decoded.
        for name in names {
            let shard = maps.get(&name).await?.and_then(|shard| shard.binary_data).unwrap_or_default();
            for (key, content) in shard.into_iter().filter(|(key, _)| keys.contains(key)) {
                let annex = serde_json::from_slice(unpack(&content)?.as_bytes()).map_err(Unreadable::from)?;
                self.0.borrow_mut().insert(key, annex);
            }
        }
        if let Some(key) = unread().pop_first() {
            return Ok(Some(key.clone()));
        }
        let annexes = self.0.borrow();
        claims.into_iter().for_each(|claim| claim.make_whole(|key| &annexes[key]));
        Ok(None)
    }
}
