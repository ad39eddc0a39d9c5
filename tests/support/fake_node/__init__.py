"""The one builder of fake nodes: a root of plain files, which a test changes under the agent."""

from tests.support.fake_node.files import GIB, MIB, write
from tests.support.fake_node.node import FakeNode
from tests.support.fake_node.processes import ALICE, BOB

__all__ = ["ALICE", "BOB", "GIB", "MIB", "FakeNode", "write"]
