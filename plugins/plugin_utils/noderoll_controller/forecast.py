"""What the plan says will happen to each workload: first the harm and its consent, and later what is harmless. Pure."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .settings import PREFIX
from .text import Data, printable, sentence, some, workload

WIDTH = 120
NEEDS_CONSENT = "The roll needs your consent to this:"
BLOCKS = "This blocks the roll:"
DATA_DELETED = "This data will be deleted, by your consent:"
WORK_LOST = "This work will be lost:"
INTERRUPTED = "These will have no ready pod for a while:"
BELOW_FLOOR = "These will have fewer ready pods than their floor, which may cost a quorum:"
UNPLACED = "These have pods that are evicted although no other node has a place for them:"
STARTED_AGAIN = "These Jobs will be evicted before they end:"
WAITED_FOR = (
    "This work is waited for, and its node is deferred if it outlasts the timeout.\n"
    f"To evict it instead, and lose it, add its selector to {PREFIX}force:"
)
SURGED = "These get a new pod elsewhere before the old one goes:"
STAYS = "These stay on their node:"
HARM = (BLOCKS, DATA_DELETED, WORK_LOST, INTERRUPTED, BELOW_FLOOR, UNPLACED, STARTED_AGAIN, WAITED_FOR)


@dataclass(frozen=True)
class Fate:
    """What happens to one pod, under the heading of its kind."""

    heading: str
    workload: str
    node: str
    why: str = ""
    remedy: str = ""
    selector: str = ""  # The one that would end a wait.
    pod: str = ""

    def cause(self) -> str:
        """The same for the pods of a workload that differ only in their name and node."""
        words = (word.strip(".,:;()") for word in self.why.split())
        return " ".join(word for word in words if word != self.node and word.rpartition("/")[2] != self.pod)

    def topic(self) -> str:
        return f"{self.heading} {self.workload} {self.cause()}"


def fates(entries: Iterable[Data], printed: Collection[str] = ()) -> list[Fate]:
    """All but those whose topic is `printed` already."""
    return [fate for entry in entries for fate in _of_node(entry) if fate.topic() not in printed]


def topics(entries: Sequence[Data]) -> set[str]:
    """All that a plan tells. Each round of `serial` plans the later nodes again, and prints only what is news."""
    remarks = {text for entry in entries for text in (entry.get("must_be_empty"), *entry["remarks"]) if text}
    return remarks | {fate.topic() for fate in fates(entries)}


def harm_lines(coming: Sequence[Fate], consent: Sequence[str]) -> list[str]:
    """`consent` are the lines with the variable to paste. Nothing here is ever cut."""
    lines = [*_in_full(NEEDS_CONSENT, coming), *consent]
    for heading in HARM:
        lines += _in_full(heading, coming)
    return lines


def harmless_lines(coming: Sequence[Fate]) -> list[str]:
    return [*_in_brief(STAYS, coming), *_in_brief(SURGED, coming)]


def emptying_lines(entries: Iterable[Data], printed: Collection[str]) -> list[str]:
    """Why nodes must be empty, but for the reasons that are `printed` already."""
    nodes: dict[str, list[str]] = {}
    for entry in entries:
        if (why := entry.get("must_be_empty")) and why not in printed:
            nodes.setdefault(why, []).append(entry["name"])
    lines = []
    for why, names in nodes.items():
        lines.append(printable(f"{some(names)} must {'each ' if len(names) > 1 else ''}be empty, since {why}."))
        # The module names the tasks only where nothing else empties the node.
        if "before_restart" in why:
            lines.append(f"  If those leave containers running, set {PREFIX}drain: movable, and pods may stay.")
    return lines


def _of_node(entry: Data) -> Iterator[Fate]:
    def fate(heading: str, pod: Data, why: str, remedy: str = "", selector: str = "") -> Fate:
        return Fate(heading, workload(pod), entry["name"], why, remedy, selector, pod["name"])

    for pod in entry["blockers"]:
        if pod.get("consent"):
            yield fate(NEEDS_CONSENT, pod, pod["detail"])
        else:
            yield fate(BLOCKS, pod, pod["detail"], pod["hint"])
    for pod in entry.get("deleted_data", ()):
        yield fate(DATA_DELETED, pod, f"all that is in its emptyDir ({', '.join(pod['volumes'])})")
    for pod in entry.get("lost_work", ()):
        yield fate(WORK_LOST, pod, pod["detail"], pod["hint"])

    # The words of a refusal, and those of an interruption, already hold what led to it.
    refused = {workload(pod) for pod in entry["blockers"] if pod["reason"] == "Interruption"}
    interrupted = {workload(owner): owner for owner in entry.get("interruptions", ())}
    for name, owner in interrupted.items():
        if name not in refused:
            yield Fate(INTERRUPTED, name, entry["name"], owner["detail"], owner["hint"])
    below_floor = {workload(pod): pod for pod in entry.get("below_floor", ())}
    for pod in below_floor.values():
        yield fate(BELOW_FLOOR, pod, pod["detail"], pod["hint"])
    for pod in entry.get("unplaced", ()):
        if workload(pod) not in interrupted and workload(pod) not in below_floor:
            yield fate(UNPLACED, pod, pod["detail"])

    for pod in entry.get("started_again", ()):
        yield fate(STARTED_AGAIN, pod, pod["detail"])
    for pod in entry.get("waits_for", ()):
        yield fate(WAITED_FOR, pod, pod["detail"], selector=(pod["consent"] or {}).get("selector", ""))
    for pod in entry.get("stayed", ()):
        yield fate(STAYS, pod, f"not evicted, since {pod['detail']}")
    for pod in entry.get("surged", ()):
        yield fate(SURGED, pod, "")


def _by_workload(heading: str, coming: Iterable[Fate]) -> list[list[Fate]]:
    groups: dict[tuple[str, str], list[Fate]] = {}
    for fate in coming:
        if fate.heading == heading:
            groups.setdefault((fate.workload, fate.cause()), []).append(fate)
    return [groups[key] for key in sorted(groups)]


def _in_full(heading: str, coming: Iterable[Fate]) -> list[str]:
    """A line for each workload. Those with the same cause or remedy stand together, and it follows them once."""
    by_remedy: dict[str, dict[str, list[str]]] = {}
    for alike in _by_workload(heading, coming):
        first = alike[0]
        line = f"{first.workload} on {some([*dict.fromkeys(fate.node for fate in alike)])}"
        if selectors := [*dict.fromkeys(json.dumps(fate.selector) for fate in alike if fate.selector)]:
            line += f": {', '.join(selectors)}"
        by_remedy.setdefault(first.remedy, {}).setdefault(first.why, []).append(line)
    lines = []
    for remedy, by_cause in by_remedy.items():
        for why, workloads in by_cause.items():
            lines += [*(f"  {line}" for line in workloads), f"    {sentence(why)}"]
        if remedy:
            lines.append(f"    {remedy}" if len(by_cause) == 1 else f"  (For all of those) {remedy}")
    return [*heading.splitlines(), *map(printable, lines)] if lines else []


def _in_brief(heading: str, coming: Iterable[Fate]) -> list[str]:
    """A paragraph for each cause, which names all of its workloads."""
    by_cause: dict[str, list[str]] = {}
    for alike in _by_workload(heading, coming):
        by_cause.setdefault(alike[0].why, []).append(alike[0].workload)
    lines = []
    for why, workloads in by_cause.items():
        lines += _wrapped(workloads)
        lines += [printable(f"    {sentence(why)}")] if why else []
    return [heading, *lines] if lines else []


def _wrapped(names: Sequence[str]) -> list[str]:
    """Breaks lines only between two names."""
    joint = "\N{NO-BREAK SPACE}"
    text = ", ".join(printable(name).replace(" ", joint) for name in names)
    lines = textwrap.wrap(text, WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return [f"  {line.replace(joint, ' ')}" for line in lines]
