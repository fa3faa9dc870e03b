"""The bookkeeping of the role rke2_rolling_restart, on the controller. It is private to the role.

Each `step` is a method here, in the order in which the role's tasks call them. The steps that run once for all hosts
never fail: a failed `run_once` task would skip the table, and breaks a `rescue` around the role. Instead the first
refusal is kept as the roll's `problem`, later steps do nothing, and the role fails each host at its end.
"""

from __future__ import annotations

import atexit
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleUndefinedVariable
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.handler import Handler
from ansible.plugins.action import ActionBase
from ansible.vars.reserved import get_reserved_names

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import (
    finish_by,
    holder,
    hooks,
    hosts,
    inspection,
    jobs,
    outcome,
    report_file,
    stages,
    variables,
    window,
)
from noderoll_controller.binaries import ROOT
from noderoll_controller.hosts import Host, Inquiry, Unavailable
from noderoll_controller.roll import Roll
from noderoll_controller.settings import PREFIX, Refusal, Settings, common, words
from noderoll_controller.store import Store
from noderoll_controller.text import Data, plain, some, without_empty

LOCKSTEP_STRATEGIES = ("linear", "debug")
FLAGS = ("become", "on_controller", "has_restart_command", "etcd_snapshot", "require_complete")
WANTED = ("expect_version", "only_if")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Data | None = None) -> Data:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._host = str(self._variables["inventory_hostname"])
        arguments = plain(self._task.args)
        step: Callable[..., Data | None] = getattr(self, f"step_{arguments.pop('step')}")
        return step(**arguments) or {}

    def step_announce(self, report: str, problem: str) -> None:
        """For the playbooks, before the role has so much as checked its variables."""
        specs = self._loader.load_from_file(str(ROOT / "roles/rke2_rolling_restart/meta/argument_specs.yml"))
        problem = problem or variables.wrong_value(self._variables, specs["argument_specs"]["main"]["options"])
        with suppress(Refusal):
            report_file.begin(report or "", problem)
        if problem:
            raise AnsibleActionFail(problem)

    def step_start(self, report: str) -> Data:
        play, misuse = self._task.play, self._misuse()
        # The rounds of `serial` are copies of a play that share its source. A playbook imported twice has two sources.
        roll = Roll(f"{play.get_path()} {id(play.get_ds())}", holder.name(os.getppid()), began=time.time())
        with roll.refusable():
            report_file.begin(report or "", misuse)
        return {"number": Store.create(roll).number, "misuse": misuse or roll.problem}

    def step_add_host(self, options: Data, gates: object, job: Data, times: Data, **given: Any) -> Data:
        """Returns the gates, which are written nowhere."""
        options |= {"only_if": words(options["only_if"]), "roll_id": json.loads(options["roll_id"])}
        if job.get("leaves_containers_running") and options["drain"] == "auto":
            options["drain"] = "auto" if given["hooks"]["before_restart_tasks"] else "movable"
        settings = Settings(
            **{**given, **{name: boolean(given[name]) for name in FLAGS}, "topology_key": given["topology_key"] or ""},
            options=without_empty(options),
            has_gates=bool(gates),
            deadlines={},
            may_lack_etcd=bool(job),
            updates=job.get("updates", {}),
            conditional=any(task.when for task in self._task_and_includes()),
        )
        problem = job.get("problem", "").strip()
        try:
            # Ansible's own check of the variables knows only those that are declared, and ignore_errors silences it.
            defaults = self._loader.load_from_file(f"{self._variables['role_path']}/defaults/main.yml")
            variables.check_names(self._variables, defaults)
            if job:
                extra = self._task.get_variable_manager().extra_vars
                variables.check_names_of_job(self._variables, extra, job.get("variables", ()), defaults)
            settings.deadlines = _deadlines(times)
            settings.hooks = self._find_hooks(given["hooks"], job)
        except Refusal as refusal:
            problem, settings.hooks = str(refusal), {}
        self._store.add_host(self._host, settings, problem)
        return {"gates": gates}

    def step_check_hosts(self) -> Data:
        """Returns the other hosts that may have to be inspected."""
        roll = self._update_roll(self._check_hosts)
        others = [] if roll.problem else roll.inquiries.values()
        targets = [Host(asked.host, become=asked.become).as_delegate() for asked in others]
        return {"targets": targets, "is_refused": bool(roll.problem)}

    def step_choose_api_hosts(self) -> Data:
        return self._update_roll(_choose_api_hosts).api_hosts[0].as_delegate()

    def step_rescue(self, task: str, hidden: object, queued: list[Data]) -> Data:
        """Returns the steps of a detour, or that a rollback begins. Otherwise it notes that a task has failed."""
        turn = self._store.turn(self._host).latest
        rolls_back, steps = turn.is_rollback and not turn.is_queued, []
        if rolls_back:
            turn.is_queued = True
        elif turn.needs_detour:
            steps = stages.detour(self._store.roll(), self._host, turn, [stages.Step(**step) for step in queued])
            turn.needs_detour = False
        elif not turn.failure:
            turn.failure = hooks.failure(
                task, plain(self._variables.get("ansible_failed_result") or {}), boolean(hidden)
            )
        self._store.save_turn(self._host, turn)
        return {"steps": [*map(asdict, steps)], "rolls_back": rolls_back}

    def step_queue_rollback(self) -> Data:
        queued = stages.of_rollback(self._store.roll(), self._host, self._store.turn(self._host).latest)
        return {"stages": [*map(asdict, queued)]}

    def step_choose_closing_server(self) -> Data:
        return outcome.closing_server(self._store).as_delegate()

    def _misuse(self) -> str:
        """Why the hosts would not reach the later steps together."""
        strategy, includes = self._task.play.strategy, list(self._task_and_includes())[1:]
        if not str(strategy).endswith(LOCKSTEP_STRATEGIES):
            return f"The strategy {strategy} lets hosts run ahead of each other. Use strategy: linear."
        if isinstance(self._task, Handler):
            return "Ansible cannot run a role as a handler. Use its id or only_if instead; see docs/reference/role.md."
        if self._task.delegate_to or any(task.run_once for task in includes):
            return "The role must run for each host that it restarts. Remove delegate_to and run_once."
        return ""

    def _check_hosts(self, roll: Roll) -> None:
        """Reads the hosts' settings and inspections, and lists the other hosts to ask."""
        play = hosts.Play(
            groups=plain(self._variables["groups"]),
            hosts=plain(self._variables["ansible_play_hosts_all"]),
            alive=plain(self._variables["ansible_play_hosts"]),
            this_round=plain(self._variables["ansible_play_batch"]),
            order=self._task.play.order or "inventory",
        )
        cluster = self._read_settings(roll, play)
        roll.later, roll.dropped = hosts.later_hosts(play, cluster), hosts.dropped_hosts(play, cluster)
        first = roll.first_settings
        later_settings = {host: self._later_settings(host, first) for host in roll.later if not first.conditional}
        self._check_hooks([*roll.settings.values(), *later_settings.values()])
        self._continue_earlier_rounds(roll, play)
        is_narrowed = "ansible_limit" in self._variables or set(cluster) - {*play.hosts}
        roll.is_whole = not (is_narrowed or (first.conditional and len(roll.settings) < len(cluster or play.hosts)))

        for name, settings in roll.settings.items():
            inspection.note(roll, inspection.inquiry(name, settings), self._store.inspection(name))
        for name in roll.dropped:
            roll.known.pop(name, None)
            roll.unavailable[name] = Unavailable(self._inquiry(name, first).node_name, hosts.DROPPED)

        servers = hosts.possible_servers(play, cluster, first.servers_group, first.agents_group, roll.known)
        outside = [host for host in servers if host not in (*roll.settings, *roll.dropped)]
        sought = [host for host in outside if roll.seeks_server(is_likely_one=servers[host])]
        for host in (*(host for host in roll.later if host not in roll.known), *sought):
            asked = self._inquiry(host, first, later_settings.get(host))
            roll.inquiries[host] = replace(asked, is_likely_server=servers.get(host, False))

    def _read_settings(self, roll: Roll, play: hosts.Play) -> Sequence[str]:
        """Returns the hosts of the cluster's group."""
        added = {host: entry for host in play.this_round if (entry := self._store.added_host(host))}
        roll.settings = {host: settings for host, (settings, _problem) in added.items()}
        if problems := {problem: host for host, (_settings, problem) in reversed(added.items()) if problem}:
            raise Refusal(some([f"{host}: {problem}" for problem, host in problems.items()], shown=3))
        common(roll.settings, "on_controller", f"Whether {PREFIX}kubeconfig is set")
        group = common(roll.settings, "cluster_group", "rke2_cluster_group_name")
        cluster = hosts.cluster_hosts(play, group, list(roll.settings))
        in_order = (*(cluster or play.groups["all"]), *roll.settings)
        roll.settings = {host: roll.settings[host] for host in in_order if host in roll.settings}
        return cluster

    def _later_settings(self, host: str, first: Settings) -> Settings:
        """What the inventory sets for a host of a later round, which is all that can be checked of it yet."""

        def value(name: str, default: object = "") -> Any:
            return self._inventory_value(host, PREFIX + name, default=default)

        own = {name: value(name, first.options.get(name)) for name in WANTED}
        try:
            return replace(
                first,
                method=value("method", first.method),
                service=value("service"),
                has_restart_command=bool(value("restart_command")),
                deadlines=_deadlines({name: value(name) for name in ("finish_by", "window")}),
                hooks=self._find_hooks({hook: value(hook) for hook in first.hooks}, job={}),
                options=without_empty({**first.options, **own, "only_if": words(own["only_if"])}),
            )
        except Refusal as refusal:
            raise Refusal(f"{host}: {refusal}") from None

    def _check_hooks(self, all_settings: Sequence[Settings]) -> None:
        # The path of an import may use the variables of the play and the role, but not those of a host.
        excluded = {*self._variables["hostvars"][self._host], *get_reserved_names(), "hostvars", "omit"}
        variables = {name: value for name, value in self._variables.items() if name not in excluded and name[0] != "_"}
        parser = hooks.Parser(self._task, self._loader, variables)
        for settings in all_settings:
            for hook, paths in settings.hooks.items():
                for path in (path for path in paths if jobs.FOLDER not in Path(path).parents):
                    parser.check(hook, path)

    def _continue_earlier_rounds(self, roll: Roll, play: hosts.Play) -> None:
        """Under `serial`, takes over what the last round found and did."""
        if not self._task.play.serial:
            return
        newest_first = (store.roll() for store in reversed(Store.all()[: self._store.number]))
        rounds = []
        for earlier in takewhile(lambda other: other.play == roll.play, newest_first):
            if not (earlier.settings and set(earlier.settings) <= set(play.this_round)):
                rounds.append(earlier)
                continue
            # The role was included twice. The first roll is still open for the later hosts, and has these as done.
            roll.inclusion += 1
            for host in roll.settings.keys() & earlier.settings.keys():
                roll.settings[host].options["resume_within"] = 0
        if not rounds:
            return
        last = rounds[0]
        # A rescue keeps the hosts of a stopped round alive, so Ansible goes on to the next.
        if last.stopped is not False:
            raise Refusal("The roll stopped in an earlier round of serial, so it does not go on.")
        # Whether their API servers are ready now is for the search among the other servers to say.
        known = {name: host for name, host in last.known.items() if name not in last.unavailable}
        roll.known = {name: replace(host, api_ready=False) for name, host in known.items()}
        if same := next((earlier for earlier in rounds if earlier.inclusion == roll.inclusion), None):
            roll.carry, roll.snapshot, roll.rows = same.carry, same.snapshot, same.rows

    @property
    def _store(self) -> Store:
        return Store(int(self._variables[f"_{PREFIX}roll"]["number"]))

    def _update_roll(self, update: Callable[[Roll], None]) -> Roll:
        """Does nothing once the roll has been refused."""
        with self._store.editing_roll() as roll, roll.refusable():
            if not roll.problem:
                update(roll)
        return roll

    def _inquiry(self, host: str, first: Settings, own: Settings | None = None) -> Inquiry:
        """For a host that has not run the role: by its inventory variables, else like the first host."""
        unit = {
            "service": self._inventory_value(host, f"{PREFIX}service", default=""),
            "data_dir": self._inventory_value(host, f"{PREFIX}data_dir", "rke2_data_path", default=first.data_dir),
        }
        command = self._inventory_value(host, f"{PREFIX}restart_command", default=first.has_restart_command)
        return Inquiry(
            host,
            node_name=self._inventory_value(host, f"{PREFIX}node_name", "rke2_node_name", default=""),
            become=boolean(self._inventory_value(host, f"{PREFIX}become", default=first.become)),
            unit=unit,
            carry={"job": own.job() if own else None, "has_command": bool(command)},
        )

    def _inventory_value(self, host: str, *names: str, default: object) -> Any:
        variables = self._variables["hostvars"][host]
        for name in names:
            # A value may need facts that such a host lacks. Older releases of Ansible then hand back the template.
            with suppress(KeyError, AnsibleUndefinedVariable):
                if "{{" not in str(value := plain(variables[name])):
                    return value
        return default

    def _task_and_includes(self) -> Iterator[Any]:
        """A task inherits the keywords of all that encloses it, except those of a dynamic include."""
        task = self._task
        while task is not None:
            yield task
            task = task.get_first_parent_include()

    def _find_hooks(self, given: Mapping[str, str], job: Data) -> dict[str, list[str]]:
        folders = plain([self._variables["playbook_dir"], self._variables.get("inventory_dir") or "", os.getcwd()])
        found = {hook: [str(jobs.FOLDER / job[hook])] if hook in job else [] for hook in given}
        for hook, path in given.items():
            found[hook] += [hooks.find(hook, path, folders)] if path else []
        return found


def _deadlines(times: Data) -> Data:
    keys = finish_by.read(times["finish_by"], time.time())
    return {**keys, "ends": [*keys["ends"], *window.ends(times["window"], time.time())]}


def _choose_api_hosts(roll: Roll) -> None:
    if roll.first_settings.on_controller:
        return
    if roll.unavailable and not any(host.has_api for host in roll.known.values()):
        raise Refusal(hosts.why_unavailable(roll.unavailable))
    roll.api_hosts = hosts.api_hosts(list(roll.known.values()), roll.search_errors)


# After a Ctrl-C or `meta: end_play` Ansible runs no more tasks. But its main process imports this file before the
# role's first task, and this runs when that process exits, before its temporary folder is removed.
if multiprocessing.parent_process() is None:
    atexit.register(outcome.end_unfinished_rolls)
