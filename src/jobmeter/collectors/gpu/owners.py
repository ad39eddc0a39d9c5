"""Which job a process on a GPU belongs to, by what the kernel says of it."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jobmeter.base.files import read_file
from jobmeter.model.job import JobKey, JobView


def cgroups_around(memberships: bytes) -> Iterator[str]:
    """From /proc/PID/cgroup: the process's cgroups and all above them, the innermost first."""
    for line in os.fsdecode(memberships).split("\n"):
        path = line.split(":", 2)[-1].strip("/")
        while path:
            yield path
            path = path.rpartition("/")[0]


def find_owners(
    proc: Path,
    pids: Iterable[int],
    jobs: Iterable[JobView],
    job_of_process: Callable[[int], JobKey | None],
) -> dict[int, JobKey]:
    """Paths are matched from the root, so a cgroup that a user names like a job's is none."""
    by_path = {job.cgroup_path: job.key for job in jobs}
    owners = {}
    for pid in pids:
        try:
            paths = cgroups_around(read_file(f"{proc}/{pid}/cgroup"))
        except OSError:
            continue
        # A job with no cgroup of its own comes before a watched cgroup that it runs in.
        if key := job_of_process(pid) or next(filter(None, map(by_path.get, paths)), None):
            owners[pid] = key
    return owners
