//! The part of a pod's spec that decides where it can run. Pods of one template share one value.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::pod_wire::{self as wire, NodeTerm, Toleration};
use super::quantity::thousandths;
use super::{Requirement, Selector, Taint};

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Scheduling {
    /// By name, in thousandths. None is zero.
    pub requests: Box<[(String, u64)]>,
    pub nodes: NodeRules,
    pub host_ports: Box<[HostPort]>,
    pub affinity: Box<[PodTerm]>,
    pub anti_affinity: Box<[PodTerm]>,
    /// Only the constraints with DoNotSchedule.
    pub spread: Box<[Spread]>,
    /// The volumes whose claims are made anew for each pod.
    pub ephemeral_volumes: Box<[String]>,
}

/// What a pod requires of a node, whatever else runs there.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct NodeRules {
    pub selector: Selector,
    /// The terms of its required node affinity, of which one must match.
    pub affinity: Box<[NodeTerm]>,
    tolerations: Box<[Toleration]>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct HostPort {
    pub port: i32,
    pub protocol: String,
    /// None for all of the node's addresses.
    pub address: Option<String>,
}

/// A term of required pod affinity or anti-affinity.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct PodTerm {
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Spread {
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub topology_key: String,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honors_affinity: bool,
    pub honors_taints: bool,
}

type PodLabels = BTreeMap<String, String>;

impl Scheduling {
    pub fn take_from(spec: &mut wire::Spec, labels: &PodLabels) -> Self {
        let (requests, host_ports) = (requests(spec), host_ports(spec));
        let affinity = std::mem::take(&mut spec.affinity);
        let terms = |terms: wire::PodAffinity| {
            let required = terms.required_during_scheduling_ignored_during_execution;
            required.into_iter().map(|term| PodTerm::of(term, labels)).collect()
        };
        let node_labels = std::mem::take(&mut spec.node_selector).into_iter();
        let ephemeral = spec.volumes.iter().filter(|volume| volume.source.ephemeral.is_some());
        Self {
            requests,
            host_ports,
            nodes: NodeRules {
                selector: node_labels.map(|(key, value)| Requirement::equals(key, value)).collect(),
                affinity: affinity
                    .node_affinity
                    .required_during_scheduling_ignored_during_execution
                    .node_selector_terms
                    .into(),
                // The default tolerations of a dead node say how long a pod stays, and not where it can be placed.
                tolerations: (spec.tolerations.drain(..))
                    .filter(|it| it.effect != "NoExecute" || !it.key.starts_with("node.kubernetes.io/"))
                    .collect(),
            },
            affinity: terms(affinity.pod_affinity),
            anti_affinity: terms(affinity.pod_anti_affinity),
            spread: (spec.topology_spread_constraints.drain(..))
                .filter(|spread| spread.when_unsatisfiable == "DoNotSchedule")
                .map(|spread| Spread::of(spread, labels))
                .collect(),
            ephemeral_volumes: ephemeral.map(|volume| volume.name.clone()).collect(),
        }
    }

    /// The one copy of this value.
    pub fn shared(self) -> Rc<Self> {
        thread_local!(static KNOWN: RefCell<HashSet<Rc<Scheduling>>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            if let Some(same) = known.get(&self) {
                return same.clone();
            }
            // Before the set grows, forget the values whose pods are all gone.
            if known.len() == known.capacity() {
                known.retain(|value| Rc::strong_count(value) > 1);
                known.reserve(known.len());
            }
            let value = Rc::new(self);
            known.insert(value.clone());
            value
        })
    }

    /// Its selectors of other pods.
    pub fn pod_selectors(&mut self) -> impl Iterator<Item = &mut Selector> {
        let terms = self.affinity.iter_mut().chain(&mut self.anti_affinity).map(|term| &mut term.selector);
        terms.chain(self.spread.iter_mut().map(|spread| &mut spread.selector)).flatten()
    }
}

impl NodeRules {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.operator == "Exists" || toleration.value == taint.value)
        })
    }
}

impl PodTerm {
    fn of(term: wire::PodTerm, labels: &PodLabels) -> Self {
        Self {
            selector: with_label_keys(term.label_selector, labels, &term.match_label_keys, &term.mismatch_label_keys),
            namespaces: term.namespaces,
            namespace_selector: term.namespace_selector.map(Selector::from),
            topology_key: term.topology_key,
        }
    }
}

impl Spread {
    fn of(spread: wire::Spread, labels: &PodLabels) -> Self {
        let selector = with_label_keys(spread.label_selector, labels, &spread.match_label_keys, &[]);
        Self {
            // Unlike affinity, a spread counts no pod for an empty selector.
            selector: selector.filter(|selector| !selector.is_empty()),
            topology_key: spread.topology_key,
            max_skew: spread.max_skew,
            min_domains: spread.min_domains,
            honors_affinity: spread.node_affinity_policy != "Ignore",
            honors_taints: spread.node_taints_policy == "Honor",
        }
    }
}

/// The API server adds these keys to the selector when it makes a pod: not in a template, and for a spread only
/// since Kubernetes 1.34.
fn with_label_keys(
    selector: Option<wire::LabelSelector>,
    labels: &PodLabels,
    same: &[String],
    other: &[String],
) -> Option<Selector> {
    let mut selector = Selector::from(selector?);
    let tests = [(same, Requirement::equals as fn(_, _) -> _), (other, Requirement::differs)];
    for (keys, test) in tests {
        for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
            selector.add_unless_tested(test(key.clone(), value.clone()));
        }
    }
    Some(selector)
}

/// The most that the pod needs at one time, as the scheduler reckons it.
fn requests(spec: &wire::Spec) -> Box<[(String, u64)]> {
    type Sums<'a> = BTreeMap<&'a str, u64>;
    fn add<'a>(sums: &mut Sums<'a>, amounts: &'a BTreeMap<String, wire::Quantity>) {
        for (name, quantity) in amounts {
            let sum = sums.entry(name).or_default();
            *sum = sum.saturating_add(thousandths(&quantity.text));
        }
    }
    fn raise<'a>(peak: &mut Sums<'a>, sums: Sums<'a>) {
        for (name, sum) in sums {
            peak.entry(name).and_modify(|peak| *peak = sum.max(*peak)).or_insert(sum);
        }
    }
    let (mut running, mut peak) = (Sums::new(), Sums::new());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            add(&mut running, &container.resources.requests);
        } else {
            // It runs beside the sidecars that come before it.
            let mut meanwhile = running.clone();
            add(&mut meanwhile, &container.resources.requests);
            raise(&mut peak, meanwhile);
        }
    }
    spec.containers.iter().for_each(|container| add(&mut running, &container.resources.requests));
    raise(&mut running, peak);
    running.extend(spec.resources.requests.iter().map(|(name, whole_pod)| (&**name, thousandths(&whole_pod.text))));
    add(&mut running, &spec.overhead);
    running.into_iter().filter(|(_, amount)| *amount > 0).map(|(name, amount)| (name.into(), amount)).collect()
}

fn host_ports(spec: &wire::Spec) -> Box<[HostPort]> {
    let lasting = spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.is_sidecar()));
    let on_host = |port: &wire::Port| {
        let number = if spec.host_network { port.container_port } else { port.host_port };
        (number > 0).then(|| HostPort {
            port: number,
            protocol: if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() },
            address: Some(port.host_ip.clone()).filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
        })
    };
    lasting.flat_map(|container| &container.ports).filter_map(on_host).collect()
}
