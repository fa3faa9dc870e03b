"""The playbooks and commands of docs/jobs.md, taken from the page. Only what would touch this machine is replaced."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playing import DEADLINE

from harness import KUBERNETES_BIN, manual

OLD, NEW = "v1.33.4+rke2r1", "v1.34.3+rke2r1"
PATCH = 'if [ -e ~/old-kernel ]; then touch "${NODEROLL_SYSROOT:?}/run/reboot-required"; fi'


@pytest.fixture
def site(site):
    def with_the_page(**spec):
        built = site(**spec)
        manual.write_files(built.folder)
        built.environment["ANSIBLE_COLLECTIONS_PATH"] = str(manual.link_collection(built.folder))
        # The page's would patch this machine. The real nodes run that one.
        built.tasks("patch.yml", {"shell": PATCH})
        return built

    return with_the_page


@pytest.fixture
def health():
    """A page for verify.yml to ask. `asked` is called for each request."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked()
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def job(site, name, *flags, replacing=None, **settings):
    """`replacing` overrides variables of the playbook. It must have them, or its own values would be used here."""
    for variable in replacing or {}:
        assert f"    {variable}: " in (site.folder / name).read_text()
    return site.roll("-e", json.dumps(replacing or {}), *flags, playbook=site.folder / name, **settings)


def typed(site, mention):
    """Starts the page's ansible-playbook command that has this text."""
    site.write("inventory", site.inventory)
    return site.start(*manual.command(mention))


def test_upgrade(site, health):
    site = site(servers=1, agents=1, version=OLD, control_plane_pods=True)
    site.write("install.sh", '#!/bin/sh\nexec install-rke2 "$INSTALL_RKE2_VERSION"\n')
    verified = []
    health.asked = lambda: verified.append((site.call("monitor.report")["cordoned"], site.restarted()))
    replacing = {"health_url": f"http://127.0.0.1:{health.server_port}/healthz"}

    run = job(site, "upgrade.yml", replacing=replacing).succeeded()

    assert [node["status"]["nodeInfo"]["kubeletVersion"] for node in site.call("list", kind="Node")] == [NEW, NEW]
    assert verified == [(["server-1"], ["server-1"]), (["agent-1"], ["server-1", "agent-1"])]
    [snapshot] = site.call("snapshots")
    assert snapshot["name"] in run.output
    assert snapshot["revision"] <= site.call("restarts")[0]["revision"]
    site.assert_nothing_left()


def test_an_upgrade_to_a_patch_release_lets_pods_stay(site):
    site = site(servers=1, agents=1, version="v1.34.2+rke2r1")
    site.workload_with_data("prom", "agent-1")
    site.write("install.sh", '#!/bin/sh\nexec install-rke2 "$INSTALL_RKE2_VERSION"\n')

    run = job(site, "upgrade.yml", "--check", verify_tasks="").succeeded()

    assert run.table("ACTION")["agent-1"]["STAY"] == "1"
    assert "must be empty" not in run.output


def test_a_patch_night_in_two_windows_leaves_the_configurations_id_alone(site):
    site = site(servers=1, agents=1)
    site.use_ssh()
    site.write("config.yaml.j2", "node-name: {{ inventory_hostname }}\n")
    site.write(site.home("agent-1") / "old-kernel", "")
    for node in site.info["hosts"]:
        site.host(node)["own_config_dir"] = str(site.home(node) / "root/etc/rancher/rke2")

    def configure():
        return job(site, "config.yml", replacing={"config_dir": "{{ own_config_dir }}"}).succeeded()

    configure()
    assert (site.home("agent-1") / "root/etc/rancher/rke2/config.yaml").read_text() == "node-name: agent-1\n"
    assert site.restarted() == ["server-1", "agent-1"]

    first_night = job(site, "patch-night.yml", finish_by="1s").succeeded()
    assert first_night.outcomes() == {"server-1": "restarted", "agent-1": "deferred"}
    job(site, "patch-night.yml").succeeded()
    configure()

    patched = [(each["node"], each["reboot"]) for each in site.call("restarts")[2:]]
    assert patched == [("server-1", False), ("agent-1", True)]
    site.assert_nothing_left()


def test_certificates_are_renewed_once_a_pause_is_lifted(site):
    site = site(servers=1, agents=1)
    site.call("node.age_certificate", node="agent-1")

    typed(site, "k8s.pause").succeeded()
    assert job(site, "certificates.yml").succeeded().outcomes() == {"server-1": "unneeded", "agent-1": "deferred"}
    assert "Checkout is slow, see the incident channel" in typed(site, "k8s.status").succeeded().output
    site.assert_untouched()

    typed(site, "k8s.resume").succeeded()
    job(site, "certificates.yml").succeeded()
    assert site.restarted() == ["agent-1"]


def test_an_alert_holds_the_roll(site):
    site = site(servers=1, agents=1)
    site.call("prometheus.start")
    site.call("prometheus.fire", alert="SlowDisk", labels={"severity": "warning"})
    site.call("prometheus.fire", alert="DiskFull", labels={"severity": "critical"})

    run = job(site, "alerts.yml", "--limit=agent-1")
    run.wait_for(lambda: "DiskFull" in run.output)
    site.assert_untouched()
    site.call("prometheus.resolve", alert="DiskFull", labels={"severity": "critical"})

    run.succeeded()
    assert site.restarted() == ["agent-1"]


def test_a_node_away_for_days(site):
    site = site(servers=1, agents=2, node_grace=8)
    site.call("workload", name="web", node="agent-2")
    site.call("workload", name="cni", kind="DaemonSet")
    site.environment |= {"KUBECONFIG": site.info["kubeconfig"], "HOME": str(site.folder)}
    site.environment["PATH"] = f"{KUBERNETES_BIN}:{site.environment['PATH']}"

    typed(site, "park.yml").succeeded()
    assert site.call("list", kind="Pod", labels="app=web", fields="spec.nodeName=agent-2") == []
    site.call("node.stop_kubelet", node="agent-2")
    site.cut_off("agent-2")

    assert typed(site, "k8s.rke2_rolling_restart").succeeded().outcomes()["agent-2"] == "parked"
    assert site.restarted() == ["server-1", "agent-1"]

    for mention in ("noderoll/parked-", "uncordon"):
        subprocess.run(manual.command(mention), env=site.environment, check=True, timeout=DEADLINE)
    assert site.module(state="status")["parked"] == []
    site.assert_nothing_left()
