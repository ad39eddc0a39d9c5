import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.c_programs import MEMORY_CHECKS, Builder
from tests.support.made_up_node import MadeUpNode
from tests.support.stepped_agent import StagedAgent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hundreds of tests start the program, which would compile itself each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """An agent that a test steps must not take a busy machine for a call that hangs."""
    monkeypatch.setattr("jobmeter.jobs.tracker._SPOOL_TIMEOUT", 60)
    monkeypatch.setattr("jobmeter.jobs.tracker._NSS_TIMEOUT", 60)
    monkeypatch.setattr("jobmeter.schedulers.slurm.spool._STEPD_TIMEOUT", 60)


@pytest.fixture
def impatient_of_nss(patience, monkeypatch):
    monkeypatch.setattr("jobmeter.jobs.tracker._NSS_TIMEOUT", 0.1)


@pytest.fixture(scope="session")
def c_builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("c"), MEMORY_CHECKS)


@pytest.fixture(params=["v1", "v2"])
def node(request, tmp_path):
    return MadeUpNode(tmp_path, request.param)


@pytest.fixture
def v1(tmp_path):
    return MadeUpNode(tmp_path, "v1")


@pytest.fixture
def v2(tmp_path):
    return MadeUpNode(tmp_path, "v2")


@pytest.fixture
def start():
    started = []

    def start(node, **settings):
        started.append(StagedAgent(node, **settings))
        return started[-1]

    yield start
    for staged in started:
        staged.agent.stop()
