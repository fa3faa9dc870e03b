"""A node whose work outlasts the timeout is deferred, and the roll goes on with the others."""

import re

import pytest
from playing import ROLE


def with_timeout_for_work(site, node):
    """A short timeout only where it is meant to run out."""
    site.last_try(f"{node}-backup", node)
    site.host(node)[f"{ROLE}_timeout"] = 8


def assert_deferred(site, *nodes):
    assert site.report("complete", "stopped", "deferred") == [False, False, list(nodes)]
    status = site.module(state="status")
    [roll] = status["rolls"]
    assert (roll["state"], sorted(roll["to_do"]), status["last_failure"]) == ("deferred", sorted(nodes), None)
    assert re.search(r"Job default/\S*backup", roll["reason"])
    assert not site.call("audit.requests", resource="pods/eviction")
    assert not (site.folder / "diagnostics").exists()
    site.assert_nothing_left()


def test_the_first_and_the_last_node_are_deferred_and_a_rerun_restarts_only_those(site):
    site = site(servers=1, agents=2)
    with_timeout_for_work(site, "server-1")
    with_timeout_for_work(site, "agent-1")
    job = {"drain": True, "before_drain_tasks": site.hook("drain")}

    run = site.reporting_play(**job).succeeded()

    assert list(run.outcomes().items()) == [
        ("server-1", "deferred for Job default/server-1-backup"),
        ("agent-2", "restarted"),
        ("agent-1", "deferred for Job default/agent-1-backup"),
    ]
    assert "\nDeferred: agent-1. Work outlasted the timeout: Job default/agent-1-backup.\n" in run.output
    assert "before_drain_tasks ran for server-1, agent-1." in run.output
    assert_deferred(site, "server-1", "agent-1")

    for node in ("server-1", "agent-1"):
        site.finish(f"{node}-backup")
    site.reporting_play(**job, timeout=120).succeeded()
    assert site.restarted() == ["agent-2", "server-1", "agent-1"]
    assert site.report("complete", "deferred") == [True, []]
    assert site.module(state="status")["rolls"] == []


@pytest.mark.parametrize(("forks", "waiting", "roll_id"), [(1, "agent-1", ""), (5, "agent-2", "v2")])
def test_a_batch_goes_on_without_the_node_whose_work_began_after_the_plan(site, forks, waiting, roll_id):
    site = site(servers=1, agents=4)
    site.host(waiting)[f"{ROLE}_timeout"] = 8
    job = {"drain": True, "max_unavailable": 3, "id": roll_id}
    held = site.folder / "held"
    site.host("agent-1")[f"{ROLE}_before_drain_tasks"] = site.tasks(
        "hold.yml", {"raw": f"touch {held}; while [ -e {held} ]; do sleep 0.2; done"}
    )

    run = site.reporting_play(f"--forks={forks}", play={"hosts": "workers"}, **job)
    try:
        run.wait_for(held.exists)
        site.last_try("backup", waiting)
    finally:
        held.unlink(missing_ok=True)
    run.succeeded()

    assert [row["TURN"] for row in run.table("ACTION").values()] == ["1", "1", "1", "2"]
    assert sorted([*site.restarted(), waiting]) == sorted(site.groups["workers"]["hosts"])
    assert_deferred(site, waiting)


def test_under_serial_the_rounds_after_the_deferred_node_go_once(site):
    site = site(servers=1, agents=2)
    with_timeout_for_work(site, "agent-1")
    job = {"play": {"hosts": "workers", "serial": 1}, "drain": True}

    run = site.reporting_play(**job).succeeded()

    assert run.output.count("must each be empty") == 1
    assert "rounds of serial" not in run.output
    assert_deferred(site, "agent-1")

    site.finish("agent-1-backup")
    assert site.reporting_play(**job, timeout=120).succeeded().outcomes() == {"agent-2": "already done"}
    assert site.restarted() == ["agent-2", "agent-1"]
    assert site.report("complete") == [True]


@pytest.mark.parametrize("serial", [0, 2])
def test_agents_wait_for_a_server_whose_upgrade_is_deferred(site, serial):
    site = site(servers=2, agents=1, version="v1.33.4+rke2r1")
    for node in site.info["hosts"]:
        site.call("node.install", node=node, version="v1.34.3+rke2r1")
    with_timeout_for_work(site, "server-1")
    job = {"play": {"serial": serial}, "expect_version": "1.34.3", "etcd_snapshot": True}

    run = site.reporting_play(**job).succeeded()

    assert "Deferred: agent-1. Agents must not get ahead of server-1" in run.output
    assert site.restarted() == ["server-2"]
    snapshot_from_before = [each["name"] for each in site.call("snapshots")]
    assert site.report("snapshot") == snapshot_from_before
    assert_deferred(site, "server-1", "agent-1")

    site.finish("server-1-backup")
    site.reporting_play(**job, timeout=120).succeeded()
    assert site.restarted() == ["server-2", "server-1", "agent-1"]
    assert site.report("snapshot") == [each["name"] for each in site.call("snapshots")] == snapshot_from_before
