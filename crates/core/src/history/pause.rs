//! Stopping between two nodes with nothing wrong: a pause for all runs, and a run that leaves nodes for the next.

use super::records::Pause;
use super::records::{Ending, RunRecord};
use super::{Ledger, Refusal};
use crate::claim::Caller;

impl Ledger {
    /// The same reason again changes nothing.
    pub fn pause(&mut self, pause: Pause) -> &Pause {
        self.pause.take_if(|earlier| earlier.reason != pause.reason);
        self.pause.get_or_insert(pause)
    }

    /// During a pause, only the run that has a node out may still restart it.
    pub(crate) fn may_start(&self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        let is_out = self.claims.get(node).is_some_and(|claim| claim.is_of_run(caller) && claim.is_at_work(caller));
        match &self.pause {
            Some(pause) if !is_out => Err(Refusal::Paused { node: node.into(), pause: pause.clone() }),
            _ => Ok(()),
        }
    }

    /// Ends the caller's run so that the next run of its job goes on from here. Returns the nodes that are left.
    pub fn defer(&mut self, why: &str, caller: Caller<'_>) -> Vec<String> {
        let scope = caller.scope;
        let passed_over: Vec<_> = scope.nodes.iter().filter(|node| self.passes_over(node, caller)).collect();
        let shares_nodes = |run: &RunRecord| run.to_do.iter().any(|node| scope.nodes.contains(node));
        let run = match self.runs.iter().position(|run| run.is_of(caller) && run.ending.is_none() && shares_nodes(run))
        {
            Some(index) => &mut self.runs[index],
            None => self.begin_run("", caller),
        };
        run.to_do.retain(|node| !passed_over.contains(&node));
        run.ending = Some(Ending::Deferred(why.into()));
        let (left, done) = (run.to_do.clone(), run.done.clone());
        let jobs = run.other_jobs.iter().chain([&run.job, &scope.job]).cloned().collect();
        self.runs.retain(|run| !run.to_do.is_empty());
        self.defer_roll(&left, done, jobs, caller);
        left
    }
}
