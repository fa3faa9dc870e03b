"""The playbook beside a plain loop of kubectl, on five real nodes: their time, and what a Service's client notices.

Each run gets a new lab, without the stand-in's delays and the workloads of a stock install.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from lab.lifecycle import Lab

from .cluster import Cluster, eventually
from .playbook import ROLL, Run
from .services import called_services

PLAIN_LOOP = Path(__file__).with_name("plain_loop.yml")
BARE_CALLS = Path(__file__).with_name("bare_calls.yml")
STEPS = ("check", "drain", "restart", "prove", "settle")
PLAIN_STEPS = {"Drain": "drain", "Restart": "restart", "Uncordon": "settle", "Wait": "settle"}
HOLD, ANSIBLE, TOTAL, UNHELD = "hold for probes", "Ansible's own share", "total", "total without the hold"
MOVED, OUTSIDE, BARE = "pods moved", "  of it, outside the turns", "  a playbook of bare calls"
# The plain loop empties every node, emptyDirs and all, so the playbook must too.
AS_THE_LOOP = {"rke2_rolling_restart_drain": True, "rke2_rolling_restart_delete_emptydir_data": True}
SERVICES = {"three": "three replicas on one node", "single": "one replica, with surge"}


def playbook_figures(run):
    figures = Counter()
    in_module = in_turns = busy_until = 0
    first_turn = max(task["ended"] for task in run.tasks if task["task"] == "Queue the turns")
    for call in run.module_calls:
        result = call["result"]
        figures.update(result["timings"])
        figures.update({"settle": -result.get("held", 0), HOLD: result.get("held", 0), MOVED: len(result["evicted"])})
        # Calls that ran side by side count once.
        seconds = min(result["elapsed"], call["ended"] - busy_until)
        in_module += seconds
        in_turns += seconds if call["ended"] > first_turn else 0
        busy_until = call["ended"]
    figures[OUTSIDE] = run.seconds - in_module - (busy_until - first_turn - in_turns)
    return {**figures, ANSIBLE: run.seconds - in_module, TOTAL: run.seconds, UNHELD: run.seconds - figures[HOLD]}


def plain_figures(run):
    figures = Counter()
    for task in run.tasks:
        figures[PLAIN_STEPS[task["task"]]] += task["ended"] - task["started"]
        figures[MOVED] += task["result"].get("stdout", "").count(" evicted")
    return {**figures, TOTAL: run.seconds, UNHELD: run.seconds}


def full_roll(cluster, playbook, scratch, surge):
    restarted = cluster.count_restarts()
    variables = AS_THE_LOOP | {"rke2_rolling_restart_surge": surge}
    run = Run(cluster.inventory, scratch, "-e", json.dumps(variables), playbook=playbook)
    if run.wait():
        sys.exit(f"{playbook.name} failed:\n{run.output}")
    assert restarted() == cluster.servers + cluster.agents
    eventually(cluster.assert_healthy)
    return run


def time_by_step(cluster, playbook, scratch):
    with cluster.workload():
        run = full_roll(cluster, playbook, scratch, surge=False)
        if playbook != ROLL:
            return plain_figures(run)
        bare = Run(cluster.inventory, scratch, playbook=BARE_CALLS).succeeds()
    return {**playbook_figures(run), BARE: bare.seconds}


def gaps(cluster, playbook, scratch):
    """A roll of its own, so that neither the client nor the waits for these Services are in the times."""
    with called_services(cluster) as services:
        full_roll(cluster, playbook, scratch, surge=True)
    assert all(calls.has_moved() for calls in services.values())
    return {name: calls.seconds_without_backend() for name, calls in services.items()}


def measure(case, playbook):
    with Lab("five").running(start_delay=0, stock=False) as lab, tempfile.TemporaryDirectory() as scratch:
        return case(Cluster(lab.inventory), playbook, scratch)


def side_by_side(case, runs):
    """The figures of each run of the playbook, and of the plain loop."""
    return zip(*[(measure(case, ROLL), measure(case, PLAIN_LOOP)) for _ in range(runs)], strict=True)


def medians(rounds):
    return {row: median(figures[row] for figures in rounds) for row in rounds[0]}


def print_times(runs):
    ours, plain = map(medians, side_by_side(time_by_step, runs))
    print(f"{f'five nodes, median of {runs}':28}{'playbook':>10}{'plain loop':>12}")
    for row in (*STEPS, HOLD, ANSIBLE, OUTSIDE, BARE, TOTAL, UNHELD):
        left, right = (f"{figures[row]:.1f} s" if row in figures else "-" for figures in (ours, plain))
        print(f"{row:28}{left:>10}{right:>12}")
    print(f"{MOVED:28}{ours[MOVED]:>10g}{plain[MOVED]:>12g}")
    print(f"{ours[TOTAL] / plain[TOTAL]:.2f} of the plain loop's time (target: 0.6)")
    print(f"{ANSIBLE}: {ours[ANSIBLE] / len(Lab('five').topology.nodes):.1f} s a node")


def print_gaps(runs):
    ours, plain = side_by_side(gaps, runs)
    print(f"{f'without a backend, worst of {runs}':32}{'playbook':>10}{'plain loop':>12}")
    for name, row in SERVICES.items():
        left, right = (f"{max(figures[name] for figures in rounds):.1f} s" for rounds in (ours, plain))
        print(f"{row:32}{left:>10}{right:>12}")
    print("target for the playbook: 0 s")


def main():
    cases = {"times": print_times, "gaps": print_gaps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    cases[options.case](options.runs)


if __name__ == "__main__":
    main()
