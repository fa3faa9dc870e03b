//! Counts, for each node, the pods that affinity, anti-affinity and spread look at. Selectors are matched once for
//! each class of like pods, so that a move only changes some counters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::model::{Namespace, Pod, PodTerm, Selector, Spread};

/// How many pods each node has. A node with none is left out.
pub(super) type Counts = BTreeMap<usize, u32>;

/// Which pods a rule is about.
#[derive(Clone, Hash, PartialEq, Eq)]
pub(super) struct PodSet {
    /// None for all.
    namespaces: Option<BTreeSet<String>>,
    /// None selects no pod.
    selector: Option<Selector>,
}

impl PodSet {
    /// None if that depends on the labels of namespaces, and they are not known.
    pub fn of_term(term: &PodTerm, owner: &Pod, known: Option<&[Rc<Namespace>]>) -> Option<Self> {
        let named = term.namespaces.iter().cloned();
        let namespaces = match &term.namespace_selector {
            None if term.namespaces.is_empty() => Some([owner.namespace.to_string()].into()),
            None => Some(named.collect()),
            Some(selector) if selector.is_empty() => None,
            Some(selector) => {
                let selected = known?.iter().filter(|it| selector.matches(&it.metadata.labels));
                Some(named.chain(selected.map(|it| it.metadata.name.clone())).collect())
            }
        };
        Some(Self { namespaces, selector: term.selector.clone() })
    }

    pub fn of_spread(spread: &Spread, owner: &Pod) -> Self {
        Self { namespaces: Some([owner.namespace.to_string()].into()), selector: spread.selector.clone() }
    }

    pub fn contains(&self, pod: &Pod) -> bool {
        self.namespaces.as_ref().is_none_or(|names| names.contains(&*pod.namespace))
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

/// Pods with the same namespace, labels and rules.
#[derive(Clone)]
struct Class {
    example: Rc<Pod>,
    counts: Counts,
    /// The counters that its pods add to.
    counters: Vec<usize>,
    /// For each anti-affinity term that selects its pods: the counter of the pods that have it, and its topology key.
    repelled_by: Vec<(usize, Rc<str>)>,
}

#[derive(Clone, Default)]
pub(super) struct Census {
    classes: Vec<Class>,
    counters: Vec<Counts>,
    /// The counter of the pods that are in all of these sets.
    members: HashMap<Vec<PodSet>, usize>,
    /// The counter of the pods that have this anti-affinity term.
    repellers: HashMap<(PodSet, Rc<str>), usize>,
    /// The classes with each label. It is filled when a selector needs it, and has the first `indexed` classes.
    by_label: HashMap<(String, String), Vec<usize>>,
    indexed: usize,
}

impl Census {
    /// Classes are numbered in the order in which they are added.
    pub fn add_classes(&mut self, examples: &[Rc<Pod>], namespaces: Option<&[Rc<Namespace>]>) {
        let first = self.classes.len();
        for pod in examples {
            let counters = self.members.iter().filter(|(sets, _)| sets.iter().all(|set| set.contains(pod)));
            let repellers = self.repellers.iter().filter(|((set, _), _)| set.contains(pod));
            let mut repelled_by: Vec<_> = repellers.map(|((_, key), counter)| (*counter, key.clone())).collect();
            repelled_by.sort();
            let counters = counters.map(|(_, counter)| *counter).collect();
            self.classes.push(Class { example: pod.clone(), counts: Counts::new(), counters, repelled_by });
        }
        for (class, pod) in (first..).zip(examples) {
            for term in &pod.scheduling.anti_affinity {
                if let Some(set) = PodSet::of_term(term, pod, namespaces) {
                    let counter = self.repeller(set, term.topology_key.as_str().into());
                    self.classes[class].counters.push(counter);
                }
            }
        }
    }

    fn repeller(&mut self, set: PodSet, topology_key: Rc<str>) -> usize {
        let term = (set, topology_key);
        if let Some(counter) = self.repellers.get(&term) {
            return *counter;
        }
        let counter = self.counters.len();
        self.counters.push(Counts::new());
        for class in self.classes_in(std::slice::from_ref(&term.0)) {
            self.classes[class].repelled_by.push((counter, term.1.clone()));
        }
        self.repellers.insert(term, counter);
        counter
    }

    /// The counter of the pods that are in all of `sets`.
    pub fn counter(&mut self, sets: Vec<PodSet>) -> usize {
        if let Some(counter) = self.members.get(&sets) {
            return *counter;
        }
        let (counter, mut counts) = (self.counters.len(), Counts::new());
        for class in self.classes_in(&sets) {
            let class = &mut self.classes[class];
            class.counters.push(counter);
            class.counts.iter().for_each(|(node, count)| *counts.entry(*node).or_default() += count);
        }
        self.counters.push(counts);
        self.members.insert(sets, counter);
        counter
    }

    fn classes_in(&mut self, sets: &[PodSet]) -> Vec<usize> {
        for (index, class) in self.classes.iter().enumerate().skip(self.indexed) {
            for (key, value) in class.example.labels.iter() {
                self.by_label.entry((key.into(), value.into())).or_default().push(index);
            }
        }
        self.indexed = self.classes.len();
        let with_label = |(key, values): (&str, &[String])| -> Vec<&Vec<usize>> {
            values.iter().filter_map(|value| self.by_label.get(&(key.into(), value.clone()))).collect()
        };
        let required = sets.iter().flat_map(|set| &set.selector).flat_map(Selector::required_values);
        let fewest = required.map(with_label).min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let mut classes: Vec<_> = match fewest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.classes.len()).collect(),
        };
        classes.retain(|class| sets.iter().all(|set| set.contains(&self.classes[*class].example)));
        // A selector may list a value twice.
        classes.sort_unstable();
        classes.dedup();
        classes
    }

    /// `pods` is 1 for a pod that comes, and -1 for one that goes.
    pub fn count(&mut self, class: usize, node: usize, pods: i32) {
        let change = |counts: &mut Counts| {
            let count = counts.entry(node).or_default();
            *count = count.saturating_add_signed(pods);
            if *count == 0 {
                counts.remove(&node);
            }
        };
        let class = &mut self.classes[class];
        change(&mut class.counts);
        class.counters.iter().for_each(|counter| change(&mut self.counters[*counter]));
    }

    pub fn counts(&self, counter: usize) -> &Counts {
        &self.counters[counter]
    }

    pub fn repelled_by(&self, class: usize) -> &[(usize, Rc<str>)] {
        &self.classes[class].repelled_by
    }
}
