"""Takes one step of a node's turn."""

from __future__ import annotations

import time

from ansible import constants
from ansible.utils.display import Display

from . import course, impact, report
from .calls import Task
from .roll import Roll
from .stages import Step
from .text import Data, plain, printable

# What Ansible shows as the loop's item, where that is not the step's name.
OUTCOMES = {"snapshotted": "etcd snapshot", "etcd_checked": "etcd can spare it", "restored": "back in service"}

display = Display()


def take_step(task: Task, step: Step) -> Data:
    """Never fails. A failure is kept for the report, which gives it once, and no further step runs."""
    roll, turn = task.store.roll(), task.store.turn(task.host)
    result: Data = {"skipped": True}
    if turn.steps_passed == step.index and not turn.failure and (not step.starts_turn or _starts(task, roll, step)):
        result = _Taking(task, roll, step).run()
    turn = task.store.turn(task.host)
    hook = step.next_hook if turn.steps_passed == step.index + 1 and turn.hook == step.next_hook else ""
    outcome = "deferred" if turn.deferral else "not run" if result.get("skipped") else step.name
    return {"outcome": outcome, **result, "hook_files": [roll.settings[task.host].hooks[hook]] if hook else []}


def _starts(task: Task, roll: Roll, step: Step) -> bool:
    """A batch starts only when every host of the one before has finished, so a failure or a lost host stops all."""
    turns, batch, now = task.store.turns(roll), roll.batches[step.batch], time.time()
    before = roll.batches[step.batch - 1].names() if step.batch else []
    if any(turns[host].finished_batch < step.batch - 1 for host in before):
        return False
    so_far = course.so_far(roll, turns)
    # The first node of a batch reserves the others, so all of them go or none does.
    deferral = task.store.decide_once(f"batch-{step.batch}", lambda: course.deferral(roll, batch, so_far, now))
    with task.store.editing_turn(task.host) as turn:
        turn.began = now
        if deferral:
            turn.deferral, turn.finished_batch = deferral, step.batch
    if not deferral and (left := course.time_left(roll, step.batch, so_far, now)):
        display.display(printable(f"[{task.host}] {roll.place(roll.known[task.host])}/{roll.places()}, {left}"))
    return not deferral


