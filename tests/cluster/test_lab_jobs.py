"""The ready-made playbooks. They install software, so they run only in the lab."""

import base64
import json

import pytest

from harness import manual
from lab import releases
from lab.lifecycle import Lab
from lab.topology import K3S, RKE2

from .cluster import Cluster
from .conftest import REPLICAS
from .monitored import monitored
from .playbook import ROLL

pytestmark = pytest.mark.usefixtures("lab_only")

MIRRORS = {"upgrade_mirror": "http://127.0.0.1:8099", "upgrade_rpm_mirror": "http://127.0.0.1:8099"}
ROLLED_BACK = "FAILED at restart (code 13), rolled back"


@pytest.fixture
def job(roll):
    """Starts a playbook. `given` has its own variables."""

    def start(cluster, name, given=None, **more):
        return roll(cluster, "-e", json.dumps(given or {}), playbook=ROLL.with_name(f"{name}.yml"), **more)

    return start


def rpm_version(host, package):
    return host.run("rpm", "--query", "--queryformat=%{VERSION}", package)


def running_versions(cluster, api_servers=3):
    """What each kubelet's and control-plane process's own binary says, and what the Nodes say."""
    script = 'for pid in $(grep -lxE "$0" /proc/[0-9]*/comm); do "${pid%/comm}/exe" --version; done'
    # The kernel keeps 15 characters of a name.
    names = "kubelet|kube-apiserver|kube-controller|kube-scheduler"
    processes = [
        line.split()[-1] for host in cluster.hosts for line in host.run("sh", "-c", script, names).splitlines()
    ]
    assert len(processes) == len(cluster.hosts) + 3 * api_servers
    return set(processes), {node["status"]["nodeInfo"]["kubeletVersion"] for node in cluster.get("nodes")}


@pytest.mark.upgrades
def test_upgrade_takes_each_host_the_way_it_was_installed_and_a_broken_one_back(cluster, job, tmp_path):
    old, new = releases.previous(RKE2).version, releases.current(RKE2).version
    assert running_versions(cluster) == ({old.split("+")[0]}, {old}), "start the lab with --outdated"
    *by_tarball, by_rpm = cluster.servers + cluster.agents
    for host in by_tarball:
        host.run("offer-release", "tarball", new)
    by_rpm.run("offer-release", "rpm", old)
    by_rpm.run("sh", "-c", "rpm --install /srv/mirror/rke2/stable/*/centos/9/x86_64/*.rpm")
    by_rpm.run("offer-release", "rpm", new, "crashing")
    manual.write_files(tmp_path)
    given, verify = {"upgrade_version": new, **MIRRORS}, str(tmp_path / "verify.yml")
    restarted = cluster.count_restarts(by_tarball)

    with monitored(cluster) as observed:
        run = job(cluster, "upgrade", given, verify_tasks=verify)
        run.fails_with(13)

    assert run.column("OUTCOME")[cluster.node_names[by_rpm]] == ROLLED_BACK
    assert rpm_version(by_rpm, "rke2-agent") == old[1:].replace("+", "~")
    assert restarted() == by_tarball
    assert [host.run("cat", "/usr/local/bin/rke2-killall.sh") for host in by_tarball] == [f"# {new}"] * 4
    assert max(map(len, observed.api_servers_down())) <= 1
    assert min(look["ready"] for look in observed.of("web")) >= REPLICAS - 1
    verified = [task["host"] for task in run.tasks if task["result"].get("url", "").endswith("/healthz")]
    assert verified == [host.name for host in by_tarball]
    assert (cluster.cordoned(), cluster.stored()["claims"]) == ([], {})

    by_rpm.run("offer-release", "rpm", new)
    for package in by_rpm.run("find", "/srv/mirror/rke2", "-name", "*.rpm").split():
        (tmp_path / package.rpartition("/")[2]).write_bytes(base64.b64decode(by_rpm.run("base64", package)))
    restarted_again = cluster.count_restarts()
    from_folder = {"upgrade_version": new, "upgrade_folder": str(tmp_path)}
    rerun = job(cluster, "upgrade", from_folder, verify_tasks=verify).succeeds()

    assert running_versions(cluster) == ({new.split("+")[0]}, {new})
    assert restarted_again() == [by_rpm], "the package's own script must not restart the service"
    pattern = ("find", RKE2.data_dir / "server/db", "-path", "*/snapshots/*")
    ((server, snapshot),) = [(host, path) for host in cluster.servers for path in host.run(*pattern).split()]
    assert snapshot.rpartition("/")[2] in run.output
    assert snapshot.rpartition("/")[2] in rerun.output
    status = server.run(f"{releases.PROGRAMS}/etcdctl", "snapshot", "status", snapshot, "--write-out=json")
    assert json.loads(status)["totalKey"] > 0
    assert int(server.run("stat", "--format=%Y", snapshot)) <= max(cluster.servers[0].starts()) / 1e6
    cluster.assert_healthy()


