"""Runs of ansible-playbook, as an operator starts them."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from itertools import takewhile
from pathlib import Path

from harness.playbook import HEEDING_SIGNALS
from lab.host import CHECKOUT

ROLL = CHECKOUT / "playbooks/rke2_rolling_restart.yml"
DEADLINE = 3600


class Run:
    """A playbook that has been started. Its output and its results are kept in a new folder below `scratch`."""

    def __init__(self, inventory, scratch, *arguments, playbook=ROLL, collections=None):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self._output, self._results = folder / "output", folder / "results"
        self._results.touch()
        # Without molecule's settings, which an operator would not have.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")} | {
            "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).parent / "callback"),
            "ANSIBLE_LOCAL_TEMP": str(folder),
            "NODEROLL_RESULTS": str(self._results),
        }
        if collections:
            environment["ANSIBLE_COLLECTIONS_PATH"] = str(collections)
        diagnostics = json.dumps({"rke2_rolling_restart_diagnostics_dir": str(folder)})
        self._started = time.monotonic()
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                [*HEEDING_SIGNALS, "ansible-playbook", "-i", inventory, playbook, "-e", diagnostics, *arguments],
                cwd=CHECKOUT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def ended(self):
        return self._process.poll() is not None

    @property
    def output(self):
        return self._output.read_text()

    @property
    def tasks(self):
        return [json.loads(line) for line in self._results.read_text().splitlines()]

    @property
    def module_calls(self):
        return [task for task in self.tasks if {"rc", "step", "elapsed"} <= task["result"].keys()]

    def reasons_to_stay(self):
        """Why the module left a workload's pods on their nodes, by workload."""
        stayed = [pod for call in self.module_calls for pod in call["result"].get("stayed", ())]
        return {pod["workload"]: pod["reason"] for pod in stayed}

    def column(self, heading):
        """The cells under a heading of the final table, by node."""
        lines = self.output.splitlines()
        top = max(number for number, line in enumerate(lines) if re.match(r"\s*NODE +OUTCOME ", line))
        headings, *rows = (re.split(r"  +", line.strip()) for line in lines[top:])
        nodes = takewhile(lambda row: len(row) == len(headings), rows)
        return {row[0]: row[headings.index(heading)] for row in nodes}

    def wait(self):
        status = self._process.wait(DEADLINE)
        self.seconds = time.monotonic() - self._started
        return status

    def succeeds(self):
        assert self.wait() == 0, "the playbook failed"
        return self

    def fails_with(self, code):
        """The result of the module's first failure, which must have ended the playbook with `code`."""
        assert self.wait() != 0, "the playbook reported success"
        failures = [call["result"] for call in self.module_calls if call["result"]["rc"]]
        assert failures, "the playbook failed, but not in the module"
        assert failures[0]["rc"] == code, failures[0]["msg"]
        return failures[0]

    def interrupt(self):
        self._process.send_signal(signal.SIGINT)

    def kill(self):
        """SIGKILL Ansible, its workers and their ssh clients. All are stopped first, so none can react."""
        if not self.ended:
            for pid in list(_freeze(self._process.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()


def _freeze(pid):
    """SIGSTOP a process and its descendants, and yield their ids. A group signal would miss Ansible's workers."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        yield pid
        for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split():
            yield from _freeze(int(child))
