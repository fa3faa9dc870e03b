"""`rollback_tasks`, from each point at which a turn can stop."""

import pytest
from playing import ROLE

FAIL = {"fail": {"msg": "It does not work."}}


def undo(site, *more):
    """A task file that notes its host, and how far the turn got."""
    note = f"echo {{{{ inventory_hostname }}}} {{{{ {ROLE}_reached }}}} >> {site.folder}/notes"
    return site.tasks("undo.yml", {"raw": note}, *more)


@pytest.mark.parametrize(
    ("release", "hook", "reached", "restarts", "ending"),
    [
        ("current", "before_drain_tasks", "begun", 0, "rolled back"),
        ("current", "before_restart_tasks", "drained", 0, "rolled back"),
        ("oldest", "verify_tasks", "restarted", 2, "rolled back"),
        ("newest", "verify_tasks", "restarted", 2, "rolled back"),
        ("current", "after_restart_tasks", "in_service", 1, "rollback_tasks ran"),
    ],
)
def test_a_failed_task_file_is_followed_by_the_way_back(site, release, hook, reached, restarts, ending):
    site = site(servers=1, agents=2)
    site.use_ansible(release)
    job = {hook: site.tasks("mine.yml", FAIL), "rollback_tasks": undo(site), "id": "v2"}

    run = site.roll("--limit=workers", **job).failed("It does not work.")

    assert run.outcomes() == {"agent-1": f"FAILED in 'fail' ({hook}), {ending}", "agent-2": "not started"}
    assert (site.notes(), site.restarted()) == ([f"agent-1 {reached}"], ["agent-1"] * restarts)
    assert site.call("monitor.report")["cordoned"] == []
    assert list(site.claims()) == (["agent-1"] if reached == "in_service" else [])
    assert "agent-1" not in site.ledger().get("restarted", {})
    assert run.diagnostics()["rc"] == 17


def test_a_node_that_an_earlier_run_has_put_back_in_service_is_not_restarted_with_its_pods(site):
    site = site(servers=1)
    job = {"verify_tasks": site.tasks("verify.yml", {"debug": {}}), "rollback_tasks": undo(site)}
    job["after_restart_tasks"] = site.tasks("after.yml", FAIL)
    site.roll(**job).failed()
    site.tasks("verify.yml", FAIL)

    site.roll(**job).failed("rollback_tasks ran")

    assert (site.notes(), site.restarted()) == (["server-1 in_service"] * 2, ["server-1"])


def test_a_silenced_alert_is_undone_after_a_failed_drain_and_after_a_pause(site):
    site = site(servers=1, agents=1)
    job = {"rollback_tasks": undo(site), "drain": True, "surge": False}
    site.hold_drain("web", "agent-1")
    run = site.roll("--limit=workers", timeout=5, **job).failed()
    assert run.outcomes() == {"agent-1": "FAILED at drain (code 12), rolled back"}

    with site.roll_held_in("before_drain_tasks", **job) as run:
        site.module(state="paused", reason="sale")

    assert run.succeeded().outcomes() == {"server-1": "deferred", "agent-1": "deferred"}
    assert (site.notes(), site.restarted()) == (["agent-1 begun", "server-1 begun"], [])
    assert "Nothing has undone" not in run.output
    site.assert_nothing_left()


def test_a_rollback_that_fails_says_so_and_the_next_run_gives_the_node_a_whole_turn(site):
    site = site(servers=1)
    job = {"verify_tasks": site.tasks("verify.yml", FAIL), "id": "v2"}

    run = site.roll(rollback_tasks=undo(site, {"fail": {"msg": "No way."}}), **job).failed(
        "It does not work.", "No way."
    )

    assert run.outcomes() == {"server-1": "FAILED in 'fail' (verify_tasks), rollback FAILED too"}
    assert "Still cordoned and claimed: server-1" in run.output
    site.tasks("verify.yml", {"debug": {}})
    site.roll(**job).succeeded()
    assert site.restarted() == ["server-1", "server-1"]


def test_a_node_that_does_not_come_back_the_second_time_either_stays_cordoned(site):
    site = site(servers=1, agents=1)
    site.call("node.on_restart", node="agent-1", unit="fails")

    run = site.roll("--limit=workers", rollback_tasks=undo(site)).failed("The rollback failed too")

    assert run.outcomes() == {"agent-1": "FAILED at restart (code 13), rollback FAILED too"}
    assert (site.restarted(), site.call("monitor.report")["cordoned"]) == (["agent-1"] * 2, ["agent-1"])


def test_in_a_batch_only_the_nodes_that_failed_are_rolled_back(site):
    site = site(servers=1, agents=4)
    verify = site.tasks("verify.yml", FAIL | {"when": "inventory_hostname != 'agent-2'"})

    run = site.roll("--limit=workers", max_unavailable=3, verify_tasks=verify, rollback_tasks=undo(site)).failed()

    back = "FAILED in 'fail' (verify_tasks), rolled back"
    assert run.outcomes() == {"agent-1": back, "agent-2": "restarted", "agent-3": back, "agent-4": "not started"}, (
        run.output
    )
    assert sorted(site.restarted()) == ["agent-1", "agent-1", "agent-2", "agent-3", "agent-3"]
    site.assert_nothing_left()


def test_a_reboot_is_rolled_back_by_a_reboot(site):
    site = site(servers=1, agents=1)
    site.use_ssh()
    job = {"verify_tasks": site.tasks("verify.yml", FAIL), "rollback_tasks": undo(site), "method": "reboot"}

    site.roll("--limit=workers", **job).failed("Rolled back: agent-1")

    assert [restart["reboot"] for restart in site.call("restarts")] == [True, True]
    site.assert_nothing_left()


@pytest.mark.parametrize("release", ["oldest", "current"])
def test_a_rollback_after_a_detour_runs_once_and_can_take_a_detour_itself(site, release):
    site = site(servers=1, agents=1)
    site.use_ansible(release)
    site.use_ssh()
    site.call("node.on_restart", node="agent-1", unit="fails")
    late = [site.disturb("agent-1", "restarted", "late", seconds=6)]
    with site.roll_held_in("rollback_tasks", "--limit=workers") as run:
        site.call("node.on_restart", node="agent-1")
        late.append(site.disturb("agent-1", "restarted", "late", seconds=6))

    assert run.failed().outcomes() == {"agent-1": "FAILED at restart (code 13), rolled back"}, run.output
    assert ([fault.has_struck() for fault in late], site.restarted()) == ([True, True], ["agent-1"] * 2)
    assert run.output.count("Roll back agent-1: rollback_tasks") == 1
    site.assert_nothing_left()
