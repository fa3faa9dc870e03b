"""The health check on big clusters, and what a wait costs."""

import functools
import http.client
import re
import ssl
import time
from collections import Counter
from collections.abc import Callable
from urllib.parse import urlsplit

from bench.measure import Bench, Run, Sample, figure, kubectl, module, race, succeeded
from harness import HarnessError, Json
from harness.crowd import numbered

PODS_PER_NODE = 50


def crowded(bench: Bench, pods: int) -> Json:
    pods //= 50 if bench.small else 1
    info = bench.cluster.reset(controllers=False, kubelets=False)
    bench.cluster.call("crowd", pods=pods, nodes=pods // PODS_PER_NODE)
    return info


def download(info: Json) -> Sample:
    """The server's share: the same pages as the module asks for, with nothing decoded."""
    trust = ssl.create_default_context(cafile=info["ca_cert"])
    connection = http.client.HTTPSConnection(urlsplit(info["url"]).netloc, timeout=60, context=trust)
    headers = {"Authorization": f"Bearer {info['tokens']['admin']}", "Accept": "application/vnd.kubernetes.protobuf"}
    started, token = time.time(), ""
    while True:
        connection.request("GET", f"/api/v1/pods?limit=500&continue={token}", headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            raise HarnessError(f"a list of pods was answered with {response.status}")
        # The token is JSON in base64, in the list's metadata ahead of the first pod.
        if not (more := re.search(rb"eyJ[\w-]+", response.read()[:400])):
            return Sample(time.time() - started, 0, None)
        token = more[0].decode()


@functools.cache
def read_all(bench: Bench, pods: int) -> tuple[Sample, Sample, Sample]:
    info = crowded(bench, pods)
    contenders: dict[str, Callable[[], Sample]] = {
        f"noderoll, {pods:,} pods": lambda: succeeded(Run(info, module(info, state="healthy")).finish()),
        f"kubectl get pods -A, {pods:,} pods": lambda: succeeded(Run(info, kubectl("get", "pods", "-A")).finish()),
        f"a bare download, {pods:,} pods": lambda: download(info),
    }
    # None is timed with a cold cache, be it the server's or kubectl's own.
    for warm_up in contenders.values():
        warm_up()
    ours, theirs, bare = race(bench.runs, contenders).values()
    return ours, theirs, bare


def health(bench: Bench) -> None:
    """state: healthy on 5,000 pods of about 5 KB, and 100 nodes."""
    ours, theirs, _ = read_all(bench, 5_000)
    figure("noderoll / kubectl get pods -A", ours.seconds / theirs.seconds, 0.6)
    figure("peak memory", ours.megabytes, 40, "MB")


def huge(bench: Bench) -> None:
    """state: healthy on 50,000 pods and 1,000 nodes."""
    (small, _, small_bare), (ours, theirs, bare) = read_all(bench, 5_000), read_all(bench, 50_000)
    figure("noderoll / kubectl get pods -A", ours.seconds / theirs.seconds)
    figure("time for 50,000 pods / time for 5,000", ours.seconds / small.seconds, 10)
    figure("the same for a bare download", bare.seconds / small_bare.seconds)
    figure("peak memory", ours.megabytes, 100, "MB")


def latency(bench: Bench) -> None:
    """From just before the last of 5,000 pods is made Ready, to the exit."""
    info = crowded(bench, 5_000)
    pod = numbered("pod", 0)

    def set_ready(status: str) -> None:
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        bench.cluster.call("request", method="PATCH", path=f"/api/v1/namespaces/crowd/pods/{pod}/status", body=patch)

    def react(agent: str, command: list[str]) -> Sample:
        set_ready("False")
        bench.cluster.call("audit.forget")
        run = Run(info, command)
        while not bench.cluster.call("audit.requests", agent=agent, verb="watch", resource="pods"):
            if time.time() > run.started + 60:
                raise HarnessError(f"{command} never watched pods:\n{run.output.read_text()}")
            time.sleep(0.1)
        time.sleep(1)
        run.started = time.time()
        set_ready("True")
        return succeeded(run.finish())

    ours, _ = race(
        bench.runs,
        {
            "noderoll": lambda: react("noderoll/", module(info, state="healthy")),
            "kubectl wait, for that one pod": lambda: react(
                "kubectl/", kubectl("wait", "--for=condition=Ready", "--namespace=crowd", f"pod/{pod}")
            ),
        },
    ).values()
    figure("noderoll", ours.seconds, 0.3, "s")


def idle(bench: Bench) -> None:
    """The requests in the first minute of a wait during which nothing happens, start-up included."""
    seconds = 5 if bench.small else 60

    def requests(agent: str, workload: Json, command: Callable[[Json], list[str]]) -> list[Json]:
        info = bench.cluster.reset(agents=2)
        bench.cluster.call("workload", name="web", node="agent-1", **workload)
        run = Run(info, command(info))
        if run.finish().seconds < seconds:
            raise HarnessError(f"{command(info)} did not wait:\n{run.output.read_text()}")
        return [
            each for each in bench.cluster.call("audit.requests", agent=agent) if each["at"] < run.started + seconds
        ]

    timeout = seconds + 1
    unready = {"sim": {"run": "never-ready"}, "wait": False}
    blocked = {"budget": {"minAvailable": 1}}
    waits: list[tuple[str, Json, Json]] = [
        ("healthy", unready, {"state": "healthy"}),
        ("a blocked drain", blocked, {"state": "drained", "name": "agent-1"}),
    ]
    for name, workload, arguments in waits:
        seen = requests("noderoll/", workload, functools.partial(module, timeout=timeout, **arguments))
        uris = (each["uri"] for each in seen if each["verb"] == "list" and not each["namespace"])
        lists = Counter(re.sub(r"&?resourceVersion\w*=\w*", "", uri) for uri in uris)
        figure(f"{name}: requests", len(seen), 30)
        figure(f"{name}: cluster-wide lists repeated", lists.total() - len(lists), 0)
    seen = requests("kubectl/", blocked, lambda _: kubectl("drain", "agent-1", f"--timeout={timeout}s"))
    figure("a blocked kubectl drain: requests", len(seen))
