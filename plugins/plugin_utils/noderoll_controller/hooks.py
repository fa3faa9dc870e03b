"""The user's own task files: finding them, trying them before the roll, and reading why one failed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.block import Block
from ansible.playbook.helpers import load_list_of_blocks
from ansible.playbook.role_include import IncludeRole
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.loader import action_loader, module_loader

from .roll import Failure
from .settings import PREFIX, Refusal
from .text import Data, clip

LONGEST_ERROR = 300


def find(hook: str, path: str, folders: Sequence[str]) -> str:
    for folder in folders:
        candidate = os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
        if os.path.isfile(candidate):
            return candidate
    raise Refusal(
        f"{PREFIX}{hook} names {path}, which is not a file beside the playbook, "
        "beside the inventory or in the current folder."
    )


class Parser:
    """Loads task files with Ansible's own parser, which would otherwise first see them when a node is out."""

    def __init__(self, task: Any, loader: Any, variables: Mapping[str, object]) -> None:
        self._play, self._loader, self._variable_manager = task.play, loader, task.get_variable_manager()
        self._parent = Block(play=self._play)
        self._parent.collections = task.collections
        self._parent.vars = dict(variables)
        self._seen: set[str] = set()

    def check(self, hook: str, path: str) -> None:
        try:
            self._check_file(path, [])
        except (AnsibleError, RecursionError) as error:
            reason = clip(str(error), 2 * LONGEST_ERROR)
            raise Refusal(f"{PREFIX}{hook} names {path}, which Ansible cannot run: {reason}") from None

    def _check_file(self, path: str, folders: Sequence[str]) -> None:
        """An import brings in nested blocks, other imports and imported roles at once."""
        if path in self._seen:
            return
        self._seen.add(path)
        blocks = load_list_of_blocks(
            [{"ansible.builtin.import_tasks": {"file": path}}],
            play=self._play,
            parent_block=self._parent,
            variable_manager=self._variable_manager,
            loader=self._loader,
        )
        for task in _tasks(blocks):
            if isinstance(task, TaskInclude):
                self._check_include(task, [os.path.dirname(path), *folders])
            elif not _is_template(task.action) and not _exists(task.action, task.collections):
                # The parser passes over a name that is given as `action` or `local_action`.
                raise AnsibleError(f"There is no module {task.action}.")

    def _check_include(self, include: Any, folders: Sequence[str]) -> None:
        """Follows a dynamic include if it is sure to run, its target is spelt out, and it is not in a role."""
        if include.when or include.loop or include.get_dep_chain() or _is_template(include.args):
            return
        if isinstance(include, IncludeRole):
            include.get_block_list(play=self._play, variable_manager=self._variable_manager, loader=self._loader)
            return
        search_path = [*include.get_search_path(), *folders]
        self._check_file(
            self._loader.path_dwim_relative_stack(search_path, "tasks", include.args["_raw_params"]), folders
        )


def failure(task: str, result: Data, hidden: bool) -> Failure:
    """From a failed task's result. A command's `msg` says only that it failed, so its last output is added."""
    if not result:
        # Ansible gives a rescue neither the task nor a result for this.
        return Failure("A file or role could not be included. Ansible's own output names it.", task="an include")
    if hidden:
        return Failure("Its error is hidden by no_log.", task=task)
    items = result.get("results")
    if isinstance(items, list):
        result = next((item for item in items if isinstance(item, dict) and item.get("failed")), result)
    message = clip(str(result.get("msg") or result.get("reason") or ""), LONGEST_ERROR)
    # A download has its cause in `response`.
    said = result.get("stderr") or result.get("stdout") or result.get("response") or ""
    output = clip(str(said), LONGEST_ERROR // 2, keep_end=True)
    findings = {key: result[key] for key in ("blockers", "unhealthy") if isinstance(result.get(key), list)}
    words = ": ".join(filter(None, (message, output))) or "The task failed."
    # A command's output may be a pod's, as that of `kubectl logs`.
    for_cluster = str(result.get("stored_msg") or message or "The task failed.")
    return Failure(words, for_cluster=for_cluster, task=task, findings=findings)


def _tasks(entries: Iterable[Any]) -> Iterator[Any]:
    for entry in entries:
        if isinstance(entry, Block):
            yield from _tasks([*entry.block, *entry.rescue, *entry.always])
        else:
            yield entry


def _exists(action: str, collections: Sequence[str] | None) -> bool:
    return any(loader.has_plugin(action, collection_list=collections) for loader in (action_loader, module_loader))


def _is_template(value: object) -> bool:
    return "{{" in str(value) or "{%" in str(value)
