"""Checks that break nothing. They restart nodes, as a roll does, and run on real RKE2 hosts too."""

import json
import re
import uuid
from pathlib import Path

from .cluster import NAMESPACE, eventually
from .conftest import REPLICAS
from .fragile import REASONS_TO_STAY, fragile_pods_survive
from .monitored import monitored
from .services import called_services


def test_check_mode_walks_the_roll_and_changes_nothing(cluster, roll):
    def everything():
        events = cluster.get("events", "--all-namespaces", "--field-selector=source=noderoll")
        return cluster.pods("web"), cluster.stored(), {event["metadata"]["uid"] for event in events}

    pods, stored, events = everything()
    restarted = cluster.count_restarts()

    with monitored(cluster) as observed:
        run = roll(cluster, "--check").succeeds()

    assert restarted() == []
    assert observed.of("cordoned") == [[]]
    pods_after, stored_after, events_after = everything()
    assert (pods_after, stored_after) == (pods, stored)
    assert events_after <= events
    would_move = {pod for call in run.module_calls for pod in call["result"]["evicted"]}
    assert len({pod for pod in would_move if pod.startswith(f"{NAMESPACE}/")}) == REPLICAS


def test_full_roll_keeps_service_and_quorum_and_is_idempotent_for_its_id(cluster, roll):
    roll_id = f"check-{uuid.uuid4()}"
    order = cluster.servers + cluster.agents
    web, agents = cluster.pods("web"), cluster.pods("agent")
    restarted = cluster.count_restarts()

    with fragile_pods_survive(cluster), called_services(cluster) as services, monitored(cluster) as observed:
        run = roll(cluster, id=roll_id, surge=True).succeeds()
        cluster.assert_healthy()

    assert {name: calls.failed() for name, calls in services.items()} == {"three": [], "single": []}
    assert all(calls.has_moved() for calls in services.values())
    assert run.reasons_to_stay().items() >= REASONS_TO_STAY.items()
    assert "Interruptions were not measured" not in run.output
    assert not re.search(r"Deployment noderoll-\S+  +\d", run.output), "the table names an interruption"
    assert restarted() == order
    assert [nodes for nodes in observed.of("cordoned") if nodes] == [[cluster.node_names[host]] for host in order]
    assert max(map(len, observed.api_servers_down())) <= 1
    assert all(look["served"] for look in observed.of("web"))
    assert min(look["ready"] for look in observed.of("web")) == REPLICAS - 1
    assert not web.keys() & cluster.pods("web").keys()
    assert cluster.pods("agent") == agents

    web = cluster.pods("web")
    again = roll(cluster, id=roll_id).succeeds()

    assert restarted() == order
    assert cluster.pods("web") == web
    assert set(re.findall(r" changed=(\d+) +unreachable=", again.output)) == {"0"}


def test_killed_run_resumes(cluster, roll):
    first, second = cluster.agents[:2]
    restarted = cluster.count_restarts()
    second_restarted = cluster.count_restarts([second])
    run = roll(cluster, limit=[first, second], stable_for=3)

    def has_reached_the_second_restart():
        assert second_restarted() or run.ended

    eventually(has_reached_the_second_restart, 1800)
    run.kill()
    assert restarted() == [first, second]
    assert list(cluster.stored()["claims"]) == [cluster.node_names[second]]

    roll(cluster, limit=[first, second]).succeeds()

    # A restart is repeated only if the kill came before its proof.
    assert restarted() in ([first, second], [first, second, second])
    cluster.assert_healthy()


def test_blocked_drain_is_shown_and_ctrl_c_undoes_it(cluster, roll):
    # The plan refuses a budget that can never open. An operator may open its own, so the drain waits for that one.
    operator = {"apiVersion": "example.com/v1", "kind": "Shop", "name": "web", "uid": str(uuid.uuid4())}

    def allow_unavailable(count, owners=()):
        patch = json.dumps({"metadata": {"ownerReferences": owners}, "spec": {"maxUnavailable": count}})
        cluster.api.kubectl("patch", "pdb/web", f"--namespace={NAMESPACE}", "--type=merge", f"--patch={patch}")

    def names_the_budget():
        assert re.search(f"draining.*{NAMESPACE}/web", run.output) or run.ended

    pods = cluster.pods("web")
    host = next(host for host in reversed(cluster.hosts) if cluster.node_names[host] in pods.values())
    restarted = cluster.count_restarts()
    allow_unavailable(0, owners=[operator])
    try:
        run = roll(cluster, limit=[host], drain=True)
        eventually(names_the_budget, 120)
        assert cluster.cordoned() == [host]

        run.interrupt()

        assert run.wait() != 0
        eventually(cluster.assert_healthy, 60)
    finally:
        allow_unavailable(1)
    assert restarted() == []
    assert cluster.pods("web") == pods


def test_of_two_runs_at_once_one_is_refused(cluster, roll, tmp_path):
    # The gate holds whichever run gets its node, so the two overlap however slow the machine is.
    gate = tmp_path / "gate"
    hook = str(Path(__file__).parent / "hooks/wait_for_gate.yml")
    restarted = cluster.count_restarts()

    def one_has_ended():
        ended = [host for host, run in runs.items() if run.ended]
        assert ended
        return ended[0]

    with monitored(cluster) as observed:
        runs = {
            host: roll(cluster, "-e", json.dumps({"gate": str(gate)}), limit=[host], before_restart_tasks=hook)
            for host in cluster.agents[:2]
        }
        refusal = runs.pop(eventually(one_has_ended, 120)).fails_with(15)
        ((winner, run),) = runs.items()
        claim = cluster.stored()["claims"][cluster.node_names[winner]]
        gate.touch()
        run.succeeds()

    assert cluster.node_names[winner] in refusal["msg"]
    user_host_and_process = claim["holder"].partition("/")[0]
    assert f"claimed by {user_host_and_process} since" in refusal["msg"]
    assert restarted() == [winner]
    assert [nodes for nodes in observed.of("cordoned") if nodes] == [[cluster.node_names[winner]]]
    cluster.assert_healthy()


def test_administrators_cordon_is_kept(cluster, roll):
    agent = cluster.agents[0]
    restarted = cluster.count_restarts()
    cluster.api.kubectl("cordon", cluster.node_names[agent])
    try:
        run = roll(cluster, limit=[agent]).succeeds()

        assert restarted() == [agent]
        cluster.assert_healthy(cordoned=[agent])
        assert any(call["result"].get("cordon_kept") for call in run.module_calls)
    finally:
        cluster.api.kubectl("uncordon", cluster.node_names[agent])
