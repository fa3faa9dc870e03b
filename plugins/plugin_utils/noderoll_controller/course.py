"""How a run has gone so far, and what follows from that: whether a batch may start, and the time left. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy

from . import forecast, window
from .roll import Deferred, Roll, RunProgress, Turn
from .schedule import Batch
from .settings import seconds
from .text import Data, clip, some, span, workload

LONGEST_REASON = 300


def so_far(roll: Roll, turns: Mapping[str, Turn]) -> RunProgress:
    """The earlier rounds of `serial`, and this one up to now."""
    course = deepcopy(roll.earlier)
    course.paused = roll.plan.paused or course.paused
    passed_over = roll.plan.passed_over()
    for host in roll.hosts_in_table():
        if why := passed_over.get(host.node) or turns[host.name].passed_over:
            course.passed_over[host.node] = why
    for number, batch in enumerate(roll.batches):
        went = []
        for host in batch.hosts:
            turn = turns[host.name]
            course.paused = turn.paused or course.paused
            if turn.result("snapshotted").get("rc") == 0:
                course.snapshot = turn.result("snapshotted").get("snapshot") or ""
            if turn.deferral:
                course.deferral = course.deferral or ("" if turn.running_work else turn.deferral)
                holds_agents = host.server and roll.plan.lacks_version(host.node)
                course.deferred[host.node] = Deferred(turn, roll.options_of(host), holds_agents)
            elif turn.finished_batch >= number and not turn.needed_nothing:
                went.append(turn)
        if went:
            course.durations.append(max(turn.ended for turn in went) - min(turn.began for turn in went))
    course.scheduled += [host.node for host in roll.scheduled()]
    return course


def for_next_round(roll: Roll, turns: Mapping[str, Turn]) -> RunProgress:
    """As `so_far`, with what this round's plan has said."""
    course = so_far(roll, turns)
    course.printed |= forecast.topics(roll.plan.entries)
    skipped = {entry["name"]: entry for entry in roll.plan.entries if entry["action"] == "skip"}
    for host in roll.awaited():
        if host.node in skipped:
            course.done[host.node] = (skipped[host.node], roll.options_of(host))
    return course


def deferral(roll: Roll, batch: Batch, course: RunProgress, now: float) -> str:
    """Why the batch must not start. Empty if it may."""
    if not (batch.restarts and batch.restores):
        # Without the API, no later run could go on from here.
        return ""
    # A pause holds for the rest of the run even if it is lifted, or the nodes would go out of order.
    if course.paused:
        return paused_words(course.paused)
    if any(roll.plan.action(host.node) == "resume" for host in batch.hosts):
        return ""
    if course.deferral:
        return course.deferral
    if (servers := course.servers_behind()) and not batch.hosts[0].server:
        return f"Agents must not get ahead of {some(servers)}, whose upgrade is still to come."
    return _outside_window(roll, batch, course, now)


def _outside_window(roll: Roll, batch: Batch, course: RunProgress, now: float) -> str:
    # The first node always starts. One that was given back has had that chance.
    if roll.deadline is None or not (course.durations or course.deferred):
        return ""
    longest = max(course.durations, default=0)
    waiting = [host for host in batch.hosts if roll.plan.has(host.node, "waits_for")]
    wait = max((seconds(roll.options_of(host)["timeout"]) for host in waiting), default=0)
    if now + wait + longest <= roll.deadline:
        return ""
    causes = [f"the longest so far took {span(longest)}"] if course.durations else []
    causes += [f"this one may wait {span(wait)} for work"] if wait else []
    since = " and ".join(causes) or "that has passed"
    return f"Another turn could end after finish_by ({window.show(roll.deadline)}), since {since}."


def work_words(blockers: Sequence[Data]) -> str:
    return f"Work outlasted the timeout: {work_names(blockers)}."


def work_names(blockers: Sequence[Data], shown: int = 5) -> str:
    return some([*dict.fromkeys(map(workload, blockers))], shown)


def paused_words(pause: Mapping[str, str]) -> str:
    reason = clip(pause["reason"], LONGEST_REASON).rstrip(".")
    return f"Paused by {pause['by']} at {pause['since']}: {reason}."


def time_left(roll: Roll, number: int, course: RunProgress, now: float) -> str:
    """As batch `number` starts. Empty where the turns so far are nothing like those to come."""
    if roll.check_mode or roll.first_settings.skips_api:
        return ""
    if not course.durations:
        return "time left not known yet"
    turns_left = len(roll.batches) - number + len(roll.awaited_turns())
    left = turns_left * sum(course.durations) / len(course.durations)
    too_long = roll.deadline is not None and now + left > roll.deadline
    return f"about {span(left)} left" + (", which is more than finish_by allows" if too_long else "")
