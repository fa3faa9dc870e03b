//! Tables for what the records of earlier runs may decide, and what a release keeps of them.

use std::time::Duration;

use serde_json::{Value, from_value, json};

use super::{Release, Remaining};
use crate::claim::NeedReason::{Certificates, Config};
use crate::claim::{Attempt, Claim, Need, PassedOver, Phase, RollId, Run, Scope, Wanted};
use crate::history::Ledger;
use crate::model::{Node, Stamp};
use crate::proof::Proof;

fn scope(nodes: &[&str], roll_id: Value) -> Scope {
    Scope {
        roll_id: from_value(roll_id).unwrap(),
        nodes: nodes.iter().map(|node| node.to_string()).collect(),
        resume_within: Duration::from_hours(1),
        ..Scope::default()
    }
}

fn with_claim(mut ledger: Ledger, claim: Claim) -> Ledger {
    ledger.claims.insert("a".into(), claim);
    ledger
}

#[test]
fn no_record_outranks_a_changed_config() {
    let (run, at) = (Run::named("run", 1), Stamp { seconds: 0 });
    let node: Node = from_value(json!({"metadata": {"name": "a"}})).unwrap();
    let (nothing, unneeded) = (Remaining::Nothing(at), Remaining::PassOver(PassedOver::Unneeded));
    for id in [Value::Null, json!("v1")] {
        let earlier = scope(&["a", "b"], id);
        let mut done = Ledger::default();
        done.note_finished("a", false, run.at(&earlier, 0));
        let proof = Proof { at, kubelet_started: at, rebooted: false, boot_id: None };
        let phase = Phase::Proved(Attempt::default(), proof);
        let proved = with_claim(Ledger::default(), Claim { phase, ..Claim::reserved(run.at(&earlier, 0)) });
        for (only_if, reasons, if_done, if_proved) in [
            (vec![], vec![], nothing, Remaining::Restore),
            (vec![], vec![Certificates], nothing, Remaining::Restore),
            (vec![], vec![Config], Remaining::Restart, Remaining::Restart),
            (vec![Config], vec![Config], Remaining::Restart, Remaining::Restart),
            (vec![Certificates], vec![Config, Certificates], Remaining::Restart, Remaining::Restart),
            (vec![Certificates], vec![Config], unneeded, Remaining::Restart),
            (vec![Certificates], vec![], unneeded, Remaining::Restore),
        ] {
            let wanted = Wanted { version: None, only_if, reasons: [("a".into(), reasons.clone())].into() };
            let mut rerun = earlier.clone();
            if let Some(need) = wanted.need(&node, &reasons, Stamp { seconds: 9 }) {
                rerun.note_need("a", need);
            }
            let steps = [&done, &proved].map(|ledger| ledger.remaining("a", run.at(&rerun, 9)));
            assert_eq!(steps, [if_done, if_proved], "{wanted:?} {:?}", rerun.roll_id);
        }
    }
}

#[test]
fn a_resumed_roll_stays_open_for_a_finished_node_whose_config_has_changed() {
    let (run, all, mut ledger) = (Run::named("run", 1), scope(&["a", "b"], Value::Null), Ledger::default());
    ledger.note_finished("a", false, run.at(&all, 0));
    let mut rerun = all.clone();
    rerun.note_need("a", Need::Outdated(Config, Stamp { seconds: 5 }));
    ledger.note_run_at("b", Duration::ZERO, run.at(&rerun, 5));

    ledger.note_finished("b", false, run.at(&all, 6));
    assert!(ledger.finished_at("b", run.at(&all, 7)).is_some());
    ledger.note_finished("a", false, run.at(&all, 8));

    assert_eq!(ledger, Ledger::default());
}

