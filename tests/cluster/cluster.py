"""A cluster, as seen over ssh from its inventory. It never calls the module, so it checks it independently."""

import contextlib
import json
import shlex
import time
from pathlib import Path

import testinfra
import yaml

from harness.ledger import ledger_in
from lab.host import run
from lab.topology import K3S, RKE2

WORKLOAD = Path(__file__).with_name("workload.yaml")
NAMESPACE = "noderoll-check"
UNIT_STARTING = "MESSAGE_ID=7d4958e842da4a758f6c1cdc7b36dcc5"


def eventually(check, seconds=300):
    """Repeat `check` until none of its assertions fails."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def condition(item, kind):
    return next((each for each in item["status"].get("conditions", []) if each["type"] == kind), {})


def is_ready(item):
    return condition(item, "Ready").get("status") == "True"


def belongs_to_node(pod):
    """Whether it is a static pod or a DaemonSet's."""
    return any(owner["kind"] in ("Node", "DaemonSet") for owner in pod["metadata"].get("ownerReferences", []))


class Host:
    def __init__(self, name, inventory):
        self.name = name
        self._connection = testinfra.get_host(f"ansible://{name}", ansible_inventory=str(inventory))
        units = {unit: kind for kind in (RKE2, K3S) for unit in (kind.server_unit, kind.agent_unit)}
        listed = self.run("systemctl", "list-units", "--plain", "--no-legend", "--state=active", "--type=service")
        (self.unit,) = units.keys() & {line.split()[0].removesuffix(".service") for line in listed.splitlines()}
        self.distribution = units[self.unit]
        self.server = self.unit == self.distribution.server_unit

    def __repr__(self):
        return self.name

    def run(self, *words):
        return self._connection.check_output(shlex.join(["timeout", "300", *map(str, words)]))

    def kubectl(self, *arguments):
        return self.run(*self.kubectl_command, "--request-timeout=20s", *arguments)

    @property
    def kubectl_command(self):
        return [self.distribution.kubectl, f"--kubeconfig={self.distribution.kubeconfig}"]

    def boot_id(self):
        return self.run("cat", "/proc/sys/kernel/random/boot_id")

    def starts(self):
        """When systemd began to start the unit, each time that the journal knows of."""
        entries = self.run("journalctl", "--output=json", UNIT_STARTING, f"UNIT={self.unit}.service")
        return {int(json.loads(entry)["__REALTIME_TIMESTAMP"]) for entry in entries.splitlines()}


class Cluster:
    def __init__(self, inventory):
        self.inventory = inventory
        names = run("ansible", "--inventory", inventory, "--list-hosts", "rke2_cluster:k8s_cluster").split()[2:]
        self.hosts = [Host(name, inventory) for name in names]
        self.servers = [host for host in self.hosts if host.server]
        self.agents = [host for host in self.hosts if not host.server]
        assert self.servers, f"{inventory} has no server in the group rke2_cluster or k8s_cluster"

        self.api = next(host for host in self.servers if _has_api(host))
        by_boot = {node["status"]["nodeInfo"]["bootID"]: node["metadata"]["name"] for node in self.get("nodes")}
        self.node_names = {host: by_boot[host.boot_id()] for host in self.hosts}

    def get(self, *what):
        return json.loads(self.api.kubectl("get", *what, "--output=json"))["items"]

    def node(self, host):
        return self.get("nodes", f"--field-selector=metadata.name={self.node_names[host]}")[0]

    def cordoned(self):
        names = {node["metadata"]["name"] for node in self.get("nodes", "--field-selector=spec.unschedulable=true")}
        return [host for host in self.hosts if self.node_names[host] in names]

    def stored(self):
        """What the module keeps in the cluster."""
        found = self.get("configmaps", "--namespace=kube-system", "--field-selector=metadata.name=noderoll")
        return ledger_in(found[0]) if found else {}

    def pods(self, app):
        """The node of each of the workload's pods, by UID."""
        pods = self.get("pods", f"--namespace={NAMESPACE}", f"--selector=app={app}")
        return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}

    def drainable_pods(self):
        """The node of each running pod that `kubectl drain` would evict, by UID."""
        pods = self.get("pods", "--all-namespaces", "--field-selector=status.phase=Running")
        return {pod["metadata"]["uid"]: pod["spec"]["nodeName"] for pod in pods if not belongs_to_node(pod)}

    def assert_healthy(self, cordoned=()):
        """Every node and pod is Ready, and no roll has left a trace, apart from the records of roll ids."""
        items = self.get("nodes,pods,deployments", "--all-namespaces")
        for item in items:
            name, status = f"{item['kind']} {item['metadata']['name']}", item["status"]
            if item["kind"] == "Deployment":
                assert status.get("readyReplicas", 0) >= item["spec"]["replicas"], f"{name} lacks ready pods"
            else:
                assert is_ready(item) or status.get("phase") == "Succeeded", f"{name} is not Ready"
            assert condition(item, "EtcdIsVoter").get("status") != "False", f"{name} does not vote"
            assert "noderoll/cordon" not in item["metadata"].get("annotations", {}), f"{name} has a roll's mark"
        assert self.cordoned() == list(cordoned)
        stored = self.stored()
        assert not stored.get("claims")
        assert not stored.get("rolls")

    def count_restarts(self, hosts=None):
        """A function that lists the hosts whose unit has been started since now, once for each start, in order."""
        before = {host: host.starts() for host in hosts or self.hosts}

        def restarted():
            starts = [(moment, host) for host, known in before.items() for moment in host.starts() - known]
            return [host for _, host in sorted(starts, key=lambda start: start[0])]

        return restarted

    def apply(self, objects):
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.api.run("sh", "-c", 'printf %s "$0" | "$@" apply --filename=-', manifest, *self.api.kubectl_command)

    def wait_for_rollout(self, namespace, workload):
        self.api.run(*self.api.kubectl_command, "rollout", "status", f"--namespace={namespace}", workload)

    @contextlib.contextmanager
    def workload(self, replicas=None, probe_seconds=None):
        objects = list(yaml.safe_load_all(WORKLOAD.read_text()))
        for item in objects:
            if replicas and item["kind"] == "Deployment":
                item["spec"]["replicas"] = replicas
            if probe_seconds and item["kind"] in ("Deployment", "DaemonSet"):
                item["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["periodSeconds"] = probe_seconds
        self.apply(objects)
        try:
            for workload in ("deployment/web", "daemonset/agent"):
                self.wait_for_rollout(NAMESPACE, workload)
            yield
        finally:
            self.api.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def _has_api(host):
    try:
        return host.kubectl("get", "--raw=/readyz") == "ok"
    except AssertionError:
        return False
