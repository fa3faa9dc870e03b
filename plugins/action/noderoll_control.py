"""Finds a live server for the playbooks that steer a roll, such as pause, and prints its answer. It is private to them.

Each `step` is a method here, in the order in which playbooks/tasks/control.yml calls them.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import holder, hosts
from noderoll_controller.settings import PREFIX
from noderoll_controller.text import Data, clip, plain, printable, some

# Seconds for each call. The role's `timeout` is meant for a drain, and too long to wait before asking another server.
TIMEOUT = 20
CLUSTER_UNREACHABLE = 10
# The role's variables that hold for the drain of a node that is parked.
DRAIN_OPTIONS = ("delete_emptydir_data", "force", "surge", "keep_available", "grace_period", "timeout")

display = Display()


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: Data | None = None) -> Data:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        arguments = plain(self._task.args)
        step: Callable[..., Data] = getattr(self, f"step_{arguments.pop('step')}")
        return step(**arguments)

    def step_list_hosts(self, call: Data) -> Data:
        """The hosts to ask, likeliest first. As in a roll, a server outside --limit may do the API work."""
        if call["state"] == "paused" and not str(call["reason"]).strip():
            raise AnsibleActionFail("A pause needs a reason. Add -e 'reason=\"TEXT\"'. Nothing was changed.")
        if call["state"] in ("parked", "unparked") and not call["name"]:
            raise AnsibleActionFail("Name the Node with -e node=NAME. Nothing was changed.")
        groups, selected = plain(self._variables["groups"]), plain(self._variables["ansible_play_hosts_all"])
        group = self._cluster_group(groups, selected)
        cluster = groups.get(group, [])
        first = next((host for host in cluster if host in selected), None)
        if self._value(first or selected[0], f"{PREFIX}kubeconfig"):
            return {"candidates": [{"host": "localhost", "become": False, "settings_of": first or selected[0]}]}
        if first is None:
            raise AnsibleActionFail(
                f"The inventory, within any --limit, has no host in the group {group}. "
                "rke2_cluster_group_name names another group."
            )
        play = hosts.Play(groups, selected, alive=selected, this_round=selected, order="inventory")
        servers, agents = (self._value(first, f"rke2_{kind}_group_name") for kind in ("servers", "agents"))
        possible = hosts.possible_servers(play, cluster, servers, agents, known={})
        if not possible:
            raise AnsibleActionFail(f"The group {group} has only agents. Add the servers, or set {PREFIX}kubeconfig.")
        return {
            "candidates": [
                {"host": host, "become": boolean(self._value(host, f"{PREFIX}become", default=True))}
                for host in sorted(possible, key=lambda host: host not in selected)
            ]
        }

    def step_ask(self, call: Data, candidate: Data) -> Data:
        """Never fails, so that the next host is asked. A refusal by the module is an answer too."""
        on_controller = "settings_of" in candidate
        host = candidate["settings_of" if on_controller else "host"]
        connection = {name: self._value(host, PREFIX + name) for name in ("kubeconfig", "context", "apiserver_port")}
        if not on_controller:
            inspected = self._inspect(host, connection["apiserver_port"])
            if inspected.get("rc") != 0:
                return {"answered": False, "problem": inspected["msg"]}
            if "control-plane" not in inspected["roles"]:
                return {"answered": False, "problem": ""}
            if not inspected["api_ready"]:
                return {"answered": False, "problem": "its API server is not ready"}
            connection["kubeconfig"] = inspected["kubeconfig"]
        if call["state"] == "paused":
            # The module would name root on the server.
            call = {**call, "reason": str(call["reason"]).strip(), "holder": holder.name(os.getppid()).split(":")[0]}
        if call["state"] == "parked":
            own = call["name"] if call["name"] in self._variables["hostvars"] else host
            call = {**call, **{name: self._value(own, PREFIX + name) for name in DRAIN_OPTIONS}}
        result = self._call({**call, **connection}, on_controller)
        # A killed run looks alive to the cluster until its claim expires, but its controller knows better.
        if call["state"] == "status" and (ended := holder.ended_among(result.get("claims", ()))):
            result = self._call({**call, **connection, "carry": {"ended_holders": ended}}, on_controller)
        if result.get("rc", CLUSTER_UNREACHABLE) == CLUSTER_UNREACHABLE:
            return {"answered": False, "problem": result["msg"]}
        return {"answered": True, "answer": result}

    def step_show(self) -> Data:
        loops = (self._variables[f"noderoll_control_{loop}"].get("results", []) for loop in ("first", "others"))
        asked = {each["item"]["host"]: each for loop in loops for each in plain(loop) if "answered" in each}
        problems = [
            f"{host}: {clip(each['problem'].removeprefix(f'{host} is '), 300)}"
            for host, each in asked.items()
            if each.get("problem")
        ]
        answer = next((each["answer"] for each in asked.values() if each["answered"]), None)
        if answer is None:
            for problem in problems:
                display.display(problem)
            cause = "Each one's cause is above." if problems else f"None of {some(list(asked))} has an API server."
            return {"failed": True, "msg": f"No live server was found. {cause}"}
        if answer["failed"]:
            return {"failed": True, "rc": answer["rc"], "msg": answer["msg"]}
        for warning in (*(f"Passed over {problem}" for problem in problems), *answer.get("warnings", ())):
            display.warning(warning)
        display.display("\n".join(map(printable, answer.get("lines") or [answer["msg"]])))
        return {"changed": answer["changed"]}

    def _cluster_group(self, groups: Data, selected: list[str]) -> str:
        """The group that the playbook rke2_rolling_restart would roll."""
        named = sorted({name for host in selected if (name := self._value(host, "rke2_cluster_group_name"))})
        if len(named) > 1:
            raise AnsibleActionFail(f"The inventory has the clusters {some(named)}. Choose one with --limit.")
        usual = [name for name in hosts.CLUSTER_GROUPS if groups.get(name)]
        return str([*named, *usual, hosts.CLUSTER_GROUPS[0]][0])

    def _inspect(self, host: str, apiserver_port: object) -> Data:
        options = {
            "service": self._value(host, f"{PREFIX}service"),
            "data_dir": self._value(host, f"{PREFIX}data_dir") or self._value(host, "rke2_data_path"),
            "apiserver_port": apiserver_port,
        }
        return self._call({"state": "inspected", **options})

    def _call(self, options: Data, on_controller: bool = False) -> Data:
        """Runs the action noderoll as the role does, which turns an unreachable host into a failed result."""
        task = self._task.copy()
        task.args = {"timeout": TIMEOUT, "carry": {}, **options, "_role": {"on_controller": on_controller}}
        action = self._shared_loader_obj.action_loader.get(
            "noderoll",
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
            collection_list=self._task.collections,
        )
        try:
            result: Data = action.run(task_vars=self._variables)
        finally:
            action.cleanup()
        return result

    def _value(self, host: str, name: str, default: object = "") -> Any:
        """A host's variable from the inventory or the command line."""
        variables = self._variables["hostvars"][host]
        return plain(variables[name]) if name in variables else default
