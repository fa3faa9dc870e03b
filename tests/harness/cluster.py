"""One use of a control plane: its nodes, proxies and monitor, and the table of calls that drive them."""

import asyncio
import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness import VERSION, HarnessError, Json, members
from harness.audit import Audit
from harness.certificates import Certificates
from harness.controlplane import PROXIED_NAME, SERVER_ADDRESSES, USERS, ControlPlane, write_json
from harness.crowd import Crowd
from harness.faults import FaultProxy, Rule
from harness.history import history
from harness.host import Host, NodeSpec
from harness.injector import Injector
from harness.kube import Informer, has_labels
from harness.monitor import Monitor
from harness.objects import Objects
from harness.prometheus import Prometheus
from harness.runtime import Port, Tasks
from harness.tunnel import Tunnel
from harness.webhook import Denial, Webhook
from harness.workloads import Workloads


@dataclasses.dataclass(frozen=True)
class Spec:
    servers: int = 0
    agents: int = 0
    nodes: Sequence[Json] = ()
    controllers: bool = True
    kubelets: bool = True
    node_grace: float = 50
    lease_period: float = 10
    proxy_tls: bool = True
    clock_skews: Sequence[float] = ()
    version: str = VERSION
    control_plane_pods: bool = False

    def node_specs(self) -> list[NodeSpec]:
        return [
            *(NodeSpec(f"server-{number + 1}", roles=("control-plane", "etcd")) for number in range(self.servers)),
            *(NodeSpec(f"agent-{number + 1}") for number in range(self.agents)),
            *(NodeSpec(**node) for node in self.nodes),
        ]


