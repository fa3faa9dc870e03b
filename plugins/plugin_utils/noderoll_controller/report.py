"""The table after a roll, and the words around it. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from . import impact
from .roll import Failure, Roll, Turn
from .settings import file_names
from .text import Data, some, table

TIMINGS = ("check", "drain", "restart", "prove", "settle")
STEP_WORDS = {
    "begun": "the start of its turn",
    "snapshotted": "the etcd snapshot",
    "prepared": "the check or drain",
    "inspected": "the look at the host",
    "confirmed": "the last check",
    "restarted": "the restart",
    "started": "the restart",
    "booted": "the reboot",
    "proved": "the proof",
    "restored": "the proof",
    "finished": "the end of the claim",
    "rollback_begun": "the look at the host",
    "withdrawn": "the note in its claim",
    "rolled_back": "its return to service",
}
IDLE_OUTCOMES = {"skip": "already done", "unneeded": "unneeded", "parked": "parked"}
LOST = "The host became unreachable, or left the play, during its turn."


def rows(roll: Roll, turns: Mapping[str, Turn], interrupted: bool) -> list[Data]:
    """One for each host: first those without a turn, then the others in their order."""
    numbers: dict[str, list[int]] = {host: [] for host in turns}
    for number, batch in enumerate(roll.batches):
        for host in batch.hosts:
            numbers[host].append(number)
    unfinished = {host: [n for n in numbers[host] if not turns[host].has_finished(n)] for host in numbers}
    stopped = _stopped_batches(roll, turns, unfinished)

    result = []
    for host in sorted(numbers, key=lambda host: numbers[host]):
        node, turn = roll.known[host].node if host in roll.known else host, turns[host]
        failure, has_stopped = "", not stopped.isdisjoint(unfinished[host])
        if numbers[host] and not unfinished[host]:
            outcome = turn.row["outcome"]
        elif has_stopped and interrupted and not turn.failure:
            # A hook starts only once the whole batch has come to it.
            in_hook = turn.hook and not any(other.call and not other.failure for other in turns.values())
            outcome = f"INTERRUPTED in {_activity(turn)}" if in_hook or turn.call else "INTERRUPTED"
        elif has_stopped:
            outcome, failure = _outcome_with_rollback(turn, interrupted), error(turn, roll.settings[host].hooks)
        elif turn.batch >= 0:
            outcome = "restarted, not proved"
        else:
            outcome = IDLE_OUTCOMES.get(roll.plan.get("actions", {}).get(node), "not started")
        result.append(
            {
                "host": host,
                "node": node,
                "outcome": outcome,
                "method": turn.row.get("method", ""),
                "rolled_back": turn.rollback and turn.rollback.row.get("rollback") == "rolled back",
                **impact.of_turn(roll, turn.latest),
                "timings": _timings(turn.latest),
                "running_work": turn.row.get("running_work", []),
                "failure": failure,
                "diagnostics": turn.failure.diagnostics if turn.failure else "",
            }
        )
    return result


def _stopped_batches(roll: Roll, turns: Mapping[str, Turn], unfinished: Mapping[str, list[int]]) -> set[int]:
    """The first that is not finished. Of rehearsals that go together, each that has begun and is not."""
    begun = {own[0] for host, own in unfinished.items() if own and (turns[host].batch >= 0 or turns[host].failure)}
    if roll.rehearses_together and begun:
        return begun
    return set(sorted(own[0] for own in unfinished.values() if own)[:1])


def outcome_lines(roll: Roll, outcomes: Sequence[Data]) -> list[str]:
    """The column METHOD is there unless one fixed method holds for all nodes."""
    methods = {settings.method for settings in roll.settings.values()}
    lines = [["NODE", "OUTCOME", "METHOD", "PODS MOVED", "STAYED", *map(str.upper, TIMINGS), "TOTAL"]]
    for row in outcomes:
        timings, work = row["timings"], [*dict.fromkeys(pod["workload"] for pod in row["running_work"])]
        times = [f"{timings[step]:.1f}s" if step in timings else "-" for step in TIMINGS]
        total = f"{sum(timings.values()):.1f}s" if timings else "-"
        outcome = f"deferred for {some(work, shown=1)}" if work else row["outcome"]
        pods = [str(row["pods_moved"]), str(row["pods_stayed"])]
        lines.append([row["node"], outcome, row["method"] or "-", *pods, *times, total])
    return table(lines if "auto" in methods or len(methods) > 1 else [line[:2] + line[3:] for line in lines])


def summary(roll: Roll, outcomes: Sequence[Data], turns: Mapping[str, Turn], interrupted: bool) -> str:
    """Empty if the roll did not stop."""
    failed = [row["node"] for row in outcomes if row["failure"]]
    if roll.problem or (interrupted and not roll.batches):
        return "The roll did not start, and no node was touched."
    if not failed and not interrupted:
        return ""
    if not roll.plan["rerun"]:
        return "The check was interrupted." if interrupted else f"The roll would stop at {some(failed)}."
    sentences = ["The roll was interrupted." if interrupted else f"The roll stopped at {some(failed)}."]
    rolled_back = [row["node"] for row in outcomes if row["rolled_back"] and row["failure"]]
    # The same change would fail again.
    sentences.append(
        f"Rolled back: {some(rolled_back)}. Mend the cause, and run it again." if rolled_back else roll.plan["rerun"]
    )
    by_standing: dict[str, list[str]] = {}
    for row in outcomes:
        by_standing.setdefault(turns[row["host"]].latest.row.get("standing", ""), []).append(row["node"])
    sentences += [f"{standing}: {some(nodes)}." for standing, nodes in by_standing.items() if standing]
    if any(by_standing):
        sentences.append("To give up instead, run the playbook noderoll.k8s.abandon.")
    if roll.first_settings.conditional:
        sentences.append("The role's condition must hold again then, and a handler is not notified twice.")
    return " ".join(sentences)


def failed_outcome(turn: Turn) -> str:
    failure = turn.failure
    if not failure:
        return f"FAILED in {turn.hook}, host lost" if turn.hook else "FAILED, host lost"
    if failure.step:
        return f"FAILED at {failure.step} (code {failure.code})"
    if turn.hook:
        return f"FAILED in '{failure.task}' ({turn.hook})"
    return f"FAILED in {_activity(turn)}" if turn.call else f"FAILED in '{failure.task}'"


def _outcome_with_rollback(turn: Turn, interrupted: bool) -> str:
    if not turn.rollback:
        return failed_outcome(turn)
    first = failed_outcome(turn) if turn.failure else turn.row["outcome"]
    if turn.rollback.row.get("is_refused"):
        return f"{first}, not rolled back"
    cut_short = "rollback INTERRUPTED" if interrupted and not turn.rollback.failure else "rollback FAILED too"
    return f"{first}, {turn.rollback.row.get('rollback', cut_short)}"


def _activity(turn: Turn) -> str:
    return turn.hook or STEP_WORDS[turn.call]


def error(turn: Turn, hooks: Mapping[str, list[str]], for_cluster: bool = False) -> str:
    """Why the turn has failed, and its rollback if that has too."""
    errors = [_error(turn, hooks, for_cluster)] if turn.failure or not turn.rollback else []
    if turn.rollback and "rollback" not in turn.rollback.row:
        errors += [] if turn.rollback.row.get("is_refused") else ["The rollback failed too."]
        errors.append(_error(turn.rollback, hooks, for_cluster))
    return " ".join(errors)


def _error(turn: Turn, hooks: Mapping[str, list[str]], for_cluster: bool) -> str:
    failure = turn.failure or Failure(LOST)
    message = (for_cluster and failure.for_cluster) or failure.message
    if not turn.hook:
        return message
    task = f" in '{failure.task}'" if failure.task else ""
    return f"{turn.hook} ({file_names(hooks[turn.hook])}) failed{task}: {message}"


def _timings(turn: Turn) -> dict[str, float]:
    timings: Counter[str] = Counter()
    for result in turn.results:
        timings.update(result.get("timings", {}))
    return dict(timings)
