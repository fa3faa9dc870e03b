"""Shows how a roll ended, also after a Ctrl-C."""

from __future__ import annotations

from ansible.utils.display import Display

from . import closing, course, diagnostics, impact, report
from .store import Store
from .text import Data, printable

display = Display()


def show(store: Store, interrupted: bool = False) -> Data:
    """Shows the table and why the roll stopped, and returns the same for `rke2_rolling_restart_report`."""
    roll = store.roll()
    turns = store.turns(roll)
    rows, so_far = report.rows(roll, turns, interrupted), course.so_far(roll, turns)
    for row in rows:
        turn = turns[row["host"]]
        if row["failure"] and turn.hook and (folder := roll.settings[row["host"]].diagnostics_dir):
            row["diagnostics"] = diagnostics.save(diagnostics.of_hook(row, turn), folder, row["node"])
    files = [row["diagnostics"] for row in rows if row["diagnostics"]] + (roll.plan_diagnostics if roll.problem else [])
    summary, reason = report.summary(roll, rows, turns, interrupted), report.reason(roll, rows)
    ending = [*report.course_lines(roll, so_far), summary, report.shown_reason(roll, rows)]
    ending += [f"Diagnostics: {path}" for path in files]
    table = [*report.outcome_lines(roll, rows), *impact.lines(roll, rows)]
    display.display("\n".join([*table, *(printable(line) for line in ending if line)]))

    roll.stopped, roll.closing_calls = bool(summary), closing.calls(roll, so_far, rows, turns)
    store.save(roll)
    # The end is recorded through a server that had no part in the failure, where there is one.
    suspects = {row["host"] for row in rows if row["failure"]}
    suspects |= {turn.failure.lost_host for turn in turns.values() if turn.failure}
    servers = [*roll.api_hosts, *(server for batch in roll.batches for server in batch.api_hosts)]
    return {
        "nodes": rows,
        "stopped": roll.stopped,
        "complete": report.is_complete(roll, so_far, roll.stopped),
        "deferred": [*so_far.deferred],
        "parked": [node for node, why in so_far.passed_over.items() if why == "parked"],
        "paused": so_far.paused,
        "snapshot": so_far.snapshot or None,
        "summary": summary,
        "reason": reason,
        "diagnostics": files,
        **impact.of_roll(roll, rows),
        "api": min(servers, key=lambda server: server.name in suspects).as_delegate(),
    }


def show_interrupted_rolls() -> None:
    for store in Store.all():
        roll = store.roll()
        if roll.stopped is None and roll.settings:
            show(store, interrupted=True)
