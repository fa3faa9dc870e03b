//! What each node's turn would do in a plan: the pods that would move, what would block them, and what it would cost.

use std::rc::Rc;

use super::drain_mode::will_drain;
use super::needs::control_plane_pods;
use crate::cluster::model::Node;
use crate::drain::{Batch, Forecast, Preview, RuleInputs};
use crate::failure::Outcome;
use crate::node::find_among;
use crate::options::{DrainMode, RollOptions};
use crate::report::{Drained, PlanEntry};
use crate::roll::plan::{Action, Turn};
use crate::roll::{NextStep, Reason};

pub async fn rehearse_turns(
    mut preview: Preview<'_>,
    options: &RollOptions,
    inputs: &mut RuleInputs<'_>,
    nodes: &[Rc<Node>],
    turns: &[Turn<'_>],
    batches: &[Vec<String>],
) -> Outcome<Vec<PlanEntry>> {
    let cluster = preview.cluster;
    let static_pods = control_plane_pods(cluster.pods.all());
    let entry = |turn: &Turn<'_>| {
        let reasons = options.wanted.reasons_of(find_among(nodes, &turn.node.name)?, static_pods.iter().copied());
        Ok(empty_entry(turn, reasons))
    };
    let mut entries = turns.iter().map(entry).collect::<Outcome<Vec<_>>>()?;
    let mut back = Vec::new();
    let has_node = |going: &&Vec<String>| going.iter().all(|name| cluster.node(name).is_some());
    for going in batches.iter().filter(has_node) {
        let mut resumed = Vec::new();
        preview.model.begin_batch(going);
        for (turn, entry) in turns.iter().zip(&mut entries).filter(|(turn, _)| going.contains(&turn.node.name)) {
            resumed.extend((turn.action == Action::Resume).then(|| entry.name.clone()));
            if turn.next != NextStep::Restart {
                continue;
            }
            let pods = &Vec::from_iter(cluster.pods_on(&entry.name).cloned());
            let node = find_among(&cluster.nodes, &entry.name)?;
            let drained = will_drain(options, node, pods.iter(), &cluster.nodes, Batch { going, back: &back });
            entry.drain = drained == Drained::Yes;
            let rules = if entry.drain { Some(inputs.rules(preview.progress, pods).await?) } else { None };
            entry.forecast = preview.turn(&entry.name, pods, rules.as_ref()).await?;
            if let (Drained::No(reason), DrainMode::Auto) = (drained, options.drain_mode) {
                entry.forecast.warnings.insert(format!("{} will not be drained: {reason}.", entry.name));
            }
        }
        back.extend(resumed);
    }
    Ok(entries)
}

fn empty_entry(turn: &Turn<'_>, reasons: Vec<Reason>) -> PlanEntry {
    let (name, server, version) = (turn.node.name.clone(), turn.node.server, turn.node.version.clone());
    PlanEntry {
        name,
        server,
        action: turn.action,
        restart_needed: turn.next == NextStep::Restart,
        reasons,
        version,
        skew: None,
        drain: false,
        forecast: Forecast::default(),
    }
}
