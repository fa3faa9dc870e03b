//! What a plan adds for the role: the lines to print, each batch's steps, and the `carry` that each turn begins with.

use std::collections::BTreeMap;

use noderoll_core::claim::Phase;
use noderoll_core::claim::{NeedReason, PassedOver};
use noderoll_core::drain::Consent;
use noderoll_core::gather::Gather;
use noderoll_core::history::{EtcdSnapshot, Ledger};
use noderoll_core::plan::Action;
use noderoll_core::run_progress::{EndedTurn, Member, RunProgress, claim_seconds};
use noderoll_core::steps::{ORDER, ROLLBACK, Route, Step};
use noderoll_core::text;
use serde_json::{Map, Value, json};

use crate::call::Context;
use crate::failure::Outcome;
use crate::options::{Carry, PREFIX, Part, PlanOptions, PlannedHost, TurnCarry};
use crate::report::{Plan, PlanEntry, PlanTable, consent_form};

/// The options by which the ledger tells one job from another.
const JOB_OPTIONS: [&str; 6] = ["roll_id", "resume_within", "tasks", "expect_reboot", "expect_version", "only_if"];

pub struct RolePlan<'a> {
    cx: &'a Context,
    carry: &'a Carry,
    options: &'a PlanOptions,
    plan: &'a Plan,
    ledger: &'a Ledger,
    /// The hosts of this round and the later ones, by node.
    hosts: BTreeMap<&'a str, &'a PlannedHost>,
    entries: BTreeMap<&'a str, &'a PlanEntry>,
    /// The plan's batches, without the nodes that later rounds bring.
    batches: Vec<Vec<String>>,
}

impl<'a> RolePlan<'a> {
    pub fn new(
        cx: &'a Context,
        carry: &'a Carry,
        options: &'a PlanOptions,
        plan: &'a Plan,
        ledger: &'a Ledger,
    ) -> Self {
        let hosts: BTreeMap<_, _> = carry.hosts_of_run().map(|host| (host.node.as_str(), host)).gather();
        let mut batches = plan.batches.clone();
        batches.iter_mut().for_each(|batch| batch.retain(|node| hosts[node.as_str()].part == Part::Now));
        batches.retain(|batch| !batch.is_empty());
        let entries = plan.entries.iter().map(|entry| (entry.name.as_str(), entry)).gather();
        Self { cx, carry, options, plan, ledger, hosts, entries, batches }
    }

    /// `uncovered` are the Nodes that none of the hosts is. It says whether any node may start.
    pub fn describe(&self, uncovered: &[&str]) -> Outcome<bool> {
        let (mut run, mut printed) = (self.progress()?, self.carry.printed.clone());
        let skips_api = self.options.first().skip_api;
        let mut lines = if skips_api { Vec::new() } else { self.table(&run).lines(&mut printed) };
        let is_first_round = self.carry.run.jobs.is_empty();
        if is_first_round && !uncovered.is_empty() {
            let nodes = text::few(uncovered, 10);
            match self.carry.is_whole {
                true => run.shortfalls.push(format!(
                    "No host of the play is the Node {nodes}. Add it to the inventory, park it, or delete it."
                )),
                false => lines.push(format!("Not in this run: {nodes}.")),
            }
        }
        let (schedule, turns) = self.schedule(&mut run)?;
        let (rerun, not_measured) = match (self.cx.check_mode, skips_api) {
            (true, _) => ("", "in check mode"),
            (false, true) => {
                ("With skip_checks: [api], another run restarts every node again.", "with skip_checks: [api]")
            }
            (false, false) => ("Run it again to resume.", ""),
        };
        let starts_a_node = !turns.is_empty();
        let step_of_rollback = |step: &Step| json!({"name": step, "place": step.place()});
        self.cx.report.for_the_role.replace(json!({
            "lines": lines,
            "schedule": schedule,
            "rehearses_together": self.rehearses_together()?,
            "rollback": ROLLBACK.iter().map(step_of_rollback).collect::<Vec<_>>(),
            "snapshot": run.snapshot,
            "next": [Step::Begun],
            "carry": {"run": run, "printed": printed, "turns": turns},
            "actions": self.plan.entries.iter().map(|entry| (&entry.name, json!(entry.action))).collect::<Value>(),
            "nodes_out": self.plan.left_out.iter().map(|out| &out.node).chain(&self.plan.parked).collect::<Vec<_>>(),
            "rerun": rerun,
            "not_measured": not_measured,
        }));
        Ok(starts_a_node)
    }

