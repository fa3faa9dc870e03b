//! Placing and lifting cordons, with a roll's marks against autoscalers and its label for load balancers. Every change
//! is a compare-and-swap on the Node.

use http::Method;
use noderoll_core::model::{ApiError, CORDON_MARK, Cordon, Exclusion, Node, PARKED_LABEL, Path, Stamp};
use serde_json::{Map, Value, json};

use super::NodeWriter;
use crate::failure::{Code, Failure, Outcome};
use crate::kube::client::{Request, retry_pause};

/// Whose cordon to lift.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lift {
    Anyones,
    Rolls,
    Tasks,
}

impl Lift {
    fn covers(self, cordon: &Cordon) -> bool {
        matches!((self, cordon), (Self::Anyones, _) | (Self::Rolls, Cordon::Roll { .. }) | (Self::Tasks, Cordon::Task))
    }
}

impl NodeWriter<'_> {
    pub async fn read(&self, name: &str) -> Outcome<Node> {
        let node = self.api.get(Path::nodes().join(name)).await?;
        node.ok_or_else(|| Code::NoSuchNode.because(format!("The Node {name} is gone.")))
    }

    /// Cordons the node unless it is, and says whose the cordon now is. A roll also marks the node against autoscalers,
    /// even under another's cordon.
    ///
    /// `may_write` is asked between the read and the write, and may leave the node as it is. A run that adopts a claim
    /// writes its own name on the Node, so a call that was frozen meanwhile meets a conflict, and asks again.
    pub async fn cordon(
        &self,
        name: &str,
        ours: Cordon,
        may_write: impl AsyncFn() -> Outcome<bool>,
    ) -> Outcome<Option<Cordon>> {
        let mut conflicts = 0;
        loop {
            let node = self.read(name).await?;
            let is_adopted = |found: &Cordon| found.roll_holder().zip(ours.roll_holder()).is_some_and(|(a, b)| a != b);
            let kept = node.cordon.clone().filter(|found| !is_adopted(found));
            let lacks_marks = ours.roll_holder().is_some() && !node.autoscaler_marks.are_complete();
            if let Some(found) = kept.clone().filter(|_| !lacks_marks) {
                // A conflict may be our own patch, sent again after its answer was lost.
                self.progress.changed_if(conflicts > 0 && found == ours);
                return Ok(Some(found));
            }
            if !may_write().await? {
                return Ok(node.cordon);
            }
            let now = kept.unwrap_or_else(|| ours.clone());
            let marks = if lacks_marks { node.autoscaler_marks.to_set() } else { Map::new() };
            match self.swap(&node, true, now.roll_holder(), marks).await? {
                Some(written) if !written.is_cordoned() => return Err(not_applied("cordon", name)),
                Some(_) => return Ok(Some(now)),
                None => pause(&mut conflicts).await,
            }
        }
    }

    /// Takes a roll's name off the cordon, so that the roll leaves it in place.
    pub async fn keep_cordon(&self, name: &str) -> Outcome<()> {
        let mut conflicts = 0;
        while self.swap(&self.read(name).await?, true, None, Map::new()).await?.is_none() {
            pause(&mut conflicts).await;
        }
        Ok(())
    }

    pub async fn set_parked(&self, name: &str, is_parked: bool) -> Outcome<()> {
        let (labels, mut conflicts) = (json!({PARKED_LABEL: is_parked.then_some("true")}), 0);
        loop {
            let node = self.read(name).await?;
            if node.is_parked() == is_parked {
                self.progress.changed_if(conflicts > 0);
                return Ok(());
            }
            match self.patch(&node, Cordon::TASK_MANAGER, json!({"metadata": {"labels": labels}})).await? {
                Some(written) if written.is_parked() != is_parked => return Err(not_applied("label", name)),
                Some(_) => {
                    self.progress.mark_changed();
                    return Ok(());
                }
                None => pause(&mut conflicts).await,
            }
        }
    }

    /// One try at a roll's cordon, for a Node that had none when it was read. False if `cordon` must do it.
    pub async fn cordon_if_unchanged(&self, node: &Node, holder: &str) -> Outcome<bool> {
        let marks = node.autoscaler_marks.to_set();
        Ok(!node.is_cordoned() && self.swap(node, true, Some(holder), marks).await?.is_some_and(|it| it.is_cordoned()))
    }

    /// Takes a cordoned node out of load balancers, unless it has their label. Returns the label if it is there now, and
    /// whether this call set it. `may_write` is as for `cordon`.
    pub async fn exclude(
        &self,
        name: &str,
        may_write: impl AsyncFn() -> Outcome<bool>,
    ) -> Outcome<Option<(Exclusion, bool)>> {
        let mut conflicts = 0;
        loop {
            let node = self.read(name).await?;
            if let Some(found) = node.exclusion {
                let may_be_ours = conflicts > 0 && found.by_roll;
                self.progress.changed_if(may_be_ours);
                return Ok(Some((found, may_be_ours)));
            }
            if !(node.is_cordoned() || self.dry_run) || !may_write().await? {
                return Ok(None);
            }
            // Some load balancers want the value `true`, so the value cannot say whose the label is.
            let (labels, now) = (json!({Exclusion::LABEL: "true"}), Stamp::from(self.api.now()));
            let patch = json!({"metadata": {"labels": labels, "annotations": {Exclusion::MARK: now}}});
            match self.patch(&node, Exclusion::MANAGER, patch).await? {
                Some(written) => {
                    self.progress.changed_if(written.exclusion.is_some());
                    let exclusion = written.exclusion.ok_or_else(|| not_applied("load balancer label", name))?;
                    return Ok(Some((exclusion, true)));
                }
                None => pause(&mut conflicts).await,
            }
        }
    }

    /// Says whether the node stays cordoned. A roll's marks and its label go in the same write, even where the
    /// cordon is another's and stays. `may_write` is as for `cordon`.
    pub async fn uncordon(&self, name: &str, whose: Lift, may_write: impl AsyncFn() -> Outcome<bool>) -> Outcome<bool> {
        let mut conflicts = 0;
        loop {
            let node = self.read(name).await?;
            let stays = node.cordon.as_ref().is_some_and(|cordon| !whose.covers(cordon));
            let has_stale_mark = node.has_cordon_mark && node.roll_holder().is_none();
            let includes = node.has_exclusion_mark && whose != Lift::Tasks;
            let mut marks = if whose == Lift::Tasks { Map::new() } else { node.autoscaler_marks.to_undo() };
            if includes {
                marks.insert(Exclusion::MARK.into(), Value::Null);
            }
            if stays == node.is_cordoned() && !has_stale_mark && marks.is_empty() {
                self.progress.changed_if(conflicts > 0 && !stays);
                return Ok(stays);
            }
            if !may_write().await? {
                return Ok(node.is_cordoned());
            }
            match self.swap(&node, stays, None, marks).await? {
                Some(written) if includes && node.is_excluded_by_roll() && written.exclusion.is_some() => {
                    return Err(not_applied("removal of the load balancer label", name));
                }
                Some(written) if written.is_cordoned() != stays => return Err(not_applied("uncordon", name)),
                Some(_) => return Ok(stays),
                None => pause(&mut conflicts).await,
            }
        }
    }

    /// `marks` are further changes to the annotations. A roll's label for load balancers goes with its mark.
    async fn swap(
        &self,
        node: &Node,
        cordoned: bool,
        holder: Option<&str>,
        mut marks: Map<String, Value>,
    ) -> Outcome<Option<Node>> {
        let removes_label = marks.contains_key(Exclusion::MARK) && node.is_excluded_by_roll();
        marks.insert(CORDON_MARK.into(), holder.into());
        let mut patch = json!({"metadata": {"annotations": Value::Object(marks)}, "spec": {"unschedulable": cordoned}});
        if removes_label {
            patch["metadata"]["labels"] = json!({Exclusion::LABEL: null});
        }
        let manager = if holder.is_some() { Cordon::ROLL_MANAGER } else { Cordon::TASK_MANAGER };
        let written = self.patch(node, manager, patch).await?;
        self.progress.changed_if(written.as_ref().is_some_and(|written| written.is_cordoned() == cordoned));
        Ok(written)
    }

    /// None if the Node has changed since it was read.
    async fn patch(&self, node: &Node, manager: &str, mut patch: Value) -> Outcome<Option<Node>> {
        patch["metadata"]["resourceVersion"] = node.revision.to_string().into();
        let path = Path::nodes().join(&node.name).with("fieldManager", manager).dry_run(self.dry_run);
        let answer = match self.api.send(&Request::write(Method::PATCH, path, patch)).await {
            Err(error) if error.code() == Some(409) => return Ok(None),
            answer => answer?,
        };
        Ok(Some(serde_json::from_slice(&answer).map_err(|error| ApiError::Garbled(error.to_string()))?))
    }
}

fn not_applied(change: &str, name: &str) -> Failure {
    Code::Cluster.because(format!(
        "The API server accepted the {change} of {name}, but did not apply it. Check its admission webhooks."
    ))
}

async fn pause(conflicts: &mut u32) {
    if *conflicts > 0 {
        tokio::time::sleep(retry_pause(*conflicts - 1)).await;
    }
    *conflicts += 1;
}
