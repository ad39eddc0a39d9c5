"""pbs_exporter's series. docs/migration.md lists where ours differ."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from jobmeter.base.health import Health
from jobmeter.compat.pbs_exporter import cgroups, jobs
from jobmeter.jobs.job import Job
from jobmeter.model.node import Node
from jobmeter.model.series import Family, PageEntry, Schema


def create(flags: argparse.Namespace, node: Node) -> Schema:
    families: list[Family] = []
    if flags.cgroup_enabled:
        families += cgroups.families(node)
    if flags.job_enabled:
        families += jobs.FAMILIES
    retired: set[Job] = set()

    def describe(job: Job) -> Iterator[PageEntry]:
        has_file = "id" in job.facts.details
        if job.scheduler != "pbs" or (flags.job_enabled and not has_file):
            return
        key = {"jobid": job.jobid, "runcount": (job.facts.run or 0) if flags.job_enabled else ""}
        if flags.cgroup_enabled and job.cgroup:
            yield PageEntry("pbs_cgroup", key, job.meter)
        if flags.job_enabled and (job.live or job not in retired):
            yield from jobs.describe(job, key, node.hostname)

    return Schema(
        families,
        describe,
        _node_text(flags.scrape_timeout, node.health) if flags.node_enabled else None,
        service=partial(jobs.Retirement, retired),
    )


def _node_text(timeout: int, health: Health) -> Callable[[], bytes]:
    # Only the head node pays for this import.
    from jobmeter.compat.pbs_exporter.nodes import PbsNodeCollector

    return PbsNodeCollector(timeout, health).text
