"""The table after a roll, and the words around it. Pure."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from . import impact
from .course import work_names
from .roll import Failure, Roll, RunProgress, Turn
from .text import Data, some, table

STEPS = ("check", "drain", "restart", "prove", "settle")
CALL_NAMES = {
    "snapshotted": "the etcd snapshot",
    "prepared": "the check or drain",
    "inspected": "the look at the host",
    "confirmed": "the last check",
    "restarted": "the restart",
    "rebooted": "the reboot",
    "proved": "the proof",
    "restored": "the proof",
    "finished": "the end of the claim",
}
IDLE_OUTCOMES = {"skip": "already done", "unneeded": "unneeded", "parked": "parked"}
LOST = "The host became unreachable, or left the play, during its turn."


def rows(roll: Roll, turns: Mapping[str, Turn], interrupted: bool) -> list[Data]:
    """One for each host: first those without a turn, then the others in their order."""
    numbers: dict[str, list[int]] = {host: [] for host in turns}
    for number, batch in enumerate(roll.batches):
        for host in batch.names():
            numbers[host].append(number)
    unfinished = {host: [n for n in numbers[host] if n > turns[host].finished_batch] for host in numbers}
    stopped_batch = min((own[0] for own in unfinished.values() if own), default=None)

    result = []
    for host in sorted(numbers, key=lambda host: numbers[host]):
        node, turn = roll.known[host].node if host in roll.known else host, turns[host]
        failure = ""
        if turn.deferral:
            outcome = "deferred"
        elif numbers[host] and not unfinished[host]:
            outcome = _success(turn, roll.check_mode)
        elif stopped_batch in unfinished[host] and interrupted and not turn.failure:
            # A hook starts only once the whole batch has come to it.
            in_hook = turn.hook and not any(other.call and not other.failure for other in turns.values())
            outcome = f"INTERRUPTED in {_activity(turn)}" if in_hook or turn.call else "INTERRUPTED"
        elif stopped_batch in unfinished[host]:
            outcome, failure = failed_outcome(turn), _error(turn, roll.settings[host].hooks)
        elif turn.finished_batch >= 0:
            outcome = "restarted, not proved"
        else:
            outcome = IDLE_OUTCOMES.get(roll.plan.action(node), "not started")
        result.append(
            {
                "host": host,
                "node": node,
                "outcome": outcome,
                "method": turn.method,
                **impact.of_turn(roll, turn),
                "timings": _timings(turn),
                "running_work": turn.running_work,
                "failure": failure,
                "diagnostics": turn.failure.diagnostics if turn.failure else "",
            }
        )
    return result


def outcome_lines(roll: Roll, outcomes: Sequence[Data]) -> list[str]:
    """The column METHOD is there unless one fixed method holds for all nodes."""
    methods = {settings.method for settings in roll.settings.values()}
    lines = [["NODE", "OUTCOME", "METHOD", "PODS MOVED", "STAYED", *map(str.upper, STEPS), "TOTAL"]]
    for row in outcomes:
        timings = row["timings"]
        times = [f"{timings[step]:.1f}s" if step in timings else "-" for step in STEPS]
        total = f"{sum(timings.values()):.1f}s" if timings else "-"
        outcome = f"deferred for {work_names(row['running_work'], shown=1)}" if row["running_work"] else row["outcome"]
        pods = [str(row["pods_moved"]), str(row["pods_stayed"])]
        lines.append([row["node"], outcome, row["method"] or "-", *pods, *times, total])
    return table(lines if "auto" in methods or len(methods) > 1 else [line[:2] + line[3:] for line in lines])


def course_lines(roll: Roll, course: RunProgress) -> list[str]:
    """What the table alone does not say."""
    lines = [f"etcd snapshot: {course.snapshot}"] if course.snapshot else []
    by_cause: dict[str, list[str]] = {}
    for node, deferred in course.deferred.items():
        by_cause.setdefault(deferred.turn.deferral, []).append(node)
    lines += [f"Deferred: {some(nodes)}. {why}" for why, nodes in by_cause.items()]
    if hooked := [node for node, deferred in course.deferred.items() if deferred.turn.ran_before_drain]:
        lines.append(f"before_drain_tasks ran for {some(hooked)}. Nothing has undone them, and they will run again.")
    if course.deferred:
        lines.append(f"{'Resume the roll and run it' if course.paused else 'Run the roll'} again to go on from there.")
    if out := [node for node in course.deferred if roll.plan.action(node) == "resume"]:
        lines.append(f"Still out, as an earlier run left them: {some(out)}.")
    return lines


def is_complete(roll: Roll, course: RunProgress, stopped: bool) -> bool:
    """Whether no node is left to restart, but for those that are parked."""
    only_rehearsed = roll.check_mode and course.durations
    return not (stopped or course.deferred or roll.awaited_turns() or roll.due_again() or only_rehearsed)


def summary(roll: Roll, outcomes: Sequence[Data], turns: Mapping[str, Turn], interrupted: bool) -> str:
    """Empty if the roll did not stop."""
    failed = [row["node"] for row in outcomes if row["failure"]]
    if roll.problem or (interrupted and not roll.batches):
        return "The roll did not start, and no node was touched."
    if roll.check_mode and failed:
        return f"The roll would stop at {some(failed)}."
    if roll.check_mode and interrupted:
        return "The check was interrupted."
    if not failed and not interrupted:
        return ""
    stop = "The roll was interrupted." if interrupted else f"The roll stopped at {some(failed)}."
    if roll.first_settings.skips_api:
        return f"{stop} With skip_checks: [api], another run restarts every node again."
    sentences = [stop, "Run it again to resume."]
    left_out = [roll.known[row["host"]] for row in outcomes if _is_left_cordoned(turns[row["host"]])]
    if cordoned := [host.node for host in left_out if not host.agentless]:
        sentences.append(f"Still cordoned and claimed: {some(cordoned)}.")
    if claimed := [host.node for host in left_out if host.agentless]:
        sentences.append(f"Still claimed: {some(claimed)}.")
    if unknown := [row["node"] for row in outcomes if _got_no_answer(turns[row["host"]])]:
        sentences.append(f"Possibly still cordoned or claimed: {some(unknown)}.")
    if owing := [row["node"] for row in outcomes if turns[row["host"]].hook == "after_restart"]:
        sentences.append(f"Back in service, but claimed until after_restart_tasks pass: {some(owing)}.")
    if roll.first_settings.conditional:
        sentences.append("The role's condition must hold again then, and a handler is not notified twice.")
    return " ".join(sentences)


def reason(roll: Roll, outcomes: Sequence[Data]) -> str:
    return roll.problem or " ".join(f"{row['node']}: {row['failure']}" for row in outcomes if row["failure"])


def shown_reason(roll: Roll, outcomes: Sequence[Data]) -> str:
    """As `reason`, without what the printed plan has said."""
    return roll.plan.short_problem if roll.problem and roll.problem == roll.plan.problem else reason(roll, outcomes)


def _is_left_cordoned(turn: Turn) -> bool:
    """Whether a node stopped between its drain and its proof, where no call of the module says how it was left."""
    prepared = turn.result("prepared")
    drained = prepared.get("rc") == 0 and not prepared["already_done"]
    reached_proof = turn.call == "restored" or "restored" in turn.results
    return drained and not reached_proof and not any(turn.result(call).get("rc") for call in ("confirmed", "proved"))


def _got_no_answer(turn: Turn) -> bool:
    """Whether a call that moves the cordon or the claim was cut off."""
    return turn.call in ("prepared", "restored", "finished") and "rc" not in turn.result(turn.call)


def _activity(turn: Turn) -> str:
    return f"{turn.hook}_tasks" if turn.hook else CALL_NAMES[turn.call]


def _success(turn: Turn, check_mode: bool) -> str:
    if turn.needed_nothing:
        return turn.passed_over or "already done"
    if turn.needs_restart:
        outcome = "would restart" if check_mode else "restarted"
    else:
        outcome = "would resume" if check_mode else "resumed"
    return outcome + (", cordon kept" if turn.result("restored").get("cordon_kept") else "")


def failed_outcome(turn: Turn) -> str:
    failure = turn.failure
    if not failure:
        return f"FAILED in {_activity(turn)}, host lost" if turn.hook else "FAILED, host lost"
    if failure.step and turn.call not in ("snapshotted", "inspected"):
        return f"FAILED at {failure.step} (code {failure.code})"
    if turn.hook:
        return f"FAILED in '{failure.task}' ({_activity(turn)})"
    return f"FAILED in {_activity(turn)}" if turn.call else f"FAILED in '{failure.task}'"


def _error(turn: Turn, hooks: Mapping[str, str]) -> str:
    failure = turn.failure or Failure(LOST)
    if not turn.hook:
        return failure.message
    task = f" in '{failure.task}'" if failure.task else ""
    return f"{_activity(turn)} ({os.path.basename(hooks[turn.hook])}) failed{task}: {failure.message}"


def _timings(turn: Turn) -> dict[str, float]:
    timings: dict[str, float] = {}
    for state in turn.results.keys() - {"snapshotted"}:
        for step, spent in turn.results[state].get("timings", {}).items():
            timings[step] = timings.get(step, 0) + spent
    return timings
