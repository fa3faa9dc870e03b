//! Cordons, and whose they are. Every change is a compare-and-swap on the Node.

use http::Method;
use serde_json::{Value, json};

use crate::cluster::model::CORDON_MARK;
use crate::cluster::{Api, Path, Request, retry_pause};
use crate::failure::{Code, Outcome};
use crate::report::Call;

/// Who set a cordon. The server records this as the field's manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Roll,
    /// `cordoned` or `drained`.
    Task,
    Other,
}

impl Author {
    fn manager(self) -> &'static str {
        if self == Self::Roll { "noderoll-roll" } else { "noderoll" }
    }
}

/// A Node's cordon as it was read.
pub struct Cordon {
    /// None if the node is not cordoned.
    pub author: Option<Author>,
    marked: bool,
    version: Value,
}

impl Cordon {
    pub async fn read(api: &Api, name: &str) -> Outcome<Self> {
        let node = api.get(Path::nodes().join(name)).await?;
        node.as_ref().map(Self::of).ok_or_else(|| Code::NoSuchNode.because(format!("The Node {name} is gone.")))
    }

    /// The mark alone is not enough: it outlives a `kubectl uncordon`, and a later `kubectl cordon`.
    fn of(node: &Value) -> Self {
        let metadata = &node["metadata"];
        let marked = metadata["annotations"][CORDON_MARK].is_string();
        let mut entries = metadata["managedFields"].as_array().into_iter().flatten();
        let manager = entries
            .find(|entry| entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_object())
            .and_then(|entry| entry["manager"].as_str());
        let author = match manager {
            _ if marked && manager.is_none_or(|manager| manager == Author::Roll.manager()) => Author::Roll,
            Some(manager) if manager == Author::Task.manager() => Author::Task,
            _ => Author::Other,
        };
        Self {
            author: (node["spec"]["unschedulable"] == true).then_some(author),
            marked,
            version: metadata["resourceVersion"].clone(),
        }
    }

    /// None if the Node has changed since it was read.
    async fn swap(
        &self,
        call: &Call,
        api: &Api,
        name: &str,
        author: Author,
        cordoned: bool,
        mark: Option<&str>,
    ) -> Outcome<Option<Self>> {
        let patch = json!({
            "metadata": {"resourceVersion": self.version, "annotations": {CORDON_MARK: mark}},
            "spec": {"unschedulable": cordoned},
        });
        let path = Path::nodes().join(name).with("fieldManager", author.manager()).dry_run(call.check_mode);
        match api.send(&Request::write(Method::PATCH, path, patch)).await {
            Ok(node) => Ok(Some(Self::of(&serde_json::from_slice(&node).unwrap_or_default()))),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// Cordons the node unless it is, and says whose the cordon now is. A roll gives its `holder`.
pub async fn place(call: &Call, api: &Api, name: &str, holder: Option<&str>) -> Outcome<Author> {
    let author = if holder.is_some() { Author::Roll } else { Author::Task };
    let mut conflicts = 0;
    loop {
        let found = Cordon::read(api, name).await?;
        if let Some(existing) = found.author {
            // A conflict may be our own patch, sent again after its answer was lost.
            call.report().changed |= conflicts > 0 && existing == author;
            return Ok(existing);
        }
        match found.swap(call, api, name, author, true, holder).await? {
            Some(written) if written.author.is_none() => {
                return Err(Code::Cluster.because(format!(
                    "The API server accepted the cordon of {name}, but did not apply it. Check its admission webhooks."
                )));
            }
            Some(_) => {
                call.mark_changed();
                return Ok(author);
            }
            None => pause(&mut conflicts).await,
        }
    }
}

async fn pause(conflicts: &mut u32) {
    if *conflicts > 0 {
        tokio::time::sleep(retry_pause(*conflicts - 1)).await;
    }
    *conflicts += 1;
}

/// Lifts the cordon if it is `whose`, or with None, anyone's. Says whether the node stays cordoned.
pub async fn lift(call: &Call, api: &Api, name: &str, whose: Option<Author>) -> Outcome<bool> {
    let mut conflicts = 0;
    loop {
        let found = Cordon::read(api, name).await?;
        let stays = found.author.is_some() && whose.is_some() && found.author != whose;
        let stale_mark = found.marked && found.author != Some(Author::Roll);
        if stays == found.author.is_some() && !stale_mark {
            call.report().changed |= conflicts > 0 && !stays;
            return Ok(stays);
        }
        if let Some(written) = found.swap(call, api, name, Author::Task, stays, None).await? {
            call.mark_changed();
            if written.author.is_some() != stays {
                return Err(Code::Cluster.because(format!("The API server accepted the uncordon of {name}, but did not apply it. Check its admission webhooks.")));
            }
            return Ok(stays);
        }
        pause(&mut conflicts).await;
    }
}
