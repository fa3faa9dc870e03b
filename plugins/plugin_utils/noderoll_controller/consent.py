"""The variables that accept what blocks a plan, as YAML to paste. Pure.

The module chooses the selectors. This only joins the answers of several calls, and says which hosts they are for.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

from .settings import PREFIX
from .text import Data

Values = dict[str, list[str]]  # The selectors of each option.


def by_node(calls: Sequence[Data], results: Sequence[Data], entries: Iterable[Data]) -> dict[str, Values]:
    """The values that each node's host needs. `entries` are those of the merged plan.

    Every call plans all nodes under its own options, so it may ask for a pod that its real host would leave alone.
    Accepting that would lose data of which the plan shows nothing.
    """
    shown = _asked_for(entries)
    needed: dict[str, Values] = {}
    for call, result in zip(calls, results):
        asked = _asked_for(result["plan"])
        values = {
            option: [selector for selector in selectors if (option, selector) not in asked - shown]
            for option, selectors in result.get("consent", {}).items()
            # Hosts without a blocker of their own need the value too, since the pod may move to them.
            if any(name == option for name, _selector in asked & shown)
        }
        needed.update({node: values for node in call["nodes"] if values})
    return needed


def lines(needed: Mapping[str, Values], options: Mapping[str, Data]) -> list[str]:
    """`needed` and `options` are by host. `options` has all hosts of the roll."""
    names = sorted({option for values in needed.values() for option in values})
    if not names:
        return []
    if any(len({str(own[option]) for own in options.values()}) > 1 for option in names):
        # One value for all would take one host's consent away, or give it to the others.
        intro = "To accept that, add this to the inventory, since the hosts have values of their own:"
        return [intro, "", *_inventory(needed), ""]
    shared = {option: [each for values in needed.values() for each in values.get(option, ())] for option in names}
    return ["To accept that, set:", "", *_variables(shared), ""]


def _asked_for(entries: Iterable[Data]) -> set[tuple[str, str]]:
    consents = (blocker.get("consent") for entry in entries for blocker in entry["blockers"])
    return {(consent["option"], consent["selector"]) for consent in consents if consent}


def _variables(values: Values) -> list[str]:
    result = []
    for option, selectors in values.items():
        # JSON's quotes are valid in YAML, and a selector may begin with `!`, which YAML would read as a tag.
        result += [f"{PREFIX}{option}:", *(f"  - {json.dumps(selector)}" for selector in dict.fromkeys(selectors))]
    return result


def _inventory(needed: Mapping[str, Values]) -> list[str]:
    """Hosts with the same values share them through an anchor."""
    result = ["all:", "  hosts:"]
    anchors: dict[str, str] = {}
    for host, values in needed.items():
        key, name = json.dumps(values), json.dumps(host)
        if key in anchors:
            result.append(f"    {name}: *{anchors[key]}")
            continue
        anchors[key] = f"consent{len(anchors) + 1}"
        anchor = f" &{anchors[key]}" if list(needed.values()).count(values) > 1 else ""
        result += [f"    {name}:{anchor}", *(f"      {line}" for line in _variables(values))]
    return result
