"""Keeps each roll in Ansible's temporary folder on the controller, which is private and goes when the run ends.

Every task runs in a process of its own. Registered variables could carry the state between them, but nothing can read
those after a Ctrl-C. Each file with content has one writer at a time:
a `run_once` task, or the task of the host that it is about.
"""

from __future__ import annotations

import gc
import hashlib
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ansible import constants

from .jobs import Survey
from .roll import Roll, Turn
from .settings import Settings
from .text import Data


@dataclass(frozen=True)
class Store:
    """The files of one roll. The rolls of a run are numbered from 0."""

    number: int

    @staticmethod
    def all() -> list[Store]:
        return [Store(number) for number in range(len(list(_root().glob("*/roll"))))]

    @staticmethod
    def create(roll: Roll) -> Store:
        store = Store(len(Store.all()))
        store.save(roll)
        return store

    def roll(self) -> Roll:
        roll: Roll = self._read("roll", None)
        return roll

    def planned_roll(self) -> Roll:
        """For the turns, during which it does not change. It has every host, so a task's steps read it only once."""
        return _read_once(self._path("roll"))

    def save(self, roll: Roll) -> None:
        self._write("roll", roll)

    @contextmanager
    def editing_roll(self) -> Iterator[Roll]:
        roll = self.roll()
        yield roll
        self.save(roll)

    def add_host(self, host: str, settings: Settings, problem: str) -> None:
        self._write(_file_name("settings", host), (settings, problem))

    def added_host(self, host: str) -> tuple[Settings, str] | None:
        added: tuple[Settings, str] | None = self._read(_file_name("settings", host), None)
        return added

    def add_inspection(self, host: str, result: Data) -> None:
        self._write(_file_name("inspection", host), result)

    def inspection(self, host: str) -> Data:
        result: Data = self._read(_file_name("inspection", host), {})
        return result

    def survey(self, host: str) -> Survey:
        survey: Survey = self._read(_file_name("survey", host), Survey())
        return survey

    def surveys(self, roll: Roll) -> dict[str, Survey]:
        return {host: self.survey(host) for host in roll.settings}

    def save_survey(self, host: str, survey: Survey) -> None:
        self._write(_file_name("survey", host), survey)

    def first_answer(self, question: str, answer: float) -> float:
        """Gives all hosts the answer of the first that asks. A link is made whole or not at all."""
        link = self._path(question)
        with suppress(FileExistsError):
            link.symlink_to(str(answer))
        return float(os.readlink(link))

    def ended(self, hosts: Iterable[str]) -> Data:
        """What the module has returned at the end of these hosts' turns."""
        return {node: turn for host in hosts for node, turn in self._read(_file_name("ended", host), {}).items()}

    def has_failure(self) -> bool:
        return self._path("failure").exists()

    def turns(self, roll: Roll) -> dict[str, Turn]:
        return {host: self.turn(host) for host in (*roll.settings, *roll.dropped)}

    def turn(self, host: str) -> Turn:
        turn: Turn = self._read(_file_name("turn", host), Turn())
        return turn

    def save_turn(self, host: str, turn: Turn) -> None:
        whole = replace(self.turn(host), rollback=turn) if turn.is_rollback else turn
        self._write(_file_name("turn", host), whole)
        # Each later turn asks for these, and would otherwise have to read all the turns.
        if "ended" in whole.carry:
            self._write(_file_name("ended", host), whole.carry["ended"])
        if whole.failure:
            self._path("failure").touch()

    def _path(self, name: str) -> Path:
        return _root() / str(self.number) / name

    def _read(self, name: str, default: object) -> Any:
        path = self._path(name)
        return pickle.loads(path.read_bytes()) if path.exists() else default

    def _write(self, name: str, value: object) -> None:
        """In one step, since the process may be killed at any moment."""
        staged = self._path(f"{name}.new")
        staged.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(pickle.dumps(value))
        staged.replace(staged.with_name(name))


@cache
def _read_once(path: Path) -> Roll:
    # The new objects would set off a collection, which copies every page that this fork shares with Ansible.
    gc.freeze()
    roll: Roll = pickle.loads(path.read_bytes())
    return roll


def _root() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "noderoll")


def _file_name(kind: str, host: str) -> str:
    """An inventory name may hold any character."""
    return f"{kind}-{hashlib.sha256(host.encode()).hexdigest()}"
