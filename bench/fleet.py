"""Whole rolls of a large cluster, and of one ten times its size."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from bench.measure import EVICT_ALL, Bench, Run, each_second, figure, module, succeeded
from harness import Json
from harness.crowd import PODS, numbered

# No kubelet confirms that a pod has stopped, and no controller replaces one during the drain.
DRAIN: Json = {"grace_period": 0, "keep_available": False, **EVICT_ALL}


@dataclass(frozen=True)
class Cost:
    megabytes: float
    requests: float
    cpu: float
    peak: float

    def __add__(self, other: "Cost") -> "Cost":
        sums = (self.megabytes + other.megabytes, self.requests + other.requests, self.cpu + other.cpu)
        return Cost(*sums, max(self.peak, other.peak))


def fleet(bench: Bench) -> None:
    """Rolls 100 nodes with 3,000 pods, and 1,000 with 20,000. It takes an hour or two, unless --turns cuts it short."""
    nodes = 6 if bench.small else 100
    small = _roll(bench, nodes, pods=30 * nodes, most_of_healthy=0.25)
    large = _roll(bench, 10 * nodes, pods=200 * nodes, most_of_healthy=0.1)
    _compare(small, large)


def tenfold(bench: Bench) -> None:
    """The same two clusters with `auto`, a Deployment for every ten pods, and a pod replaced each second."""
    nodes = 9 if bench.small else 100
    _compare(_roll_in_batches(bench, nodes, pods=30 * nodes), _roll_in_batches(bench, 10 * nodes, pods=200 * nodes))


def _compare(small: Cost, large: Cost) -> None:
    print("  Ten times the nodes cost, in all:")
    figure("  times the bytes", 10 * large.megabytes / small.megabytes, 15)
    figure("  times the requests", 10 * large.requests / small.requests, 15)
    figure("  times the CPU", 10 * large.cpu / small.cpu, 15)


def churn(bench: Bench) -> None:
    """A turn with and without the saved pods: one of 3,000 is replaced each second, and a restart takes 2 minutes."""
    nodes, restart = (6, 1) if bench.small else (100, 120)
    info, names = _crowd(bench, nodes, pods=30 * nodes)
    # Creating the crowd has stretched the API server's history of changes far beyond its usual length.
    bench.cluster.call("apiserver.restart")
    with _replacing_a_pod_each_second(bench, names[-1]):
        _turn(bench, info, names, 0, restart / 2)
        saved = _turn(bench, info, names, 1, restart)
        listed = _turn(bench, info, names, 2, restart, saves_pods=False)
    figure("a later turn downloads", saved.megabytes, unit="MB")
    figure("without the saved pods", listed.megabytes, unit="MB")
    figure("ratio", saved.megabytes / listed.megabytes, 0.5)


def _replacing_a_pod_each_second(bench: Bench, node: str) -> AbstractContextManager[None]:
    model = bench.cluster.call("get", kind="Pod", name=f"crowd/{numbered('pod', 0)}")

    def replace(number: int) -> None:
        name = f"churn-{number}"
        pod = {"metadata": {"name": name}, "spec": model["spec"] | {"nodeName": node}}
        bench.cluster.call("request", method="POST", path=PODS, body=pod)
        bench.cluster.call("write_status", kind="Pod", name=f"crowd/{name}", status=model["status"])
        if number > 1:
            bench.cluster.call("delete", kind="Pod", name=f"crowd/churn-{number - 1}", grace=0)

    return each_second(replace)


def _crowd(bench: Bench, nodes: int, pods: int, workloads: bool = False) -> tuple[Json, list[str]]:
    info = bench.cluster.reset(controllers=False, kubelets=False)
    bench.cluster.call("crowd", nodes=nodes, pods=pods, owners=pods // 10, leases=True, workloads=workloads)
    return info, [numbered("node", number) for number in range(nodes)]


def _roll(bench: Bench, nodes: int, pods: int, most_of_healthy: float) -> Cost:
    """Gives the mean cost of a node."""
    info, names = _crowd(bench, nodes, pods)
    healthy = _call(bench, info, state="healthy")
    first, *rest = (_turn(bench, info, names, number) for number in range(min(nodes, bench.turns or nodes)))

    print(f"  {nodes} nodes, of which {len(rest) + 1} were rolled")
    later = mean(turn.megabytes for turn in rest)
    figure("  a health check downloads", healthy.megabytes, unit="MB")
    figure("  the first turn", first.megabytes, unit="MB")
    figure("  a later turn", later, unit="MB")
    figure(
        "  the largest of those / the health check", max(t.megabytes for t in rest) / healthy.megabytes, most_of_healthy
    )
    each = _mean(first, rest, nodes)
    _show(each)
    return each


def _roll_in_batches(bench: Bench, nodes: int, pods: int) -> Cost:
    """Gives the mean cost of a node, from the first turns of the plan's largest batch."""
    info, names = _crowd(bench, nodes, pods, workloads=True)
    # The pods that change are on a node that stays.
    rolled = names[:-1]
    with _replacing_a_pod_each_second(bench, names[-1]):
        plan = Run(info, module(info, state="planned", nodes=rolled, max_unavailable="auto", **DRAIN))
        succeeded(plan.finish())
        batches = json.loads(plan.output.read_text().splitlines()[-1])["batches"]
        batch = max(batches, key=len)
        order = [*batch, *(name for name in rolled if name not in batch)]
        together = {"batch": batch, "max_unavailable": len(batch)}
        turns = min(len(batch), bench.turns or len(batch))
        first, *rest = (_turn(bench, info, order, number, together=together) for number in range(turns))

    print(f"  {nodes} nodes in {len(batches)} batches; {turns} of a batch of {len(batch)} were rolled")
    each = _mean(first, rest, len(batch))
    _show(each)
    return each


