//! Adds the latest Warning events to findings. They are read once, when a call has failed.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;
use noderoll_core::findings::Finding;
use noderoll_core::gather::Gather;
use noderoll_core::model::Event;
use noderoll_core::order::Order;
use noderoll_core::text;

use crate::kube::client::Api;
use crate::progress::Progress;

const EVENTS_EACH: usize = 5;
/// With more namespaces than this, one list for the whole cluster is cheaper.
const MOST_NAMESPACES: usize = 5;

pub async fn attach_events(progress: &Progress, api: &Api, findings: &mut [Finding]) {
    let home =
        |finding: &Finding| if finding.namespace.is_empty() { "default".into() } else { finding.namespace.clone() };
    let mut namespaces: BTreeSet<String> = findings.iter().map(home).gather();
    if namespaces.len() > MOST_NAMESPACES {
        namespaces = [String::new()].into();
    }
    let paths: Vec<_> =
        namespaces.iter().map(|namespace| Event::path(namespace).where_fields(&[("type", "Warning")])).collect();
    let events = match try_join_all(paths.iter().map(|path| api.list_optional::<Event>(path))).await {
        Ok(lists) => lists.concat(),
        Err(error) => return progress.warn(format!("The findings come without their events: {error}")),
    };
    let mut by_object = HashMap::<_, Vec<&Event>>::new();
    for event in &events {
        let about = &event.involved_object;
        by_object.entry((about.kind.clone(), about.namespace.clone(), about.name.clone())).or_default().push(event);
    }
    for finding in findings {
        let mut own = by_object
            .get(&(finding.kind.clone(), finding.namespace.clone(), finding.name.clone()))
            .cloned()
            .unwrap_or_default();
        // Drop the events of an earlier pod with the same name. A static pod's events never have its mirror pod's UID.
        own.retain(|event| finding.pod.as_ref().is_none_or(|pod| pod.mirror || *pod.uid == event.involved_object.uid));
        own.order_by_key(|event| std::cmp::Reverse(event.last_seen()));
        finding.events = own.into_iter().take(EVENTS_EACH).map(describe).collect();
    }
}

fn describe(event: &Event) -> String {
    let said = text::quote(&text::chain(&[&event.reason, &event.message]));
    match event.times() {
        1 => said,
        times => format!("{said} ({times} times)"),
    }
}
