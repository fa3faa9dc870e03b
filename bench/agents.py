"""Agents side by side: `max_unavailable: auto` against a loop of kubectl with `serial: 20%`."""

import itertools
import json
import math
from dataclasses import dataclass

from bench.measure import EVICT_ALL, Bench, Run, Sample, figure, race, reach_api_directly, succeeded
from harness import HarnessError, Json, playbook

AUTO, LOOP = "max_unavailable: auto", "the kubectl loop"
STOP_SECONDS = 1


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    replicas: int
    start_seconds: int
    # What its budget allows, or else its own rollout: a quarter of a Deployment, and at least one pod.
    may_lack: int
    has_budget: bool = False

    def least_seconds(self) -> int:
        """Every pod moves once, and only `may_lack` at a time."""
        return math.ceil(self.replicas / self.may_lack) * self.start_seconds

    def wait_seconds(self, pods: int) -> int:
        """Until the last of so many pods may be evicted."""
        return max(math.ceil(pods / self.may_lack) - 1, 0) * self.start_seconds


def _workloads(count: int) -> list[Workload]:
    return [
        Workload("web", "Deployment", 2 * count, 5, count // 2, has_budget=True),
        Workload("api", "Deployment", 6, 5, 1, has_budget=True),
        Workload("shop", "Deployment", count, 5, count // 4),
        Workload("login", "Deployment", 2, 5, 1),
        Workload("queue", "StatefulSet", 3, 10, 1, has_budget=True),
        Workload("store", "StatefulSet", 3, 10, 1),
    ]


def agents(bench: Bench) -> None:
    """18 and 60 simulated agents whose restarts take 10 and 60 s, with six workloads. It takes 40 minutes a run."""
    for count, restart_seconds in [(6, 1)] if bench.small else [(18, 10), (18, 60), (60, 10), (60, 60)]:
        compare(bench, count, restart_seconds)


def compare(bench: Bench, count: int, restart_seconds: int) -> None:
    workloads = _workloads(count)
    fewest = {name: {each.name: each.replicas for each in workloads} for name in (AUTO, LOOP)}
    settings = {
        f"rke2_rolling_restart_{name}": value for name, value in (EVICT_ALL | {"max_unavailable": "auto"}).items()
    }

    def roll(contender: str, path: str) -> Sample:
        info = _cluster(bench, count, restart_seconds, workloads)
        flags = ("--limit=workers,localhost", f"--forks={count}", f"--extra-vars={json.dumps(settings)}")
        sample = succeeded(Run(info, playbook.command(info, path, *flags)).finish())
        restarted = [restart["node"] for restart in bench.cluster.call("restarts")]
        if not len(restarted) == len(set(restarted)) == count:
            raise HarnessError(f"{contender} did not restart each agent once")
        seen = bench.cluster.call("monitor.report")["lowest_ready"]
        fewest[contender] = {name: min(ready, seen[f"app={name}"]) for name, ready in fewest[contender].items()}
        return sample

    print(f"  {count} agents, restarts of {restart_seconds} s")
    contenders = {AUTO: lambda: roll(AUTO, playbook.ROLL), LOOP: lambda: roll(LOOP, "bench/serial_loop.yml")}
    auto, loop = race(bench.runs, contenders).values()
    figure("auto / the loop", auto.seconds / loop.seconds, 0.5)
    figure("the least time that the workloads allow", max(each.least_seconds() for each in workloads), unit="s")
    figure("  and with the restarts, in batches", _least_seconds(count, restart_seconds, workloads), unit="s")
    for each in workloads:
        floor, ours = each.replicas - each.may_lack, fewest[AUTO][each.name]
        print(f"  fewest ready of {each.name}'s {each.replicas}: {ours}, and {fewest[LOOP][each.name]} in the loop")
        if ours < floor:
            raise HarnessError(f"{each.name} fell below its floor of {floor}")


def _least_seconds(count: int, restart_seconds: int, workloads: list[Workload]) -> int:
    """One agent goes alone, and then a third at a time. The pods are spread evenly, and nothing else takes any time."""
    sizes = [1, *(min(count // 3, count - first) for first in range(1, count, count // 3))]
    waits = (max(each.wait_seconds(each.replicas * size // count) for each in workloads) for size in sizes)
    return sum(wait + STOP_SECONDS + restart_seconds for wait in waits)


def _cluster(bench: Bench, count: int, restart_seconds: int, workloads: list[Workload]) -> Json:
    info = bench.cluster.reset(servers=3, agents=count)
    for name in info["hosts"]:
        bench.cluster.call("node.on_restart", node=name, down=restart_seconds)
    reach_api_directly(info)
    is_agent = {"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"}]}
    on_agents = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [is_agent]}}}
    bench.cluster.call("workload", name="cni", kind="DaemonSet", probe=2)
    # All start side by side, and are then waited for.
    for waits, each in itertools.product((False, True), workloads):
        bench.cluster.call(
            "workload",
            name=each.name,
            kind=each.kind,
            replicas=each.replicas,
            budget={"maxUnavailable": each.may_lack} if each.has_budget else None,
            sim={"start": each.start_seconds, "stop": STOP_SECONDS},
            probe=2,
            pod_spec={"affinity": on_agents},
            wait=waits,
        )
    for each in workloads:
        bench.cluster.call("monitor.track", selector=f"app={each.name}")
    return info
