"""Which hosts take part in a roll, which do its API work, and whether the play lets them go safely. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .settings import Refusal
from .text import Data, some

CLUSTER_GROUPS = ("rke2_cluster", "k3s_cluster", "k8s_cluster")
SERVER_GROUPS = ("masters", "rke2_servers", "server")
AGENT_GROUPS = ("workers", "rke2_agents", "agent")
DROPPED = (
    "failed, could not be reached or left earlier in this run, so the roll would be incomplete. "
    "Repair that, or exclude those hosts with --limit."
)


@dataclass(frozen=True)
class Play:
    groups: Mapping[str, Sequence[str]]
    hosts: Sequence[str]  # All that the pattern and --limit select.
    alive: Sequence[str]  # Those that have neither failed nor been unreachable.
    this_round: Sequence[str]  # Those alive in the current round of `serial`.
    order: str


@dataclass(frozen=True)
class Inquiry:
    """How to inspect a host."""

    host: str
    node_name: str
    become: bool
    unit: Data  # The options `service` and `data_dir`.
    carry: Data
    is_likely_server: bool = False


@dataclass(frozen=True)
class Unavailable:
    """A host that could not be inspected."""

    node_name: str  # From its variables, if they give one.
    why: str
    is_away: bool = True  # If not, it answered, and the cause may be a bad value.


@dataclass(frozen=True)
class Host:
    """What `inspected` said of a host. Of a parked one that could not be asked, only the names are known."""

    name: str
    node: str = ""
    server: bool = False
    has_api: bool = False
    has_etcd: bool = False
    api_ready: bool = False
    apiserver_port: int | None = None
    kubeconfig: str = ""
    facts: Data | None = None  # For the plan.
    unit: Data = field(default_factory=dict)
    become: bool = False
    is_controller: bool = False

    @staticmethod
    def inspected(asked: Inquiry, result: Data) -> Host:
        name, node_name, read = asked.host, asked.node_name, result.get("node") or ""
        if node_name and node_name.lower() != read.lower() and result.get("node_source") == "certificate":
            raise Refusal(
                f"{name} is the node {read} by its kubelet's certificate, but rke2_node_name or "
                f"rke2_rolling_restart_node_name says {node_name}. One node would be drained and another restarted."
            )
        return Host(
            name,
            # Node names are in lower case, and the module's results give them so.
            node=(node_name or read).lower(),
            server="server" in result["roles"],
            has_api="control-plane" in result["roles"],
            has_etcd="etcd" in result["roles"],
            api_ready=result["api_ready"],
            apiserver_port=result["apiserver_port"],
            kubeconfig=result["kubeconfig"],
            facts=result["carry"],
            unit=asked.unit,
            become=asked.become,
        )

    @property
    def has_live_etcd(self) -> bool:
        """Without an API server to ask, a member counts as live if its host answers."""
        return self.has_etcd and (self.api_ready or not self.has_api)

    def as_delegate(self) -> Data:
        """What a task needs to run on this host."""
        return {
            "host": self.name,
            "become": self.become,
            "kubeconfig": self.kubeconfig,
            "on_controller": self.is_controller,
        }


CONTROLLER = Host("localhost", is_controller=True)


def cluster_hosts(play: Play, group: str, rolled: Sequence[str]) -> Sequence[str]:
    """The cluster's group, in inventory order. A group that lacks one of the hosts may be another cluster's."""
    for name in [group] if group else CLUSTER_GROUPS:
        if set(rolled) <= set(play.groups.get(name, ())):
            return play.groups[name]
    return ()


def dropped_hosts(play: Play, cluster: Sequence[str]) -> list[str]:
    """The cluster's hosts that the play has already lost."""
    return [host for host in play.hosts if host not in play.alive and (not cluster or host in cluster)]


def later_hosts(play: Play, cluster: Sequence[str]) -> list[str]:
    """The hosts that `serial` will bring in later rounds."""
    if len(play.this_round) < len(play.alive) and play.order != "inventory":
        raise Refusal(f"With serial and order: {play.order}, the role cannot keep the nodes in order. Remove one.")
    coming = play.hosts[max(map(play.hosts.index, play.this_round)) + 1 :]
    return [host for host in coming if host in play.alive and (not cluster or host in cluster)]


def parked_node(host: str, node_name: str, parked: Collection[str]) -> str:
    """Which of the parked nodes a host is that cannot be asked. Empty if that is not certain."""
    name = (node_name or host).lower()
    if name in parked:
        return name
    # One of the two names may lack the domain.
    alike = [node for node in parked if node.startswith(f"{name}.") or name.startswith(f"{node}.")]
    return alike[0] if len(alike) == 1 and not node_name else ""


def why_unavailable(unavailable: Mapping[str, Unavailable]) -> str:
    """Gives each cause once."""
    by_cause: dict[str, list[str]] = {}
    for host, entry in unavailable.items():
        by_cause.setdefault(entry.why, []).append(host)

    def words(why: str, hosts: list[str]) -> str:
        return why if why.startswith(f"{some(hosts)} ") else f"{some(hosts)}{' ' if why == DROPPED else ': '}{why}"

    return some([words(why, hosts) for why, hosts in by_cause.items()], shown=3)


def possible_servers(
    play: Play, cluster: Sequence[str], servers_group: str, agents_group: str, known: Mapping[str, Host]
) -> dict[str, bool]:
    """The hosts that may have an API server, with whether that is likely, and those first. Groups are only a hint."""

    def hosts_of(named: str, usual: Sequence[str]) -> list[str]:
        return [host for name in ([named] if named else usual) for host in play.groups.get(name, ())]

    servers, agents = hosts_of(servers_group, SERVER_GROUPS), hosts_of(agents_group, AGENT_GROUPS)
    pool = cluster or (servers if servers_group else [*known])
    possible = [
        host for host in pool if (known[host].has_api if host in known else host in servers or host not in agents)
    ]
    likely = [host for host in possible if host in servers or host in known]
    return {host: host in likely for host in (*likely, *possible)}


def api_hosts(known: Sequence[Host], errors: Sequence[str]) -> list[Host]:
    """Where API work may run. With no ready server the others are tried, and the module names the cause."""
    capable = [host for host in known if host.has_api]
    if not capable and errors:
        raise Refusal(f"No server could be found to do the API work. {some(errors, shown=3)}")
    if not capable:
        raise Refusal(
            "No server with an API server could be reached. Put the servers in the cluster's "
            "group (rke2_cluster, k3s_cluster, k8s_cluster or the one in rke2_cluster_group_name), or set "
            "rke2_rolling_restart_kubeconfig to work from the controller."
        )
    return [host for host in capable if host.api_ready] or capable
