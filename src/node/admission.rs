//! Whether nodes may be taken out, given those that already are.

use std::rc::Rc;
use std::str::FromStr;

use super::{Ledger, Run, Standing};
use crate::cluster::model::{Node, Stamp};
use crate::failure::{Code, Outcome};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
}

impl FromStr for Limit {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let number = text.trim_end_matches('%').trim().trim_end_matches(".0").parse();
        match (number, text.ends_with('%')) {
            (Ok(percent @ 1..=100), true) => Ok(Self::Percent(percent)),
            (Ok(count @ 1..), false) => Ok(Self::Count(count)),
            _ => Err(()),
        }
    }
}

impl Limit {
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
        }
    }
}

pub struct Rules<'a> {
    pub run: &'a Run,
    pub limit: Limit,
    /// Servers that the labels may not show to be such.
    pub servers: &'a [String],
    pub nodes: &'a [Rc<Node>],
    /// Nodes that a rehearsal has walked, and so takes to be back.
    pub rehearsed: &'a [String],
    pub now: Stamp,
}

impl Rules<'_> {
    pub fn is_server(&self, node: &Node) -> bool {
        node.is_server() || self.servers.contains(&node.name)
    }

    /// Refuses another run's live claim on the node.
    pub fn check_claim(&self, ledger: &Ledger, node: &str) -> Outcome<()> {
        match ledger.claims.get(node) {
            Some(claim) if claim.standing(self.run, self.now) == Standing::Live && !self.run.take_over => {
                Err(Code::Unsafe
                    .because(format!("Another run has this node: {}", claim.describe(node, Standing::Live))))
            }
            _ => Ok(()),
        }
    }

    /// The nodes that are claimed or not Ready, but for those in `going`.
    pub fn others_out(&self, ledger: &Ledger, going: &[String]) -> Vec<&Node> {
        let out = self
            .nodes
            .iter()
            .filter(|node| !going.contains(&node.name) && !self.rehearsed.contains(&node.name))
            .filter(|node| ledger.claims.contains_key(&node.name) || !node.is_ready());
        let mut out: Vec<&Node> = out.map(|node| &**node).collect();
        out.sort_by_key(|node| &node.name);
        out
    }

    pub fn admit(&self, ledger: &Ledger, going: &[String]) -> Outcome<()> {
        going.iter().try_for_each(|node| self.check_claim(ledger, node))?;
        let claim = |node: &Node| ledger.claims.get(&node.name);
        let out = self.others_out(ledger, going);
        // Nodes that went out together must be able to come back, whatever this run's limit is.
        if going.iter().all(|node| ledger.claims.contains_key(node)) && out.iter().all(|node| claim(node).is_some()) {
            return Ok(());
        }
        let limit = self.limit.of(self.nodes.len());
        let is_server = |node: &Node| self.is_server(node) || claim(node).is_some_and(|claim| claim.server);
        let server_goes = self.nodes.iter().any(|node| going.contains(&node.name) && is_server(node));
        // Restarting a node that is down takes nothing more out, and two such would otherwise block each other.
        let is_a_cure = self.nodes.iter().all(|node| !going.contains(&node.name) || !node.is_ready());
        let rule = if server_goes && going.len() > 1 {
            "a server always goes alone, never in a batch".into()
        } else if out.iter().any(|node| is_server(node) || (server_goes && claim(node).is_some())) {
            "a server always goes alone".into()
        } else if going.len() + out.iter().filter(|node| !is_a_cure || claim(node).is_some()).count() > limit {
            format!(
                "that would make {} out, and max_unavailable is {limit}",
                text::count(going.len() + out.len(), "node")
            )
        } else {
            return Ok(());
        };
        let reasons = out.iter().take(2).map(|node| match claim(node) {
            Some(claim) => claim.describe(&node.name, claim.standing(self.run, self.now)),
            None => format!(
                "{0} is not Ready ({1}). Repair, roll or delete {0} first.",
                node.name,
                text::clip(&node.why_not_ready(), 200)
            ),
        });
        let more = out
            .get(2..)
            .filter(|rest| !rest.is_empty())
            .map(|rest| format!("Also out: {}.", text::few(rest.iter().map(|node| &node.name), 5)));
        let reasons: Vec<_> = reasons.chain(more).collect();
        Err(Code::Unsafe.because(format!("{} may not go: {rule}. {}", text::few(going, 5), reasons.join(" "))))
    }
}
