"""Runs Ansible against the harness's cluster, as a user would."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness import ROOT
from harness.ledger import ledger_in
from harness.playbook import HEEDING_SIGNALS

# `make test` gives a copy of the collection that holds the development build.
COLLECTION = Path(os.environ.get("NODEROLL_COLLECTION", ROOT))
BINARY = COLLECTION / "library/noderoll"
PLAYBOOK = COLLECTION / "playbooks/rke2_rolling_restart.yml"
ROLE = "rke2_rolling_restart"
DEADLINE = 600
FAILING_TASK = ": Fail if the roll stopped]"


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


def command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


@dataclass
class Run:
    process: subprocess.Popen
    log: Path

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.output

    def succeeded(self):
        assert self.process.wait(DEADLINE) == 0, self.output
        return self

    def failed(self, *mentions):
        assert self.process.wait(DEADLINE) > 0, self.output
        for mention in mentions:
            assert mention in " ".join(self.output.split()), self.output
        return self

    def press_ctrl_c(self):
        """A terminal signals the whole process group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self

    def kill(self, how=signal.SIGKILL):
        os.killpg(self.process.pid, how)
        self.process.wait(DEADLINE)

    @property
    def shown(self):
        """The output before the last task, whose failure repeats the cause for CI."""
        return self.output.partition(FAILING_TASK)[0]

    @property
    def failure(self):
        return self.output.partition(FAILING_TASK)[2]

    def to_paste(self):
        """The YAML that the plan prints for its consent, to the letter."""
        [text] = re.findall(r"^To accept that.*\n\n((?:.+\n)+)", self.output, re.MULTILINE)
        return text

    def diagnostics(self):
        return json.loads(Path(re.search(r"^Diagnostics: (.*)$", self.output, re.MULTILINE)[1]).read_text())

    def table(self, heading):
        """The rows of the last table that has this heading, by node."""
        lines = self.output.splitlines()
        start = max(index for index, line in enumerate(lines) if re.match(rf"(NODE|TURN)  .*{heading}", line))
        headings, *rest = (re.split(r"  +", line) for line in lines[start:])
        rows = {}
        for cells in rest:
            if len(cells) != len(headings):
                break
            row = dict(zip(headings, cells, strict=True))
            rows[row["NODE"]] = row
        return rows

    def column(self, heading):
        return {node: row[heading] for node, row in self.table(heading).items()}

    def outcomes(self):
        return self.column("OUTCOME")


@dataclass
class Fault:
    due: Path

    def has_struck(self):
        return not self.due.exists()

    def let_go(self):
        """Ends a `held`."""
        self.due.with_suffix(".struck").unlink()


