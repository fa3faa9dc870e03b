"""Asks the module for the plan, shows it, and gives each host its stages."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from ansible.utils.display import Display

from . import holder, hosts, jobs, stages
from .calls import Task
from .hosts import Host
from .roll import Batch, Roll, Turn
from .settings import PREFIX, Refusal, common
from .text import Data, printable

AWAY_FOR_LONG = (
    "To roll without a node that stays away, park it with the playbook noderoll.k8s.park and -e node=NAME. "
    "If it is a server, the other servers cannot go meanwhile, but the agents can: name them with --limit."
)
NO_ETCD = "No etcd snapshot is taken, since no server has an etcd member."
KEPT_KEYS = ("actions", "nodes_out", "rollback", "rerun", "not_measured", "summary", "stored_msg", "diagnostics_path")

display = Display()


def plan_roll(task: Task, play_order: Sequence[str], forks: int) -> Data:
    """Returns the module's result too."""
    result: Data = {}
    planned: list[stages.Stage] = []
    with task.store.editing_roll() as roll, roll.refusable():
        if not roll.problem:
            _find_parked_hosts(task, roll)
            result = _ask(task, roll, forks)
            _schedule(task, roll, result)
            planned = stages.of_roll(roll)
    nodes = {host.name: host.node for host in roll.known.values()}
    # For each host that gets a turn, the version that a rollback would return it to.
    starting = {host: task.store.turn(host).carry["turn"]["version_before"] for host in jobs.starting(roll)}
    steps = [asdict(stage)["steps"] for stage in planned]
    return {
        **result,
        "stages": stages.queues(planned, play_order),
        "steps": steps,
        "nodes": nodes,
        "starting": starting,
    }


def _find_parked_hosts(task: Task, roll: Roll) -> None:
    """Refuses if a host that could not be inspected is not parked."""
    if not roll.unavailable:
        return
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


def _ask(task: Task, roll: Roll, forks: int) -> Data:
    """One call has every host, and each distinct set of their variables once."""
    first = next(iter(roll.settings))
    numbers: dict[str, int] = {}
    described: list[Data] = []
    for name in dict.fromkeys([*roll.settings, *roll.dropped, *roll.later, *roll.known]):
        if host := roll.known.get(name):
            own = name if name in roll.settings else first
            job = json.dumps({**roll.settings[own].job(), "options": task.options_of(roll, own)})
            described.append({"name": name, "node": host.node, "facts": host.facts, "part": _part(roll, name)})
            described[-1] |= {"job": numbers.setdefault(job, len(numbers)), "surveyed": task.store.survey(name).reasons}
    agents = {
        name: each for name, each in roll.settings.items() if roll.known[name].facts and not roll.known[name].server
    }
    shared = {
        name: common(agents or roll.settings, name, PREFIX + name) for name in ("max_unavailable", "topology_key")
    }
    carry = {**roll.carry, "hosts": described, "jobs": [*map(json.loads, numbers)], "forks": forks, "began": roll.began}
    carry |= {"is_whole": roll.is_whole, "takes_snapshot": roll.wants_snapshot() and not roll.lacks_etcd()}
    call = task.for_api(roll, {"state": "planned", "timeout": roll.first_settings.options.get("timeout"), **shared})

    result = task.call({**call, "carry": carry}, roll.first_settings.diagnostics_dir)
    # A killed run looks alive to the cluster until its claim expires, but its controller knows better.
    if ended := holder.ended_among(result.get("claims", ())):
        result = task.call({**call, "carry": {**carry, "ended_holders": ended}}, roll.first_settings.diagnostics_dir)
    return result


def _part(roll: Roll, host: str) -> str:
    if host in roll.settings or host in roll.dropped:
        return "now"
    # Under a `when` the later hosts may never come, and a roll that awaited them would never finish.
    return "later" if host in roll.later and not roll.first_settings.conditional else "none"


def _schedule(task: Task, roll: Roll, result: Data) -> None:
    roll.plan = {key: result[key] for key in KEPT_KEYS if key in result}
    roll.snapshot = result.get("snapshot") or roll.snapshot
    if result.get("lines"):
        parked = {host.name for host in roll.known.values() if roll.plan.get("actions", {}).get(host.node) == "parked"}
        surveys = {host: survey for host, survey in task.store.surveys(roll).items() if host not in parked}
        lines = [*jobs.lines(surveys), *result["lines"]]
        lines += [NO_ETCD] if roll.wants_snapshot() and roll.lacks_etcd() else []
        display.display("\n".join(map(printable, lines)))
    roll.stores_problem = "carry" in result
    turns = result.get("carry", {}).pop("turns", {})
    roll.carry = result.get("carry", roll.carry)
    if result["failed"]:
        raise Refusal(result["msg"])
    roll.rehearses_together = result["rehearses_together"]
    live = list(roll.api_hosts)
    for number, batch in enumerate(result["schedule"]):
        if roll.unavailable.keys() & set(batch["hosts"]):
            # The label that parks it was removed a moment ago.
            raise Refusal(hosts.why_unavailable(roll.unavailable))
        others = [server for server in live if server.name not in batch["hosts"]]
        roll.batches.append(Batch(**batch, api_hosts=others or list(live)))
        for name in batch["hosts"]:
            # The next batch starts only once this one is back, so its servers are live by then.
            if roll.known[name].has_api and roll.known[name] not in live and not live[0].is_controller:
                live.append(roll.known[name])
            deferred = Turn(finished_batch=number, row={"outcome": "deferred"})
            task.store.save_turn(name, Turn(result["next"], turns[name]) if batch["steps"] else deferred)
