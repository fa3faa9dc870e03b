"""Plain data and plain text for the terminal."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

Data = dict[str, Any]


def plain(value: object) -> Any:
    """A copy without Ansible's wrapper types, which differ by version."""
    return json.loads(json.dumps(value, default=str))


def printable(text: str) -> str:
    """One line that cannot move the cursor or colour the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def clip(text: str, limit: int, keep_end: bool = False) -> str:
    """One printable line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    if len(line) <= limit:
        return line
    return f"...{line[3 - limit :]}" if keep_end else f"{line[: limit - 3]}..."


def some(names: Sequence[str], shown: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def sentence(clause: str) -> str:
    """Only a plain first word gets a capital, since a name must stay as it is."""
    first = clause.partition(" ")[0]
    text = clause[0].upper() + clause[1:] if first.isalpha() else clause
    return text if text.endswith(".") else f"{text}."


def workload(entry: Data) -> str:
    """For the module's entry of a pod, or of a workload itself."""
    return str(entry.get("workload") or f"{entry.get('kind', 'Pod')} {entry['namespace']}/{entry['name']}")


def span(seconds: float) -> str:
    """No more exact than an estimate is."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{max(1, round(seconds))}s"
    return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h {minutes % 60}m"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
