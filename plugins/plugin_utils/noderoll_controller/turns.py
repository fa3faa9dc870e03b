"""Carries one step of a node's turn to its host. The module says which step is next."""

from __future__ import annotations

import time
from dataclasses import replace

from ansible import constants
from ansible.utils.display import Display

from . import report
from .calls import Task
from .impact import MEASURED_KEYS
from .roll import Failure, Roll, Turn
from .stages import Step
from .text import Data, plain, printable

# A call without an answer is made this often, or for as long as the module expects its host to be away.
TRIES = 5
PAUSE_SECONDS = 1

display = Display()


def take_step(task: Task, step: Step) -> Data:
    """Fails only to ask for a detour or a rollback. Any other failure is kept for the report, and no step follows."""
    roll, turn = task.store.planned_roll(), task.store.turn(task.host).latest
    if turn.batch < step.batch:
        _begin_batch(task, roll, turn, step.batch)
    result: Data = {"skipped": True}
    is_under_way = turn.batch == step.batch and not (turn.failure or turn.needs_detour)
    if is_under_way and step.hook and turn.hook == step.hook:
        # A failed hook does not come here.
        turn.next = turn.next[1:]
    if is_under_way and turn.next[:1] == [step.name]:
        result = _take(task, roll, turn, step)
    is_under_way = is_under_way and not (turn.failure or turn.needs_detour)
    if step.is_last and turn.batch == step.batch and turn.way_back and not turn.needs_detour:
        result = _begin_rollback(turn)
    elif is_under_way and step.is_last and not (turn.next and roll.batches[step.batch].ends_turns):
        turn.finished_batch = step.batch
    task.store.save_turn(task.host, turn)
    if is_under_way and turn.hook:
        result["hook_files"] = roll.settings[task.host].hooks[turn.hook]
        result["reached"] = turn.row.get("reached")
        result["api_host"] = roll.servers_for(step.batch, task.host, turn.lost_servers)[0].name
    return {"summary": turn.row.get("outcome", "not run"), "failed": False, "hook_files": [], **result}


def _begin_batch(task: Task, roll: Roll, turn: Turn, number: int) -> None:
    """A batch starts only when every host of the one before has finished, so a failure or a lost host stops all.

    Rehearsals that go together wait only for the first batch, but none starts after a failure either.
    """
    before = [task.store.turn(host) for host in roll.batches[number - 1].hosts] if number else []
    if roll.rehearses_together and number > 0:
        first = (task.store.turn(host) for host in roll.batches[0].hosts)
        may_start = not task.store.has_failure() and all(other.has_finished(0) for other in first)
        may_start = bool(task.store.first_answer(f"may-start-{number}", float(may_start)))
    else:
        may_start = all(other.has_finished(number - 1) for other in before)
    if may_start:
        turn.batch = number
        turn.lost_servers = {server for other in before for server in other.lost_servers}
        if any(other.row.get("defers_the_rest") for other in before):
            turn.next, turn.row = [], {"outcome": "deferred", "defers_the_rest": True}


def _begin_rollback(turn: Turn) -> Data:
    turn.rollback = replace(turn, next=turn.way_back, way_back=[], call="", failure=None, is_rollback=True)
    return {"failed": True, "msg": "The turn did not finish, so it is rolled back.", "summary": "to be rolled back"}


def _take(task: Task, roll: Roll, turn: Turn, step: Step) -> Data:
    target = step.target["host"]
    spares = [each for each in roll.servers_for(step.batch, task.host, turn.lost_servers) if each.name != target]
    has_spare = step.place == "api" and bool(spares)
    if has_spare and target in turn.lost_servers:
        return _detour(turn, step, f"{target} was lost earlier. The turn goes on through {spares[0].name}.")

    turn.call = step.name
    # This holds if no answer comes.
    turn.row |= {"standing": "Possibly still cordoned or claimed", "is_measured": False} if step.place == "api" else {}
    task.store.save_turn(task.host, turn)
    result = _call_until_answered(task, roll, turn, step, has_spare)
    is_lost = step.place == "api" and _is_unanswered(result)
    turn.lost_servers |= {target} if is_lost else set()
    if is_lost and has_spare:
        return _detour(turn, step, f"{result['msg']} The turn goes on through {spares[0].name}.")

    turn.results.append({key: result[key] for key in MEASURED_KEYS if key in result})
    turn.row |= result.get("row", {})
    if not _is_unanswered(result):
        # A turn that is deferred and then rolled back must keep how it has ended.
        turn.way_back, turn.carry = result.get("rollback", []), turn.carry | result.get("carry", {})
    if result["failed"]:
        turn.next, turn.failure = [], _failure(result)
        words = printable(f"[{task.host}] {report.failed_outcome(turn)}. The reason will follow the table.")
        display.display(words, color=constants.COLOR_ERROR)
        return {**result, "failed": False, "summary": f"{step.name}: FAILED"}
    turn.call, turn.next, turn.answered = "", result["next"], time.monotonic()
    turn.patience = result.get("patience", 0)
    return _detour(turn, step, result["msg"]) if result.get("goes_back") else result


def _detour(turn: Turn, step: Step, why: str) -> Data:
    """Ansible has fixed the items of this loop and their hosts. So it fails, and its rescue queues new ones."""
    turn.needs_detour = True
    return {"failed": True, "msg": why, "summary": f"{step.name}: to be tried again"}


def _call_until_answered(task: Task, roll: Roll, turn: Turn, step: Step, has_spare: bool) -> Data:
    """Any call may be made twice. So one that got no answer, or that the host was not ready for, is made again."""
    tries, give_up = 1 if has_spare else TRIES, time.monotonic() + turn.patience
    folder = roll.settings[task.host].diagnostics_dir
    while True:
        result: Data = plain(task.call(_arguments(task, roll, turn, step, has_spare), folder))
        tries -= 1
        if not _is_unanswered(result) or (tries <= 0 and time.monotonic() >= give_up):
            return result
        time.sleep(PAUSE_SECONDS)


def _is_unanswered(result: Data) -> bool:
    return "rc" not in result or "again" in result


def _arguments(task: Task, roll: Roll, turn: Turn, step: Step, has_spare: bool) -> Data:
    carry = {**turn.carry, "answered": turn.answered, "has_spare": has_spare, "rolls_back": turn.is_rollback}
    hosts = roll.batches[step.batch].hosts
    if not turn.results:
        # All hosts of a batch ask with the same time and history, so that all of them go or none does.
        hosts = [host for batch in roll.batches[: step.batch] for host in batch.hosts]
        carry |= {"run": roll.carry["run"], "began": task.store.first_answer(f"batch-{step.batch}", time.time())}
    carry["ended"] = task.store.ended(hosts)
    if step.place == "api":
        arguments = task.for_api(roll, task.options_of(roll, task.host))
    else:
        arguments = {**roll.settings[task.host].options, **roll.known[step.target["host"]].unit}
    if step.name == "restarted":
        arguments["restart_command"], carry["reboot_command"] = task.restart_command, task.reboot_command
    return {**arguments, "state": "continued", "carry": {**carry, "sent": time.monotonic()}}


def _failure(result: Data) -> Failure:
    return Failure(
        result.get("msg") or "The call failed.",
        for_cluster=result.get("stored_msg", ""),
        code=result.get("rc", 0),
        step=result.get("step", ""),
        diagnostics=result.get("diagnostics_path", ""),
    )
