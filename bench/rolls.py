"""Whole rolls through the role."""

import json
import subprocess

from bench.measure import EVICT_ALL, Bench, Run, Sample, figure, succeeded
from harness import ROOT, HarnessError, Json, playbook


def _roll_agents(info: Json) -> Sample:
    extra = {f"rke2_rolling_restart_{name}": value for name, value in EVICT_ALL.items()}
    command = playbook.command(info, playbook.ROLL, "--limit=workers", f"--extra-vars={json.dumps(extra)}")
    return succeeded(Run(info, command).finish())


def hosts(bench: Bench) -> None:
    """The CPU of the playbook and all its calls, for each of 4, 40 and 200 idle agents. It takes about 15 minutes."""
    for count in (2, 4) if bench.small else (4, 40, 200):
        info = bench.cluster.reset(servers=1, agents=count)
        sample = _roll_agents(info)
        if len(bench.cluster.call("restarts")) != count:
            raise HarnessError("the roll did not restart each agent once")
        figure(f"{count} hosts: CPU for each", sample.cpu / count, unit="s")
        figure("  time for each", sample.seconds / count, unit="s")


def nodes(bench: Bench) -> None:
    """The playbook on five real nodes, beside a loop of kubectl. Needs root, and about 4 minutes a run."""
    _on_real_nodes(bench, "times")


def gaps(bench: Bench) -> None:
    """Seconds for which two Services have no backend, on those nodes. Needs root, and about 4 minutes a run."""
    _on_real_nodes(bench, "gaps")


def _on_real_nodes(bench: Bench, case: str) -> None:
    bench.cluster.call("release")
    command = ["tests/lab/scripts/run", "python", "-m", "cluster.benchmark", case, "--runs", str(bench.runs)]
    if subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, check=False).returncode:
        raise HarnessError("the case on real nodes did not run to its end")
