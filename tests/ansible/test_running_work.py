"""A node whose work outlasts the timeout is deferred, and the roll goes on with the others."""

import re

import pytest
from playing import ROLE

from noderoll_controller import closing, course, plan, schedule
from noderoll_controller.hosts import Host
from noderoll_controller.roll import Roll, Turn
from noderoll_controller.schedule import Batch
from noderoll_controller.settings import Settings

WORK = [{"namespace": "ci", "name": "build-x", "workload": "Job ci/build"}]
HOOKS = ("before_drain", "before_restart", "verify", "after_restart")


def settings(**options):
    """With every field that these tests do not need left empty."""
    given = dict.fromkeys(Settings.__dataclass_fields__, "")
    usual = {
        "roll_id": "",
        "timeout": 100,
        "only_if": [],
        "claim_for": "",
        "resume_within": "12h",
        "expect_version": "",
    }
    return Settings(**given | {"hooks": dict.fromkeys(HOOKS, ""), "options": usual | options})


def rolling(*batches, later="", **entries):
    """Each letter is a node, and a capital is a server. `entries` add to the plan's."""
    roll = Roll("play", check_mode=False, later=list(later))
    roll.known = {name: Host(name, name, server=name.isupper()) for name in "".join(batches) + later}
    roll.settings = {name: settings() for name in "".join(batches)}
    roll.batches = [Batch([roll.known[name] for name in batch], []) for batch in batches]
    usual = {"action": "roll", "blockers": [], "remarks": []}
    roll.plan = plan.Plan([{"name": name, **usual, **entries.get(name, {})} for name in roll.known])
    return roll


def turns(roll, deferred="", went=""):
    """Each turn in `went` took 10 s."""
    result = {name: Turn() for name in roll.settings}
    for number, batch in enumerate(roll.batches):
        for name in batch.names():
            if name in deferred:
                result[name] = Turn(finished_batch=number, deferral=course.work_words(WORK), running_work=WORK)
            elif name in went:
                result[name] = Turn(finished_batch=number, ended=10)
    return result


def test_later_calls_keep_a_deferred_node_in_the_roll_and_out_of_the_batch():
    roll = rolling("a", "bc", "d")
    so_far = course.so_far(roll, turns(roll, deferred="ab"))
    options = roll.turn_options(roll.known["c"], roll.batches[1], so_far)
    assert (options["batch"], options["nodes"]) == (["c"], ["a", "b", "c", "d"])
    assert so_far.durations == []

    roll.settings["a"] = settings(roll_id="other")
    so_far = course.so_far(roll, turns(roll, deferred="a", went="bc"))
    assert roll.turn_options(roll.known["d"], roll.batches[2], so_far)["nodes"] == ["d"]


@pytest.mark.parametrize(("reasons", "held_back"), [([], ""), (["config"], ""), (["version"], "a")])
def test_only_a_server_that_lacks_the_version_holds_back_agents_and_never_a_server(reasons, held_back):
    roll = rolling("S", "T", "a", S={"reasons": reasons})
    so_far = course.so_far(roll, turns(roll, deferred="S"))
    assert (
        "".join(batch.names()[0] for batch in roll.batches[1:] if course.deferral(roll, batch, so_far, 0)) == held_back
    )


@pytest.mark.parametrize(
    ("first", "waits", "left", "goes"),
    [
        ("went", False, 10, True),
        ("went", True, 109, False),
        ("went", True, 110, True),
        ("deferred", False, 1, True),
        ("deferred", False, -1, False),
        ("deferred", True, 99, False),
    ],
)
def test_the_window_counts_a_wait_that_may_come_and_not_one_that_was_in_vain(first, waits, left, goes):
    roll = rolling("a", "b", b={"waits_for": WORK if waits else []})
    roll.deadline = left
    so_far = course.so_far(roll, turns(roll, **{first: "a"}))
    assert bool(course.deferral(roll, roll.batches[1], so_far, now=0)) != goes


def test_under_serial_only_the_last_round_ends_the_run():
    def ending(roll, own):
        calls = closing.calls(roll, course.so_far(roll, own), [], own)
        return [(call["state"], call["nodes"], call["reason"]) for call in calls]

    first = rolling("ab", later="c")
    assert ending(first, turns(first, deferred="a", went="b")) == []
    last = rolling("c")
    last.earlier = course.for_next_round(first, turns(first, deferred="a", went="b"))
    assert ending(last, turns(last, went="c")) == [("deferred", ["a"], "Work outlasted the timeout: Job ci/build.")]


def test_a_later_round_keeps_a_node_as_done_unless_its_own_job_is_another():
    first = rolling("a", later="b", b={"action": "skip"})
    last = rolling("b")
    last.earlier = course.for_next_round(first, turns(first, went="a"))
    assert [entry["name"] for entry in last.known_done()] == ["b"]
    last.settings["b"].method = "reboot"
    assert last.known_done() == []


@pytest.mark.parametrize(("size", "forks"), [(2, 5), (2, 1), (10, 3)])
def test_a_claim_outlasts_mates_that_wait_for_work_and_then_restart(size, forks):
    rounds, timeout = -(-size // forks), 3600
    assert schedule.claim_seconds(timeout, size, forks) > rounds * (2.5 + 2) * timeout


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
    assert site.report("snapshot") == [each["name"] for each in site.call("snapshots")]
    assert_deferred(site, "server-1", "agent-1")

    site.finish("server-1-backup")
    site.reporting_play(**job, timeout=120).succeeded()
    assert site.restarted() == ["server-2", "server-1", "agent-1"]
    assert len(site.call("snapshots")) == 2