class _Taking:
    def __init__(self, task: Task, roll: Roll, step: Step) -> None:
        self._task, self._roll, self._step = task, roll, step
        self._host, self._settings = roll.known[task.host], roll.settings[task.host]
        self._turn = task.store.turn(task.host)

    def run(self) -> Data:
        step, turn = self._step, self._turn
        # A failed hook does not come here.
        turn.hook = ""
        result: Data = {} if step.name == "ready" else {"skipped": True}
        if step.name != "ready" and self._is_due(step.name):
            result = self._call()
        if turn.failure:
            words = printable(f"[{self._task.host}] {report.failed_outcome(turn)}. The reason will follow the table.")
            display.display(words, color=constants.COLOR_ERROR)
        elif not turn.deferral:
            turn.steps_passed += 1
            turn.hook = step.next_hook if self._is_due(step.next_hook) else ""
            if step.ends_turn:
                turn.finished_batch, turn.ended = step.batch, time.time()
        self._task.store.save_turn(self._task.host, turn)
        return result

    def _is_due(self, name: str) -> bool:
        """For a step or a hook, given how the turn has gone."""
        turn = self._turn
        if name in ("before_restart", "inspected", "confirmed", "restarted"):
            return turn.needs_restart
        if name == "etcd_checked":
            return turn.needs_restart and self._reboots()
        if name == "reinspected":
            return turn.method == "reboot"
        if name in ("proved", "verify", "restored", "after_restart"):
            return not turn.needed_nothing
        return name != "finished" or bool(turn.result("restored").get("owed"))

    def _reboots(self) -> bool:
        if self._settings.method != "auto":
            return self._settings.method == "reboot"
        is_owed = "reboot" in self._turn.result("prepared").get("owed", ())
        return is_owed or "reboot_required" in self._turn.result("inspected")["reasons"]

    def _call(self) -> Data:
        name, turn, arguments = self._step.name, self._turn, self._arguments()
        turn.call = state = arguments["state"]
        if name == "restarted":
            turn.method = "reboot" if state == "rebooted" else "service"
        self._task.store.save_turn(self._task.host, turn)
        place = f"node {self._roll.place(self._host)} of {self._roll.places()}"
        folder, is_rehearsal = self._settings.diagnostics_dir, name == "etcd_checked"
        result = plain(self._task.call({**arguments, "progress_label": place}, folder, check_mode=is_rehearsal))

        if state == "prepared" and result.get("failed") and result.get("paused"):
            turn.paused = result["paused"]
            self._defer(course.paused_words(result["paused"]))
            return {"skipped": True}
        if result.get("deferrable"):
            # The module has given the node back, so the roll has not failed.
            turn.note(state, {**result, "failed": False})
            turn.running_work = result["blockers"]
            self._defer(course.work_words(result["blockers"]))
            return {"changed": result["changed"], "warnings": result.get("warnings", [])}
        turn.note(state, result)
        if state == "snapshotted":
            # No later turn takes one, so its time says nothing about those.
            turn.began = time.time()
        outcome = f"{name}: FAILED" if turn.failure else self._outcome(state, result)
        shown = {"outcome": outcome, "warnings": impact.other_warnings(result)}
        return {**result, **shown, **({"changed": False} if is_rehearsal else {})}

    def _defer(self, why: str) -> None:
        """Ends a turn whose `prepared` has left the node in service."""
        turn = self._turn
        turn.call, turn.deferral, turn.finished_batch = "", why, self._step.batch
        turn.ran_before_drain = bool(self._settings.hooks["before_drain"])

    def _arguments(self) -> Data:
        name, turn, roll, task = self._step.name, self._turn, self._roll, self._task
        batch, turns = roll.batches[self._step.batch], task.store.turns(roll)
        options = roll.turn_options(self._host, batch, course.so_far(roll, turns))
        if name == "prepared" and any(turns[mate].running_work for mate in batch.names()):
            # This call may reserve the batch anew. A mate that still waits may be given back before its turn says so,
            # and would then stay reserved for ever.
            waiting = {mate.node for mate in batch.hosts if mate != self._host and turns[mate.name].call == "prepared"}
            options["batch"] = [node for node in options["batch"] if node not in waiting]
        on_host = {**self._host.reading_options(), "timeout": options["timeout"]}
        if name == "snapshotted":
            return {**roll.snapshot_host().reading_options(), "timeout": options["timeout"], "state": name}
        if name in ("inspected", "reinspected"):
            port = task.connection["apiserver_port"]
            only_if = ["reboot_required"] if name == "inspected" and self._settings.method == "auto" else []
            return {**on_host, "state": "inspected", "only_if": only_if, "apiserver_port": port}
        if name == "restarted" and self._reboots():
            return {**on_host, "state": "rebooted", "reboot_command": task.reboot_command}
        if name in ("etcd_checked", "restarted"):
            # In check mode, `restarted` restarts nothing and still asks the local etcd about its peers.
            command = task.restart_command if name == "restarted" else on_host.get("restart_command")
            return {
                **on_host,
                "state": "restarted",
                "name": self._host.node,
                "skip_checks": options["skip_checks"],
                "restart_command": command,
                "service": "" if command else on_host["service"],
                "quorum": (turn.result("confirmed") or turn.result("prepared")).get("quorum"),
            }
        if agentless := turn.result("inspected").get("agentless"):
            options["agentless_servers"] = {**options["agentless_servers"], self._host.node: agentless}
        if name == "confirmed" and self._reboots():
            options["expect_reboot"] = True
        if name in ("proved", "restored"):
            options["restarted_at"] = turn.result("restarted").get("restarted_at")
            # From the last call that read the host.
            read = turn.result("restarted") or turn.result("inspected") or {"static_pods": self._host.static_pods}
            options["static_pods"] = {self._host.node: read.get("static_pods")}
        return task.for_api(roll, {**options, "state": name})

    def _outcome(self, state: str, result: Data) -> str:
        name, turn = self._step.name, self._turn
        if name == "snapshotted" and result.get("snapshot"):
            return f"etcd snapshot {result['snapshot']}"
        if name == "prepared" and turn.needs_restart:
            moved, stayed = impact.count_moved(result["evicted"], result), len(result.get("stayed", ()))
            return f"taken out, {moved} pod{'' if moved == 1 else 's'} moved" + (f", {stayed} stayed" if stayed else "")
        if name == "prepared":
            return "needs no restart"
        if name == "inspected" and self._settings.method == "auto":
            return "needs a reboot" if self._reboots() else "needs no reboot"
        if name == "restored" and result.get("cordon_kept"):
            return name
        return OUTCOMES.get(name, state)
