//! How far a run of the role has come, through all rounds of `serial`, and what follows from that: whether the next
//! batch starts, which nodes its calls name, and what the run leaves for the next.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::claim::PassedOver;
use crate::gather::Gather;
use crate::history::Pause;
use crate::text;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RunProgress {
    /// Each distinct set of the options that say what is rolled out.
    pub jobs: Vec<Value>,
    /// The nodes that get a turn, in this round and the earlier ones.
    pub batches: Vec<Vec<Member>>,
    /// Those that later rounds will bring.
    pub awaited: Vec<Member>,
    /// Later rounds bring nodes of the roll, if only such as are done.
    pub has_later_rounds: bool,
    pub passed_over: BTreeMap<String, PassedOver>,
    pub ended: BTreeMap<String, EndedTurn>,
    pub deadline: Option<Deadline>,
    /// The pause that a plan has seen. It holds for the rest of the run, or the nodes would go out of order.
    pub paused: Option<Pause>,
    /// Why some node will not run what was asked even when every turn has passed, as sentences.
    pub shortfalls: Vec<String>,
    /// The etcd snapshot that an earlier run of this roll took.
    pub snapshot: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Member {
    pub node: String,
    /// Its place in `jobs`.
    pub job: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub server: bool,
    /// An earlier run has taken it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumes: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_version: bool,
    /// For how many seconds its turn may wait for work to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_wait: Option<f64>,
}

/// A turn that has ended without a failure.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct EndedTurn {
    /// None if the node was left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferral: Option<Deferral>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<PassedOver>,
    /// The pause that its last call saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<Pause>,
    /// The etcd snapshot that it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

/// Why a node is left for the next run.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Deferral {
    pub why: String,
    /// Work on the node outlasted the timeout. Any other cause defers all later nodes too.
    pub is_for_work: bool,
    /// The user's tasks before the drain have run, and no `rollback_tasks` undo them.
    pub follows_tasks: bool,
}

/// `finish_by`, or the end of `window`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Deadline {
    /// In seconds since 1970, on the controller's clock.
    pub at: f64,
    pub shown: String,
    /// It is a time on the clock, after which not even the first node starts. A duration always allows that one.
    pub is_fixed: bool,
    /// It is a window, and the run began outside it.
    pub is_closed: bool,
    /// When the window opens next, if it is one.
    pub opens: Option<String>,
}

impl Deadline {
    fn with_next_opening(&self, why: &str) -> String {
        self.opens.as_ref().map_or(why.into(), |opens| format!("{why} The window opens next at {opens}."))
    }
}

impl Deferral {
    pub fn for_pause(Pause { by, since, reason }: &Pause) -> Self {
        Self::of_the_rest(format!("Paused by {by} at {since}: {}", text::sentence(&text::clip(reason, 300))))
    }

    fn of_the_rest(why: String) -> Self {
        Self { why, ..Self::default() }
    }
}

impl RunProgress {
    /// Returns its place in `jobs`.
    pub fn add_job(&mut self, job: Value) -> usize {
        self.jobs.iter().position(|known| *known == job).unwrap_or_else(|| {
            self.jobs.push(job);
            self.jobs.len() - 1
        })
    }

    /// The earliest of all hosts and rounds holds, and a closed window before any.
    pub fn end_by(&mut self, deadline: Option<Deadline>) {
        let order = |deadline: &Deadline| (!deadline.is_closed, deadline.at);
        if deadline.as_ref().is_some_and(|new| self.deadline.as_ref().is_none_or(|old| order(new) < order(old))) {
            self.deadline = deadline;
        }
    }

    /// The node, with the number of its batch.
    pub fn find(&self, node: &str) -> Option<(usize, &Member)> {
        let mut batches = self.batches.iter().enumerate();
        batches.find_map(|(number, batch)| Some((number, batch.iter().find(|member| member.node == node)?)))
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.batches.iter().flatten()
    }

    pub fn pause(&self) -> Option<&Pause> {
        self.ended.values().find_map(|turn| turn.paused.as_ref()).or(self.paused.as_ref())
    }

    pub fn snapshot(&self) -> Option<&String> {
        self.snapshot.as_ref().or_else(|| self.ended.values().find_map(|turn| turn.snapshot.as_ref()))
    }

