"""Stock clusters of several shapes roll with default options, by a restart and by a reboot.

All but the one of five nodes get a lab of their own.
"""

import contextlib
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from lab.lifecycle import Lab

from .cluster import Cluster, belongs_to_node, condition, eventually
from .fragile import REASONS_TO_STAY, fragile_pods_survive
from .monitored import monitored
from .services import called_services

pytestmark = pytest.mark.usefixtures("lab_only")

NEVER_READY = Path(__file__).with_name("never_ready.yaml")
CONTROL_PLANE = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}


@contextlib.contextmanager
def lab_of(topology):
    with Lab(topology).running() as lab:
        cluster = Cluster(lab.inventory)
        with cluster.workload(replicas=2, probe_seconds=1):
            yield cluster


def system_pods(cluster, *filters):
    return cluster.get("pods", "--namespace=kube-system", *filters)


def node_containers(cluster):
    """The ID of each container of a static pod or a DaemonSet, by node and name."""
    return {
        (pod["spec"]["nodeName"], container["name"]): container.get("containerID")
        for pod in system_pods(cluster)
        if belongs_to_node(pod)
        for container in pod["status"].get("containerStatuses", [])
    }


def restart_all(cluster, roll, **variables):
    """Restarts every node's service. The table must count the pods that are still where they were."""
    before = cluster.drainable_pods()

    run = roll(cluster, **variables).succeeds()

    stayed = [node for _, node in before.items() & cluster.drainable_pods().items()]
    assert run.column("STAYED") == {node: str(stayed.count(node)) for node in cluster.node_names.values()}
    return run


def reboot_all(cluster, roll):
    """Rolls with no variable but the method. Every host must boot once, in order."""
    old_boots = {host: host.boot_id() for host in cluster.hosts}
    restarted = cluster.count_restarts()

    run = roll(cluster, method="reboot").succeeds()

    assert restarted() == cluster.servers + cluster.agents
    for host, old_boot in old_boots.items():
        assert cluster.node(host)["status"]["nodeInfo"]["bootID"] == host.boot_id() != old_boot
    # The add-ons' emptyDirs are scratch, so their loss needs no consent and is not reported.
    assert not any(call["result"].get("deleted_data") or call["result"].get("lost_work") for call in run.module_calls)
    assert cluster.cordoned() == []
    assert not cluster.stored().get("claims")


def restart_rke2(cluster, roll, **variables):
    """Restarts RKE2 everywhere. Gives the run, and the names of the containers that were replaced, by host."""
    before = node_containers(cluster)
    restarted = cluster.count_restarts()

    run = restart_all(cluster, roll, **variables)

    after = node_containers(cluster)
    assert after.keys() == before.keys()
    assert restarted() == cluster.servers + cluster.agents
    # kube-proxy comes back last, when the unit has long been active. No turn may end before that.
    ended = {call["host"]: call["ended"] for call in run.module_calls if "held" in call["result"]}
    proxies = {pod["spec"]["nodeName"]: pod for pod in system_pods(cluster, "--selector=component=kube-proxy")}
    for host, node in cluster.node_names.items():
        ready = condition(proxies[node], "Ready")
        assert ready["status"] == "True"
        assert datetime.fromisoformat(ready["lastTransitionTime"]).timestamp() <= ended[host.name]
    replaced = [key for key in before if after[key] != before[key]]
    return run, {host.name: {name for on, name in replaced if on == node} for host, node in cluster.node_names.items()}


def test_one_node_is_not_drained_and_what_was_never_ready_does_not_stop_it(roll):
    def phases():
        names = ("cilium-operator", "helm-operation")
        return sorted(
            pod["status"]["phase"] for pod in system_pods(cluster) if pod["metadata"]["name"].startswith(names)
        )

    def are_as_on_a_real_cluster():
        assert phases() == ["Failed", "Pending", "Running"]

    with lab_of("single") as cluster:
        cluster.apply(list(yaml.safe_load_all(NEVER_READY.read_text())))
        eventually(are_as_on_a_real_cluster)
        pods = cluster.pods("web")

        _, replaced = restart_rke2(cluster, roll)

        # The controllers exit if the API is away for long enough that they lose their Leases.
        assert replaced["s1"] - {"kube-controller-manager", "kube-scheduler"} == {"kube-apiserver", "kube-proxy"}
        assert cluster.pods("web") == pods
        are_as_on_a_real_cluster()
        assert cluster.cordoned() == []
        assert cluster.stored() == {}

        reboot_all(cluster, roll)

        are_as_on_a_real_cluster()


