//! The words for each refusal, and for each node that is out: who, what, since when, and the way out.

use super::skew::SkewProblem;
use super::{Out, Pause, QuorumRisk, Refusal, Skew, WhyOut};
use crate::claim::{ClaimSummary, PendingStep, Standing};
use crate::model::{Down, Mismatch, PARKED_LABEL, Rival, Version};
use crate::text;

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&match self {
            Self::Claimed { node, claim } if claim.standing == Standing::Busy => format!(
                "Another call with this holder is working on this node: {}. Let it finish, or stop it with state: halted.",
                claimed_by(node, claim)
            ),
            Self::Claimed { node, claim } => format!("Another run has this node: {}", describe_claim(node, claim)),
            Self::JustRolled { node } => format!("Another call has just rolled {node}, so this one leaves it alone."),
            Self::Owed { node, owed, failure } => unpaid(node, owed, failure.as_deref()),
            Self::ServerInBatch { going } => may_not_go(going, "a server always goes alone, never in a batch", &[]),
            Self::ServerNotAlone { going, out, server, .. } => {
                let may_be_away = server.as_deref().filter(|_| !self.waits_for_rival_elsewhere());
                may_not_go(going, "a server always goes alone", out) + &may_be_away.map(about_agents).unwrap_or_default()
            }
            Self::Paused { node, pause } => format!("{node} may not go. {pause} state: resumed ends the pause."),
            Self::Version(skew) => skew.to_string(),
            Self::TooManyOut { going, out, limit, .. } => {
                let total = text::count(going.len() + out.len(), "node");
                may_not_go(going, &format!("that would make {total} out, and max_unavailable is {limit}"), out)
            }
            Self::RivalAtWork { node, rival } => format!("{node} may not go. {}", rival.at_work_on(node)),
            Self::NoRoom { going, node } => format!(
                "{} may not go together: no node outside the batch can take the pods of {node}. Use a smaller batch, or accept the outage with drain: false.",
                text::few(going, 5)
            ),
            Self::Quorum { node, risks } => quorum(node, risks),
            Self::OtherMachine { node, mismatch: Mismatch { what, of_host, of_node } } => format!(
                "The Node {node} is not this host: its {what} is {}, and the host's is {}. Their boot IDs differ too, so the kubeconfig or its context is for another cluster. If the host was reinstalled, start its kubelet first.",
                text::clip(of_node, 60),
                text::clip(of_host, 60)
            ),
            Self::OtherRollId { node, holder } => {
                format!("The claim on {node}, by {holder}, is not for that roll_id. Leave roll_id out to release it.")
            }
            Self::Released { node } => format!("This run's claim on {node} was released by someone else, so it stops."),
            Self::TakenOver { node, claim } => format!("This run's claim was taken over: {}.", claimed_by(node, claim)),
            Self::Halted { node, reason } => {
                format!("This run's claim on {node} was halted, so it stops: {}", text::sentence(reason))
            }
            Self::WrongPhase { node, phase, needed } => {
                format!("The claim on {node} is in the phase {phase}. Run state: {needed} first.")
            }
            Self::AlreadyConfirmed { node } => format!(
                "A restart of {node} is already confirmed, and may be under way. Go on with state: restored, or start again after state: halted."
            ),
            Self::NotCordoned { node } => {
                format!("Someone lifted the cordon of {node}, so it is cordoned and drained again first.")
            }
        })
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Rolls are paused, by {} since {}: {}", self.by, self.since, text::sentence(&self.reason))
    }
}

impl std::fmt::Display for Skew {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { node, expected, problem } = self;
        let problem = match problem {
            SkewProblem::Downgrade { from } => format!("{node} runs {from}, so {expected} would be a downgrade."),
            SkewProblem::NeedsEtcdRestore { from } => {
                return write!(
                    out,
                    "The server {node} runs {from}, so {expected} would be a downgrade. {}",
                    how_to_restore_etcd(expected, None)
                );
            }
            SkewProblem::SkipsMinor { from } => format!(
                "{node} runs {from}, so {expected} would skip a minor version. Go to {}.{} first.",
                from.major,
                from.minor.saturating_add(1)
            ),
            SkewProblem::AheadOf { server, runs } => format!(
                "At {expected}, the agent {node} would be ahead of the server {server}, which runs {runs}. Upgrade the servers first."
            ),
        };
        write!(out, "{problem} To override, set skip_checks: [version].")
    }
}

/// The only way for a server to go back to the minor version of `version`.
pub fn how_to_restore_etcd(version: &Version, snapshot: Option<&str>) -> String {
    let snapshot = snapshot.map_or("a snapshot from before the upgrade".into(), |name| format!("the snapshot {name}"));
    format!(
        "A server cannot go back a minor version unless etcd is restored from {snapshot}. To do that, stop every server and its containers, and install {version} on each. Start the one that has the snapshot with --cluster-reset --cluster-reset-restore-path=FILE, and then as usual. On the others, delete server/db in the data folder, and start them."
    )
}

fn about_agents(server: &str) -> String {
    format!(
        " If {server} will be away for long, the agents can be rolled without it: give it the label {PARKED_LABEL}, and limit the roll to the agents."
    )
}

