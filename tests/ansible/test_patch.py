"""The playbook `patch`, with a stand-in for dnf. The lab tries the real package managers."""

import pytest

DNF = """#!/bin/sh
case "$*" in
  *repoquery*) cat ~/updates ;;
  *" upgrade "*) if [ -e ~/error ]; then cat ~/error >&2; exit 1; fi; echo "$*" > ~/installed; : > ~/updates ;;
esac
"""


def offer(site, node, updates):
    site.write(site.home(node) / "bin/dnf", DNF)
    (site.home(node) / "bin/dnf").chmod(0o700)
    if updates is not None:
        site.write(site.home(node) / "updates", updates)


def patch(site, *flags):
    return site.job("patch", *flags, given={"ansible_package_use": "dnf"})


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


def test_a_host_that_cannot_list_its_updates_keeps_the_roll_from_starting(site):
    site = site(servers=1, agents=1)
    offer(site, "server-1", "sudo\n")
    offer(site, "agent-1", None)

    patch(site).failed("agent-1: Its updates cannot be listed", "No such file")

    assert not (site.home("server-1") / "installed").exists()
    site.assert_untouched()


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_failed_install_is_named_without_the_login_of_its_repository(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    offer(site, "server-1", "sudo\n")
    address = "https://me:hunter2@mirror/hunter3/repo?key=hunter4"
    site.write(site.home("server-1") / "error", f"No {{{{ route }}}} to {address} today")

    run = patch(site, "-v").failed("https://mirror/******** today")

    assert "hunter" not in run.output + str(run.diagnostics())
    assert site.restarted() == []


def test_the_plan_promises_a_parked_host_no_updates(site):
    site = site(servers=1, agents=1)
    offer(site, "server-1", "sudo\n")
    offer(site, "agent-1", "glibc\n")
    site.call("patch", kind="Node", name="agent-1", patch={"metadata": {"labels": {"noderoll/parked": "true"}}})

    output = patch(site, "--check").succeeded().output

    assert ("Updates: sudo" in output, "glibc" in output) == (True, False)
