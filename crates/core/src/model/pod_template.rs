//! What a pod shares with its siblings, in a few hundred bytes. With the little that is its own, that gives the same
//! `Pod` again.

use std::cell::Cell;

use bytes::Bytes;
use prost::Message;

use super::{Stamp, pod_wire as wire};

thread_local!(pub static IS_WANTED: Cell<bool> = const { Cell::new(false) });

/// What a template leaves out.
#[derive(Default)]
pub struct Own {
    pub name: String,
    pub uid: String,
    pub revision: String,
    pub node: String,
    pub ready_changed: Option<Stamp>,
}

impl Own {
    fn swap_with(&mut self, pod: &mut wire::Pod) {
        std::mem::swap(&mut self.name, &mut pod.metadata.name);
        std::mem::swap(&mut self.uid, &mut pod.metadata.uid);
        std::mem::swap(&mut self.revision, &mut pod.metadata.resource_version);
        std::mem::swap(&mut self.node, &mut pod.spec.node_name);
        if let Some(ready) = pod.status.conditions.iter_mut().find(|condition| condition.name == "Ready") {
            std::mem::swap(&mut self.ready_changed, &mut ready.last_transition_time);
        }
    }

    /// None if the template is damaged.
    pub fn with(mut self, template: &[u8]) -> Option<wire::Pod> {
        let mut pod = wire::Pod::decode(template).ok()?;
        self.swap_with(&mut pod);
        Some(pod)
    }
}

pub fn has_private_message<'a>(containers: impl Iterator<Item = &'a wire::Container>) -> bool {
    containers.flat_map(|container| [&container.state, &container.last_state]).any(|state| {
        state.terminated.as_ref().is_some_and(|exit| !exit.message.is_empty())
            || state.waiting.as_ref().is_some_and(|wait| !wait.message.is_empty() && wait.reason != "CrashLoopBackOff")
    })
}

/// `pod` is trimmed already, and is left as it was.
pub fn template_if_wanted(pod: &mut wire::Pod) -> Bytes {
    if !IS_WANTED.get() {
        return Bytes::new();
    }
    if has_private_message(pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses)) {
        let metadata = wire::Metadata { namespace: pod.metadata.namespace.clone(), ..wire::Metadata::default() };
        return wire::Pod { metadata, ..wire::Pod::default() }.encode_to_vec().into();
    }
    let mut own = Own::default();
    own.swap_with(pod);
    let start_time = pod.status.start_time.take();
    let template = pod.encode_to_vec();
    pod.status.start_time = start_time;
    own.swap_with(pod);
    template.into()
}
