//! The saved pods as they are stored.

use bytes::Bytes;
use flate2::Compression;
use noderoll_core::model::Columns;
use prost::Message;

use crate::store::config_maps::{gunzip, gzip};

/// Another release may need other fields of a pod.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Message)]
pub struct Saved {
    #[prost(string, tag = "1")]
    release: String,
    /// See `SavedPods::origin`.
    #[prost(string, tag = "2")]
    pub origin: String,
    /// The resource version at which these were the pods.
    #[prost(uint64, tag = "3")]
    pub version: u64,
    #[prost(message, required, tag = "4")]
    pub pods: Columns,
}

impl Saved {
    pub fn new(origin: String, version: u64, pods: Columns) -> Self {
        Self { release: RELEASE.into(), origin, version, pods }
    }

    pub fn compress(mut self) -> Vec<u8> {
        let pods = std::mem::take(&mut self.pods).into_parts().map(|pods| Self { pods, ..Self::default() });
        gzip(&mut std::iter::once(self).chain(pods).map(|part| part.encode_to_vec()), Compression::fast())
    }

    /// None for what is damaged, which gzip's checksum shows, or another release's.
    pub fn decompress(compressed: &[u8]) -> Option<Self> {
        Self::decode(Bytes::from(gunzip(compressed).ok()?)).ok().filter(|saved| saved.release == RELEASE)
    }
}
