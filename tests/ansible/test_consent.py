"""The plan as a consent form, and what the last table says of the pods that stayed and of what was lost."""

import pytest
import yaml
from playing import ROLE

from noderoll_controller import impact
from noderoll_controller.roll import Roll, Turn

DELETE, FORCE = f"{ROLE}_delete_emptydir_data", f"{ROLE}_force"


def pod(app, number=0, **more):
    return {"namespace": "shop", "name": f"{app}-{number}", "workload": f"StatefulSet shop/{app}", **more}


def test_a_row_lists_each_loss_once():
    roll, turn = Roll("play", plan={"rerun": "Run it again."}), Turn(row={"stayed": [pod("dns")]})
    lost = pod("ci", reason="NotRetried", detail="nobody retries it")
    prepared = {
        "deleted_data": [pod("db", number, volumes=["data"]) for number in (0, 1)],
        "lost_work": [lost],
        "started_again": [pod("sum")],
    }
    turn.results = [prepared, {"lost_work": [lost]}]

    row = {"node": "a", **impact.of_turn(roll, turn)}

    assert row["pods_stayed"] == 1
    assert impact.lines(roll, [row])[:-1] == [
        "Data deleted on a, by consent: StatefulSet shop/db (emptyDir data), 2 pods",
        "Lost work on a: shop/ci-0 (NotRetried: nobody retries it)",
        "Started again after its eviction from a: StatefulSet shop/sum",
    ]


def test_one_check_gives_the_variable_that_lets_the_roll_pass(site):
    site = site(servers=1, agents=1)
    site.use_ansible("oldest")
    site.workload_with_data("prom", "agent-1", replicas=2)
    site.workload_with_data("cache", "agent-1", replicas=2)
    site.call("workload", name="debug", kind="Pod", node="agent-1")
    site.call("workload", name="sum", kind="Job", node="agent-1")
    site.inventory["rke2_cluster"]["vars"][DELETE] = ["app=cache"]
    job = {"play": {"hosts": "workers"}, "before_restart_tasks": site.hook("install")}

    check = site.reporting_play("--check", **job).failed("no node was touched", "drain: movable")

    order = ["Deployment default/prom on agent-1", "To accept that", "Job default/sum", "TURN  NODE"]
    assert sorted(order, key=check.output.index) == order
    assert [check.shown.count(name) for name in ("default/prom", "default/cache", "default/debug")] == [1, 1, 1]
    assert f"set {ROLE}_force: [" in check.failure
    assert "app=cache" in yaml.safe_load(check.to_paste())[DELETE]
    site.assert_untouched()

    run = site.reporting_play("-e", f"@{site.write('consent.yml', check.to_paste())}", **job).succeeded()

    assert [restart["pods"] for restart in site.call("restarts")] == [[]]
    assert "Data deleted on agent-1, by consent: Deployment default/prom (emptyDir data), 2 pods" in run.output
    assert run.output.count("default/debug") == 2, "once in the plan, and once under the table"
    assert run.table("OUTCOME")["agent-1"]["PODS MOVED"] == "4"
    lists = site.report("deleted_data", "lost_work", "started_again", "stayed")
    assert [sorted({each["workload"] for each in pods}) for pods in lists] == [
        ["Deployment default/cache", "Deployment default/prom"],
        ["Pod default/debug"],
        ["Job default/sum"],
        [],
    ]


def test_hosts_with_values_of_their_own_get_a_piece_of_inventory(site):
    site = site(servers=1, agents=3)
    for app, node in [("safe", "server-1"), ("any", "agent-1"), ("own", "agent-2"), ("new", "agent-2")]:
        site.call("workload", name=app, kind="Pod", node=node)
    site.workload_with_data("prom", "agent-3")
    site.groups["workers"]["vars"] = {f"{ROLE}_drain": True}
    site.host("agent-1")[FORCE] = True
    site.host("agent-2")[FORCE] = ["app=own"]

    pasted = site.roll("--check").failed("blocked on agent-2, agent-3").to_paste()
    run = site.roll("--check", "-i", site.write("consent.yml", pasted)).succeeded()

    assert "safe" not in pasted
    plan_rows = run.table("ACTION")
    assert [(row["STAY"], row["LOST WORK"]) for row in plan_rows.values()] == [
        ("1", "0"),
        ("0", "1"),
        ("0", "2"),
        ("0", "0"),
    ]


def test_pods_stay_by_default_and_the_table_and_the_report_count_them(site):
    site = site(servers=1, agents=1)
    pods = [*site.workload_with_data("prom", "agent-1"), *site.last_try("backup", "agent-1")]
    site.call("workload", name="web", replicas=2, node="agent-1")
    job = {"drain": "movable", "before_restart_tasks": site.hook("install"), "skip_checks": ["storage"]}

    run = site.reporting_play(play={"hosts": "workers"}, **job).succeeded()

    assert [run.output.count(name) for name in ("Deployment default/prom", "Job default/backup")] == [1, 1]
    row = run.table("OUTCOME")["agent-1"]
    assert (row["OUTCOME"], row["PODS MOVED"], row["STAYED"]) == ("restarted", "2", "2")
    [node], stayed, deleted = site.report("nodes", "stayed", "deleted_data")
    assert (node["pods_stayed"], deleted) == (2, [])
    assert {each["name"] for each in stayed} == {each["metadata"]["name"] for each in pods}
    assert [len(restart["pods"]) for restart in site.call("restarts")] == [2]


@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_selectors_may_be_text_from_the_command_line_or_an_ini_file(site, release):
    site = site(servers=1, agents=1)
    site.use_ansible(release)
    site.workload_with_data("prom", "agent-1")
    for name in ("one", "two"):
        site.call("workload", name=name, kind="Pod", node="agent-1")
    ini = site.write("more.ini", f"""[workers]\nagent-1 {FORCE}='["app=one", "app in (two, three)"]'\n""")
    flags = ["--check", "--limit=agent-1", "-i", ini, "-e", f"{DELETE}=app=prom,metadata.namespace=default"]

    run = site.roll(*flags, drain=True).succeeded()

    assert run.table("ACTION")["agent-1"]["LOST WORK"] == "2"
    assert "This data will be deleted, by your consent:\n  Deployment default/prom on agent-1\n" in run.output
