//! Which pods must not be evicted yet, so that workloads and webhooks stay up. Pure.
//!
//! The pods are judged in turn, and each that may go counts as gone for the next. So the last of a kind are the ones held.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::hold::{Hold, HoldSeverity};
use super::replacement_status::{ReplacementStatus, Stall};
use super::{Containers, DrainOptions, HoldOutcome, KeepAvailable, Leaving, RemovalMethod, Webhook, floor};
use crate::findings::Obstacle;
use crate::gather::Gather;
use crate::health::{OwnerKey, Snapshot};
use crate::model::{Cordon, Node, Pod, Stamp};
use crate::order::Order;

/// The drains of a batch start together. One that has not acted after this long is not running.
const OTHER_DRAIN: Duration = Duration::from_secs(5);

/// The owners whose pods are being drained, here or on another node.
pub type Sizes = BTreeMap<OwnerKey, Size>;

pub struct Size {
    example: Rc<Pod>,
    /// The most live pods that it has had in this drain, in all and on this node.
    most: u32,
    most_here: u32,
}

pub struct Situation<'a> {
    pub node: &'a str,
    pub cluster: &'a Snapshot,
    pub webhooks: &'a [Webhook],
    pub options: &'a DrainOptions,
    pub leaving: &'a BTreeMap<Box<str>, Leaving>,
    pub containers: Containers,
    pub ahead: &'a Ahead,
    pub now: Stamp,
}

struct Judge<'a> {
    it: &'a Situation<'a>,
    sizes: &'a Sizes,
    /// The unfinished pods of each owner in `sizes`.
    pods: BTreeMap<OwnerKey, Vec<&'a Pod>>,
    /// The nodes that noderoll has cordoned, and may be draining at this moment.
    going_nodes: BTreeSet<&'a str>,
    /// The other nodes that are not Ready. Their pods can still say that they are.
    down_nodes: BTreeSet<&'a str>,
    asked: BTreeSet<&'a str>,
    /// The pods that serve any of the webhooks.
    backends: Vec<&'a Rc<Pod>>,
}

/// The holds on the `due` pods that `verdict_on` has not given up, by UID.
pub fn find(
    it: &Situation<'_>,
    sizes: &mut Sizes,
    mut due: Vec<&Leaving>,
    mut verdict_on: impl FnMut(&Pod, &Hold) -> HoldOutcome,
) -> BTreeMap<Box<str>, (Hold, HoldOutcome)> {
    let is_ours = |cordon: &Cordon| *cordon != Cordon::Other;
    let going_nodes = it.cluster.nodes.iter().filter(|node| node.cordon.as_ref().is_some_and(is_ours));
    let going_nodes: BTreeSet<_> = going_nodes.map(|node| node.name.as_str()).chain([it.node]).gather();
    let pods = pods_by_owner(it, &going_nodes, sizes);
    let asked = it.leaving.values().filter(|it| it.in_flight || it.accepted).map(|it| &*it.pod.uid).collect();
    let down_nodes = it.cluster.nodes.iter().filter(|node| !node.is_ready() && node.name != it.node);
    let down_nodes = down_nodes.map(|node| node.name.as_str()).collect();
    let backends = it.webhooks.iter().flat_map(|webhook| webhook.backends(it.cluster)).map(|pod| (&pod.uid, pod));
    let backends = backends.gather::<BTreeMap<_, _>>().into_values().collect();
    let mut judge = Judge { it, sizes, pods, going_nodes, down_nodes, asked, backends };

    // A pod with no place stays away until the node is back, so those that can be replaced go before it.
    due.order_by_key(|leaving| (judge.is_backend(&leaving.pod), leaving.has_no_place, &leaving.pod.name));
    let mut holds = BTreeMap::new();
    for leaving in due {
        let pod = &leaving.pod;
        let webhook_down = it.webhooks.iter().filter_map(|webhook| judge.webhook_down(pod, webhook));
        let last_backend = it.webhooks.iter().filter_map(|webhook| judge.last_backend(leaving, webhook));
        let found =
            judge.floor(leaving).into_iter().chain(last_backend).chain(webhook_down).chain(judge.budget(leaving));
        let mut judged = found.collect::<Vec<_>>().into_iter().map(|hold| (verdict_on(pod, &hold), hold));
        match judged.find(|(verdict, _)| *verdict != HoldOutcome::Evict) {
            Some((verdict, hold)) => drop(holds.insert(pod.uid.clone(), (hold, verdict))),
            None if leaving.removal == RemovalMethod::Evict => drop(judge.asked.insert(&pod.uid)),
            None => {}
        }
    }
    holds
}

