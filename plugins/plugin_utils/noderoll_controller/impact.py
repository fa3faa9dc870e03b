"""What a roll has cost the workloads: interruptions, and data and work that were lost. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .roll import Roll, Turn
from .text import Data, some, table

LOSSES = ("deleted_data", "lost_work", "started_again")
# The part of each call's result that the report needs.
MEASURED_KEYS = ("timings", "evicted", "interruptions", *LOSSES)


def of_turn(roll: Roll, turn: Turn) -> Data:
    """The keys for the node's row."""
    # Each call gives the whole turn so far.
    seen = [result["interruptions"] for result in turn.results if "interruptions" in result]
    # Two calls may both list a pod that loses its work where it stays.
    losses = {key: {_qualified(pod): pod for call in turn.results for pod in call.get(key, ())} for key in LOSSES}
    stayed = turn.row.get("stayed", [])
    return {
        "pods_moved": turn.row.get("pods_moved", 0),
        "pods_stayed": len(stayed),
        "stayed": stayed,
        **{key: [*pods.values()] for key, pods in losses.items()},
        "interruptions": seen[-1] if seen else [],
        "interruptions_measured": not roll.plan.get("not_measured") and turn.row.get("is_measured", True),
    }


def of_roll(rows: Sequence[Data]) -> Data:
    """The keys for the report. No interruptions means that there were none only if they were measured."""
    return {
        "interruptions": _of_all(rows, "interruptions"),
        "interruptions_measured": all(row["interruptions_measured"] for row in rows),
        **{key: _of_all(rows, key) for key in ("stayed", *LOSSES)},
    }


def lines(roll: Roll, rows: Sequence[Data]) -> list[str]:
    """The end of the table. A roll that did not start has none."""
    if roll.problem:
        return []
    # A check loses nothing, and its plan has said what a roll would.
    result = _loss_lines(rows) if roll.plan.get("rerun") else []
    if interruptions := _of_all(rows, "interruptions"):
        heading = ["NODE", "WORKLOAD", "SECONDS", "REASON"]
        result += ["Interruptions:", *table([heading, *map(_interruption_cells, interruptions)])]
    if why := roll.plan.get("not_measured"):
        result.append(f"Interruptions are not measured {why}.")
    elif unmeasured := [row["node"] for row in rows if not row["interruptions_measured"]]:
        result.append(f"Interruptions were not measured to the end of the turn of {some(unmeasured)}.")
    elif not interruptions:
        result.append("Interruptions: none.")
    return result


def _loss_lines(rows: Sequence[Data]) -> list[str]:
    deleted = (
        f"Data deleted on {pod['node']}, by consent: {pod['workload']} (emptyDir {', '.join(pod['volumes'])})"
        for pod in _of_all(rows, "deleted_data")
    )
    lost = (f"Lost work on {pod['node']}: {_qualified(pod)} ({_cause(pod)})" for pod in _of_all(rows, "lost_work"))
    again = (
        f"Started again after its eviction from {pod['node']}: {pod['workload']}"
        for pod in _of_all(rows, "started_again")
    )
    counted = Counter([*deleted, *lost, *again])
    return [line if pods == 1 else f"{line}, {pods} pods" for line, pods in counted.items()]


def _of_all(rows: Sequence[Data], key: str) -> list[Data]:
    return [{"node": row["node"], **entry} for row in rows for entry in row[key]]


def _interruption_cells(entry: Data) -> list[str]:
    seconds = f"{entry['seconds']:.1f}{'+' if entry.get('ongoing') else ''}"
    return [entry["node"], f"{entry['kind']} {_qualified(entry)}", seconds, _cause(entry)]


def _qualified(entry: Data) -> str:
    return f"{entry['namespace']}/{entry['name']}"


def _cause(entry: Data) -> str:
    return ": ".join(filter(None, (entry["reason"], entry.get("detail"))))
