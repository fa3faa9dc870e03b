import json
from pathlib import Path

import pytest

from lab.lifecycle import Lab

pytest.register_assert_rewrite(
    "cluster.cluster", "cluster.fragile", "cluster.playbook", "cluster.monitored", "cluster.services"
)

from .cluster import Cluster, eventually  # noqa: E402
from .playbook import ROLL, Run  # noqa: E402

# More than there are nodes, so that some node's drain has to wait for the budget.
REPLICAS = 6


def pytest_addoption(parser):
    parser.addoption("--inventory", help="an inventory of real hosts, instead of the lab's")


def pytest_configure(config):
    config.addinivalue_line("markers", "upgrades: runs first, so that the other checks get the current release")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("upgrades"))


@pytest.fixture(scope="session")
def lab_only(request):
    if request.config.getoption("inventory"):
        pytest.fail("this check runs only in the lab, not with --inventory", pytrace=False)


@pytest.fixture(scope="session")
def lab(lab_only):
    lab = Lab("five")
    if not lab.inventory.exists():
        pytest.fail("the lab is not up: run `make test-cluster`, or give --inventory=PATH", pytrace=False)
    return lab


@pytest.fixture(scope="session")
def loaded_cluster(request):
    given = request.config.getoption("inventory")
    cluster = Cluster(Path(given).resolve() if given else request.getfixturevalue("lab").inventory)
    assert len(cluster.servers) >= 3, "the checks need three servers"
    assert len(cluster.agents) >= 2, "the checks need two agents"
    with cluster.workload(replicas=REPLICAS, probe_seconds=1):
        yield cluster


@pytest.fixture
def cluster(loaded_cluster):
    eventually(loaded_cluster.assert_healthy, 60)
    return loaded_cluster


@pytest.fixture
def roll(tmp_path):
    """Starts the playbook. Keywords are the role's variables, without their prefix."""
    runs = []

    def start(cluster, *arguments, limit=(), playbook=ROLL, collections=None, **variables):
        if limit:
            arguments += ("--limit", ",".join(host.name for host in limit))
        extra = {f"rke2_rolling_restart_{name}": value for name, value in variables.items()}
        arguments = ("-e", json.dumps(extra), *arguments)
        runs.append(Run(cluster.inventory, tmp_path, *arguments, playbook=playbook, collections=collections))
        return runs[-1]

    yield start
    for run in runs:
        run.kill()
        print(run.output)
