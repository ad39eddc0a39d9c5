"""What the package of a replaced node exporter declares."""

import argparse
from collections.abc import Sequence
from typing import Any

from jobmeter.base.files import whole_number
from jobmeter.base.flags import Flag
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.collectors.protocol import Declaration
from jobmeter.export.schema import Schema
from jobmeter.model.node import Node
from jobmeter.web.messages import Request, Response


class ReplacedExporter:
    """Every command that reads a node imports this, so `schema` imports the rest when chosen."""

    name: str  # for --metrics.schema
    flags: Sequence[Flag[Any]] = ()
    listen_address: str | None = None  # where Prometheus looks for its series, if not with ours
    excludes: Sequence[str] = ()  # the schemas that give the same series other labels

    def translate(self, flags: argparse.Namespace) -> None:
        """Set those of jobmeter's own flags that its flags stand for."""

    def schema(self, node: Node) -> Schema:
        raise NotImplementedError

    def collectors(self, flags: argparse.Namespace) -> Sequence[type[Declaration]]:
        """Those that only this schema needs."""
        return ()


class StandIn:
    """The command that takes an exporter's place, under its name."""

    name: str
    offered_schemas: Sequence[str]  # whose flags its --help shows

    def add_flags(self, parser: argparse.ArgumentParser) -> None:
        """Beyond the agent's, or in their place."""

    def schemas(self, given: list[str]) -> list[str]:
        """Those to serve, given the values of --metrics.schema."""
        return [self.name, *given]

    def prepare(self, flags: argparse.Namespace) -> None:
        """Before the node is read. Raises `UserError`."""

    def hierarchies(self, node: Node, found: list[Hierarchy]) -> list[Hierarchy]:
        """Those to read. Raises `UserError` if the node lacks what that exporter requires."""
        return found

    def answer_other_path(self, request: Request) -> Response:
        raise NotImplementedError


def positive_number(text: str) -> int:
    if not (number := whole_number(text)) or number > 1_000_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1000000")
    return number
