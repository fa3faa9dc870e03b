"""The commands and files of the manual, taken from its pages, and a patch night as 0.2.0's manual had it."""

import pytest
from playing import COLLECTION

from harness import manual

PATCH = 'if [ -e ~/old-kernel ]; then touch "${NODEROLL_SYSROOT:?}/run/reboot-required"; fi'


@pytest.fixture
def site(site):
    def with_the_manual(**spec):
        built = site(**spec)
        manual.write_files(built.folder)
        built.environment["ANSIBLE_COLLECTIONS_PATH"] = str(manual.link_collection(built.folder, COLLECTION))
        return built

    return with_the_manual


def typed(site, mention, *flags):
    """Starts the manual's ansible-playbook command that has this text."""
    site.write("inventory", site.inventory)
    return site.start(*manual.command(mention), *flags)


def test_a_patch_night_of_ones_own_in_two_windows_leaves_another_id_alone(site):
    site = site(servers=1, agents=1)
    site.use_ssh()
    site.write(site.home("agent-1") / "old-kernel", "")
    patch = {"id": {"patch": "1"}, "method": "auto", "before_restart_tasks": site.tasks("patch.yml", {"shell": PATCH})}
    site.roll(id={"config": "a"}).succeeded()

    first_night = site.roll(finish_by="1s", **patch).succeeded()
    assert first_night.outcomes() == {"server-1": "restarted", "agent-1": "deferred"}
    site.roll(**patch).succeeded()
    site.roll(id={"config": "a"}).succeeded()

    patched = [(each["node"], each["reboot"]) for each in site.call("restarts")[2:]]
    assert patched == [("server-1", False), ("agent-1", True)]
    site.assert_nothing_left()


def test_only_the_playbook_patch_can_judge_updates(site):
    site = site(servers=1)
    site.roll(only_if=["updates"]).failed("noderoll.k8s.patch")
    site.assert_untouched()


def test_certificates_are_renewed_once_a_pause_is_lifted(site):
    site = site(servers=1, agents=1)
    site.call("node.age_certificate", node="agent-1")

    typed(site, "k8s.pause").succeeded()
    assert typed(site, "only_if=certificates").succeeded().outcomes() == {"server-1": "unneeded", "agent-1": "deferred"}
    assert "Checkout is slow, see the incident channel" in typed(site, "k8s.status").succeeded().output
    site.assert_untouched()

    typed(site, "k8s.resume").succeeded()
    typed(site, "only_if=certificates").succeeded()
    assert site.restarted() == ["agent-1"]


def test_an_alert_holds_the_roll(site):
    site = site(servers=1, agents=1)
    site.call("prometheus.start")
    site.call("prometheus.fire", alert="SlowDisk", labels={"severity": "warning"})
    site.call("prometheus.fire", alert="DiskFull", labels={"severity": "critical"})

    run = typed(site, "@alerts.yml", "--limit=agent-1")
    run.wait_for(lambda: "DiskFull" in run.output)
    site.assert_untouched()
    site.call("prometheus.resolve", alert="DiskFull", labels={"severity": "critical"})

    run.succeeded()
    assert site.restarted() == ["agent-1"]


def test_a_node_away_for_days(site):
    site = site(servers=1, agents=2, node_grace=8)
    site.call("workload", name="cni", kind="DaemonSet")
    site.workload_with_data("web", "agent-2")
    site.job("park").failed("-e node=NAME")
    typed(site, "k8s.park").failed("rke2_rolling_restart_delete_emptydir_data")
    site.assert_untouched()

    consent = ("-e", "rke2_rolling_restart_delete_emptydir_data=app=web")
    typed(site, "k8s.park", "--check", *consent).succeeded()
    site.assert_untouched()
    typed(site, "k8s.park", *consent).succeeded()
    assert site.call("list", kind="Pod", labels="app=web", fields="spec.nodeName=agent-2") == []
    site.call("node.stop_kubelet", node="agent-2")
    site.cut_off("agent-2")

    assert site.roll().succeeded().outcomes()["agent-2"] == "parked"
    assert site.restarted() == ["server-1", "agent-1"]

    typed(site, "k8s.unpark").succeeded()
    assert site.module(state="status")["parked"] == []
    site.assert_nothing_left()


def test_a_roll_that_has_stopped_is_abandoned(site):
    site = site(servers=1)
    site.roll(verify_tasks=site.tasks("no.yml", {"fail": {}})).failed()
    status = typed(site, "k8s.status").succeeded().output
    assert "Still out, for the next run to finish first: server-1" in status

    assert "Released server-1" in typed(site, "k8s.abandon").succeeded().output

    site.assert_nothing_left()
