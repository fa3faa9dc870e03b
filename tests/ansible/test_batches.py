"""A batch sends all its restarts before it waits for any, so that none of them costs another round."""

import pytest
from playing import wait_until

AGENTS = ["agent-1", "agent-2"]
RESTARTED = dict.fromkeys(AGENTS, "restarted")


def keep_units_starting(site):
    for node in AGENTS:
        site.call("node.on_restart", node=node, unit="hangs")


def start_units_once_both_are_restarted(site, run):
    run.wait_for(lambda: sorted(site.restarted()) == AGENTS)
    for node in AGENTS:
        site.call("node.start_kubelet", node=node)


@pytest.mark.parametrize("release", ["oldest", pytest.param("current", marks=pytest.mark.quick), "newest"])
def test_with_one_fork_the_units_of_a_batch_start_side_by_side(site, release):
    site = site(servers=1, agents=2)
    site.use_ansible(release)
    keep_units_starting(site)
    run = site.roll("--limit=workers", "--forks=1", max_unavailable=2)
    start_units_once_both_are_restarted(site, run)
    assert run.succeeded().outcomes() == RESTARTED
    site.assert_nothing_left()


def test_with_one_fork_the_hosts_of_a_batch_reboot_side_by_side(site):
    site = site(servers=1, agents=2)
    site.use_ssh()
    for node in AGENTS:
        site.call("node.on_restart", node=node, kubelet="never")
    run = site.roll("--limit=workers", "--forks=1", max_unavailable=2, method="reboot")
    run.wait_for(lambda: sorted(site.restarted()) == AGENTS)
    assert [(restart["reboot"], restart["back"]) for restart in site.call("restarts")] == [(True, False)] * 2

    for node in AGENTS:
        site.call("node.on_restart", node=node)
        site.call("node.restart", node=node, reboot=True)
    assert run.succeeded().outcomes() == RESTARTED


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_late_restart_is_sent_again_while_its_mate_is_still_starting(site, release):
    site = site(servers=1, agents=2)
    site.use_ansible(release)
    site.use_ssh()
    keep_units_starting(site)
    session = site.disturb("agent-2", "restarted", "held")
    run = site.roll("--limit=workers", max_unavailable=2)
    run.wait_for(session.has_struck)
    until = site.claims()["agent-2"]["licensed_until"]
    wait_until(lambda: site.now() > until)
    session.let_go()

    start_units_once_both_are_restarted(site, run)
    assert run.succeeded().outcomes() == RESTARTED
    assert "too long after the last check" in run.output


@pytest.mark.parametrize("step", ["restarted", "started"])
def test_a_lost_answer_restarts_no_node_of_a_batch_twice(site, step):
    site = site(servers=1, agents=2)
    site.use_ssh()
    session = site.disturb("agent-1", step, "answer_lost")
    assert site.roll("--limit=workers", max_unavailable=2).succeeded().outcomes() == RESTARTED
    assert session.has_struck()
    assert sorted(site.restarted()) == AGENTS


def test_the_unit_is_still_waited_for_after_the_answer_to_its_restart_was_lost(site):
    site = site(servers=1, agents=2)
    site.use_ssh()
    site.call("node.on_restart", node="agent-1", unit="fails")
    site.disturb("agent-1", "restarted", "answer_lost")
    run = site.roll("--limit=workers", max_unavailable=2).failed("rke2-agent failed to start")
    assert run.outcomes() == RESTARTED | {"agent-1": "FAILED at restart (code 13)"}


def test_a_unit_that_fails_in_a_batch_shows_its_journal_without_the_token(site):
    site = site(servers=1, agents=3)
    site.call("node.change_config", node="agent-1", text="token: open-sesame-4711\n")
    site.call("node.on_restart", node="agent-1", unit="fails", journal=["refused open-sesame-4711"])
    run = site.roll("--limit=workers", max_unavailable=2).failed("rke2-agent failed to start")

    outcomes = {"agent-1": "FAILED at restart (code 13)", "agent-2": "restarted", "agent-3": "not started"}
    assert run.outcomes() == outcomes
    journal = "".join(run.diagnostics()["journal"])
    assert "refused" in journal
    assert "open-sesame" not in journal + run.output
    assert site.call("monitor.report")["cordoned"] == ["agent-1"]


def test_a_unit_that_crashes_in_a_batch_is_rolled_back(site):
    site = site(servers=1, agents=2)
    site.call("node.on_restart", node="agent-1", unit="crash-loops")
    with site.roll_held_in("rollback_tasks", "--limit=workers", max_unavailable=2) as run:
        site.call("node.on_restart", node="agent-1")
    assert run.failed().outcomes() == {"agent-1": "FAILED at restart (code 13), rolled back", "agent-2": "restarted"}
    site.assert_nothing_left()


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_check_mode_rehearses_side_by_side_unless_there_are_task_files(site, release):
    site = site(servers=3, agents=2)
    site.use_ansible(release)
    together = site.roll("--check").succeeded()
    assert "Rehearse the other 4 turns" in together.output
    assert all(f"-> server-{number}] => (item=taken out" in together.output for number in (2, 3))
    assert [*together.outcomes().values()] == ["would restart"] * 5

    in_turn = site.roll("--check", before_drain_tasks=site.hook("first")).succeeded()
    assert "Rehearse the other" not in in_turn.output
    assert in_turn.outcomes() == together.outcomes()
    site.assert_untouched()


def test_a_rehearsal_that_fails_before_its_first_call_is_the_one_that_is_blamed(site):
    site = site(servers=1, agents=3)
    site.host("agent-3")["rke2_rolling_restart_reboot_command"] = "{{ 'x' if ansible_loop_var is undefined else typo }}"
    outcomes = site.roll("--check").failed("would stop at agent-3.", "typo").outcomes()
    assert [node for node, outcome in outcomes.items() if "FAILED" in outcome] == ["agent-3"]
