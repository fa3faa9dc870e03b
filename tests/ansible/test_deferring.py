"""Windows, pauses and parked nodes: runs that end unfailed with nodes left alone."""

from datetime import UTC, date, datetime

import pytest
from playing import ROLE

from noderoll_controller import finish_by, hosts
from noderoll_controller.settings import Refusal

# Clocks in Berlin go forward in the night after this.
NOW = datetime(2027, 3, 27, 22, 0, tzinfo=UTC).timestamp()
HOUR = 3600


def end_of(given):
    return finish_by.read(given, NOW)["ends"][0]["at"]


@pytest.mark.parametrize(
    ("given", "hours"),
    [
        ("23:00 UTC", 1),
        ("22:00Z", 0),
        ("16:00Z", -6),
        ("15:00Z", 17),
        ("23:00 UTC+2", -1),
        ("01:00 UTC+5", -2),
        ("5:30 europe/berlin", 5.5),
        ("05:30+01:00", 6.5),
        ("05:30 UTC-2", 9.5),
        ("12:30am utc", 2.5),
        ("11 PM UTC", 1),
        ("2027-03-28T01:00:00Z", 3),
        ("2027-03-28 05:30 Europe/Berlin", 5.5),
        (datetime(2027, 3, 27, 21, 0, 0, 5, tzinfo=UTC), -1),
    ],
)
def test_finish_by(given, hours):
    assert end_of(given) == NOW + hours * HOUR


@pytest.mark.parametrize("given", ["4h", 330, 5.30, True, "5:3", date(2027, 1, 1)])
def test_what_is_no_time_is_left_to_the_module(given):
    assert finish_by.read(given, NOW) == {"finish_in": str(given), "ends": []}


def test_a_time_without_a_zone_is_local():
    local = datetime.fromtimestamp(NOW + HOUR)
    assert end_of(local) == end_of(local.strftime("%H:%M")) == NOW + HOUR


@pytest.mark.parametrize("given", ["25:00", "13pm", "05:30 Mars", "2027-02-30 05:30"])
def test_finish_by_is_never_guessed(given):
    with pytest.raises(Refusal, match="finish_by"):
        end_of(given)


@pytest.mark.parametrize(
    ("host", "node_name", "node"),
    [("A", "", "a"), ("a.test", "", "a"), ("b", "", "b.test"), ("c", "", ""), ("a", "d", ""), ("ab", "", "")],
)
def test_a_host_that_cannot_be_asked_is_a_parked_node_only_by_its_name(host, node_name, node):
    assert hosts.parked_node(host, node_name, ["a", "b.test", "c.one", "c.two"]) == node


def test_each_window_takes_the_roll_further(site):
    site = site(servers=1, agents=3)
    job = {"finish_by": "1s", "resume_within": "1s", "before_drain_tasks": site.hook("drain"), "max_unavailable": 2}

    run = site.reporting_play(play={"serial": 2}, **job).succeeded()

    assert run.outcomes() == {"agent-2": "deferred", "agent-3": "deferred"}
    assert "could end after finish_by" in run.output
    assert site.report("complete", "deferred", "stopped") == [False, ["agent-1", "agent-2", "agent-3"], False]
    assert site.notes() == ["drain server-1 server-1"]
    site.assert_nothing_left()

    outcomes = site.roll(**job).succeeded().outcomes()
    assert list(outcomes.values()) == ["already done", "restarted", "restarted", "deferred"]
    site.reporting_play(**job).succeeded()
    assert site.report("complete", "deferred") == [True, []]
    assert sorted(site.restarted()) == sorted(site.info["hosts"])
    assert site.module(state="status")["rolls"] == []


def test_a_node_that_is_due_again_after_its_window_leaves_the_job_incomplete(site):
    site = site(servers=1, agents=1)
    job = {"only_if": ["certificates"], "finish_by": "1s"}
    for node in ("server-1", "agent-1"):
        site.call("node.age_certificate", node=node)
    site.roll(**job).succeeded()
    site.call("node.age_certificate", node="server-1")

    run = site.reporting_play(**job).succeeded()

    assert run.outcomes() == {"server-1": "already done", "agent-1": "restarted"}
    assert "skipped as done: server-1" in " ".join(run.output.split())
    assert site.report("complete", "deferred") == [False, []]
    assert site.roll(**job).succeeded().outcomes() == {"server-1": "restarted", "agent-1": "unneeded"}


