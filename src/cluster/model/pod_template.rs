//! A pod in a few hundred bytes, from which a later call gets the same `Pod` again.

use std::cell::Cell;

use bytes::Bytes;
use prost::Message;

use super::{Pod, pod_wire as wire};

thread_local!(static IS_WANTED: Cell<bool> = const { Cell::new(false) });

impl Pod {
    /// Fills `packed` in the pods that are read from now on. It costs memory, so only the calls that save pods ask.
    pub fn keep_packed() {
        IS_WANTED.set(true);
    }

    pub fn unpack(packed: Bytes) -> Option<Self> {
        Some(Self::new(wire::Pod::decode(&packed[..]).ok()?, packed))
    }

    /// Whether only its name was packed, so that it must be read from the cluster again.
    pub fn is_name_only(&self) -> bool {
        self.revision == u64::MAX
    }

    /// A container's messages may quote its log or its command. Those may hold secrets, so they are not stored.
    pub fn has_private_message(&self) -> bool {
        has_private_message(self.containers.iter())
    }
}

fn has_private_message<'a>(containers: impl Iterator<Item = &'a wire::Container>) -> bool {
    containers.flat_map(|container| [&container.state, &container.last_state]).any(|state| {
        state.terminated.as_ref().is_some_and(|exit| !exit.message.is_empty())
            || state.waiting.as_ref().is_some_and(|wait| !wait.message.is_empty() && wait.reason != "CrashLoopBackOff")
    })
}

/// `pod` is trimmed already.
pub(super) fn pack_if_wanted(pod: &wire::Pod) -> Bytes {
    if !IS_WANTED.get() {
        return Bytes::new();
    }
    if !has_private_message(pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses)) {
        return pod.encode_to_vec().into();
    }
    let wire::Metadata { name, namespace, uid, .. } = pod.metadata.clone();
    let metadata = wire::Metadata { name, namespace, uid, ..wire::Metadata::default() };
    wire::Pod { metadata, ..wire::Pod::default() }.encode_to_vec().into()
}
