//! The saved pods as they are stored: a base of all pods, and a head with what has changed since.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use prost::Message;

use crate::cluster::model::{Columns, Pod, PodTable, uid_as_number};
use crate::health::PodIndex;
use crate::node::config_maps::{gunzip, gzip};

/// Another release may need other fields of a pod.
const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), " with priorities");

/// A base or a head.
#[derive(Message)]
pub struct Saved {
    #[prost(string, tag = "1")]
    release: String,
    /// The resource version at which these were the pods.
    #[prost(uint64, tag = "2")]
    pub version: u64,
    #[prost(uint64, tag = "3")]
    pub base_version: u64,
    /// How many ConfigMaps the base takes.
    #[prost(uint32, tag = "4")]
    pub parts: u32,
    #[prost(message, required, tag = "5")]
    pods: Columns,
    /// The UIDs of the base's pods that no longer exist, end to end.
    #[prost(bytes = "bytes", tag = "6")]
    gone: Bytes,
    /// The UID of the ConfigMap that a head was written to. A copy in another cluster has a new one.
    #[prost(string, tag = "7")]
    pub written_to: String,
    /// How many pods the cluster had.
    #[prost(uint32, tag = "8")]
    pub total: u32,
}

/// What a head says of its base.
#[derive(Clone, Copy)]
pub struct Base {
    pub version: u64,
    pub parts: u32,
}

/// What has changed since a base.
#[derive(Default)]
pub struct Changes<'a> {
    pods: &'a [Rc<Pod>],
    gone: Vec<u128>,
    pub total: usize,
}

impl<'a> Changes<'a> {
    pub fn none(total: usize) -> Self {
        Self { total, ..Self::default() }
    }

    /// Since the base that `pods` were resumed from.
    pub fn of(pods: &'a PodIndex) -> Self {
        let read: HashSet<_> = pods.read.iter().filter_map(|pod| uid_as_number(&pod.uid)).collect();
        let mut gone = pods.saved.forgotten();
        let total = pods.read.len() + pods.saved.original_size() - gone.len();
        gone.retain(|uid| !read.contains(uid));
        Self { pods: &pods.read, gone, total }
    }

    pub fn entries(&self) -> usize {
        self.pods.len() + self.gone.len()
    }
}

impl Saved {
    pub fn base(pods: &PodIndex, version: u64) -> Option<Self> {
        let pods = pods.saved.columns_with(&pods.read)?;
        Some(Self { release: RELEASE.into(), version, base_version: version, pods, ..Self::default() })
    }

    pub fn head(base: Base, changes: &Changes<'_>, version: u64, written_to: String) -> Option<Self> {
        Some(Self {
            release: RELEASE.into(),
            version,
            base_version: base.version,
            parts: base.parts,
            pods: PodTable::default().columns_with(changes.pods)?,
            gone: changes.gone.iter().flat_map(|uid| uid.to_be_bytes()).collect(),
            written_to,
            total: changes.total.try_into().ok()?,
        })
    }

    /// For a head: its own pods, and those of `base` that have not changed.
    pub fn apply_to(self, base: Self) -> Option<(Vec<Rc<Pod>>, PodTable)> {
        let mut unchanged = PodTable::new(base.pods)?;
        let changed: Vec<_> = PodTable::new(self.pods)?.all().into_iter().cloned().collect();
        changed.iter().for_each(|pod| unchanged.forget_pod(pod));
        self.gone.as_chunks().0.iter().for_each(|uid| unchanged.forget(u128::from_be_bytes(*uid)));
        Some((changed, unchanged))
    }

    pub fn compress(self) -> Vec<u8> {
        gzip(&self.encode_to_vec())
    }

    /// None for what is damaged, which gzip's checksum shows, or another release's.
    pub fn decompress(compressed: &[u8]) -> Option<Self> {
        Self::decode(Bytes::from(gunzip(compressed).ok()?)).ok().filter(|saved| saved.release == RELEASE)
    }
}
