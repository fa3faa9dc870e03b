"""Whole rolls of a large cluster, and of one ten times its size."""

from dataclasses import dataclass
from statistics import mean

from bench.measure import EVICT_ALL, Bench, Run, figure, module, succeeded
from harness import Json
from harness.crowd import numbered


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
    print("  Ten times the nodes cost, in all:")
    figure("  times the bytes", 10 * large.megabytes / small.megabytes, 15)
    figure("  times the requests", 10 * large.requests / small.requests, 15)
    figure("  times the CPU", 10 * large.cpu / small.cpu, 15)


def _roll(bench: Bench, nodes: int, pods: int, most_of_healthy: float) -> Cost:
    """Gives the mean cost of a node. The turns that --turns leaves out count as the later ones that ran."""
    info = bench.cluster.reset(controllers=False, kubelets=False)
    bench.cluster.call("crowd", nodes=nodes, pods=pods, owners=pods // 10, leases=True)
    names = [numbered("node", number) for number in range(nodes)]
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
    each = Cost(
        (first.megabytes + later * (nodes - 1)) / nodes,
        (first.requests + mean(turn.requests for turn in rest) * (nodes - 1)) / nodes,
        (first.cpu + mean(turn.cpu for turn in rest) * (nodes - 1)) / nodes,
        max(turn.peak for turn in (first, *rest)),
    )
    figure("  for each node: bytes", each.megabytes, unit="MB")
    figure("  requests", each.requests)
    figure("  CPU", each.cpu, unit="s")
    figure("  peak memory", each.peak, 100, "MB")
    return each


def _turn(bench: Bench, info: Json, names: list[str], number: int) -> Cost:
    # No kubelet confirms that a pod has stopped, and no controller replaces it while the drain waits.
    draining = {"grace_period": 0, "keep_available": False, **EVICT_ALL}
    options = {"name": names[number], "nodes": names, "holder": "bench", **draining}
    pods = bench.cluster.call("list", kind="Pod", fields=f"spec.nodeName={names[number]}")
    prepared = _call(bench, info, state="prepared", **options)
    # The scheduler prefers the least allocated nodes: the one that was drained last, and before that any.
    bench.cluster.call("crowd.replace", pods=pods, nodes=[names[number - 1]] if number else names[1:])
    bench.cluster.call("crowd.restart", node=names[number])
    return prepared + _call(bench, info, state="restored", **options)


def _call(bench: Bench, info: Json, **arguments: object) -> Cost:
    bench.cluster.call("proxy.forget")
    call = succeeded(Run(info, module(info, kubeconfig=info["proxy_kubeconfig"], **arguments)).finish())
    requests = bench.cluster.call("proxy.log")
    return Cost(sum(request["bytes"] for request in requests) / 1e6, len(requests), call.cpu, call.megabytes)