    /// Those that the plans passed over, and those that were parked or in no need when their turn came.
    pub fn all_passed_over(&self) -> BTreeMap<String, PassedOver> {
        let since = self.ended.iter().filter_map(|(node, turn)| Some((node.clone(), turn.passed_over?)));
        self.passed_over.clone().into_iter().chain(since).gather()
    }

    fn deferrals(&self) -> impl Iterator<Item = (&Member, &Deferral)> {
        self.members().filter_map(|member| Some((member, self.ended.get(&member.node)?.deferral.as_ref()?)))
    }

    fn deferral_of_the_rest(&self) -> Option<&Deferral> {
        self.deferrals().map(|(_, deferral)| deferral).find(|deferral| !deferral.is_for_work)
    }

    /// The deferred servers that still lack the version of an upgrade.
    pub fn servers_behind(&self) -> Vec<&str> {
        let behind = self.deferrals().filter(|(member, _)| member.server && member.lacks_version);
        behind.map(|(member, _)| member.node.as_str()).collect()
    }

    /// How long each batch took that has restarted a node.
    fn durations(&self) -> Vec<f64> {
        let seconds = |member: &Member| self.ended.get(&member.node)?.seconds;
        self.batches.iter().filter_map(|batch| batch.iter().filter_map(seconds).reduce(f64::max)).collect()
    }

    /// Why the batch must not start at `now`, in seconds since 1970.
    pub fn why_deferred(&self, number: usize, now: f64) -> Option<Deferral> {
        let (batch, behind) = (&self.batches[number], self.servers_behind());
        if let Some(pause) = self.pause() {
            Some(Deferral::for_pause(pause))
        } else if let Some(window) = self.deadline.as_ref().filter(|deadline| deadline.is_closed) {
            Some(Deferral::of_the_rest(window.with_next_opening("No node may start now.")))
        } else if batch.iter().any(|member| member.resumes) {
            None
        } else if let Some(deferral) = self.deferral_of_the_rest() {
            Some(Deferral::of_the_rest(deferral.why.clone()))
        } else if !behind.is_empty() && !batch[0].server {
            let servers = text::few(behind, 5);
            Some(Deferral::of_the_rest(format!(
                "Agents must not get ahead of {servers}, whose upgrade is still to come."
            )))
        } else {
            self.why_too_late(batch, now).map(Deferral::of_the_rest)
        }
    }

    fn why_too_late(&self, batch: &[Member], now: f64) -> Option<String> {
        let (deadline, longest) = (self.deadline.as_ref()?, self.durations().into_iter().reduce(f64::max));
        if deadline.is_fixed && now >= deadline.at {
            return Some(
                deadline.with_next_opening(&format!("The time to finish by, {}, has passed.", deadline.shown)),
            );
        }
        // Otherwise the first node always starts. One that was given back has had that chance.
        let is_first = longest.is_none() && self.deferrals().next().is_none();
        let wait = batch.iter().filter_map(|member| member.may_wait).reduce(f64::max);
        if is_first || now + wait.unwrap_or(0.0) + longest.unwrap_or(0.0) <= deadline.at {
            return None;
        }
        let mut causes = Vec::from_iter(longest.map(|took| format!("the longest so far took {}", estimate(took))));
        causes.extend(wait.map(|wait| format!("this one may wait {} for work", estimate(wait))));
        let since = if causes.is_empty() { "that has passed".into() } else { causes.join(" and ") };
        let what = if deadline.opens.is_some() { "the window" } else { "finish_by" };
        Some(
            deadline.with_next_opening(&format!(
                "Another turn could end after {what} ({}), since {since}.",
                deadline.shown
            )),
        )
    }

    /// The node's place among all that get a turn, from 1, and how many those are.
    pub fn place_of(&self, node: &str) -> (usize, usize) {
        let before = self.members().take_while(|member| member.node != node).count();
        (before + 1, self.members().count() + self.awaited.len())
    }

    /// As the batch starts, by the mean of the batches so far.
    pub fn time_left(&self, number: usize, now: f64) -> String {
        let durations = self.durations();
        if durations.is_empty() {
            return "time left not known yet".into();
        }
        let turns_left = self.batches.len() - number + self.awaited.len();
        let left = turns_left as f64 * durations.iter().sum::<f64>() / durations.len() as f64;
        let is_too_long = self.deadline.as_ref().is_some_and(|deadline| now + left > deadline.at);
        format!(
            "about {} left{}",
            estimate(left),
            if is_too_long { ", which is more than finish_by allows" } else { "" }
        )
    }