    /// A rehearsal changes nothing, so none needs to wait for another. But a task file may ignore check mode.
    fn rehearses_together(&self) -> Outcome<bool> {
        let routes = self.carry.jobs.iter().map(|job| job.route()).collect::<Outcome<Vec<_>>>()?;
        Ok(self.cx.check_mode && routes.iter().all(|route| route.tasks.is_empty() && !route.skips_api))
    }

    /// The snapshot that an earlier run took, if this one goes on with what that began.
    fn earlier_snapshot(&self) -> Option<String> {
        let is_of_this_job = |snapshot: &&EtcdSnapshot| self.options.all.iter().any(|job| snapshot.is_of(&job.scope));
        let shows_a_beginning = |entry: &PlanEntry| {
            let is_upgraded =
                self.options.of(&entry.name).wanted.version.as_ref().is_some_and(|it| it.is_met_by(&entry.version));
            is_upgraded || matches!(entry.action, Action::Resume | Action::Skip)
        };
        let snapshot = self.ledger.snapshot.as_ref().filter(is_of_this_job)?;
        self.plan.entries.iter().any(shows_a_beginning).then(|| snapshot.name.clone())
    }

    /// That of the earlier rounds, with this plan added.
    fn progress(&self) -> Outcome<RunProgress> {
        let mut run = self.carry.run.clone();
        let mut places = Vec::new();
        for job in &self.carry.jobs {
            let mut options = job.arguments()?;
            options.retain(|name, _| JOB_OPTIONS.contains(&name.as_str()));
            places.push(run.add_job(options.into()));
            job.deadlines(self.carry.began)?.into_iter().for_each(|deadline| run.end_by(Some(deadline)));
        }
        let member = |node: &String| {
            let (entry, job) = (self.entries[node.as_str()], self.hosts[node.as_str()].job);
            Member {
                node: node.clone(),
                job: places[job],
                server: entry.server,
                resumes: entry.action == Action::Resume,
                lacks_version: entry.reasons.contains(&NeedReason::Version),
                may_wait: (!entry.forecast.waits_for.is_empty()).then(|| self.timeout_of(node)),
            }
        };
        run.batches.extend(self.batches.iter().map(|batch| batch.iter().map(member).collect()));
        let is_later = |node: &&String| self.hosts[node.as_str()].part == Part::Later;
        run.awaited = self.plan.batches.iter().flatten().filter(is_later).map(member).collect();
        // The host of a parked node may never reach the role, and the roll would then stay open.
        let is_in_roll = |entry: &&PlanEntry| entry.action.has_turn() || entry.action == Action::Skip;
        run.has_later_rounds = self.plan.entries.iter().filter(is_in_roll).any(|entry| is_later(&&entry.name));
        run.paused = self.ledger.pause.clone().or(run.paused);
        run.snapshot = run.snapshot.or_else(|| self.earlier_snapshot());
        for entry in self.plan.entries.iter().filter(|entry| !is_later(&&entry.name)) {
            run.shortfalls.extend(self.shortfall_of(entry));
        }
        run.passed_over.extend(self.plan.entries.iter().filter_map(|entry| match entry.action {
            Action::Parked => Some((entry.name.clone(), PassedOver::Parked)),
            Action::Unneeded => Some((entry.name.clone(), PassedOver::Unneeded)),
            _ => None,
        }));
        Ok(run)
    }

