"""Who takes part in a roll, and whether the play lets them go safely. Pure decisions."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .text import Data, some

CLUSTER_GROUPS = ("rke2_cluster", "k8s_cluster")
SERVER_GROUPS = ("masters", "rke2_servers")
AGENT_GROUPS = ("workers", "rke2_agents")
CONTROLLER = {"host": "localhost", "kubeconfig": "", "become": False, "on_controller": True}


class Refusal(Exception):
    """The roll must not start. The text says why, and what to do."""


@dataclass(frozen=True)
class Play:
    groups: Mapping[str, Sequence[str]]
    hosts: Sequence[str]  # All that the pattern and --limit select.
    alive: Sequence[str]  # Those that have neither failed nor been unreachable.
    batch: Sequence[str]  # Those alive in the current round of `serial`.
    order: str


def check_spelling(prefix: str, given: Iterable[str], declared: Iterable[str]) -> None:
    """Refuses a variable that is nearly one of the role's, which would silently keep its default."""
    known = [name.removeprefix(prefix) for name in declared]
    for name in (name.removeprefix(prefix) for name in given if name.startswith(prefix)):
        if name not in known and (meant := difflib.get_close_matches(name, known, n=1, cutoff=0.8)):
            raise Refusal(f"{prefix}{name} is not a variable of the role. Did you mean {prefix}{meant[0]}?")


def agreed(members: Mapping[str, Data], key: str, variable: str) -> object:
    """The one value of a setting that cannot differ by host."""
    values = {str(member[key]): host for host, member in members.items()}
    if len(values) > 1:
        raise Refusal(f"{variable} must be the same for one roll, but differs between {some(list(values.values()))}.")
    return next(iter(members.values()))[key]


def cluster_hosts(play: Play, members: Mapping[str, Data]) -> Sequence[str]:
    """The cluster's group, in inventory order. A group that lacks one of the hosts may be another cluster's."""
    named = agreed(members, "cluster_group", "rke2_cluster_group_name")
    for name in [str(named)] if named else CLUSTER_GROUPS:
        if set(members) <= set(play.groups.get(name, ())):
            return play.groups[name]
    return ()


def later_hosts(play: Play, cluster: Sequence[str]) -> list[str]:
    """The hosts that `serial` will bring in later rounds. Refuses a play that has already lost a host."""
    concerned = [host for host in play.hosts if not cluster or host in cluster]
    lost = [host for host in concerned if host not in play.alive]
    if lost:
        raise Refusal(
            f"{some(lost)} failed, could not be reached or left earlier in this run, so the roll would be incomplete. "
            "Repair that, or leave those hosts out with --limit."
        )
    if len(play.batch) < len(play.alive) and play.order != "inventory":
        raise Refusal(f"With serial and order: {play.order}, the role cannot keep the nodes in order. Remove one.")
    coming = play.hosts[max(map(play.hosts.index, play.batch)) + 1 :]
    return [host for host in concerned if host in coming]


def spare_servers(play: Play, cluster: Sequence[str], first: Data, known: Mapping[str, Data]) -> list[str]:
    """The hosts that may have an API server, likeliest first. Group names are only a hint: the hosts are asked."""

    def hosts_of(named: str, usual: Sequence[str]) -> list[str]:
        return [host for name in ([named] if named else usual) for host in play.groups.get(name, ())]

    servers = hosts_of(first["servers_group"], SERVER_GROUPS)
    agents = hosts_of(first["agents_group"], AGENT_GROUPS)
    pool = cluster or (servers if first["servers_group"] else [*known])
    hopeful = [
        host for host in pool if (known[host]["has_api"] if host in known else host in servers or host not in agents)
    ]
    return sorted(hopeful, key=lambda host: host not in servers)


def facts(host: str, inspected: Data, settings: Data) -> Data:
    """What the roll needs to know of a host, from its `inspected` result."""
    if inspected.get("rc") != 0:
        raise Refusal(f"{host}: {inspected.get('msg', 'it was not inspected')}")
    read, given = inspected.get("node") or "", settings["node_name"]
    if given and given.lower() != read.lower() and inspected.get("node_source") == "certificate":
        raise Refusal(
            f"{host} is the node {read} by its kubelet's certificate, but rke2_node_name or "
            f"rke2_rolling_restart_node_name says {given}. One node would be drained and another restarted."
        )
    return {
        "host": host,
        # Node names are in lower case, and the module's results give them so.
        "node": (given or read).lower(),
        "server": "server" in inspected["roles"],
        "has_api": "control-plane" in inspected["roles"],
        "api_ready": inspected["api_ready"],
        "kubeconfig": inspected["kubeconfig"],
        "become": settings["become"],
        "on_controller": False,
    }


def check_hosts(now: Sequence[Data], later: Sequence[Data]) -> None:
    """Refuses two hosts that are one node, and a `serial` that would take an agent before a server."""
    seen: dict[str, str] = {}
    for host in (*now, *later):
        twin = seen.setdefault(host["node"], host["host"])
        if twin != host["host"]:
            raise Refusal(f"{twin} and {host['host']} are both the node {host['node']}. Leave one of them out.")
    agent = next((host for host in now if not host["server"]), None)
    for host in later:
        if agent and host["server"]:
            raise Refusal(
                f"With serial, the agent {agent['host']} would go before the server {host['host']}. "
                "Remove serial, since the role takes the nodes in turn by itself, or list the servers first."
            )
        if not host["server"]:
            agent = agent or host


def api_hosts(known: Sequence[Data], on_controller: bool, faults: Sequence[str]) -> list[Data]:
    """Where API work may run. With no ready server the others are tried, and the module names the cause."""
    if on_controller:
        return [CONTROLLER]
    capable = [host for host in known if host["has_api"]]
    if not capable and faults:
        raise Refusal(f"No server could be found to do the API work. {some(faults, shown=3)}")
    if not capable:
        raise Refusal(
            "No server with an API server could be reached. Put the servers in the cluster's "
            "group (rke2_cluster, k8s_cluster or the one in rke2_cluster_group_name), or set "
            "rke2_rolling_restart_kubeconfig to work from the controller."
        )
    return [host for host in capable if host["api_ready"]] or capable


def plan_calls(options_by_node: Mapping[str, Data]) -> list[Data]:
    """One call of `planned` for each set of options, with the nodes that it speaks for. The first gives the order."""
    calls: dict[str, Data] = {}
    for node, options in options_by_node.items():
        calls.setdefault(json.dumps(options, sort_keys=True), {"options": options, "for": []})["for"].append(node)
    distinct = list(calls.values())
    if len(distinct) == 1:
        return distinct
    # Each of those calls leaves out the nodes that are finished by its own id, so none has the whole order.
    timeout = distinct[0]["options"]["timeout"]
    return [{"options": {"resume_within": 0, "timeout": timeout}, "for": []}, *distinct]
