"""Writes `report_file` on the controller. docs/unattended.md has its format."""

from __future__ import annotations

import json
import os
from pathlib import Path

from . import impact
from .settings import PREFIX, Refusal
from .text import Data

VERSION = 1
NOT_OVER = "The run has not ended, or it ended before the roll did. Ansible's own output says why."


def report(rows: list[Data], closed: Data, **ending: object) -> Data:
    """`closed` is what the module said at the end. Without `ending`, the roll has failed."""
    return {
        "version": VERSION,
        "failed": True,
        "stopped": True,
        "changed": any(row["timings"] for row in rows),
        "summary": "",
        "reason": "",
        "nodes": rows,
        "complete": closed.get("complete", False),
        "deferred": closed.get("deferred", [row["node"] for row in rows if row["outcome"] == "deferred"]),
        "parked": closed.get("parked", []),
        "paused": closed.get("paused"),
        "snapshot": None,
        "diagnostics": [],
        **impact.of_roll(rows),
        **ending,
    }


def begin(path: str, problem: str) -> None:
    """A run that is killed writes nothing more, and must not leave the last run's success behind."""
    write(path, report([], {}, reason=problem or NOT_OVER, interruptions_measured=False))


def write(path: str, content: Data) -> None:
    if not path:
        return
    target = Path(os.path.expanduser(path))
    staged = target.parent / f".{target.name}.{os.getpid()}"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a plain file")
        target.parent.mkdir(parents=True, exist_ok=True)
        staged.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        staged.replace(target)
    except OSError as error:
        raise Refusal(f"{PREFIX}report_file names {path}, which cannot be written: {error}.") from None
