//! Keeps the ledger in one ConfigMap. A large one is packed, and the bulk of its claims goes to annexes.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use noderoll_core::claim::Claim;
use noderoll_core::history::stored::{self, Unreadable};
use noderoll_core::history::{Ledger, Refusal};
use tokio::time::sleep;

use super::annexes::{self, AnnexReader};
use super::config_maps::{ConfigMaps, Watched, pack, unpack};
use super::queue;
use crate::failure::{Code, Outcome};
use crate::kube::client::{Api, Watch};

const NAME: &str = "noderoll";
const KEY: &str = "state.json";
const PACKED_KEY: &str = "state.json.gz";
/// A turn reads the ledger some 30 times.
const MOST_PLAIN_BYTES: usize = 8 << 10;
/// No node is claimed beyond this. The rest of the ConfigMap's 1 MiB is for what the turns add, since a write that
/// fails later would leave a drained node out.
const MOST_BYTES_TO_CLAIM: usize = 320 << 10;

#[derive(Clone)]
pub struct Store {
    maps: ConfigMaps,
}

pub struct LedgerWatch {
    store: Store,
    watch: Watch<Watched>,
    annexes: AnnexReader,
    /// The resource version that `has_changed_to` last judged.
    judged: RefCell<Option<String>>,
}

/// What cannot be read is never overwritten: it may say that a node is out.
fn parse(stored: Option<&ConfigMap>) -> Result<Rc<Ledger>, Unreadable> {
    if let Some(packed) = stored.and_then(|stored| stored.binary_data.as_ref()?.get(PACKED_KEY)) {
        return parse_packed(packed);
    }
    let Some(data) = stored.and_then(|stored| stored.data.as_ref()) else { return Ok(Rc::default()) };
    let text = data.get(KEY).ok_or_else(|| Unreadable::Malformed(format!("it has other keys, and no {KEY}")))?;
    stored::decode(text).map(Rc::new)
}

/// A call looks at one version many times, and in a fleet it lists every node.
fn parse_packed(packed: &ByteString) -> Result<Rc<Ledger>, Unreadable> {
    thread_local!(static LAST: RefCell<Option<(ByteString, Rc<Ledger>)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| match last {
        Some((known, ledger)) if known == packed => Ok(ledger.clone()),
        _ => Ok(last.insert((packed.clone(), stored::decode(&unpack(packed)?)?.into())).1.clone()),
    })
}

/// Puts the ledger into `object`, and gives its size there.
fn fill(object: &mut ConfigMap, ledger: &Ledger) -> usize {
    let text = stored::encode(ledger);
    let packed = (text.len() > MOST_PLAIN_BYTES).then(|| pack(&text));
    let size = packed.as_ref().map_or(text.len(), |packed| packed.0.len());
    object.data = Some([(KEY.into(), if packed.is_some() { stored::PACKED.into() } else { text })].into());
    object.binary_data = packed.map(|packed| [(PACKED_KEY.into(), packed)].into());
    size
}

fn require_room(size: usize, ledger: &Ledger) -> Outcome<()> {
    if size <= MOST_BYTES_TO_CLAIM {
        return Ok(());
    }
    Err(Code::Unsafe.because(format!(
        "With {} claimed, ConfigMap kube-system/{NAME} would take {} KiB, and the limit is {} KiB. Lower max_unavailable, name fewer nodes, or clear unfinished rolls with state: released.",
        noderoll_core::text::count(ledger.claims.len(), "node"),
        size >> 10,
        MOST_BYTES_TO_CLAIM >> 10
    )))
}

impl LedgerWatch {
    /// The claims' records and interruptions may be incomplete.
    pub fn current(&self) -> Outcome<Rc<Ledger>> {
        Ok(parse(self.watch.single().as_ref().map(|stored| &stored.0))?)
    }

    /// As `current`, with every claim's whole record. Their interruptions are as large, and are left in their annexes.
    pub async fn with_records(&self) -> Outcome<Ledger> {
        self.with_annexes(&|ledger| {
            ledger.claims.values_mut().for_each(|claim| claim.interruptions_in = None);
            ledger.claims.values_mut().collect()
        })
        .await
    }

    /// As `current`, with all that is in the annexes of this node's claim.
    pub async fn with_whole_claim(&self, node: &str) -> Outcome<Ledger> {
        self.with_annexes(&|ledger| ledger.claims.get_mut(node).into_iter().collect()).await
    }

    async fn with_annexes(&self, claims_to_fill: &dyn Fn(&mut Ledger) -> Vec<&mut Claim>) -> Outcome<Ledger> {
        let (mut ledger, mut missed) = (Rc::unwrap_or_clone(self.current()?), None);
        loop {
            match self.annexes.make_whole(&self.store.maps, claims_to_fill(&mut ledger)).await? {
                None => return Ok(ledger),
                Some(key) if missed.as_ref() == Some(&key) => return Err(annexes::lost(&key)),
                // The watch may lag, and name an annex that has rightly been dropped.
                key => (ledger, missed) = (self.store.read().await?, key),
            }
        }
    }

    /// Those of a large batch take much memory, which a drain or the saving of pods needs too.
    pub fn forget_annexes(&self) {
        self.annexes.forget();
    }