#[test]
fn a_release_keeps_each_id_that_it_does_not_name_and_that_no_restart_has_superseded() {
    let (run, finished) = (Run::named("run", 1), json!({"patch": "may", "config": "a"}));
    let (patch, config, newer) = (json!({"patch": "may"}), json!({"config": "a"}), json!({"config": "b"}));
    for (claimed_for, was_prepared, named, kept) in [
        (None, false, &Value::Null, [true, true]),
        (None, false, &config, [true, false]),
        (None, false, &newer, [true, true]),
        (Some(&Value::Null), true, &Value::Null, [true, true]),
        (Some(&newer), false, &Value::Null, [true, true]),
        (Some(&newer), false, &newer, [true, true]),
        (Some(&newer), true, &Value::Null, [true, false]),
    ] {
        let mut ledger = Ledger::default();
        ledger.note_finished("a", false, run.at(&scope(&[], finished.clone()), 0));
        if let Some(id) = claimed_for {
            let claim = Claim { was_prepared, ..Claim::reserved(run.at(&scope(&[], id.clone()), 1)) };
            ledger = with_claim(ledger, claim);
        }
        let roll_id: Option<RollId> = from_value(named.clone()).unwrap();
        let release = Release { node: None, roll_id: roll_id.as_ref() };

        ledger.begin_release(release, &[], run.at(&Scope::default(), 2)).unwrap();
        ledger.end_release(release);

        let is_done = |id: &Value| ledger.finished_at("a", run.at(&scope(&[], id.clone()), 3)).is_some();
        assert_eq!([is_done(&patch), is_done(&config)], kept, "{claimed_for:?} {was_prepared} {named}");
    }
}

#[test]
fn a_claim_is_attended_while_a_run_works_on_it_or_the_callers_will() {
    let (earlier, run) = (Run::named("earlier", 1), Run::named("run", 2));
    let live = Claim { expires: Stamp { seconds: 99 }, ..Claim::reserved(earlier.at(&Scope::default(), 0)) };
    let failed = Claim { failure: Some("no".into()), ..live.clone() };
    let expired = Claim { expires: Stamp { seconds: 1 }, ..live.clone() };
    for (case, claim, nodes, batch, is_parked, is_attended) in [
        ("another run is at work", &live, "b", "b", false, true),
        ("failed", &failed, "b", "b", false, false),
        ("expired", &expired, "b", "b", false, false),
        ("this run has it to do", &failed, "a", "b", false, true),
        ("it is in this batch", &failed, "b", "a", false, true),
        ("this run skips it", &failed, "a", "b", true, false),
    ] {
        let mut scope = scope(&[nodes], Value::Null);
        if is_parked {
            scope.note_need("a", Need::None(PassedOver::Parked));
        }
        let ledger = with_claim(Ledger::default(), claim.clone());
        assert_eq!(ledger.is_attended(&"a".into(), &[batch.into()], run.at(&scope, 9)), is_attended, "{case}");
    }
}

#[test]
fn a_drain_that_begins_renews_only_the_claims_that_wait_for_its_batch() {
    let (run, scope) = (Run::named("run", 1), Scope::default());
    let confirmed = Attempt { confirmed: true, ..Attempt::default() };
    // The claim ends at 10, and a renewal lasts for 100.
    for (phase, has_failed, is_checked, now, expires) in [
        (Phase::Reserved, false, true, 10, 10),
        (Phase::Reserved, false, true, 11, 111),
        // It lapsed after the call had found it valid.
        (Phase::Reserved, false, false, 11, 10),
        (Phase::Prepared(Attempt::default()), false, false, 5, 105),
        (Phase::Prepared(Attempt::default()), true, false, 5, 10),
        (Phase::Prepared(confirmed), false, false, 5, 10),
        (Phase::Draining, false, true, 11, 10),
    ] {
        let (failure, end) = (has_failed.then(String::new), Stamp { seconds: 10 });
        let mut claim = Claim { phase, failure, expires: end, ..Claim::reserved(run.at(&scope, 0)) };
        claim.keep_with_its_batch(run.at(&scope, now), Duration::from_secs(100), is_checked);
        assert_eq!(claim.expires.seconds, expires, "{:?} at {now}", claim.phase);
    }
}