    /// Why a node that gets no turn does not run what was asked.
    fn shortfall_of(&self, PlanEntry { name, action, reasons, .. }: &PlanEntry) -> Option<String> {
        let only_if = &self.options.of(name).wanted.only_if;
        match action {
            Action::Skip if reasons.iter().any(|reason| only_if.contains(reason)) => {
                Some(format!("{name} is done, but has a reason in only_if again."))
            }
            Action::Unneeded if reasons.contains(&NeedReason::Version) => {
                Some(format!("{name} does not run expect_version."))
            }
            _ => None,
        }
    }

    fn timeout_of(&self, node: &str) -> f64 {
        self.options.timeouts[self.hosts[node].job].unwrap_or_default().as_secs_f64()
    }

    fn table<'t>(&'t self, run: &'t RunProgress) -> PlanTable<'t> {
        let all = &self.options.all;
        PlanTable {
            plan: self.plan,
            turns: &self.batches,
            shows_version: all.iter().any(|options| options.wanted.version.is_some()),
            shows_reasons: all.iter().any(|options| !options.wanted.only_if.is_empty()),
            consent: self.consent_form(),
            deadline: run
                .deadline
                .as_ref()
                .filter(|end| !end.is_closed && end.at > self.carry.began)
                .map(|end| end.shown.as_str()),
        }
    }

    fn consent_form(&self) -> Vec<String> {
        let mut needed = Vec::new();
        let by_job: Vec<_> =
            self.options.all.iter().map(|it| Plan::consent_for(&self.plan.entries, &it.drain)).collect();
        // A host without a blocker of its own needs the value too if it must be empty, since the pod may move to it.
        for entry in
            self.plan.entries.iter().filter(|it| it.must_be_empty.is_some() || !it.forecast.blockers.is_empty())
        {
            let (host, drain) = (self.hosts[entry.name.as_str()], &self.options.of(&entry.name).drain);
            let lacks = |option: &str| !matches!(drain.consent(option), Consent::Everything);
            let values = by_job[host.job].iter().filter(|(option, _)| lacks(option));
            let values: consent_form::Values =
                values.map(|(option, it)| (format!("{PREFIX}{option}"), it.clone())).gather();
            needed.extend((!values.is_empty()).then_some((host.name.as_str(), values)));
        }
        let (first, jobs) = (&self.carry.jobs[0], &self.carry.jobs);
        let differs = |option: &&str| jobs.iter().any(|job| job.options.get(*option) != first.options.get(*option));
        consent_form::lines(&needed, self.plan.consent.keys().any(differs))
    }

    /// Each batch with its steps, and each node's first `carry`. A batch that is known not to start gets no steps.
    fn schedule(&self, run: &mut RunProgress) -> Outcome<(Vec<Value>, Map<String, Value>)> {
        let (mut schedule, mut proofs, mut turns) = (Vec::new(), Vec::new(), Map::new());
        let is_restarted_server =
            |node: &&String| self.entries[node.as_str()].server && self.entries[node.as_str()].restart_needed;
        let takes_snapshot = self.carry.takes_snapshot && run.snapshot.is_none();
        let snapshot_before = self.batches.iter().flatten().find(is_restarted_server).filter(|_| takes_snapshot);
        for (number, batch) in (self.carry.run.batches.len()..).zip(&self.batches) {
            let mut routes = Vec::new();
            if let Some(deferral) = run.why_deferred(number, self.carry.began) {
                let deferred = EndedTurn { deferral: Some(deferral), ..EndedTurn::default() };
                run.ended.extend(batch.iter().map(|node| (node.clone(), deferred.clone())));
            } else {
                for node in batch {
                    let turn = self.first_carry(node, batch, snapshot_before == Some(node))?;
                    routes.push((self.hosts[node.as_str()].name.as_str(), turn.route.clone()));
                    turns.insert(self.hosts[node.as_str()].name.clone(), json!({"turn": turn}));
                }
            }
            let describe = |steps: &[Step], ends_turns: bool| {
                let (first, all) = run.place_of(&batch[0]);
                let last = if batch.len() > 1 { format!("-{}", first + batch.len() - 1) } else { String::new() };
                json!({
                    "title": format!("{} ({first}{last}/{all})", text::few(batch, 5)),
                    "hosts": batch.iter().map(|node| &self.hosts[node.as_str()].name).collect::<Vec<_>>(),
                    "steps": steps.iter().filter(|_| !routes.is_empty()).map(|step| describe_step(*step, &routes)).collect::<Vec<_>>(),
                    "ends_turns": ends_turns,
                })
            };
            if self.options.first().skip_api {
                // The API may come back only with the last restart, so no node is proved before that.
                let (up_to_the_restart, rest) = ORDER.split_at(ORDER.partition_point(|step| *step < Step::Proved));
                schedule.push(describe(up_to_the_restart, false));
                proofs.push(describe(rest, true));
            } else {
                schedule.push(describe(&ORDER, true));
            }
        }
        Ok(([schedule, proofs].concat(), turns))
    }

