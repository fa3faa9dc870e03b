"""The bookkeeping of the role rke2_rolling_restart, on the controller. It is private to the role.

`join` runs for each host. The other steps run once, each adding to the registered `rke2_rolling_restart_roll`.
They never fail: a failed `run_once` task would skip the table, and breaks a `rescue` around the role. Instead the
first refusal is kept as `problem`, later steps do nothing, and the role fails each host at its end.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleUndefinedVariable
from ansible.module_utils.common.validation import check_type_list
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.handler import Handler
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import holder, lineup, report, schedule
from noderoll_controller.lineup import Refusal
from noderoll_controller.text import Data, plain, printable, some

PREFIX = "rke2_rolling_restart_"
LOCKSTEP_STRATEGIES = ("linear", "debug")
METHODS = ("service", "reboot")
NO_TIME_LIMIT = 365 * 86400

display = Display()


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Data | None = None) -> Data:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        arguments = plain(self._task.args)
        step = arguments.pop("step")
        if step == "join":
            try:
                return self._join(arguments)
            except Refusal as refusal:
                raise AnsibleActionFail(f"{refusal} No node was touched.") from None

        roll = self._new_roll() if step == "survey" else plain(self._variables[f"{PREFIX}roll"])
        if step == "report":
            return self._report(roll)
        if not roll["problem"]:
            try:
                {"survey": self._survey, "line_up": self._line_up, "schedule": self._schedule}[step](roll)
            except Refusal as refusal:
                roll["problem"] = str(refusal)
        return roll

    def _join(self, member: Data) -> Data:
        """Checks this host's settings and how the role was included, and marks the host as part of this roll."""
        play = self._task.play
        if not str(play.strategy).endswith(LOCKSTEP_STRATEGIES):
            raise Refusal(f"The strategy {play.strategy} lets hosts run ahead of each other. Use strategy: linear.")
        if isinstance(self._task, Handler):
            raise Refusal("Ansible cannot run a role as a handler. Let the handler set a fact; see docs/role.md.")
        if self._task.delegate_to or any(task.run_once for task in self._ancestry()):
            raise Refusal("The role must run for each host that it restarts. Remove delegate_to and run_once.")

        # Ansible's own check of the variables knows only those that are declared, and ignore_errors silences it.
        lineup.check_spelling(PREFIX, self._variables, self._task._role._default_vars)
        if member["method"] not in METHODS:
            raise Refusal(f"{PREFIX}method is {member['method']!r}. Give {' or '.join(METHODS)}.")

        options = member["options"]
        unchecked = "api" in check_type_list(options["skip_checks"] or [])
        if unchecked and (member["method"] == "reboot" or boolean(member["has_restart_command"])):
            raise Refusal(
                "With skip_checks: [api], only a restart of the service can be proved, not a command or reboot."
            )
        play_id = str(play._uuid)
        earlier = self._variables.get(f"{PREFIX}member", {})
        if play.serial and earlier.get("play") == play_id:
            # The roll of the first inclusion is still open for the later hosts, and has this one as finished.
            options["resume_within"] = 0
        return {
            **member,
            "inclusion": str(self._task._uuid),
            "play": play_id,
            "conditional": any(task.when for task in self._ancestry()),
            "unchecked": unchecked,
            "become": boolean(member["become"]),
            "timeout_seconds": (timeout := schedule.seconds(options["timeout"])),
            "reboot_timeout": timeout or NO_TIME_LIMIT,
            "hooks": {name: self._find_hook(name, path) for name, path in member["hooks"].items()},
        }

    def _new_roll(self) -> Data:
        inclusion = self._variables[f"{PREFIX}member"]["inclusion"]
        hosts = self._variables["ansible_play_batch"]
        return {
            "problem": "",
            "play": str(self._task.play._uuid),
            "holder": holder.name(os.getppid()),
            "conductor": str(self._variables["inventory_hostname"]),
            "members": [str(host) for host in hosts if self._of(host, "member").get("inclusion") == inclusion],
            **{key: [] for key in ("later", "uninspected", "spares", "api_hosts", "plan_calls", "plan", "turns")},
            **{key: {} for key in ("known", "places")},
        }

    def _survey(self, roll: Data) -> None:
        """Reads the members' inspections, and lists the other hosts that must be asked."""
        variables, members = self._variables, self._members(roll)
        play = lineup.Play(
            groups=plain(variables["groups"]),
            hosts=plain(variables["ansible_play_hosts_all"]),
            alive=plain(variables["ansible_play_hosts"]),
            batch=plain(variables["ansible_play_batch"]),
            order=self._task.play.order or "inventory",
        )
        cluster = lineup.cluster_hosts(play, members)
        roll["members"] = [host for host in cluster or play.groups["all"] if host in members]
        roll["members"] += [host for host in members if host not in roll["members"]]
        later = lineup.later_hosts(play, cluster)
        for key, variable in (("on_controller", "kubeconfig"), ("unchecked", "skip_checks")):
            roll[key] = lineup.agreed(members, key, f"Whether and how {PREFIX}{variable} is set")

        problems = []
        for host, member in members.items():
            try:
                roll["known"][host] = lineup.facts(host, self._of(host, "inspected"), member)
            except Refusal as refusal:
                problems.append(str(refusal))
        if problems:
            raise Refusal(some(problems, shown=3))

        first = members[roll["conductor"]]
        previous = self._previous_round(roll, play)
        remembered = previous.get("known", {})
        roll["taken_before"] = previous["taken_before"] + len(previous["places"]) if previous else 0
        roll["later"] = later
        roll["uninspected"] = [self._outsider(host, first) for host in later if host not in remembered]
        if not roll["on_controller"] and sum(host["api_ready"] for host in roll["known"].values()) < 2:
            spares = lineup.spare_servers(play, cluster, first, {**remembered, **roll["known"]})
            roll["spares"] = [self._outsider(host, first) for host in spares if host not in members]
        # Whether those hosts' API servers are ready now is for the search among the spares to say.
        roll["known"] = {host: {**facts, "api_ready": False} for host, facts in remembered.items()} | roll["known"]

    def _line_up(self, roll: Data) -> None:
        """Settles the nodes, the servers that do the API work, and the calls of `planned`."""
        members, known = self._members(roll), roll["known"]
        first = members[roll["conductor"]]
        faults = []
        for asked, register in (("uninspected", "later_hosts"), ("spares", "spare")):
            for outsider, result in zip(roll[asked], self._loop_results(register)):
                if result.get("rc") == 0 or (asked == "uninspected" and not first["conditional"]):
                    known[outsider["host"]] = lineup.facts(outsider["host"], result, outsider)
                elif "msg" in result:
                    faults.append(f"{outsider['host']}: {result['msg']}")

        later = [host for host in roll["later"] if host in known]
        lineup.check_hosts([known[host] for host in roll["members"]], [known[host] for host in later])
        # Under a condition the later hosts may never come, and a roll that awaited them would never finish.
        roll["promised"] = [] if first["conditional"] else later
        roll["servers"] = [facts["node"] for facts in known.values() if facts["server"]]
        roll["api_hosts"] = lineup.api_hosts(list(known.values()), roll["on_controller"], faults)
        agents = {host: member for host, member in members.items() if not known[host]["server"]}
        roll["max_unavailable"] = lineup.agreed(agents or members, "max_unavailable", f"{PREFIX}max_unavailable")
        options = self._options_by_node(roll)
        roll["nodes"] = list(options)
        roll["plan_calls"] = [] if roll["unchecked"] else lineup.plan_calls(options)

    def _schedule(self, roll: Data) -> None:
        """Shows the plan, and turns it into each host's place in the roll."""
        members = [roll["known"][host] for host in roll["members"]]
        if roll["unchecked"]:
            roll["turns"], roll["ended_holders"] = schedule.unchecked_turns(members), []
        else:
            results = self._loop_results("planned")
            plan = schedule.merged_plan(roll["plan_calls"], results)
            turns = schedule.planned_turns(results[0]["batches"], plan, members)
            _show(report.plan_lines(plan, [[roll["known"][host]["node"] for host in turn["hosts"]] for turn in turns]))
            roll["plan"] = [{"name": entry["name"], "action": entry["action"]} for entry in plan]
            if problems := dict.fromkeys(entry["problem"] for entry in plan if entry["problem"]):
                raise Refusal(" ".join(problems))
            roll["turns"] = turns
            roll["ended_holders"] = holder.ended_among(results[0]["claims"])
        roll["places"] = schedule.places(roll, self._members(roll), int(self._variables["ansible_forks"]))
        roll_ids = {node: options["roll_id"] for node, options in self._options_by_node(roll).items()}
        roll["queue"] = schedule.queue(roll, roll_ids)

    def _report(self, roll: Data) -> Data:
        """Shows the table, and says whether and why the roll stopped."""
        states: dict[str, Data] = {
            host: {name: self._of(host, name) for name in (*report.CALLS, "rebooted", "failure")}
            | {"finished_turn": int(self._variables["hostvars"][host][f"{PREFIX}finished_turn"])}
            for host in roll["members"]
        }
        rows = report.rows(roll, states, bool(self._task.check_mode))
        failed = [row for row in rows if row["failure"]]
        plans = self._loop_results("planned") if roll["problem"] else []
        paths = [row["diagnostics"] for row in failed] + [result.get("diagnostics_path") for result in plans]
        diagnostics = [path for path in paths if path]

        summary, reason = "", roll["problem"] or report.stop_reason(failed)
        if roll["problem"]:
            summary = "The roll did not start, and no node was touched."
        elif failed:
            nodes = some([row["node"] for row in failed])
            summary = f"The roll stopped at {nodes}. Run it again to resume."
            if out := [row["node"] for row in failed if report.left_out(states[row["host"]])]:
                summary += f" Still cordoned and claimed: {some(out)}."
            if any(states[row["host"]]["restored"].get("rc") == 0 for row in failed):
                summary += " That will not repeat after_restart_tasks on a node that is back in service."
            if self._of(roll["conductor"], "member")["conditional"]:
                summary += " The role's condition must hold again then, and a handler is not notified twice."
            if self._task.check_mode:
                summary = f"The roll would stop at {nodes}."
        closing = [summary, reason, *(f"Diagnostics: {path}" for path in diagnostics)]
        _show([*report.outcome_lines(rows), *(printable(line) for line in closing if line)])

        # The claims are marked through a server that had no part in the failure, where there is one.
        suspects = {row["host"] for row in failed} | {state["failure"].get("lost_host") for state in states.values()}
        servers = [*roll["api_hosts"], *(place["api"] for place in roll["places"].values())] or [lineup.CONTROLLER]
        return {
            "nodes": rows,
            "stopped": bool(summary),
            "summary": summary,
            "reason": reason,
            "diagnostics": diagnostics,
            "has_claims": bool(failed) and not roll["unchecked"],
            "api": min(servers, key=lambda server: server["host"] in suspects),
        }

    def _of(self, host: str, name: str) -> Data:
        """What the role registered for a host."""
        registered: Data = plain(self._variables["hostvars"][host].get(PREFIX + name) or {})
        return registered

    def _loop_results(self, name: str) -> list[Data]:
        results: list[Data] = plain(self._variables[PREFIX + name].get("results", []))
        return results

    def _members(self, roll: Data) -> dict[str, Data]:
        return {host: self._of(host, "member") for host in roll["members"]}

    def _options_by_node(self, roll: Data) -> dict[str, Data]:
        """The hosts of later rounds have not joined yet, so they are planned with the first host's options."""
        members = self._members(roll)
        return {
            roll["known"][host]["node"]: members.get(host, members[roll["conductor"]])["options"]
            for host in (*roll["members"], *roll["promised"])
        }

    def _previous_round(self, roll: Data, play: lineup.Play) -> Data:
        """The roll of the last round of `serial`, if any. It saves inspecting every later host in every round."""
        for host in reversed(play.hosts[: min(map(play.hosts.index, play.batch))]):
            earlier = self._of(host, "roll")
            if earlier.get("play") == roll["play"]:
                # A rescue keeps that round's hosts alive, so Ansible goes on to the next.
                if self._of(host, "report").get("stopped", True):
                    raise Refusal("The roll stopped in an earlier round of serial, so it does not go on.")
                return earlier
        return {}

    def _outsider(self, host: str, first: Data) -> Data:
        """The settings of a host that has not joined: its inventory's, else those that the first host has too."""
        variables = self._variables["hostvars"][host]

        def setting(*names: str, default: object) -> Any:
            for name in names:
                # A value may need facts that such a host lacks. Older releases of Ansible then hand back the template.
                with suppress(KeyError, AnsibleUndefinedVariable):
                    if "{{" not in str(value := plain(variables[name])):
                        return value
            return default

        return {
            "host": host,
            "node_name": setting(f"{PREFIX}node_name", "rke2_node_name", default=""),
            "data_dir": setting(f"{PREFIX}data_dir", "rke2_data_path", default=first["data_dir"]),
            "service": setting(f"{PREFIX}service", default=""),
            "become": boolean(setting(f"{PREFIX}become", default=first["become"])),
        }

    def _ancestry(self) -> Iterator[Any]:
        """This task and all that enclose it. Keywords are not inherited through a dynamic include."""
        task = self._task
        while task is not None:
            yield task
            task = task._parent

    def _find_hook(self, name: str, path: str) -> str:
        if not path:
            return ""
        folders = (self._variables["playbook_dir"], self._variables.get("inventory_dir") or "", os.getcwd())
        for folder in folders:
            candidate = os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
            if os.path.isfile(candidate):
                return candidate
        raise Refusal(
            f"{PREFIX}{name}_tasks names {path}, which is not a file beside the playbook, "
            "beside the inventory or in the current folder."
        )


def _show(lines: list[str]) -> None:
    display.display("\n".join(lines))
