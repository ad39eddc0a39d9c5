import pytest


@pytest.fixture
def node(v2):
    """With the empty spools of two schedulers that make no cgroups there."""
    v2.gridengine.configure()
    v2.pbs.spool.mkdir(parents=True)
    return v2
