"""The calls that record in the cluster how a run ended. Pure."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from .roll import Roll, RunProgress, Turn
from .text import Data, clip

LONGEST_REASON = 500


def calls(roll: Roll, course: RunProgress, rows: Sequence[Data], turns: Mapping[str, Turn]) -> list[Data]:
    halt = {**roll.shared_options, "state": "halted"}
    if roll.check_mode:
        return []
    if roll.problem:
        return [{**halt, "reason": clip(roll.problem, LONGEST_REASON)}] if roll.stores_problem else []
    if failed := [row for row in rows if row["failure"]]:
        named = [{**halt, "name": row["node"], "reason": clip(row["failure"], LONGEST_REASON)} for row in failed]
        # The last call ends the claims on the rest of the batch. Without the API there are none.
        if roll.first_settings.skips_api:
            return [call for call, row in zip(named, failed) if turns[row["host"]].hook]
        return [*named, halt]
    if roll.first_settings.skips_api:
        return []
    # A pause that was lifted at once may have refused one node of a batch, which another has then reserved.
    paused = {host for host, turn in turns.items() if turn.deferral and not turn.running_work}
    is_split = any(len({host in paused for host in batch.names()}) > 1 for batch in roll.batches)
    return [*([halt] if is_split else []), *_deferrals(roll, course, turns)]


def _deferrals(roll: Roll, course: RunProgress, turns: Mapping[str, Turn]) -> list[Data]:
    """One for each id. With nothing deferred, one may still have to end the record of an earlier roll."""
    waiting = {node: deferred.options for node, deferred in course.deferred.items()}
    awaited = {host.node: roll.options_of(host) for host in roll.awaited_turns()}
    if awaited and not course.deferral:
        # The run goes on in the next round of `serial`, also after work has deferred a node.
        return []
    if waiting:
        waiting |= awaited
    elif not course.passed_over:
        return []
    elif roll.batches and not any(turn.passed_over for turn in turns.values()):
        # The last node's turn has ended it.
        return []
    by_id: dict[str, Data] = {}
    reasons = dict.fromkeys(deferred.turn.deferral for deferred in course.deferred.values())
    for node, options in waiting.items() or [("", roll.options_of(roll.hosts()[0]))]:
        call = {
            # The options say which job may go on with this roll.
            **options,
            "state": "deferred",
            "reason": clip(" ".join(reasons), LONGEST_REASON),
            "nodes": [*course.passed_over],
            "passed_over": [*course.passed_over],
        }
        nodes = by_id.setdefault(json.dumps(options["roll_id"], sort_keys=True), call)["nodes"]
        nodes += [node] if waiting else []
    return [*by_id.values()]
