"""Clusters of other shapes, each in a lab of its own."""

import pytest
from lab.lifecycle import Lab

from .cluster import Cluster

pytestmark = pytest.mark.usefixtures("lab")


def test_single_server_is_restarted_without_a_drain(roll):
    with Lab("single").running() as lab:
        cluster = Cluster(lab.inventory)
        with cluster.workload(replicas=2, probe_seconds=1):
            pods = cluster.pods("web")
            restarted = cluster.count_restarts()

            roll(cluster).succeeds()

            assert restarted() == cluster.servers
            assert cluster.pods("web") == pods
            cluster.assert_whole()
            assert cluster.stored() == {}


def test_split_roles_under_the_names_of_k3s_through_sudo(roll):
    with Lab("split").running() as lab:
        cluster = Cluster(lab.inventory)
        with cluster.workload(replicas=2, probe_seconds=1):
            pods = cluster.pods("web")
            restarted = cluster.count_restarts()

            roll(cluster).succeeds()

            assert [(host.name, host.unit) for host in restarted()] == [
                ("e1", "k3s"),
                ("c1", "k3s"),
                ("a1", "k3s-agent"),
            ]
            assert not pods.keys() & cluster.pods("web").keys()
            cluster.assert_whole()
