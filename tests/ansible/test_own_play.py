"""The role in someone's own play."""

import pytest
from playing import ROLE

INCLUDE = {"include_role": {"name": ROLE}}


def test_a_handler_rolls_only_the_notified_hosts_and_the_plays_order_does_not_count(site):
    site = site(servers=1, agents=3)
    play = {
        "order": "reverse_inventory",
        "tasks": [{"debug": {}, "changed_when": "inventory_hostname in ['agent-1', 'agent-2']", "notify": "Restart"}],
        "handlers": [{"name": "Restart", "set_fact": {"restart_wanted": True}}],
        "post_tasks": [{"import_role": {"name": ROLE}, "when": "restart_wanted is defined"}],
    }
    site.play(play).succeeded()
    assert site.restarted() == ["agent-1", "agent-2"]
    site.assert_nothing_left()


def test_each_inclusion_is_a_roll_of_its_own(site):
    site = site(servers=1, agents=1)
    site.play({"tasks": [INCLUDE, INCLUDE | {"when": "inventory_hostname == 'agent-1'"}]}).succeeded()
    assert site.restarted() == ["server-1", "agent-1", "agent-1"]


def test_a_failed_hook_stops_the_roll_although_the_play_ignores_errors(site):
    site = site(servers=1, agents=2)
    site.host("agent-1")["rke2_rolling_restart_before_restart_tasks"] = "upgrade.yml"
    site.write("upgrade.yml", [{"name": "Upgrade", "fail": {"msg": "the disk is full"}}])
    play = {"hosts": "workers", "ignore_errors": True, "ignore_unreachable": True, "any_errors_fatal": True}

    run = site.play(play | {"roles": [ROLE]}).failed(
        "failed in 'Upgrade': the disk is full", "Still cordoned and claimed"
    )

    assert run.outcomes() == {"agent-1": "FAILED in 'Upgrade' (before_restart_tasks)", "agent-2": "not started"}
    assert site.restarted() == []
    assert "the disk is full" in str(site.ledger())


def test_a_host_that_is_lost_in_its_turn_stops_the_roll(site):
    site = site(servers=1, agents=2)
    site.cut_off("agent-1")
    site.host("agent-1")["ansible_connection"] = "local"
    lose = site.write("lose.yml", [{"raw": "true", "vars": {"ansible_connection": "ssh"}}])
    run = site.play({"hosts": "workers", "roles": [ROLE]}, before_restart_tasks=str(lose)).failed("stopped at agent-1")
    assert run.outcomes() == {"agent-1": "FAILED in before_restart_tasks, host lost", "agent-2": "not started"}
    assert site.restarted() == []


def test_serial_is_one_roll_that_resumes(site):
    site = site(servers=1, agents=1)
    site.host("agent-1")["rke2_rolling_restart_before_drain_tasks"] = str(site.write("stop.yml", [{"fail": {}}]))
    site.play({"serial": 1, "roles": [ROLE]}).failed("stopped at agent-1")
    del site.host("agent-1")["rke2_rolling_restart_before_drain_tasks"]
    site.play({"serial": 1, "roles": [ROLE]}).succeeded()
    assert site.restarted() == ["server-1", "agent-1"]
    assert site.call("get", kind="ConfigMap", name="kube-system/noderoll") is None


def test_serial_with_the_role_twice_restarts_each_node_twice(site):
    site = site(servers=1, agents=1)
    site.play({"serial": 1, "tasks": [INCLUDE, INCLUDE]}).succeeded()
    assert site.restarted() == ["server-1", "server-1", "agent-1", "agent-1"]


def test_a_rescue_does_not_let_serial_go_on(site):
    site = site(servers=1, agents=1)
    site.host("server-1")["rke2_rolling_restart_before_drain_tasks"] = str(site.write("stop.yml", [{"fail": {}}]))
    run = site.play({"serial": 1, "tasks": [{"block": [INCLUDE], "rescue": [{"debug": {}}]}]}).succeeded()
    assert "stopped in an earlier round" in run.output
    site.assert_untouched()


@pytest.mark.parametrize(
    ("play", "reason"),
    [
        ({"strategy": "free", "roles": [ROLE]}, "Use strategy: linear"),
        ({"hosts": "workers:masters", "serial": 1, "roles": [ROLE]}, "agent-1 would go before the server server-1"),
        ({"serial": 1, "order": "shuffle", "roles": [ROLE]}, "With serial and order: shuffle"),
        ({"tasks": [INCLUDE | {"run_once": True}]}, "Remove delegate_to and run_once"),
        (
            {"tasks": [{"fail": {}, "when": "'workers' in group_names"}, INCLUDE]},
            "agent-1 failed, could not be reached",
        ),
        ({"roles": [{"role": ROLE, "vars": {f"{ROLE}_after_restart_tasks": "typo.yml"}}]}, "names typo.yml"),
        ({"vars": {f"{ROLE}_metod": "reboot"}, "roles": [ROLE]}, f"Did you mean {ROLE}_method?"),
        ({"vars": {f"{ROLE}_method": "Reboot"}, "ignore_errors": True, "roles": [ROLE]}, "Give service or reboot"),
        (
            {"vars": {"rke2_drain_node_during_upgrade": "ture"}, "roles": [ROLE]},
            "drain must be auto, movable, true or false",
        ),
    ],
    ids=["free", "serial", "shuffle", "run_once", "failed_earlier", "missing_hook", "name", "method", "boolean"],
)
def test_an_unsafe_arrangement_is_refused(site, play, reason):
    site = site(servers=1, agents=1)
    site.play(play).failed(reason)
    site.assert_untouched()
