"""The calls of `planned` that a roll needs, and their results as one plan. Pure."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from . import consent
from .hosts import Host
from .settings import Refusal
from .text import Data, some

BLOCKED = 12
UNHEALTHY = 14
UNSAFE = 15
PASSED_OVER = ("unneeded", "parked")
# The module needs these to tell which nodes wait for work, and so go last.
ORDERING_OPTIONS = ("timeout", "expect_reboot", "expect_version", "tasks", "force", "let_finish", "let_finish_jobs")


@dataclass
class Plan:
    entries: list[Data] = field(default_factory=list)
    batches: list[list[str]] = field(default_factory=list)
    claims: list[Data] = field(default_factory=list)
    problem: str = ""
    parked: list[str] = field(default_factory=list)  # In the whole cluster.
    paused: Data | None = None
    consent: dict[str, consent.Values] = field(default_factory=dict)  # By node.
    short_problem: str = ""  # Without the blockers, which the printed plan has.

    def action(self, node: str) -> str:
        return next((entry["action"] for entry in self.entries if entry["name"] == node), "")

    def has(self, node: str, key: str) -> bool:
        """Whether the node's entry lists anything under this key."""
        return any(entry.get(key) for entry in self.entries if entry["name"] == node)

    def lacks_version(self, node: str) -> bool:
        return any("version" in entry.get("reasons", ()) for entry in self.entries if entry["name"] == node)

    def passed_over(self) -> dict[str, str]:
        return {entry["name"]: entry["action"] for entry in self.entries if entry["action"] in PASSED_OVER}

    def idle_nodes(self) -> set[str]:
        """Those that get no turn."""
        return {entry["name"] for entry in self.entries if entry["action"] in ("skip", *PASSED_OVER)}

    def restarts(self, node: str) -> bool:
        """False for a node that an earlier run left out only after a restart which still counts."""
        return all(entry.get("restart_needed", True) for entry in self.entries if entry["name"] == node)


def without_api(hosts: Sequence[Host], only_if: Mapping[str, Sequence[str]]) -> Plan:
    """All that the hosts themselves can tell. `only_if` is by host."""

    def action(host: Host) -> str:
        return "unneeded" if only_if[host.name] and not set(only_if[host.name]) & set(host.reasons) else "roll"

    return Plan([{"name": host.node, "action": action(host), "blockers": [], "remarks": []} for host in hosts])


def calls(options_by_node: Mapping[str, Data]) -> list[Data]:
    """One for each set of options, with the nodes that have them. Each plans all nodes. The first gives the order."""
    by_options: dict[str, Data] = {}
    for node, options in options_by_node.items():
        call = by_options.setdefault(json.dumps(options, sort_keys=True), {"options": options, "nodes": []})
        call["nodes"].append(node)
    distinct = list(by_options.values())
    if len(distinct) == 1:
        return distinct
    # Each of those calls leaves out the nodes that are finished by its own id, so none has the whole order.
    usual = max(distinct, key=lambda call: len(call["nodes"]))["options"]
    ordering = {"resume_within": 0, **{option: usual[option] for option in ORDERING_OPTIONS}}
    # Batches that were sized for nodes which are not drained could be too large for the others.
    if all(call["options"]["drain"] == usual["drain"] for call in distinct):
        ordering["drain"] = usual["drain"]
    return [{"options": ordering, "nodes": []}, *distinct]


def merge(
    calls: Sequence[Data], results: Sequence[Data], this_round: Collection[str], done: Sequence[Data] = ()
) -> Plan:
    """Takes each node's entry and problems from the call that had its own options. The entries in `done` stand."""
    entries, problems, blocked_by = {}, [], []
    for call, result in zip(calls, results):
        if "plan" not in result:
            raise Refusal(result["msg"])
        own = {entry["name"]: entry for entry in result["plan"] if entry["name"] in call["nodes"]}
        own.update({entry["name"]: entry for entry in done if entry["name"] in own})
        entries.update(own)
        if result["rc"] not in (0, BLOCKED, UNSAFE):
            problems.append(result["msg"])
            break
        blocked = any(entry["blockers"] for entry in own.values())
        # A node with other options, or of a later round, may well get what it is owed. `prepared` sees to that.
        owing = {claim["node"] for claim in result["claims"] if claim.get("owed")}
        misfits = {entry["name"] for entry in result["plan"] if entry.get("version_problem")}
        is_about_own = bool(misfits & own.keys()) if misfits else owing <= own.keys() & this_round
        if result["rc"] == UNSAFE and is_about_own:
            problems.append(result["msg"])
        elif blocked:
            blocked_by.append(result["msg"])
    unplanned = [node for call in calls for node in call["nodes"] if node not in entries]
    problem = " ".join(dict.fromkeys([*problems, *blocked_by]))
    if unplanned:
        raise Refusal(problem or f"The plan has no entry for {', '.join(unplanned)}.")
    first = results[0]
    ordered = [entries[entry["name"]] for entry in first["plan"]]
    if blocked_by:
        nodes = some([entry["name"] for entry in ordered if entry["blockers"]])
        problems.append(f"It would be blocked on {nodes}. The plan above says by what, and what to do.")
    return Plan(
        ordered,
        first["batches"],
        first["claims"],
        problem,
        parked=first.get("parked", []),
        paused=first.get("paused"),
        consent=consent.by_node(calls, results, ordered),
        short_problem=" ".join(dict.fromkeys(problems)),
    )
