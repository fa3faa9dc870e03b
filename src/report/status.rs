//! The result of `status`.

use noderoll_core::claim::Caller;
use noderoll_core::history::{LastFailure, Ledger, Out, Pause, RollState, RollStatus};
use noderoll_core::model::NodeState;
use noderoll_core::text;
use serde_json::{Value, json};

use super::plan;

pub struct Status {
    rolls: Vec<RollStatus>,
    pause: Option<Pause>,
    parked: Vec<String>,
    left_out: Vec<Out>,
    last_failure: Option<LastFailure>,
}

impl Status {
    pub fn of(ledger: &Ledger, nodes: &[NodeState], caller: Caller<'_>) -> Self {
        Self {
            rolls: ledger.status(caller),
            pause: ledger.pause.clone(),
            parked: nodes.iter().filter(|node| node.parked).map(|node| node.name.clone()).collect(),
            left_out: ledger.left_out(nodes, caller),
            last_failure: ledger.last_failure.clone(),
        }
    }

    pub(super) fn keys(&self) -> Value {
        json!({
            "rolls": self.rolls,
            "parked": self.parked,
            "claims": self.left_out.iter().map(plan::claim).collect::<Vec<_>>(),
            "last_failure": self.last_failure,
            "lines": self.lines(),
        })
    }

    pub(super) fn summary(&self) -> String {
        let mut parts: Vec<_> = self.rolls.iter().map(headline).collect();
        parts.extend(self.rolls.is_empty().then(|| "No roll is under way.".into()));
        parts.extend(self.pause.as_ref().map(ToString::to_string));
        let idle = text::few(self.idle().map(|out| &out.node), 5);
        parts.extend((!idle.is_empty()).then(|| format!("Still out: {idle}.")));
        parts.extend(self.last_failure.as_ref().map(|failure| format!("{}: see `last_failure`.", origin(failure))));
        parts.join(" ")
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.rolls.is_empty().then(|| "No roll is under way.".to_owned()));
        for roll in &self.rolls {
            lines.push(headline(roll));
            let lists = [("Done", &roll.done), ("To do", &roll.to_do)].into_iter().filter(|(_, it)| !it.is_empty());
            lines.extend(lists.map(|(what, nodes)| format!("{what}: {}.", text::few(nodes, 20))));
            lines.extend(roll.current.iter().map(|it| {
                format!("Now: {}, step {}, since {}: {}", it.node, it.step, it.since, text::sentence(&it.waiting_for))
            }));
            lines.extend(roll.reason.as_ref().map(|why| format!("Why: {}", text::sentence(why))));
        }
        lines.extend(self.pause.as_ref().map(ToString::to_string));
        lines.extend((!self.parked.is_empty()).then(|| format!("Parked: {}.", text::few(&self.parked, 20))));
        let idle = text::few(self.idle().map(|out| &out.node), 20);
        lines.extend((!idle.is_empty()).then(|| format!("Still out, for the next run to finish first: {idle}.")));
        lines.extend(self.last_failure.as_ref().map(|failure| format!("{}: {}", origin(failure), failure.msg)));
        lines
    }

    /// The nodes that are out with no run at work on them.
    fn idle(&self) -> impl Iterator<Item = &Out> {
        let is_current = |node: &String| self.rolls.iter().flat_map(|roll| &roll.current).any(|it| it.node == *node);
        self.left_out.iter().filter(move |out| !is_current(&out.node) && !self.parked.contains(&out.node))
    }
}

fn headline(roll: &RollStatus) -> String {
    let who = roll.holder.as_ref().map_or("An earlier roll".into(), |holder| format!("The roll of {holder}"));
    let id = roll.roll_id.as_ref().map(|id| format!(" for roll_id {id}")).unwrap_or_default();
    let state = match roll.state {
        RollState::Running => "is running",
        RollState::Deferred => "is deferred",
        RollState::Stopped => "has stopped",
    };
    let end = roll.expected_end.map(|end| format!(", expected to end at {end}")).unwrap_or_default();
    let total = text::count(roll.done.len() + roll.to_do.len(), "node");
    format!("{who}{id} {state}: {} of {total} done{end}.", roll.done.len())
}

fn origin(LastFailure { node, holder, at, rc, .. }: &LastFailure) -> String {
    let node = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let code = rc.map(|rc| format!(", code {rc}")).unwrap_or_default();
    format!("The last failure was{node} at {at} ({holder}{code})")
}
