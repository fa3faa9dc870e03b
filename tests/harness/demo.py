"""`make demo`: rolls three nodes with the playbook, then shows a roll that fails and says why."""

import json
import subprocess
import sys
from pathlib import Path

from harness import ROOT, HarnessError, Json, playbook
from harness.client import Client, started

REPLICAS = 4


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def expect(holds: object, what: str) -> None:
    if not holds:
        raise HarnessError(f"expected {what}")


def roll(info: Json, **settings: str) -> int:
    extra = [word for name, value in settings.items() for word in ("-e", f"rke2_rolling_restart_{name}={value}")]
    print("$ ansible-playbook -i inventory", playbook.ROLL, *extra, flush=True)
    # Ansible refuses non-blocking streams, which is what some terminals and CI runners hand out.
    with subprocess.Popen(
        playbook.command(info, playbook.ROLL, *extra),
        cwd=ROOT,
        env=playbook.environment(info),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        for line in run.stdout or ():
            print(line, end="", flush=True)
    return run.returncode


def show_success(cluster: Client, info: Json) -> None:
    say("Rolling every node")
    cluster.call("monitor.track", selector="app=web")
    expect(roll(info) == 0, "the roll to succeed")
    restarted = [restart["node"] for restart in cluster.call("restarts")]
    seen = cluster.call("monitor.report")
    lowest = seen["lowest_ready"]["app=web"]
    say(
        f"Seen from outside: {', '.join(restarted)} restarted, with at most {seen['most_out']} out at once, "
        f"and never fewer than {lowest} of {REPLICAS} web pods ready"
    )
    expect(restarted == list(info["hosts"]), "one restart of each node, in order")
    expect(seen["most_out"] == 1 and lowest >= REPLICAS - 1, "one node out at a time, within the budget")


def show_failure(cluster: Client, info: Json) -> None:
    say("Now the web image cannot be pulled any more. This roll must stop, and say why")
    cluster.call("pods.behave", labels={"app": "web"}, sim={"run": "image-pull"})
    folder = Path(info["scratch"], "diagnostics")
    expect(roll(info, timeout="15s", diagnostics_dir=str(folder)) != 0, "the roll to fail")
    files = list(folder.rglob("*.json"))
    expect(files, "a diagnostics file")
    diagnosis = json.loads(files[0].read_text())
    say(f"That failure was meant. Its diagnostics file has every finding, and begins:\n{diagnosis['msg']}")
    expect("ImagePullBackOff" in diagnosis["msg"], "the diagnosis to name the cause")


def main() -> None:
    say("Starting a real control plane on loopback, with one server and two agents whose kubelets are simulated")
    with started() as cluster:
        info = cluster.reset(servers=1, agents=2)
        say(f"Deploying shop/web: {REPLICAS} replicas, and a budget that lets one go at a time")
        web = {"name": "web", "namespace": "shop", "replicas": REPLICAS, "budget": {"maxUnavailable": 1}}
        cluster.call("workload", **web, sim={"start": 1, "stop": 0.2}, probe=2)
        cluster.call("workload", name="cni", namespace="kube-system", kind="DaemonSet", probe=2)
        show_success(cluster, info)
        show_failure(cluster, info)
    say("Done. The cluster and its files are gone")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        say("Interrupted. The cluster and its files are gone")
        sys.exit(130)
    except HarnessError as error:
        sys.exit(f"The demo went wrong: {error}")