fn pods_by_owner<'a>(
    it: &Situation<'a>,
    going_nodes: &BTreeSet<&str>,
    sizes: &mut Sizes,
) -> BTreeMap<OwnerKey, Vec<&'a Pod>> {
    let is_client = |pod: &Pod| it.options.moves(pod) && it.webhooks.iter().any(|webhook| webhook.covers(pod));
    // Without a webhook no pod is a client, and those of a whole batch need not be unpacked.
    let searched = going_nodes.iter().filter(|_| !it.webhooks.is_empty());
    let elsewhere = searched.flat_map(|node| it.cluster.pods_on(node)).filter(|pod| is_client(pod));
    for pod in it.leaving.values().map(|leaving| &leaving.pod).chain(elsewhere).filter(|pod| !pod.is_finished()) {
        sizes.entry(it.cluster.owner_of(pod)).or_insert_with(|| Size { example: pod.clone(), most: 0, most_here: 0 });
    }
    let by_owner = it.cluster.pods_of(&it.cluster.pods, &mut sizes.keys(), &|pod| !pod.is_finished());
    for (owner, size) in sizes.iter_mut() {
        let pods = &by_owner[owner];
        size.most = size.most.max(count_live(pods, |_| true));
        size.most_here = size.most_here.max(count_live(pods, |pod| *pod.node == *it.node));
    }
    by_owner
}

fn count_live(pods: &[&Pod], is_counted: impl Fn(&Pod) -> bool) -> u32 {
    pods.iter().filter(|pod| pod.is_live() && is_counted(pod)).count() as u32
}

