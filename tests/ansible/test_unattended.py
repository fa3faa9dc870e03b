"""Windows, and what CI and AWX learn of a run."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from noderoll_controller import window
from noderoll_controller.settings import Refusal

BERLIN = " Europe/Berlin"


# Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, and from 03:00 to 02:00 on 31 October. Both are Sundays.
@pytest.mark.parametrize(
    ("given", "now", "expected"),
    [
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-02T20:59", "opens Sat 2027-01-02 22:00 CET"),
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-02T21:00", "01-03T04:00"),
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-02T23:00", "01-03T04:00"),
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-04T03:59", "01-04T04:00"),
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-04T04:00", "opens Sat 2027-01-09 22:00 CET"),
        ("Sat,Sun 22:00-05:00" + BERLIN, "01-02T01:00", "opens Sat 2027-01-02 22:00 CET"),
        ("Mon-Fri 02:00-04:00 UTC", "01-02T03:00", "opens Mon 2027-01-04 02:00 UTC"),
        ("Fri-Mon 02:00-04:00 UTC", "01-03T03:00", "01-03T04:00"),
        (" saturday , SUNDAY 2:00 \u2013 4:00  utc ", "01-02T03:00", "01-02T04:00"),
        ("22:00-00:00 UTC", "01-05T23:59", "01-06T00:00"),
        ("00:00-01:00 -05:00", "01-05T05:00", "01-05T06:00"),
        ("Sat,Sun 00:00-24:00 UTC", "01-02T12:00", "01-04T00:00"),
        ("Sat 22:00-05:00" + BERLIN, "03-27T22:00", "03-28T03:00"),
        ("Sun 01:00-02:30" + BERLIN, "03-28T00:30", "03-28T01:00"),
        ("Sun 02:30-04:00" + BERLIN, "03-28T00:30", "opens Sun 2027-03-28 03:00 CEST"),
        ("Sun 02:00-03:00" + BERLIN, "03-22T00:30", "opens Sun 2027-04-04 02:00 CEST"),
        ("Sat 22:00-05:00" + BERLIN, "10-30T22:00", "10-31T04:00"),
        ("Sun 01:00-02:30" + BERLIN, "10-31T00:15", "10-31T00:30"),
        ("Sun 02:30-04:00" + BERLIN, "10-31T01:15", "10-31T03:00"),
    ],
)
def test_a_window_is_open_until_its_end_or_names_its_next_opening(given, now, expected):
    [end] = window.ends(given, datetime.fromisoformat(f"2027-{now}Z").timestamp())
    closes = datetime.fromtimestamp(end["at"], UTC).strftime("%m-%dT%H:%M")
    assert (f"opens {end['opens']}" if end.get("is_closed") else closes) == expected


def test_an_open_window_knows_its_next_opening_and_one_that_never_closes_sets_no_end():
    now = datetime(2027, 1, 2, 3, tzinfo=UTC).timestamp()
    assert window.ends("Sat,Mon 02:00-04:00 UTC", now)[0]["opens"] == "Mon 2027-01-04 02:00 UTC"
    assert window.ends("00:00-24:00", now) == window.ends("", now) == []


@pytest.mark.parametrize(
    "given", ["Sat", "Sat 22:00", "Sab 1:00-2:00", "S 1:00-2:00", "1:00-1:00", "22:00-25:00", "1:00-2:00 Mars", 1320]
)
def test_a_window_is_never_guessed(given):
    with pytest.raises(Refusal, match="window"):
        window.ends(given, 0)


def from_now(**time):
    return (datetime.now(UTC) + timedelta(**time)).strftime("%H:%M")


def report(site):
    return json.loads((site.folder / "out/report.json").read_text())


def test_outside_the_window_and_after_finish_by_nothing_starts(site):
    site = site(servers=1, agents=1)
    closed, job = f"{from_now(hours=2)}-{from_now(hours=3)} UTC", {"report_file": "out/report.json"}

    run = site.roll(window=closed, **job).succeeded()
    assert set(run.outcomes().values()) == {"deferred"}
    assert f"{closed[:5]} UTC." in run.output.partition("The window opens next at")[2]
    assert [report(site)[key] for key in ("failed", "complete", "deferred")] == [False, False, ["server-1", "agent-1"]]

    site.roll(window=closed, require_complete=True, **job).failed("require_complete is set", "The window opens next")
    assert [report(site)[key] for key in ("failed", "stopped")] == [True, False]
    for passed in (f"{from_now(minutes=-10)} UTC", "2020-01-01T00:00:00Z"):
        assert "has passed" in site.roll(finish_by=passed).succeeded().output
    site.assert_untouched()

    site.roll(window=f"{from_now(hours=-1)}-{from_now(hours=1)} UTC", require_complete=True, **job).succeeded()
    assert (report(site)["complete"], site.restarted()) == (True, ["server-1", "agent-1"])


def test_the_failing_task_the_report_and_the_stats_carry_the_cause(site):
    site = site(servers=1, agents=2)
    site.call("node.on_restart", node="agent-1", unit="fails")
    site.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "true"

    run = site.roll("--limit=workers", report_file="out/report.json").failed()

    fatal = [line for line in run.output.splitlines() if line.startswith("fatal:")]
    assert ["rke2-agent failed to start" in line for line in fatal] == [True, True]
    assert [report(site)[key] for key in ("version", "failed", "stopped")] == [1, True, True]
    assert "rke2-agent failed to start" in report(site)["reason"]
    assert json.loads(run.output.partition("RUN: ")[2]) == {"noderoll_report": report(site)}
    told = run.output.partition("\nThe roll stopped at agent-1.")[2].partition("\n")[2].partition("\nDiagnostics")[0]
    assert 2 <= len(told.splitlines()) <= 6
    assert max(map(len, told.splitlines())) <= 110
    assert "Run it again to resume" in report(site)["summary"]
    assert "noderoll.k8s.abandon" in report(site)["summary"]


def test_no_ending_leaves_an_earlier_success_in_the_file(site):
    site = site(servers=1, agents=1)
    job = {"report_file": "out/report.json"}

    def after(run):
        site.write("out/report.json", '{"failed": false}')
        run()
        assert report(site)["failed"]
        return report(site)

    def stopped(how):
        with site.roll_held_in("before_drain_tasks", **job) as run:
            run.kill(how)

    assert "no host to roll" in after(lambda: site.roll("-e", "rke2_cluster_group_name=x", **job).failed())["reason"]
    assert "method must be one of" in after(lambda: site.roll(method="restart", **job).failed())["reason"]
    assert "timeout must be" in after(lambda: site.roll(timeout="soon", **job).failed())["reason"]
    assert after(lambda: stopped(signal.SIGINT))["summary"].startswith("The roll was interrupted")
    after(lambda: stopped(signal.SIGKILL))
    site.roll(report_file="out").failed("cannot be written")
    site.assert_untouched()


def test_the_file_covers_all_rounds_of_serial(site):
    site = site(servers=1, agents=1)
    site.reporting_play(play={"serial": 1}, report_file="out/report.json").succeeded()
    assert ([row["node"] for row in report(site)["nodes"]], report(site)["complete"]) == (["server-1", "agent-1"], True)


@pytest.mark.parametrize("group", ["k3s_cluster", "k8s_cluster"])
def test_the_usual_groups_are_rolled_and_steered(site, group):
    site = site(servers=1)
    site.inventory = {group: site.inventory["rke2_cluster"]}
    assert site.roll().succeeded().outcomes() == {"server-1": "restarted"}
    assert "No roll is under way" in site.job("status").succeeded().output