class Cluster:
    def __init__(self, plane: ControlPlane, spec: Spec, control: Path) -> None:
        self.tasks = Tasks()
        self._plane = plane
        self._spec = spec
        self._control = control
        self._folder = plane.folder / "cluster"
        self._objects = Objects(plane.api)
        self._pods = Informer(plane.api, "/api/v1/pods")
        self._proxy_port = Port()
        self._k3s_port = Port()
        self._proxy = FaultProxy(plane, "127.0.0.1", [self._proxy_port.number], spec.proxy_tls)
        self._rules: list[tuple[dict[str, str], Json]] = []
        self._hosts = {node.name: self._host(node, index) for index, node in enumerate(spec.node_specs())}
        for host, seconds in zip(self._hosts.values(), spec.clock_skews, strict=False):
            host.kubelet.clock_skew = seconds
        self._certificates = Certificates(plane, self._folder / "scratch")
        self._first_revision = 0
        self.calls = self._calls()

    async def start(self) -> None:
        self._first_revision = await self._plane.etcd.revision()
        (self._folder / "scratch").mkdir(parents=True)
        for user in USERS:
            self._plane.kubeconfig(self._folder / f"{user}.kubeconfig", user)
        self._plane.kubeconfig(self._folder / "proxy.kubeconfig", "admin", self._proxy_url())
        write_json(self._folder / "inventory.json", self._inventory())
        if self._spec.controllers:
            self._plane.start_controllers(self._spec.node_grace)
        await self._proxy.listen()
        version, control_plane_pods = self._spec.version, self._spec.control_plane_pods
        await asyncio.gather(*(host.start(version, control_plane_pods) for host in self._hosts.values()))
        etcd_members = [host for host in self._hosts.values() if host.etcd_port]
        for host in self._hosts.values():
            if host.etcd_port:
                await self.tasks.serve(members.pages(host, etcd_members), host.etcd_port.number)
            if not host.spec.is_agentless:
                self.tasks.start(host.kubelet.keep_lease(min(self._spec.lease_period, self._spec.node_grace / 4)))
                # Other tests write that status by hand.
                if self._plane.is_lean:
                    self.tasks.start(host.kubelet.keep_status(self._spec.node_grace / 4))
        if self._spec.kubelets:
            self._pods.listeners.append(self._pod_changed)
            self.tasks.start(self._pods.run())

    async def close(self) -> None:
        await self.tasks.cancel()
        await self._certificates.restore()
        for proxy in filter(None, [self._proxy, *(host.endpoint for host in self._hosts.values())]):
            await proxy.close()
        shutil.rmtree(self._folder)

    def info(self) -> Json:
        return {
            "version": VERSION,
            "url": self._plane.url,
            "proxy_url": self._proxy_url(),
            "proxied_url": f"https://{PROXIED_NAME}:{self._plane.port.number}",
            "ca_cert": str(self._plane.authority.path),
            "tokens": self._plane.tokens,
            "kubeconfig": str(self._folder / "admin.kubeconfig"),
            "limited_kubeconfig": str(self._folder / "limited.kubeconfig"),
            "proxy_kubeconfig": str(self._folder / "proxy.kubeconfig"),
            "inventory": str(self._folder / "inventory.json"),
            "scratch": str(self._folder / "scratch"),
            "hosts": {name: host.info() for name, host in self._hosts.items()},
        }

    def _calls(self) -> dict[str, Callable[..., Any]]:
        plane, objects, proxy = self._plane, self._objects, self._proxy
        audit = Audit(plane.audit_log)
        monitor = Monitor(plane.api, self._pods, self.tasks)
        tunnel = Tunnel(plane.port.number, plane.serving_context, self.tasks)
        webhook = Webhook(plane, objects, self.tasks)
        injector = Injector(plane, objects, self.tasks, self._folder)
        crowd = Crowd(plane, objects, self.tasks)
        workloads = Workloads(plane.api, objects)
        real_members = members.RealMembers(self._folder, self.tasks)
        host = self._named
        return {
            "info": self.info,
            "request": plane.api.request,
            "apply": objects.apply,
            "get": objects.get,
            "list": objects.find,
            "patch": objects.patch,
            "delete": objects.delete,
            "write_status": self._write_status,
            "workload": workloads.create,
            "grant": workloads.grant,
            "crowd": crowd.add,
            "crowd.replace": crowd.replace,
            "crowd.restart": crowd.restart,
            "certificate": self._certificates.issue,
            "apiserver.present": self._certificates.present,
            "pods.behave": self._behave,
            "node.on_restart": lambda node, **how: host(node).on_restart(**how),
            "node.install": lambda node, **what: host(node).install(**what),
            "node.change_config": lambda node, **how: host(node).disk.change_config(**how),
            "node.require_reboot": lambda node, **why: host(node).disk.require_reboot(**why),
            "node.age_certificate": lambda node: host(node).disk.age_certificate(),
            "node.on_snapshot": lambda node, outcome: host(node).on_snapshot(outcome),
            "node.restart": lambda node, reboot=False: host(node).restart(reboot=reboot),
            "node.stop_kubelet": lambda node: host(node).stop_kubelet(),
            "node.start_kubelet": lambda node: host(node).start_kubelet(),
            "node.heartbeat": lambda node, ready=True: host(node).kubelet.heartbeat(ready),
            "node.skew_clock": lambda node, seconds: setattr(host(node).kubelet, "clock_skew", seconds),
            "node.static_pod": lambda node, **pod: host(node).add_static_pod(**pod),
            "node.server": lambda node, state: host(node).set_server(state),
            "node.unit": lambda node, unit, properties: host(node).set_unit(unit, properties),
            "node.execute": lambda node, command, caller=None: host(node).execute(command, caller),
            "node.commands": lambda node: host(node).commands,
            "members.start": lambda node, count: real_members.start(host(node), count),
            "members.kill_last": real_members.kill_last,
            "members.remove_last": real_members.remove_last,
            "restarts": self._restarts,
            "snapshots": lambda: [each for host in self._hosts.values() for each in host.snapshots],
            "revision": plane.etcd.revision,
            "history": lambda: history(plane.etcd, self._first_revision),
            "apiserver.stop": plane.stop_apiserver,
            "apiserver.start": plane.start_apiserver,
            "apiserver.restart": plane.restart_apiserver,
            "controllers.stop": plane.stop_controllers,
            "proxy.fault": lambda **rule: proxy.add(Rule(**rule)),
            "proxy.break_watches": proxy.break_watches,
            "proxy.held": proxy.held,
            "proxy.let_go": proxy.let_go,
            "proxy.refuse": proxy.refuse,
            "proxy.heal": proxy.heal,
            "proxy.log": proxy.log,
            "proxy.forget": proxy.forget,
            "tunnel.start": tunnel.start,
            "tunnel.log": tunnel.log,
            "webhook.deny": lambda **denial: webhook.deny(Denial(**denial)),
            "webhook.allow": webhook.allow,
            "injector.start": injector.start,
            "injector.missed": lambda: injector.missed,
            **Prometheus(plane, objects, self.tasks, self._folder).calls(),
            "audit.requests": audit.requests,
            "audit.forget": audit.forget,
            "monitor.track": monitor.track,
            "monitor.report": monitor.report,
        }

    def _host(self, node: NodeSpec, index: int) -> Host:
        address = SERVER_ADDRESSES[index] if node.roles else f"127.0.{11 + index // 250}.{index % 250 + 1}"
        ports = [self._plane.port.number, self._proxy_port.number]
        if node.product == "k3s":
            # As after `https-listen-port`: a port that the cluster's kubeconfigs do not tell.
            ports = [self._k3s_port.number]
        return Host(node, address, ports, self._folder / f"host-{index + 1}", self._plane, self.tasks, self._control)

    def _named(self, node: str) -> Host:
        if node not in self._hosts:
            raise HarnessError(f"no node {node}: there are {list(self._hosts)}")
        return self._hosts[node]

    def _proxy_url(self) -> str:
        return f"{'https' if self._spec.proxy_tls else 'http'}://127.0.0.1:{self._proxy_port.number}"

    def _inventory(self) -> Json:
        groups: Json = {"masters": {"hosts": {}}, "workers": {"hosts": {}}}
        for name, host in self._hosts.items():
            groups["masters" if host.spec.roles else "workers"]["hosts"][host.spec.inventory_name or name] = {
                # Ansible runs every command through this shell, which puts the host's stand-ins on PATH.
                "ansible_shell_executable": host.info()["shell"],
                "ansible_remote_tmp": str(host.folder / ".ansible/tmp"),
                "ansible_async_dir": str(host.folder / ".ansible_async"),
                "rke2_data_path": host.info()["data_dir"],
            }
        common = {"ansible_connection": "local", "ansible_become": False}
        python = {"ansible_python_interpreter": "{{ ansible_playbook_python }}"}
        return {"rke2_cluster": {"children": groups, "vars": common | python}}

    def _pod_changed(self, pod: Json, gone: bool) -> None:
        if host := self._hosts.get(pod["spec"].get("nodeName")):
            overrides = {k: v for labels, sim in self._rules if has_labels(pod, labels) for k, v in sim.items()}
            host.kubelet.observe(pod, gone, overrides)

    async def _behave(self, labels: dict[str, str], sim: Json, existing: bool = False) -> None:
        await self._pods.catch_up()
        self._rules.append((labels, sim))
        for host in self._hosts.values():
            for simulated in host.kubelet.pods.values():
                if existing and has_labels(simulated.pod, labels):
                    simulated.behave(sim)

    async def _write_status(self, kind: str, name: str, status: Json) -> Json:
        if kind == "Pod":
            await self._objects.patch(kind, name, {"metadata": {"annotations": {"sim/run": "manual"}}})
        return await self._objects.write_status(kind, name, status)

    def _restarts(self) -> list[Json]:
        return sorted((each for host in self._hosts.values() for each in host.restarts), key=lambda each: each["at"])
