"""What a new config file would change, with no secret shown. Pure."""

from __future__ import annotations

import difflib
import re

import yaml

from .settings import Refusal

# The name of a setting, or of a flag in a list such as kube-apiserver-arg.
_SECRET_NAME = re.compile(r"token|secret|passw|credential|key(-id)?$|datastore-endpoint|vpn-auth", re.IGNORECASE)
_FLAG = re.compile(r"([\w-]+)=(.*)", re.DOTALL)
_HAS_LOGIN = re.compile(r"://\S*@")


def lines(old: bytes, new: object) -> list[str]:
    """It compares settings and not text, so that a secret is known by its name however it is written."""
    try:
        after = _parse(new)
    except ValueError as error:
        raise Refusal(f"The template gives {error}.") from None
    try:
        before = _parse(old)
    except ValueError as error:
        return [f"The present file is {error}."]
    if before and after is None:
        raise Refusal(
            "The template gives nothing, which would remove every setting. If that is meant, make it give {}."
        )
    secrets: list[object] = []
    was, becomes = (yaml.safe_dump(_hidden(each, secrets)).splitlines() if each else [] for each in (before, after))
    changes = [line for line in difflib.unified_diff(was, becomes, lineterm="", n=2) if not line.startswith("@@")]
    return changes[2:] or ["Only comments or the layout change."]


def _parse(content: object) -> object:
    """The parser's own message would quote the file."""
    try:
        # ansible-core 2.15 has already made a mapping of a template that gives JSON.
        settings = yaml.safe_load(content) if isinstance(content, (str, bytes)) else content
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("invalid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(settings, (dict, type(None))):
        raise ValueError("no mapping of settings")
    return settings


def _hidden(value: object, secrets: list[object], name: str = "") -> object:
    """Each secret gets a number, which shows whether it changes."""
    if _SECRET_NAME.search(name.rstrip("+")) or (isinstance(value, str) and _HAS_LOGIN.search(value)):
        secrets += [] if value in secrets else [value]
        return f"(secret {secrets.index(value) + 1})"
    if isinstance(value, dict):
        return {str(key): _hidden(each, secrets, str(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_hidden(each, secrets) for each in value]
    if isinstance(value, str) and (flag := _FLAG.fullmatch(value)):
        return f"{flag[1]}={_hidden(flag[2], secrets, flag[1])}"
    return value
