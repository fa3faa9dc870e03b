"""What the role remembers of one roll, and of each host's turn. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .hosts import CONTROLLER, Host, Inquiry, Unavailable
from .settings import Refusal, Settings
from .text import Data


@dataclass
class Failure:
    message: str
    for_cluster: str = ""  # The message without any text from a tenant's pod, where that differs.
    code: int = 0  # With `step`, set if one of the role's own calls of the module failed.
    step: str = ""
    task: str = ""
    diagnostics: str = ""
    findings: Data = field(default_factory=dict)  # From a hook's own call of the module.


@dataclass
class Turn:
    """How far a host has come."""

    next: list[str] = field(default_factory=list)  # The task files to run, and then the call to make.
    carry: Data = field(default_factory=dict)
    answered: float = 0  # When `carry` arrived.
    batch: int = -1  # The last that it has begun.
    finished_batch: int = -1
    call: str = ""  # The step that runs, or that failed.
    results: list[Data] = field(default_factory=list)
    row: Data = field(default_factory=dict)  # What the module has said of the turn so far, for the table.
    lost_servers: set[str] = field(default_factory=set)
    patience: float = 0  # For how many seconds the module expects the host of the next call to be away.
    needs_detour: bool = False  # It cannot go on as it was queued.
    failure: Failure | None = None
    way_back: list[str] = field(default_factory=list)  # The module's `next`, in case the turn goes no further.
    rollback: Turn | None = None  # It takes its steps as a turn of its own, so that the first failure is kept.
    is_rollback: bool = False
    is_queued: bool = False  # The tasks of this rollback are.

    def has_finished(self, batch: int) -> bool:
        return not self.failure and self.latest.finished_batch >= batch

    @property
    def latest(self) -> Turn:
        return self.rollback or self

    @property
    def hook(self) -> str:
        """The task file that is due, runs, or has failed."""
        return self.next[0] if self.next and self.next[0].endswith("_tasks") else ""


@dataclass(frozen=True)
class Batch:
    """Hosts that go side by side, as the plan has them."""

    title: str
    hosts: list[str]
    steps: list[Data]  # In order. Each has its `name`, its `place`, and the `hosts` that may need it.
    ends_turns: bool  # Without the API, a later batch proves the restart.
    api_hosts: list[Host]


@dataclass
class Roll:
    """One inclusion of the role, in one round of `serial`."""

    play: str
    holder: str = ""
    began: float = 0
    inclusion: int = 0  # How often the role has run before in this round.
    problem: str = ""  # Why the roll must not start.
    stores_problem: bool = False  # In the cluster. A bad value must change nothing, not even that.
    settings: dict[str, Settings] = field(default_factory=dict)  # Of the hosts to roll, in inventory order.
    later: list[str] = field(default_factory=list)  # The hosts that `serial` brings in later rounds.
    dropped: list[str] = field(default_factory=list)  # The hosts that the play had lost before.
    is_whole: bool = False  # Nothing narrows the run to a part of the cluster's group.
    known: dict[str, Host] = field(default_factory=dict)  # Every host that was inspected, or that is parked.
    unavailable: dict[str, Unavailable] = field(default_factory=dict)  # These stop the roll, unless they are parked.
    inquiries: dict[str, Inquiry] = field(default_factory=dict)  # For the other hosts that may be asked.
    search_errors: list[str] = field(default_factory=list)
    api_hosts: list[Host] = field(default_factory=lambda: [CONTROLLER])
    plan: Data = field(default_factory=dict)  # The part of its result that the report needs.
    batches: list[Batch] = field(default_factory=list)
    rehearses_together: bool = False  # In check mode, the batches after the first go side by side.
    carry: Data = field(default_factory=dict)  # From the plan, and at the end for the next round.
    snapshot: str | None = None  # Its name, which is empty in check mode.
    rows: list[Data] = field(default_factory=list)  # Of the rounds that have ended.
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

    def wants_snapshot(self) -> bool:
        return self.snapshot is None and any(settings.etcd_snapshot for settings in self.settings.values())

    def lacks_etcd(self) -> bool:
        """As under k3s with SQLite. A server that could not be asked may have a member."""
        is_certain = self.first_settings.may_lack_etcd and not self.search_errors
        return is_certain and not any(host.has_etcd for host in self.known.values())

    def seeks_server(self, is_likely_one: bool) -> bool:
        """Whether to ask a host outside the roll. Only a likely server is asked for the sake of a spare."""
        own = [host for host in self.known.values() if host.name in self.settings]
        wanted = 3 if is_likely_one else min(2, sum(host.api_ready for host in own) + 1)
        if not self.first_settings.on_controller and sum(host.api_ready for host in self.known.values()) < wanted:
            return True
        needs_etcd = self.wants_snapshot() and any(host.server for host in own)
        return needs_etcd and not any(host.has_live_etcd for host in self.known.values())

    def servers_for(self, number: int, host: str, lost: Collection[str] = ()) -> list[Host]:
        """Where a turn's API work can run, best first. A batch is spread out, since sshd limits its sessions."""
        batch = self.batches[number]
        start = (batch.hosts.index(host) + (number if self.rehearses_together else 0)) % len(batch.api_hosts)
        in_order = [*batch.api_hosts[start:], *batch.api_hosts[:start]]
        return [server for server in in_order if server.name not in lost]

    def snapshot_host(self) -> Host:
        """The etcd member that is likeliest to be live."""
        members = [host for host in self.known.values() if host.has_etcd]
        if not members:
            raise Refusal(
                "rke2_rolling_restart_etcd_snapshot is true, but no server with an etcd member could be reached."
            )
        suspects = self.plan["nodes_out"]
        return min(members, key=lambda host: (host.node in suspects, not host.has_live_etcd, not host.api_ready))
