"""Asks the module for the plan, shows it, and gives each host its stages."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ansible.utils.display import Display

from . import course, holder, hosts, plan, plan_table, schedule, stages, window
from .calls import Task
from .hosts import Host
from .roll import Roll
from .settings import PREFIX, Refusal, common, words
from .text import Data

AWAY_FOR_LONG = (
    "To roll without a node that stays away, run `kubectl label node NAME noderoll/parked=true`. "
    "If it is a server, the other servers cannot go meanwhile, but the agents can: name them with --limit."
)

display = Display()


def plan_roll(task: Task, play_order: Sequence[str]) -> Data:
    """Returns the result of the last call of `planned` too."""
    results: list[Data] = []
    queues = {}
    with task.store.editing_roll() as roll:
        if not roll.problem:
            with roll.refusable():
                _find_parked_hosts(task, roll)
                _schedule(task, roll, results)
                queues = stages.queues(stages.of_roll(roll, _defer_at_once(task, roll)), play_order)
        roll.plan_diagnostics = [result["diagnostics_path"] for result in results if result.get("diagnostics_path")]
    return {
        **(results[-1] if results else {}),
        "warnings": [*dict.fromkeys(warning for result in results for warning in result.get("warnings", ()))],
        "stages": queues,
        "nodes": {host.name: host.node for host in roll.known.values()},
    }


def _find_parked_hosts(task: Task, roll: Roll) -> None:
    """Refuses if a host that could not be inspected is not parked."""
    if not roll.unavailable:
        return
    if roll.first_settings.skips_api:
        raise Refusal(hosts.why_unavailable(roll.unavailable))
    status = task.call(task.for_api(roll, {"state": "status", "timeout": 30}))
    if status["failed"]:
        raise Refusal(f"{hosts.why_unavailable(roll.unavailable)} No parked nodes could be read: {status['msg']}")
    unmatched = set(status["parked"]) - {host.node for host in roll.known.values()}
    for name, entry in roll.unavailable.items():
        if node := hosts.parked_node(name, entry.node_name, unmatched):
            roll.known[name] = Host(name, node)
            unmatched.remove(node)
    if others := {name: entry for name, entry in roll.unavailable.items() if name not in roll.known}:
        roll.stores_problem = is_away = all(entry.is_away for entry in others.values())
        hint = f" If that is a parked node under another name, give the name in {PREFIX}node_name."
        advice = f" {AWAY_FOR_LONG}{hint if unmatched else ''}" if is_away else ""
        raise Refusal(hosts.why_unavailable(others) + advice)


def _schedule(task: Task, roll: Roll, results: list[Data]) -> None:
    roll.later = [name for name in roll.later if name in roll.known]
    now, later = roll.hosts(), [roll.known[name] for name in roll.later]
    hosts.check_distinct([*now, *later])
    hosts.check_serial_order(*([host for host in part if host.name not in roll.unavailable] for part in (now, later)))
    agents = {host.name: roll.settings[host.name] for host in now if not (host.server or host.name in roll.unavailable)}
    roll.shared_options = {
        "servers": [host.node for host in roll.known.values() if host.server],
        "agentless_servers": {host.node: host.agentless for host in roll.known.values() if host.agentless},
        "max_unavailable": common(agents or roll.settings, "max_unavailable", f"{PREFIX}max_unavailable"),
        "topology_key": common(agents or roll.settings, "topology_key", f"{PREFIX}topology_key"),
    }
    if roll.first_settings.skips_api:
        roll.plan = plan.without_api(now, {name: each.options["only_if"] for name, each in roll.settings.items()})
        needed = [host for host in now if host.node not in roll.plan.idle_nodes()]
        roll.batches = schedule.batches_without_api(needed, roll.api_hosts)
        return
    roll.plan = _ask(task, roll, results)
    roll.stores_problem = True
    roll.batches = schedule.planned_batches(roll.plan, now, roll.api_hosts)
    roll.shared_options["ended_holders"] = ended = holder.ended_among(roll.plan.claims)
    display.display("\n".join(plan_table.lines(roll)))
    for warning in (*plan_table.claim_warnings(roll, ended), *plan_table.zone_warnings(roll)):
        display.warning(warning)
    if roll.deadline is not None and roll.deadline < roll.began and not roll.earlier.scheduled:
        display.warning(f"finish_by ({window.show(roll.deadline)}) has passed already. The first node still goes.")
    if any(roll.known[name].node not in roll.plan.idle_nodes() for name in roll.unavailable):
        # The label was removed a moment ago.
        raise Refusal(hosts.why_unavailable(roll.unavailable))
    if roll.plan.problem:
        raise Refusal(roll.plan.problem)


def _ask(task: Task, roll: Roll, results: list[Data]) -> plan.Plan:
    """One call, unless hosts have options of their own."""
    planned = [*roll.hosts_in_table(), *roll.awaited()]
    calls = plan.calls({host.node: roll.options_of(host) for host in planned})
    shared = {
        **roll.shared_options,
        "state": "planned",
        "nodes": [host.node for host in planned],
        "machines": {host.node: host.machine for host in planned},
        "reasons": {host.node: host.reasons for host in planned},
        "rehearsed": roll.earlier.scheduled if roll.check_mode else [],
    }
    for call in calls:
        arguments = task.for_api(roll, {**call["options"], **shared})
        if roll.earlier.servers_behind():
            # The module would refuse the agents, which are deferred anyway. The first round has checked all versions.
            arguments["skip_checks"] = [*dict.fromkeys([*words(arguments.get("skip_checks")), "version"])]
        results.append(task.call(arguments, roll.first_settings.diagnostics_dir))
        if "plan" not in results[-1] or results[-1]["rc"] == plan.UNHEALTHY:
            break
    return plan.merge(calls, results, [host.node for host in roll.hosts()], roll.known_done())


def _defer_at_once(task: Task, roll: Roll) -> set[int]:
    """The batches that are known already not to start, which therefore need no tasks."""
    so_far, deferred = course.so_far(roll, task.store.turns(roll)), set()
    for number, batch in enumerate(roll.batches):
        if why := course.deferral(roll, batch, so_far, time.time()):
            deferred.add(number)
            for host in batch.names():
                with task.store.editing_turn(host) as turn:
                    turn.deferral, turn.finished_batch = why, number
    return deferred
