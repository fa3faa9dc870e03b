//! What a plan can tell from the role's hosts alone, and what it warns the role of.

use std::collections::BTreeMap;

use noderoll_core::claim::{NeedReason, Standing};
use noderoll_core::health::Snapshot;
use noderoll_core::history::{Refusal, WhyOut};
use noderoll_core::plan::Action;
use noderoll_core::text;

use crate::call::Context;
use crate::failure::{Code, Outcome, invalid};
use crate::options::{Carry, PREFIX, Part, PlanOptions, PlannedHost, UPDATES_NEED_PATCH};
use crate::report::{Plan, PlanEntry, grouped};

fn is_server(host: &PlannedHost) -> bool {
    host.facts.as_ref().is_some_and(|facts| facts.server)
}

pub fn check(carry: &Carry, options: &PlanOptions) -> Outcome<()> {
    if options.all.iter().any(|job| job.skip_api != options.first().skip_api) {
        return Err(invalid(format!(
            "Whether {PREFIX}skip_checks has api must be the same for all hosts of one roll."
        )));
    }
    let mut seen = BTreeMap::new();
    for host in carry.hosts_of_run() {
        let asks_for_updates =
            host.facts.is_some() && options.of(&host.node).wanted.only_if.contains(&NeedReason::Updates);
        if asks_for_updates && !host.surveyed.contains_key(&NeedReason::Updates) {
            return Err(invalid(UPDATES_NEED_PATCH));
        }
        if let Some(other) = seen.insert(host.node.as_str(), host.name.as_str()) {
            return Err(invalid(format!(
                "{other} and {} are both the node {}. Remove one of them.",
                host.name, host.node
            )));
        }
    }
    check_order_of_rounds(&carry.hosts)
}

/// Within a round the plan puts the servers first, but the rounds of `serial` follow the inventory.
fn check_order_of_rounds(hosts: &[PlannedHost]) -> Outcome<()> {
    let mut first_agent = None;
    for host in hosts.iter().filter(|host| host.facts.is_some() && host.part != Part::None) {
        match first_agent {
            Some(agent) if is_server(host) && host.part != Part::Now => {
                return Err(invalid(format!(
                    "With serial, the agent {agent} would go before the server {}. Remove serial, since the role takes the nodes in turn by itself, or list the servers first.",
                    host.name
                )));
            }
            None if !is_server(host) => first_agent = Some(&host.name),
            _ => {}
        }
    }
    Ok(())
}

/// In a downgrade the plan puts the servers last, which the rounds of `serial` cannot follow.
pub fn check_order_of_downgrade(carry: &Carry, plan: &Plan) -> Outcome<()> {
    let mut from_first_agent = plan.entries.iter().filter(|it| it.action == Action::Roll).skip_while(|it| it.server);
    if from_first_agent.any(|entry| entry.server) && carry.hosts.iter().any(|host| host.part == Part::Later) {
        return Err(invalid(
            "In a downgrade the agents go first, which the rounds of serial do not allow. Remove serial.",
        ));
    }
    Ok(())
}

/// A role cannot give Ansible more forks.
pub fn warn_of_few_forks(cx: &Context, carry: &Carry, plan: &Plan) {
    let is_now = |node: &&String| carry.hosts.iter().any(|host| host.part == Part::Now && host.node == **node);
    let large = plan.batches.iter().filter(|batch| batch.len() > carry.forks);
    let largest = large.map(|batch| batch.iter().filter(is_now).count()).max().unwrap_or_default();
    if largest > carry.forks {
        let (forks, times) = (carry.forks, largest.div_ceil(carry.forks.max(1)));
        cx.progress().warn(format!(
            "With {forks} forks, the drains, tasks and commands of a batch of {largest} nodes take up to {times} times as long as they need to. Run with --forks {largest}."
        ));
    }
}

/// Refuses a kubeconfig whose Nodes have the hosts' names, but are other machines.
pub fn check_machines(carry: &Carry, cluster: &Snapshot) -> Result<(), Refusal> {
    let mismatch = |host: &PlannedHost| {
        let mismatch = host.facts.as_ref()?.machine.mismatch(cluster.node(&host.node)?)?;
        Some(Refusal::OtherMachine { node: host.node.clone(), mismatch })
    };
    carry.hosts_of_run().find_map(mismatch).map_or(Ok(()), Err)
}

