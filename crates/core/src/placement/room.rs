//! What is free on each node: resources and host ports.

use std::rc::Rc;

use crate::model::{HostPort, Node, Scheduling};

/// The first resources, by index.
const WELL_KNOWN: [&str; 3] = ["cpu", "memory", "pods"];
const CPU: usize = 0;
const MEMORY: usize = 1;
const PODS: usize = 2;
/// What the scheduler assumes of a pod without requests when it ranks nodes, though not when it checks them.
const ASSUMED: [(usize, i64); 2] = [(CPU, 100), (MEMORY, 200 << 20)];
/// More than any machine has, and small enough for sums.
const LARGEST: u64 = 1 << 52;

/// A pod's requests, by the resource's index, in the units that the scheduler counts.
pub(super) type Demand = Rc<[(usize, i64)]>;

#[derive(Clone, Default)]
pub(super) struct Room {
    resources: Vec<String>,
    nodes: Vec<NodeRoom>,
}

#[derive(Clone, Default)]
struct NodeRoom {
    /// By the resource's index. It is short where the node lacks the later ones.
    free: Vec<i64>,
    size: [i64; 2],
    /// The shares of its CPU and of its memory that are taken, added up, in millionths.
    load: i64,
    ports: Vec<HostPort>,
}

impl Room {
    pub fn new(nodes: &[Rc<Node>]) -> Self {
        let mut room = Self { resources: WELL_KNOWN.map(String::from).into(), nodes: Vec::new() };
        for node in nodes {
            let mut empty = NodeRoom::default();
            for (name, amount) in &node.allocatable {
                let (resource, amount) = room.counted(name, *amount);
                empty.add(resource, amount);
            }
            empty.size = [empty.free(CPU), empty.free(MEMORY)];
            room.nodes.push(empty);
        }
        room
    }

    /// CPU is counted in thousandths, and all else in whole units.
    fn counted(&mut self, name: &str, thousandths: u64) -> (usize, i64) {
        let resource = self.resources.iter().position(|known| known == name).unwrap_or_else(|| {
            self.resources.push(name.into());
            self.resources.len() - 1
        });
        (resource, if resource == CPU { thousandths } else { thousandths.div_ceil(1000) }.min(LARGEST).cast_signed())
    }

    pub fn demand(&mut self, pod: &Scheduling) -> Demand {
        pod.requests.iter().map(|(name, amount)| self.counted(name, *amount)).chain([(PODS, 1)]).collect()
    }

    /// `pods` is 1 for a pod that comes, and -1 for one that goes.
    pub fn book(&mut self, node: usize, demand: &Demand, ports: &[HostPort], pods: i64) {
        let node = &mut self.nodes[node];
        demand.iter().for_each(|(resource, amount)| node.add(*resource, -pods * amount));
        for (resource, assumed) in ASSUMED {
            let asked = demand.iter().find(|(it, _)| *it == resource).map_or(assumed, |(_, amount)| *amount);
            let size = node.size[resource].max(asked);
            node.load += pods * (i128::from(asked) * 1_000_000 / i128::from(size)) as i64;
        }
        for port in ports {
            if pods > 0 {
                node.ports.push(port.clone());
            } else if let Some(index) = node.ports.iter().position(|taken| taken == port) {
                node.ports.swap_remove(index);
            }
        }
    }

    pub fn load(&self, node: usize) -> i64 {
        self.nodes[node].load
    }

    /// The first entry of `demand` that the node lacks.
    pub fn lack(&self, node: usize, demand: &Demand) -> Option<usize> {
        let node = &self.nodes[node];
        demand.iter().position(|(resource, amount)| *amount > node.free(*resource))
    }

    /// The first of `ports` that is in use on the node.
    pub fn taken_port(&self, node: usize, ports: &[HostPort]) -> Option<usize> {
        ports.iter().position(|port| {
            self.nodes[node].ports.iter().any(|taken| {
                (taken.port, &taken.protocol) == (port.port, &port.protocol)
                    && (taken.address.is_none() || port.address.is_none() || taken.address == port.address)
            })
        })
    }

    pub fn name(&self, resource: usize) -> &str {
        &self.resources[resource]
    }

    pub fn free(&self, node: usize, resource: usize) -> i64 {
        self.nodes[node].free(resource).max(0)
    }
}

impl NodeRoom {
    fn free(&self, resource: usize) -> i64 {
        self.free.get(resource).copied().unwrap_or(0)
    }

    fn add(&mut self, resource: usize, amount: i64) {
        self.free.resize(self.free.len().max(resource + 1), 0);
        self.free[resource] = self.free[resource].saturating_add(amount);
    }
}
