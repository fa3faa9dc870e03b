"""Turns the plan into turns, and gives each host its place in them. Pure decisions."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

from .lineup import Refusal
from .text import Data

BLOCKED = 12
SHORTEST_CLAIM = 1800
UNIT_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)\s*(?:(ms|s|m|h|d)(?:ec|econd|in|inute|r|our|ay)?s?)?\s*"


def seconds(duration: object) -> int:
    """Reads `600`, `90s` or `1h 30m`, for the limits that Ansible and not the module keeps."""
    text = str(duration).strip()
    spans = list(re.finditer(_SPAN, text))
    if not spans or "".join(span[0] for span in spans) != text:
        raise Refusal(f"rke2_rolling_restart_timeout is {text!r}. Give seconds, or text such as 90s or 10m.")
    return math.ceil(sum(float(span[1]) * UNIT_SECONDS[span[2] or ""] for span in spans))


def merged_plan(calls: Sequence[Data], results: Sequence[Data]) -> list[Data]:
    """Each node's entry from the call that had its own options, in the order of the first call."""
    entries = {}
    for call, result in zip(calls, results):
        if result.get("rc") not in (0, BLOCKED) or "plan" not in result:
            raise Refusal(result["msg"])
        for entry in result["plan"]:
            if entry["name"] in call["for"]:
                entries[entry["name"]] = {**entry, "problem": result["msg"] if entry["blockers"] else ""}
    unplanned = [node for call in calls for node in call["for"] if node not in entries]
    if unplanned:
        raise Refusal(f"The plan has no entry for {', '.join(unplanned)}.")
    return [entries[entry["name"]] for entry in results[0]["plan"]]


def planned_turns(batches: Sequence[Sequence[str]], plan: Sequence[Data], members: Sequence[Data]) -> list[Data]:
    """The plan's batches, without the nodes that are finished or that `serial` brings later."""
    skipped = {entry["name"] for entry in plan if entry["action"] == "skip"}
    host_of = {member["node"]: member["host"] for member in members if member["node"] not in skipped}
    turns = ([host_of[node] for node in batch if node in host_of] for batch in batches)
    return [{"hosts": hosts, "restarts": True, "proves": True} for hosts in turns if hosts]


def unchecked_turns(members: Sequence[Data]) -> list[Data]:
    """Without an API: restart every node, one at a time and servers first, and only then prove each."""
    ordered = sorted(members, key=lambda member: not member["server"])
    return [
        {"hosts": [member["host"]], "restarts": not proves, "proves": proves}
        for proves in (False, True)
        for member in ordered
    ]


def places(roll: Data, settings: Mapping[str, Data], forks: int) -> dict[str, Data]:
    """For each host with a turn: its turns, its batch, and where its API work runs."""
    known, result = roll["known"], dict[str, Data]()
    live = list(roll["api_hosts"])
    before = roll["taken_before"]
    total = before + len({host for turn in roll["turns"] for host in turn["hosts"]}) + len(roll["promised"])
    for number, turn in enumerate(roll["turns"]):
        hosts = turn["hosts"]
        others = [server for server in live if server["on_controller"] or server["host"] not in hosts] or live
        start = len(result)
        for index, host in enumerate(hosts):
            # With fewer forks than nodes, a node's claim must outlast the calls of the rest of its batch.
            waiting = 3 * settings[host]["timeout_seconds"] * math.ceil(len(hosts) / forks)
            place = {
                "turns": [],
                "batch": [known[mate]["node"] for mate in hosts],
                "queue_start": start,
                "label": f"node {before + start + index + 1} of {total}",
                "claim_for": max(SHORTEST_CLAIM, waiting),
                # A batch is spread over the servers, since sshd limits the sessions of one connection.
                "api": others[index % len(others)],
            }
            result.setdefault(host, place)["turns"].append(number)
        if not live[0]["on_controller"]:
            # The next turn starts only once these are proved, so they are live by then.
            live += [known[host] for host in hosts if known[host]["has_api"] and known[host] not in live]
    return result


def queue(roll: Data, roll_ids: Mapping[str, str]) -> list[Data]:
    """The nodes still to be restarted, in order, each with the id that it is restarted for."""
    finished = {entry["name"] for entry in roll["plan"] if entry["action"] == "skip"}
    nodes = [roll["known"][host]["node"] for host in (*roll["places"], *roll["promised"])]
    return [{"node": node, "id": roll_ids[node]} for node in nodes if node not in finished]
