//! What was healthy before a turn. It is stored with the claim, at about 20 bytes for each volume.

use std::collections::BTreeMap;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The level of what is healthy. Any lower level counts the good copies of something that is not.
pub const HEALTHY: u8 = u8::MAX;

/// About ten of its entries take the room of one other entry of a record.
const ENTRIES_PER_RECORD_ENTRY: usize = 10;

/// A short digest that stands for one aspect of one object. An object that is made again gets another.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key(String);

impl Key {
    pub fn of(uid: &str, aspect: &str) -> Self {
        let digest = Sha256::digest(format!("{uid} {aspect}"));
        Self(BASE64_STANDARD.encode(&digest[..9]))
    }
}

/// The nodes of a batch share one.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct StorageBaseline(Rc<BTreeMap<Key, u8>>);

impl StorageBaseline {
    pub fn new(levels: impl Iterator<Item = (Key, u8)>) -> Self {
        Self(Rc::new(levels.filter(|(_, level)| *level > 0).collect()))
    }

    /// Zero for what was idle, broken or not there.
    pub fn level(&self, key: &Key) -> u8 {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its size, counted in entries of a record.
    pub fn entries(&self) -> usize {
        self.0.len().div_ceil(ENTRIES_PER_RECORD_ENTRY)
    }

    /// Keeps the better level of each, since one baseline may have been taken while the other's node was out.
    pub fn merge(&mut self, other: &Self) {
        if self.is_empty() || Rc::ptr_eq(&self.0, &other.0) {
            return self.clone_from(other);
        }
        for (key, level) in other.0.iter() {
            if *level > self.level(key) {
                Rc::make_mut(&mut self.0).insert(key.clone(), *level);
            }
        }
    }
}
