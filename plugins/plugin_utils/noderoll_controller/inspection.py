"""Asks the hosts what they are."""

from __future__ import annotations

from . import jobs
from .calls import Task
from .hosts import Host, Inquiry, Unavailable
from .roll import Roll
from .settings import Settings
from .text import Data


def inquiry(host: str, settings: Settings) -> Inquiry:
    unit = {"service": settings.service, "data_dir": settings.data_dir}
    carry = {"job": settings.job(), "has_command": settings.has_restart_command, "updates": settings.updates or None}
    return Inquiry(host, settings.node_name, settings.become, unit, carry)


def inspect_own_host(task: Task) -> Data:
    added = task.store.added_host(task.host)
    if not added or added[1]:
        return {"skipped": True}
    result = _inspect(task, inquiry(task.host, added[0]), task.restart_command)
    task.store.add_inspection(task.host, result)
    if "updates" in result:
        task.store.save_survey(task.host, jobs.survey_of_updates(result["updates"]["packages"]))
    return result


def inspect_other_host(task: Task, host: str) -> Data:
    """A host that `serial` brings later, or a server outside the roll while one is still sought."""
    with task.store.editing_roll() as roll:
        is_later = host in roll.later and host not in roll.known
        if roll.problem or not (is_later or roll.seeks_server(roll.inquiries[host].is_likely_server)):
            return {"skipped": True}
        result = _inspect(task, roll.inquiries[host])
        if result["failed"] and not (is_later and not roll.first_settings.conditional):
            roll.search_errors.append(f"{host}: {result['msg']}")
        else:
            with roll.refusable():
                note(roll, roll.inquiries[host], result)
    return result


def note(roll: Roll, asked: Inquiry, result: Data) -> None:
    """Adds a host to those that are known, or to those that stop the roll unless they are parked."""
    if result.get("rc") == 0:
        roll.known[asked.host] = Host.inspected(asked, result)
    else:
        roll.known.pop(asked.host, None)
        why = result.get("msg", "It was not inspected.")
        roll.unavailable[asked.host] = Unavailable(asked.node_name, why, is_away="lost_host" in result)


def _inspect(task: Task, asked: Inquiry, command: object = None) -> Data:
    arguments = {"apiserver_port": task.connection["apiserver_port"], "restart_command": command, **asked.unit}
    return task.call({"state": "inspected", **arguments, "carry": asked.carry})