impl Judge<'_> {
    fn is_backend(&self, pod: &Pod) -> bool {
        self.it.webhooks.iter().any(|webhook| webhook.is_served_by(pod))
    }

    fn is_going(&self, pod: &Pod) -> bool {
        pod.is_terminating() || self.asked.contains(&*pod.uid)
    }

    fn serves(&self, pod: &Pod) -> bool {
        pod.ready && !self.is_going(pod) && !self.down_nodes.contains(&*pod.node)
    }

    /// On another node that is being drained too.
    fn is_at_risk(&self, pod: &Pod) -> bool {
        *pod.node != *self.it.node && self.going_nodes.contains(&*pod.node)
    }

    fn size(&self, owner: &OwnerKey) -> u32 {
        let wanted = self.it.cluster.workloads.get(owner).map(|workload| workload.wanted());
        wanted.or(self.sizes.get(owner).map(|size| size.most)).unwrap_or(0)
    }

    /// For the others of `pods`, which replace pods like `old`.
    fn replacement(&self, pods: &[&Pod], old: &Pod, owner: Option<&OwnerKey>) -> ReplacementStatus {
        let (leaving, others): (Vec<&Pod>, Vec<_>) = pods.iter().partition(|pod| self.is_going(pod));
        let workload = owner.and_then(|owner| self.it.cluster.workloads.get(owner));
        if let Some(young) = others.iter().find(|pod| pod.ready && !self.is_available(pod, owner)) {
            return ReplacementStatus::coming(format!("{} has not been ready for its minReadySeconds", young.id()));
        }
        let new: Vec<_> = others.into_iter().filter(|pod| !self.serves(pod) && pod.uid != old.uid).collect();
        // An unready pod on this node is leaving too, and its replacement may do better.
        let (here, new): (Vec<&Pod>, Vec<_>) = new.into_iter().partition(|pod| self.it.leaving.contains_key(&pod.uid));
        let leaving =
            [leaving, here.into_iter().filter(|pod| self.it.leaving[&pod.uid].refusal.is_none()).collect()].concat();
        ReplacementStatus::of(&leaving, &new, old, workload.map(|it| &**it), self.it.now)
    }

    fn is_available(&self, pod: &Pod, owner: Option<&OwnerKey>) -> bool {
        let min_ready =
            owner.and_then(|it| self.it.cluster.workloads.get(it)).map_or(Duration::ZERO, |it| it.min_ready());
        pod.ready_changed.is_none_or(|since| self.it.now.since(since) >= min_ready)
    }

    /// Whether another drain, which comes first, is about to take this pod. Drains that know nothing of each other go
    /// by their nodes' names.
    fn is_taken_first(&self, pod: &Pod) -> bool {
        match self.it.ahead {
            Some(ahead) => ahead.contains(&*pod.node),
            None => self.is_at_risk(pod) && *pod.node > *self.it.node,
        }
    }

    /// How many ready pods must be left when this one goes. None if its budget sees to that.
    fn least_ready(&self, leaving: &Leaving, owner: &OwnerKey) -> Option<u32> {
        let (size, workload) = (self.size(owner), self.it.cluster.workloads.get(owner));
        let own_floor = floor(owner, workload.map(|it| &**it), size);
        match &leaving.budgets[..] {
            _ if self.is_kept_by_budget(leaving, owner) => None,
            _ if size == 1 && self.it.options.keep_available == KeepAvailable::Always => Some(1),
            [] => Some(own_floor),
            _ => Some(own_floor.min(1)),
        }
    }

    /// Each drain of a batch counts the pods of the drains ahead of it as gone. So together they never take more than
    /// the workload can spare, however late each sees the others' evictions.
    fn floor(&self, leaving: &Leaving) -> Option<Hold> {
        let (pod, owner) = (&leaving.pod, self.it.cluster.owner_of(&leaving.pod));
        let is_service = pod.is_service_replica(!leaving.budgets.is_empty());
        if leaving.removal != RemovalMethod::Evict || !is_service || !pod.is_serving() {
            return None;
        }
        let (least, pods) = (self.least_ready(leaving, &owner)? as usize, self.pods.get(&owner)?);
        let counts =
            |other: &&&Pod| other.uid != pod.uid && self.serves(other) && self.is_available(other, Some(&owner));
        let (taken_first, left): (Vec<&Pod>, Vec<&Pod>) =
            pods.iter().filter(counts).partition(|it| self.is_taken_first(it));
        if left.len() >= least {
            return None;
        }
        let size = &self.sizes[&owner];
        let (mut replacement, mut severity) = (self.replacement(pods, pod, Some(&owner)), HoldSeverity::Interruption);
        let waits_its_turn = taken_first.first().filter(|_| left.len() + taken_first.len() >= least);
        match (waits_its_turn, replacement.stall) {
            (Some(other), _) if self.it.ahead.is_some() => {
                replacement = ReplacementStatus::coming(waits_for_drain(other))
            }
            (Some(_), None) => severity = HoldSeverity::Nothing,
            (Some(other), Some(_)) => (replacement, severity) = (other_drain(other), HoldSeverity::Nothing),
            // The new pod waits for another node that is out, whose return will mend that.
            (None, Some((Stall::Unplaced, _))) if self.must_wait_for_other_node(pods, size) => replacement.stall = None,
            (None, _) => {}
        }
        let (obstacle, reason) = match least {
            1 => (Obstacle::LastReadyPod, format!("it is the last ready pod of {owner}")),
            _ => (Obstacle::Floor, format!("{owner} must keep {least} of its {} pods ready", self.size(&owner))),
        };
        Some(Hold {
            has_lost_pods: count_live(pods, |_| true) < size.most,
            ends_with_a_ready_pod: left.is_empty(),
            ..Hold::new(obstacle, reason, replacement, severity)
        })
    }

    fn must_wait_for_other_node(&self, pods: &[&Pod], size: &Size) -> bool {
        let none_has_left = count_live(pods, |pod| *pod.node == *self.it.node) == size.most_here;
        let is_in_a_turn =
            |node: &&Rc<Node>| node.name != self.it.node && node.roll_holder().is_some() && !node.is_parked();
        self.it.containers == Containers::MustStop
            && none_has_left
            && self.it.cluster.nodes.iter().any(|node| is_in_a_turn(&node))
    }

    /// For a pod that its budget has refused, while its own workload lacks pods.
    fn budget(&self, leaving: &Leaving) -> Option<Hold> {
        let (pod, owner) = (&leaving.pod, self.it.cluster.owner_of(&leaving.pod));
        let (budget, pods) = (leaving.budgets.first().filter(|_| leaving.held_by_budget())?, self.pods.get(&owner)?);
        let lacks_pods = count_live(pods, |other| other.ready || other.uid == pod.uid) < self.size(&owner);
        let reason = format!("budget {} cannot spare it", budget.id());
        lacks_pods.then(|| {
            Hold::new(
                Obstacle::PodDisruptionBudget,
                reason,
                self.replacement(pods, pod, Some(&owner)),
                HoldSeverity::Budget,
            )
        })
    }

    /// A budget that other workloads' pods cannot fill does this job, and says more when it blocks.
    fn is_kept_by_budget(&self, leaving: &Leaving, owner: &OwnerKey) -> bool {
        // This is asked for each pod at each look, and most under a budget are such twins.
        let controller = leaving.pod.controller.as_ref().map(|it| &it.uid);
        let is_twin = |pod: &Pod| {
            pod.labels == leaving.pod.labels && pod.controller.as_ref().is_some_and(|it| Some(&it.uid) == controller)
        };
        leaving.budgets.iter().any(|budget| {
            let neighbours = self.it.cluster.pods.in_namespace(&budget.metadata.namespace);
            let covered = neighbours.into_iter().filter(|pod| pod.is_serving() && !is_twin(pod) && budget.covers(pod));
            covered.filter(|pod| self.it.cluster.owner_of(pod) != *owner).count()
                < budget.status.desired_healthy as usize
        })
    }

    fn other_backends(&self, pod: &Pod, webhook: &Webhook) -> impl Iterator<Item = &Rc<Pod>> {
        let pods = self.backends.iter().copied();
        pods.filter(move |other| webhook.is_served_by(other) && other.uid != pod.uid && !other.is_finished())
    }

    /// A client's replacement must not be created while its webhook has no ready backend.
    fn webhook_down(&self, pod: &Pod, webhook: &Webhook) -> Option<Hold> {
        if !pod.is_live() || !webhook.covers(pod) || self.other_backends(pod, webhook).any(|it| self.serves(it)) {
            return None;
        }
        let backends: Vec<&Pod> = self.other_backends(pod, webhook).map(|it| &**it).collect();
        let is_own_backend = webhook.is_served_by(pod);
        let was_drained = !is_own_backend && self.sizes.values().any(|size| webhook.is_served_by(&size.example));
        let old_backend = self.sizes.values().map(|size| &*size.example).find(|it| webhook.is_served_by(it));
        let replacement = self.replacement(&backends, old_backend.unwrap_or(pod), None);
        // Waiting does not mend a webhook that has no pod, or whose only hope is this one.
        let is_of_use = if is_own_backend { replacement.stall.is_none() } else { was_drained || !backends.is_empty() };
        let reason = format!("its replacement needs the webhook {}, which has no ready pod", webhook.name);
        let severity =
            if webhook.is_required || was_drained { HoldSeverity::Interruption } else { HoldSeverity::MissedWebhook };
        is_of_use.then(|| Hold {
            ends_with_a_ready_pod: true,
            ..Hold::new(Obstacle::WebhookOrder, reason, replacement, severity)
        })
    }

    /// A webhook's last ready backend stays until its clients' replacements exist.
    fn last_backend(&self, leaving: &Leaving, webhook: &Webhook) -> Option<Hold> {
        let (pod, name) = (&leaving.pod, &webhook.name);
        if leaving.removal != RemovalMethod::Evict || !webhook.is_served_by(pod) {
            return None;
        }
        let staying = || self.other_backends(pod, webhook).filter(|other| !self.is_going(other));
        if !webhook.is_conditional && webhook.is_locked_by(pod, staying()) {
            let reason = webhook.deadlock();
            let replacement = ReplacementStatus::coming("no other pod serves that webhook".into());
            return Some(Hold::new(Obstacle::WebhookDeadlock, reason, replacement, HoldSeverity::Deadlock));
        }
        if !pod.is_serving() || staying().any(|other| self.serves(other) && !self.is_at_risk(other)) {
            return None;
        }
        let (replacement, severity) = self.moving_clients(leaving, webhook)?;
        let reason = format!("it is the last ready pod behind the webhook {name}, whose clients move first");
        Some(Hold::new(Obstacle::WebhookOrder, reason, replacement, severity))
    }

    fn moving_clients(&self, backend: &Leaving, webhook: &Webhook) -> Option<(ReplacementStatus, HoldSeverity)> {
        // A client that is a backend too waits its own turn, or two of them would wait for each other.
        let goes_first =
            |pod: &Pod| webhook.covers(pod) && !pod.is_finished() && (!self.is_backend(pod) || self.is_going(pod));
        let mut here = self.it.leaving.values().filter(|it| it.wave <= backend.wave && it.removal.moves());
        if let Some(client) = here.find(|it| goes_first(&it.pod) && it.pod.uid != backend.pod.uid) {
            return Some((
                ReplacementStatus::coming(format!("{} has not left yet", client.pod.id())),
                HoldSeverity::Interruption,
            ));
        }
        let clients =
            self.sizes.iter().filter(|(_, size)| webhook.covers(&size.example) && !webhook.is_served_by(&size.example));
        let outlooks = clients.filter_map(|(owner, size)| {
            let pods = self.pods.get(owner)?;
            if count_live(pods, |_| true) < self.size(owner) {
                let mut replacement = self.replacement(pods, &size.example, Some(owner));
                // Only a workload's own size shows that pods are still to come: a Job may be done.
                if !self.it.cluster.workloads.contains_key(owner) {
                    return Some((replacement, HoldSeverity::Nothing));
                }
                replacement.state = format!(
                    "{owner} lacks pods, which may be created while the webhook is down, and {}",
                    replacement.state
                );
                return Some((replacement, HoldSeverity::MissedWebhook));
            }
            let waiting = pods.iter().find(|pod| self.is_at_risk(pod) && pod.is_live() && goes_first(pod))?;
            Some((other_drain(waiting), HoldSeverity::Nothing))
        });
        let outlooks: Vec<_> = outlooks.collect();
        let stall = outlooks.iter().map(|(it, _)| it).max_by_key(|it| it.hope())?.stall;
        let telling =
            outlooks.into_iter().max_by_key(|(it, severity)| (*severity != HoldSeverity::Nothing, it.stall == stall));
        telling.map(|(replacement, severity)| (ReplacementStatus { stall, ..replacement }, severity))
    }
}

fn other_drain(pod: &Pod) -> ReplacementStatus {
    ReplacementStatus::stalled(waits_for_drain(pod), Stall::OtherDrain, OTHER_DRAIN)
}

fn waits_for_drain(pod: &Pod) -> String {
    format!("{} is about to be drained from {}", pod.id(), pod.node)
}

/// The nodes whose drains are ahead of this one in using what a workload can spare. None outside a roll, where drains
/// know nothing of each other.
pub type Ahead = Option<BTreeSet<String>>;

#[cfg(test)]
mod tests;