def test_a_config_that_stops_the_service_is_rolled_back(cluster, job, tmp_path):
    (tmp_path / "config.j2").write_text("crash-at-start: true\n")
    first, *others = cluster.servers + cluster.agents
    others_restarted = cluster.count_restarts(others)

    run = job(cluster, "configure", {"configure_template": str(tmp_path / "config.j2")})

    assert "has crashed 3 times" in run.fails_with(13)["msg"]
    assert run.column("OUTCOME")[cluster.node_names[first]] == ROLLED_BACK
    assert (first.run("cat", RKE2.config_dir / "config.yaml"), others_restarted()) == ("", [])
    cluster.assert_healthy()


def test_patch_with_apt_reboots_only_where_that_is_asked_for_and_passes_over_the_rest(cluster, job):
    server, (spared, agent) = cluster.servers[-1], cluster.agents
    hosts, asking = [server, spared, agent], [server, agent]
    for host in hosts:
        host.run("offer-patch", *(["reboot"] if host in asking else []))
    spared.run("offer-patch", "", "rke2-tools")
    spared.run("offer-patch", "", "addon", "rke2-tools")
    spared.run("apt-mark", "auto", "lab-patch")
    boots = {host: host.boot_id() for host in cluster.hosts}
    restarted = cluster.count_restarts()

    job(cluster, "patch").succeeds()
    job(cluster, "patch").succeeds()

    assert [host.run("dpkg-query", "--show", "lab-patch").split()[1] for host in hosts] == ["2", "2", "2"]
    assert [spared.run("dpkg-query", "--show", name).split()[1] for name in ("rke2-tools", "addon")] == ["1", "1"]
    assert spared.run("apt-mark", "showauto", "lab-patch") == "lab-patch", "autoremove would keep it for ever"
    assert {host for host in cluster.hosts if host.boot_id() != boots[host]} == set(asking)
    assert restarted() == hosts
    assert all(cluster.node(host)["status"]["nodeInfo"]["bootID"] == host.boot_id() for host in asking)
    cluster.assert_healthy()


@pytest.mark.parametrize("manager", ["dnf", "zypper"])
def test_patch_by_rpm_leaves_the_packages_of_rke2_alone(cluster, job, manager):
    host = cluster.agents[0]
    host.run("offer-rpm-patch")
    restarted = cluster.count_restarts()

    for _ in range(2):
        job(cluster, "patch", {"ansible_package_use": manager}, limit=[host]).succeeds()

    assert (rpm_version(host, "lab-patch"), rpm_version(host, "rke2-selinux"), restarted()) == ("2", "1", [host])


def test_k3s_gets_only_a_new_program_and_its_only_api_server_comes_back_from_a_bad_config(job, tmp_path):
    new = releases.current(K3S).version
    with Lab("split").running(outdated=True) as lab:
        cluster = Cluster(lab.inventory)
        for host in cluster.hosts:
            host.run("offer-release", "k3s", new)
        units = [host.run("systemctl", "cat", host.unit) for host in cluster.hosts]

        job(cluster, "upgrade", {"upgrade_version": new, **MIRRORS}).succeeds()

        assert running_versions(cluster, api_servers=1) == ({new.split("+")[0]}, {new})
        assert [host.run("systemctl", "cat", host.unit) for host in cluster.hosts] == units

        (tmp_path / "config.j2").write_text("crash-at-start: true\n")
        given = {"configure_template": str(tmp_path / "config.j2"), "configure_drop_in": "50-bad"}
        run = job(cluster, "configure", given, limit=[cluster.api])

        run.fails_with(13)
        assert run.column("OUTCOME") == {cluster.node_names[cluster.api]: ROLLED_BACK}
        cluster.assert_healthy()
