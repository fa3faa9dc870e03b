"""The plan as a consent form, and what the last table says of the pods that stayed and of what was lost."""

import pytest
import yaml
from playing import ROLE

from noderoll_controller import consent, forecast, impact, plan
from noderoll_controller.roll import Roll, Turn

DELETE, FORCE = f"{ROLE}_delete_emptydir_data", f"{ROLE}_force"


def pod(app, number=0, **more):
    return {"namespace": "shop", "name": f"{app}-{number}", "workload": f"StatefulSet shop/{app}", **more}


def blocker(app, number=0, option="force"):
    asked = {"option": option, "selector": f"app={app}"}
    return pod(app, number, reason="UnmanagedPod", detail="nothing replaces it", hint="Set force.", consent=asked)


def entry(node, **lists):
    return {"name": node, "blockers": [], "remarks": [], **lists}


def test_harm_is_listed_by_workload_and_each_cause_and_remedy_once():
    def on(node, number):
        shut = {"reason": "BudgetNeverOpens", "hint": "Relax it.", "consent": None}
        return entry(
            node,
            blockers=[
                blocker("db", number),
                blocker("cache", number),
                pod("queue", number, detail=f"a budget keeps shop/queue-{number} on {node}", **shut),
            ],
            deleted_data=[pod("logs", number, volumes=["spool"])],
            waits_for=[pod("ci", number, detail="it is busy", consent={"option": "force", "selector": "app=ci"})],
            stayed=[pod("dns", number, detail="it has no other place")],
        )

    lines = forecast.harm_lines(forecast.fates([on("n1", 0), on("n2", 1)]), ["(the variable)"])

    assert lines == [
        forecast.NEEDS_CONSENT,
        "  StatefulSet shop/cache on n1, n2",
        "  StatefulSet shop/db on n1, n2",
        "    Nothing replaces it.",
        "(the variable)",
        forecast.BLOCKS,
        "  StatefulSet shop/queue on n1, n2",
        "    A budget keeps shop/queue-0 on n1.",
        "    Relax it.",
        forecast.DATA_DELETED,
        "  StatefulSet shop/logs on n1, n2",
        "    All that is in its emptyDir (spool).",
        *forecast.WAITED_FOR.splitlines(),
        '  StatefulSet shop/ci on n1, n2: "app=ci"',
        "    It is busy.",
    ]


def test_an_interruption_is_not_told_again_as_a_blocker_or_a_pod_without_a_place():
    def gap(app):
        return {"kind": "StatefulSet", "namespace": "shop", "name": app, "detail": "it is alone", "hint": "Add one."}

    refusal = pod("db", reason="Interruption", detail="it would be down", hint="Accept that.", consent=None)
    unplaced = [pod(app, detail="no node has room") for app in ("web", "big", "kv")]
    costs = {"interruptions": [gap("db"), gap("web")], "below_floor": [pod("kv", detail="one is left", hint="Spread.")]}
    fates = forecast.fates([entry("a", blockers=[refusal], unplaced=unplaced, **costs)])
    assert [(fate.heading, fate.workload.rpartition("/")[2]) for fate in fates] == [
        (forecast.BLOCKS, "db"),
        (forecast.INTERRUPTED, "web"),
        (forecast.BELOW_FLOOR, "kv"),
        (forecast.UNPLACED, "big"),
    ]


def test_hundreds_of_workloads_are_all_named_and_those_that_stay_take_few_lines():
    apps = [f"app-{number}" for number in range(300)]
    stayed = [pod(app, detail="it is the only replica") for app in apps]
    fates = forecast.fates([entry("a", stayed=stayed, blockers=[blocker(app) for app in apps])])

    harm, harmless = forecast.harm_lines(fates, []), forecast.harmless_lines(fates)

    assert len(harm) == len(apps) + 2
    assert len(harmless) < len(apps) / 3
    assert max(map(len, harmless)) <= forecast.WIDTH
    named = " ".join(line.strip() for line in harmless[1:-1]).split(", ")
    assert sorted(named) == sorted(each["workload"] for each in stayed)


def test_a_later_round_prints_only_what_is_news():
    first = [entry("a", must_be_empty="it reboots", stayed=[pod("dns", detail="it is alone")])]
    later = [
        entry("b", must_be_empty="it reboots", stayed=[pod(app, 1, detail="it is alone") for app in ("dns", "db")])
    ]
    printed = forecast.topics(first)
    assert [fate.workload for fate in forecast.fates(later, printed)] == ["StatefulSet shop/db"]
    assert forecast.emptying_lines(later, printed) == []
    assert forecast.emptying_lines([*first, *later], ()) == ["a, b must each be empty, since it reboots."]


def test_no_consent_is_asked_for_a_pod_that_its_own_host_would_leave_alone():
    """The call for `b`, which reboots, sees a blocker on `a` too. But `a` only restarts its service."""
    common = {"msg": "Blocked.", "batches": [], "claims": []}
    for_a = {**common, "rc": 0, "plan": [entry("a"), entry("b")], "consent": {}}
    blocked = [entry("a", blockers=[blocker("stays")]), entry("b", blockers=[blocker("goes")])]
    for_b = {**common, "rc": 12, "plan": blocked, "consent": {"force": ["own=1", "app=stays", "app=goes"]}}

    merged = plan.merge([{"nodes": ["a"]}, {"nodes": ["b"]}], [for_a, for_b], "ab")

    assert merged.consent == {"b": {"force": ["own=1", "app=goes"]}}
    assert (merged.problem, merged.short_problem.split(".")[0]) == ("Blocked.", "It would be blocked on b")


def test_the_variable_is_for_all_hosts_unless_they_have_values_of_their_own():
    selectors = ["!keep", "tier in (a, b),metadata.namespace=shop"]
    needed = {host: {"force": selectors} for host in ("no", "1.10")}

    def pasted(third):
        options = {"no": {"force": False}, "1.10": {"force": False}, "third": {"force": third}}
        return yaml.safe_load("\n".join(consent.lines(needed, options)[1:]))

    assert pasted(third=False) == {FORCE: selectors}
    assert pasted(third=True) == {"all": {"hosts": {host: {FORCE: selectors} for host in needed}}}
    assert consent.lines({}, {"a": {"force": False}}) == []


def test_a_row_counts_the_last_look_and_neither_lost_work_nor_a_job_as_moved():
    roll, turn = Roll("play", check_mode=False), Turn()
    lost = pod("ci", reason="NotRetried", detail="nobody retries it")
    prepared = {
        "evicted": ["shop/web-0", "shop/db-0", "shop/db-1", "shop/ci-0", "shop/sum-0"],
        "stayed": [pod("dns"), pod("gone")],
        "deleted_data": [pod("db", number, volumes=["data"]) for number in (0, 1)],
        "lost_work": [lost],
        "started_again": [pod("sum")],
    }
    turn.note("prepared", {"rc": 0, **prepared})
    turn.note("confirmed", {"rc": 0, "stayed": [pod("dns")], "lost_work": [lost]})

    row = {"node": "a", **impact.of_turn(roll, turn)}

    assert (row["pods_moved"], row["pods_stayed"]) == (3, 1)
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
    assert [check.output.count(name) for name in ("default/prom", "default/cache", "default/debug")] == [1, 1, 1]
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
    assert f"{forecast.DATA_DELETED}\n  Deployment default/prom on agent-1\n" in run.output
