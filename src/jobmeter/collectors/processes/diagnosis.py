"""What `doctor` says of the jobs that are measured by their processes."""

import os
from collections.abc import Iterator, Sequence

from jobmeter.base.findings import Finding
from jobmeter.cgroup.readings import PROCESSES
from jobmeter.jobs.job import Job
from jobmeter.model.node import Node

_MOST_NAMED = 5


def findings(node: Node, jobs: Sequence[Job]) -> Iterator[Finding]:
    counts = [job.meter.get(PROCESSES) for job in jobs]
    total = sum(filter(None, counts))
    yield Finding("ok", f"process mode: {total} processes of {len(jobs)} jobs, in {node.proc}")
    lacking = [job.jobid for job, count in zip(jobs, counts, strict=True) if count is None]
    if not lacking:
        return
    if node.is_this_machine and not os.access(node.proc / "1/status", os.R_OK):
        yield Finding(
            "fail",
            f"process mode: {node.proc} hides other users' processes",
            "add the group that its mount's gid= option names to the service's "
            "SupplementaryGroups=, and leave ProtectProc= unset",
        )
    else:
        yield Finding(
            "warn",
            f"process mode: no process found of {len(lacking)} jobs, "
            f"such as {', '.join(lacking[:_MOST_NAMED])}",
            "none, if they have started nothing on this node yet; in a container, run the agent "
            "in the host's namespace of pids",
        )
