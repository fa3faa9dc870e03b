"""`max_unavailable: auto`, through the role."""

import re


def test_one_agent_goes_first_and_then_batches_that_keep_a_stores_members_apart(site):
    site = site(servers=1, agents=9)
    site.call("patch", kind="Node", name="server-1", patch={"spec": {"unschedulable": True}})
    on_three = {
        "matchExpressions": [
            {"key": "kubernetes.io/hostname", "operator": "In", "values": ["agent-2", "agent-3", "agent-4"]}
        ]
    }
    apart = {"labelSelector": {"matchLabels": {"app": "store"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_three]}},
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
    }
    site.call("workload", name="store", kind="StatefulSet", replicas=3, pod_spec={"affinity": affinity})
    site.call("workload", name="web", replicas=9, budget={"maxUnavailable": 1})
    site.call("monitor.track", selector="app=web")
    assert "auto would save 5 of these 9 turns" in site.roll("--limit=workers", "--check").succeeded().output

    run = site.roll("--limit=workers", "--forks=2", max_unavailable="auto").succeeded()

    turns = {node: int(row["TURN"]) for node, row in run.table("ACTION").items()}
    assert [*turns.values()] == [1, 2, 2, 2, 3, 3, 3, 4, 4]
    assert [turns[f"agent-{number}"] for number in (1, 2, 3, 4)] == [1, 2, 3, 4]
    assert re.search(r"Run with\s+--forks\s+3", run.output)
    assert sorted(site.restarted()) == sorted(turns)
    seen = site.call("monitor.report")
    assert (seen["lowest_ready"]["app=web"], seen["most_out"]) == (8, 4), "the server has a cordon of its own"
