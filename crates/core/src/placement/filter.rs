//! All the rules for one pod, against the model as it stands: the scheduler's filters.

use std::collections::HashMap;
use std::rc::Rc;

use super::census::PodSet;
use super::node_rules::{NodeFit, Reach};
use super::room::Demand;
use super::topology::{Kind, Limit, Topology};
use super::{Placement, Service};
use crate::model::{Node, NodeRules, Pod};

/// The rule that keeps a pod off a node, in the order in which they are tried. A number is an index into the
/// filter's volumes, its limits, the pod's ports, or its demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Misfit {
    NodeName,
    Selector,
    NodeAffinity,
    Volume(usize),
    Taint,
    Limit(usize),
    HostPort(usize),
    Resource(usize),
}

pub(super) struct Filter {
    pub pod: Rc<Pod>,
    pub demand: Demand,
    /// Each claim that limits the pod, and whether each node can use it.
    pub volumes: Vec<(String, Rc<[bool]>)>,
    pub limits: Vec<Limit>,
    pub tolerates_cordon: bool,
    is_pinned: bool,
    fits: Rc<[NodeFit]>,
}

/// What is worked out once for a class of pods.
pub(super) struct ClassRules {
    fits: Rc<[NodeFit]>,
    tolerates_cordon: bool,
    /// One pod must match all the terms.
    affinity: Option<Selected>,
    /// The counter for each term. None where its pods are not known.
    anti_affinity: Vec<Option<usize>>,
    /// With each, the nodes that it includes while they are in service.
    spread: Vec<(Selected, Rc<[bool]>)>,
}

#[derive(Clone, Copy)]
struct Selected {
    counter: usize,
    includes_itself: bool,
}

/// Verdicts on all nodes, which many pods share.
#[derive(Clone, Default)]
pub(super) struct Verdicts {
    fits: HashMap<NodeRules, Rc<[NodeFit]>>,
    reach: HashMap<Reach, Rc<[bool]>>,
    topologies: HashMap<String, Rc<Topology>>,
}

impl Verdicts {
    fn topology(&mut self, key: &str, nodes: &[Rc<Node>]) -> Rc<Topology> {
        self.topologies.entry(key.into()).or_insert_with(|| Topology::new(key, nodes).into()).clone()
    }
}

impl Placement {
    pub(super) fn filter(&mut self, resident: usize) -> Filter {
        let (pod, class) = (self.residents[resident].pod.clone(), self.residents[resident].class);
        let rules = self.classes[class].rules.clone().unwrap_or_else(|| self.class_rules(&pod).into());
        self.classes[class].rules = Some(rules.clone());
        Filter {
            demand: self.classes[class].demand.clone(),
            volumes: pod.lasting_claims().filter_map(|claim| Some((claim.clone(), self.reach(&pod, claim)?))).collect(),
            limits: self.limits(&pod, class, &rules),
            tolerates_cordon: rules.tolerates_cordon,
            is_pinned: self.pinned.contains(&pod.uid),
            fits: rules.fits.clone(),
            pod,
        }
    }

    fn reach(&mut self, pod: &Pod, claim: &str) -> Option<Rc<[bool]>> {
        let reach = self.volumes.get(&(pod.namespace.to_string(), claim.into()))?;
        let judge = || self.nodes.iter().map(|node| reach.includes(node)).collect();
        Some(self.verdicts.reach.entry(reach.clone()).or_insert_with(judge).clone())
    }

