"""Runs the cases, and prints medians, ratios and peak memory beside the targets. A missed target is no error."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

from bench import agents, batches, drains, fleet, rolls, runs, scale, waits
from bench.measure import MODULE, Bench, figure
from harness import HarnessError
from harness.client import started


def size(_: Bench) -> None:
    """The size of the binary."""
    figure(MODULE.name, MODULE.stat().st_size / 1e6, 12, "MB")


CASES = {
    case.__name__: case
    for case in (
        size,
        drains.budget,
        drains.wide,
        drains.mixed,
        waits.latency,
        waits.idle,
        waits.health,
        waits.huge,
        batches.batch,
        batches.whole,
        fleet.fleet,
        fleet.tenfold,
        fleet.churn,
        agents.agents,
        scale.scale,
        rolls.hosts,
        runs.runs,
        rolls.nodes,
        rolls.gaps,
    )
}


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GiB; load {os.getloadavg()[0]:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH=...",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:<9}{case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="for each contender (default: 3)")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark itself")
    parser.add_argument("--turns", type=int, help="in fleet and tenfold, roll only this many nodes of each cluster")
    options = parser.parse_args()
    if options.turns is not None and options.turns < 2:
        parser.error("--turns must be at least 2")
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    print(hardware())
    if options.small:
        print("With --small the sizes are not those named, and the figures mean nothing.")
    broken = []
    with started() as cluster:
        bench = Bench(cluster, options.runs, options.small, options.turns)
        for name in options.cases or CASES:
            print(f"\n{name}: {CASES[name].__doc__}")
            try:
                CASES[name](bench)
            except HarnessError as error:
                print(f"  not measured: {error}")
                broken.append(name)
    if broken:
        sys.exit(f"\nNot measured: {', '.join(broken)}")


if __name__ == "__main__":
    main()
