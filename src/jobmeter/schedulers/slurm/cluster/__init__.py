"""Slurm 20.02 and later, through the text output that has stayed the same since."""

import re
from collections.abc import Iterator, Mapping, Sequence

from jobmeter._native.cells import Cell, Row, fields_of, text
from jobmeter.base.commands import CommandError, NotInstalled, NotOffered, Runner
from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding
from jobmeter.base.health import Health
from jobmeter.model.queue import ClusterInventory, ClusterNode, QueuedJob, Statistics
from jobmeter.model.request import QueueLimits
from jobmeter.model.verdict import Verdict
from jobmeter.schedulers.cluster_side import ClusterSide
from jobmeter.schedulers.records import parse_each
from jobmeter.schedulers.slurm.cluster import (
    diagnosis,
    gpus,
    job_details,
    partitions,
    rows,
    sacct,
    sdiag,
    verdicts,
)
from jobmeter.schedulers.slurm.cluster.daemon_settings import DaemonSettings
from jobmeter.schedulers.slurm.cluster.jobs import SQUEUE_CELLS, SlurmJob, from_squeue
from jobmeter.schedulers.slurm.cluster.nodes import SINFO_COLUMNS, SlurmNode, from_sinfo
from jobmeter.schedulers.slurm.commands import ENVIRONMENT


def release(version: str) -> tuple[int, int]:
    """(25, 11), from `25.11.7`. Raises `ValueError`."""
    if not (match := re.fullmatch(r"([0-9]{1,2})\.([0-9]{2})(?:[.-].*)?", version)):
        raise ValueError(f"{version!r} is not a Slurm version such as 25.11")
    return int(match[1]), int(match[2])


class SlurmClusterSide(ClusterSide):
    name = "slurm"
    environment = ENVIRONMENT

    def __init__(self, runner: Runner, health: Health) -> None:
        super().__init__(runner, health)
        self._release = (0, 0)
        self._controller = DaemonSettings.of_controller()
        self._database = DaemonSettings.of_database()
        self._details = job_details.JobDetails(runner, health)

    def version(self) -> str:
        reply = self._runner.text("sinfo", "-V")
        if not (match := re.search(r"^slurm\S* ([0-9]{1,2}\.[0-9]{2}(?:[.-]\S*)?)$", reply, re.M)):
            raise CommandError(f"sinfo -V gave no version: {reply[:60]!r}")
        version = match[1]
        self._release = release(version)
        if self._release < (20, 2):
            raise UserError(
                f"Slurm {version} runs the columns of its output together, so it cannot be read"
                " safely: cluster mode needs Slurm 20.02 or later"
            )
        return version

    def cluster_name(self) -> str:
        if "ClusterName" not in self._controller.values:
            self._controller.refresh(self._runner)
        if not (name := self._controller.values.get("ClusterName")):
            raise CommandError("scontrol show config gave no ClusterName")
        return name.lower()

    def controller_account(self) -> tuple[str, int] | None:
        told = re.fullmatch(r"(\S+)\(([0-9]{1,10})\)", self._controller.values.get("SlurmUser", ""))
        return (told[1], int(told[2])) if told else None

    def hides_jobs(self) -> bool | None:
        return self._controller.hides("jobs") if self._controller.values else None

    def jobs(self) -> Sequence[QueuedJob]:
        # Without -r, a million waiting tasks are one row.
        command = ("squeue", "-a", "-h", "-t", "all", "--noconvert")
        jobs = parse_each(self._table(command, SQUEUE_CELLS), from_squeue, self._health, "jobs")
        self._controller.require_visible(self._runner, "jobs")
        if job_details.are_needed(self._controller.values):
            self._details.correct(jobs)
        return jobs

    def finished(self, since: float, until: float | None = None) -> Sequence[QueuedJob]:
        try:
            jobs = sacct.finished(self._runner, self._health, self._release, since, until)
        except (NotOffered, NotInstalled):
            # squeue lists each finished job for MinJobAge, which is five minutes by default.
            return []
        self._database.require_visible(self._runner, "jobs")
        return jobs

    def nodes(self) -> ClusterInventory[SlurmNode]:
        command = ["sinfo", "-a", "-h", "-N"]
        columns = list(SINFO_COLUMNS)
        if self._release >= (21, 8):
            columns.append("StateComplete")
        if self._release >= (23, 2):
            command.append("--future")
        found: dict[str, SlurmNode] = {}
        availabilities: dict[str, str] = {}

        def add(row: list[str]) -> SlurmNode:
            name, partition, availability = row[0], row[1].removesuffix("*"), row[2]
            node = found[name] = found.get(name) or from_sinfo(row)
            if partition and partition not in node.queues:
                node.queues.append(partition)
                availabilities[partition] = availability
            return node

        table = self._table(command, list(map(text, columns)))
        try:
            parse_each(table, add, self._health, "nodes")
        except CommandError as error:
            if "permission denied" in str(error):
                self._controller.require_visible(self._runner, "nodes", "partitions")
            raise
        return ClusterInventory(list(found.values()), availabilities)

    def queue_limits(self, inventory: ClusterInventory[ClusterNode]) -> Mapping[str, QueueLimits]:
        if not self._controller.values:
            self._controller.refresh(self._runner)
        return partitions.limits(self._runner, inventory, self._controller.values)

    def statistics(self) -> Statistics:
        return sdiag.parse(self._runner.text("sdiag"))

    def combine(
        self, jobs: Sequence[SlurmJob], inventory: ClusterInventory[SlurmNode] | None
    ) -> None:
        gpus.combine(jobs, inventory.nodes if inventory else None)

    def verdicts(self, job: SlurmJob) -> Sequence[Verdict]:
        return verdicts.of(job)

    def findings(self) -> Iterator[Finding]:
        return diagnosis.findings(self._runner, self._controller.values)

    def _table(self, command: Sequence[str], cells: Sequence[Cell]) -> Iterator[Row | ValueError]:
        separator = rows.new_separator()
        reply = self._runner.chunks(*command, "-O", rows.format_option(fields_of(cells), separator))
        return rows.rows(reply, separator, cells)
