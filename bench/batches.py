"""Plans and batches in a large cluster."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measure import EVICT_ALL, Bench, Run, Sample, figure, module, succeeded
from harness import HarnessError, Json
from harness.crowd import numbered


def batch(bench: Bench) -> None:
    """The CPU of plans for 1,000 nodes with 20,000 pods, and of a batch of 250, also with 110 owners on each node."""
    nodes = 20 if bench.small else 1000
    info = _crowded(bench, nodes, pods=20 * nodes, owners=2 * nodes)
    for limit in ("1", "5%", "25%", "100%"):
        plan = succeeded(Run(info, module(info, state="planned", max_unavailable=limit, **EVICT_ALL)).finish())
        figure(f"the plan at max_unavailable {limit}: CPU", plan.cpu, 3, "s")
    _first_calls(bench, info, nodes // 4, "20 pods each")

    info = _crowded(bench, nodes // 4 + 1, pods=110 * (nodes // 4 + 1), owners=110 * (nodes // 4 + 1))
    _first_calls(bench, info, nodes // 4, "110 owners each")


def whole(bench: Bench) -> None:
    """Takes a batch of 250 nodes with 110 owners each out, and then restores it. Five calls run at a time."""
    size = 12 if bench.small else 250
    info = _crowded(bench, size + 1, pods=110 * (size + 1), owners=110 * (size + 1))
    names = [numbered("node", number) for number in range(size)]

    def call(state: str, name: str) -> Sample:
        # The drains outlast the reservations, so that one of them checks the batch again.
        return succeeded(Run(info, module(info, state=state, name=name, claim_for="5m", **_of(names))).finish())

    def take_out(name: str) -> Sample:
        sample = call("prepared", name)
        bench.cluster.call("crowd.replace", pods=pods_on[name], nodes=[numbered("node", size)])
        bench.cluster.call("crowd.restart", node=name)
        return sample

    pods_on = defaultdict(list)
    for pod in bench.cluster.call("list", kind="Pod"):
        pods_on[pod["spec"]["nodeName"]].append(pod)
    for state, step in (("prepared", take_out), ("restored", partial(call, "restored"))):
        with ThreadPoolExecutor(5) as forks:
            calls = [step(names[0]), *forks.map(step, names[1:])]
        figure(f"{state}: the most CPU of a call", max(call.cpu for call in calls), 5, "s")
        figure("  peak memory", max(call.megabytes for call in calls), 100, "MB")
    if any(node["spec"].get("unschedulable") for node in bench.cluster.call("list", kind="Node")):
        raise HarnessError("a node was left cordoned")


def _of(batch: list[str]) -> Json:
    # No kubelet confirms that a pod has stopped, and no controller replaces it.
    draining = {"grace_period": 0, "keep_available": False, **EVICT_ALL}
    return {"holder": "bench", "batch": batch, "max_unavailable": len(batch), "timeout": "1h", **draining}


def _crowded(bench: Bench, nodes: int, pods: int, owners: int) -> Json:
    info = bench.cluster.reset(controllers=False, kubelets=False)
    bench.cluster.call("crowd", nodes=nodes, pods=pods, owners=owners, leases=True)
    return info


def _first_calls(bench: Bench, info: Json, size: int, label: str) -> None:
    names = [numbered("node", number) for number in range(size)]
    for which, name, target in (("first", names[0], 5), ("second", names[1], None)):
        bench.cluster.call("audit.forget")
        call = succeeded(Run(info, module(info, state="prepared", name=name, **_of(names))).finish())
        figure(f"{label}, the {which} call: CPU", call.cpu, target, "s")
        figure("  requests", len(bench.cluster.call("audit.requests")))
        figure("  peak memory", call.megabytes, 100, "MB")
