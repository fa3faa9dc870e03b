"""A simulated host: its units, its programs, its own API endpoint, and what a restart does to them all."""

import asyncio
import contextlib
import dataclasses
import json
import shlex
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import HarnessError, Json
from harness.controlplane import ControlPlane
from harness.disk import Disk
from harness.faults import FaultProxy, Rule
from harness.kube import UNREACHABLE, is_serving, key
from harness.kubelet import Kubelet
from harness.runtime import Port, Tasks, timestamp
from harness.systemd import Unit, installed_units

HEARTBEAT_AFTER_EVENT = 0.2
STALE_PODS_AFTER_REBOOT = 0.9


@dataclasses.dataclass(frozen=True)
class Restart:
    """How the next restarts go. README.md explains the fields."""

    kubelet: str = "ready"
    unit: str = "active"
    stop: float = 0
    down: float = 0.8
    reboot: bool = False
    last_heartbeat: bool = False
    lose_static_pods: bool = False
    flip_after: float | None = None
    control_plane_after: float = 0
    journal: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.kubelet not in ("ready", "not-ready", "event-only", "silent", "never"):
            raise HarnessError(f"no such kubelet behaviour: {self.kubelet}")
        if self.unit not in ("active", "hangs", "crash-loops", "fails"):
            raise HarnessError(f"no such unit behaviour: {self.unit}")


@dataclasses.dataclass(frozen=True)
class NodeSpec:
    name: str
    roles: Sequence[str] = ()
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    service: str | None = None
    inventory_name: str | None = None
    flags: Sequence[str] = ()
    manager: str | None = "systemd"

    @property
    def is_agentless(self) -> bool:
        return "--disable-agent" in self.flags

    @property
    def product(self) -> str:
        return "k3s" if (self.service or "").startswith("k3s") else "rke2"


