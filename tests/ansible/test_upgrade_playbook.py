"""The playbook `upgrade`. The real nodes have the rest: RPMs, k3s, and a tarball in /usr/local."""

import json

import pytest
from releases import CHECKSUMS, IMAGES, TARBALL, mirror, publish

from noderoll_controller import jobs

LAST_MINOR, OLD, NEW = "v1.33.4+rke2r1", "v1.34.2+rke2r1", "v1.34.3+rke2r1"


def upgrade(site, *flags, version=NEW, settings=None, **source):
    given = {"upgrade_version": version, **{f"upgrade_{name}": str(value) for name, value in source.items()}}
    return site.job("upgrade", *flags, given=given, **settings or {})


def programs(site):
    return [(site.home(node) / "bin/rke2").read_text() for node in site.info["hosts"]]


def leftovers(site):
    return [path for node in site.info["hosts"] for path in site.home(node).glob("data/noderoll*")]


def test_the_files_are_on_all_hosts_before_the_first_drain_and_in_place_only_in_the_turn(site):
    site = site(servers=1, agents=1, version=OLD, control_plane_pods=True)
    site.workload_with_data("prom", "agent-1")
    before = programs(site)
    publish(site.folder / "mirror", NEW)
    agent = site.home("agent-1")
    fetched_not_placed = (
        f"test -e '{agent}/data/noderoll-upgrade/{NEW}/{TARBALL}' && ! grep -q release {agent}/bin/rke2"
    )
    look = site.tasks("look.yml", {"raw": fetched_not_placed})

    with mirror(site.folder / "mirror") as url:
        rehearsal = upgrade(site, "--check", mirror=url).succeeded()
        assert rehearsal.table("ACTION")["agent-1"]["STAY"] == "1"
        assert (programs(site), leftovers(site), site.call("snapshots")) == (before, [], [])
        site.assert_untouched()
        run = upgrade(
            site, version=" 1.34.3+RKE2r1", mirror=f"{url}/", settings={"before_drain_tasks": look}
        ).succeeded()

    assert (site.versions(), site.restarted(), leftovers(site)) == ([NEW, NEW], ["server-1", "agent-1"], [])
    [snapshot] = site.call("snapshots")
    assert f"etcd snapshot: {snapshot['name']}" in run.output
    assert snapshot["revision"] <= site.call("restarts")[0]["revision"]
    assert site.call("get", kind="ConfigMap", name="kube-system/noderoll") is None
    # The mirror is gone, and is not asked. A run that was cut short would have left this folder.
    (agent / "data/noderoll-upgrade").mkdir()
    assert set(upgrade(site, mirror=url).succeeded().outcomes().values()) == {"unneeded"}
    assert leftovers(site) == []


@pytest.mark.parametrize(
    ("free_gb", "image_gb", "words"),
    [(6, 0, ""), (5, 0, "/var/lib has 5120 MB free. It needs 5520 MB"), (9, 1, ""), (8, 1, "It needs 8520 MB")],
)
def test_the_files_must_leave_the_kubelet_its_share_of_the_disk(free_gb, image_gb, words):
    df = (
        f"Filesystem 1024-blocks Used Available Capacity Mounted on\n/dev/sda1 100000000 1 {free_gb}000000 95% /var/lib"
    )
    problem = jobs.lack_of_room(df, image_gb * 10**9)
    assert words in problem
    assert bool(problem) == bool(words)


def test_what_is_wrong_with_the_values_or_the_files_is_refused_before_anything_changes(site):
    site = site(servers=1, agents=1, version=OLD)
    before, root = programs(site), site.folder / "mirror"
    damaged = publish(root, NEW)
    (damaged / TARBALL).write_bytes(b"not what was published")
    mislabelled = publish(site.folder / "other", NEW, holding="v1.34.9+rke2r1")
    incomplete = publish(site.folder / "incomplete", NEW)
    (incomplete / CHECKSUMS).unlink()
    site.write(site.home("agent-1") / "data/agent/images" / IMAGES, "")

    with mirror(root) as url:
        for given, words in [
            ({"version": "1.34"}, "Give upgrade_version as a release is named"),
            ({"version": "v1.34.3+k3s1"}, "The host runs rke2"),
            ({"mirror": "http://me:hunter2@127.0.0.1/"}, "no login"),
            ({"folder": "nowhere"}, "no folder on the controller"),
            ({"mirror": url, "version": "v1.34.4+rke2r1"}, "404"),
            ({"mirror": url}, "checksum"),
            ({"folder": damaged}, f"The checksum of {TARBALL} is not the one"),
            ({"folder": mislabelled}, f"is not {NEW}"),
            ({"folder": publish(site.folder / "no-images", NEW)}, "upgrade_folder has none"),
            ({"folder": publish(site.folder / "rel[1]", NEW)}, "take for a pattern"),
            ({"folder": incomplete}, f"has no {CHECKSUMS}"),
        ]:
            run = upgrade(site, **given, settings={"report_file": "report.json"}).failed("no node was touched")
            assert words in json.loads((site.folder / "report.json").read_text())["reason"], run.output
            assert "hunter2" not in run.output

    assert (programs(site), site.call("snapshots")) == (before, [])
    site.assert_untouched()


