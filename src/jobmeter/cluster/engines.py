"""The schedulers that cluster mode reads. A new one is a module and a line here."""

from collections.abc import Callable

from jobmeter.base.commands import NotInstalled, Runner
from jobmeter.base.health import Health
from jobmeter.schedulers.cluster_side import ClusterSide
from jobmeter.schedulers.gridengine.cluster import GridEngineClusterSide
from jobmeter.schedulers.pbs.cluster import PbsClusterSide
from jobmeter.schedulers.slurm.cluster import SlurmClusterSide

# Slurm is first, since it ships a `qstat` of its own.
ENGINES: dict[str, Callable[[Runner, Health], ClusterSide]] = {
    "slurm": SlurmClusterSide,
    "pbs": PbsClusterSide,
    "gridengine": GridEngineClusterSide,
}


def find_engine(runner: Runner, health: Health, name: str | None) -> tuple[ClusterSide, str]:
    """The named scheduler or else the first that is installed, and its version."""
    causes: dict[str, None] = {}
    for candidate in [name] if name else ENGINES:
        engine = ENGINES[candidate](runner, health)
        try:
            return engine, engine.version()
        except NotInstalled as error:
            causes[str(error)] = None
    raise NotInstalled(f"found no {name or 'scheduler'} on {runner.place}: {'; '.join(causes)}")
