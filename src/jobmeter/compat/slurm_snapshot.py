"""Readings of a poll of Slurm that several tools' series share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.snapshot import Snapshot
from jobmeter.schedulers.slurm.cluster.jobs import SlurmJob
from jobmeter.schedulers.slurm.cluster.nodes import SlurmNode

SlurmSnapshot = Snapshot[SlurmJob, SlurmNode]


def add_sdiag(
    page: PageWriter, snapshot: SlurmSnapshot, prefix: str, lines: Mapping[str, str]
) -> None:
    """A series for each name, with the value on that line of sdiag."""
    values = snapshot.statistics.raw if snapshot.statistics else {}
    for name, line in lines.items():
        page.add_one(prefix + name, f"From sdiag: {line.replace('/', ', ')}.", values.get(line))


def by_partition(
    partitions: Iterable[str], nodes: Sequence[SlurmNode]
) -> dict[str, list[SlurmNode]]:
    members: dict[str, list[SlurmNode]] = defaultdict(list, {name: [] for name in partitions})
    for node in nodes:
        for partition in node.queues:
            members[partition].append(node)
    return members