class Site:
    """A cluster, its inventory, and a folder for a user's own files."""

    def __init__(self, client, folder, spec):
        self.call = client.call
        self.folder = folder
        self.info = client.reset(**spec)
        self.inventory = json.loads(Path(self.info["inventory"]).read_text())
        self.groups = self.inventory["rke2_cluster"]["children"]
        self.programs = Path(sys.executable).parent
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")} | {
            "ANSIBLE_CONFIG": str(self.write("ansible.cfg", "")),
            "ANSIBLE_HOME": str(folder / ".ansible"),
            "ANSIBLE_ROLES_PATH": str(COLLECTION / "roles"),
            "XDG_CACHE_HOME": str(folder / ".cache"),
        }
        self.runs = self.faults = 0

    def host(self, name):
        """The host's inventory variables, to read or to change."""
        return next(group["hosts"][name] for group in self.groups.values() if name in group["hosts"])

    def home(self, node):
        return Path(self.info["hosts"][node]["env"]["HOME"])

    def cut_off(self, name):
        """Makes the host unreachable, with an ssh that opens no socket."""
        ssh = self.write("no-ssh", "#!/bin/sh\necho 'ssh: connect: No route to host' >&2\nexit 255\n")
        self.host(name).update(ansible_connection="ssh", ansible_ssh_executable=str(ssh))
        self.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] = str(self.folder)

    def use_ssh(self):
        """Reaches every host through ssh_standin.py, whose reboots restart only the simulated node."""
        standin = f'#!/bin/sh\nexec {sys.executable} -IS {Path(__file__).with_name("ssh_standin.py")} "$@"\n'
        self.inventory["rke2_cluster"]["vars"] |= {
            "ansible_connection": "ssh",
            "ansible_ssh_executable": str(self.write("ssh", standin)),
            "ansible_ssh_transfer_method": "piped",
        }
        self.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] = str(self.folder)
        self.environment["STANDIN_FAULTS"] = str(self.folder / "faults")
        self.environment["STANDIN_LOG"] = str(self.folder / "ssh-commands")
        for node in self.info["hosts"]:
            home = self.home(node)
            self.host(node)[f"{ROLE}_reboot_command"] = f"{home}/bin/restart-node --reboot"

    def disturb(self, node, step, fault, seconds=0):
        """Has a fault of ssh_standin.py strike the next session for this step of the node's turn."""
        self.faults += 1
        rule = {"node": node, "step": step, "fault": fault, "seconds": seconds}
        return Fault(self.write(f"faults/{self.faults:03}.due", json.dumps(rule)))

    def use_ansible(self, release):
        if release != "current":
            self.programs = ROOT / f".tools/ansible-{release}/bin"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        path.chmod(0o755 if str(content).startswith("#!") else 0o644)
        return path

    def workload_with_data(self, name, node, **more):
        """Its pods keep data in the emptyDir `data`."""
        container = {"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
        pod_spec = {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}
        return self.call("workload", name=name, node=node, pod_spec=pod_spec, **more)

    def last_try(self, name, node):
        """A Job that nobody will retry. It runs until `finish`."""
        return self.call("workload", name=name, kind="Job", node=node, extra={"spec": {"backoffLimit": 0}})

    def finish(self, job):
        self.call("pods.behave", labels={"app": job}, sim={"finish": 0, "exit": 0}, existing=True)
        wait_until(lambda: not self.call("list", kind="Pod", labels=f"app={job}", fields="status.phase=Running"))

    def hold_drain(self, name, node, namespace="default"):
        """A workload behind a shut budget. The budget has an owner that might open it, so a drain waits for it."""
        self.call("workload", name=name, namespace=namespace, node=node, budget={"minAvailable": 1})
        owner = {"apiVersion": "v1", "kind": "ConfigMap"}
        budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
        metadata = {"name": name, "namespace": namespace}
        owned = {**metadata, "ownerReferences": [{**owner, "name": name, "controller": True}]}
        self.call("apply", objects=[{**owner, "metadata": metadata}, {**budget, "metadata": owned}])

    def hook(self, name):
        """A task file that adds its name, its host and its node to `notes`."""
        note = f"echo {name} {{{{ inventory_hostname }}}} {{{{ rke2_rolling_restart_node }}}} >> {self.folder}/notes"
        return str(self.write(f"{name}.yml", [{"raw": note}]))

    def tasks(self, name, *tasks):
        return str(self.write(name, list(tasks)))

    @contextmanager
    def roll_held_in(self, hook, *flags, **settings):
        """Starts a roll, and keeps it in this hook for the length of the `with`."""
        held = self.folder / "held"
        hold = self.tasks("hold.yml", {"raw": f"touch {held}; while [ -e {held} ]; do sleep 0.2; done"})
        run = self.roll(*flags, **{hook: hold}, **settings)
        try:
            run.wait_for(held.exists)
            yield run
        finally:
            held.unlink(missing_ok=True)

    def notes(self):
        return (self.folder / "notes").read_text().splitlines()

    def start(self, program, *arguments):
        self.runs += 1
        log = self.folder / f"run-{self.runs}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*HEEDING_SIGNALS, self.programs / program, *arguments],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return Run(process, log)

    def roll(self, *flags, playbook=PLAYBOOK, **settings):
        """Starts a playbook. Each setting is a role variable without its prefix."""
        settings = {"diagnostics_dir": str(self.folder / "diagnostics"), **settings}
        variables = self.write("variables.yml", {f"{ROLE}_{name}": value for name, value in settings.items()})
        inventory = self.write("inventory.yml", self.inventory)
        return self.start("ansible-playbook", "-i", inventory, "-e", f"@{variables}", playbook, *flags)

    def job(self, name, *flags, given=None, **settings):
        """Starts a ready-made playbook. `given` has its own variables."""
        return self.roll("-e", json.dumps(given or {}), *flags, playbook=PLAYBOOK.with_name(f"{name}.yml"), **settings)

    def versions(self):
        return [node["status"]["nodeInfo"]["kubeletVersion"] for node in self.call("list", kind="Node")]

    def play(self, play, *flags, **settings):
        playbook = self.write("site.yml", [{"hosts": "rke2_cluster", "gather_facts": False, **play}])
        return self.roll(*flags, playbook=playbook, **settings)

    def reporting_play(self, *flags, play=None, **settings):
        """As `play`, for the role alone. `report()` then reads what the last round reported."""
        save = {"copy": {"content": f"{{{{ {ROLE}_report | to_json }}}}", "dest": str(self.folder / "report.json")}}
        save |= {"check_mode": False, "run_once": True, "delegate_to": "localhost"}
        return self.play({"roles": [ROLE], "post_tasks": [save], **(play or {})}, *flags, **settings)

    def report(self, *keys):
        report = json.loads((self.folder / "report.json").read_text())
        return [report[key] for key in keys]

    def restarted(self):
        return [restart["node"] for restart in sorted(self.call("restarts"), key=lambda restart: restart["at"])]

    def module(self, **arguments):
        """Calls the binary as an administrator would, and returns its result."""
        arguments = json.dumps({"kubeconfig": self.info["kubeconfig"], **arguments})
        command = [BINARY, "/dev/stdin"]
        return json.loads(
            subprocess.run(command, input=arguments, capture_output=True, text=True, timeout=DEADLINE).stdout
        )

    def ledger(self):
        return ledger_in(self.call("get", kind="ConfigMap", name="kube-system/noderoll"))

    def now(self):
        """As the ledger writes it."""
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    def claims(self):
        return self.ledger()["claims"]

    def failure_events(self, node):
        events = self.call("list", kind="Event", fields=f"involvedObject.name={node},reason=RollFailed")
        return [event["message"] for event in events]

    def call_files(self):
        return [path for node in self.info["hosts"] for path in self.home(node).glob(".noderoll/call-*")]

    def processes(self):
        """Those that a run of this site has started, wherever they have got to."""
        mark = f"ANSIBLE_HOME={self.environment['ANSIBLE_HOME']}\0".encode()
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                found += [int(folder.name)] if mark in (folder / "environ").read_bytes() else []
        return found

    def assert_nothing_left(self):
        report = self.call("monitor.report")
        assert (report["cordoned"], report["claimed"]) == ([], [])

    def assert_untouched(self):
        assert self.restarted() == []
        assert self.call("monitor.report")["most_out"] == 0
