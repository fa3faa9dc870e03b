"""Groups the steps that the plan gives into Ansible's tasks. Pure.

Every task costs a process and a few lines of output. So a turn is one looped task, a *stage*, and is cut into more only
where the user's tasks come between, or where the hosts of a batch must wait for each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from .roll import Roll, Turn
from .text import Data

# Each lists the whole cluster, however many forks there are.
REHEARSALS_AT_ONCE = 5


@dataclass
class Step:
    """One item of a stage's loop. It is a call of the module, made only if the module has said that it is next."""

    name: str
    batch: int
    place: str
    target: Data  # The host that it runs on.
    hook: str = ""  # The task file that has run before the stage.
    is_last: bool = False  # Of the host's steps in this batch.


@dataclass
class Stage:
    """An include of tasks/steps.yml, or of tasks/hook.yml if some hosts have a hook before the steps."""

    name: str = ""
    hook: str = ""
    hooked: list[str] = field(default_factory=list)
    steps: dict[str, list[Step]] = field(default_factory=dict)  # For each host of the batch.
    throttle: int = 0


def of_roll(roll: Roll) -> list[Stage]:
    by_batch = [_of_batch(roll, number) for number, batch in enumerate(roll.batches) if batch.steps]
    if roll.rehearses_together and len(by_batch) > 2:
        by_batch[1:] = [[_together([stage for stages in by_batch[1:] for stage in stages])]]
    return [stage for stages in by_batch for stage in stages]


def _together(stages: Sequence[Stage]) -> Stage:
    steps: dict[str, list[Step]] = {}
    for stage in stages:
        for host, own in stage.steps.items():
            steps.setdefault(host, []).extend(own)
    return Stage(f"Rehearse the other {len(steps)} turns", steps=steps, throttle=REHEARSALS_AT_ONCE)


def queues(stages: Sequence[Stage], play_order: Sequence[str]) -> dict[str, list[Data]]:
    """The stages that each host includes.

    Ansible runs looped includes in the order in which it first meets them, host by host. So a host also lists the
    earlier stages that no host before it has listed, and is skipped in those.
    """
    # The steps stay behind, or each host of a batch would carry those of all the others.
    items = [
        {**asdict(replace(stage, steps={})), "number": number, "file": "hook.yml" if stage.hooked else "steps.yml"}
        for number, stage in enumerate(stages)
    ]
    result, listed = {}, 0
    for host in play_order:
        own = [number for number, stage in enumerate(stages) if host in stage.steps]
        end = max(own, default=-1) + 1
        result[host] = [items[number] for number in sorted({*own, *range(listed, end)})]
        listed = max(listed, end)
    return result


def detour(roll: Roll, host: str, turn: Turn, queued: Sequence[Step]) -> list[Step]:
    """The rest of a stage, from the step that is next, and through a server that is not lost."""
    order = [step["name"] for step in (roll.plan["rollback"] if turn.is_rollback else roll.batches[turn.batch].steps)]
    rest = [step for step in queued if step.name in order[order.index(turn.next[0]) :]]
    # The last check that a late restart goes back to was not always queued.
    if rest[0].name != turn.next[0]:
        rest.insert(0, replace(rest[0], name=turn.next[0], place="api", is_last=False))
    server = roll.servers_for(turn.batch, host, turn.lost_servers)[0].as_delegate()
    return [replace(step, target=server) if step.place == "api" else step for step in rest]


def of_rollback(roll: Roll, host: str, turn: Turn) -> list[Stage]:
    """The steps before `rollback_tasks`, and those after. They are queued only when a turn has stopped."""
    servers = roll.servers_for(turn.batch, host, turn.lost_servers) or roll.servers_for(turn.batch, host)
    title = f"Roll back {roll.known[host].node}"
    stages = [Stage(title, steps={host: []})]
    for step in roll.plan["rollback"]:
        if step["place"] == "tasks":
            stages.append(Stage(title, step["name"], [host], {host: []}))
        else:
            target = (servers[0] if step["place"] == "api" else roll.known[host]).as_delegate()
            stages[-1].steps[host].append(Step(step["name"], turn.batch, step["place"], target, stages[-1].hook))
    stages[-1].steps[host][-1].is_last = True
    return stages


def _of_batch(roll: Roll, number: int) -> list[Stage]:
    batch = roll.batches[number]
    servers = {host: roll.servers_for(number, host)[0] for host in batch.hosts}

    def stage(hook: str, hooked: list[str]) -> Stage:
        return Stage(batch.title, hook, hooked, {host: [] for host in batch.hosts})

    def add(host: str, name: str, place: str) -> None:
        target = servers[host] if place == "api" else roll.snapshot_host() if place == "etcd" else roll.known[host]
        stages[-1].steps[host].append(Step(name, number, place, target.as_delegate(), stages[-1].hook))

    stages = [stage("", [])]
    for step in batch.steps:
        hooked = step["hosts"] if step["place"] == "tasks" else []
        for host in hooked:
            # The step before a hook says whether the hook runs, so one must stand between two hooks.
            if not stages[-1].steps[host]:
                add(host, "ready", "node")
        if hooked or step["waits_for_batch"]:
            stages.append(stage(step["name"] if hooked else "", hooked))
        for host in [] if hooked else step["hosts"]:
            add(host, step["name"], step["place"])
    for host in batch.hosts:
        [step for each in stages for step in each.steps[host]][-1].is_last = True
    return [each for each in stages if any(each.steps.values())]
