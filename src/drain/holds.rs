//! Which pods must not be evicted yet, so that workloads and webhooks stay up. Pure.
//!
//! The pods are judged in turn, and each that may go counts as gone for the next. So the last of its kind is the one held.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::leaving::{Leaving, Way};
use super::outlook::Outlook;
use super::webhooks::Webhook;
use super::{DrainOptions, KeepAvailable};
use crate::cluster::model::{Cordon, Pod, Stamp};
use crate::health::{OwnerKey, Snapshot};
use crate::progress::Obstacle;

/// The drains of a batch start together. One that has not acted after this long is not running.
const OTHER_DRAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Hold {
    pub obstacle: Obstacle,
    /// Why the pod is held, such as `it is the last ready pod of Deployment shop/web`.
    pub reason: String,
    pub outlook: Outlook,
    pub stake: Stake,
    pub ends_with_a_ready_pod: bool,
}

/// What it costs to give a hold up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stake {
    /// It only leaves the first move to another drain or a controller, so it is given up in silence.
    Nothing,
    /// Pods that do not exist yet may miss a webhook. They may need this very node, so it is given up, with a warning.
    MissedWebhook,
    Interruption,
    /// No pod could be created again, so it is never given up.
    Deadlock,
}

/// The owners whose pods are being drained, here or on another node: one of those pods, and the most that each had.
pub type Sizes = BTreeMap<OwnerKey, (Rc<Pod>, u32)>;

pub struct Situation<'a> {
    pub node: &'a str,
    pub cluster: &'a Snapshot,
    pub webhooks: &'a [Webhook],
    pub options: &'a DrainOptions,
    pub leaving: &'a BTreeMap<Box<str>, Leaving>,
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

