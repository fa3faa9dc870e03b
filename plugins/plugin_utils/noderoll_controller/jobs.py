"""The parts of a ready-made playbook that run outside the turns: its survey, its staging, and its tidying up."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from .binaries import ROOT
from .hosts import Unavailable, why_unavailable
from .roll import Roll, Turn
from .settings import Refusal
from .text import some

FOLDER = ROOT / "playbooks" / "jobs"
LOST = "It became unreachable."
# A release's download, its unpacked files, the old ones that are kept, and the copy that is put in place.
RELEASE_BYTES = 400_000_000
# With less free than this, the kubelets of RKE2 and k3s evict pods.
EVICTION_SHARE = 0.05


@dataclass
class Survey:
    """What those parts have found on one host."""

    reasons: dict[str, bool] = field(default_factory=dict)  # Whether the host has each reason for a turn.
    lines: list[str] = field(default_factory=list)  # What its turn would change.
    problem: str = ""


def survey_of_updates(due: list[str]) -> Survey:
    return Survey({"updates": bool(due)}, [f"  Updates: {some(due, shown=10)}"] if due else [])


def end_survey(roll: Roll, surveys: dict[str, Survey], alive: Collection[str]) -> None:
    """A host that failed counts as one that could not be inspected, so it stops the roll unless it is parked."""
    for host, entry in _failed(roll, surveys, alive).items():
        roll.unavailable[host] = entry
        del roll.known[host]


def end_staging(roll: Roll, surveys: dict[str, Survey], alive: Collection[str]) -> None:
    if failed := _failed(roll, {host: surveys[host] for host in starting(roll)}, alive):
        roll.stores_problem = False
        raise Refusal(why_unavailable(failed))


def starting(roll: Roll) -> list[str]:
    return [host for batch in roll.batches if batch.steps for host in batch.hosts]


def is_settled(turn: Turn) -> bool:
    """Whether no later run can need what the host has downloaded, or has kept for a rollback."""
    if turn.rollback:
        return turn.rollback.row.get("rollback") == "rolled back"
    return turn.finished_batch >= 0 and turn.row.get("outcome") != "deferred"


def lack_of_room(df: str, image_bytes: int) -> str:
    """From the output of `df -Pk`. An image archive is there three times: staged, in place, and the old one."""
    found = re.search(r"(\d+) +\d+ +(\d+) +\d+% +(.+)", df)
    if not found:
        return f"The free space is not known, since df said: {df}"
    size, free = int(found[1]) * 1024, int(found[2]) * 1024
    needed = RELEASE_BYTES + 3 * image_bytes + EVICTION_SHARE * size
    if free >= needed:
        return ""
    room = f"{found[3]} has {free / 1e6:.0f} MB free. It needs {needed / 1e6:.0f} MB"
    return f"{room}, or the upgrade could make the kubelet evict pods."


def lines(surveys: dict[str, Survey]) -> list[str]:
    """Each change once, under the hosts that get it."""
    hosts_by_change: dict[tuple[str, ...], list[str]] = {}
    for host, survey in surveys.items():
        if survey.lines:
            hosts_by_change.setdefault(tuple(survey.lines), []).append(host)
    return [line for change, hosts in hosts_by_change.items() for line in (f"On {some(hosts)}:", *change, "")]


def _failed(roll: Roll, surveys: dict[str, Survey], alive: Collection[str]) -> dict[str, Unavailable]:
    problems = {host: survey.problem if host in alive else LOST for host, survey in surveys.items()}
    return {
        host: Unavailable(roll.known[host].node, why, is_away=False)
        for host, why in problems.items()
        if why and host in roll.known
    }
