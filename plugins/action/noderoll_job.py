"""The bookkeeping of the ready-made playbooks' own tasks, on the controller. It is private to them and the role.

Each `step` is a method here. As in noderoll_roll.py, those that run once for all hosts never fail.
"""

from __future__ import annotations

import base64
import hashlib
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.module_utils.common.text.converters import to_bytes
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import lookup_loader

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import difference, hooks, jobs
from noderoll_controller.settings import PREFIX, Refusal
from noderoll_controller.store import Store
from noderoll_controller.text import Data, plain


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Data | None = None) -> Data:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._host = str(self._variables["inventory_hostname"])
        self._store = Store(int(self._variables[f"_{PREFIX}roll"]["number"]))
        arguments = plain(self._task.args)
        step: Callable[..., Data | None] = getattr(self, f"step_{arguments.pop('step')}")
        return step(**arguments) or {}

    def step_begin(self) -> Data:
        return {"folder": str(jobs.FOLDER)}

    def step_try_template(self, path: str, destination: str) -> Data:
        """Says whether the host is known to run what the template gives. Otherwise `note_config` must follow."""
        host = plain(self._variables[f"_{PREFIX}inspected"]["installation"])
        if not host["product"]:
            raise AnsibleActionFail("The host runs neither RKE2 nor k3s.")
        if host["by_rancher"] and destination.endswith(".d/50-rancher.yaml"):
            raise AnsibleActionFail("Rancher would write that drop-in again. Name another.")
        lookup = lookup_loader.get("ansible.builtin.template", loader=self._loader, templar=self._templar)
        try:
            [rendered] = lookup.run([path], variables=self._variables)
        except AnsibleError as error:
            # The rest would quote the template's tokens, even under no_log.
            return {"failed": True, "msg": str(error).partition(" String: ")[0]}
        self._store.save_survey(self._host, jobs.Survey({"config": False}))
        # Ansible may have made data of text that looks like it. Then only the module `template` can tell.
        if not isinstance(rendered, str) or destination in (host["changed_files"] or ()):
            return {"is_loaded": False}
        digest = base64.b64encode(hashlib.sha256(to_bytes(rendered)).digest()).decode()
        return {"is_loaded": digest == host["config_digests"].get(destination)}

    def step_note_config(self, path: str, differs: object, is_unloaded: object, old: str, new: object) -> None:
        """`old` is in base64. A file that the service has not loaded yet needs the restart too."""
        try:
            changes = difference.lines(base64.b64decode(old), new) if boolean(differs) else []
        except Refusal as refusal:
            # The task has no_log, which would hide a failure's words.
            self._store.save_survey(self._host, jobs.Survey(problem=str(refusal)))
            return
        if not changes and boolean(is_unloaded):
            changes = ["It is right, but has changed since the service started."]
        lines = [f"  {line}" for line in (path, *changes) if changes]
        self._store.save_survey(self._host, jobs.Survey({"config": bool(changes)}, lines))

    def step_check_room(self, df: str, images: list[str]) -> None:
        if problem := jobs.lack_of_room(df, sum(Path(image).stat().st_size for image in images)):
            raise AnsibleActionFail(problem)

    def step_note_failure(self, task: str, hidden: object) -> None:
        failure = hooks.failure(task, plain(self._variables.get("ansible_failed_result") or {}), boolean(hidden))
        problem = f"'{failure.task}' failed: {failure.message}"
        self._store.save_survey(self._host, replace(self._store.survey(self._host), problem=problem))

    def step_end(self, part: str) -> Data:
        """Says whether the roll is refused."""
        end = jobs.end_survey if part == "survey" else jobs.end_staging
        with self._store.editing_roll() as roll, roll.refusable():
            if not roll.problem:
                end(roll, self._store.surveys(roll), plain(self._variables["ansible_play_hosts"]))
        return {"is_refused": bool(roll.problem)}

    def step_list_settled(self) -> Data:
        """Also the hosts that are done already, since a run that was cut short has not tidied up after them."""
        roll = self._store.roll()
        turns, actions = self._store.turns(roll), roll.plan.get("actions", {})
        staged = plain(self._variables[f"_{PREFIX}schedule"]["starting"])
        return {
            "hosts": [host for host in staged if self._task.check_mode or jobs.is_settled(turns[host])],
            "done": [host.name for host in roll.known.values() if actions.get(host.node) in ("skip", "unneeded")],
        }
