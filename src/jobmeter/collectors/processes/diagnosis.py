"""What `doctor` says of the jobs that are measured by their processes."""

import os
from collections.abc import Iterator, Mapping

from jobmeter.base.findings import Finding, some_jobs
from jobmeter.base.text import counted
from jobmeter.model.node import Node


def findings(node: Node, counts: Mapping[str, int | None]) -> Iterator[Finding]:
    """`counts` are of each job's processes, by its id."""
    total, jobs = sum(filter(None, counts.values())), len(counts)
    yield Finding(
        "ok", f"process mode: {total} processes of {counted(jobs, 'job')}, in {node.proc}"
    )
    lacking = [jobid for jobid, count in counts.items() if count is None]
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
            f"process mode: found no process that belongs to {some_jobs(lacking)}",
            "none is needed if the jobs have not started anything on this node yet. If the agent "
            "is in a container, run it in the host's PID namespace",
        )
