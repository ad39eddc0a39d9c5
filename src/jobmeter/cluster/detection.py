"""Finds the scheduler that cluster mode reads, among those of the registry."""

from jobmeter.base.commands import NotInstalled, Runner
from jobmeter.base.health import Health
from jobmeter.schedulers.cluster_side import ClusterSide
from jobmeter.schedulers.registry import all_schedulers


def scheduler_names() -> list[str]:
    """The schedulers that have a cluster side, in the order in which they are tried."""
    orders = [(each.cluster_order, name) for name, each in all_schedulers().items()]
    return [name for _, name in sorted(pair for pair in orders if pair[0] is not None)]


def find_cluster_side(runner: Runner, health: Health, name: str | None) -> tuple[ClusterSide, str]:
    """That of the named scheduler or else of the first that is installed, and its version."""
    causes: dict[str, None] = {}
    for candidate in [name] if name else scheduler_names():
        side = all_schedulers()[candidate].cluster_side(runner, health)
        try:
            return side, side.version()
        except NotInstalled as error:
            causes[str(error)] = None
    raise NotInstalled(f"found no {name or 'scheduler'} on {runner.place}: {'; '.join(causes)}")
