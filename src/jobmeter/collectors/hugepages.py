"""Huge pages, by the processes that map them: schedulers seldom turn the hugetlb controller on."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from jobmeter.base.files import read_file
from jobmeter.cgroup.readings import HUGETLB_OF_CGROUP, HUGETLB_OF_PROCESSES
from jobmeter.collectors.protocol import (
    Collector,
    Declaration,
    Report,
    Round,
    Services,
    Surroundings,
)
from jobmeter.model.job import JobKey, JobView
from jobmeter.model.series import Sample

# Mapping pages that are in use already does not show in the pool.
_RECOUNT = 15


class Pool:
    """The node's huge pages, of all sizes."""

    def __init__(self, surroundings: Surroundings) -> None:
        directory = surroundings.node.path("/sys/kernel/mm/hugepages")
        matches = (re.fullmatch("hugepages-([0-9]+)kB", path.name) for path in directory.glob("*"))
        self._sizes = {f"{directory}/{match[0]}": int(match[1]) << 10 for match in matches if match}

    def can_give(self) -> bool:
        return bool(self._bytes("nr_hugepages") or self._bytes("nr_overcommit_hugepages"))

    def in_use(self) -> int:
        return max(0, self._bytes("nr_hugepages") - self._bytes("free_hugepages"))

    def _bytes(self, name: str) -> int:
        return sum(int(read_file(f"{path}/{name}")) * size for path, size in self._sizes.items())


class HugePagesDeclaration(Declaration):
    """It fills `hpc_job_memory_hugetlb_bytes` where the job's cgroup does not count huge pages.

    Pages that several processes share count once as far as the pool's own count can show it, so
    the figure can be too high where two jobs, or a job and a service, both have some.
    """

    name = "hugepages"
    summary = "the huge pages that jobs' processes have mapped, on a node with a pool of them"
    interval = 0.75
    at_scrape = True
    need_depends_on_jobs = False

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._pool = Pool(surroundings)

    def is_needed(self, jobs: Sequence[JobView]) -> bool:
        with suppress(OSError, ValueError):
            return self._pool.can_give()
        return False

    def load(self, services: Services) -> Collector:
        return HugePagesCollector(self.surroundings, services, self._pool)


class HugePagesCollector(Collector):
    def __init__(self, surroundings: Surroundings, services: Services, pool: Pool) -> None:
        self._surroundings = surroundings
        self._services = services
        self._pool = pool
        self._counted: tuple[int, set[JobKey]] = (0, set())
        self._recount_at = -math.inf

    def collect(self, round: Round) -> Report:
        live = [job for job in round.jobs if job.live]
        in_use = self._pool.in_use()
        present = in_use, {job.key for job in live}
        if present == self._counted and round.now < self._recount_at:
            return Report()
        self._counted, self._recount_at = present, round.now + _RECOUNT
        mapped = dict(self._mapped(live)) if in_use else {job.key: [] for job in live}
        # What a job's largest process has is certainly that job's.
        certain = {key: max(sizes, default=0) for key, sizes in mapped.items()}
        unclaimed = max(0, in_use - sum(certain.values()))
        return Report(
            {
                key: [Sample({HUGETLB_OF_PROCESSES: min(sum(sizes), certain[key] + unclaimed)})]
                for key, sizes in mapped.items()
            }
        )

    def _mapped(self, jobs: Sequence[JobView]) -> Iterator[tuple[JobKey, list[int]]]:
        """For each job, the bytes that each of its processes has."""
        from jobmeter._native.procfs import read_huge_pages

        proc = os.fspath(self._surroundings.node.proc)
        for job in jobs:
            if (counted := self._services.read(job, HUGETLB_OF_CGROUP)) is not None:
                yield job.key, [counted]
            else:
                yield job.key, read_huge_pages(proc, self._services.processes_of(job))


DECLARATION = HugePagesDeclaration
