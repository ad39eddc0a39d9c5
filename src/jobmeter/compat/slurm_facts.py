"""A snapshot as Slurm's own records, for the pages that only Slurm has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.poll import Snapshot
from jobmeter.cluster.tally import Tally
from jobmeter.model.queue import ClusterInventory, ClusterNode, QueuedJob
from jobmeter.schedulers.slurm.cluster.jobs import SlurmJob
from jobmeter.schedulers.slurm.cluster.nodes import SlurmNode
from jobmeter.schedulers.slurm.cluster.sdiag import Sdiag


def slurm_jobs(jobs: Sequence[QueuedJob]) -> Sequence[SlurmJob]:
    return cast(Sequence[SlurmJob], jobs)


def slurm_tallies(snapshot: Snapshot) -> Sequence[Tally[SlurmJob]]:
    return cast(Sequence[Tally[SlurmJob]], snapshot.tallies)


def slurm_nodes(nodes: Sequence[ClusterNode]) -> Sequence[SlurmNode]:
    return cast(Sequence[SlurmNode], nodes)


def add_sdiag(page: PageWriter, snapshot: Snapshot, prefix: str, lines: Mapping[str, str]) -> None:
    """A series for each name, with the figure of that line of sdiag."""
    figures = snapshot.statistics.figures if isinstance(snapshot.statistics, Sdiag) else {}
    for name, line in lines.items():
        page.add_one(prefix + name, f"From sdiag: {line.replace('/', ', ')}.", figures.get(line))


def by_partition(
    inventory: ClusterInventory, nodes: Sequence[ClusterNode]
) -> dict[str, list[SlurmNode]]:
    members: dict[str, list[SlurmNode]] = defaultdict(list, {name: [] for name in inventory.queues})
    for node in slurm_nodes(nodes):
        for partition in node.queues:
            members[partition].append(node)
    return members
