"""The role's part of the fault test: whole rolls over ssh under seeded faults, run again until they are done.

`NODEROLL_SEEDS` picks the seeds, as `7` or `1-500`. A run of Ansible costs many calls of the module, so the role gets
one seed in 25. Those in a row kill the controller at each step in turn. A seed fixes the faults; timing is real.
"""

import os
import random
import time

import pytest
from playing import DEADLINE, wait_until

ONE_IN = 25
STEPS = ["begun", "prepared", "confirmed", "restarted", "booted", "proved", "restored", "finished"]
# With the range of their seconds. A licence lasts for less than the latest.
SESSION_FAULTS = {"late": (2, 9), "dropped": (0.05, 1), "answer_lost": (0, 0), "refused": (0, 0)}
NODES = ["server-1", "agent-1"]
KURED = "ops/kured"
TOKEN, LAST_WORDS = "hunter2-of-a-gate", "hunter2-of-a-tenant"


def seeds():
    first, _dash, last = os.environ.get("NODEROLL_SEEDS", f"1-{ONE_IN}").partition("-")
    return [seed for seed in range(int(first), int(last or first) + 1) if seed % ONE_IN == 0]


def install_kured(site):
    labels = {"app": "kured"}
    pod = {"nodeSelector": {"no": "node"}, "containers": [{"name": "kured", "image": "kured"}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    metadata = {"namespace": "ops", "name": "kured"}
    site.call("apply", objects=[{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}])


def set_kured_lock(site, lock):
    patch = {"metadata": {"annotations": {"weave.works/kured-node-lock": lock}}}
    site.call("patch", kind="DaemonSet", name=KURED, patch=patch)


def let_kured_work(site, session, run, meanwhile):
    """On a node that is not in the roll, from before a turn's first check."""
    run.wait_for(session.has_struck)
    set_kured_lock(site, '{"nodeID": "agent-2", "created": "2020-01-01T00:00:00Z", "TTL": 0}')
    session.let_go()
    run.wait_for(lambda: "kured is working on agent-2" in run.output)
    site.assert_untouched()
    meanwhile()
    set_kured_lock(site, None)


def plant_secrets(site):
    """A tenant's pod that has failed with a secret in its last words. Returns a gate with a token."""
    [pod] = site.call("workload", name="tenant", kind="Pod", node="agent-2", pod_spec={"restartPolicy": "Never"})
    ended = {"running": None, "terminated": {"exitCode": 1, "reason": "Error", "message": LAST_WORDS}}
    container = {**pod["status"]["containerStatuses"][0], "ready": False, "state": ended}
    status = {"phase": "Failed", "message": LAST_WORDS, "containerStatuses": [container]}
    site.call("write_status", kind="Pod", name="tenant", status=status)
    site.environment |= {"GATE_TOKEN": TOKEN, "TMPDIR": str(site.folder)}
    return {
        "query": "ALERTS",
        "url": site.call("prometheus.start")["url"],
        "token": "{{ lookup('env', 'GATE_TOKEN') }}",
    }


def assert_nothing_leaked(site):
    """The controller's files include those of a killed run, and the log of ssh's command lines."""
    assert [path for path in site.folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()] == []
    stored = [site.call("list", kind=kind) for kind in ("Event", "ConfigMap")]
    assert "hunter2" not in f"{stored} {(site.folder / 'ssh-commands').read_text()}"


@pytest.mark.parametrize("seed", seeds())
def test_a_roll_over_ssh_under_faults_finishes_safely(site, seed):
    draw, kill_at = random.Random(seed), STEPS[seed // ONE_IN % len(STEPS)]
    site = site(servers=1, agents=2)
    site.use_ssh()
    site.inventory["rke2_cluster"]["vars"]["ansible_ssh_retries"] = draw.choice([0, 2])
    site.call("workload", name="web", replicas=3, budget={"maxUnavailable": 1})
    site.call("monitor.track", selector="app=web")
    install_kured(site)
    method = "reboot" if kill_at == "booted" else draw.choice(["service", "reboot"])
    hook_before = {"confirmed": "before_restart_tasks", "proved": "verify_tasks", "finished": "after_restart_tasks"}
    hooks = {hook: site.hook(hook) for step, hook in hook_before.items() if step == kill_at or draw.random() < 0.2}
    # The first node's first steps are kured's.
    victim = NODES[1] if kill_at in ("begun", "prepared") else draw.choice(NODES)
    spoils_config, gate = draw.random() < 0.3, plant_secrets(site)
    rival = site.disturb(NODES[0], "begun", "held")
    killer = None if spoils_config else site.disturb(victim, kill_at, "noticed")
    for fault, seconds in SESSION_FAULTS.items():
        step = draw.choice(["prepared", "restarted", "restarted", "restored"])
        site.disturb(draw.choice(NODES), step, fault, draw.uniform(*seconds))

    def start():
        return site.reporting_play(f"--limit={','.join(NODES)}", method=method, drain=True, gates=[gate], **hooks)

    def set_config(text):
        site.call("node.change_config", node=NODES[0], text=text)

    run = start()
    let_kured_work(site, rival, run, lambda: spoils_config and set_config("token: ["))
    if spoils_config:
        assert "(code 15)" in run.failed("config.yaml").outcomes()[NODES[0]]
        assert site.restarted() == []
        set_config("debug: true")
        killer, run = site.disturb(victim, kill_at, "noticed"), start()
    # The last step is soon over, and a roll that has been closed is not one that a rerun goes on with.
    no_end = site.disturb(None, "closed", "late", DEADLINE)
    run.wait_for(killer.has_struck)
    time.sleep(draw.uniform(0, 0.5))
    run.kill()
    wait_until(lambda: not site.processes())
    no_end.due.unlink(missing_ok=True)
    assert_nothing_leaked(site)
    # A restart that was sent and not proved is the one thing that a rerun repeats.
    is_unproved = site.claims().get(victim, {}).get("phase") == "prepared" and victim in site.restarted()

    start().succeeded()

    restarts = site.call("restarts")
    assert sorted(site.restarted()) == sorted([*NODES, *[victim] * is_unproved])
    assert all(each["cordoned"] and not each["pods"] and each["reboot"] == (method == "reboot") for each in restarts)
    seen = site.call("monitor.report")
    assert (seen["most_out"], seen["lowest_ready"]["app=web"] >= 2) == (1, True)
    assert site.report("complete") == [True]
    assert site.module(state="status")["rolls"] == []
    assert not [
        node for node in site.call("list", kind="Node") if "autoscaler" in str(node["metadata"].get("annotations"))
    ]
    site.assert_nothing_left()
    assert_nothing_leaked(site)