def test_nodes_that_were_left_out_are_finished_after_the_window_but_not_in_a_pause(site):
    site = site(servers=1, agents=2)
    for node in ("agent-1", "agent-2"):
        assert site.module(state="prepared", name=node, holder="earlier", max_unavailable=2)["rc"] == 0
    site.module(state="halted", holder="earlier")
    site.module(state="paused", reason="incident")
    job = {"finish_by": datetime(2020, 1, 1, tzinfo=UTC), "max_unavailable": 2}
    assert "Still out, as an earlier run left them: agent-1, agent-2" in site.roll(**job).succeeded().output

    site.module(state="resumed")
    site.call("patch", kind="Node", name="agent-2", patch={"metadata": {"labels": {"rack": "b"}}})
    run = site.roll(topology_key="rack", **job).succeeded()

    assert [row["TURN"] for row in run.table("ACTION").values()] == ["1", "2", "3"]
    assert run.outcomes() == {"agent-1": "restarted", "agent-2": "restarted", "server-1": "deferred"}
    site.assert_nothing_left()


def test_a_pause_lets_the_node_that_is_out_finish_and_no_other_start(site):
    site = site(servers=2, agents=1)
    job = {"before_drain_tasks": site.hook("drain"), "etcd_snapshot": True}
    with site.roll_held_in("before_restart_tasks", **job) as run:
        site.module(state="paused", reason="sale at {{ 6 * 7 }}", holder="kim")
    assert run.succeeded().outcomes() == {"server-1": "restarted", "server-2": "deferred", "agent-1": "deferred"}
    assert run.output.count("Paused by kim") == run.output.count("6 * 7") == 1

    job["before_restart_tasks"] = site.tasks("hold.yml", {"debug": {}})
    site.reporting_play(**job).succeeded()
    complete, deferred, paused = site.report("complete", "deferred", "paused")
    assert (complete, deferred, paused["by"]) == (False, ["server-2", "agent-1"], "kim")
    assert (site.notes(), len(site.call("snapshots"))) == (["drain server-1 server-1"], 1)

    # This pause comes after the role's own look, so it is the module that refuses the node.
    site.module(state="resumed")
    with site.roll_held_in("before_drain_tasks", before_restart_tasks=job["before_restart_tasks"]) as run:
        site.module(state="paused", reason="again")
    assert run.succeeded().outcomes() == {"server-1": "already done", "server-2": "deferred", "agent-1": "deferred"}
    assert site.restarted() == ["server-1"]
    site.assert_nothing_left()


@pytest.mark.parametrize("serial", [0, 1])
def test_a_parked_node_is_passed_over_although_its_host_is_gone(site, serial):
    site = site(servers=1, agents=2)
    site.call("patch", kind="Node", name="agent-1", patch={"metadata": {"labels": {"noderoll/parked": "true"}}})
    site.call("node.stop_kubelet", node="agent-1")
    site.call("node.heartbeat", node="agent-1", ready=False)
    site.cut_off("agent-1")
    reachable = dict(site.host("agent-2"))
    site.cut_off("agent-2")
    run = site.reporting_play(play={"serial": serial}).failed("agent-2 is unreachable", "no node was touched")
    assert "agent-1 is unreachable" not in run.output
    assert "noderoll.k8s.park" in run.output
    assert "the agents can" in " ".join(run.output.split())
    site.assert_untouched()

    site.groups["workers"]["hosts"]["agent-2"] = reachable
    run = site.reporting_play(play={"serial": serial}).succeeded()

    assert any(line.split()[:2] == ["agent-1", "parked"] for line in run.output.splitlines())
    assert site.restarted() == ["server-1", "agent-2"]
    assert site.report("complete", "parked") == [True, ["agent-1"]]
    assert site.module(state="status")["rolls"] == []


def test_a_parked_host_that_the_play_has_lost_does_not_stop_the_roll(site):
    site = site(servers=1, agents=1)
    site.call("patch", kind="Node", name="agent-1", patch={"metadata": {"labels": {"noderoll/parked": ""}}})
    site.cut_off("agent-1")
    run = site.play({"pre_tasks": [{"raw": "true"}], "roles": [ROLE]}).failed("UNREACHABLE")
    assert run.outcomes() == {"agent-1": "parked", "server-1": "restarted"}
