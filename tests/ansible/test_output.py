"""What a run prints with the default callback."""

import re
from urllib.parse import quote

import pytest
from playing import ROLE

from noderoll_controller import stages

# Of a node's lines, its turn has six. The rest are one in each of eight lists, such as the plan and the recap.
LINES_PER_NODE = 14
OTHER_LINES = 58


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_run_shows_a_few_lines_for_each_node_with_its_place_and_the_time_left(site, release):
    site = site(servers=1, agents=2)
    site.use_ansible(release)
    site.call("workload", name="web", node="agent-1")

    output = site.roll(drain=True).succeeded().output

    # How many waits are long enough to be shown depends on the machine, and so does what Python warns of at its start.
    shown = output[output.index("PLAY [") :].splitlines()
    lines = [line for line in shown if not re.match(r"\[\S+\] \S+Z ", line)]
    start = next(index for index, line in enumerate(lines) if line.startswith(f"TASK [{ROLE} : agent-1 (2/3)]"))
    assert re.fullmatch(r"ok: \[agent-1\] => \(item=2/3, about \d+[sm] left\)", lines[start + 1]), output
    assert lines[start + 2 : start + 6] == [
        "changed: [agent-1 -> server-1] => (item=taken out, 1 pod moved)",
        "changed: [agent-1] => (item=restarted)",
        "changed: [agent-1 -> server-1] => (item=back in service)",
        "",
    ]
    assert f"TASK [{ROLE} : agent-2 (3/3)]" in lines[start + 6]
    assert len(lines) <= OTHER_LINES + 3 * LINES_PER_NODE, output
    assert "PODS is as of now" in output


def test_a_failure_is_printed_once_before_the_task_that_fails(site):
    site = site(servers=1, agents=2)
    site.call("node.on_restart", node="agent-1", unit="fails")
    run = site.roll("--limit=workers").failed("[agent-1] FAILED at restart (code 13)")
    told = run.output.partition("Fail if the roll stopped")[0]
    assert told.count("failed to start") == told.count("The roll stopped") == 1, run.output
    assert "failed to start" in site.module(state="status")["last_failure"]["msg"]


@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_the_secrets_of_a_gate_reach_no_output(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    site.use_ssh()
    prometheus = site.call("prometheus.start", login=True)
    escaped = quote(prometheus["password"], safe="")
    url = prometheus["url"].replace("://", f"://{prometheus['user']}:{escaped}@")
    gate = {"query": 'ALERTS{alertstate="firing"}', "url": url}

    passed = site.roll("-vvvv", gates=[gate]).succeeded()
    refused = site.roll("-vvvv", gates=[gate | {"url": prometheus["url"], "token": "hunter2"}], wait=False).failed()

    kept = f"{passed.output} {refused.output} {refused.diagnostics()} {site.module(state='status')}"
    assert prometheus["password"] not in kept
    assert escaped not in kept
    assert "hunter2" not in kept


@pytest.mark.parametrize(
    ("play_order", "queued"), [("abc", ["a", "b", "c"]), ("bac", ["ab", "a", "c"]), ("cxab", ["abc", "", "a", "b"])]
)
def test_a_host_joins_the_turns_of_others_only_to_put_them_in_order(play_order, queued):
    queues = stages.queues([stages.Stage(host, steps={host: []}) for host in "abc"], play_order)
    assert ["".join(stage["name"] for stage in queue) for queue in queues.values()] == queued
