"""The files of a simulated host: its programs, its data folder, and what stands for its /etc and /run."""

import re
import shlex
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.controlplane import ControlPlane
from harness.pki import subject

STAND_IN = Path(__file__).with_name("standin.py")
PROGRAMS = ("systemctl", "journalctl", "restart-node", "install-rke2")
BOOT_ID = "root/proc/sys/kernel/random/boot_id"
REBOOT_FLAGS = ("root/run/reboot-required", "root/run/reboot-required.pkgs")
# In the program or a config file, this makes each start crash.
CRASH = "crash-at-start"


def release_program(version: str, crashes: bool = False) -> str:
    return f"#!/bin/sh\n# release {version} {CRASH if crashes else ''}\necho 'rke2 version {version} (abcdef)'\n"


class Disk:
    def __init__(self, folder: Path, node: str, product: str, plane: ControlPlane, control: Path) -> None:
        self._folder = folder
        self._node = node
        self._product = product
        self._plane = plane
        self._control = control
        self._certificate_is_due = False

    def write_node(self, environment: Mapping[str, str]) -> None:
        for program in PROGRAMS:
            self._write_program(program)
        self.install_product()
        variables = shlex.join(f"{name}={value}" for name, value in environment.items())
        self._write("shell", f'#!/bin/sh\nexec env -u KUBECONFIG {variables} /bin/sh "$@"\n')
        self._write("root/etc/os-release", "ID=debian\n")
        self._write("root/run/.keep")
        self._write("data/agent/pod-manifests/.keep")
        self._write(f"root/etc/rancher/{self._product}/config.yaml")
        self._plane.kubeconfig(self._write("data/agent/kubelet.kubeconfig"), "admin")
        self._issue_certificate(days=365)

    def write_api_server(self, url: str) -> None:
        self._plane.kubeconfig(self._write("data/server/cred/admin.kubeconfig"), "admin", url)
        self.write_manifest("kube-apiserver")

    def write_etcd_member(self, port: int) -> None:
        self._write("data/server/db/etcd/config", f"listen-metrics-urls: http://127.0.0.1:{port}\n")
        self._write("data/server/db/etcd/member/snap/db")
        self.write_manifest("etcd")

    def write_manifest(self, pod: str) -> None:
        self._write(f"data/agent/pod-manifests/{pod}.yaml", f"metadata: {{namespace: kube-system, name: {pod}}}\n")

    def write_agentless(self, address: str) -> None:
        certificate = self._write("data/agent/serving-kubelet.crt")
        self._plane.authority.issue(certificate, subject(self._node), [self._node, "127.0.0.1", address], days=365)
        self._write(BOOT_ID, str(uuid.uuid4()))

    def write_openrc_service(self, name: str, arguments: Sequence[str]) -> None:
        line = f"{shlex.join(arguments)} >>/var/log/{name}.log 2>&1"
        program = self._folder / "bin" / self._product
        script = self._write(f"root/etc/init.d/{name}", f'command="{program}"\ncommand_args="{line}"\n')
        (self._write("root/run/openrc/started/.keep").parent / name).symlink_to(script)
        (self._write("root/etc/runlevels/default/.keep").parent / name).symlink_to(script)

    def install_product(self) -> None:
        # The real one logs to standard error, and prints only its version.
        self._write_program(self._product, first='[ "$1" = --version ] || exec >&2\n')

    def release(self) -> str | None:
        """The version of a program that a playbook has put in place, as `release_program` writes it."""
        program = self._folder / "bin" / self._product
        found = re.search(r"^# release (\S+)", program.read_text() if program.is_file() else "", re.MULTILINE)
        return found[1] if found else None

    def makes_the_start_crash(self) -> bool:
        settings = (self._folder / "root/etc/rancher" / self._product).glob("**/*.yaml")
        files = [self._folder / "bin" / self._product, *settings]
        return any(CRASH.encode() in path.read_bytes() for path in files if path.is_file())

    def change_config(self, text: str = "node-label: [changed=true]\n") -> None:
        self._write(f"root/etc/rancher/{self._product}/config.yaml", text)

    def require_reboot(self, packages: Sequence[str] = ("linux-image-amd64",)) -> None:
        self._write(REBOOT_FLAGS[0], "*** System restart required ***\n")
        self._write(REBOOT_FLAGS[1], "".join(f"{package}\n" for package in packages))

    def age_certificate(self) -> None:
        self._certificate_is_due = True
        self._issue_certificate(days=30)

    def save_snapshot(self, name: str) -> None:
        self._write(f"data/server/db/snapshots/{name}", "a snapshot of etcd")

    def restarted(self, rebooted: bool) -> None:
        if self._certificate_is_due:
            self._certificate_is_due = False
            self._issue_certificate(days=365)
        for flag in REBOOT_FLAGS if rebooted else ():
            (self._folder / flag).unlink(missing_ok=True)
        if rebooted:
            self._write(BOOT_ID, str(uuid.uuid4()))

    def _issue_certificate(self, days: int) -> None:
        identity = subject(f"system:node:{self._node}", ["system:nodes"])
        self._plane.authority.issue(self._write("data/agent/client-kubelet.crt"), identity, days=days)

    def _write_program(self, name: str, first: str = "") -> None:
        command = shlex.join([sys.executable, "-IS", str(STAND_IN), str(self._control), self._node, name])
        self._write(f"bin/{name}", f'#!/bin/sh\n{first}exec {command} "$@"\n')

    def _write(self, name: str, text: str = "") -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o700)
        return path
