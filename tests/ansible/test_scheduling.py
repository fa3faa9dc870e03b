"""How the role carries out what the module says, against a fake module. No Ansible task and no cluster runs."""

from dataclasses import fields

import pytest
from ansible import constants

from noderoll_controller import outcome, planning, stages, turns
from noderoll_controller.calls import Task
from noderoll_controller.hosts import Host
from noderoll_controller.roll import Roll
from noderoll_controller.settings import Settings
from noderoll_controller.store import Store

USUAL = ["begun", "prepared", "restarted", "restored"]
ALL = ["begun", "prepared", "before_restart_tasks", "confirmed", "restarted", "proved", "restored"]
WITH_HOOK = [step for step in ALL if step != "proved"]
SILENCE = {"failed": True, "msg": "It is unreachable."}
FAILURE = {"failed": True, "rc": 13, "step": "restart", "msg": "It quotes a pod.", "stored_msg": "It failed."}
LATE = {"next": ["confirmed"], "goes_back": True, "msg": "It came late."}
DEFERRED = {"next": [], "row": {"outcome": "deferred", "defers_the_rest": True}}


def place(step):
    return "tasks" if step.endswith("_tasks") else "node" if step in ("begun", "restarted") else "api"


class Play:
    """Plays both Ansible and the module. Each letter of `batches` is a host, and S and T do the API work.

    `answers` replace the module's usual answer to a host's step, each once.
    """

    def __init__(self, batches, route=USUAL, answers=None, servers="ST", together=False):
        self.together = together
        self.batches, self.route, self.answers = batches, route, answers or {}
        self.done, self.closing = [], None
        hosts = "".join(batches)
        empty = {field.name: "" for field in fields(Settings)}
        settings = Settings(
            **empty | {"hooks": {"before_restart_tasks": ["/mine.yml"]}, "options": {}, "deadlines": {}}
        )
        known = {name: Host(name, name) for name in hosts + servers}
        roll = Roll("play", settings=dict.fromkeys(hosts, settings), known=known)
        roll.api_hosts = [known[name] for name in servers]
        self.store = Store.create(roll)
        planning.plan_roll(self.task(hosts[0], servers[0]), hosts, forks=5)
        for stage in stages.of_roll(self.store.roll()):
            self.done += [f"{host}:tasks" for host in stage.hooked if self.store.turn(host).hook == stage.hook]
            # Hosts that go side by side may come in any order.
            for host, steps in sorted(stage.steps.items(), reverse=together):
                self.loop(host, steps)
        self.report = outcome.close(self.task(hosts[0], outcome.closing_server(self.store).name))["report"]
        self.outcomes = {row["host"]: row["outcome"] for row in self.report["nodes"]}

    def loop(self, host, steps):
        """As tasks/steps.yml, with its rescue."""
        results = [turns.take_step(self.task(host, step.target["host"]), step) for step in steps]
        if any(result["failed"] for result in results):
            turn = self.store.turn(host)
            detour, turn.needs_detour = stages.detour(self.store.roll(), host, turn, steps), False
            self.store.save_turn(host, turn)
            self.loop(host, detour)

    def task(self, host, target):
        def call(arguments, _diagnostics_dir=""):
            answer = getattr(self, arguments["state"])(arguments["carry"], target)
            return answer if answer is SILENCE else {"rc": 0, "failed": False, **answer}

        return Task(self.store, host, call, {"apiserver_port": ""}, gates_of=list)

    def planned(self, _carry, _target):
        def steps(batch):
            waits = ("before_restart_tasks", "proved") if len(batch) > 1 else ()
            hosts = {step: list(batch) if step in self.route else [] for step in ALL}
            return [{"name": it, "place": place(it), "hosts": hosts[it], "waits_for_batch": it in waits} for it in ALL]

        schedule = [{"title": it, "hosts": list(it), "steps": steps(it), "ends_turns": True} for it in self.batches]
        turn = {"version_before": "v1.34.3"}
        first = {host: {"node": host, "step": "begun", "turn": turn} for host in "".join(self.batches)}
        plan = {"schedule": schedule, "next": ["begun"], "carry": {"run": {}, "turns": first}, "rerun": "Run it again."}
        return {**plan, "rehearses_together": self.together}

    def continued(self, carry, target):
        node, step = carry["node"], carry["step"]
        self.done.append(f"{node}:{step}" + ("" if target == node else f"@{target}"))
        special = (self.answers.get(f"{node}:{step}") or [{}]).pop(0)
        if special in (SILENCE, FAILURE):
            return special
        later = [each for each in ALL[ALL.index(step) + 1 :] if each in self.route]
        up_to_a_call = later[: 2 if later and place(later[0]) == "tasks" else 1]
        answer = {"next": up_to_a_call, "row": {} if later else {"outcome": "restarted"}, **special}
        return {**answer, "carry": {"node": node, "step": "".join(answer["next"][-1:])}}

    def closed(self, carry, target):
        self.closing = (target, carry["stops"])
        return {"complete": not carry["stops"]}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    monkeypatch.setattr(turns, "PAUSE_SECONDS", 0)


