"""The two labels of cgroup_exporter that are text from the kernel: CPU lists and executables."""

import math
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

from jobmeter._native.sampler import list_members
from jobmeter.agent import Agent, Service
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.files import read_file
from jobmeter.cgroup.hierarchies import source_of
from jobmeter.cgroup.readings import CPUSET
from jobmeter.export import labels
from jobmeter.jobs.job import Job

_MOST_CPUS = 8192
_CPU_LIST_PERIOD = 30
_MOST_PROCESSES = 32768
_LONGEST_PID_LINE = 8
_MOST_EXECUTABLES = 256
_PROC_TIMEOUT = 2


@dataclass(slots=True)
class Details:
    cpus: str = ""
    cpu_count: int | None = None  # as the sampler had it when `cpus` was read
    read_at: float = -math.inf
    executables: Mapping[str, int] = field(default_factory=dict)


def spell_out(cpu_list: bytes) -> str:
    """`0,1,2,8` from `0-2,8`."""
    spans = re.findall(rb"([0-9]{1,7})(?:-([0-9]{1,7}))?", cpu_list)
    cpus = (cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1))
    return ",".join(map(str, islice(cpus, _MOST_CPUS)))


def shorten(executable: bytes, longest: int) -> str:
    if len(executable) > longest:
        kept = longest // 2
        executable = executable[:kept] + b"..." + executable[len(executable) - kept :]
    return labels.clean(os.fsdecode(executable))


class DetailsReader(Service):
    """Keeps `details` current for the jobs that the schema has entered there."""

    def __init__(
        self, details: dict[Job, Details], longest_executable: int | None, agent: Agent
    ) -> None:
        self._details = details
        self._longest_executable = longest_executable
        self._agent = agent
        self._roster = agent.roster
        self._errands = DeadlineRunner()
        self._one_scrape = threading.Lock()

    def job_changed(self, job: Job) -> None:
        if not job.cgroup:
            self.job_dropped(job)
        elif job in self._details:
            self._read_cpus(job)

    def job_dropped(self, job: Job) -> None:
        self._details.pop(job, None)

    def before_page(self) -> None:
        # A list seldom changes unless its length does, and the sampler reads that anyway.
        stale = self._agent.clock.monotonic() - _CPU_LIST_PERIOD
        with self._roster.lock:
            for job, details in list(self._details.items()):
                if details.read_at < stale or details.cpu_count != job.meter.get(CPUSET):
                    self._read_cpus(job)
        if self._longest_executable:
            with self._one_scrape:
                self._read_executables(self._longest_executable)

    def stop(self) -> None:
        self._errands.close()

    def _directory(self, job: Job, controller: str) -> str:
        hierarchies = self._agent.hierarchies
        source = source_of(hierarchies, controller)
        return f"{hierarchies[-1 if source is None else source].path}/{job.cgroup_path}"

    def _read_cpus(self, job: Job) -> None:
        details, cpus = self._details[job], ""
        with suppress(OSError):  # the sampler reports this file's faults
            cpus = spell_out(read_file(f"{self._directory(job, 'cpuset')}/cpuset.cpus"))
        details.read_at, details.cpu_count = self._agent.clock.monotonic(), job.meter.get(CPUSET)
        if cpus != details.cpus:
            details.cpus = cpus
            self._roster.announce(job)

    def _read_executables(self, longest: int) -> None:
        with self._roster.lock:
            directories = {job: self._directory(job, "cpuacct") for job in self._details}
        counts: dict[Job, Mapping[str, int]] = {}
        with suppress(TimeoutError):
            call = partial(self._count_all, directories, longest, counts)
            self._errands.run("executables", call, _PROC_TIMEOUT)
        self._agent.node.health.report("executables", len(counts) == len(directories))
        with self._roster.lock:
            for job, details in list(self._details.items()):
                if details.executables != (counted := counts.get(job, {})):
                    details.executables = counted
                    self._roster.announce(job)

    def _count_all(
        self, directories: Mapping[Job, str], longest: int, counts: dict[Job, Mapping[str, int]]
    ) -> None:
        """Fills `counts` job by job, since its caller may stop waiting."""
        proc, name = bytes(self._agent.node.proc), cache(partial(shorten, longest=longest))
        for job, directory in directories.items():
            names = Counter(map(name, self._executables(directory, proc)))
            counts[job] = dict(names.most_common(_MOST_EXECUTABLES))

    def _executables(self, directory: str, proc: bytes) -> Iterator[bytes]:
        pids = list_members(directory, _MOST_PROCESSES * _LONGEST_PID_LINE)[:_MOST_PROCESSES]
        for pid in set(filter(bytes.isdigit, pids)):
            try:
                yield os.readlink(b"%s/%s/exe" % (proc, pid))
            except PermissionError:
                cause = "other users' executables are hidden without CAP_SYS_PTRACE"
                self._agent.node.health.error("executables", "--collect.proc", cause)
            except OSError:
                continue
