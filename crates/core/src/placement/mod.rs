//! Where can a pod go? A pure model of the scheduler's filters, in which nodes are taken out and pods are moved.
//! docs/reference/pods.md lists the rules, and what the model cannot know.
//!
//! A replacement is known by the pod that it replaces. So after `place(pod)`, `pods_on` lists that same pod on its new
//! node, while `pod.node` still names the node of the snapshot.

mod census;
mod filter;
mod no_place;
mod node_rules;
mod preemption;
mod room;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use self::census::Census;
use self::filter::{ClassRules, Filter, Misfit, Verdicts};
pub use self::no_place::NoPlace;
use self::node_rules::Reach;
pub use self::node_rules::{could_run_on, tolerates_move};
use self::room::{Demand, Room};
use crate::model::{Labels, Namespace, Node, Pod, Scheduling, Volume};
use crate::order::Order;

/// What the rules need beyond nodes and pods. What is missing rules out no node.
#[derive(Default)]
pub struct Inputs {
    pub volumes: Vec<Rc<Volume>>,
    /// None if they are not known.
    pub namespaces: Option<Vec<Rc<Namespace>>>,
    /// The UIDs of the pods whose template sets `nodeName`.
    pub pinned: HashSet<Box<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Service {
    Open,
    /// By someone else. It still takes the pods that tolerate a cordon.
    Cordoned,
    /// About to restart, so no place even for those.
    Out,
    NotReady,
}

#[derive(Clone)]
struct Resident {
    pod: Rc<Pod>,
    class: usize,
    node: Option<usize>,
    /// The node that it is on, or was on last.
    home: Option<usize>,
}

/// Pods with the same namespace, labels and rules.
#[derive(Clone)]
struct Class {
    demand: Demand,
    /// Worked out when the first of them is placed.
    rules: Option<Rc<ClassRules>>,
}

/// How to undo one change.
#[derive(Clone, Copy)]
enum Reversal {
    Move { resident: usize, node: Option<usize>, home: Option<usize> },
    Service { node: usize, service: Service },
}

#[derive(Clone, Default)]
pub struct Placement {
    /// Sorted by name, so that the same cluster gives the same answers.
    nodes: Vec<Rc<Node>>,
    service: Vec<Service>,
    /// The load and index of each node that may take a pod, least allocated first.
    by_load: BTreeSet<(i64, usize)>,
    room: Room,
    census: Census,
    verdicts: Verdicts,
    residents: Vec<Resident>,
    /// Of all the residents. Most pods have this one, and can preempt nobody.
    lowest_priority: i32,
    by_uid: HashMap<Box<str>, usize>,
    by_node: Vec<BTreeSet<usize>>,
    classes: Vec<Class>,
    class_of: HashMap<(Box<str>, Labels, *const Scheduling), usize>,
    /// The residents that found no place, and are Pending.
    waiting: Vec<usize>,
    /// Kept only during `what_if`.
    journal: Option<Vec<Reversal>>,
    /// By the claim's namespace and name.
    volumes: Rc<HashMap<(String, String), Reach>>,
    namespaces: Option<Vec<Rc<Namespace>>>,
    pinned: HashSet<Box<str>>,
}

impl Placement {
    /// Pods that are finished, terminating or without a node take no room. A node with a roll's cordon is out.
    pub fn new(nodes: &[Rc<Node>], pods: &[Rc<Pod>], Inputs { volumes, namespaces, pinned }: Inputs) -> Self {
        let mut nodes = nodes.to_vec();
        nodes.order_by(|a, b| a.name.cmp(&b.name));
        let limited = volumes.iter().filter_map(|volume| {
            let (namespace, claim) = volume.claim()?;
            Some(((namespace.into(), claim.into()), Reach::of(volume)?))
        });
        let mut model = Self {
            service: vec![Service::NotReady; nodes.len()],
            by_node: vec![BTreeSet::new(); nodes.len()],
            room: Room::new(&nodes),
            volumes: Rc::new(limited.collect()),
            nodes,
            namespaces,
            pinned,
            ..Self::default()
        };
        let mut pods: Vec<_> = pods.iter().filter(|pod| !pod.is_finished() && !pod.is_terminating()).collect();
        pods.order_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        model.add_residents(&pods);
        (0..pods.len()).for_each(|resident| model.move_to(resident, model.residents[resident].home));
        for index in 0..model.nodes.len() {
            let node = &model.nodes[index];
            let service = if node.roll_holder().is_some() { Service::Out } else { service_without_roll(node) };
            model.set_service(index, if node.is_ready() { service } else { Service::NotReady });
        }
        model
    }

