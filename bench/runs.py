"""The runs that restart nothing, beside a playbook that only reaches each host."""

import json
import time
from pathlib import Path

from bench.measure import DEADLINE, Bench, Run, succeeded
from harness import HarnessError, Json, playbook

VERSION = "v1.34.3+rke2r1"
TEMPLATE = "node-label: [bench=true]\n"


def runs(bench: Bench) -> None:
    """--check, status, and each playbook with nothing to do, on 5, 50 and 500 hosts. It takes half an hour."""
    for count in (4,) if bench.small else (5, 50, 500):
        compare(bench, count)


def compare(bench: Bench, count: int) -> None:
    info = _settled_cluster(bench, count)
    template = Path(info["scratch"], "config.j2")
    template.write_text(TEMPLATE)

    def seconds(path: str, *flags: str, **variables: object) -> float:
        command = playbook.command(info, path, *flags, f"--extra-vars={json.dumps(variables)}")
        return succeeded(Run(info, command).finish()).seconds

    def show(name: str, measured: float) -> None:
        print(f"  {name:<46}{measured:8.1f} s  {measured / ping:.1f} times a ping")

    print(f"  {count} hosts")
    ping = seconds("bench/ping.yml")
    show("a ping of each", ping)
    nightly = {"rke2_rolling_restart_only_if": ["certificates", "config"]}
    show("the first run, which uploads the binary", seconds(playbook.ROLL, **nightly))
    show("a roll with nothing to do", seconds(playbook.ROLL, **nightly))
    show("--check of a whole roll", seconds(playbook.ROLL, "--check"))
    show("upgrade", seconds("playbooks/upgrade.yml", upgrade_version=VERSION))
    show("configure", seconds("playbooks/configure.yml", configure_template=str(template)))
    show("patch", seconds("playbooks/patch.yml", ansible_package_use="dnf"))
    for name in ("status", "park", "unpark", "abandon"):
        show(name, seconds(f"playbooks/{name}.yml", node="agent-1"))
    if len(bench.cluster.call("restarts")) > count:
        raise HarnessError("a run that had nothing to do restarted a node")


def _settled_cluster(bench: Bench, count: int) -> Json:
    """Its hosts have the version and the config that are asked for, and a dnf that knows no updates."""
    info: Json = bench.cluster.reset(servers=3, agents=count - 3, version=VERSION)
    for name, host in info["hosts"].items():
        bench.cluster.call("node.change_config", node=name, text=TEMPLATE)
        dnf = Path(host["env"]["HOME"], "bin/dnf")
        dnf.write_text("#!/bin/sh\n")
        dnf.chmod(0o700)
        bench.cluster.call("node.restart", node=name)
    deadline = time.monotonic() + DEADLINE
    while not all(restart["back"] for restart in bench.cluster.call("restarts")):
        if time.monotonic() > deadline:
            raise HarnessError("the hosts did not come back with their config")
        time.sleep(0.5)
    return info