/// Refuses a roll that would restart a node which might not return. Each is judged again just before its restart.
pub fn require_fit(carry: &Carry, plan: &Plan) -> Outcome<()> {
    let has_tasks_first =
        |host: &PlannedHost| carry.jobs[host.job].route().is_ok_and(|it| it.has_tasks_before_restart());
    let is_judged_now = |host: &&PlannedHost| {
        let entry = plan.entries.iter().find(|entry| entry.name == host.node && entry.restart_needed);
        // The play's own tasks may yet mend a later round's host, and a task file what it broke in the last run.
        let may_be_mended = |entry: &PlanEntry| entry.action == Action::Resume && has_tasks_first(host);
        host.part == Part::Now && entry.is_some_and(|entry| !may_be_mended(entry))
    };
    let obstacles = |host: &PlannedHost| host.facts.as_ref().map(|facts| facts.obstacles.join(" ")).unwrap_or_default();
    let unfit = carry.hosts.iter().filter(|host| !obstacles(host).is_empty()).filter(is_judged_now);
    let unfit: Vec<_> = unfit.map(|host| (&host.node, obstacles(host))).collect();
    let causes = grouped(&unfit, |(_, why)| why).into_iter().map(|(why, hosts)| {
        format!("{} might not return from a restart. {why}", text::few(hosts.iter().map(|(node, _)| node), 5))
    });
    match causes.collect::<Vec<_>>().join(" ") {
        causes if causes.is_empty() => Ok(()),
        causes => Err(Code::Unsafe.because(format!("{causes} {PREFIX}skip_checks: [host] overrides."))),
    }
}

/// For `skip_checks: [api]`: every node that has a reason, one at a time and servers first.
pub fn plan_without_api(carry: &Carry, options: &PlanOptions) -> Plan {
    let entry = |host: &PlannedHost| {
        let only_if = &options.of(&host.node).wanted.only_if;
        let action = match &host.facts {
            None => Action::Parked,
            Some(facts) if only_if.is_empty() || facts.reasons.iter().any(|it| only_if.contains(it)) => Action::Roll,
            Some(_) => Action::Unneeded,
        };
        let (name, server) = (host.node.clone(), is_server(host));
        PlanEntry { name, server, action, restart_needed: action.has_turn(), ..PlanEntry::default() }
    };
    let (servers, agents): (Vec<_>, Vec<_>) = carry.hosts_of_run().partition(|host| is_server(host));
    let entries: Vec<_> = servers.into_iter().chain(agents).map(entry).collect();
    let batches = entries.iter().filter(|entry| entry.restart_needed).map(|entry| vec![entry.name.clone()]).collect();
    Plan { entries, batches, ..Plan::default() }
}

/// Of the nodes that are out, and that this run will not simply resume.
pub fn warn_of_claims(cx: &Context, carry: &Carry, plan: &Plan) {
    let has_turn = |host: &PlannedHost| plan.entries.iter().any(|it| it.name == host.node && it.action.has_turn());
    let starts_others = carry.hosts.iter().any(|host| host.part == Part::Now && has_turn(host));
    let is_later = |node: &str| carry.hosts.iter().any(|host| host.part == Part::Later && host.node == node);
    for out in &plan.left_out {
        let node = &out.node;
        if plan.entries.iter().all(|entry| entry.name != *node) {
            cx.progress().warn(format!("{out} This run does not include {node}."));
        } else if plan.parked.contains(node) {
            cx.progress().warn(format!("{node} is parked, and stays as a roll left it until the label is removed."));
        } else if matches!(&out.why, WhyOut::Claimed(claim) if claim.standing == Standing::Live) {
            cx.progress().warn(out.to_string());
        } else if starts_others && is_later(node) {
            cx.progress().warn(format!("{node} is out, and serial brings it only after other nodes. Remove serial."));
        }
    }
}

/// The plan reorders agents by zone, and the rounds of `serial` cannot follow it.
pub fn warn_of_split_zones(cx: &Context, carry: &Carry, plan: &Plan) {
    // A node that waits for work has another place in the plan too, which says nothing about zones.
    let counts = |it: &&PlanEntry| it.action == Action::Roll && !it.server && it.forecast.waits_for.is_empty();
    let planned: Vec<_> = plan.entries.iter().filter(counts).map(|entry| &entry.name).collect();
    let in_the_play = carry.hosts_of_run().filter(|host| planned.contains(&&host.node));
    if in_the_play.zip(&planned).any(|(host, wanted)| host.part == Part::Later && host.node != **wanted) {
        cx.progress().warn("The rounds of serial follow the inventory, so a zone may not be finished before the next starts. Each batch still stays within one zone. Remove serial, or list the hosts zone by zone.");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::HostFacts;

    #[test]
    fn serial_may_not_bring_a_server_after_an_agent() {
        let hosts = |kinds: &str, part| {
            let facts = |kind| Some(HostFacts { server: kind == 'S', ..HostFacts::default() });
            kinds
                .chars()
                .map(|kind| PlannedHost { part, facts: facts(kind), ..PlannedHost::default() })
                .collect::<Vec<_>>()
        };
        for (now, later, is_refused) in [("AS", "", false), ("S", "SA", false), ("A", "S", true), ("S", "AS", true)] {
            let all: Vec<_> = hosts(now, Part::Now).into_iter().chain(hosts(later, Part::Later)).collect();
            assert_eq!(check_order_of_rounds(&all).is_err(), is_refused, "{now} {later}");
        }
    }
}