    /// Cordons the node for its restart. Its pods stay until they are removed.
    pub fn take_out(&mut self, node: &str) {
        if let Some(node) = self.index_of(node) {
            self.set_service(node, Service::Out);
        }
    }

    /// The nodes are Ready again, and uncordoned unless someone else had cordoned them. The pods that found no place
    /// get one more try.
    pub fn put_back(&mut self, nodes: impl IntoIterator<Item = impl AsRef<str>>) {
        for name in nodes {
            if let Some(node) = self.index_of(name.as_ref()) {
                self.set_service(node, service_without_roll(&self.nodes[node]));
            }
        }
        for resident in std::mem::take(&mut self.waiting) {
            if self.residents[resident].node.is_none() {
                let filter = self.filter(resident);
                self.move_to(resident, self.choose(&filter).ok());
            }
        }
    }

    /// The pods that have a node.
    pub fn pods(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.residents.iter().filter(|resident| resident.node.is_some()).map(|resident| &resident.pod)
    }

    /// With those that were placed there.
    pub fn pods_on(&self, node: &str) -> Vec<Rc<Pod>> {
        let residents = self.index_of(node).into_iter().flat_map(|node| &self.by_node[node]);
        residents.map(|resident| self.residents[*resident].pod.clone()).collect()
    }

    /// Where the pod, or its replacement, is now.
    pub fn node_of(&self, pod: &Pod) -> Option<&str> {
        Some(&self.nodes[self.residents[*self.by_uid.get(&pod.uid)?].node?].name)
    }

    /// The pod has stopped.
    pub fn remove(&mut self, pod: &Pod) {
        if let Some(resident) = self.by_uid.get(&pod.uid) {
            self.move_to(*resident, None);
        }
    }

    /// Removes the pod if it is still there, and books its replacement on the least allocated node that can take it.
    /// A pod that the model does not know yet, such as `Pod::next_revision`, comes on top of the others.
    pub fn place(&mut self, pod: &Rc<Pod>) -> Result<Rc<Node>, NoPlace> {
        let is_known = self.by_uid.contains_key(&pod.uid);
        if !is_known {
            self.add_residents(&[pod]);
        }
        let resident = self.by_uid[&pod.uid];
        self.move_to(resident, None);
        let filter = self.filter(resident);
        match self.choose(&filter) {
            Ok(node) => {
                self.move_to(resident, Some(node));
                Ok(self.nodes[node].clone())
            }
            Err(closest) => {
                // One that came on top is given up.
                self.waiting.extend(is_known.then_some(resident));
                let by_rule = closest.is_some_and(|(_, misfit)| !matches!(misfit, Misfit::Resource(_)));
                let tied = by_rule && self.could_return(resident);
                Err(self.no_place(&filter, closest, tied))
            }
        }
    }

    /// As `place`, but a pod with no place keeps the one that it has.
    pub fn try_move(&mut self, pod: &Rc<Pod>) -> Result<Rc<Node>, NoPlace> {
        let known = self.by_uid.get(&pod.uid).map(|resident| (*resident, self.residents[*resident].node));
        let placed = self.place(pod);
        if let (Err(_), Some((resident, node))) = (&placed, known) {
            self.waiting.pop();
            self.move_to(resident, node);
        }
        placed
    }

    /// Whether the node is about to restart, in this batch or in another roll's.
    pub fn is_out(&self, node: &str) -> bool {
        self.index_of(node).is_some_and(|node| self.service[node] == Service::Out)
    }

