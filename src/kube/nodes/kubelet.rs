//! Reads what the cluster shows of a node's kubelet, before its restart and after it.

use std::rc::Rc;
use std::time::Duration;

use noderoll_core::model::{ApiError, Event, Node, Path, Resource, Stamp, Version};
use noderoll_core::proof::{Baseline, KubeletReport, KubeletStart};

use super::LeaseWatch;
use crate::failure::Outcome;
use crate::kube::client::{Api, Watch};
use crate::progress::Progress;

fn starts_path(node: &str) -> Path {
    Event::path("default").where_fields(&[
        ("involvedObject.kind", "Node"),
        ("involvedObject.name", node),
        ("reason", "Starting"),
    ])
}

fn report(node: &Node, events: Option<Vec<Rc<Event>>>) -> KubeletReport {
    let start = |event: &Rc<Event>| KubeletStart {
        uid: event.uid().into(),
        times: event.times(),
        at: event.last_seen(),
        revision: event.revision(),
    };
    // kube-proxy posts a Starting Event on the Node too.
    let of_kubelet = |event: &&Rc<Event>| matches!(event.component(), "kubelet" | "");
    KubeletReport {
        not_ready: (!node.is_ready()).then(|| node.why_not_ready()),
        heartbeat: node.heartbeat(),
        may_start_silently: Version::may_start_silently(&node.kubelet_version),
        boot_id: node.boot_id.clone(),
        revision: node.revision,
        starts: events.map(|events| events.iter().filter(of_kubelet).map(start).collect()),
        ..KubeletReport::default()
    }
}

pub async fn read_baseline(api: &Api, progress: &Progress, name: &str) -> Outcome<Baseline> {
    let events = api.list_optional::<Event>(&starts_path(name)).await.inspect_err(|error| {
        progress.warn(format!(
            "Events cannot be read, so only restarted_at or a new boot ID can prove the restart: {error}"
        ));
    });
    let node = super::find::find(api, name).await?;
    // Stamps have whole seconds. Let this one pass, so that the new kubelet's differs from it.
    let now = api.now();
    if node.heartbeat() == Some(now.into()) {
        let into_the_second = Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
        tokio::time::sleep(Duration::from_secs(1).saturating_sub(into_the_second)).await;
    }
    Ok(Baseline::of(&report(&node, events.ok())))
}

pub struct KubeletWatch {
    starts: Watch<Event>,
    /// The heartbeat at the first look.
    first_heartbeat: Option<Option<Stamp>>,
}

impl KubeletWatch {
    pub fn start(api: &Api, node: &str) -> Self {
        Self { starts: Watch::start_optional(api, starts_path(node)), first_heartbeat: None }
    }

    pub fn report(&mut self, node: &Node, lease: &mut LeaseWatch) -> KubeletReport {
        let first_heartbeat = *self.first_heartbeat.get_or_insert(node.heartbeat());
        let new_heartbeat = node.heartbeat().filter(|beat| Some(*beat) != first_heartbeat);
        KubeletReport {
            clock_seen: new_heartbeat.max(lease.renewal_seen()),
            clock_lead: lease.lease().map(|lease| lease.clock_lead().unwrap_or(0)),
            ..report(node, self.events_error().is_none().then(|| self.starts.all()))
        }
    }

    pub fn events_error(&self) -> Option<ApiError> {
        self.starts.failure()
    }
}
