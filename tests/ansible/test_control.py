"""The playbooks status, pause and resume: how they find a live server, and what they say when there is none."""

import getpass
import subprocess

from playing import COLLECTION
from test_collection import install_tarball

from noderoll_controller import holder


def control(site, name, *flags, **settings):
    return site.roll(*flags, playbook=COLLECTION / f"playbooks/{name}.yml", **settings)


def pause_of(site):
    return site.module(state="status")["paused"]


def test_they_pass_over_dead_servers_and_fail_only_when_none_is_left(site):
    site = site(servers=3, agents=1)
    site.use_ansible("oldest")
    site.cut_off("server-1")
    site.call("node.server", node="server-2", state="dead")

    control(site, "pause").failed("A pause needs a reason")
    control(site, "pause", "--check", "-e", "reason=rehearsal").succeeded()
    assert pause_of(site) is None

    paused = control(site, "pause", "--limit=agent-1", "-e", "reason=disk $(full) on db-1").succeeded()
    assert pause_of(site)["reason"] == "disk $(full) on db-1"
    assert pause_of(site)["by"].startswith(f"{getpass.getuser()}@")
    assert "server-1: unreachable" in " ".join(paused.output.split())
    assert site.call("node.commands", node="agent-1") == []

    site.call("node.server", node="server-3", state="dead")
    causes = ("server-1: unreachable", *(f"server-{n}: its API server is not ready" for n in (2, 3)))
    control(site, "resume").failed("No live server was found", *causes)
    assert pause_of(site)

    control(site, "resume", kubeconfig=site.info["kubeconfig"], context="other").failed("other")
    control(site, "resume", kubeconfig=site.info["kubeconfig"]).succeeded()
    assert pause_of(site) is None


def test_status_tells_a_killed_run_from_a_live_one(site):
    site = site(servers=1, agents=1)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as run:
        name = holder.name(run.pid)
        assert site.module(state="prepared", name="agent-1", holder=name)["rc"] == 0
        user_host_and_process = name.partition("/")[0]
        assert f"{user_host_and_process} is running" in control(site, "status").succeeded().output
    assert f"{user_host_and_process} has stopped" in control(site, "status").succeeded().output


def test_the_installed_ones_follow_the_inventorys_groups(site):
    site = site(servers=1, agents=1)
    site.use_ansible("newest")
    del site.environment["ANSIBLE_ROLES_PATH"]
    install_tarball(site)
    variables = site.inventory["rke2_cluster"]["vars"]
    # No group tells servers from agents, and an agent comes first.
    hosts = {name: site.host(name) for name in ("agent-1", "server-1")}
    site.inventory = {"prod": {"hosts": hosts, "vars": variables}}

    def run(name, *flags):
        return site.roll(*flags, playbook=f"noderoll.k8s.{name}")

    run("status").failed("no host in the group rke2_cluster", "rke2_cluster_group_name")

    variables["rke2_cluster_group_name"] = "prod"
    staging = {"rke2_cluster_group_name": "staging", "ansible_connection": "local"}
    site.inventory["staging"] = {"hosts": {"staging-1": staging}}
    run("pause", "-e", "reason=audit").failed("prod, staging", "--limit")
    assert pause_of(site) is None

    run("pause", "--limit=prod", "-e", '{"reason": "an audit: \\"Q4\\""}').succeeded()
    shown = run("status", "--limit=prod").succeeded()
    lines = site.module(state="status")["lines"]
    assert any('an audit: "Q4"' in line for line in lines)
    assert "\n".join(lines) in shown.output
    assert "changed=0" in shown.output
    run("resume", "--limit=prod").succeeded()
    assert pause_of(site) is None
