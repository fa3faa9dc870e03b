"""`make demo`: upgrades three nodes with a pause, then shows a pod that stays and a service that is saved."""

import json
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, HarnessError, Json, playbook
from harness.client import Client, started

REPLICAS = 4
OLD_VERSION, NEW_VERSION = "v1.33.4+rke2r1", "v1.34.3+rke2r1"
# It waits while the file `hold` exists, so that the pause always comes during the first node's turn.
INSTALL = """\
- name: Install the new version
  ansible.builtin.shell: |
    touch {scratch}/installing
    while [ -e {scratch}/hold ]; do sleep 0.2; done
    install-rke2 {version}
"""


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def expect(holds: object, what: str) -> None:
    if not holds:
        raise HarnessError(f"expected {what}")


def play(info: Json, path: str, *arguments: str) -> int:
    print("$ ansible-playbook -i inventory", path, shlex.join(arguments), flush=True)
    # Ansible refuses non-blocking streams, which is what some terminals and CI runners hand out.
    with subprocess.Popen(
        playbook.command(info, path, *arguments),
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


def roll(info: Json, **settings: object) -> int:
    variables = {f"rke2_rolling_restart_{name}": value for name, value in settings.items()}
    return play(info, playbook.ROLL, "-e", json.dumps(variables))


def control(info: Json, name: str, *arguments: str) -> None:
    expect(play(info, f"playbooks/{name}.yml", *arguments) == 0, f"the playbook {name} to succeed")


def upgrade(info: Json) -> int:
    install = Path(info["scratch"], "install.yml")
    install.write_text(INSTALL.format(scratch=shlex.quote(info["scratch"]), version=NEW_VERSION))
    return roll(
        info, expect_version=NEW_VERSION, only_if=["version"], etcd_snapshot=True, before_restart_tasks=str(install)
    )


def versions(cluster: Client) -> dict[str, str]:
    nodes = cluster.call("list", kind="Node")
    return {node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes}


def show_pause(cluster: Client, info: Json) -> None:
    say(f"Upgrading from {OLD_VERSION} to {NEW_VERSION}")
    hold, installing = Path(info["scratch"], "hold"), Path(info["scratch"], "installing")
    hold.touch()
    with ThreadPoolExecutor() as background:
        run = background.submit(upgrade, info)
        try:
            while not installing.exists():
                expect(not run.done(), "the upgrade to reach its first node")
                time.sleep(0.1)
            say("While the server installs, a colleague looks at the roll from another terminal, and pauses it")
            control(info, "status")
            control(info, "pause", "-e", 'reason="Checkout is slow"')
            say("Back in the first terminal, the roll finishes the server and defers the agents")
        finally:
            hold.unlink()
        expect(run.result() == 0, "the paused upgrade to end without a failure")
    upgraded = [node for node, version in versions(cluster).items() if version == NEW_VERSION]
    expect(upgraded == ["server-1"], "only the server to be upgraded")


def show_resume(cluster: Client, info: Json) -> None:
    say("The upgrade was not to blame. The colleague lifts the pause, and the same command goes on with the agents")
    control(info, "resume")
    expect(upgrade(info) == 0, "the upgrade to succeed")
    restarted = [restart["node"] for restart in cluster.call("restarts")]
    seen = cluster.call("monitor.report")
    lowest = seen["lowest_ready"]["app=web"]
    expect(set(versions(cluster).values()) == {NEW_VERSION}, "every node to run the new version")
    expect(restarted == list(info["hosts"]), "one restart of each node, in order")
    expect(seen["most_out"] == 1 and lowest >= REPLICAS - 1, "one node out at a time, within the budget")
    say(
        f"Seen from outside: {', '.join(restarted)} restarted once each and run {NEW_VERSION}, "
        f"with at most {seen['most_out']} out at once, and never fewer than {lowest} of {REPLICAS} web pods ready"
    )


def show_care(cluster: Client, info: Json) -> None:
    say("Deploying monitoring/prometheus on the server, with its data in an emptyDir, and 3 of shop/cart on agent-1")
    storage = {
        "volumes": [{"name": "data", "emptyDir": {}}],
        "containers": [{"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/prometheus"}]}],
    }
    [before] = cluster.call("workload", name="prometheus", namespace="monitoring", node="server-1", pod_spec=storage)
    carts = cluster.call("workload", name="cart", namespace="shop", replicas=3, node="agent-1")
    expect(before["spec"]["nodeName"] == "server-1", "Prometheus to be on the server")
    expect({pod["spec"]["nodeName"] for pod in carts} == {"agent-1"}, "all of cart to be on agent-1")
    cluster.call("monitor.track", selector="app=cart")
    earlier_restarts = len(cluster.call("restarts"))

    say("Nobody knows that cart's image cannot be pulled any more. A plain restart, with no variable about pods")
    cluster.call("pods.behave", labels={"app": "cart"}, sim={"run": "image-pull"})
    folder = Path(info["scratch"], "diagnostics")
    expect(roll(info, diagnostics_dir=str(folder)) != 0, "the roll to stop")

    restarts = cluster.call("restarts")[earlier_restarts:]
    [after] = cluster.call("list", kind="Pod", labels="app=prometheus")
    seen = cluster.call("monitor.report")
    causes = [json.loads(path.read_text())["msg"] for path in folder.rglob("*.json")]
    expect([restart["node"] for restart in restarts] == ["server-1"], "only the server to be restarted")
    expect(after["metadata"]["uid"] == before["metadata"]["uid"], "Prometheus to keep its pod")
    expect(seen["lowest_ready"]["app=cart"] == 2, "two pods of cart to stay ready")
    expect(not seen["cordoned"] and not seen["claimed"], "agent-1 to be back in service")
    expect(any("ImagePullBackOff" in cause for cause in causes), "a diagnostics file that names the cause")
    say(
        "Seen from outside: server-1 restarted, and Prometheus kept its pod and so its data. "
        "2 of 3 cart pods were always ready, and agent-1 is back in service"
    )
    say("The cause of the stop stays in the cluster, for whoever looks in the morning")
    control(info, "status")


def main() -> None:
    say("Starting a real control plane on loopback, with one server and two agents whose kubelets are simulated")
    with started() as cluster:
        info = cluster.reset(servers=1, agents=2, version=OLD_VERSION, control_plane_pods=True)
        say(f"Deploying shop/web: {REPLICAS} replicas, and a budget that lets one go at a time")
        web = {"name": "web", "namespace": "shop", "replicas": REPLICAS, "budget": {"maxUnavailable": 1}}
        cluster.call("workload", **web, sim={"start": 1, "stop": 0.2}, probe=2)
        cluster.call("workload", name="cni", namespace="kube-system", kind="DaemonSet", probe=2)
        cluster.call("monitor.track", selector="app=web")
        show_pause(cluster, info)
        show_resume(cluster, info)
        show_care(cluster, info)
    say("Done. The cluster and its files are gone")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        say("Interrupted. The cluster and its files are gone")
        sys.exit(130)
    except HarnessError as error:
        sys.exit(f"The demo went wrong: {error}")