/// The holds on the `due` pods, by UID. `is_given_up` says whether a hold on a pod is no longer in force.
pub fn find(
    it: &Situation<'_>,
    sizes: &mut Sizes,
    mut due: Vec<&Leaving>,
    mut is_given_up: impl FnMut(&Pod, &Hold) -> bool,
) -> BTreeMap<Box<str>, Hold> {
    let is_ours = |cordon: &Cordon| *cordon != Cordon::Other;
    let going_nodes = it.cluster.nodes.iter().filter(|node| node.cordon.as_ref().is_some_and(is_ours));
    let going_nodes: BTreeSet<_> = going_nodes.map(|node| node.name.as_str()).chain([it.node]).collect();
    let pods = pods_by_owner(it, &going_nodes, sizes);
    let asked = it.leaving.values().filter(|it| it.in_flight || it.accepted).map(|it| &*it.pod.uid).collect();
    let down_nodes = it.cluster.nodes.iter().filter(|node| !node.is_ready() && node.name != it.node);
    let down_nodes = down_nodes.map(|node| node.name.as_str()).collect();
    let backends = it.webhooks.iter().flat_map(|webhook| webhook.backends(it.cluster)).map(|pod| (&pod.uid, pod));
    let backends = backends.collect::<BTreeMap<_, _>>().into_values().collect();
    let mut judge = Judge { it, sizes, pods, going_nodes, down_nodes, asked, backends };

    due.sort_by_key(|leaving| (judge.is_backend(&leaving.pod), &leaving.pod.name));
    let mut holds = BTreeMap::new();
    for leaving in due {
        let pod = &leaving.pod;
        let webhook_down = it.webhooks.iter().filter_map(|webhook| judge.webhook_down(pod, webhook));
        let last_backend = it.webhooks.iter().filter_map(|webhook| judge.last_backend(leaving, webhook));
        let found: Vec<_> = judge.last_ready(leaving).into_iter().chain(last_backend).chain(webhook_down).collect();
        match found.into_iter().find(|hold| !is_given_up(pod, hold)) {
            Some(hold) => drop(holds.insert(pod.uid.clone(), hold)),
            None if leaving.way == Way::Evict => drop(judge.asked.insert(&pod.uid)),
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
        sizes.entry(it.cluster.owner_of(pod)).or_insert_with(|| (pod.clone(), 0));
    }
    let mut by_owner = it.cluster.group_by_owner(it.cluster.pods.related_to(sizes.keys()));
    for (owner, (_, most)) in sizes.iter_mut() {
        let pods = by_owner.entry(owner.clone()).or_default();
        pods.retain(|pod| !pod.is_finished());
        *most = (*most).max(pods.iter().filter(|pod| pod.is_live()).count() as u32);
    }
    by_owner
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
        wanted.or(self.sizes.get(owner).map(|(_, most)| *most)).unwrap_or(0)
    }

    fn outlook(&self, pods: &[&Pod], owner: Option<&OwnerKey>) -> Outlook {
        let (leaving, others): (Vec<&Pod>, Vec<_>) = pods.iter().partition(|pod| self.is_going(pod));
        let new: Vec<_> = others.into_iter().filter(|pod| !pod.ready && *pod.node != *self.it.node).collect();
        let workload = owner.and_then(|owner| self.it.cluster.workloads.get(owner));
        Outlook::of(&leaving, &new, workload.map(|it| &**it), self.it.now)
    }

    /// Where several drains share a workload's ready pods, the one whose node comes first by name keeps one.
    fn last_ready(&self, leaving: &Leaving) -> Option<Hold> {
        let (pod, owner) = (&leaving.pod, self.it.cluster.owner_of(&leaving.pod));
        let is_kept = self.size(&owner) > 1 || self.it.options.keep_available == KeepAvailable::Always;
        if !(leaving.way == Way::Evict && pod.is_replica() && pod.is_serving() && is_kept) {
            return None;
        }
        let others: Vec<_> = self.pods.get(&owner)?.iter().copied().filter(|other| other.uid != pod.uid).collect();
        let ready: Vec<_> = others.iter().filter(|other| self.serves(other)).collect();
        if ready.iter().any(|other| !self.is_at_risk(other) || *other.node < *self.it.node)
            || self.is_kept_by_budget(leaving, &owner)
        {
            return None;
        }
        let (outlook, stake) = match (self.outlook(&others, Some(&owner)), ready.first()) {
            (outlook, None) => (outlook, Stake::Interruption),
            (outlook, Some(_)) if outlook.limit.is_none() => (outlook, Stake::Nothing),
            (_, Some(other)) => (Outlook::stuck(waits_for_drain(other), OTHER_DRAIN), Stake::Nothing),
        };
        Some(Hold {
            obstacle: Obstacle::LastReadyPod,
            reason: format!("it is the last ready pod of {owner}"),
            outlook,
            stake,
            ends_with_a_ready_pod: true,
        })
    }

    /// A budget that other workloads' pods cannot fill does this job, and says more when it blocks.
    fn is_kept_by_budget(&self, leaving: &Leaving, owner: &OwnerKey) -> bool {
        leaving.budgets.iter().any(|budget| {
            let neighbours = self.it.cluster.pods.in_namespace(&budget.metadata.namespace);
            let covered = neighbours.into_iter().filter(|pod| pod.is_serving() && budget.covers(pod));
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
        let was_drained = !is_own_backend && self.sizes.values().any(|(other, _)| webhook.is_served_by(other));
        let outlook = self.outlook(&backends, None);
        // Waiting does not mend a webhook that has no pod, or whose only hope is this one.
        let is_of_use = if is_own_backend { outlook.limit.is_none() } else { was_drained || !backends.is_empty() };
        is_of_use.then(|| Hold {
            obstacle: Obstacle::WebhookOrder,
            reason: format!("its replacement needs the webhook {}, which has no ready pod", webhook.name),
            outlook,
            stake: Stake::Interruption,
            ends_with_a_ready_pod: true,
        })
    }

    /// A webhook's last ready backend stays until its clients' replacements exist.
    fn last_backend(&self, leaving: &Leaving, webhook: &Webhook) -> Option<Hold> {
        let (pod, name) = (&leaving.pod, &webhook.name);
        if leaving.way != Way::Evict || !webhook.is_served_by(pod) {
            return None;
        }
        let staying = || self.other_backends(pod, webhook).filter(|other| !self.is_going(other));
        if !webhook.is_conditional && webhook.is_locked_by(pod, staying()) {
            let reason = webhook.deadlock();
            let outlook = Outlook::coming("no other pod serves that webhook".into());
            return Some(Hold {
                obstacle: Obstacle::WebhookDeadlock,
                reason,
                outlook,
                stake: Stake::Deadlock,
                ends_with_a_ready_pod: false,
            });
        }
        if !pod.is_serving() || staying().any(|other| self.serves(other) && !self.is_at_risk(other)) {
            return None;
        }
        let (outlook, stake) = self.moving_clients(leaving, webhook)?;
        let reason = format!("it is the last ready pod behind the webhook {name}, whose clients move first");
        Some(Hold { obstacle: Obstacle::WebhookOrder, reason, outlook, stake, ends_with_a_ready_pod: false })
    }

    fn moving_clients(&self, backend: &Leaving, webhook: &Webhook) -> Option<(Outlook, Stake)> {
        // A client that is a backend too waits its own turn, or two of them would wait for each other.
        let goes_first =
            |pod: &Pod| webhook.covers(pod) && !pod.is_finished() && (!self.is_backend(pod) || self.is_going(pod));
        let mut here = self.it.leaving.values().filter(|it| it.wave <= backend.wave && it.way != Way::Finish);
        if let Some(client) = here.find(|it| goes_first(&it.pod) && it.pod.uid != backend.pod.uid) {
            return Some((Outlook::coming(format!("{} has not left yet", client.pod.id())), Stake::Interruption));
        }
        let clients = self.sizes.iter().filter(|(_, (pod, _))| webhook.covers(pod) && !webhook.is_served_by(pod));
        let outlooks = clients.filter_map(|(owner, _)| {
            let pods = self.pods.get(owner)?;
            if (pods.iter().filter(|pod| pod.is_live()).count() as u32) < self.size(owner) {
                let mut outlook = self.outlook(pods, Some(owner));
                // Only a workload's own size shows that pods are still to come: a Job may be done.
                if !self.it.cluster.workloads.contains_key(owner) {
                    return Some((outlook, Stake::Nothing));
                }
                outlook.state = format!(
                    "{owner} lacks pods, which may be created while the webhook is down, and {}",
                    outlook.state
                );
                return Some((outlook, Stake::MissedWebhook));
            }
            let waiting = pods.iter().find(|pod| self.is_at_risk(pod) && pod.is_live() && goes_first(pod))?;
            Some((Outlook::stuck(waits_for_drain(waiting), OTHER_DRAIN), Stake::Nothing))
        });
        let outlooks: Vec<_> = outlooks.collect();
        let limit = outlooks.iter().map(|(it, _)| it.limit).max_by_key(|limit| limit.unwrap_or(Duration::MAX))?;
        let telling = outlooks.into_iter().max_by_key(|(it, stake)| (*stake != Stake::Nothing, it.limit == limit));
        telling.map(|(outlook, stake)| (Outlook { limit, ..outlook }, stake))
    }
}

fn waits_for_drain(pod: &Pod) -> String {
    format!("{} is about to be drained from {}", pod.id(), pod.node)
}
