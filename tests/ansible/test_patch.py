"""The playbook `patch`, with stand-ins for dnf and apt-get. The lab tries the real package managers."""

import pytest

RELEASES = ["oldest", "current", "newest"]
DNF = """#!/bin/sh
case "$*" in
  *repoquery*) cat ~/updates ;;
  *" upgrade "*) if [ -e ~/error ]; then cat ~/error >&2; exit 1; fi; echo "$*" > ~/installed; : > ~/updates ;;
esac
"""
# A line of ~/updates is a package's name, or what apt would print. With ~/breaks, it answers only the inspection.
APT_GET = """#!/bin/sh
case "$*" in
  update) ;;
  --simulate*)
    if [ -e ~/broken ]; then cat ~/broken >&2; exit 100; fi
    if [ -e ~/breaks ]; then mv ~/breaks ~/broken; fi
    sed '/ /!s/.*/Inst & [1] (2)/' ~/updates ;;
  *)
    if [ -e ~/error ]; then cat ~/error; echo 'E: dpkg returned an error code (1)' >&2; exit 100; fi
    echo "$*" > ~/installed; : > ~/updates ;;
esac
"""


def offer(site, node, updates):
    for name, script in (("dnf", DNF), ("apt-get", APT_GET)):
        site.write(site.home(node) / "bin" / name, script)
        (site.home(node) / "bin" / name).chmod(0o700)
    if updates is not None:
        site.write(site.home(node) / "updates", updates)


def patch(site, *flags, manager="dnf"):
    return site.job("patch", *flags, given={"ansible_package_use": manager})


@pytest.mark.parametrize("release", ["oldest", pytest.param("current", marks=pytest.mark.quick), "newest"])
def test_only_a_host_with_updates_of_its_own_gets_a_turn(site, release):
    site = site(servers=1, agents=1)
    site.use_ansible(release)
    offer(site, "server-1", "rke2-server\n")
    offer(site, "agent-1", "sudo\nrke2-agent\n")

    run = patch(site).succeeded()

    assert run.outcomes() == {"server-1": "unneeded", "agent-1": "restarted"}
    assert "Updates: sudo\n" in run.output
    assert "skip_if_unavailable=false upgrade --exclude=rke2*" in (site.home("agent-1") / "installed").read_text()
    assert not (site.home("server-1") / "installed").exists()


@pytest.mark.parametrize("release", RELEASES)
def test_apt_is_told_to_keep_each_package_of_kubernetes_that_it_would_upgrade_or_remove(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    lines = [
        "Remv kubelet [1.33.1-1.1] [kubeadm:amd64 ]",
        "Inst k3s-new (2 stable [all]) []",
        "Inst rke2-tools:arm64 [1:1.0~rc+1] (1:2 stable [arm64]) []",
        "Inst not-rke2 [1] (2 stable [all])",
    ]
    offer(site, "server-1", "\n".join(lines))

    patch(site, manager="apt").succeeded()

    installed = (site.home("server-1") / "installed").read_text()
    assert installed.endswith(" dist-upgrade kubelet=1.33.1-1.1 rke2-tools:arm64=1:1.0~rc+1\n")


def test_a_host_that_cannot_list_its_updates_keeps_the_roll_from_starting(site):
    site = site(servers=1, agents=1)
    offer(site, "server-1", "sudo\n")
    offer(site, "agent-1", None)

    patch(site).failed("agent-1: Its updates cannot be listed", "No such file")

    assert not (site.home("server-1") / "installed").exists()
    site.assert_untouched()


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("manager", ["dnf", "apt"])
def test_a_failed_install_is_named_without_the_login_of_its_repository(site, release, manager):
    site = site(servers=1)
    site.use_ansible(release)
    offer(site, "server-1", "sudo\n")
    lines = [
        "No space left on device",
        *["Unpacking another package"] * 20,
        "https://mirror/repo?user=me@hunter5.com&key=hunter6 /var/lib/apt/lists/mirror_hunter7_Packages",
        "No {{ route }} to https://me:hunter2@mirror/hunter3/repo?key=hunter4 today",
    ]
    site.write(site.home("server-1") / "error", "\r\n".join(lines))

    run = patch(site, "-v", manager=manager).failed("https://mirror/******** today")

    assert "hunter" not in run.output + str(run.diagnostics())
    assert "No space left on device" in run.output
    assert site.restarted() == []


@pytest.mark.parametrize("release", RELEASES)
def test_an_apt_that_breaks_after_the_plan_stops_the_roll(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    offer(site, "server-1", "sudo\n")
    site.write(site.home("server-1") / "breaks", "E: Unmet dependencies.")

    patch(site, manager="apt").failed("apt failed: E: Unmet dependencies.")

    assert site.restarted() == []


def test_the_plan_promises_a_parked_host_no_updates(site):
    site = site(servers=1, agents=1)
    offer(site, "server-1", "sudo\n")
    offer(site, "agent-1", "glibc\n")
    site.call("patch", kind="Node", name="agent-1", patch={"metadata": {"labels": {"noderoll/parked": "true"}}})

    output = patch(site, "--check").succeeded().output

    assert ("Updates: sudo" in output, "glibc" in output) == (True, False)
