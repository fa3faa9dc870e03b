//! The options of a plan, which the role may give differently for each host.

use noderoll_core::gather::Gather;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::carry::{Carry, PlannedHost};
use super::{RollOptions, State, read_roll};
use crate::failure::{Outcome, invalid};
use crate::kube::health::Gate;

pub struct PlanOptions {
    /// One for each of the role's jobs, or else the call's own.
    pub all: Vec<RollOptions>,
    pub timeouts: Vec<Option<Duration>>,
    /// By node, its place in `all`. Any other node has the first.
    pub job_of: BTreeMap<String, usize>,
    /// The gates of all of them.
    pub gates: Vec<Gate>,
    /// What the plan has worked out for every call of the run.
    pub shared: Map<String, Value>,
}

impl PlanOptions {
    pub(super) fn of_one_call(options: RollOptions) -> Self {
        let gates = options.health.gates.clone();
        Self { all: vec![options], gates, timeouts: Vec::new(), job_of: BTreeMap::new(), shared: Map::new() }
    }

    /// Each job's options are laid over those that the call was `given`.
    pub(super) fn of_the_role(given: &Map<String, Value>, carry: &Carry, check_mode: bool) -> Outcome<Self> {
        if carry.hosts.iter().any(|host| host.job >= carry.jobs.len()) {
            return Err(invalid("carry has a host without a job."));
        }
        let shared = shared_options(given, &carry.hosts);
        // A node that an earlier round has deferred keeps the roll open, and so tells which nodes are done.
        let deferred = carry.run.deferred().into_iter().map(|(member, _)| &member.node);
        let nodes: Vec<_> = deferred.chain(carry.hosts_of_run().map(|host| &host.node)).collect();
        let (mut all, mut timeouts, mut gates) = (Vec::new(), Vec::new(), Vec::new());
        for (number, job) in carry.jobs.iter().enumerate() {
            let own_hosts = carry.hosts_of_run().filter(|host| host.job == number);
            let reasons = own_hosts.filter_map(|host| Some((&host.node, json!(host.facts.as_ref()?.reasons))));
            let mut arguments = given.clone();
            arguments.extend(job.arguments()?.into_iter().chain(shared.clone()));
            arguments.extend([("nodes".into(), json!(nodes)), ("reasons".into(), reasons.collect())]);
            let (mut options, timeout) = read_roll(arguments, State::Planned, carry, check_mode)?;
            if check_mode {
                options.rehearsed = carry.run.nodes_before(carry.run.batches.len());
            }
            // The agents are deferred anyway, and the first round has checked all versions.
            options.skip_version |= !carry.run.servers_behind().is_empty();
            if carry.jobs[..number].iter().all(|earlier| earlier.options.get("gates") != job.options.get("gates")) {
                gates.extend(options.health.gates.iter().cloned());
            }
            all.push(options);
            timeouts.push(timeout);
        }
        let job_of = carry.hosts_of_run().map(|host| (host.node.clone(), host.job)).gather();
        Ok(Self { all, gates, timeouts, job_of, shared })
    }

    /// For what is the same in all of them.
    pub fn first(&self) -> &RollOptions {
        &self.all[0]
    }

    /// For what must be read if one of them needs it.
    pub fn any_that(&self, needs: impl Fn(&RollOptions) -> bool) -> &RollOptions {
        self.all.iter().find(|job| needs(job)).unwrap_or(self.first())
    }

    pub fn of(&self, node: &str) -> &RollOptions {
        &self.all[self.job_of.get(node).copied().unwrap_or(0)]
    }
}

fn shared_options(given: &Map<String, Value>, hosts: &[PlannedHost]) -> Map<String, Value> {
    let facts = || hosts.iter().filter_map(|host| Some((&host.node, host.facts.as_ref()?)));
    let servers = facts().filter(|(_, facts)| facts.server).map(|(node, _)| json!(node));
    let agentless = facts().filter(|(_, it)| it.agentless.is_object()).map(|(node, it)| (node, it.agentless.clone()));
    let mut shared =
        Map::from_iter([("servers".into(), servers.collect()), ("agentless_servers".into(), agentless.collect())]);
    for option in ["max_unavailable", "topology_key"] {
        shared.extend(given.get(option).map(|value| (option.into(), value.clone())));
    }
    shared
}
