import time

import pytest

from tests.compat.nodes import Node
from tests.support.stepped_agent import Stepped


@pytest.fixture
def v1(tmp_path):
    return Node(tmp_path / "v1", "v1")


@pytest.fixture
def v2(tmp_path):
    return Node(tmp_path / "v2", "v2")


@pytest.fixture(params=["v1", "v2"])
def node(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stepped():
    made = []

    def start(node, *flags):
        made.append(Stepped(node.rootfs, *flags))
        made[-1].page()
        return made[-1]

    yield start
    for each in made:
        each.agent.stop()


@pytest.fixture
def pass_time(monkeypatch):
    """Moves the monotonic clock of this process on."""

    def skip(seconds):
        before = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: before() + seconds)

    return skip
