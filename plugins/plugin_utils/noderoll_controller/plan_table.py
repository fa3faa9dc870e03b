"""The plan as it is printed before a roll, and the warnings around it. Pure."""

from __future__ import annotations

from collections.abc import Collection

from . import consent, forecast, impact, window
from .roll import Roll
from .text import Data, printable, some, table

COUNTS = {"stayed": "STAY", "interruptions": "INTERRUPTIONS", "lost_work": "LOST WORK"}


def lines(roll: Roll) -> list[str]:
    """Harm comes first, then the nodes, and last what needs no decision."""
    entries, printed = roll.plan.entries, roll.earlier.printed
    coming = forecast.fates(entries, printed)
    planned = [*roll.hosts_in_table(), *roll.awaited()]
    needed = {host.name: roll.plan.consent[host.node] for host in planned if host.node in roll.plan.consent}
    to_paste = consent.lines(needed, {host.name: roll.options_of(host) for host in planned})
    harm = [*forecast.harm_lines(coming, to_paste), *forecast.emptying_lines(entries, printed)]
    gap = [""] if harm and harm[-1] else []
    return [*harm, *gap, *_table(roll), *forecast.harmless_lines(coming), *_remarks(roll)]


def _table(roll: Roll) -> list[str]:
    entries = roll.plan.entries
    turn_of = {host.node: str(number) for number, batch in enumerate(roll.batches, 1) for host in batch.hosts}
    rows = [{"TURN": turn_of.get(entry["name"], "-"), **_cells(entry)} for entry in entries]
    unused = {heading for key, heading in COUNTS.items() if not any(entry.get(key) for entry in entries)}
    for heading, option in (("VERSION", "expect_version"), ("REASONS", "only_if")):
        unused |= set() if any(settings.options[option] for settings in roll.settings.values()) else {heading}
    headings = [heading for heading in rows[0] if heading not in unused]
    return table([headings, *([row[heading] for heading in headings] for row in rows)])


def _remarks(roll: Roll) -> list[str]:
    nodes: dict[str, list[str]] = {}
    for entry in roll.plan.entries:
        for warning in entry["remarks"]:
            if warning not in roll.earlier.printed:
                nodes.setdefault(warning, []).append(entry["name"])
    notes = [f"{some(names)}: warning: {warning}" for warning, names in nodes.items()]
    notes.append("PODS is as of now. The pods of earlier nodes may land on later ones.")
    if roll.deadline is not None:
        notes.append(f"After the first node, none starts that would end after {window.show(roll.deadline)}.")
    return [printable(note) for note in notes]


def _cells(entry: Data) -> dict[str, str]:
    return {
        "NODE": entry["name"],
        "ROLE": "server" if entry["server"] else "agent",
        "VERSION": entry["version"] or "-",
        "ACTION": entry["action"],
        "REASONS": ",".join(entry["reasons"]) or "-",
        "DRAIN": "yes" if entry["drain"] else "no",
        "PODS": str(impact.count_moved(entry["pods"], entry)),
        **{heading: str(len(entry.get(key, ()))) for key, heading in COUNTS.items()},
        "BLOCKERS": str(len(entry["blockers"])),
    }


def claim_warnings(roll: Roll, ended_holders: Collection[str]) -> list[str]:
    """Of the nodes that are out and that this run will not simply resume."""
    planned = {entry["name"] for entry in roll.plan.entries}
    warnings = []
    for claim in roll.plan.claims:
        ended = claim["holder"] in ended_holders
        if claim["node"] not in planned:
            note = f"{claim['node']} was left out by {claim['holder']}, which has ended." if ended else claim["note"]
            warnings.append(f"{note} This run does not include {claim['node']}.")
        elif claim["node"] in roll.plan.parked:
            warnings.append(f"{claim['node']} is parked, and stays as a roll left it until the label is removed.")
        elif claim["live"] and not ended:
            warnings.append(claim["note"])
    return [printable(warning) for warning in warnings]


def zone_warnings(roll: Roll) -> list[str]:
    """The plan reorders agents by zone, and the rounds of `serial` cannot follow it."""
    awaited = [host.node for host in roll.awaited()]
    given = [*(host.node for host in roll.hosts()), *awaited]
    agents = {entry["name"] for entry in roll.plan.entries if entry["action"] == "roll" and not entry["server"]}
    # A node that waits for work has another place in the plan too, which says nothing about zones.
    agents -= {entry["name"] for entry in roll.plan.entries if entry.get("waits_for")}
    planned = [node for batch in roll.plan.batches for node in batch if node in agents]
    in_play = sorted(planned, key=given.index)
    if all(node == wanted for node, wanted in zip(in_play, planned) if node in awaited):
        return []
    return [
        "The rounds of serial follow the inventory, so a zone may not be finished before the next starts. Each batch "
        "still stays within one zone. Remove serial, or list the hosts zone by zone."
    ]
