"""Which job a process on a GPU belongs to, by what the kernel says of it."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain

from jobmeter.agent import Agent
from jobmeter.base.files import read_file
from jobmeter.jobs.job import Job


def cgroups_around(memberships: bytes) -> Iterator[str]:
    """From /proc/PID/cgroup: the process's cgroups and all above them, the innermost first."""
    for line in os.fsdecode(memberships).split("\n"):
        path = line.split(":", 2)[-1].strip("/")
        while path:
            yield path
            path = path.rpartition("/")[0]


def find_owners(agent: Agent, pids: Iterable[int], jobs: Iterable[Job]) -> dict[int, Job]:
    """Paths are matched from the root, so a cgroup that a user names like a job's is none."""
    by_path = {job.cgroup_path: job for job in jobs}
    owners = {}
    for pid in pids:
        try:
            paths = cgroups_around(read_file(f"{agent.node.proc}/{pid}/cgroup"))
        except OSError:
            continue
        # A job with no cgroup of its own comes before a watched cgroup that it runs in.
        followed = (service.job_of(pid) for service in agent.services)
        if job := next(filter(None, chain(followed, map(by_path.get, paths))), None):
            owners[pid] = job
    return owners