    fn class_rules(&mut self, pod: &Pod) -> ClassRules {
        let (wants, namespaces) = (&pod.scheduling, self.namespaces.as_deref());
        let judge = || self.nodes.iter().map(|node| NodeFit::of(&wants.nodes, node)).collect();
        let fits: Rc<[_]> = self.verdicts.fits.entry(wants.nodes.clone()).or_insert_with(judge).clone();
        let mut select = |sets: Vec<PodSet>| Selected {
            includes_itself: sets.iter().all(|set| set.contains(pod)),
            counter: self.census.counter(sets),
        };
        let set_of = |term| PodSet::of_term(term, pod, namespaces);
        let near: Option<Vec<_>> = wants.affinity.iter().map(set_of).collect();
        let spread_over: Vec<_> =
            wants.spread.iter().map(|it| self.verdicts.topology(&it.topology_key, &self.nodes)).collect();
        let spread = wants.spread.iter().map(|rule| {
            let includes = |(node, fit): (usize, &NodeFit)| {
                spread_over.iter().all(|topology| topology.has(node))
                    && (!rule.honors_affinity || (fit.selector && fit.affinity))
                    && (!rule.honors_taints || fit.taints)
            };
            (select(vec![PodSet::of_spread(rule, pod)]), fits.iter().enumerate().map(includes).collect())
        });
        ClassRules {
            spread: spread.collect(),
            anti_affinity: wants.anti_affinity.iter().map(|term| Some(select(vec![set_of(term)?]).counter)).collect(),
            affinity: near.filter(|sets| !sets.is_empty()).map(select),
            tolerates_cordon: pod.tolerates_cordon(),
            fits,
        }
    }

    fn limits(&mut self, pod: &Pod, class: usize, rules: &ClassRules) -> Vec<Limit> {
        let (wants, census, mut limits) = (&pod.scheduling, &self.census, Vec::new());
        let mut topology = |key: &str| self.verdicts.topology(key, &self.nodes);
        if let Some(near) = rules.affinity {
            let pods = census.counts(near.counter);
            let topologies: Vec<_> = wants.affinity.iter().map(|term| topology(&term.topology_key)).collect();
            let is_first = near.includes_itself && !topologies.iter().any(|topology| topology.has_any(pods));
            limits.extend(topologies.into_iter().map(|topology| Limit::near(topology, pods, is_first)));
        }
        for (term, counter) in wants.anti_affinity.iter().zip(&rules.anti_affinity) {
            let away =
                |counter| Limit::away_from(Kind::AntiAffinity, topology(&term.topology_key), census.counts(counter));
            limits.extend(counter.map(away));
        }
        for (counter, key) in census.repelled_by(class) {
            limits.push(Limit::away_from(Kind::Repelled, topology(key), census.counts(*counter)));
        }
        for (rule, (selected, included)) in wants.spread.iter().zip(&rules.spread) {
            // A node that is cordoned or not Ready has a taint for that.
            let untainted = rule.honors_taints.then(|| {
                let tolerates = |service| match service {
                    Service::Open => true,
                    Service::Cordoned | Service::Out => rules.tolerates_cordon,
                    Service::NotReady => false,
                };
                included.iter().zip(&self.service).map(|(is, service)| *is && tolerates(*service)).collect::<Vec<_>>()
            });
            let (pods, included) = (census.counts(selected.counter), untainted.as_deref().unwrap_or(included));
            limits.push(Limit::spread(topology(&rule.topology_key), rule, pods, selected.includes_itself, included));
        }
        limits
    }

    /// The first rule that keeps the pod off the node, if it were in service.
    pub(super) fn misfit(&self, filter: &Filter, node: usize) -> Option<Misfit> {
        let fit = filter.fits[node];
        // Such a pod bypasses the scheduler.
        if filter.is_pinned {
            return (self.nodes[node].name != *filter.pod.node).then_some(Misfit::NodeName);
        }
        (!fit.selector)
            .then_some(Misfit::Selector)
            .or((!fit.affinity).then_some(Misfit::NodeAffinity))
            .or_else(|| filter.volumes.iter().position(|(_, reach)| !reach[node]).map(Misfit::Volume))
            .or((!fit.taints).then_some(Misfit::Taint))
            .or_else(|| filter.limits.iter().position(|limit| !limit.allows(node)).map(Misfit::Limit))
            .or_else(|| self.room.taken_port(node, &filter.pod.scheduling.host_ports).map(Misfit::HostPort))
            .or_else(|| self.room.lack(node, &filter.demand).map(Misfit::Resource))
    }
}
