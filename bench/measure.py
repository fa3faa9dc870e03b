"""Running a contender, and printing what was measured."""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import KUBERNETES_BIN, ROOT, HarnessError, Json, playbook
from harness.client import Client

MODULE = Path(os.environ.get("NODEROLL_BIN", ROOT / "library/noderoll"))
GNU_TIME = ROOT / ".tools/time/bin/time"
DEADLINE = 1800
# By default a restart leaves some pods in place. The cases measure drains, so a roll evicts every pod.
EVICT_ALL: Json = {"drain": True, "surge": False}


@dataclass(frozen=True)
class Bench:
    cluster: Client
    runs: int
    small: bool
    turns: int | None


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float
    failure: str | None
    cpu: float = 0


class Run:
    """A command under GNU time. A child of Python would count Python's memory as its own peak."""

    def __init__(self, info: Json, command: Sequence[str], deadline: int = DEADLINE) -> None:
        scratch = Path(info["scratch"])
        self._peak, self.output = _new_file(info, "peak"), _new_file(info, "output")
        environment = playbook.environment(info) | {"KUBECONFIG": info["kubeconfig"], "KUBECACHEDIR": str(scratch)}
        self.started = time.time()
        with self.output.open("w") as output:
            self._process = subprocess.Popen(
                ["timeout", "--foreground", str(deadline), GNU_TIME, "-qf%M %U %S", f"-o{self._peak}", *command],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def finish(self) -> Sample:
        failed = self._process.wait() != 0
        seconds = time.time() - self.started
        failure = self.output.read_text()[-2000:] if failed else None
        kibibytes, user, system = map(float, self._peak.read_text().split() or (0, 0, 0))
        return Sample(seconds, kibibytes * 1024 / 1e6, failure, user + system)


def _new_file(info: Json, kind: str) -> Path:
    """Runs may go side by side."""
    return Path(info["scratch"], f"{kind}-{uuid.uuid4()}")


def module(info: Json, **arguments: object) -> list[str]:
    path = _new_file(info, "arguments")
    path.write_text(json.dumps(arguments))
    # The module saves a large cluster's pods in its home.
    return ["env", f"HOME={info['scratch']}", str(MODULE), str(path)]


def kubectl(*arguments: str) -> list[str]:
    return [str(KUBERNETES_BIN / "kubectl"), *arguments]


def reach_api_directly(info: Json) -> None:
    """As kubectl does, the module then talks to the API server itself, and not through the harness's proxy."""
    for host in info["hosts"].values():
        if path := host["env"].get("KUBECONFIG"):
            shutil.copy(info["kubeconfig"], path)


@contextlib.contextmanager
def each_second(act: Callable[[int], None]) -> Iterator[None]:
    """Calls `act` in the background, with 1, 2, 3 and so on."""
    stop = threading.Event()

    def repeat() -> None:
        began = time.monotonic()
        for number in itertools.count(1):
            act(number)
            if stop.wait(began + number - time.monotonic()):
                return

    with ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        repeating.result()


def succeeded(sample: Sample) -> Sample:
    if sample.failure is not None:
        raise HarnessError(f"a run failed, so its time means nothing:\n{sample.failure}")
    return sample


def race(runs: int, contenders: Mapping[str, Callable[[], Sample]]) -> dict[str, Sample]:
    """Runs the contenders in turn, so that a busy moment hits them alike. Gives each one's median time and peak."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(runs)]
    medians = {}
    for name in contenders:
        times = [each[name].seconds for each in rounds]
        peak = max(each[name].megabytes for each in rounds)
        failure = next((each[name].failure for each in rounds if each[name].failure is not None), None)
        medians[name] = Sample(statistics.median(times), peak, failure)
        figures = f"{medians[name].seconds:8.3f} s  ({min(times):.3f} to {max(times):.3f}, n={runs})  {peak:.0f} MB"
        print(f"  {name:<46}{figures if failure is None else '   fails'}")
    return medians


def figure(name: str, value: float, target: float | None = None, unit: str = "") -> None:
    verdict = "" if target is None else f"  at most {target:g}: {'met' if value <= target else 'MISSED'}"
    print(f"  {name:<46}{value:8.3g} {unit:<2}{verdict}".rstrip())
