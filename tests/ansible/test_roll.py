"""The playbook, from a checkout."""

import json
import re
from pathlib import Path

import pytest
from playing import wait_until


def test_servers_go_first_and_each_in_inventory_order(site):
    nodes = [
        {"name": "worker", "service": "k3s-agent", "inventory_name": "box-1"},
        {"name": "store", "roles": ["etcd"], "inventory_name": "box-2"},
        {"name": "brain", "roles": ["control-plane"], "inventory_name": "box-3"},
    ]
    site = site(nodes=nodes)
    # The agent is listed first, and no group says who is a server.
    hosts = {name: site.host(name) for name in ("box-1", "box-2", "box-3")}
    site.inventory = {"k8s_cluster": {"hosts": hosts, "vars": site.inventory["rke2_cluster"]["vars"]}}
    site.call("workload", name="web", replicas=2, node="worker", budget={"maxUnavailable": 1})
    hooks = {f"{name}_tasks": site.hook(name) for name in ("before_drain", "before_restart", "after_restart")}

    run = site.roll("--forks=1", **hooks).succeeded()

    assert site.restarted() == ["store", "brain", "worker"]
    assert [(restart["cordoned"], restart["pods"]) for restart in site.call("restarts")] == [(True, [])] * 3
    assert site.notes() == [
        f"{hook} {who}"
        for who in ("box-2 store", "box-3 brain", "box-1 worker")
        for hook in ("before_drain", "before_restart", "after_restart")
    ]
    assert set(re.findall(r"changed: \[box-[12] -> (\S+)\]", run.output)) == {"box-3"}
    assert run.outcomes() == dict.fromkeys(["store", "brain", "worker"], "restarted")
    worker = run.table("OUTCOME")["worker"]
    assert int(worker["PODS MOVED"]) >= 2
    assert all(re.fullmatch(r"\d+\.\ds", worker[step]) for step in ("CHECK", "DRAIN", "RESTART", "PROVE", "SETTLE"))
    assert site.call("monitor.report")["most_out"] == 1
    site.assert_nothing_left()


def test_a_single_node_is_restarted_without_a_drain(site):
    site = site(servers=1)
    site.call("workload", name="web", replicas=1, budget={"minAvailable": 1})
    run = site.roll().succeeded()
    assert [len(restart["pods"]) for restart in site.call("restarts")] == [1]
    assert run.table("ACTION")["server-1"]["DRAIN"] == "no"


def test_another_server_does_the_api_work_even_outside_the_limit(site):
    site = site(servers=3, agents=1)
    site.cut_off("server-2")
    site.inventory["rke2_cluster"]["vars"]["rke2_node_name"] = "{{ ansible_hostname }}"
    run = site.roll("--limit=server-1").succeeded()
    assert site.restarted() == ["server-1"]
    assert run.output.count("changed: [server-1 -> server-3]") == 2


def test_an_unreachable_host_stops_the_roll_before_it_starts(site):
    site = site(servers=1, agents=2)
    site.cut_off("agent-2")
    run = site.roll().failed("agent-2 is unreachable", "No route to host", "no node was touched")
    assert set(run.outcomes().values()) == {"not started"}
    site.assert_untouched()


def test_the_reason_is_given_when_no_server_can_do_the_api_work(site):
    site = site(servers=1, agents=1)
    site.cut_off("server-1")
    site.roll("--limit=agent-1").failed("No server could be found", "No route to host")


def test_no_cluster_group_is_an_error(site):
    site = site(servers=1)
    site.inventory = {"something_else": site.inventory["rke2_cluster"]}
    site.roll().failed("There is no host to roll", "rke2_cluster, k3s_cluster or k8s_cluster")


@pytest.mark.quick
def test_a_failure_stops_the_roll_and_the_next_run_resumes(site):
    site = site(servers=1, agents=2)
    site.call("node.on_restart", node="agent-1", unit="fails")

    run = site.roll().failed("The roll stopped at agent-1", "Still cordoned and claimed")

    outcomes = {"server-1": "restarted", "agent-1": "FAILED at restart (code 13)", "agent-2": "not started"}
    assert run.outcomes() == outcomes
    diagnostics = Path(re.search(r"^Diagnostics: (.*)$", run.output, re.MULTILINE)[1])
    assert diagnostics.parent == site.folder / "diagnostics"
    assert "status=1/FAILURE" in "".join(json.loads(diagnostics.read_text())["journal"])
    claims = site.claims()
    assert list(claims) == ["agent-1"]
    assert claims["agent-1"]["failure"]
    assert site.call("monitor.report")["cordoned"] == ["agent-1"]

    site.roll("--check", "--limit=agent-2").failed("code 15")
    rehearsed = site.roll("--check").succeeded().outcomes()
    assert rehearsed == {"server-1": "already done", "agent-1": "would restart", "agent-2": "would restart"}

    site.call("node.on_restart", node="agent-1")
    run = site.roll().succeeded()

    assert site.restarted() == ["server-1", "agent-1", "agent-1", "agent-2"]
    assert run.outcomes()["server-1"] == "already done"
    site.assert_nothing_left()


