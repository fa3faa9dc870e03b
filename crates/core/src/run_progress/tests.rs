use serde_json::json;

use super::*;
use crate::model::Stamp;

/// Each letter is a node, and a capital is a server.
fn members(names: &str) -> Vec<Member> {
    names.chars().map(|name| Member { node: name.into(), server: name.is_uppercase(), ..Member::default() }).collect()
}

fn run(batches: &str, awaited: &str) -> RunProgress {
    let (batches, awaited) = (batches.split(' ').map(members).collect(), members(awaited));
    let (jobs, has_later_rounds) = (vec![json!({}), json!({"roll_id": "other"})], !awaited.is_empty());
    RunProgress { jobs, batches, awaited, has_later_rounds, ..RunProgress::default() }
}

impl RunProgress {
    fn went(mut self, node: &str, seconds: f64) -> Self {
        self.ended.insert(node.into(), EndedTurn { seconds: Some(seconds), ..EndedTurn::default() });
        self
    }

    fn left(mut self, node: &str, is_for_work: bool) -> Self {
        let deferral = Some(Deferral { why: "Later.".into(), is_for_work, follows_tasks: false });
        self.ended.insert(node.into(), EndedTurn { deferral, ..EndedTurn::default() });
        self
    }

    fn ending_at(self, at: f64) -> Self {
        Self { deadline: Some(Deadline { at, shown: "dawn".into(), ..Deadline::default() }), ..self }
    }
}

#[test]
fn a_batch_starts_if_the_longest_so_far_and_its_own_wait_would_fit() {
    let three = || run("a b c", "");
    for (case, so_far, may_wait, left, starts) in [
        ("the first always starts", three(), None, -5.0, true),
        ("the longest fits", three().went("a", 10.0).went("b", 60.0), None, 61.0, true),
        ("the longest does not", three().went("a", 60.0).went("b", 10.0), None, 59.0, false),
        ("a wait may come", three().went("a", 10.0), Some(100.0), 109.0, false),
        ("it fits too", three().went("a", 10.0), Some(100.0), 110.0, true),
        ("a wait in vain is no measure", three().left("a", true), None, 1.0, true),
        ("but it was the first node's chance", three().left("a", true), None, -1.0, false),
        ("and the next may wait too", three().left("a", true), Some(100.0), 99.0, false),
    ] {
        let mut so_far = so_far.ending_at(left);
        so_far.batches[2][0].may_wait = may_wait;
        assert_eq!(so_far.why_deferred(2, 0.0).is_none(), starts, "{case}");
    }
}

#[test]
fn nothing_starts_after_a_time_on_the_clock_and_nothing_at_all_in_a_closed_window() {
    let closed = Some("No node may start now. The window opens next at dusk.");
    for (at, opens, is_closed, resumes, why) in [
        (1.0, None, false, false, None),
        (0.0, None, false, false, Some("The time to finish by, dawn, has passed.")),
        (
            0.0,
            Some("dusk"),
            false,
            false,
            Some("The time to finish by, dawn, has passed. The window opens next at dusk."),
        ),
        (0.0, None, false, true, None),
        (0.0, Some("dusk"), true, false, closed),
        (0.0, Some("dusk"), true, true, closed),
    ] {
        let deadline = Deadline { at, shown: "dawn".into(), is_fixed: true, is_closed, opens: opens.map(Into::into) };
        let mut so_far = RunProgress { deadline: Some(deadline), ..run("a b", "") };
        so_far.batches[0][0].resumes = resumes;
        assert_eq!(so_far.why_deferred(0, 0.0).map(|deferral| deferral.why).as_deref(), why);
    }
}

#[test]
fn a_node_that_is_out_is_finished_after_the_window_but_not_in_a_pause() {
    let mut so_far = run("a b", "").went("a", 10.0).ending_at(-1.0);
    so_far.batches[1][0].resumes = true;
    assert_eq!(so_far.why_deferred(1, 0.0), None);

    let pause = Pause { reason: "sale".into(), by: "kim".into(), since: Stamp { seconds: 0 } };
    so_far.ended.get_mut("a").unwrap().paused = Some(pause);
    assert_eq!(so_far.why_deferred(1, 0.0).unwrap().why, "Paused by kim at 1970-01-01T00:00:00Z: sale.");
}

#[test]
fn only_a_server_that_lacks_the_version_holds_back_agents_and_never_a_server() {
    for lacks_version in [false, true] {
        let mut so_far = run("S T a", "").left("S", true);
        so_far.batches[0][0].lacks_version = lacks_version;
        assert_eq!([1, 2].map(|batch| so_far.why_deferred(batch, 0.0).is_some()), [false, lacks_version]);
    }
}

#[test]
fn later_calls_keep_a_deferred_node_of_their_id_in_the_roll() {
    let mut so_far = run("a b c d", "e").left("a", true).went("b", 1.0);
    so_far.passed_over.insert("p".into(), PassedOver::Parked);
    assert_eq!(so_far.nodes_to_name(2, 0), ["a", "c", "d", "e", "p"]);
    so_far.batches[0][0].job = 1;
    assert_eq!(so_far.nodes_to_name(2, 0), ["c", "d", "e", "p"]);
}

#[test]
fn work_defers_its_own_node_and_any_other_cause_the_rest_of_the_run() {
    assert!(run("ab", "c").left("a", true).went("b", 1.0).goes_on());
    assert!(RunProgress { has_later_rounds: true, ..run("a", "").went("a", 1.0) }.goes_on());

    let mut so_far = run("a b c", "d").went("a", 1.0).left("b", false);
    so_far.awaited[0].job = 1;
    so_far.defer_the_rest();
    assert!(!so_far.goes_on());
    assert_eq!(so_far.left_by_id(), [(0, vec!["b".into(), "c".into()]), (1, vec!["d".into()])]);
}

#[test]
fn a_run_is_complete_only_when_every_node_runs_what_was_asked() {
    let done = || run("a b", "").went("a", 1.0).went("b", 1.0);
    for (case, so_far, check_mode, is_complete) in [
        ("all went", done(), false, true),
        ("nothing to do", RunProgress::default(), true, true),
        ("only rehearsed", done(), true, false),
        ("a turn never ended", run("a b", "").went("a", 1.0), false, false),
        ("one is deferred", done().left("b", true), false, false),
        ("a round is to come", RunProgress { awaited: members("c"), ..done() }, false, false),
        ("no host covers a Node", RunProgress { shortfalls: vec![String::new()], ..done() }, false, false),
    ] {
        assert_eq!(so_far.is_complete(check_mode), is_complete, "{case}");
    }
}

#[test]
fn the_time_left_goes_by_the_mean_of_the_batches() {
    assert_eq!(run("a b", "").time_left(0, 0.0), "time left not known yet");
    let so_far = run("ab c d", "e").went("a", 1.0).went("b", 3000.0).went("c", 1000.0);
    assert_eq!((so_far.place_of("d"), so_far.time_left(2, 0.0)), ((4, 5), "about 1h 7m left".into()));
    assert!(so_far.ending_at(3999.0).time_left(2, 0.0).ends_with("more than finish_by allows"));
}

#[test]
fn a_claim_outlasts_mates_that_wait_for_work_and_then_restart() {
    for (size, forks, rounds) in [(2, 5, 1.0), (2, 1, 2.0), (10, 3, 4.0)] {
        assert!(claim_seconds(3600.0, size, forks) > rounds * (2.5 + 2.0) * 3600.0);
    }
    assert_eq!(claim_seconds(60.0, 1, 5), 1800.0);
}
