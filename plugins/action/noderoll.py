"""Runs the noderoll binary from a verified copy on the target, and relays its progress."""

from __future__ import annotations

import copy
import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from shlex import quote

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import binaries, calls, diagnostics, inspection, planning, progress, turns
from noderoll_controller.launcher import Launcher, fits_a_command_line
from noderoll_controller.settings import seconds
from noderoll_controller.stages import Step
from noderoll_controller.store import Store
from noderoll_controller.text import Data, plain, printable

Reports = dict[str, tuple[str, str]]

REBOOT = "ansible.builtin.reboot"
NO_TIME_LIMIT = 365 * 86400

display = Display()


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: Data | None = None) -> Data:
        self._supports_async = True
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._remote_folder: str = ""
        self._launcher = Launcher(self._cache_dir())
        arguments = plain(self._task.args)
        # The arguments with an underscore are private to this collection's role and playbooks.
        if "_work" in arguments:
            return self._work_for_role(arguments.pop("_work"), arguments.pop("_role"), arguments)
        if "_role" in arguments:
            return self._call_with(arguments, **arguments.pop("_role"))
        if self._task.async_val:
            return self._call_async(arguments)
        return self._call(arguments)

    def _call(self, arguments: Data, diagnostics_dir: str = "", check_mode: bool = False) -> Data:
        given_progress = arguments.get("progress_file")
        wanted = ["progress_file", "diagnostics_file"] if diagnostics_dir else ["progress_file"]
        own_files = [option for option in wanted if not arguments.get(option)]
        arguments = {option: value for option, value in arguments.items() if option not in own_files}
        arguments.update(
            _ansible_check_mode=check_mode or bool(self._task.check_mode), _ansible_diff=bool(self._task.diff)
        )
        environment = self._compute_environment_string()
        inline = not self._task.no_log and fits_a_command_line(arguments, environment)

        script = self._launcher.run(arguments, environment, own_files)
        reports, errors = self._launch(script, inline, lambda: self._relay(given_progress))
        status, diagnostics_text = reports.get("exit", ("unknown", ""))
        result = _parse(reports["ready"][1], status, errors)
        # The module names its file on the target, which is gone by now.
        has_diagnostics = "diagnostics_file" in own_files and result.pop("diagnostics_file", None)
        # A node that the role defers is no failure to look into.
        if has_diagnostics and not result.get("deferrable"):
            subject = arguments.get("name") or arguments["state"]
            result["diagnostics_path"] = diagnostics.save(diagnostics_text, diagnostics_dir, subject)
        return result

    def _work_for_role(self, work: str, role: Data, module_defaults: Data) -> Data:
        """Does one task of the role, or one item of its loop. A failed call is for the role's report to show."""
        target, host = role["target"], self._variables["inventory_hostname"]
        connection = {**role["connection"], "kubeconfig": target["kubeconfig"] or role["connection"]["kubeconfig"]}
        call = partial(self._call_or_fail, module_defaults, target["on_controller"])
        task = calls.Task(Store(int(role["roll"])), host, call, connection, **role["commands"])
        jobs: dict[str, Callable[[], Data]] = {
            "inspect": lambda: inspection.inspect_own_host(task),
            "inspect_other": lambda: inspection.inspect_other_host(task, target["host"]),
            "plan": lambda: planning.plan_roll(task, plain(self._variables["ansible_play_batch"])),
            "step": lambda: turns.take_step(task, Step(**plain(self._variables["rke2_rolling_restart_step"]))),
            "close": lambda: calls.close(task),
        }
        return {**jobs[work](), "failed": False}

    def _call_with(self, arguments: Data, options: Sequence[Data] = (), on_controller: bool = False) -> Data:
        """One call, with `options` added to the task's own."""
        added = {name: value for some in options for name, value in _without_empty(some).items()}
        return self._call_or_fail(arguments, on_controller, added)

    def _call_or_fail(
        self, defaults: Data, on_controller: bool, arguments: Data, diagnostics_dir: str = "", check_mode: bool = False
    ) -> Data:
        """Turns every error into a failed result. An empty argument leaves the default.

        Ansible would drop an unreachable host without running its `rescue`, and would blame the node for a delegate
        that is down.
        """
        arguments = defaults | _without_empty(arguments)
        if on_controller:
            # An inventory's ansible_become reaches localhost too, and outranks the task's keyword.
            self._connection.set_become_plugin(None)
            if isinstance(arguments.get("kubeconfig"), str) and os.path.isfile(arguments["kubeconfig"]):
                arguments["kubeconfig"] = os.path.abspath(arguments["kubeconfig"])
        try:
            if arguments["state"] == "rebooted":
                return self._reboot(arguments)
            return self._call(arguments, diagnostics_dir, check_mode)
        except AnsibleConnectionFailure as error:
            return {"failed": True, "lost_host": self._target(), "msg": f"{self._target()} is unreachable: {error}"}
        except AnsibleError as error:
            return {"failed": True, "msg": f"On {self._target()}: {error}"}

    def _reboot(self, arguments: Data) -> Data:
        """Runs Ansible's own reboot action, so that the role can confirm and reboot in one task."""
        task = self._task.copy()
        task.action, task.args = REBOOT, {}
        for defaults in task.module_defaults or ():
            task.args.update(self._templar.template(defaults.get(REBOOT, {})))
        timeout = seconds(arguments["timeout"]) or NO_TIME_LIMIT
        task.args.update(_without_empty({"reboot_command": arguments.get("reboot_command"), "reboot_timeout": timeout}))
        action = self._shared_loader_obj.action_loader.get(
            REBOOT,
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )
        if not task.check_mode:
            host, label = self._target(), arguments["progress_label"]
            display.display(printable(f"[{host}] {label}, rebooting: waiting for {host} to boot and accept logins"))
        result: Data = action.run(task_vars=self._variables)
        return {**result, "timings": {"restart": result.get("elapsed", 0)}}

    def _call_async(self, arguments: Data) -> Data:
        """Ansible's async wrapper must upload a module, so it gets a stub that runs the verified copy."""
        reports = self._launch("true", True, nullcontext)[0]
        with tempfile.TemporaryDirectory(dir=constants.DEFAULT_LOCAL_TMP) as folder:
            stub = f'#!/bin/sh\n# WANT_JSON\nexec {quote(reports["ready"][0])} "$1"\n'
            Path(folder, "noderoll_async").write_text(stub)
            self._shared_loader_obj.module_loader.add_directory(folder)
            result: Data = self._execute_module(
                "ansible.legacy.noderoll_async", arguments, task_vars=self._variables, wrap_async=True
            )
        return result

    def _launch(
        self, script: str, inline: bool, watching: Callable[[], AbstractContextManager[None]]
    ) -> tuple[Reports, str]:
        """Runs `script` once the target has the binary, which is uploaded only if it is absent or damaged."""

        def attempt(available: dict[str, Path], upload: str | None) -> tuple[Reports, str]:
            checksums = {cpu: binaries.checksum(path) for cpu, path in available.items()}
            command = f"{self._launcher.verify(checksums, upload, binaries.verified_on(self._target()))}; {script}"
            if not inline:
                command = self._stage_script(command)
            with watching():
                output = self._low_level_execute_command(command)
            reports = self._launcher.reports(output["stdout"])
            return reports, printable(f"{output['stderr']} {'' if 'ready' in reports else output['stdout']}").strip()

        reports, errors = attempt(binaries.available(), None)
        if "absent" in reports:
            cpu, binary = binaries.provide(reports["absent"][0], display.display)
            display.v(f"noderoll: uploading the binary for {cpu} to {self._target()}")
            reports, errors = attempt({cpu: binary}, self._stage("noderoll", binary))
        if not reports:
            raise AnsibleActionFail(self._why_nothing_ran(errors))
        if "unsafe" in reports:
            raise AnsibleActionFail(
                f"{reports['unsafe'][0]} must be a folder that this user owns, with mode 700, to hold the noderoll "
                f"binary. Remove it, or name another in the variable noderoll_cache_dir. {errors}"
            )
        if "ready" not in reports:
            raise AnsibleActionFail(
                "The noderoll binary could not be installed and verified. It needs sha256sum, and a folder where "
                f"programs may run, which the variable noderoll_cache_dir names. {errors}"
            )
        binaries.note_verified(self._target(), reports["verified"][0])
        return reports, errors

    def _why_nothing_ran(self, errors: str) -> str:
        """For a script that reported nothing, and so never started."""
        said = f"The host said: {errors}" if errors else "The host gave no reason."
        become = self._connection.become
        # Ansible sets `success` when it wraps a command, which it does not for a login that it knows to be that user.
        if not (become and become.success):
            return f"The login works, but runs no shell commands. {said}"
        return (
            f"No command could be run through {become.name}. If the login is root, say so with ansible_user: root, or "
            f"set ansible_become: false. Otherwise install {become.name}, and allow the login to use it. {said}"
        )

    def _stage(self, name: str, source: Path) -> str:
        """Copies a file into Ansible's temporary folder on the target, which Ansible removes after the task."""
        self._remote_folder = folder = self._remote_folder or self._make_tmp_path()
        path = os.path.join(folder, name)
        self._transfer_file(str(source), path)
        if self._is_become_unprivileged():
            self._fixup_perms2([folder, path])
        return path

    def _stage_script(self, script: str) -> str:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=constants.DEFAULT_LOCAL_TMP) as file:
            # The shell has the file open, so its secrets need not stay on the disk if the run is killed.
            file.write(f'rm -f "$0" 2>/dev/null; {script}\n')
            file.flush()
            return f"/bin/sh {quote(self._stage(os.path.basename(file.name), Path(file.name)))}"

    def _relay(self, given_path: str | None) -> AbstractContextManager[None]:
        if self._task.no_log:
            return nullcontext()
        # Connections and become plugins keep the state of their running command, so the polls get their own.
        poller = copy.copy(self)
        poller._connection = copy.copy(self._connection)
        poller._connection.become = copy.copy(self._connection.become)

        def last_line() -> str:
            output = poller._low_level_execute_command(self._launcher.last_progress(given_path))
            return self._launcher.reports(output["stdout"])["progress"][0]

        # The host of a run_once task is only the play's first.
        host = self._target() if self._task.run_once else self._variables["inventory_hostname"]
        return progress.relayed(host, last_line)

    def _target(self) -> str:
        return str(self._task.delegate_to or self._variables["inventory_hostname"])

    def _cache_dir(self) -> str | None:
        variables = self._variables.get("ansible_delegated_vars", {}).get(self._target(), self._variables)
        folder = variables.get("noderoll_cache_dir")
        return str(self._templar.template(folder)) if folder else None


def _without_empty(options: Data) -> Data:
    """An empty `topology_key` stays, since it turns zones off."""
    return {name: value for name, value in options.items() if value not in ("", None, []) or name == "topology_key"}


def _parse(output: str, status: str, errors: str) -> Data:
    """The module's result. Anything else is a failure, whatever the exit status."""
    try:
        result: Data = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        result["failed"]
    except (ValueError, KeyError):
        said = printable(f"{output} {errors}").strip()[-1000:]
        raise AnsibleActionFail(f"noderoll ended with status {status} and no result. {said}") from None
    return result
