"""The schedulers, each found by the presence of its package."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from jobmeter import schedulers
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import NodeSide
from jobmeter.schedulers.protocol import Scheduler


@cache
def all_schedulers() -> Mapping[str, Scheduler]:
    """By name."""
    names = [found.name for found in pkgutil.iter_modules(schedulers.__path__) if found.ispkg]
    packages = (importlib.import_module(f"{schedulers.__name__}.{name}") for name in names)
    return {package.SCHEDULER.name: package.SCHEDULER for package in packages}


def node_sides(node: Node) -> list[NodeSide]:
    return [scheduler.node_side(node) for scheduler in all_schedulers().values()]
