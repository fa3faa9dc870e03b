//! Events on the Node, so that `kubectl describe node` shows the roll to whoever else is on call.

use std::time::Duration;

use http::Method;
use noderoll_core::model::{Event, Node, Stamp};
use noderoll_core::text;
use serde_json::json;

use super::NodeWriter;
use crate::kube::client::Request;

/// Nothing depends on an Event, so it gets one short try.
const LIMIT: Duration = Duration::from_secs(1);

impl NodeWriter<'_> {
    pub async fn post_event(&self, node: &Node, reason: &str, message: &str) {
        if self.dry_run || node.agentless.is_some() {
            return;
        }
        let now = self.api.now();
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
        if let Ok(Err(error)) = tokio::time::timeout(LIMIT, self.api.send_once(&request, 0)).await
            && error.code() == Some(403)
        {
            self.progress.warn(format!("No Events are left on the Node: {error}"));
        }
    }

    /// A call that has changed nothing leaves no Event.
    pub async fn post_event_if_changed(&self, node: &Node, reason: &str, message: &str) {
        if self.progress.has_changed() {
            self.post_event(node, reason, message).await;
        }
    }
}
