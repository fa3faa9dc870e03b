"""What the unit does between its start and its stop.

A word in /etc/lab/fault makes each start fail: no-kubelet, hang or crash. So does the setting
`crash-at-start` in a config file.
"""

import contextlib
import math
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from . import balancer, credentials
from .manifests import Manifests
from .settings import CONTAINERD_SOCKET, Settings
from .voters import Voters

FAULT = Path("/etc/lab/fault")
STOP_WITHIN = 30


class Service:
    def __init__(self, settings: Settings, version: str) -> None:
        self._settings = settings
        self._version = version
        self._release = settings.releases[version]
        self._agent = settings.folder("agent")
        self._fault = FAULT.read_text().strip() if FAULT.exists() else None
        self._systemd = os.environ.pop("NOTIFY_SOCKET")
        self._children: list[subprocess.Popen[bytes]] = []

    def run_until_stopped(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            self._start()
            self._wait_until(lambda: False)
        finally:
            self._stop()

    def _start(self) -> None:
        settings = self._settings
        if self._fault == "crash":
            sys.exit("fatal: the lab's fault makes this start crash")
        if any("crash-at-start" in path.read_text() for path in Path("/etc/rancher", settings.product).rglob("*.yaml")):
            sys.exit("fatal: flag provided but not defined: crash-at-start")
        if not settings.server:
            balancer.start(settings.api_addresses)
            self._wait_until(self._api_is_ready)
        credentials.refresh(settings)

        manifests = Manifests(self._agent / "pod-manifests", self._release["manifests"])
        outdated = [name for name in ("etcd", "kube-apiserver") if manifests.differs(name)]
        manifests.remove("kube-apiserver", "kube-proxy")
        manifests.write("etcd")
        time.sleep(settings.start_delay)
        self._start_containerd()
        self._start_kubelet_and_api_server(manifests, outdated)
        self._wait_until(self._api_is_ready)

        manifests.write("kube-controller-manager", "kube-scheduler")
        if settings.etcd:
            Voters(settings).start()
        self._notify_systemd()
        time.sleep(settings.start_delay)
        manifests.write("kube-proxy")

    def _stop(self) -> None:
        """RKE2's containers all stay. k3s has etcd and the API server in its own process, so those end."""
        # The kubelet goes first, or it would start them again. containerd goes last, to record their exits.
        for kubelet in self._children[1:]:
            kubelet.kill()
            kubelet.wait()
        if self._settings.product == "k3s":
            _stop_program("kube-apiserver")
            _stop_program("etcd")
        for containerd in self._children[:1]:
            containerd.terminate()
            containerd.wait()

    def _start_containerd(self) -> None:
        control = Path(CONTAINERD_SOCKET)
        control.unlink(missing_ok=True)
        config = self._agent / "containerd.toml"
        self._children.append(subprocess.Popen(["containerd", "--log-level=warn", "--config", config]))
        images = f"{self._agent}/images/all.tar"
        load = ["ctr", f"--address={control}", "--namespace=k8s.io", "images", "import", images]
        self._wait_until(lambda: control.exists() and subprocess.run(load).returncode == 0)

    def _start_kubelet_and_api_server(self, manifests: Manifests, outdated: list[str]) -> None:
        settings = self._settings
        # An API server without etcd hangs, and a kubelet that reaches it starts no static pod for two minutes.
        if outdated:
            _stop_program("kube-apiserver")
        if "etcd" in outdated:
            _stop_program("etcd")
        if settings.api_manifest_is_late:
            # The kubelet finds a container that has no manifest, and stops it.
            self._start_kubelet()
            self._wait_until(lambda: not _processes("kube-apiserver"), STOP_WITHIN)
            manifests.write("kube-apiserver")
        else:
            manifests.write("kube-apiserver")
            self._start_kubelet()
        if settings.etcd and not settings.control_plane:
            self._wait_until(_etcd_listens)
            balancer.start(settings.api_addresses)

    def _start_kubelet(self) -> None:
        if self._fault == "no-kubelet":
            return
        kubelet = [
            self._release["kubelet"],
            # The flag adds the distribution's revision. A kubelet refuses a number that is not its own.
            f"--version={self._version}",
            f"--config={self._agent}/kubelet.yaml",
            f"--kubeconfig={self._agent}/kubelet.kubeconfig",
            f"--hostname-override={self._settings.node}",
            f"--node-ip={self._settings.address}",
        ]
        with Path("/var/log/kubelet.log").open("a") as log:
            self._children.append(subprocess.Popen(kubelet, stderr=log))

    def _notify_systemd(self) -> None:
        if self._fault == "hang":
            print("the lab's fault makes this start hang")
            return
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notification:
            notification.sendto(b"READY=1", self._systemd)

    def _api_is_ready(self) -> bool:
        trust = ssl.create_default_context(cafile=self._agent / "server-ca.crt")
        try:
            with urllib.request.urlopen(f"https://{self._settings.api}/readyz", timeout=3, context=trust):
                return True
        except OSError:
            return False

    def _wait_until(self, condition: Callable[[], bool], at_most: float = math.inf) -> None:
        deadline = time.monotonic() + at_most
        while not condition() and time.monotonic() < deadline:
            for child in self._children:
                if child.poll() is not None:
                    sys.exit(f"{child.args!r} ended with status {child.returncode}")
            time.sleep(0.2)


def _etcd_listens() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 2381)) == 0


def _processes(name: str) -> list[int]:
    """Those of this node, which has a PID namespace of its own."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (process / "comm").read_text().strip() == name:
                found.append(int(process.name))
    return found


def _stop_program(name: str) -> None:
    for pid in _processes(name):
        with contextlib.suppress(ProcessLookupError):
            handle = os.pidfd_open(pid)
            signal.pidfd_send_signal(handle, signal.SIGTERM)
            select.select([handle], [], [], STOP_WITHIN)