def test_two_nodes_roll_though_coredns_has_nowhere_to_go(roll):
    def dns():
        pods = system_pods(cluster, "--selector=k8s-app=kube-dns")
        return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}

    with lab_of("pair") as cluster:
        before = dns()

        run, replaced = restart_rke2(cluster, roll)

        assert replaced == {"s1": {"kube-proxy"}, "a1": {"kube-proxy"}}
        cluster.assert_healthy()
        assert dns() == before
        reasons = run.reasons_to_stay()
        assert reasons["Deployment kube-system/rke2-coredns-rke2-coredns"] == "NoPlace"
        assert reasons["Deployment kube-system/rke2-metrics-server"] == "OnlyReplica"
        assert cluster.stored() == {}
        pods = cluster.drainable_pods()

        reboot_all(cluster, roll)

        cluster.assert_healthy()
        assert not pods.keys() & cluster.drainable_pods().keys()
        assert not before.keys() & dns().keys()
        assert sorted(dns().values()) == ["node-a1", "node-s1"]
        assert cluster.stored() == {}


def test_five_nodes_keep_data_work_and_services_through_renewed_certificates_and_a_lagging_voter(cluster, roll):
    aged = cluster.servers[:2]
    for server in aged:
        server.run("rke2", "age-certificates")

    with fragile_pods_survive(cluster), called_services(cluster) as services, monitored(cluster) as observed:
        # Without a surge the only replica would stay, and be not Ready until its new kubelet has probed it.
        run, replaced = restart_rke2(cluster, roll, surge=True)
        cluster.assert_healthy()

    assert run.reasons_to_stay() == REASONS_TO_STAY
    assert {name: calls.failed() for name, calls in services.items()} == {"three": [], "single": []}
    assert all(calls.has_moved() for calls in services.values())
    for host in cluster.hosts:
        assert replaced[host.name] == {"kube-proxy"} | (CONTROL_PLANE if host in aged else set())
    assert [nodes for nodes in observed.of("not voting") if nodes] == [[cluster.node_names[host]] for host in aged]
    assert max(map(len, observed.api_servers_down())) == 1
    assert all(look["served"] for look in observed.of("web"))
    for server in aged:
        certificate = server.distribution.tls_dir / "client-admin.crt"
        server.run("openssl", "x509", "-in", certificate, "-checkend", 300 * 86400)


def test_five_nodes_reboot(cluster, roll):
    pods = cluster.drainable_pods()

    reboot_all(cluster, roll)

    cluster.assert_healthy()
    assert not pods.keys() & cluster.drainable_pods().keys()


def test_split_k3s_rolls_through_sudo(roll):
    add_ons = ("coredns", "local-path-provisioner", "metrics-server", "traefik")

    with lab_of("split") as cluster:
        pods = cluster.pods("web")
        restarted = cluster.count_restarts()

        run = restart_all(cluster, roll)

        assert [(host.name, host.unit) for host in restarted()] == [("e1", "k3s"), ("c1", "k3s"), ("a1", "k3s-agent")]
        assert not pods.keys() & cluster.pods("web").keys()
        assert run.reasons_to_stay() == {f"Deployment kube-system/{name}": "OnlyReplica" for name in add_ons}
        cluster.assert_healthy()
        assert cluster.stored() == {}
        pods = cluster.drainable_pods()

        reboot_all(cluster, roll)

        cluster.assert_healthy()
        assert not pods.keys() & cluster.drainable_pods().keys()
        assert cluster.stored() == {}
