"""One host's role variables. The module judges their values. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .text import Data, some

PREFIX = "rke2_rolling_restart_"


class Refusal(Exception):
    """The roll must not start. The text says why, and what to do."""


@dataclass
class Settings:
    """As tasks/settings.yml gives them. They are written to a file, so they hold no gate, command or kubeconfig."""

    cluster_group: str
    servers_group: str
    agents_group: str
    node_name: str
    data_dir: str
    service: str
    become: bool
    max_unavailable: object
    topology_key: str
    on_controller: bool
    method: str
    has_restart_command: bool
    has_gates: bool
    diagnostics_dir: str
    report_file: str
    require_complete: bool
    deadlines: Data  # From `finish_by` and `window`.
    etcd_snapshot: bool
    may_lack_etcd: bool  # Then no snapshot is taken.
    hooks: dict[str, list[str]]  # The task file of a ready-made playbook, and then the user's.
    options: Data
    conditional: bool  # The role was included under a `when`.
    updates: Data = field(default_factory=dict)  # For `patch`: the `manager` to ask, and the packages `left_alone`.

    def job(self) -> Data:
        """What the module needs to know of them."""
        return {
            "options": self.options,
            "method": self.method,
            "tasks": {hook: file_names(paths) for hook, paths in self.hooks.items() if paths},
            "has_command": self.has_restart_command,
            "has_service": bool(self.service),
            **self.deadlines,
        }


def file_names(paths: Iterable[str]) -> str:
    return ", ".join(map(os.path.basename, paths))


def words(given: object) -> list[str]:
    """A list, or text with commas, as `-e` gives it."""
    items = given if isinstance(given, list) else str("" if given is None else given).split(",")
    return [word for item in items if (word := str(item).strip().lower())]


def common(by_host: Mapping[str, Settings], setting: str, variable: str) -> Any:
    """The one value of a setting that cannot differ by host."""
    hosts = {str(getattr(settings, setting)): host for host, settings in by_host.items()}
    if len(hosts) > 1:
        raise Refusal(f"{variable} must be the same for one roll, but differs between {some(list(hosts.values()))}.")
    return getattr(next(iter(by_host.values())), setting)
