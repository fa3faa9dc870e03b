//! Which agents go together under `max_unavailable: auto`: those whose drains do not wait for the same workload.
//!
//! A workload moves its pods in *waves*, each as large as its floor or budget allows. The drains keep to that whatever
//! the batch, so a poor choice of moving pods costs only time. Pods that stay have no such guard: if their nodes do not
//! return, they are all gone at once. So those limit a batch outright.

use std::cmp::Reverse;
use std::collections::HashMap;

/// How many more waves than its slowest node alone a batch may need. So few cost less than another round of restarts,
/// and many could outlast a drain's timeout.
const SPARE_WAVES: u32 = 3;

/// The pods of one workload on a node, or in a batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub moving: u32,
    pub staying: u32,
}

#[derive(Default)]
pub struct Packing {
    /// By workload, how many ready pods it may lack. Workloads under one budget count as one.
    may_lack: Vec<u32>,
    /// By node, each of its workloads.
    shares: HashMap<String, Vec<(usize, Share)>>,
}

impl Packing {
    /// Returns the workload's number.
    pub fn add_workload(&mut self, may_lack: u32) -> usize {
        self.may_lack.push(may_lack.max(1));
        self.may_lack.len() - 1
    }

    pub fn add_pod(&mut self, node: &str, workload: usize, moves: bool) {
        let shares = self.shares.entry(node.into()).or_default();
        let place = shares.iter().position(|(known, _)| *known == workload).unwrap_or_else(|| {
            shares.push((workload, Share::default()));
            shares.len() - 1
        });
        let share = &mut shares[place].1;
        *if moves { &mut share.moving } else { &mut share.staying } += 1;
    }

    /// The places in `waiting` of up to `most` nodes that go next.
    pub fn choose(&self, waiting: &[&str], most: usize) -> Vec<usize> {
        let nodes: Vec<&[(usize, Share)]> =
            waiting.iter().map(|node| self.shares.get(*node).map_or(&[][..], Vec::as_slice)).collect();
        let (urgency, empty) = (self.urgency(&nodes), vec![Share::default(); self.may_lack.len()]);
        let alone: Vec<_> = nodes.iter().map(|node| self.waves_with(&empty, node).unwrap_or_default()).collect();
        let (mut batch, mut left, mut chosen) = (empty, Vec::from_iter(0..nodes.len()), Vec::new());
        let (mut waves, mut slowest_alone) = (0, 0);
        while chosen.len() < most {
            let rank = |place: &usize| {
                let needed = self.waves_with(&batch, nodes[*place])?;
                let slowest = slowest_alone.max(alone[*place]);
                let added = needed.saturating_sub(slowest.max(waves));
                (needed <= slowest + SPARE_WAVES).then_some((added, Reverse(urgency[*place]), *place, needed))
            };
            let Some((_, _, best, needed)) = left.iter().filter_map(rank).min() else { break };
            for (workload, share) in nodes[best] {
                batch[*workload].moving += share.moving;
                batch[*workload].staying += share.staying;
            }
            (waves, slowest_alone) = (waves.max(needed), slowest_alone.max(alone[best]));
            left.retain(|place| *place != best);
            chosen.push(best);
        }
        chosen
    }

    /// For each node, the most waves that one of its workloads still needs on all of them. Such nodes go early, a few in
    /// each batch, or they would all meet in the last.
    fn urgency(&self, nodes: &[&[(usize, Share)]]) -> Vec<u32> {
        let mut pods = vec![0_u32; self.may_lack.len()];
        for (workload, share) in nodes.iter().copied().flatten() {
            pods[*workload] += share.moving + share.staying;
        }
        let waves = |(workload, _): &(usize, Share)| pods[*workload].div_ceil(self.may_lack[*workload]);
        nodes.iter().map(|node| node.iter().map(waves).max().unwrap_or_default()).collect()
    }

    /// The most waves that one of the node's workloads needs if it joins `batch`. None if it may not.
    fn waves_with(&self, batch: &[Share], node: &[(usize, Share)]) -> Option<u32> {
        node.iter().try_fold(0, |most, (workload, own)| {
            let (others, may_lack) = (batch[*workload], self.may_lack[*workload]);
            let (moving, staying) = (others.moving + own.moving, others.staying + own.staying);
            let is_shared = others.moving + others.staying > 0;
            let risks_the_floor = is_shared && staying > 0 && moving + staying > may_lack;
            (!risks_the_floor).then(|| most.max(moving.div_ceil(may_lack)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a node, numbered from 0, and each letter a pod of that workload. A capital stays, and `-` is none.
    /// `w` may lack two pods, and the others one.
    fn batches(nodes: &str, most: usize) -> String {
        let mut packing = Packing::default();
        let workloads: HashMap<_, _> =
            "abw".chars().map(|it| (it, packing.add_workload(1 + u32::from(it == 'w')))).collect();
        let names: Vec<_> = (0..nodes.split(' ').count()).map(|number| number.to_string()).collect();
        for (name, pods) in names.iter().zip(nodes.split(' ')) {
            for pod in pods.chars().filter(char::is_ascii_alphabetic) {
                packing.add_pod(name, workloads[&pod.to_ascii_lowercase()], pod.is_lowercase());
            }
        }
        let (mut waiting, mut batches) = (Vec::from_iter(names.iter().map(String::as_str)), Vec::new());
        while !waiting.is_empty() {
            let batch: Vec<_> = packing.choose(&waiting, most).into_iter().map(|place| waiting[place]).collect();
            waiting.retain(|node| !batch.contains(node));
            batches.push(batch.concat());
        }
        batches.join(" ")
    }

    #[test]
    fn nodes_go_together_that_do_not_wait_for_each_other() {
        for (case, nodes, most, expected) in [
            ("idle nodes keep their order", "- - - - -", 2, "01 23 4"),
            ("two workloads side by side", "a a b b", 2, "02 13"),
            ("a store's members are spread over the batches", "- - - a a a", 2, "30 41 52"),
            ("a floor with room for two", "w w w w - -", 3, "014 235"),
            ("a slow node hides another's waves", "aaa b b b a", 4, "0123 4"),
            ("a few more waves beat another batch", "a a a a a a", 6, "0123 45"),
            ("pods that stay are never at risk together", "A A A", 3, "0 1 2"),
            ("as far as the floor says", "W W W", 3, "01 2"),
            ("nor beside one that is moving", "A a b", 3, "02 1"),
            ("a node that breaks a floor by itself still goes", "AA -", 2, "01"),
        ] {
            assert_eq!(batches(nodes, most), expected, "{case}");
        }
    }
}