def test_a_release_that_crashes_is_taken_back_and_the_rerun_names_the_first_snapshot(site):
    site = site(servers=2, agents=0, version=OLD, control_plane_pods=True)
    good, bad = publish(site.folder / "good", NEW, images=True), publish(site.folder / "bad", NEW, True, images=True)
    before = programs(site)
    site.host("server-1")["upgrade_folder"], site.host("server-2")["upgrade_folder"] = str(good), str(bad)

    run = upgrade(site).failed("has crashed 3 times")

    assert run.outcomes() == {"server-1": "restarted", "server-2": "FAILED at restart (code 13), rolled back"}
    assert (site.versions(), programs(site)[1]) == ([NEW, OLD], before[1])
    images = [(site.home(node) / "data/agent/images" / IMAGES).exists() for node in ("server-1", "server-2")]
    assert images == [True, False]
    site.assert_nothing_left()

    rerun = upgrade(site, folder=good).succeeded()

    [snapshot] = site.call("snapshots")
    assert f"etcd snapshot: {snapshot['name']}" in rerun.output
    assert site.versions() == [NEW, NEW]


def test_a_server_is_not_taken_back_across_a_minor_version(site):
    site = site(servers=1, version=LAST_MINOR)
    folder = publish(site.folder, NEW, crashes=True)

    run = upgrade(site, folder=folder).failed("server-1 is not taken back", "--cluster-reset")

    [snapshot] = site.call("snapshots")
    assert f"restored from the snapshot {snapshot['name']}" in " ".join(run.output.split())
    assert run.outcomes() == {"server-1": "FAILED at restart (code 13), not rolled back"}
    assert (NEW in programs(site)[0], site.restarted()) == (True, ["server-1"])


def test_a_rollback_brings_back_nothing_that_an_older_upgrade_or_another_job_has_kept(site):
    site = site(servers=1, version=LAST_MINOR)
    after = {"after_restart_tasks": site.tasks("after.yml", {"fail": {}})}
    upgrade(site, version=OLD, folder=publish(site.folder, OLD), settings=after).failed("rollback_tasks ran")
    site.write("config.j2", "crash-at-start: true")

    site.job("configure", given={"configure_template": "config.j2"}, **after).failed("Rolled back: server-1")
    crashing = publish(site.folder, NEW, crashes=True)
    # The program that the first upgrade has installed only prints its version.
    upgrade(site, folder=crashing, settings={"etcd_snapshot": False}).failed("Rolled back: server-1")

    assert (site.versions(), OLD in programs(site)[0]) == ([OLD], True)


def test_a_downgrade_takes_the_agents_first(site):
    site = site(servers=1, agents=1, version=NEW)
    folder = publish(site.folder, OLD)
    upgrade(site, version=OLD, folder=folder).failed(
        "would be a downgrade", "rke2_rolling_restart_skip_checks: [version]"
    )

    upgrade(site, version=OLD, folder=folder, settings={"skip_checks": ["version"]}).succeeded()

    assert (site.versions(), site.restarted()) == ([OLD, OLD], ["agent-1", "server-1"])


@pytest.mark.parametrize(
    "sign", ["etc/rancher/rke2/config.yaml.d/50-rancher.yaml", "etc/systemd/system/rancher-system-agent.service"]
)
def test_under_rancher_an_upgrade_is_refused_and_a_restart_works(site, sign):
    site = site(servers=1, version=OLD)
    site.write(site.home("server-1") / "root" / sign, "{}")

    upgrade(site, folder=publish(site.folder, NEW)).failed("Rancher provisions this node")

    site.assert_untouched()
    assert site.roll().succeeded().outcomes() == {"server-1": "restarted"}