def test_a_live_run_is_respected_and_a_killed_one_is_resumed_at_once(site):
    site = site(servers=1, agents=1)
    held, gone = site.folder / "held", site.folder / "gone"
    wait = f"touch {held}; while [ -e {held} ]; do sleep 0.2; done; touch {gone}"
    first = site.roll("--limit=agent-1", before_restart_tasks=str(site.write("hold.yml", [{"raw": wait}])))
    try:
        first.wait_for(held.exists)
        site.roll("--limit=agent-1").failed("code 15", f":{first.process.pid} since")
    finally:
        first.process.kill()
        first.process.wait()
        held.unlink(missing_ok=True)
    wait_until(gone.exists)

    assert "take_over" not in site.roll("--limit=agent-1").failed("hold.yml", "waive").output
    again = site.roll("--limit=agent-1", before_restart_tasks=site.tasks("hold.yml", {"debug": {}}))
    assert "take_over" not in again.succeeded().output
    assert site.restarted() == ["agent-1"]
    site.assert_nothing_left()


def test_progress_is_shown_while_a_drain_waits(site):
    site = site(servers=1, agents=1)
    site.hold_drain("web", "agent-1", namespace="shop")
    run = site.roll("--limit=agent-1", drain=True, surge=False)
    run.wait_for(lambda: re.search(r"^\[agent-1\] .*node 1 of 1.*shop/web", run.output, re.MULTILINE))
    site.call("delete", kind="PodDisruptionBudget", name="shop/web")
    run.succeeded()
    assert site.call_files() == []


def test_agents_go_side_by_side(site):
    site = site(servers=1, agents=3)
    site.inventory["rke2_cluster"]["children"]["workers"]["vars"] = {"rke2_rolling_restart_max_unavailable": "50%"}
    site.call("workload", name="web", replicas=4, budget={"maxUnavailable": 1})
    site.call("monitor.track", selector="app=web")
    # Each of the first two waits for the other, which only hosts that run at the same time can do.
    meet = (
        f"cd {site.folder}; touch {{{{ inventory_hostname }}}}; until [ -e agent-1 -a -e agent-2 ]; do sleep 0.2; done"
    )

    run = site.roll(
        "--limit=workers", before_restart_tasks=str(site.write("meet.yml", [{"raw": meet, "timeout": 120}]))
    )
    run.succeeded()

    assert [row["TURN"] for row in run.table("ACTION").values()] == ["1", "1", "2"]
    assert site.restarted()[2:] == ["agent-3"]
    report = site.call("monitor.report")
    assert (report["most_out"], report["lowest_ready"]["app=web"]) == (2, 3)
    site.assert_nothing_left()


def test_the_plan_comes_first_and_follows_each_hosts_own_options(site):
    site = site(servers=1, agents=2)
    site.call("workload", name="debug", kind="Pod", node="agent-2")

    run = site.roll(drain=True).failed(
        "needs your consent to this: Pod default/debug on agent-2", "no node was touched"
    )
    assert run.table("ACTION")["agent-2"]["BLOCKERS"] == "1"
    assert "blocked on agent-2" in site.module(state="status")["last_failure"]["msg"]
    site.call("audit.forget")

    site.host("agent-2")["rke2_rolling_restart_force"] = True
    run = site.roll("--check", drain=True).succeeded()
    plan = [(node, row["TURN"], row["ROLE"], row["LOST WORK"]) for node, row in run.table("ACTION").items()]
    assert plan == [("server-1", "1", "server", "0"), ("agent-1", "2", "agent", "0"), ("agent-2", "3", "agent", "1")]
    assert set(run.outcomes().values()) == {"would restart"}
    assert run.output.count("item=restarted") == run.output.count("item=restarted (dry run)") == 3
    site.assert_untouched()
    writes = [request for request in site.call("audit.requests") if request["verb"] not in ("get", "list", "watch")]
    assert all(request["dry_run"] for request in writes)


def test_helm_install_jobs_are_left_to_finish(site):
    site = site(servers=1, agents=1)
    site.call("workload", name="helm-install-cni", kind="Job", node="agent-1")
    run = site.roll("--limit=agent-1", drain=True)
    run.wait_for(lambda: re.search(r"^\[agent-1\] .*drain", run.output, re.MULTILINE))
    site.call("pods.behave", labels={"app": "helm-install-cni"}, sim={"finish": 0, "exit": 0}, existing=True)
    run.succeeded()
    assert [pod["status"]["phase"] for pod in site.call("list", kind="Pod")] == ["Succeeded"]


