import pytest

from tests.collectors.processes.made_up import SPOOL, Kernel
from tests.support.made_up_node import MadeUpNode
from tests.support.stepped_agent import SurveyingAgent


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """Deadlines run on the real clock, where a busy machine or a garbage collection misses them."""
    monkeypatch.setattr("jobmeter.collectors.processes.service._READ_TIMEOUT", 60)


@pytest.fixture
def node(tmp_path):
    (tmp_path / SPOOL / "active_jobs").mkdir(parents=True)
    return MadeUpNode(tmp_path)


@pytest.fixture
def kernel(node):
    return Kernel(node.rootfs)


@pytest.fixture
def staged(node, kernel):
    node.pbs_spool.mkdir(parents=True)
    staged = SurveyingAgent(node)
    yield staged
    staged.agent.stop()