    /// For a claim that this call holds.
    pub async fn make_whole(&self, claim: &mut Claim) -> Outcome<()> {
        self.annexes.make_whole(&self.store.maps, vec![claim]).await?.map_or(Ok(()), |key| Err(annexes::lost(&key)))
    }

    /// Whether the ledger has changed since the last call, to one for which `holds`.
    pub fn has_changed_to(&self, holds: impl FnOnce(&Ledger) -> bool) -> bool {
        let version = self.watch.single().and_then(|stored| stored.0.metadata.resource_version.clone());
        self.judged.replace(version.clone()) != version && self.current().ok().is_none_or(|ledger| holds(&ledger))
    }

    /// Each version since the last call. The first call starts the record.
    pub fn take_history(&self) -> Outcome<Vec<Rc<Ledger>>> {
        self.watch.take_history().iter().map(|stored| Ok(parse(Some(&stored.0))?)).collect()
    }
}

impl Store {
    pub fn new(api: &Api, dry_run: bool) -> Self {
        Self { maps: ConfigMaps { api: api.clone(), dry_run } }
    }

    pub async fn read(&self) -> Outcome<Ledger> {
        Ok(Rc::unwrap_or_clone(parse(self.maps.get(NAME).await?.as_ref())?))
    }

    /// For the states that need no permission to read it: None without that.
    pub async fn read_if_permitted(&self) -> Outcome<Option<Ledger>> {
        Ok(self
            .maps
            .get_if_permitted(NAME)
            .await?
            .map(|stored| parse(stored.as_ref()))
            .transpose()?
            .map(Rc::unwrap_or_clone))
    }

    pub fn watch(&self) -> LedgerWatch {
        let (annexes, judged) = Default::default();
        LedgerWatch { store: self.clone(), watch: self.maps.watch(NAME), annexes, judged }
    }

    /// Fails as the write would that adds the last claims of `ledger`.
    pub async fn check_room(&self, mut ledger: Ledger) -> Outcome<()> {
        if ledger.is_bulky() {
            annexes::require_permission(&self.maps).await?;
            ledger.move_to_annexes(|_| annexes::new_key(u64::MAX));
        }
        require_room(fill(&mut ConfigMap::default(), &ledger), &ledger)
    }

    /// None while nothing is stored.
    pub(super) async fn uid(&self) -> Outcome<Option<String>> {
        Ok(self.maps.get(NAME).await?.and_then(|stored| stored.metadata.uid))
    }

    /// After a conflict `change` runs again, perhaps on its own earlier result whose answer was lost.
    pub async fn update<T>(&self, mut change: impl FnMut(&mut Ledger) -> Result<T, Refusal>) -> Outcome<T> {
        self.try_update(&mut change).await?.map_err(Into::into)
    }

    /// As `update`, for a caller that can wait for a refusal to pass. A refused change is not written.
    pub async fn try_update<T>(
        &self,
        mut change: impl FnMut(&mut Ledger) -> Result<T, Refusal>,
    ) -> Outcome<Result<T, Refusal>> {
        let mut turn = None;
        loop {
            let stored = self.maps.get(NAME).await?;
            let before = parse(stored.as_ref())?;
            let mut after = Ledger::clone(&before);
            let result = change(&mut after);
            after.prune_agentless();
            if result.is_err() || after == *before || self.write(stored.unwrap_or_default(), &before, after).await? {
                return Ok(result);
            }
            // For the writers on other hosts.
            sleep(Duration::from_millis(fastrand::u64(5..50))).await;
            if turn.is_none() {
                turn = Some(queue::wait_for_turn().await);
            }
        }
    }

    /// `object` holds `before`. False if the ConfigMap has changed since it was read.
    async fn write(&self, mut object: ConfigMap, before: &Ledger, mut after: Ledger) -> Outcome<bool> {
        let revision = object.metadata.resource_version.as_ref().map(|it| it.parse().unwrap_or(0));
        if after.is_bulky() {
            annexes::require_permission(&self.maps).await?;
            if revision.is_none() && !self.maps.dry_run {
                // Annexes are tied to a revision of the ledger, so that is created first.
                fill(&mut object, before);
                return self.maps.put(NAME, object).await.map(|_| false);
            }
            annexes::move_out(&self.maps, &mut after, before, revision.unwrap_or(0)).await?;
        }
        let size = fill(&mut object, &after);
        if after.claims.len() > before.claims.len() {
            require_room(size, &after)?;
        }
        let is_written = match after == Ledger::default() {
            true => self.maps.delete_or_empty(NAME, object).await?,
            false => self.maps.put(NAME, object).await?,
        };
        if is_written && before.annex_keys().next().is_some() && after.annex_keys().next().is_none() {
            // The change itself has succeeded, and the next large batch drops what is left.
            let _ = annexes::delete_all(&self.maps, revision.unwrap_or(0)).await;
        }
        Ok(is_written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_node_is_claimed_past_the_limit() {
        let ledger = Ledger::default();
        assert!(require_room(MOST_BYTES_TO_CLAIM, &ledger).is_ok());
        let refusal = require_room(MOST_BYTES_TO_CLAIM + 1, &ledger).unwrap_err();
        assert!(refusal.message.contains("the limit is 320 KiB"));
    }
}
