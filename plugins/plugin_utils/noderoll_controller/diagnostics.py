"""The diagnostics files on the controller. docs/troubleshooting.md has their format."""

from __future__ import annotations

import json
import os
import re
import time
from pathlib import Path

from ansible.utils.display import Display

from .roll import Turn
from .text import Data

VERSION = 1
# Among the module's return codes, this one stands for a task file that has failed.
TASKS_FAILED = 17
POD_LISTS = ("stayed", "deleted_data", "lost_work", "started_again")

display = Display()


def save(text: str, folder: str, subject: str) -> str:
    """Returns the file's path. An error here must not hide the failure that the file is about."""
    name = re.sub(r"[^\w.-]", "_", subject)
    path = Path(os.path.expanduser(folder), f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{name}.json").absolute()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(text.strip().replace("\r\n", "\n") + "\n", encoding="utf-8")
    except OSError as error:
        display.warning(f"The diagnostics could not be saved: {error}")
        return ""
    return str(path)


def of_hook(row: Data, turn: Turn) -> str:
    """What the module would write, for a failure in the user's own tasks. `row` is the node's in the table."""
    document = {
        "version": VERSION,
        "written_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "changed": bool(row["timings"]),
        "failed": True,
        "rc": TASKS_FAILED,
        "msg": row["failure"],
        "stored_msg": (turn.failure and turn.failure.for_cluster) or row["failure"],
        "step": turn.hook,
        "elapsed": round(sum(row["timings"].values()), 3),
        "timings": row["timings"],
        "evicted": [pod for result in turn.results for pod in result.get("evicted", ())],
        **{key: row[key] for key in POD_LISTS},
        **{key: [] for key in ("ignored", "blockers", "unhealthy", "warnings")},
        **(turn.failure.findings if turn.failure else {}),
    }
    return json.dumps(document, indent=2)
