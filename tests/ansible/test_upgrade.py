"""Versions, verify_tasks, the etcd snapshot, only_if, the method auto and ids by name."""

import datetime

import pytest
from playing import ROLE

NEW = "v1.34.4+rke2r1"


def test_an_upgrade_takes_one_snapshot_stops_at_a_wrong_version_and_verifies_without_a_second_restart(site):
    site = site(servers=2, agents=1, control_plane_pods=True, version="v1.34.3")
    site.call("node.install", node="server-1", version=NEW)
    site.call("node.install", node="server-2", version=NEW)
    count = f"ls {site.info['hosts']['server-1']['data_dir']}/server/db/snapshots | wc -l >> {site.folder}/notes"
    upgrade = {"expect_version": "1.34.4", "only_if": "Version, config", "etcd_snapshot": True}

    site.roll("--limit=agent-1", **upgrade).failed("no node was touched", "skip_checks")
    check = site.reporting_play("--check", play={"serial": 2}, verify_tasks=site.hook("verify"), **upgrade).succeeded()
    assert check.outcomes() == {"agent-1": "would restart"}
    assert site.report("complete", "snapshot") == [False, None]

    site.call("node.on_snapshot", node="server-1", outcome="fails")
    before = site.tasks("before.yml", {"raw": count})
    run = site.roll(before_drain_tasks=before, **upgrade).failed("stopped at server-1")
    assert run.outcomes()["server-1"] == "FAILED in the etcd snapshot"
    assert not (site.folder / "notes").exists()
    assert site.call("snapshots") == []
    site.assert_untouched()

    site.call("node.on_snapshot", node="server-1", outcome="saved")
    site.host("agent-1")[f"{ROLE}_timeout"] = 15
    run = site.play({"serial": 1, "roles": [ROLE]}, before_drain_tasks=before, **upgrade).failed("v1.34.3", "1.34.4")
    assert "(code 13)" in run.outcomes()["agent-1"]
    [snapshot] = site.call("snapshots")
    assert f"etcd snapshot: {snapshot['name']}" in run.output
    assert site.notes() == ["1"] * 3
    assert site.call("monitor.report")["cordoned"] == ["agent-1"]

    site.call("node.install", node="agent-1", version=NEW)
    del site.host("agent-1")[f"{ROLE}_timeout"]
    verify = site.tasks("verify.yml", {"name": "Smoke test", "fail": {}})
    run = site.roll(verify_tasks=verify, **upgrade).failed("Still cordoned and claimed: agent-1")
    assert run.outcomes()["agent-1"] == "FAILED in 'Smoke test' (verify_tasks)"
    assert site.call("monitor.report")["cordoned"] == ["agent-1"]

    site.reporting_play(verify_tasks=site.hook("verify"), **upgrade).succeeded()
    assert site.notes()[3:] == ["verify agent-1 agent-1"]
    assert site.restarted() == ["server-1", "server-2", "agent-1", "agent-1"]
    assert site.report("complete", "snapshot") == [True, None]
    assert site.call("snapshots") == [snapshot]
    site.assert_nothing_left()


def test_only_the_nodes_with_a_reason_go_and_auto_reboots_where_the_tasks_made_that_necessary(site):
    site = site(servers=1, agents=2)
    site.use_ssh()
    site.call("node.change_config", node="server-1")
    site.call("node.age_certificate", node="agent-2")
    flag = site.home("server-1") / "root/run/reboot-required"
    patch = {"raw": f"touch {flag}", "when": "inventory_hostname == 'server-1'"}
    job = {"only_if": ["config", "certificates"], "method": "auto", "etcd_snapshot": True}
    job["before_restart_tasks"] = site.tasks("patch.yml", patch)

    run = site.reporting_play(**job).succeeded()

    assert run.column("REASONS") == {"server-1": "config", "agent-1": "-", "agent-2": "certificates"}
    assert run.outcomes() == {"server-1": "restarted", "agent-1": "unneeded", "agent-2": "restarted"}
    assert run.column("METHOD") == {"server-1": "reboot", "agent-1": "-", "agent-2": "service"}
    assert [(each["node"], each["reboot"]) for each in site.call("restarts")] == [
        ("server-1", True),
        ("agent-2", False),
    ]
    assert site.report("complete", "snapshot") == [True, site.call("snapshots")[0]["name"]]

    assert set(site.roll(**job).succeeded().outcomes().values()) == {"unneeded"}
    assert (len(site.restarted()), len(site.call("snapshots"))) == (2, 1)
    site.assert_nothing_left()


def test_without_the_api_the_hosts_alone_say_who_needs_a_restart(site):
    site = site(servers=1, agents=1)
    site.call("node.age_certificate", node="agent-1")
    run = site.roll(skip_checks=["api"], only_if=["certificates"], verify_tasks=site.hook("verify")).succeeded()
    assert run.outcomes() == {"server-1": "unneeded", "agent-1": "restarted"}
    assert (site.restarted(), site.notes()) == (["agent-1"], ["verify agent-1 agent-1"])


def test_a_roll_for_one_name_keeps_the_id_of_another(site):
    site = site(servers=1)
    site.use_ansible("oldest")
    ids = [{"config": "a"}, {"patch": datetime.date(2027, 1, 31)}, {"config": "a"}]
    outcomes = [site.roll(id=each).succeeded().outcomes()["server-1"] for each in ids]
    assert outcomes == ["restarted", "restarted", "already done"]


@pytest.mark.parametrize(
    ("settings", "mention"),
    [
        ({"expect_version": 1.30}, "expect_version"),
        ({"only_if": ["conifg"]}, "conifg"),
        ({"finish_by": 330}, "unquoted 5:30"),
        ({"verify_tasks": "typo.yml"}, "names typo.yml"),
    ],
    ids=["version", "only_if", "finish_by", "verify_tasks"],
)
def test_a_bad_value_is_refused_once_before_anything_changes(site, settings, mention):
    site = site(servers=1, agents=1)
    run = site.roll(etcd_snapshot=True, **settings).failed("no node was touched")
    assert len([line for line in run.shown.splitlines() if mention in line]) == 1, run.output
    assert mention in run.failure
    assert site.call("get", kind="ConfigMap", name="kube-system/noderoll") is None
    assert site.call("snapshots") == []
    site.assert_untouched()
