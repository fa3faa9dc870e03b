"""Turns the plan into batches of hosts. Pure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .hosts import Host, servers_first
from .plan import Plan

SHORTEST_CLAIM = 1800
# In timeouts. Alone, a node's claim rests only during the user's tasks and the restart. In a batch it also rests during
# another node's `prepared`, which takes up to 2.5 where it waits for work, and its last check and restart.
CLAIM_ALONE, CLAIM_IN_BATCH = 3, 5


@dataclass(frozen=True)
class Batch:
    """Hosts that go side by side."""

    hosts: list[Host]
    api_hosts: list[Host]
    restarts: bool = True
    restores: bool = True

    def names(self) -> list[str]:
        return [host.name for host in self.hosts]

    def api_host_of(self, name: str) -> Host:
        """A batch is spread over the servers, since sshd limits the sessions of one connection."""
        return self.api_hosts[self.names().index(name) % len(self.api_hosts)]


def planned_batches(plan: Plan, hosts: Sequence[Host], api_hosts: Sequence[Host]) -> list[Batch]:
    """The plan's batches, without the nodes that get no turn or that `serial` brings later."""
    idle = plan.idle_nodes()
    host_of = {host.node: host for host in hosts if host.node not in idle}
    groups = ([host_of[node] for node in batch if node in host_of] for batch in plan.batches)
    return _with_api_hosts([group for group in groups if group], api_hosts)


def batches_without_api(hosts: Sequence[Host], api_hosts: Sequence[Host]) -> list[Batch]:
    """Restarts every node, one at a time, and only then proves each."""
    alone = _with_api_hosts([[host] for host in servers_first(hosts)], api_hosts)
    return [
        Batch(batch.hosts, batch.api_hosts, restarts=restarts, restores=not restarts)
        for restarts in (True, False)
        for batch in alone
    ]


def _with_api_hosts(groups: Sequence[list[Host]], api_hosts: Sequence[Host]) -> list[Batch]:
    batches, live = [], list(api_hosts)
    for group in groups:
        batches.append(Batch(group, [server for server in live if server not in group] or list(live)))
        if not live[0].is_controller:
            # The next batch starts only once these are back, so they are live by then.
            live += [host for host in group if host.has_api and host not in live]
    return batches


def claim_seconds(timeout: int, batch_size: int, forks: int) -> int:
    """With fewer forks than nodes, a node's claim must outlast the calls of the rest of its batch."""
    timeouts = CLAIM_IN_BATCH * math.ceil(batch_size / forks) if batch_size > 1 else CLAIM_ALONE
    return max(SHORTEST_CLAIM, timeouts * timeout)
