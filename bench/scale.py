"""A whole roll through the role with `max_unavailable: auto`, and one of ten times the cluster."""

import itertools
import json

from bench.measure import Bench, Run, Sample, each_second, figure, reach_api_directly, succeeded
from harness import HarnessError, Json, playbook

DEPLOYMENTS_PER_NODE, DEPLOYMENTS_PER_NAMESPACE, REPLICAS = 2, 10, 10
FORKS = 10
DEADLINE = 3 * 3600


def scale(bench: Bench) -> None:
    """Rolls 30 and 300 nodes with 20 pods each, while a pod is replaced each second. It takes ten minutes or more."""
    count = 6 if bench.small else 30
    (small, small_requests), (large, large_requests) = roll(bench, count), roll(bench, 10 * count)
    print("  Ten times the cluster costs:")
    figure("  times the time", large.seconds / small.seconds, 15)
    figure("  times the CPU", large.cpu / small.cpu, 15)
    figure("  times the requests", large_requests / small_requests, 15)


def roll(bench: Bench, count: int) -> tuple[Sample, int]:
    """Its CPU is that of Ansible and of all calls of the module. It gives their requests too."""
    info = _cluster(bench, count)
    flags = (f"--forks={FORKS}", f"--extra-vars={json.dumps({'rke2_rolling_restart_max_unavailable': 'auto'})}")

    def replace_a_pod(number: int) -> None:
        pods = bench.cluster.call("list", kind="Pod", fields="metadata.namespace=busy")
        path = f"/api/v1/namespaces/busy/pods/{pods[number % len(pods)]['metadata']['name']}"
        # A drain may have taken it since.
        if (code := bench.cluster.call("request", method="DELETE", path=path)["code"]) not in (200, 404):
            raise HarnessError(f"a pod could not be replaced: {code}")

    bench.cluster.call("audit.forget")
    with each_second(replace_a_pod):
        sample = succeeded(Run(info, playbook.command(info, playbook.ROLL, *flags), DEADLINE).finish())
    if sorted(restart["node"] for restart in bench.cluster.call("restarts")) != sorted(info["hosts"]):
        raise HarnessError("the roll did not restart each node once")
    requests = len(bench.cluster.call("audit.requests"))
    print(f"  {count} nodes")
    figure("  time", sample.seconds, unit="s")
    figure("  CPU", sample.cpu, unit="s")
    figure("  requests", requests)
    return sample, requests


def _cluster(bench: Bench, count: int) -> Json:
    info = bench.cluster.reset(servers=3, agents=count - 3)
    reach_api_directly(info)
    bench.cluster.call("workload", name="cni", kind="DaemonSet", probe=2)
    bench.cluster.call("workload", name="busy", namespace="busy", replicas=REPLICAS)
    # All start side by side, and are then waited for.
    for waits, number in itertools.product((False, True), range(DEPLOYMENTS_PER_NODE * count)):
        namespace = f"team-{number // DEPLOYMENTS_PER_NAMESPACE}"
        bench.cluster.call(
            "workload", name=f"app-{number}", namespace=namespace, replicas=REPLICAS, probe=2, wait=waits
        )
    return info
