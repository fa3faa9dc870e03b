"""What the role knows of one roll and of each host's turn, and the options that follow from it. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from . import schedule
from .hosts import CONTROLLER, Host, Inquiry, Unavailable
from .plan import Plan
from .schedule import Batch
from .settings import Refusal, Settings, seconds
from .text import Data

# The part of a result that the report, or a later call, needs.
KEPT_KEYS = (
    *("rc", "timings", "evicted", "lost_work", "interruptions", "snapshot", "passed_over"),
    *("already_done", "restart_needed", "cordon_kept", "quorum", "restarted_at", "owed", "reasons"),
    *("static_pods", "agentless", "stayed", "deleted_data", "started_again"),
)
CLAIMED_HOOKS = ("before_restart", "verify", "after_restart")
# The options by which the module judges whether a node is done.
JOB_OPTIONS = ("roll_id", "resume_within", "tasks", "expect_reboot", "expect_version", "only_if")


@dataclass
class Failure:
    message: str
    code: int = 0  # With `step`, set if one of the role's own calls of the module failed.
    step: str = ""
    task: str = ""
    lost_host: str = ""
    diagnostics: str = ""
    findings: Data = field(default_factory=dict)  # From a hook's own call of the module.


@dataclass
class Turn:
    """How far a host has come."""

    steps_passed: int = 0
    finished_batch: int = -1
    began: float = 0
    ended: float = 0
    deferral: str = ""  # Why it was left for the next run.
    running_work: list[Data] = field(default_factory=list)  # The pods that outlasted the timeout, if that is why.
    ran_before_drain: bool = False  # Set for a turn that was deferred after those tasks.
    paused: Data | None = None  # The pause that its last call saw.
    call: str = ""  # The state of the call that runs, or that failed.
    hook: str = ""  # The hook that runs, or that failed.
    results: dict[str, Data] = field(default_factory=dict)  # By state.
    method: str = ""  # Of the restart that was sent.
    failure: Failure | None = None

    def note(self, state: str, result: Data) -> None:
        self.results[state] = {key: result[key] for key in KEPT_KEYS if key in result}
        if not result.get("failed"):
            self.paused = result.get("paused", self.paused)
            self.call = ""
            return
        self.failure = Failure(
            result.get("msg") or "The call failed.",
            code=result.get("rc", 0),
            step=result.get("step", ""),
            lost_host=result.get("lost_host", ""),
            diagnostics=result.get("diagnostics_path", ""),
        )

    def result(self, state: str) -> Data:
        return self.results.get(state, {})

    @property
    def needs_restart(self) -> bool:
        return bool(self.result("prepared").get("restart_needed", True))

    @property
    def needed_nothing(self) -> bool:
        return bool(self.result("prepared").get("already_done"))

    @property
    def passed_over(self) -> str:
        """`parked` or `unneeded`, if the node became so after the plan."""
        return self.result("prepared").get("passed_over") or ""


@dataclass(frozen=True)
class Deferred:
    """A node that is left for the next run."""

    turn: Turn
    options: Data
    holds_agents: bool  # It is a server that still lacks the version of an upgrade.


@dataclass
class RunProgress:
    """How a run has gone, through the rounds of `serial`."""

    scheduled: list[str] = field(default_factory=list)  # The nodes that were given a turn.
    durations: list[float] = field(default_factory=list)  # Of the batches that went.
    passed_over: dict[str, str] = field(default_factory=dict)  # `parked` or `unneeded`, by node.
    deferred: dict[str, Deferred] = field(default_factory=dict)  # By node.
    deferral: str = ""  # Why no further node starts. Running work defers only its own node, and is not noted here.
    printed: set[str] = field(default_factory=set)  # The topics of the plans so far.
    done: dict[str, tuple[Data, Data]] = field(default_factory=dict)  # By node, its entry as skipped and the options.
    paused: Data | None = None
    snapshot: str | None = None  # Its name, which is empty in check mode.

    def servers_behind(self) -> list[str]:
        return [node for node, deferred in self.deferred.items() if deferred.holds_agents]


@dataclass
class Roll:
    """One inclusion of the role, in one round of `serial`."""

    play: str
    check_mode: bool
    holder: str = ""
    began: float = 0
    forks: int = 1
    inclusion: int = 0  # How often the role has run before in this round.
    problem: str = ""  # Why the roll must not start.
    stores_problem: bool = False  # In the cluster. A bad value must change nothing, not even that.
    settings: dict[str, Settings] = field(default_factory=dict)  # Of the hosts to roll, in inventory order.
    later: list[str] = field(default_factory=list)  # The hosts that `serial` brings in later rounds.
    dropped: list[str] = field(default_factory=list)  # The hosts that the play had lost before.
    known: dict[str, Host] = field(default_factory=dict)  # Every host that was inspected, or that is parked.
    unavailable: dict[str, Unavailable] = field(default_factory=dict)  # These stop the roll, unless they are parked.
    inquiries: dict[str, Inquiry] = field(default_factory=dict)  # For the other hosts that may be asked.
    sought: set[str] = field(default_factory=set)  # What other hosts are asked for: `api` and `etcd`.
    search_errors: list[str] = field(default_factory=list)
    api_hosts: list[Host] = field(default_factory=lambda: [CONTROLLER])
    shared_options: Data = field(default_factory=dict)  # For every call that talks to the API.
    plan: Plan = field(default_factory=Plan)
    plan_diagnostics: list[str] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    deadline: float | None = None
    earlier: RunProgress = field(default_factory=RunProgress)
    closing_calls: list[Data] = field(default_factory=list)
    stopped: bool | None = None  # None until the table has been shown.

    @property
    def first_settings(self) -> Settings:
        """They stand in for those of the hosts that have not run the role yet."""
        return next(iter(self.settings.values()))

    @contextmanager
    def refusable(self) -> Iterator[None]:
        """Keeps a refusal as the roll's problem."""
        try:
            yield
        except Refusal as refusal:
            self.problem, self.batches = str(refusal), []

    def hosts(self) -> list[Host]:
        return self._known_among([*self.settings])

    def hosts_in_table(self) -> list[Host]:
        return self._known_among([*self.settings, *self.dropped])

    def scheduled(self) -> list[Host]:
        """The hosts that get a turn, in that order."""
        return [host for batch in self.batches if batch.restarts for host in batch.hosts]

    def awaited(self) -> list[Host]:
        """Under a `when` the later hosts may never come, and a roll that awaited them would never finish."""
        return [] if self.first_settings.conditional else self._known_among(self.later)

    def awaited_turns(self) -> list[Host]:
        idle = self.plan.idle_nodes()
        return [host for host in self.awaited() if host.node not in idle]

    def due_again(self) -> list[Host]:
        """Those that the resumed roll has done, and that have a reason in `only_if` once more."""

        def is_due(host: Host) -> bool:
            options = self.options_of(host)
            return not options["roll_id"] and bool(set(options["only_if"]) & set(host.reasons))

        return [host for host in self.hosts() if self.plan.action(host.node) == "skip" and is_due(host)]

    def known_done(self) -> list[Data]:
        """The entries of the nodes that an earlier round of `serial` found done.

        The cluster forgets a roll without an id once its deferred node is through, and knows it only to a run that
        names that node. The rounds after that node's would restart theirs a second time.
        """
        entries = []
        for host in (*self.hosts(), *self.awaited()):
            if host.node in self.earlier.done:
                entry, then = self.earlier.done[host.node]
                now = self.options_of(host)
                entries += [entry] if all(now[option] == then[option] for option in JOB_OPTIONS) else []
        return entries

    def place(self, host: Host) -> int:
        return len(self.earlier.scheduled) + self.scheduled().index(host) + 1

    def places(self) -> int:
        return len(self.earlier.scheduled) + len(self.scheduled()) + len(self.awaited_turns())

    def wants_snapshot(self) -> bool:
        return self.earlier.snapshot is None and any(settings.etcd_snapshot for settings in self.settings.values())

    def snapshot_before(self) -> Host | None:
        """The first server that restarts, if a snapshot is still to be taken."""
        servers = (host for host in self.scheduled() if host.server and self.plan.restarts(host.node))
        return next(servers, None) if self.wants_snapshot() else None

    def snapshot_host(self) -> Host:
        """The etcd member that is likeliest to be live."""
        members = [host for host in self.known.values() if host.has_etcd]
        if not members:
            raise Refusal(
                "rke2_rolling_restart_etcd_snapshot is true, but no server with an etcd member could be reached."
            )
        suspects = {*self.plan.parked, *(claim["node"] for claim in self.plan.claims)}
        return min(members, key=lambda host: (host.node in suspects, not host.has_live_etcd, not host.api_ready))

    def options_of(self, host: Host) -> Data:
        """The module's options that a host's settings ask for."""
        settings = self.settings.get(host.name, self.first_settings)
        tasks = {hook: os.path.basename(settings.hooks[hook]) for hook in CLAIMED_HOOKS}
        reboots = "auto" if settings.method == "auto" else settings.method == "reboot"
        # Without the API, the role has judged `only_if` itself.
        only_if = [] if settings.skips_api else settings.options["only_if"]
        return {**settings.options, "tasks": tasks, "expect_reboot": reboots, "only_if": only_if}

    def turn_options(self, host: Host, batch: Batch, course: RunProgress) -> Data:
        """For the calls of a node's turn that talk to the API."""
        options, scheduled = self.options_of(host), self.scheduled()
        start = scheduled.index(batch.hosts[0])
        remaining = (*scheduled[start:], *self.awaited_turns())
        same_id = [other.node for other in remaining if self.options_of(other)["roll_id"] == options["roll_id"]]
        # The cluster keeps the roll open, and so remembers what is done, only for the nodes that the calls name.
        left = [node for node, other in course.deferred.items() if other.options["roll_id"] == options["roll_id"]]
        passed_over = [*{**self.earlier.passed_over, **self.plan.passed_over()}]
        rehearsed = [*self.earlier.scheduled, *(other.node for other in scheduled[:start])]
        longest_timeout = max(seconds(self.options_of(other)["timeout"]) for other in batch.hosts)
        claim_for = schedule.claim_seconds(longest_timeout, len(batch.hosts), self.forks)
        return {
            **options,
            **self.shared_options,
            "name": host.node,
            "batch": [other.node for other in batch.hosts if other.node not in course.deferred],
            "nodes": [*dict.fromkeys([*left, *same_id, *passed_over])],
            "passed_over": passed_over,
            "reasons": {host.node: host.reasons},
            "rehearsed": rehearsed if self.check_mode else [],
            "claim_for": options["claim_for"] or claim_for,
        }

    def _known_among(self, names: Sequence[str]) -> list[Host]:
        return [self.known[name] for name in names if name in self.known]
