"""Mistakes in the names and values of variables, which Ansible would pass over or bury."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .settings import PREFIX, Refusal
from .text import Data

# The role sets these itself, for the user's tasks.
PROVIDED = ("node", "api_host", "reached", "report")
# How alike two names must be for one to be a slip of the other.
SLIP = 0.9


def check_names(given: Iterable[str], declared: Iterable[str]) -> None:
    """Refuses a variable that has the role's prefix and is not the role's, since it would be ignored in silence."""
    known = [name.removeprefix(PREFIX) for name in declared]
    for name in (name.removeprefix(PREFIX) for name in given if name.startswith(PREFIX)):
        if name not in (*known, *PROVIDED):
            # The module's roll_id is the role's id.
            meant = difflib.get_close_matches(name.removeprefix("roll_"), known, n=1)
            advice = f"Did you mean {PREFIX}{meant[0]}?" if meant else "Give a variable of your own another prefix."
            raise Refusal(f"{PREFIX}{name} is not a variable of the role. {advice}")


def check_names_of_job(
    given: Collection[str], extra: Iterable[str], own: Collection[str], role: Collection[str]
) -> None:
    """A playbook's `own` variables share their prefix with the user's, so only a slip of one is refused."""
    for meant in (name for name in own if name not in given):
        if slips := difflib.get_close_matches(meant, {*given} - {*own}, n=1, cutoff=SLIP):
            raise Refusal(f"{slips[0]} is not a variable of the playbook. Did you mean {meant}?")
    for name in extra:
        if PREFIX + name in role:
            raise Refusal(f"{name} is not a variable of the playbook. Did you mean {PREFIX}{name}?")


def wrong_value(given: Mapping[str, object], declared: Mapping[str, Data]) -> str:
    """What Ansible's own check will say of a flag or a choice. That prints every variable's manual along with it."""
    checked = {
        name: {key: option[key] for key in ("type", "choices", "elements") if key in option}
        for name, option in declared.items()
        if "choices" in option or option.get("type") == "bool"
    }
    spelt_out = {name: given[name] for name in checked if name in given and "{" not in str(given[name])}
    return " ".join(ArgumentSpecValidator(checked).validate(spelt_out).error_messages)