    /// Undoes all that `trial` does to the model. `what_if(|model| model.place(pod))` asks without booking.
    pub fn what_if<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, waiting) = (self.journal.replace(Vec::new()), self.waiting.clone());
        let answer = trial(self);
        for undo in self.journal.take().unwrap_or_default().into_iter().rev() {
            match undo {
                Reversal::Move { resident, node, home } => {
                    self.move_to(resident, node);
                    self.residents[resident].home = home;
                }
                Reversal::Service { node, service } => self.set_service(node, service),
            }
        }
        (self.journal, self.waiting) = (outer, waiting);
        answer
    }

    /// The least allocated node that fits. Otherwise the one that passes most rules, if any is in service.
    fn choose(&self, filter: &Filter) -> Result<usize, Option<(usize, Misfit)>> {
        let mut closest: Option<(usize, Misfit)> = None;
        for node in self.candidates(filter) {
            let Some(misfit) = self.misfit(filter, node) else { return Ok(node) };
            if closest.is_none_or(|(_, so_far)| misfit > so_far) {
                closest = Some((node, misfit));
            }
        }
        Err(closest)
    }

    fn candidates(&self, filter: &Filter) -> impl Iterator<Item = usize> {
        let nodes = self.by_load.iter().map(|(_, node)| *node);
        nodes.filter(|node| filter.tolerates_cordon || self.service[*node] == Service::Open)
    }

    fn could_return(&mut self, resident: usize) -> bool {
        let Some(home) = self.residents[resident].home else { return false };
        // A spread may count the node only while it is in service.
        let service = std::mem::replace(&mut self.service[home], Service::Open);
        let filter = self.filter(resident);
        self.service[home] = service;
        self.misfit(&filter, home).is_none()
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    /// Without giving them a node.
    fn add_residents(&mut self, pods: &[&Rc<Pod>]) {
        let mut examples = Vec::new();
        for &pod in pods {
            // Pods with equal rules share one value, so its address stands for it.
            let key = (pod.namespace.clone(), pod.labels.clone(), Rc::as_ptr(&pod.scheduling));
            let class = *self.class_of.entry(key).or_insert_with(|| {
                examples.push(pod.clone());
                self.classes.push(Class { demand: self.room.demand(&pod.scheduling), rules: None });
                self.classes.len() - 1
            });
            self.lowest_priority = self.lowest_priority.min(pod.priority);
            self.by_uid.insert(pod.uid.clone(), self.residents.len());
            self.residents.push(Resident { pod: pod.clone(), class, node: None, home: self.index_of(&pod.node) });
        }
        self.census.add_classes(&examples, self.namespaces.as_deref());
    }

    fn move_to(&mut self, resident: usize, to: Option<usize>) {
        let Resident { ref pod, class, node: from, home } = self.residents[resident];
        if from == to {
            return;
        }
        for (node, pods) in from.map(|node| (node, -1)).into_iter().chain(to.map(|node| (node, 1))) {
            let is_listed = self.by_load.remove(&(self.room.load(node), node));
            self.room.book(node, &self.classes[class].demand, &pod.scheduling.host_ports, pods.into());
            self.by_load.extend(is_listed.then(|| (self.room.load(node), node)));
            self.census.count(class, node, pods);
            if pods > 0 {
                self.by_node[node].insert(resident)
            } else {
                self.by_node[node].remove(&resident)
            };
        }
        self.journal.iter_mut().for_each(|journal| journal.push(Reversal::Move { resident, node: from, home }));
        let resident = &mut self.residents[resident];
        (resident.node, resident.home) = (to, to.or(home));
    }

    fn set_service(&mut self, node: usize, new: Service) {
        let service = std::mem::replace(&mut self.service[node], new);
        self.journal.iter_mut().for_each(|journal| journal.push(Reversal::Service { node, service }));
        let entry = (self.room.load(node), node);
        match new {
            Service::Open | Service::Cordoned => self.by_load.insert(entry),
            Service::Out | Service::NotReady => self.by_load.remove(&entry),
        };
    }
}

fn service_without_roll(node: &Node) -> Service {
    if node.is_cordoned() && node.roll_holder().is_none() { Service::Cordoned } else { Service::Open }
}
