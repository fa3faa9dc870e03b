//! `cordoned`: keeps new pods off a node.

use noderoll_core::model::{Cordon, Node};

use crate::call::Context;
use crate::failure::{Code, Outcome};
use crate::kube::client::Api;
use crate::progress::Step;
use crate::report::Success;

pub async fn cordoned(cx: &Context, name: &str, holder: &str) -> Outcome<Success> {
    let (api, node) = cx.find_node(name).await?;
    cx.progress().begin(Step::Drain);
    cordon(cx, api, &node, holder).await?;
    Ok(Success::Cordoned { was_cordoned: node.is_cordoned() })
}

pub async fn cordon(cx: &Context, api: &Api, node: &Node, holder: &str) -> Outcome<()> {
    cx.progress().waiting(Code::Cluster, format!("cordoning {}", node.name));
    if let Some(Cordon::Roll { .. }) = cx.nodes(api).cordon(&node.name, Cordon::Task, async || Ok(true)).await? {
        cx.progress().warn(format!(
            "The cordon of {} is a roll's, which will lift it. To keep it, use state: released and cordon again.",
            node.name
        ));
    }
    cx.note_cordon(true);
    cx.nodes(api).post_event_if_changed(node, "Cordoned", &format!("Cordoned by {holder}.")).await;
    Ok(())
}