    fn first_carry(&self, node: &str, batch: &[String], takes_snapshot: bool) -> Outcome<TurnCarry> {
        let (host, mut options) = (self.hosts[node], self.options.shared.clone());
        let (job, facts) = (&self.carry.jobs[host.job], host.facts.as_ref());
        let route = Route { takes_snapshot, is_in_batch: batch.len() > 1, ..job.route()? };
        options.extend(job.derived_options()?);
        // The first turn begins the run's record, which must count a finished node as due if its config has changed.
        let is_first = self.batches[0] == batch && self.carry.run.batches.is_empty();
        let is_outdated =
            |it: &PlannedHost| it.facts.as_ref().is_some_and(|it| it.reasons.contains(&NeedReason::Config));
        let told = self.hosts.values().filter(|other| other.node == node || (is_first && is_outdated(other)));
        let reasons = told.map(|host| (host.node.as_str(), json!(host.facts.as_ref().map(|facts| &facts.reasons))));
        options.extend([
            ("name".into(), json!(node)),
            ("batch".into(), json!(batch)),
            ("reasons".into(), reasons.collect()),
            ("static_pods".into(), json!({node: facts.map(|facts| &facts.static_pods)})),
        ]);
        if !job.options.contains_key("claim_for") {
            let longest = batch.iter().map(|node| self.timeout_of(node)).fold(0.0, f64::max);
            options.insert("claim_for".into(), json!(claim_seconds(longest, batch.len(), self.carry.forks)));
        }
        if route.skips_api {
            // The plan has judged it, and no call can ask the cluster.
            options.insert("only_if".into(), json!([]));
        }
        let (step, has_command, ended_holders) = (Some(Step::Begun), job.has_command, self.carry.ended_holders.clone());
        let (entry, claim) = (self.entries[node], self.ledger.claims.get(node));
        let before = claim.and_then(|it| it.capabilities.as_ref());
        Ok(TurnCarry {
            node: node.into(),
            route,
            step,
            options,
            has_command,
            ended_holders,
            is_server: entry.server,
            resumes: entry.action == Action::Resume,
            was_in_service: claim.is_some_and(|it| matches!(it.phase, Phase::Restored(..))),
            version_before: before.map_or(&entry.version, |before| &before.kubelet_version).clone(),
            ..TurnCarry::default()
        })
    }
}

fn describe_step(step: Step, routes: &[(&str, Route)]) -> Value {
    json!({
        "name": step,
        "place": step.place(),
        "hosts": routes.iter().filter(|(_, route)| route.may_take(step)).map(|(host, _)| host).collect::<Vec<_>>(),
        "waits_for_batch": routes.len() > 1 && step.waits_for_batch(),
    })
}
