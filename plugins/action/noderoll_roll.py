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
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleUndefinedVariable
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.handler import Handler
from ansible.plugins.action import ActionBase
from ansible.vars.reserved import get_reserved_names

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import course, holder, hooks, hosts, inspection, outcome, window
from noderoll_controller.hosts import Host, Inquiry, Unavailable
from noderoll_controller.roll import Roll
from noderoll_controller.settings import PREFIX, Refusal, Settings, check_spelling, common, words
from noderoll_controller.store import Store
from noderoll_controller.text import Data, plain, some

LOCKSTEP_STRATEGIES = ("linear", "debug")
FLAGS = ("become", "on_controller", "has_restart_command", "etcd_snapshot")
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

    def step_start(self) -> Data:
        play = self._task.play
        # The rounds of `serial` are copies of a play that share its source. A playbook imported twice has two sources.
        roll = Roll(f"{play.get_path()} {id(play.get_ds())}", bool(self._task.check_mode), holder.name(os.getppid()))
        roll.began, roll.forks = time.time(), int(self._variables["ansible_forks"])
        return {"number": Store.create(roll).number}

    def step_add_host(self, options: Data, **given: Any) -> None:
        includes = list(self._task_and_includes())
        self._check_inclusion(includes)
        flags = {name: boolean(given[name]) for name in FLAGS}
        settings = Settings(
            **{**given, **flags, "topology_key": given["topology_key"] or ""},
            options={**options, "only_if": words(options["only_if"]), "roll_id": json.loads(options["roll_id"])},
            skips_api="api" in words(options["skip_checks"]),
            conditional=any(task.when for task in includes),
        )
        problem = ""
        try:
            # Ansible's own check of the variables knows only those that are declared, and ignore_errors silences it.
            defaults = self._loader.load_from_file(f"{self._variables['role_path']}/defaults/main.yml")
            check_spelling(self._variables, defaults)
            settings.check()
            window.deadline(settings.finish_by, time.time())
            settings.hooks = self._find_hooks(settings.hooks)
        except Refusal as refusal:
            problem = str(refusal)
        self._store.add_host(self._host, settings, problem)

    def step_check_hosts(self) -> Data:
        """Returns the other hosts that may have to be inspected."""
        roll = self._update_roll(self._check_hosts)
        others = [] if roll.problem else roll.inquiries.values()
        return {"targets": [Host(asked.host, become=asked.become).as_delegate() for asked in others]}

    def step_choose_api_hosts(self) -> Data:
        return self._update_roll(_choose_api_hosts).api_hosts[0].as_delegate()

    def step_fail_turn(self, task: str, hidden: object) -> None:
        """For a hook, or an error of Ansible's own. The role's calls note their failure themselves."""
        result = plain(self._variables.get("ansible_failed_result") or {})
        with self._store.editing_turn(self._host) as turn:
            turn.failure = turn.failure or hooks.failure(task, result, boolean(hidden))

    def step_report(self) -> Data:
        return outcome.show(self._store)

    def _check_inclusion(self, includes: Sequence[Any]) -> None:
        """Fails at once, since the hosts would not reach the later steps together."""
        strategy = self._task.play.strategy
        if not str(strategy).endswith(LOCKSTEP_STRATEGIES):
            problem = f"The strategy {strategy} lets hosts run ahead of each other. Use strategy: linear."
        elif isinstance(self._task, Handler):
            problem = "Ansible cannot run a role as a handler. Use its id or only_if instead; see docs/jobs.md."
        elif self._task.delegate_to or any(task.run_once for task in includes):
            problem = "The role must run for each host that it restarts. Remove delegate_to and run_once."
        else:
            return
        raise AnsibleActionFail(f"{problem} No node was touched.")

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
        deadlines = [roll.deadline, *(window.deadline(each.finish_by, roll.began) for each in roll.settings.values())]
        roll.deadline = min((deadline for deadline in deadlines if deadline is not None), default=None)

        for name, settings in roll.settings.items():
            inspection.note(roll, inspection.inquiry(name, settings), self._store.inspection(name))
        for name in roll.dropped:
            roll.known.pop(name, None)
            roll.unavailable[name] = Unavailable(self._inquiry(name, first).node_name, hosts.DROPPED)

        if not first.on_controller and sum(host.api_ready for host in roll.hosts()) < 2:
            roll.sought.add("api")
        rolls_a_server = any(host.server for host in roll.hosts())
        if roll.wants_snapshot() and rolls_a_server and not any(host.has_live_etcd for host in roll.known.values()):
            roll.sought.add("etcd")
        servers = hosts.possible_servers(play, cluster, first.servers_group, first.agents_group, roll.known)
        servers = [host for host in servers if roll.sought and host not in (*roll.settings, *roll.dropped)]
        for host in (*(host for host in roll.later if host not in roll.known), *servers):
            roll.inquiries[host] = self._inquiry(host, first, later_settings.get(host))

    def _read_settings(self, roll: Roll, play: hosts.Play) -> Sequence[str]:
        """Returns the hosts of the cluster's group."""
        added = {host: entry for host in play.this_round if (entry := self._store.added_host(host))}
        roll.settings = {host: settings for host, (settings, _problem) in added.items()}
        if problems := {problem: host for host, (_settings, problem) in reversed(added.items()) if problem}:
            raise Refusal(some([f"{host}: {problem}" for problem, host in problems.items()], shown=3))
        common(roll.settings, "on_controller", f"Whether {PREFIX}kubeconfig is set")
        common(roll.settings, "skips_api", f"Whether {PREFIX}skip_checks has api")
        group = common(roll.settings, "cluster_group", "rke2_cluster_group_name")
        cluster = hosts.cluster_hosts(play, group, list(roll.settings))
        in_order = (*(cluster or play.groups["all"]), *roll.settings)
        roll.settings = {host: roll.settings[host] for host in in_order if host in roll.settings}
        return cluster

    def _later_settings(self, host: str, first: Settings) -> Settings:
        """Checks what the inventory sets for a host of a later round, which is all that can be seen of it yet."""
        given = {hook: self._inventory_value(host, f"{PREFIX}{hook}_tasks", default="") for hook in first.hooks}
        own = {name: self._inventory_value(host, PREFIX + name, default=first.options[name]) for name in WANTED}
        settings = replace(
            first,
            method=self._inventory_value(host, f"{PREFIX}method", default=first.method),
            service=self._inventory_value(host, f"{PREFIX}service", default=""),
            has_restart_command=bool(self._inventory_value(host, f"{PREFIX}restart_command", default="")),
            finish_by=self._inventory_value(host, f"{PREFIX}finish_by", default=first.finish_by),
            options={**first.options, **own, "only_if": words(own["only_if"])},
        )
        try:
            settings.check()
            window.deadline(settings.finish_by, time.time())
            return replace(settings, hooks=self._find_hooks(given))
        except Refusal as refusal:
            raise Refusal(f"{host}: {refusal}") from None

    def _check_hooks(self, all_settings: Sequence[Settings]) -> None:
        # The path of an import may use the variables of the play and the role, but not those of a host.
        excluded = {*self._variables["hostvars"][self._host], *get_reserved_names(), "hostvars", "omit"}
        variables = {name: value for name, value in self._variables.items() if name not in excluded and name[0] != "_"}
        parser = hooks.Parser(self._task, self._loader, variables)
        for settings in all_settings:
            for hook, path in settings.hooks.items():
                if path:
                    parser.check(hook, path)

    def _continue_earlier_rounds(self, roll: Roll, play: hosts.Play) -> None:
        """Under `serial`, takes over what the last round found and did."""
        if not self._task.play.serial:
            return
        newest_first = ((store, store.roll()) for store in reversed(Store.all()[: self._store.number]))
        rounds = []
        for store, earlier in takewhile(lambda pair: pair[1].play == roll.play, newest_first):
            if not (earlier.settings and set(earlier.settings) <= set(play.this_round)):
                rounds.append((store, earlier))
                continue
            # The role was included twice. The first roll is still open for the later hosts, and has these as done.
            roll.inclusion += 1
            for host in roll.settings.keys() & earlier.settings.keys():
                roll.settings[host].options["resume_within"] = 0
        if not rounds:
            return
        last = rounds[0][1]
        # A rescue keeps the hosts of a stopped round alive, so Ansible goes on to the next.
        if last.stopped is not False:
            raise Refusal("The roll stopped in an earlier round of serial, so it does not go on.")
        # Whether their API servers are ready now is for the search among the other servers to say.
        known = {name: host for name, host in last.known.items() if name not in last.unavailable}
        roll.known = {name: replace(host, api_ready=False) for name, host in known.items()}
        for store, earlier in rounds:
            if earlier.inclusion == roll.inclusion:
                roll.earlier, roll.deadline = course.for_next_round(earlier, store.turns(earlier)), earlier.deadline
                return

    @property
    def _store(self) -> Store:
        return Store(int(self._variables[f"{PREFIX}roll"]["number"]))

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
        return Inquiry(
            host,
            node_name=self._inventory_value(host, f"{PREFIX}node_name", "rke2_node_name", default=""),
            become=boolean(self._inventory_value(host, f"{PREFIX}become", default=first.become)),
            unit=unit,
            wanted=inspection.inquiry(host, own).wanted if own else {},
            has_restart_command=bool(
                self._inventory_value(host, f"{PREFIX}restart_command", default=first.has_restart_command)
            ),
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

    def _find_hooks(self, given: Mapping[str, str]) -> dict[str, str]:
        folders = plain([self._variables["playbook_dir"], self._variables.get("inventory_dir") or "", os.getcwd()])
        return {hook: hooks.find(hook, path, folders) for hook, path in given.items()}


def _choose_api_hosts(roll: Roll) -> None:
    if roll.first_settings.on_controller:
        return
    if roll.unavailable and not any(host.has_api for host in roll.known.values()):
        raise Refusal(hosts.why_unavailable(roll.unavailable))
    roll.api_hosts = hosts.api_hosts(list(roll.known.values()), roll.search_errors)


# After a Ctrl-C Ansible runs no more tasks. But its main process imports this file before the role's first task, and
# this runs when that process exits, before its temporary folder is removed.
if multiprocessing.parent_process() is None:
    atexit.register(outcome.show_interrupted_rolls)
