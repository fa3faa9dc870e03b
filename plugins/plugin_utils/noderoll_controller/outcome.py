"""Records in the cluster how a roll ended, and shows that. After a Ctrl-C it can only show it."""

from __future__ import annotations

import atexit
import os
import sys

from ansible.utils.display import Display

from . import diagnostics, impact, report, report_file
from .calls import Task
from .hosts import Host
from .roll import Roll
from .settings import PREFIX, Refusal
from .store import Store
from .text import Data, clip, printable, short_lines

# As Ansible's own after a Ctrl-C.
INTERRUPTED = 99
# Of the cause, for the failing task of a host that had no part in it.
BRIEF = 240

display = Display()


def closing_server(store: Store) -> Host:
    """One that had no part in a failure, where there is one."""
    roll = store.roll()
    turns = store.turns(roll)
    suspects = {row["host"] for row in report.rows(roll, turns, interrupted=False) if row["failure"]}
    suspects |= {server for turn in turns.values() for server in turn.latest.lost_servers}
    servers = [*roll.api_hosts, *(server for batch in roll.batches for server in batch.api_hosts)]
    return min(servers, key=lambda server: server.name in suspects)


def close(task: Task) -> Data:
    """Returns the report, and what each host fails with. An error here must not hide how the roll ended."""
    roll = task.store.roll()
    turns = task.store.turns(roll)
    if roll.problem and not roll.stores_problem:
        return _show(task.store, roll, {})
    stops = [{"reason": roll.plan.get("stored_msg") or roll.problem}] if roll.problem else []
    for row in report.rows(roll, turns, interrupted=False):
        if row["failure"]:
            reason = report.error(turns[row["host"]], roll.settings[row["host"]].hooks, for_cluster=True)
            stops.append({"node": row["node"], "reason": reason, "is_rolled_back": bool(row["rolled_back"])})
    carry = {**roll.carry, "ended": task.store.ended(turns), "stops": stops, "is_whole": roll.is_whole}
    arguments = task.for_api(roll, {"state": "closed", "timeout": 30, "carry": carry})
    result = task.call(arguments)
    result = result if "rc" in result else task.call(arguments)
    if result["failed"]:
        cost = "Any claims will expire instead." if stops else "The next run may take this roll for unfinished."
        display.warning(printable(f"The end of this run could not be recorded. {cost} {result['msg']}"))
    roll.carry |= result.get("carry", {})
    return {"changed": bool(result.get("changed")), **_show(task.store, roll, result)}


def _show(store: Store, roll: Roll, closed: Data, interrupted: bool = False) -> Data:
    turns = store.turns(roll)
    rows = report.rows(roll, turns, interrupted)
    for row in rows:
        turn = turns[row["host"]]
        roll.snapshot = turn.row.get("snapshot", roll.snapshot)
        if row["failure"] and turn.hook and (folder := roll.settings[row["host"]].diagnostics_dir):
            row["diagnostics"] = diagnostics.save(diagnostics.of_hook(row, turn), folder, row["node"])
    files = [path for path in (*(row["diagnostics"] for row in rows), roll.plan.get("diagnostics_path")) if path]
    summary = report.summary(roll, rows, turns, interrupted)
    reason = roll.problem or " ".join(f"{row['node']}: {row['failure']}" for row in rows if row["failure"])
    lines = [*report.outcome_lines(roll, rows), *impact.lines(roll, rows)]
    lines += [f"etcd snapshot: {roll.snapshot}"] if roll.snapshot else []
    lines += closed.get("lines", ())
    has_stopped, settings = bool(summary), roll.settings.values()
    # Without the module's word, the roll is not known to be complete.
    if not has_stopped and closed.get("is_short", True) and any(each.require_complete for each in settings):
        summary = f"The roll is not complete, and {PREFIX}require_complete is set."
        reason = " ".join(closed.get("lines") or [closed["msg"]])
    # The plan's summary leaves out the blockers, which it has printed.
    lines += [summary, *short_lines(roll.plan.get("summary") or reason if has_stopped else "")]
    lines += [f"Diagnostics: {path}" for path in files]
    display.display("\n".join(printable(line) for line in lines if line))

    roll.stopped, roll.rows = has_stopped, [*roll.rows, *rows]
    store.save(roll)
    ending = {"failed": bool(summary), "stopped": has_stopped, "summary": summary, "reason": reason}
    ending |= {"snapshot": roll.snapshot or None, "diagnostics": files}
    message = f"{summary} {reason}".strip()
    try:
        for path in {each.report_file for each in settings}:
            report_file.write(path, report_file.report(roll.rows, closed, **ending))
    except Refusal as refusal:
        message = f"{message} {refusal}".strip()
        ending |= {"failed": True, "reason": message}
    at_fault = [row["host"] for row in rows if row["failure"]] or [*roll.settings][:1]
    return {
        "report": report_file.report(rows, closed, **ending),
        "of_all_rounds": report_file.report(roll.rows, closed, **ending),
        "messages": dict.fromkeys(at_fault, message),
        "message": clip(message, len(summary) + BRIEF),
    }


def end_unfinished_rolls() -> None:
    """For when Ansible exits. After `meta: end_play` in a hook it would do so with status 0, and a node cordoned."""
    unfinished = [(store, roll) for store in Store.all() if (roll := store.roll()).stopped is None and roll.settings]
    for store, roll in unfinished:
        _show(store, roll, {}, interrupted=True)
    if unfinished:
        # Only os._exit can change the status now, and it skips the handlers that remove Ansible's temporary files.
        atexit.unregister(end_unfinished_rolls)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(INTERRUPTED)
