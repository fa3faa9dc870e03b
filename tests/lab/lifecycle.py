"""Starting and stopping a lab."""

import contextlib
import hashlib
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from . import cgroups, host
from .disk import Disks
from .host import CHECKOUT, IMAGE, KUBERNETES, PREVIOUS_KUBERNETES, SCRIPTS, LabError, run
from .topology import RKE2, TOPOLOGIES

STOCK = Path(__file__).with_name("stock")
START_TIMEOUT = 300
START_DELAY = 2.0
BUSY_PROCESSES_PER_NODE = 4

SSH_CONFIG = """\
Host *
  User root
  IdentityFile {state}/user_key
  IdentitiesOnly yes
  UserKnownHostsFile {state}/known_hosts
  BatchMode yes
  ConnectTimeout 10
  ServerAliveInterval 10
  ControlMaster auto
  ControlPersist 10m
  ProxyCommand {connect} %h %p
"""


class Lab:
    """One topology's cluster in this checkout.

    `scripts/init` is PID 1 of the namespaces that contain the whole lab. Killing it removes every process, mount and
    network of the lab, and leaves only the folder `state` and the cgroups to clean up.
    """

    def __init__(self, topology: str) -> None:
        self.topology = TOPOLOGIES[topology]
        # Short, since ssh keeps sockets there.
        self.state = Path("/run", f"noderoll-{hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]}-{topology}")
        self.inventory = self.state / "inventory.json"

    def up(self, outdated: bool = False, start_delay: float = START_DELAY, stock: bool = True) -> None:
        """Start the nodes and wait until all are Ready. On failure, remove the lab again.

        With `outdated` they run the previous release. Each start of a unit pauses twice for `start_delay` seconds.
        With `stock`, the cluster gets the workloads of a new install of its distribution.
        """
        host.require()
        host.build_image()
        try:
            self.state.mkdir(mode=0o700)
        except FileExistsError:
            raise LabError(f"{self.state} exists: this lab is up, or was never taken down") from None
        try:
            self._write_access()
            self._write_disks(Disks(self.topology, self.state, outdated, start_delay))
            self._make_cgroups()
            self._start_init()
            for node in self.topology.nodes:
                self.power_on(node.host)
            _retry(self._label_servers, START_TIMEOUT)
            if stock:
                self._install_stock()
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        if not self.state.exists():
            return
        self._kill_init()
        _retry(self._remove_cgroups, 30)
        shutil.rmtree(self.state)

    @contextlib.contextmanager
    def running(self, start_delay: float = START_DELAY, stock: bool = True, outdated: bool = False) -> Iterator["Lab"]:
        self.up(outdated, start_delay=start_delay, stock=stock)
        try:
            yield self
        finally:
            self.down()

    def command(self, *words: object) -> list[str]:
        """`words` as a command that runs in the lab's namespaces, where kubectl reaches the cluster."""
        return [str(word) for word in (SCRIPTS / "enter", self.state, *words)]

    def kubectl(self, *arguments: str) -> str:
        options = (f"--kubeconfig={self.state}/kubeconfig", f"--cache-dir={self.state}/cache", "--request-timeout=10s")
        return run(*self.command(KUBERNETES / "kubectl", *options, *arguments))

    def power_on(self, node: str) -> None:
        run(*self.command(SCRIPTS / "power", "on", self.state, node))

    def power_off(self, node: str) -> None:
        """Disconnect and kill the node with no shutdown, as a power failure would."""
        run(*self.command(SCRIPTS / "power", "off", self.state, node))

    def _write_access(self) -> None:
        for key in ("host_key", "user_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.state / key)
        (self.state / "known_hosts").write_text("* " + (self.state / "host_key.pub").read_text())
        connect = shlex.join(self.command(IMAGE / "usr/bin/busybox", "nc"))
        (self.state / "ssh_config").write_text(
            "".join(f"Host {node.host}\n  HostName {node.address}\n" for node in self.topology.nodes)
            + SSH_CONFIG.format(state=self.state, connect=connect)
        )
        variables = {
            # Ansible's own socket names would be the same for every lab.
            "ansible_ssh_common_args": f"-F {self.state}/ssh_config -o ControlPath={self.state}/ssh-%n",
            "ansible_user": self.topology.user,
            "ansible_become": self.topology.user != "root",
            "ansible_python_interpreter": "/usr/bin/python3",
        }
        hosts = {node.host: None for node in self.topology.nodes}
        self.inventory.write_text(json.dumps({"rke2_cluster": {"hosts": hosts, "vars": variables}}))

    def _write_disks(self, disks: Disks) -> None:
        for node in self.topology.nodes:
            disks.write(node, self.state / "seeds" / node.host)
        (self.state / "kubeconfig").write_text(disks.admin_kubeconfig())

    def _make_cgroups(self) -> None:
        paths = {hierarchy: parent / self.state.name for hierarchy, parent in cgroups.parents().items()}
        (self.state / "cgroups").write_text("".join(f"{hierarchy} {path}\n" for hierarchy, path in paths.items()))
        for path in paths.values():
            try:
                cgroups.make(path, processes=BUSY_PROCESSES_PER_NODE * len(self.topology.nodes))
            except OSError as error:
                raise LabError(f"the cgroup {path} cannot be set up: {error}") from None

    def _remove_cgroups(self) -> None:
        listed = self.state / "cgroups"
        for line in listed.read_text().splitlines() if listed.exists() else ():
            try:
                cgroups.remove(Path(line.split(" ", 1)[1]))
            except OSError as error:
                raise LabError(f"a cgroup cannot be removed: {error}") from None

    def _start_init(self) -> None:
        namespaces = ("unshare", "--net", "--mount", "--pid", "--fork", "--propagation", "private")
        with (self.state / "init.log").open("w") as log:
            subprocess.run(
                ["setsid", "--fork", *namespaces, SCRIPTS / "init", self.state, IMAGE, KUBERNETES, PREVIOUS_KUBERNETES],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                check=True,
            )

        def ready() -> None:
            if not (self.state / "init.ready").exists():
                raise LabError(f"the lab's init did not start: {(self.state / 'init.log').read_text()}")

        _retry(ready, 30)

    def _kill_init(self) -> None:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError), contextlib.ExitStack() as cleanup:
            pid, started = (self.state / "init.pid").read_text().split()
            init = os.pidfd_open(int(pid))
            cleanup.callback(os.close, init)
            # Compare the start time, in case another process has reused the PID.
            if Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[19] == started:
                signal.pidfd_send_signal(init, signal.SIGKILL)
                if not select.select([init], [], [], 60)[0]:
                    raise LabError(f"the lab's init, process {pid}, does not exit")

    def _label_servers(self) -> None:
        """Give the servers their labels, once every node and static pod is Ready."""
        listed = json.loads(self.kubectl("get", "nodes,pods", "--namespace=kube-system", "--output=json"))["items"]
        ready = {
            item["metadata"]["name"]
            for item in listed
            for condition in item["status"].get("conditions", [])
            if (condition["type"], condition["status"]) == ("Ready", "True")
        }
        nodes = self.topology.nodes
        pods = {f"{pod}-{node.name}" for node in nodes for pod in self.topology.static_pods(node)}
        if late := ({node.name for node in nodes} | pods) - ready:
            raise LabError(f"not Ready: {', '.join(sorted(late))}")
        for role, members in (("etcd", self.topology.etcd_members), ("control-plane", self.topology.api_servers)):
            self.kubectl("label", "node", *(node.name for node in members), f"node-role.kubernetes.io/{role}=true")

    def _install_stock(self) -> None:
        def kubectl(*arguments: str) -> None:
            _retry(lambda: self.kubectl("--namespace=kube-system", *arguments), START_TIMEOUT)

        distribution = self.topology.distribution
        kubectl("apply", f"--filename={STOCK / distribution.name}.yaml")
        if distribution == RKE2 and len(self.topology.nodes) == 1:
            # As CoreDNS's autoscaler would.
            kubectl("scale", "deployment/rke2-coredns-rke2-coredns", "--replicas=1")
        kubectl("rollout", "status", "daemonsets,deployments", "--timeout=10s")
        kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=10s")


def _retry(attempt: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            attempt()
            return
        except LabError as error:
            if time.monotonic() > deadline:
                raise LabError(f"after {seconds} s, {error}") from None
        time.sleep(0.5)
