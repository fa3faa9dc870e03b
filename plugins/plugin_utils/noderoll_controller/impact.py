"""What a roll has cost the workloads: interruptions, and data and work that were lost. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .roll import Roll, Turn
from .text import Data, printable, some, table, workload

MEASURING_CALLS = ("prepared", "confirmed", "proved", "restored")
LOSSES = ("deleted_data", "lost_work", "started_again")


def count_moved(pods: Sequence[str], result: Data) -> int:
    """A pod whose work is lost or starts again has not moved. `result` is a call's, or an entry of the plan."""
    lost = {_qualified(pod) for key in ("lost_work", "started_again") for pod in result.get(key, ())}
    return sum(pod not in lost for pod in pods)


def other_warnings(result: Data) -> list[str]:
    """A call's warnings, without those of lost work, which the plan and the last table tell."""
    lost = [(f"{_qualified(pod)} ", pod["detail"]) for pod in result.get("lost_work", ())]
    warnings = result.get("warnings", ())
    return [text for text in warnings if not any(text.startswith(pod) and detail in text for pod, detail in lost)]


def of_turn(roll: Roll, turn: Turn) -> Data:
    """The keys for the node's row."""
    results = list(turn.results.values())
    # Each call gives the whole turn so far.
    seen = [result["interruptions"] for result in results if "interruptions" in result]
    # The last look before the restart is the true one.
    stayed = [] if turn.deferral else (turn.result("confirmed") or turn.result("prepared")).get("stayed", [])
    # Two calls may both list a pod that loses its work where it stays.
    losses = {
        key: [*{_qualified(pod): pod for call in results for pod in call.get(key, ())}.values()] for key in LOSSES
    }
    return {
        "pods_moved": sum(count_moved(call.get("evicted", ()), call) for call in results),
        "pods_stayed": len(stayed),
        "stayed": stayed,
        **losses,
        "interruptions": seen[-1] if seen else [],
        "interruptions_measured": not _why_not_measured(roll) and _is_measured(turn),
    }


def of_roll(roll: Roll, rows: Sequence[Data]) -> Data:
    """The keys for the report. No interruptions means that there were none only if they were measured."""
    return {
        "interruptions": _of_all(rows, "interruptions"),
        "interruptions_measured": not _why_not_measured(roll) and all(row["interruptions_measured"] for row in rows),
        **{key: _of_all(rows, key) for key in ("stayed", *LOSSES)},
    }


def lines(roll: Roll, rows: Sequence[Data]) -> list[str]:
    """The end of the table. A roll that did not start has none."""
    if roll.problem:
        return []
    # A check loses nothing, and its plan has said what a roll would.
    result = [] if roll.check_mode else _loss_lines(rows)
    if interruptions := _of_all(rows, "interruptions"):
        heading = ["NODE", "WORKLOAD", "SECONDS", "REASON"]
        result += ["Interruptions:", *table([heading, *map(_interruption_cells, interruptions)])]
    if why := _why_not_measured(roll):
        result.append(f"Interruptions are not measured {why}.")
    elif unmeasured := [row["node"] for row in rows if not row["interruptions_measured"]]:
        result.append(f"Interruptions were not measured to the end of the turn of {some(unmeasured)}.")
    elif not interruptions:
        result.append("Interruptions: none.")
    return [printable(line) for line in result]


def _loss_lines(rows: Sequence[Data]) -> list[str]:
    deleted = (
        f"Data deleted on {pod['node']}, by consent: {workload(pod)} (emptyDir {', '.join(pod['volumes'])})"
        for pod in _of_all(rows, "deleted_data")
    )
    lost = (f"Lost work on {pod['node']}: {_qualified(pod)} ({_cause(pod)})" for pod in _of_all(rows, "lost_work"))
    again = (
        f"Started again after its eviction from {pod['node']}: {workload(pod)}"
        for pod in _of_all(rows, "started_again")
    )
    counted = Counter([*deleted, *lost, *again])
    return [line if pods == 1 else f"{line}, {pods} pods" for line, pods in counted.items()]


def _why_not_measured(roll: Roll) -> str:
    if roll.check_mode:
        return "in check mode"
    return "with skip_checks: [api]" if roll.settings and roll.first_settings.skips_api else ""


def _is_measured(turn: Turn) -> bool:
    """Whether the turn's last call has reported on all of it. A node that was never taken out has nothing to report."""
    calls = [*turn.results, turn.call]
    last = next((call for call in reversed(calls) if call not in ("", "snapshotted", "finished")), "")
    refused = last == "prepared" and turn.failure is not None and turn.failure.step == "check"
    if not last or refused or turn.needed_nothing or turn.deferral:
        return True
    # After any other call that passed, the node stayed out with nobody looking.
    has_ended = last == "restored" or (last in MEASURING_CALLS and bool(turn.result(last).get("rc")))
    return has_ended and "interruptions" in turn.result(last)


def _of_all(rows: Sequence[Data], key: str) -> list[Data]:
    return [{"node": row["node"], **entry} for row in rows for entry in row[key]]


def _interruption_cells(entry: Data) -> list[str]:
    seconds = f"{entry['seconds']:.1f}{'+' if entry.get('ongoing') else ''}"
    return [entry["node"], f"{entry['kind']} {_qualified(entry)}", seconds, _cause(entry)]


def _qualified(entry: Data) -> str:
    return f"{entry['namespace']}/{entry['name']}"


def _cause(entry: Data) -> str:
    return ": ".join(filter(None, (entry["reason"], entry.get("detail"))))
