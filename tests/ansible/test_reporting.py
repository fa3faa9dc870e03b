"""A failed hook and a Ctrl-C are reported like any other end of a roll."""

import json
import re

import pytest
from playing import wait_until

RELEASES = ["oldest", "current", "newest"]


@pytest.mark.parametrize(
    ("hook", "release"),
    [("before_drain_tasks", "oldest"), ("before_restart_tasks", "current"), ("after_restart_tasks", "newest")],
)
def test_a_failed_hook_is_in_the_table_the_diagnostics_and_an_event(site, hook, release):
    site = site(servers=1, agents=1)
    site.use_ansible(release)
    upgrade = {"name": "Upgrade", "command": "sh -c 'echo no space left >&2; exit 13'", "loop": [1]}

    run = site.roll("--limit=agent-1", **{hook: site.tasks("mine.yml", {"block": [upgrade]})}).failed()

    row, diagnostics = run.table("OUTCOME")["agent-1"], run.diagnostics()
    assert row["OUTCOME"] == f"FAILED in 'Upgrade' ({hook})"
    assert run.shown.partition("OUTCOME")[2].count("no space left") == 1
    assert "no space left" in run.failure
    [event] = site.failure_events("agent-1")
    for text in (diagnostics["msg"], event):
        assert f"{hook} (mine.yml) failed in 'Upgrade'" in text
    assert "no space left" in diagnostics["msg"]
    assert "non-zero return code" in event
    assert "no space left" not in f"{event} {site.ledger()}", "a command's output may be a pod's"
    site.module(state="drained", name="nowhere", diagnostics_file=str(site.folder / "module.json"))
    assert diagnostics.keys() == json.loads((site.folder / "module.json").read_text()).keys()
    assert (diagnostics["version"], diagnostics["step"]) == (1, hook)


def test_a_hooks_own_call_of_the_module_is_not_taken_for_the_roles(site):
    site = site(servers=1, agents=1)
    site.call("workload", name="web", sim={"run": "never-ready"}, wait=False)
    call = {"state": "healthy", "wait": False, "kubeconfig": site.info["kubeconfig"]}
    hook = site.tasks("mine.yml", {"name": "Look", "noderoll": call})
    run = site.roll("--limit=agent-1", before_drain_tasks=hook).failed()
    assert run.outcomes() == {"agent-1": "FAILED in 'Look' (before_drain_tasks)"}
    assert "web" in str(run.diagnostics()["unhealthy"])


@pytest.mark.parametrize("release", RELEASES)
def test_an_include_that_fails_only_when_it_runs_is_a_failed_hook(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    hook = site.tasks("mine.yml", {"include_tasks": "{{ inventory_hostname }}-only.yml"})
    run = site.roll(before_drain_tasks=hook).failed()
    assert run.outcomes() == {"server-1": "FAILED in 'an include' (before_drain_tasks)"}
    assert "could not be included" in run.diagnostics()["msg"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_hook_with_no_log_keeps_its_error_secret(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    login = {"name": "Log in", "raw": f"cat {site.write('password', 'hunter2')}; false"}
    run = site.roll("-vvv", before_drain_tasks=site.tasks("mine.yml", {"block": [login], "no_log": True}))
    run.failed("hidden by no_log")
    assert "hunter2" not in f"{run.output} {run.diagnostics()} {site.failure_events('server-1')}"


@pytest.mark.parametrize(("release", "connection"), [("oldest", "local"), ("current", "ssh"), ("newest", "local")])
def test_ctrl_c_in_a_drain_shows_the_table_and_leaves_nothing(site, release, connection):
    site = site(servers=1, agents=2)
    site.use_ansible(release)
    if connection == "ssh":
        site.use_ssh()
    site.hold_drain("web", "agent-1")
    run = site.roll("--limit=workers", timeout=0, drain=True, surge=False)
    run.wait_for(lambda: re.search(r"^\[agent-1\] .*default/web", run.output, re.MULTILINE))
    assert site.call_files()

    run.press_ctrl_c().failed("The roll was interrupted")

    assert run.outcomes() == {"agent-1": "INTERRUPTED in the check or drain", "agent-2": "not started"}
    wait_until(lambda: not site.call_files() and not site.call("monitor.report")["claimed"])
    site.assert_nothing_left()


def test_ctrl_c_in_a_hook_names_it_and_the_node_that_is_out(site):
    site = site(servers=1, agents=1)
    with site.roll_held_in("before_restart_tasks", "--limit=agent-1") as run:
        run.press_ctrl_c().failed("Still cordoned and claimed: agent-1")
    assert run.outcomes() == {"agent-1": "INTERRUPTED in before_restart_tasks"}
    assert run.output.count("OUTCOME") == 1