fn may_not_go(going: &[String], rule: &str, out: &[Out]) -> String {
    let mut words = format!("{} may not go: {rule}.", text::few(going, 5));
    for out in out.iter().take(2) {
        words += &format!(" {out}");
    }
    if out.len() > 2 {
        words += &format!(" Also out: {}.", text::few(out[2..].iter().map(|out| &out.node), 5));
    }
    words
}

impl std::fmt::Display for Out {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let node = &self.node;
        out.write_str(&match &self.why {
            WhyOut::Claimed(claim) => describe_claim(node, claim),
            WhyOut::Cordoned { holder } => format!(
                "{node} was left cordoned by a roll of {}, and no claim for it can be found. Roll {node} first, or clear it with state: released.",
                text::clip(holder, 253)
            ),
            WhyOut::Rival(rival) => rival.at_work_on(node),
            WhyOut::Down(down) => format!("{node} {down}. Repair, roll or delete {node} first, or give it the label {PARKED_LABEL}."),
        })
    }
}

impl Rival {
    pub fn at_work_on(&self, node: &str) -> String {
        let Self { tool, evidence } = self;
        format!("{tool} is working on {node}, as shown by {evidence}. Let it finish, or remove that if it is stale.")
    }
}

/// The words that follow the node's name.
impl std::fmt::Display for Down {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotReady(why) => write!(out, "is not Ready ({})", text::clip(why, 200)),
            Self::Silent => out.write_str("says Ready, but its kubelet has stopped renewing its Lease"),
            Self::AwaitingRenewal => {
                out.write_str("has a Lease whose time is not the API server's, and has not been seen to renew it")
            }
        }
    }
}

fn claimed_by(node: &str, ClaimSummary { holder, roll_id, since, phase, .. }: &ClaimSummary) -> String {
    let rolling = roll_id.as_ref().map(|id| format!(" for roll_id {id}")).unwrap_or_default();
    format!("{node} is claimed by {holder}{rolling} since {since} ({phase})")
}

fn describe_claim(node: &str, claim: &ClaimSummary) -> String {
    let held = claimed_by(node, claim);
    let owes =
        if claim.owed.is_empty() { String::new() } else { format!(" It still needs {}.", owed_items(&claim.owed)) };
    match (claim.standing, &claim.failure) {
        (Standing::Live, _) => format!(
            "{held}. Let that run finish. If it is dead, its claim expires at {}; take_over: true adopts it now, and state: released without a holder clears it.",
            claim.expires
        ),
        (_, Some(failure)) => format!(
            "{held}, and its roll failed: {}{owes} Roll {node} first, or clear it with state: released.",
            text::sentence(&text::clip(failure, 200))
        ),
        _ => format!("{held}.{owes} Finish the roll of {node} first, or clear it with state: released."),
    }
}

pub fn owed_items(owed: &[PendingStep]) -> String {
    let item = |owed: &PendingStep| match owed {
        PendingStep::Reboot => "a reboot".into(),
        PendingStep::Version(version) => format!("the version {version}"),
        PendingStep::Tasks { file, .. } => format!("{} ({file})", owed.name()),
    };
    owed.iter().map(item).collect::<Vec<_>>().join(" and ")
}

fn unpaid(node: &str, owed: &[PendingStep], failure: Option<&str>) -> String {
    let why = failure.map(|failure| format!(" That roll failed: {}", text::sentence(&text::clip(failure, 200))));
    format!(
        "{node} still needs {} from an unfinished roll, and this run would skip that.{} Run the playbook that began the roll, or do without it by waive: [{}].",
        owed_items(owed),
        why.unwrap_or_default(),
        owed.iter().map(PendingStep::name).collect::<Vec<_>>().join(", ")
    )
}

fn quorum(node: &str, risks: &[QuorumRisk]) -> String {
    let risk = |risk: &QuorumRisk| match risk {
        QuorumRisk::Server { name, cause, .. } => format!("the server {name} fails its live check ({cause})"),
        QuorumRisk::LocalMember { cause } => cause.clone(),
        QuorumRisk::Unasked => {
            format!("it has members without an API server, and only the etcd on {node} can tell how they are")
        }
    };
    let remedy = match risks.first() {
        Some(QuorumRisk::Server { name, parked: true, .. }) => format!(
            "{name} is parked, but it still has a vote in etcd. Limit the roll to the agents, which can go without it, or bring it back, or remove it from the cluster"
        ),
        Some(QuorumRisk::Server { .. }) => {
            "Repair that first. If a server is only out of reach from here, run the task on a server, or set apiserver_port".into()
        }
        Some(QuorumRisk::Unasked) => format!("Run the task on {node}"),
        _ => "Repair that first".into(),
    };
    let agents = match risks.first() {
        Some(QuorumRisk::Server { name, parked: false, .. }) => about_agents(name),
        _ => String::new(),
    };
    let causes = risks.iter().map(risk).collect::<Vec<_>>().join("; ");
    format!("{node} may not go, for etcd's quorum: {causes}. {remedy}; skip_checks: [quorum] overrides.{agents}")
}