class Host:
    def __init__(
        self,
        spec: NodeSpec,
        address: str,
        ports: Sequence[int],
        folder: Path,
        plane: ControlPlane,
        tasks: Tasks,
        control: Path,
    ) -> None:
        self.spec = spec
        self.address = address
        self.folder = folder
        self.kubelet = Kubelet(spec.name, plane.api, tasks)
        self.endpoint = FaultProxy(plane, address, ports) if "control-plane" in spec.roles else None
        self.etcd_port = Port() if "etcd" in spec.roles else None
        self.etcd_up = True
        self.restarts: list[Json] = []
        self.snapshots: list[Json] = []
        self.commands: list[list[str]] = []
        self._plane = plane
        self._tasks = tasks
        self._service = spec.service or ("rke2-server" if spec.roles else "rke2-agent")
        self._product = spec.product
        self._api_port = ports[0]
        self.disk = Disk(folder, spec.name, self._product, plane, control)
        self._units: dict[str, Unit] = {}
        self._snapshot_outcome = "saved"
        self._restart = Restart()
        self._installed = self._installed_control_plane = self.kubelet.version
        self._first_version = self.kubelet.version
        self._release: str | None = None
        self._runs_control_plane = False
        self._life: asyncio.Task[None] | None = None

    async def start(self, version: str, control_plane_pods: bool) -> None:
        self.kubelet.version = self._installed = self._installed_control_plane = self._first_version = version
        self._runs_control_plane = control_plane_pods and "control-plane" in self.spec.roles
        # The files come first, or they would count as changed since the unit started.
        self._write_files()
        self._units = installed_units(self._service)
        if self._service.startswith(self._product):
            self._units[self._service].runs(self.folder / "bin" / self._product, " ".join(self._arguments()))
        labels = {f"node-role.kubernetes.io/{role}": "true" for role in self.spec.roles}
        if self.spec.is_agentless:
            self._note_process_start()
        else:
            await self.kubelet.register(self.address, labels | self.spec.labels)
        await self._update_control_plane()
        await self.set_server("up")

    def info(self) -> Json:
        environment = {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "HOME": str(self.folder)}
        environment["NODEROLL_SYSROOT"] = str(self.folder / "root")
        if self.endpoint:
            environment["KUBECONFIG"] = str(self.folder / "data/server/cred/admin.kubeconfig")
        return {
            "address": self.address,
            "service": self._service,
            "data_dir": str(self.folder / "data"),
            "restart_command": [str(self.folder / "bin/restart-node")],
            "shell": str(self.folder / "shell"),
            "env": environment,
        }

    def on_restart(self, **changes: object) -> None:
        self._restart = Restart(**changes)  # type: ignore[arg-type]

    async def install(self, version: str, control_plane: str | None = None, running: bool = False) -> None:
        """What the kubelet and the control plane run after the next restart, or with `running` at once."""
        if control_plane and not self._runs_control_plane:
            raise HarnessError(f"{self.spec.name} has no control-plane pods: see control_plane_pods of reset")
        self._installed, self._installed_control_plane = version, control_plane or version
        if running:
            self.kubelet.version = version
            await self.kubelet.heartbeat()
            await self._update_control_plane()
        else:
            self.disk.install_product()

    def on_snapshot(self, outcome: str) -> None:
        if outcome not in ("saved", "fails", "silent"):
            raise HarnessError(f"no such outcome of a snapshot: {outcome}")
        self._snapshot_outcome = outcome

    async def set_server(self, state: str) -> None:
        """A server's own API endpoint and etcd member: up, dead, unready or stalled. Its Node stays Ready."""
        faults = {"unready": Rule("status", message="[-]etcd failed: reason withheld"), "stalled": Rule("stall")}
        if state not in ("up", "dead", *faults):
            raise HarnessError(f"no such state of a server: {state}")
        self.etcd_up = state == "up"
        if self.endpoint:
            await self.endpoint.heal()
            if state == "dead":
                self.endpoint.refuse()
            elif state in faults:
                self.endpoint.add(faults[state])

    async def add_static_pod(self, name: str, **pod: Any) -> str:
        self.disk.write_manifest(name)
        return await self.kubelet.add_static_pod(name, **pod)

    def set_unit(self, unit: str, properties: dict[str, str]) -> None:
        self._units.setdefault(unit, Unit(unit)).properties.update(properties)

    def stop_kubelet(self) -> None:
        if self._life:
            self._life.cancel()
        self.kubelet.up.clear()

    async def start_kubelet(self) -> None:
        """Brings the host back at once, without counting a restart."""
        self.stop_kubelet()
        self._units[self._service].enter("active")
        await self._come_back(Restart())

    async def restart(self, by: str = "test", caller: str | None = None, reboot: bool = False) -> None:
        revision = await self._plane.etcd.revision()
        record = {"node": self.spec.name, "at": time.time(), "revision": revision, "by": by, "caller": caller}
        how = dataclasses.replace(self._restart, reboot=reboot or self._restart.reboot)
        if self.disk.makes_the_start_crash():
            how = dataclasses.replace(how, unit="crash-loops")
        if self.disk.release() != self._release:
            self._release = self.disk.release()
            self._installed = self._installed_control_plane = self._release or self._first_version
        record |= {"reboot": how.reboot, "back": False, "back_revision": None, **await self._circumstances()}
        self.restarts.append(record)
        if self._life:
            self._life.cancel()
        self._units[self._service].enter("deactivating")
        self._life = self._tasks.start(self._go_through(how))

    async def execute(self, command: list[str], caller: str | None = None) -> str:
        """Returns what the program prints. An error becomes its standard error, and exit status 1."""
        self.commands.append(command)
        options = dict(word.partition("=")[::2] for word in command if word.startswith("--"))
        match [word for word in command if not word.startswith("--")]:
            case ["systemctl" | "journalctl", *_] if self.spec.manager != "systemd":
                raise HarnessError("System has not been booted with systemd as init system (PID 1). Can't operate.")
            case ["restart-node"]:
                await self.restart(by="restart-node", caller=caller, reboot="--reboot" in options)
            case ["install-rke2", version]:
                await self.install(version)
            case [self._product] if "--version" in options:
                return f"{self._product} version {self._installed} (abcdef)\ngo version go1.24.9\n"
            case [self._product, "etcd-snapshot", "save"]:
                return await self._save_snapshot(options.get("--name", "on-demand"))
            case ["systemctl", "show", *names]:
                wanted = list(filter(None, options.get("--property", "").split(",")))
                return "\n".join(self._unit(name).show(wanted) for name in names)
            case ["systemctl", "restart", name]:
                if self._unit(name).properties["LoadState"] != "loaded":
                    raise HarnessError(f"Failed to restart {name}.service: Unit {name}.service not found.")
                if self._unit(name).name != self._service:
                    raise HarnessError(f"{name} is not the unit that this host runs")
                await self.restart(by="systemctl", caller=caller)
                if "--no-block" not in options:
                    await self._unit(name).started()
            case ["systemctl", "daemon-reload"]:
                for unit in self._units.values():
                    unit.properties["NeedDaemonReload"] = "no"
            case ["systemctl", "reset-failed", name]:
                unit = self._unit(name)
                unit.properties |= {"Result": "success", "NRestarts": "0"}
                if unit.properties["ActiveState"] == "failed":
                    unit.enter("inactive")
            case ["journalctl"]:
                lines = self._unit(options["--unit"]).journal[-int(options["--lines"]) :]
                return "\n".join(lines or ["-- No entries --"]) + "\n"
            case _:
                raise HarnessError(f"a simulated host cannot run {shlex.join(command)}")
        return ""

    def _unit(self, name: str) -> Unit:
        name = name.removesuffix(".service")
        return self._units.get(name) or Unit(name)

    async def _circumstances(self) -> Json:
        """Whether the node is cordoned, and what serves on it. Both are null when the API server is down."""
        request, name = self._plane.api.request, self.spec.name
        with contextlib.suppress(*UNREACHABLE):
            node = await request("GET", f"/api/v1/nodes/{name}")
            pods = await request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")
            if node["code"] == pods["code"] == 200:
                serving = [key(pod) for pod in pods["body"]["items"] if is_serving(pod)]
                return {"cordoned": node["body"]["spec"].get("unschedulable", False), "pods": serving}
        return {"cordoned": None, "pods": None}

    async def _go_through(self, restart: Restart) -> None:
        unit = self._units[self._service]
        if restart.last_heartbeat:
            await self.kubelet.heartbeat()
        await asyncio.sleep(restart.stop)
        self.kubelet.up.clear()
        await self.set_server("dead")
        self.disk.restarted(restart.reboot)
        unit.launch()
        if self.spec.is_agentless:
            self._note_process_start()
        for line in restart.journal:
            unit.log(line, source=f"{unit.name}[4242]")
        await asyncio.sleep(restart.down)
        while restart.unit in ("crash-loops", "fails"):
            unit.log(f"{unit.name}.service: Main process exited, code=exited, status=1/FAILURE")
            if restart.unit == "fails":
                return unit.enter("failed", Result="exit-code")
            unit.enter("activating", SubState="auto-restart", Result="exit-code")
            await asyncio.sleep(0.5)
            unit.launch(restarts=int(unit.properties["NRestarts"]) + 1)
            await asyncio.sleep(0.5)
        if restart.unit == "active":
            unit.enter("active")
            unit.log(f"Started {unit.name}.service.")
            await self._come_back(restart)
        return None

    async def _come_back(self, restart: Restart) -> None:
        kubelet = self.kubelet
        await self.set_server("unready" if self.spec.is_agentless and restart.kubelet != "ready" else "up")
        if restart.kubelet == "never" or self.spec.is_agentless:
            return
        kubelet.version = self._installed
        if restart.lose_static_pods:
            self._runs_control_plane = False
            await kubelet.lose_static_pods()
        await kubelet.announce()
        await kubelet.renew_lease()
        if restart.kubelet == "event-only":
            return
        if restart.kubelet == "silent":
            kubelet.up.set()
            return
        await asyncio.sleep(HEARTBEAT_AFTER_EVENT)
        if restart.reboot:
            kubelet.boot_id = str(uuid.uuid4())
        if self.restarts:
            back = restart.kubelet == "ready"
            revision = await self._plane.etcd.revision() if back else None
            self.restarts[-1] |= {"back": back, "back_revision": revision}
        # A pod that comes after the kubelet is back has seen nothing of the restart.
        old_pods = set(kubelet.pods)
        await kubelet.heartbeat(ready=restart.kubelet == "ready")
        kubelet.up.set()
        if self._runs_control_plane:
            self._tasks.start(self._update_control_plane(restart.control_plane_after))
        if restart.reboot:
            await asyncio.sleep(STALE_PODS_AFTER_REBOOT)
        for pod in (pod for uid, pod in kubelet.pods.items() if uid in old_pods):
            if restart.reboot:
                pod.reboot()
            else:
                self._tasks.start(pod.flip(restart.flip_after))

    async def _update_control_plane(self, after: float = 0) -> None:
        await asyncio.sleep(after)
        if self._runs_control_plane:
            await self.kubelet.run_control_plane(self._installed_control_plane)

    def _note_process_start(self) -> None:
        """All endpoints share one real API server, so each tells its own age and version."""
        if self.endpoint:
            metrics = f"process_start_time_seconds {time.time():.11e}\n"
            self.endpoint.own_pages = {"/metrics": metrics, "/version": json.dumps({"gitVersion": self._installed})}

    def _arguments(self) -> list[str]:
        if not self.spec.roles:
            return ["agent", *self.spec.flags]
        implied = [] if self.endpoint else ["--disable-apiserver"]
        implied += [f"--https-listen-port={self._api_port}"] if self._product == "k3s" else []
        return ["server", *implied, *self.spec.flags]

    def _write_files(self) -> None:
        self.disk.write_node(self.info()["env"])
        if self.endpoint:
            self.disk.write_api_server(f"https://{self.address}:{self._api_port}")
        if self.etcd_port:
            self.disk.write_etcd_member(self.etcd_port.number)
        if self.spec.is_agentless:
            self.disk.write_agentless(self.address)
        if self.spec.manager == "openrc":
            self.disk.write_openrc_service(self._service, self._arguments())

    async def _save_snapshot(self, name: str) -> str:
        def logged(level: str, message: str) -> str:
            return f'time="{timestamp()}" level={level} msg="{message}"'

        unit = self._units[self._service]
        if not self.etcd_port:
            raise HarnessError(logged("fatal", "Error: see server log for details: etcd datastore disabled"))
        if self._snapshot_outcome == "fails" or not self.etcd_up:
            cause = "no space left on device" if self.etcd_up else "etcd is not running"
            unit.log(logged("error", f"etcd-snapshot error ID 12345: {cause}"), source=f"{self._product}[4242]")
            error = "Error: see server log for details: Internal error occurred: etcd-snapshot error ID 12345"
            raise HarnessError(logged("fatal", error))
        if self._snapshot_outcome == "silent":
            return ""
        name = f"{name}-{self.spec.name}-{int(time.time())}"
        self.disk.save_snapshot(name)
        self.snapshots.append({"node": self.spec.name, "name": name, "revision": await self._plane.etcd.revision()})
        return logged("info", f"Snapshot {name} saved.") + "\n"
