"""Runs `ansible-playbook` against a harness cluster, leaving nothing outside the cluster's scratch folder."""

import os
import sys
from pathlib import Path

from harness import ROOT, Json

ROLL = "playbooks/rke2_rolling_restart.yml"
# A test run in the background or under nohup inherits ignored signals, which some tests send to the playbook.
HEEDING_SIGNALS = ("env", "--default-signal=INT,HUP")


def command(info: Json, playbook: str, *arguments: str, venv: str = "venv") -> list[str]:
    """To be run in the repository's root."""
    return [str(ROOT / ".tools" / venv / "bin/ansible-playbook"), "-i", info["inventory"], playbook, *arguments]


def environment(info: Json) -> dict[str, str]:
    return os.environ | {
        "ANSIBLE_HOME": str(Path(info["scratch"], "ansible")),
        "ANSIBLE_LIBRARY": str(ROOT / "library"),
        "ANSIBLE_DISPLAY_OK_HOSTS": "false",
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
        "ANSIBLE_FORCE_COLOR": str(sys.stdout.isatty()),
    }