def _mean(first: Cost, rest: list[Cost], turns: int) -> Cost:
    """The turns that did not run count as the later ones that did."""
    return Cost(
        (first.megabytes + mean(turn.megabytes for turn in rest) * (turns - 1)) / turns,
        (first.requests + mean(turn.requests for turn in rest) * (turns - 1)) / turns,
        (first.cpu + mean(turn.cpu for turn in rest) * (turns - 1)) / turns,
        max(turn.peak for turn in (first, *rest)),
    )


def _show(each: Cost) -> None:
    figure("  for each node: bytes", each.megabytes, unit="MB")
    figure("  requests", each.requests)
    figure("  CPU", each.cpu, unit="s")
    figure("  peak memory", each.peak, 100, "MB")


def _turn(
    bench: Bench,
    info: Json,
    names: list[str],
    number: int,
    restart: float = 0,
    saves_pods: bool = True,
    together: Json | None = None,
) -> Cost:
    def call(state: str) -> Cost:
        if not saves_pods:
            Path(info["scratch"], ".noderoll/pods.gz").unlink(missing_ok=True)
        arguments = {"name": names[number], "nodes": names, "holder": "bench", **DRAIN, **(together or {})}
        return _call(bench, info, state=state, **arguments)

    def pods_here() -> list[Json]:
        pods: list[Json] = bench.cluster.call("list", kind="Pod", fields=f"spec.nodeName={names[number]}")
        return pods

    # The scheduler prefers the least allocated nodes: the one that was drained last, and before that any.
    others = names[len(together["batch"]) if together else 1 :]
    pods = pods_here()
    with ThreadPoolExecutor() as pool:
        preparing = pool.submit(call, "prepared")
        # It waits until the new pods have their nodes.
        while pods_here() and not preparing.done():
            time.sleep(0.5)
        bench.cluster.call("crowd.replace", pods=pods, nodes=[names[number - 1]] if number else others)
        prepared = preparing.result()
    time.sleep(restart)
    bench.cluster.call("crowd.restart", node=names[number])
    return prepared + call("restored")


def _call(bench: Bench, info: Json, **arguments: object) -> Cost:
    bench.cluster.call("proxy.forget")
    call = succeeded(Run(info, module(info, kubeconfig=info["proxy_kubeconfig"], **arguments)).finish())
    requests = bench.cluster.call("proxy.log")
    return Cost(sum(request["bytes"] for request in requests) / 1e6, len(requests), call.cpu, call.megabytes)