    /// The nodes of the batches before this one.
    pub fn nodes_before(&self, number: usize) -> Vec<String> {
        self.batches[..number].iter().flatten().map(|member| member.node.clone()).collect()
    }

    /// What the calls of a turn in this batch give as `nodes`. The cluster keeps the roll open, and so remembers what is
    /// done, only for those. Each id has a roll of its own.
    pub fn nodes_to_name(&self, number: usize, job: usize) -> Vec<String> {
        let to_come = self.batches[number..].iter().flatten().chain(&self.awaited);
        let unfinished = self.deferrals().map(|(member, _)| member).chain(to_come);
        let of_this_id = unfinished.filter(|member| self.has_same_id(member.job, job));
        of_this_id.map(|member| member.node.clone()).chain(self.passed_over.keys().cloned()).collect()
    }

    fn has_same_id(&self, job: usize, other: usize) -> bool {
        self.jobs[job]["roll_id"] == self.jobs[other]["roll_id"]
    }

    /// Defers the nodes of this round that were not even asked, since an earlier one had ended the run.
    pub fn defer_the_rest(&mut self) {
        let Some(deferral) = self.deferral_of_the_rest().map(|it| Deferral::of_the_rest(it.why.clone())) else {
            return;
        };
        for member in self.batches.iter().flatten() {
            let deferred = || EndedTurn { deferral: Some(deferral.clone()), ..EndedTurn::default() };
            self.ended.entry(member.node.clone()).or_insert_with(deferred);
        }
    }

    pub fn deferred(&self) -> Vec<(&Member, &Deferral)> {
        self.deferrals().collect()
    }

    /// Whether the roll must stay open for a later round of `serial`, which would otherwise take its finished nodes for
    /// new ones. Work defers only its own node, so the run goes on after that.
    pub fn goes_on(&self) -> bool {
        self.has_later_rounds && self.deferral_of_the_rest().is_none()
    }

    /// A job for each id, with the nodes that it leaves for the next run.
    pub fn left_by_id(&self) -> Vec<(usize, Vec<String>)> {
        let left: Vec<_> = self.deferrals().map(|(member, _)| member).chain(&self.awaited).collect();
        let is_first_with_its_id = |job: &usize| !(0..*job).any(|earlier| self.has_same_id(earlier, *job));
        let with_its_nodes = |job: usize| {
            let own: Vec<_> = left.iter().filter(|member| self.has_same_id(member.job, job)).collect();
            (own.first().map_or(job, |member| member.job), own.iter().map(|member| member.node.clone()).collect())
        };
        (0..self.jobs.len()).filter(is_first_with_its_id).map(with_its_nodes).collect()
    }

    /// Whether every node in scope runs what was asked, but for those that are parked.
    pub fn is_complete(&self, check_mode: bool) -> bool {
        let has_passed = |member: &Member| self.ended.get(&member.node).is_some_and(|turn| turn.deferral.is_none());
        let only_rehearsed = check_mode && !self.durations().is_empty();
        let is_over = self.awaited.is_empty() && !self.goes_on();
        self.members().all(has_passed) && is_over && self.shortfalls.is_empty() && !only_rehearsed
    }
}

/// No more exact than an estimate is.
fn estimate(seconds: f64) -> String {
    match (seconds / 60.0).round() as u64 {
        _ if seconds < 90.0 => format!("{}s", (seconds.round() as u64).max(1)),
        minutes @ ..60 => format!("{minutes}m"),
        minutes => format!("{}h {}m", minutes / 60, minutes % 60),
    }
}

/// How long a claim must stay live between two calls. Alone, it rests only during the user's tasks and the restart. In
/// a batch it also rests during another node's `prepared`, which takes up to 2.5 timeouts where it waits for work, and
/// during that node's last check and restart. With fewer forks than nodes, those come one after another.
pub fn claim_seconds(timeout: f64, batch_size: usize, forks: usize) -> f64 {
    let timeouts = if batch_size > 1 { 5 * batch_size.div_ceil(forks.max(1)) } else { 3 };
    (timeouts as f64 * timeout).max(1800.0)
}
