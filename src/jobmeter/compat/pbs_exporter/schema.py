"""Puts together those of pbs_exporter's families that its flags choose."""

from collections.abc import Callable, Iterator, Sequence

from jobmeter.compat.pbs_exporter import cgroups, flags, jobs
from jobmeter.export.schema import PageEntry, Schema
from jobmeter.model.job import JobView, MeteredJob
from jobmeter.model.node import Node
from jobmeter.schedulers.pbs.allocation import allocation_of

# Dashboards call a job completed once it is absent.
_LINGER = 60


def create(node: Node) -> Schema:
    with_cgroups, with_jobs = flags.CGROUPS.value(node.flags), flags.JOBS.value(node.flags)
    families = [*(cgroups.families(node) if with_cgroups else ()), *(jobs.FAMILIES * with_jobs)]

    def describe(metered: MeteredJob) -> Iterator[PageEntry]:
        job = metered.view
        if job.scheduler != "pbs" or (with_jobs and not allocation_of(job.facts).full_id):
            return
        key = {"jobid": job.jobid, "runcount": (job.facts.run or 0) if with_jobs else ""}
        if with_cgroups and job.has_cgroup:
            yield PageEntry(cgroups.CGROUP, key, metered.meter)
        # Dashboards join GPUs to a job by `jobid` alone, so a rerun takes an ended run's place.
        if with_jobs and (job.live or not job.has_later_run):
            yield from jobs.describe(metered, key, node.hostname)

    node_text = _node_text(node) if flags.NODES.value(node.flags) else None
    return Schema(families, describe, node_text, _LINGER)


def _node_text(node: Node) -> Callable[[Sequence[JobView]], bytes]:
    # Only the head node pays for this import.
    from jobmeter.compat.pbs_exporter.nodes import PbsNodeCollector

    collector = PbsNodeCollector(flags.TIMEOUT.value(node.flags), node.health)
    return lambda jobs: collector.text()
