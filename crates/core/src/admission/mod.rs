//! May these nodes go now? The rules are tried in order, and the first that objects gives the refusal.

mod quorum;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::str::FromStr;

pub use self::quorum::Quorum;
use crate::claim::{Caller, Standing};
use crate::history::{Ledger, Out, Refusal, WhyOut};
use crate::model::{Down, NodeState};
use crate::order::Order;

type Rule = fn(&Question<'_>) -> Option<Refusal>;

const RULES: [Rule; 5] = [claimed_by_another, server_in_a_batch, rival_at_work, server_not_alone, too_many_out];

/// `max_unavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
    /// A third of the agents. The plan chooses which of them go together.
    Auto,
}

impl FromStr for Limit {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let number = text.trim_end_matches('%').trim().trim_end_matches(".0").parse();
        match (number, text.ends_with('%')) {
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            (Ok(percent @ 1..=100), true) => Ok(Self::Percent(percent)),
            (Ok(count @ 1..), false) => Ok(Self::Count(count)),
            _ => Err(()),
        }
    }
}

/// A call's view of the cluster's nodes, and its limit.
#[derive(Clone, Copy)]
pub struct Admission<'a> {
    pub caller: Caller<'a>,
    pub nodes: &'a [NodeState],
    pub limit: Limit,
    /// In check mode, the nodes whose turns came earlier. A real run would have brought them back.
    pub rehearsed: &'a [String],
}

/// What each rule is given.
struct Question<'a> {
    admission: Admission<'a>,
    ledger: &'a Ledger,
    /// The call's own node first, then the rest of its batch.
    going: &'a [String],
    out: &'a [Out],
    servers: &'a [&'a str],
    /// Whether `out` includes the nodes that are merely down or with a rival, and so may come back by themselves.
    with_down_nodes: bool,
}

impl Admission<'_> {
    pub fn admit(&self, ledger: &Ledger, going: &[String]) -> Result<(), Refusal> {
        let all = self.others_out(ledger, going);
        let by_rolls: Vec<_> = all.iter().filter(|out| !out.why.can_mend()).cloned().collect();
        let known = self.nodes.iter().filter(|node| node.server).map(|node| node.name.as_str());
        // The claim remembers a server that only the claiming run knew to be one.
        let claimed = ledger.claims.iter().filter(|(_, claim)| claim.server).map(|(node, _)| node.as_str());
        let servers = &Vec::from_iter(known.chain(claimed));
        // What waiting cannot cure is looked for first, so that it is refused at once.
        for (out, with_down_nodes) in [(&by_rolls, false), (&all, true)] {
            let question = Question { admission: *self, ledger, going, out, servers, with_down_nodes };
            RULES.iter().find_map(|rule| rule(&question)).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    pub fn allowed_out(&self) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => (self.nodes.len() * percent / 100).max(1),
            Limit::Auto => (self.nodes.iter().filter(|node| !node.server && !node.parked).count() / 3).max(1),
        }
    }

    /// The nodes that a roll or a rival has out or that are down, but for those in `going`. An administrator's cordon is
    /// none of these, and a parked node counts only while a rival is about to take it down.
    pub fn others_out(&self, ledger: &Ledger, going: &[String]) -> Vec<Out> {
        let agentless = ledger.agentless_beyond(self.nodes);
        let left_aside: HashSet<_> = going.iter().chain(self.rehearsed).collect();
        let others = self.nodes.iter().chain(&agentless).filter(|it| !left_aside.contains(&it.name));
        let mut out: Vec<_> = others
            .filter_map(|node| {
                let (rival, down) = (node.rival.clone().map(WhyOut::Rival), node.down.clone().map(WhyOut::Down));
                let why = match ledger.is_parked(node, self.caller) {
                    true => rival.filter(|_| down.is_none())?,
                    false => ledger.why_left_out(node, self.caller).or(rival).or(down)?,
                };
                Some(Out { node: node.name.clone(), why })
            })
            .collect();
        out.order_by(|a, b| a.node.cmp(&b.node));
        out
    }

    pub fn node(&self, name: &str) -> Option<&NodeState> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl Question<'_> {
    fn is_server(&self, name: &str) -> bool {
        self.servers.contains(&name)
    }

    fn server_goes(&self) -> bool {
        self.going.iter().any(|name| self.is_server(name))
    }
}

fn claimed_by_another(question: &Question<'_>) -> Option<Refusal> {
    let (ledger, caller) = (question.ledger, question.admission.caller);
    let (own, mates) = question.going.split_first()?;
    // The other calls of a batch are working on their nodes, as they should.
    let is_foreign = |mate: &&String| ledger.claims.get(*mate).is_some_and(|it| it.standing(caller) == Standing::Live);
    [own].into_iter().chain(mates.iter().filter(is_foreign)).find_map(|node| ledger.may_take(node, caller).err())
}

fn server_in_a_batch(question: &Question<'_>) -> Option<Refusal> {
    (question.going.len() > 1 && question.server_goes())
        .then(|| Refusal::ServerInBatch { going: question.going.into() })
}

fn rival_at_work(question: &Question<'_>) -> Option<Refusal> {
    let mut nodes = question.admission.nodes.iter().filter(|_| question.with_down_nodes);
    let node = nodes.find(|node| node.rival.is_some() && question.going.contains(&node.name))?;
    Some(Refusal::RivalAtWork { node: node.name.clone(), rival: node.rival.clone()? })
}

/// No node goes while a server is out, and no server while a roll or a rival has any node out.
fn server_not_alone(question: &Question<'_>) -> Option<Refusal> {
    let Question { going, out, with_down_nodes, .. } = *question;
    let server_goes = question.server_goes();
    let objects = |out: &Out| question.is_server(&out.node) || (server_goes && !matches!(out.why, WhyOut::Down(_)));
    out.iter().any(objects).then(|| Refusal::ServerNotAlone {
        going: going.into(),
        out: out.into(),
        server: out.iter().map(|out| out.node.clone()).find(|node| question.is_server(node)),
        can_mend: with_down_nodes,
    })
}

fn too_many_out(question: &Question<'_>) -> Option<Refusal> {
    let Question { admission, ledger, going, out, with_down_nodes, .. } = *question;
    let is_not_ready =
        |name: &String| admission.node(name).is_some_and(|it| matches!(it.down, Some(Down::NotReady(_))));
    // Restarting a node that is down takes nothing more out, and two such would otherwise block each other.
    if with_down_nodes && going.iter().all(is_not_ready) {
        return None;
    }
    // Nodes that went out together must be able to come back, even under a smaller limit.
    let admitted_under =
        going.iter().map(|name| ledger.claims.get(name).map(|claim| claim.allowed_out)).min().flatten();
    let any_can_mend = out.iter().any(|out| out.why.can_mend());
    let limit = admission.allowed_out().max(admitted_under.filter(|_| !any_can_mend).unwrap_or(0));
    (going.len() + out.len() > limit).then(|| Refusal::TooManyOut {
        going: going.into(),
        out: out.into(),
        limit,
        can_mend: with_down_nodes,
    })
}
