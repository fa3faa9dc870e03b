//! The bulk of large claims is stored beside the ledger, in annexes. An annex never changes: a claim gets another.

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::claim::{Claim, RecordPart};
use crate::health::{Interruption, Record};

/// About 200 KB. Every call reads and writes the ledger many times, so it is kept small.
const MOST_ENTRIES_IN_LEDGER: usize = 1000;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Annex {
    pub record: Record,
    pub interruptions: Vec<Interruption>,
}

impl Claim {
    pub fn annex_keys(&self) -> impl Iterator<Item = &String> {
        self.record_in.iter().map(|part| &part.key).chain(&self.interruptions_in)
    }

    /// Brings back what is in its annexes, for reading. `annex` must know each of `annex_keys`.
    pub fn make_whole<'a>(&mut self, annex: impl Fn(&str) -> &'a Annex) {
        let parts = std::mem::take(&mut self.record_in);
        if !parts.is_empty() {
            let parts = parts.iter().map(|part| (&annex(&part.key).record, part.inherited));
            self.record = Record::of_parts(parts.chain([(&self.record, false)]));
        }
        if let Some(key) = self.interruptions_in.take() {
            self.interruptions.clone_from(&annex(&key).interruptions);
        }
    }

    /// As `Record::inherit`.
    pub(crate) fn inherit(&mut self, finished: &Self) {
        self.record_in.extend(finished.record_in.iter().map(|part| RecordPart { inherited: true, ..part.clone() }));
        self.record.inherit(&finished.record);
    }
}

impl Ledger {
    pub fn annex_keys(&self) -> impl Iterator<Item = &String> {
        self.claims.values().flat_map(Claim::annex_keys)
    }

    pub fn is_bulky(&self) -> bool {
        let entries = |claim: &Claim| claim.record.entries() + claim.interruptions.len();
        self.claims.values().map(entries).sum::<usize>() > MOST_ENTRIES_IN_LEDGER
    }

    /// Moves every record and log of interruptions out. `store` takes an annex, and gives its key.
    pub fn move_to_annexes(&mut self, mut store: impl FnMut(Annex) -> String) {
        // The nodes of a batch have the same counts and storage, which cover the whole cluster, so they share an annex.
        let mut shared: Vec<(Record, String)> = Vec::new();
        for claim in self.claims.values_mut() {
            let mut record = std::mem::take(&mut claim.record);
            let of_cluster = Record {
                unhealthy_counts: std::mem::take(&mut record.unhealthy_counts),
                storage: std::mem::take(&mut record.storage),
                ..Record::default()
            };
            let mut keys =
                Vec::from_iter((record != Record::default()).then(|| store(Annex { record, ..Annex::default() })));
            if of_cluster != Record::default() {
                if shared.iter().all(|(known, _)| *known != of_cluster) {
                    shared.push((of_cluster.clone(), store(Annex { record: of_cluster.clone(), ..Annex::default() })));
                }
                keys.extend(shared.iter().filter(|(known, _)| *known == of_cluster).map(|(_, key)| key.clone()));
            }
            claim.record_in.extend(keys.into_iter().map(|key| RecordPart { key, inherited: false }));
            if !claim.interruptions.is_empty() {
                let interruptions = std::mem::take(&mut claim.interruptions);
                claim.interruptions_in = Some(store(Annex { interruptions, ..Annex::default() }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::claim::{Run, Scope};

    fn random_claim(random: &mut fastrand::Rng, node: usize) -> Claim {
        let owners: std::collections::BTreeSet<_> = (0..4).map(|_| random.u32(0..12)).collect();
        let owner = |number: &u32| {
            json!({"kind": "Deployment", "namespace": "shop", "name": number.to_string(), "api_version": "apps/v1",
                "uid": "", "ready": number, "moved": random.u32(0..3)})
        };
        let record = json!({
            "owners": Vec::from_iter(owners.iter().map(owner)),
            "residents": [{"kind": "DaemonSet", "namespace": "net", "name": node.to_string(), "wanted": 3}],
            "troubles": {"Deployment shop/1": random.u32(1..3)},
            "failed_up_to": node,
            "storage": {random.u8(0..3).to_string(): random.u8(1..4)},
            "failed_here": [node.to_string()],
        });
        let lost = json!([{"kind": "Deployment", "namespace": "shop", "name": "1", "millis": node}]);
        let claim = Claim::reserved(Run::named("run", 1).at(&Scope::default(), 0));
        Claim { record: from_value(record).unwrap(), interruptions: from_value(lost).unwrap(), ..claim }
    }

    #[test]
    fn a_claim_is_the_same_whenever_its_bulk_was_moved_out() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let claims = (0..5).map(|node| (node.to_string(), random_claim(&mut random, node))).collect();
            let mut plain = Ledger { claims, ..Ledger::default() };
            let (mut moved, mut annexes) = (plain.clone(), Vec::new());
            while plain.claims.len() > 1 {
                if random.bool() {
                    moved.move_to_annexes(|annex| {
                        annexes.push(annex);
                        (annexes.len() - 1).to_string()
                    });
                    assert!(moved.claims.values().all(|it| it.record.entries() + it.interruptions.len() == 0));
                }
                let node = random.choice(plain.claims.keys()).unwrap().clone();
                for ledger in [&mut plain, &mut moved] {
                    let finished = ledger.claims.remove(&node).unwrap();
                    ledger.claims.first_entry().unwrap().get_mut().inherit(&finished);
                }
                for (mut expected, mut claim) in plain.claims.values().cloned().zip(moved.claims.values().cloned()) {
                    claim.make_whole(|key| &annexes[key.parse::<usize>().unwrap()]);
                    for claim in [&mut expected, &mut claim] {
                        claim.record.owners.sort_by(|a, b| a.owner.cmp(&b.owner));
                    }
                    assert_eq!(claim, expected, "seed {seed}");
                }
            }
        }
    }
}
