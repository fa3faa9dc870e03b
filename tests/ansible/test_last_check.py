"""What was true at the end of the drain is asked again just before the restart."""

import re

import pytest

HOOK = "before_restart_tasks"


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_roll_that_is_released_during_the_hook_restarts_nothing(site, release):
    site = site(servers=1, agents=1)
    site.use_ansible(release)
    with site.roll_held_in(HOOK, "--limit=agent-1") as run:
        assert site.module(state="released")["rc"] == 0
    assert "(code 15)" in run.failed().outcomes()["agent-1"]
    assert "Still cordoned" not in run.output
    assert site.restarted() == []
    site.assert_nothing_left()


def test_a_roll_that_is_taken_over_during_the_hook_reboots_nothing(site):
    site = site(servers=1, agents=1)
    site.use_ssh()
    with site.roll_held_in(HOOK, "--limit=agent-1", method="reboot") as run:
        waived = ["reboot", HOOK]
        assert site.module(state="prepared", name="agent-1", holder="other", take_over=True, waive=waived)["rc"] == 0
    assert "(code 15)" in run.failed().outcomes()["agent-1"]
    assert site.restarted() == []
    claim = site.claims()["agent-1"]
    assert (claim["holder"], claim.get("failure")) == ("other", None)


def kill(site, node):
    site.call("node.stop_kubelet", node=node)
    site.call("node.heartbeat", node=node, ready=False)


def test_a_node_that_dies_during_the_hook_stops_the_roll(site):
    site = site(servers=1, agents=2)
    with site.roll_held_in(HOOK, "--limit=agent-1", timeout=15) as run:
        kill(site, "agent-2")
    assert "(code 15)" in run.failed("agent-2").outcomes()["agent-1"]
    assert site.restarted() == []


def test_a_node_that_dies_during_the_hook_is_waited_for(site):
    site = site(servers=1, agents=2)
    with site.roll_held_in(HOOK, "--limit=agent-1") as run:
        kill(site, "agent-2")
    run.wait_for(lambda: re.search(r"^\[agent-1\] .*agent-2", run.output, re.MULTILINE))
    assert site.restarted() == []
    site.call("node.start_kubelet", node="agent-2")
    run.succeeded()
    assert site.restarted() == ["agent-1"]


def test_a_kubelet_that_the_hook_restarted_proves_nothing(site):
    site = site(servers=1, agents=1)
    with site.roll_held_in(HOOK, "--limit=agent-1", restart_command=["true"], timeout=15) as run:
        site.call("node.restart", node="agent-1")
        run.wait_for(lambda: site.call("restarts")[0]["back"])
    assert run.failed().outcomes() == {"agent-1": "FAILED at prove (code 13)"}


def test_with_one_fork_each_restart_of_a_batch_follows_its_own_confirmation(site):
    site = site(servers=1, agents=2)
    run = site.roll("--limit=workers", "--forks=1", max_unavailable=2).succeeded()
    steps = re.findall(r"^(?:ok|changed): \[(agent-\d).*\(item=(confirmed|restart sent)\)", run.output, re.MULTILINE)
    assert steps == [(host, step) for host in ("agent-1", "agent-2") for step in ("confirmed", "restart sent")]
    assert site.call("monitor.report")["most_out"] == 2
    site.assert_nothing_left()


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_server_is_checked_on_another_and_rebooted_itself(site, release):
    site = site(servers=2)
    site.use_ansible(release)
    site.use_ssh()
    run = site.roll("--limit=server-1", method="reboot").succeeded()
    assert "[server-1 -> server-2] => (item=taken out" in run.output
    assert [(restart["node"], restart["reboot"]) for restart in site.call("restarts")] == [("server-1", True)]
    site.assert_nothing_left()