def test_one_turn_ends_before_the_next_begins_and_each_step_runs_in_its_place():
    play = Play(["a", "b"])
    turn = "{0}:begun {0}:prepared@S {0}:restarted {0}:restored@S"
    assert " ".join(play.done) == f"{turn.format('a')} {turn.format('b')}"
    assert (play.report["complete"], play.closing) == (True, ("S", []))


def test_a_batch_spreads_over_the_servers_and_waits_for_itself_around_the_restart():
    assert " ".join(Play(["ab"], WITH_HOOK).done) == (
        "a:begun a:prepared@S b:begun b:prepared@T a:tasks b:tasks "
        "a:confirmed@S a:restarted b:confirmed@T b:restarted a:restored@S b:restored@T"
    )


def test_the_role_takes_no_step_that_the_module_does_not_name():
    play = Play(["a"], WITH_HOOK, {"a:prepared": [{"next": ["restored"]}]})
    assert play.done == ["a:begun", "a:prepared@S", "a:restored@S"]


def test_a_failure_lets_its_batch_finish_starts_no_other_and_stores_no_text_of_a_pod():
    play = Play(["ab", "c"], answers={"a:restarted": [FAILURE]})
    assert play.outcomes == {"a": "FAILED at restart (code 13)", "b": "restarted", "c": "not started"}
    assert (play.report["stopped"], play.report["reason"]) == (True, "a: It quotes a pod.")
    assert play.closing[1] == [{"node": "a", "reason": "It failed.", "is_rolled_back": False}]


@pytest.mark.parametrize("step", ["prepared", "confirmed", "restored"])
def test_a_turn_goes_on_through_another_server_and_later_turns_avoid_the_lost_one(step):
    play = Play(["a", "b"], WITH_HOOK, {f"a:{step}": [SILENCE]})
    after_the_loss = play.done[play.done.index(f"a:{step}@S") + 1 :]
    assert after_the_loss[0] == f"a:{step}@T"
    assert not [each for each in after_the_loss if each.endswith("@S")]
    assert [play.done.count(each) for each in ("a:tasks", "a:restarted", "b:tasks")] == [1, 1, 1]
    assert (play.outcomes, play.closing) == ({"a": "restarted", "b": "restarted"}, ("T", []))


@pytest.mark.parametrize("step", ["restarted", "restored"])
def test_a_call_without_an_answer_is_made_again_where_no_other_host_can_make_it(step):
    play = Play(["a"], answers={f"a:{step}": [SILENCE, SILENCE]}, servers="S")
    assert len([each for each in play.done if step in each]) == 3
    assert play.outcomes == {"a": "restarted"}


def test_with_every_server_lost_the_report_names_the_cordon():
    play = Play(["a", "b"], answers={"a:restored": [SILENCE] * (1 + turns.TRIES)})
    assert play.outcomes == {"a": "FAILED in the proof", "b": "not started"}
    assert "Possibly still cordoned or claimed: a" in play.report["summary"]


@pytest.mark.parametrize("route", [USUAL, WITH_HOOK])
def test_a_late_restart_is_checked_again_and_the_users_tasks_are_not_repeated(route):
    play = Play(["a"], route, {"a:restarted": [LATE]})
    assert play.done[play.done.index("a:restarted") :] == [
        "a:restarted",
        "a:confirmed@S",
        "a:restarted",
        "a:restored@S",
    ]
    assert play.outcomes == {"a": "restarted"}


def test_a_deferral_of_the_rest_asks_no_later_host():
    play = Play(["a", "b", "c"], answers={"b:begun": [DEFERRED]})
    assert play.done[-1] == "b:begun"
    assert (play.outcomes, play.report["stopped"]) == ({"a": "restarted", "b": "deferred", "c": "deferred"}, False)


@pytest.mark.parametrize(
    ("failing", "begun", "outcomes"),
    [
        ("", "adcb", ["restarted"] * 4),
        ("a", "a", ["FAILED", "not", "not", "not"]),
        ("c", "adc", ["restarted", "not", "FAILED", "restarted"]),
    ],
)
def test_rehearsals_go_together_after_the_first_and_none_starts_after_a_failure(failing, begun, outcomes):
    play = Play(["a", "b", "c", "d"], answers={f"{failing}:prepared": [FAILURE]}, together=True)
    assert "".join(each[0] for each in play.done if each.endswith("begun")) == begun
    assert [outcome.split()[0] for outcome in play.outcomes.values()] == outcomes
