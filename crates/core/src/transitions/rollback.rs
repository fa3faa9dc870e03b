//! The transitions of a rollback. Between them, the usual ones restart the node again and prove that.

use std::time::Duration;

use super::turn::lost;
use crate::claim::{Caller, Phase, Standing};
use crate::history::{Ledger, Refusal};

impl Ledger {
    /// Takes up the run's own claim after its failure, and voids any proof in it. If the rollback is cut short, the
    /// next run then gives the node a whole turn.
    pub fn withdraw(&mut self, node: &str, caller: Caller<'_>, keep_for: Duration) -> Result<(), Refusal> {
        let claim = match self.claims.get_mut(node) {
            Some(claim) if claim.standing(caller) == Standing::Own && !claim.is_being_released() => claim,
            other => return Err(lost(node, other.as_deref(), caller)),
        };
        if let Some(attempt) = claim.phase.attempt().filter(|_| !claim.is_withdrawn) {
            claim.phase = Phase::Prepared(attempt.clone());
        }
        claim.is_withdrawn = true;
        claim.keep_for_next_call(caller, keep_for);
        Ok(())
    }

    /// Ends the claim. The node is not noted as finished, so it is still to do.
    pub fn end_rollback(&mut self, node: &str, caller: Caller<'_>) -> Result<(), Refusal> {
        self.held(node, caller)?;
        self.claims.remove(node);
        self.waits.remove(node);
        self.finished_by.insert(node.into(), caller.run.holder.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::claim::{Attempt, Claim, RequiredSteps, RollId, Run, Scope};
    use crate::model::Stamp;
    use crate::proof::Proof;
    use crate::transitions::{Release, Remaining};

    const HOUR: Duration = Duration::from_hours(1);

    fn proof() -> Proof {
        Proof { at: Stamp { seconds: 0 }, kubelet_started: Stamp { seconds: 0 }, rebooted: false, boot_id: None }
    }

    /// The restart of `a` was proved, and then its turn failed.
    fn failed(caller: Caller<'_>) -> Ledger {
        let (phase, failure) = (Phase::Proved(Attempt::default(), proof()), Some("It failed.".into()));
        Ledger {
            claims: [("a".into(), Claim { phase, failure, ..Claim::reserved(caller) })].into(),
            ..Ledger::default()
        }
    }

    #[test]
    fn at_no_point_of_a_rollback_does_the_node_pass_for_restarted() {
        let scope = Scope { roll_id: Some(RollId::Plain("v2".into())), nodes: vec!["a".into()], ..Scope::default() };
        let (run, rerun) = (Run::named("run", 1), Run::named("rerun", 2));
        let (caller, later) = (run.at(&scope, 1), rerun.at(&scope, 2));
        let mut ledger = failed(caller);
        assert_eq!(ledger.remaining("a", later), Remaining::Restore);

        ledger.withdraw("a", caller, HOUR).unwrap();
        assert_eq!((ledger.remaining("a", later), ledger.claims["a"].phase.proof()), (Remaining::Restart, None));

        ledger.adopt("a", &RequiredSteps::default(), caller).unwrap();
        ledger.mark_proved("a", &proof(), caller).unwrap();
        assert_eq!(ledger.remaining("a", later), Remaining::Restart);

        ledger.mark_restored("a", &[], caller).unwrap();
        assert!(ledger.claims.is_empty() && ledger.was_just_finished("a", caller));
        assert_eq!(ledger.remaining("a", later), Remaining::Restart);
    }

    #[test]
    fn only_the_runs_own_claim_is_rolled_back() {
        let (scope, run, other) = (Scope::default(), Run::named("run", 1), Run::named("other", 2));
        let mut ledger = failed(run.at(&scope, 0));
        assert!(ledger.withdraw("a", other.at(&scope, 1), HOUR).is_err());

        ledger.begin_release(Release { node: None, roll_id: None }, &[], other.at(&scope, 1)).unwrap();
        assert!(ledger.withdraw("a", run.at(&scope, 1), HOUR).is_err());
    }
}
