"""Drives the harness from ordinary Python: tests, the demo and the benchmark."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import ROOT, HarnessError, Json

CALL_DEADLINE = 600


class Client:
    def __init__(self, control: Path) -> None:
        self.control = control

    def call(self, call: str, /, **args: Any) -> Any:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(CALL_DEADLINE)
            connection.connect(str(self.control))
            connection.sendall(json.dumps({"call": call, "args": args}).encode() + b"\n")
            answer = json.loads(connection.makefile().readline() or '{"error": "the harness has stopped"}')
        if "error" in answer:
            raise HarnessError(f"{call}: {answer['error']}")
        return answer["ok"]

    def reset(self, **spec: Any) -> Json:
        """Empties the cluster, builds it anew, and returns its `info`."""
        return dict(self.call("reset", **spec))


def launch(*arguments: str, **options: Any) -> "subprocess.Popen[str]":
    command = [sys.executable, "-m", "harness", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    return subprocess.Popen(command, env=environment, text=True, start_new_session=True, **options)


@contextlib.contextmanager
def started() -> Iterator[Client]:
    """A control plane that ends with the block, or with this process. Call `reset` first."""
    with launch("serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        try:
            if not (control := server.stdout.readline().strip()):
                raise HarnessError("the control plane did not start")
            yield Client(Path(control))
        finally:
            server.stdin.close()
            server.wait()
