"""Plain data and plain text for the terminal."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

Data = dict[str, Any]


def plain(value: object) -> Any:
    """A copy without Ansible's wrapper types, which differ by version."""
    return json.loads(json.dumps(value, default=str))


def without_empty(options: Data) -> Data:
    """An empty `topology_key` stays, since it turns zones off."""
    return {name: value for name, value in options.items() if value not in ("", None, []) or name == "topology_key"}


def printable(text: str) -> str:
    """One line that cannot move the cursor or colour the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def clip(text: str, limit: int, keep_end: bool = False) -> str:
    """One printable line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    if len(line) <= limit:
        return line
    return f"...{line[3 - limit :]}" if keep_end else f"{line[: limit - 3]}..."


def short_lines(text: str) -> list[str]:
    """A line for each sentence, and a long one on several."""
    sentences = re.split(r"(?<=\.) (?=[^\W\d])", printable(text))
    wrapper = textwrap.TextWrapper(110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]


def some(names: Sequence[str], shown: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
