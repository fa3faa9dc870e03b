"""Runs the noderoll binary from a verified copy on the target, and relays its progress."""

from __future__ import annotations

import copy
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from shlex import quote

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

sys.path.append(str(Path(__file__).resolve().parents[1] / "plugin_utils"))

from noderoll_controller import binaries, calls, diagnostics, holder, inspection, outcome, planning, progress, turns
from noderoll_controller.launcher import Launcher, fits_a_command_line
from noderoll_controller.settings import PREFIX
from noderoll_controller.stages import Step
from noderoll_controller.store import Store
from noderoll_controller.text import Data, plain, printable, without_empty

Reports = dict[str, tuple[str, str]]

LOOK_SECONDS = 0.2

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
            return self._call_or_fail({}, arguments.pop("_role")["on_controller"], arguments)
        if self._task.async_val:
            return self._call_async(arguments)
        return self._call(arguments)

    def _call(self, arguments: Data, diagnostics_dir: str = "") -> Data:
        given_progress = arguments.get("progress_file")
        wanted = ["progress_file", "diagnostics_file"] if diagnostics_dir else ["progress_file"]
        own_files = [option for option in wanted if not arguments.get(option)]
        arguments = {option: value for option, value in arguments.items() if option not in own_files}
        arguments.update(_ansible_check_mode=bool(self._task.check_mode), _ansible_diff=bool(self._task.diff))
        environment = self._compute_environment_string()
        inline = not self._task.no_log and fits_a_command_line(arguments, environment)

        script = self._launcher.run(arguments, environment, own_files)
        reports, errors = self._launch(script, inline, lambda: self._relay(given_progress))
        status, diagnostics_text = reports.get("exit", ("unknown", ""))
        result = _parse(reports["ready"][1], status, errors)
        # The module names its file on the target, which is gone by now.
        if "diagnostics_file" in own_files and result.pop("diagnostics_file", None):
            subject = result.get("node") or arguments.get("carry", {}).get("turn", {}).get("node") or arguments["state"]
            result["diagnostics_path"] = diagnostics.save(diagnostics_text, diagnostics_dir, subject)
        return result

    def _work_for_role(self, work: str, role: Data, module_defaults: Data) -> Data:
        """Does one task of the role, or one item of its loop. A failed call is for the role's report to show."""
        if role["misuse"]:
            raise AnsibleActionFail(f"{role['misuse']} No node was touched.")
        target, host = role["target"], self._variables["inventory_hostname"]
        connection = {**role["connection"], "kubeconfig": target["kubeconfig"] or role["connection"]["kubeconfig"]}
        call = partial(self._call_or_fail, module_defaults, target["on_controller"])
        task = calls.Task(Store(int(role["roll"])), host, call, connection, self._gates_of, **role["commands"])
        variables = self._variables
        jobs: dict[str, Callable[[], Data]] = {
            "inspect": lambda: inspection.inspect_own_host(task),
            "inspect_other": lambda: inspection.inspect_other_host(task, target["host"]),
            "plan": lambda: planning.plan_roll(
                task, plain(variables["ansible_play_batch"]), variables["ansible_forks"]
            ),
            "step": lambda: turns.take_step(task, Step(**plain(variables[f"_{PREFIX}step"]))),
            "close": lambda: outcome.close(task),
        }
        result = {key: value for key, value in jobs[work]().items() if key != "carry"}
        if work != "step":
            return {**result, "failed": False}
        return {**result, "summary": f"{result['summary']} (dry run)"} if self._task.check_mode else result

    def _gates_of(self, host: str) -> list[Data]:
        """A gate may hold a secret, so Ansible keeps them in its memory, as the result of a task with no_log."""
        gates: list[Data] = plain(self._variables["hostvars"][host][f"_{PREFIX}added"]["gates"])
        return gates

    def _call_or_fail(self, defaults: Data, on_controller: bool, arguments: Data, diagnostics_dir: str = "") -> Data:
        """Turns every error into a failed result. An empty argument leaves the default.

        Ansible would drop an unreachable host without running its `rescue`, and would blame the node for a delegate
        that is down.
        """
        arguments = defaults | without_empty(arguments)
        if "carry" in arguments:
            arguments["carry"] = {**arguments["carry"], "is_on_controller": self._connection.transport == "local"}
        if on_controller:
            # An inventory's ansible_become reaches localhost too, and outranks the task's keyword.
            self._connection.set_become_plugin(None)
            if isinstance(arguments.get("kubeconfig"), str) and os.path.isfile(arguments["kubeconfig"]):
                arguments["kubeconfig"] = os.path.abspath(arguments["kubeconfig"])
        try:
            result = self._call(arguments, diagnostics_dir)
        except AnsibleConnectionFailure as error:
            result = {"failed": True, "lost_host": self._target(), "msg": f"{self._target()} is unreachable: {error}"}
        except AnsibleError as error:
            result = {"failed": True, "msg": f"On {self._target()}: {error}"}
        if result.get("again") and self._connection.transport != "local":
            # The host is about to go down, and ssh would wait for long on a connection that it shares.
            with suppress(AnsibleError):
                self._connection.reset()
        return result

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
            command, secret = (command, None) if inline else self._off_the_command_line(command)
            holder.exit_if_run_has_ended()
            with watching(), progress.repeated(LOOK_SECONDS, lambda _ended: holder.exit_if_run_has_ended()):
                output = self._low_level_execute_command(command, in_data=secret)
            reports = self._launcher.reports(output["stdout"])
            said = "" if "ready" in reports else self._launcher.without_reports(output["stdout"])
            return reports, printable(f"{output['stderr']} {said}").strip()

        reports, errors = attempt(binaries.available(), None)
        if "absent" in reports:
            cpu, binary = binaries.provide(reports["absent"][0], display.display)
            display.v(f"noderoll: uploading the binary for {cpu} to {self._target()}")
            reports, errors = attempt({cpu: binary}, self._stage("noderoll", partial(self._transfer_file, str(binary))))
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

    def _stage(self, name: str, write: Callable[[str], object]) -> str:
        """Has a file written into Ansible's temporary folder on the target, which Ansible removes after the task."""
        self._remote_folder = folder = self._remote_folder or self._make_tmp_path()
        path = os.path.join(folder, name)
        write(path)
        if self._is_become_unprivileged():
            self._fixup_perms2([folder, path])
        return path

    def _off_the_command_line(self, script: str) -> tuple[str, bytes | None]:
        """A command that runs the script, and its input. The script is never a file on the controller."""
        become = self._connection.become
        if self._connection.transport == "local" and not (become and become.expect_prompt()):
            return "/bin/sh", f"{script}\n".encode()
        # The shell has the file open, so its secrets need not stay on the disk if the run is killed.
        content = f'rm -f "$0" 2>/dev/null; {script}\n'.encode()

        def write(path: str) -> None:
            # It is not the command's own input, since sudo may need a terminal there.
            if self._connection.has_pipelining:
                self._low_level_execute_command(f"cat >{quote(path)}", sudoable=False, in_data=content)
            else:
                self._transfer_data(path, content)

        return f"/bin/sh {quote(self._stage(f'call-{self._launcher.token}', write))}", None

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


def _parse(output: str, status: str, errors: str) -> Data:
    """The module's result. Anything else is a failure, whatever the exit status."""
    try:
        result: Data = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        result["failed"]
    except (ValueError, KeyError):
        said = printable(f"{output} {errors}").strip()[-1000:]
        raise AnsibleActionFail(f"noderoll ended with status {status} and no result. {said}") from None
    return result
