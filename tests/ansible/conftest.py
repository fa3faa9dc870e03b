import pytest
from playing import Site

import harness.client


@pytest.fixture(scope="session")
def control_plane():
    with harness.client.started() as client:
        yield client


@pytest.fixture
def site(control_plane, tmp_path):
    """Builds a cluster from the arguments of the harness's `reset`."""
    return lambda **spec: Site(control_plane, tmp_path, spec)