def test_surge_waves_and_the_wait_for_volumes_before_a_reboot(site):
    site = site(servers=1, agents=1)
    site.call("workload", name="web", node="agent-1", sim={"start": 1}, budget={"minAvailable": 1})
    site.call("workload", name="storage", kind="StatefulSet", node="agent-1")
    site.call("monitor.track", selector="app=web")
    attached = {"attacher": "example.test", "nodeName": "agent-1", "source": {"persistentVolumeName": "data"}}
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment"}
    site.call("apply", objects=[{**kind, "metadata": {"name": "data"}, "spec": attached}])
    instead = site.write("instead.yml", [{"name": "Instead of the reboot", "fail": {}}])

    settings = {"method": "reboot", "reboot_command": "false", "before_restart_tasks": str(instead)}
    run = site.roll("--limit=agent-1", surge=True, evict_last=["app=storage"], **settings)
    run.wait_for(lambda: "1 volume still attached" in run.output)
    site.call("delete", kind="VolumeAttachment", name="data")

    assert run.failed().outcomes() == {"agent-1": "FAILED in 'Instead of the reboot' (before_restart_tasks)"}
    assert site.call("monitor.report")["lowest_ready"]["app=web"] == 1
    [surge] = site.call("audit.requests", verb="patch", resource="deployments", dry_run=False)
    [eviction] = site.call("audit.requests", resource="pods/eviction")
    assert eviction["name"] == "storage-0"
    assert eviction["at"] > surge["at"] + 1, "the wave waited for the new pod to start"


def test_lablabs_variables_are_honoured(site):
    site = site(servers=1, agents=1)
    cluster = site.inventory.pop("rke2_cluster")
    site.inventory["prod"] = cluster
    cluster["vars"] |= {"rke2_cluster_group_name": "prod", "rke2_wait_for_all_pods_to_be_ready": False}
    site.call("workload", name="debug", kind="Pod", node="agent-1")

    cluster["vars"]["rke2_drain_additional_args"] = "--froce"
    site.roll("--limit=agent-1").failed("--froce")

    cluster["vars"]["rke2_drain_additional_args"] = "--force --grace-period=5"
    site.host("agent-1")["rke2_node_name"] = "Agent-1"
    site.host("server-1")["rke2_drain_node_during_upgrade"] = False
    plan = site.roll("--check").succeeded().table("ACTION")
    assert [(row["DRAIN"], row["LOST WORK"]) for row in plan.values()] == [("no", "0"), ("yes", "1")]

    site.host("agent-1")["rke2_node_name"] = "server-1"
    site.roll("--limit=agent-1").failed("agent-1 is the node agent-1", "says server-1")
    site.assert_untouched()


def test_the_controller_does_the_api_work_given_a_kubeconfig_and_shows_no_secret(site):
    site = site(servers=1, agents=1)
    site.cut_off("server-1")
    # Were the controller to become root, this would fail.
    site.inventory["all"] = {"vars": {"ansible_become": True, "ansible_become_exe": "/bin/false"}}
    site.inventory["all"]["vars"] |= {"ansible_become_user": "someone", "noderoll_cache_dir": str(site.folder / "bin")}
    token = site.info["tokens"]["admin"]
    kubeconfig = {
        "clusters": [
            {"name": "c", "cluster": {"server": site.info["url"], "certificate-authority": site.info["ca_cert"]}}
        ],
        "users": [{"name": "u", "user": {"token": token}}],
        "contexts": [{"name": "only", "context": {"cluster": "c", "user": "u"}}],
    }

    run = site.roll("--limit=agent-1", "-vvvv", kubeconfig=kubeconfig, context="only").succeeded()

    assert site.restarted() == ["agent-1"]
    assert "changed: [agent-1 -> localhost]" in run.output
    assert token not in run.output


def test_without_the_api_every_node_is_restarted_before_any_is_proved(site):
    site = site(servers=1, agents=1)
    site.call("node.server", node="server-1", state="dead")
    run = site.roll(skip_checks="api", before_restart_tasks=site.hook("out"), after_restart_tasks=site.hook("back"))
    assert run.succeeded().outcomes() == {"server-1": "restarted", "agent-1": "restarted"}
    assert [note.split()[:2] for note in site.notes()] == [
        ["out", "server-1"],
        ["out", "agent-1"],
        ["back", "server-1"],
        ["back", "agent-1"],
    ]


def test_a_server_is_not_rebooted_while_another_is_dead(site):
    site = site(servers=3)
    site.use_ssh()
    with site.roll_held_in("before_restart_tasks", "--limit=server-1", method="reboot", timeout=20) as run:
        site.call("node.server", node="server-3", state="dead")
    assert "(code 15)" in run.failed().outcomes()["server-1"]
    assert site.restarted() == []


def test_a_rehearsal_lists_a_large_cluster_once_on_a_host_and_a_real_run_does_not_go_by_that(site):
    site = site(servers=1, agents=3, controllers=False)
    site.call("crowd", nodes=20, pods=1100, owners=110)

    def lists_of_all_pods(*flags):
        site.call("audit.forget")
        site.roll(*flags).succeeded()
        return len(site.call("audit.requests", uri="/api/v1/pods?&limit=500"))

    # The plan lists them, and then the first turn.
    assert lists_of_all_pods("--limit=workers", "--check") == 2
    assert lists_of_all_pods("--limit=agent-1") == 2
