//! Events on the Node, so that `kubectl describe node` tells the story to whoever else is on call.

use std::time::Duration;

use http::Method;
use serde_json::json;

use crate::cluster::model::{Event, Node, Stamp};
use crate::cluster::{Api, Request};
use crate::report::Call;
use crate::text;

/// An Event is a courtesy: it gets one short try.
const LIMIT: Duration = Duration::from_secs(1);

pub async fn announce(call: &Call, api: &Api, node: &Node, reason: &str, message: &str) {
    if call.check_mode {
        return;
    }
    let now = api.now();
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("noderoll.{:x}{:04x}", now.as_nanosecond(), fastrand::u16(..))},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid},
        "type": if reason.ends_with("Failed") { "Warning" } else { "Normal" },
        "reason": reason,
        "message": text::clip(&text::plain(message), 1000),
        "source": {"component": "noderoll"},
        "firstTimestamp": Stamp::from(now),
        "lastTimestamp": Stamp::from(now),
        "count": 1,
    });
    let request = Request::write(Method::POST, Event::path("default"), event);
    if let Ok(Err(error)) = tokio::time::timeout(LIMIT, api.send_once(&request, 0)).await
        && error.code() == Some(403)
    {
        call.warn(format!("No Events are left on the Node: {error}"));
    }
}
