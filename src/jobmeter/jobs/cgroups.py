"""The node's claimed cgroups, each with a meter that samples it from the moment it is found."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from jobmeter._native.sampler import Meter, Sampler, list_members
from jobmeter.base.health import Health
from jobmeter.cgroup.discovery import Discovery, Inodes
from jobmeter.cgroup.readings import CPU_USAGE, PROCESSES
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.job import JobKey

MOST_JOBS = 8192
# Nanoseconds. The kernel books the end of a process a little after the process has left.
_TRACE_OF_CPU = 2_000_000
_BYTES_OF_A_PID = 16
_CAUSES = {
    errno.EBADMSG: "the content is not in the format that the kernel writes",
    errno.E2BIG: (
        "has more than 4096 cgroups below it, or more than 16 levels of them, "
        "so its processes are not counted"
    ),
}


@dataclass(eq=False, slots=True)
class Cgroup:
    """One directory name, for as long as some hierarchy keeps the same inode under it."""

    path: str
    inodes: Inodes
    token: int
    meter: Meter
    found_at: float
    at_start: bool
    gone_at: float | None = None
    dormant: bool = False
    was_populated: bool = False
    idle_cpu: int = 0  # its CPU time when it was found, or when its last job ended

    jobid: str | None = None
    facts: Facts = UNKNOWN
    suspended: bool | None = None  # by the freezer
    ask_at: float = 0  # when to ask its scheduler about it again
    steps: dict[str, "Cgroup"] = field(default_factory=dict)
    job_key: JobKey | None = None
    former_job_key: JobKey | None = None

    @property
    def gone(self) -> bool:
        return self.gone_at is not None

    def has_run_something(self) -> bool:
        """A leftover has not, since it was found or its last job ended."""
        self.was_populated = self.was_populated or self.meter.populated
        return (
            self.was_populated or (self.meter.get(CPU_USAGE) or 0) > self.idle_cpu + _TRACE_OF_CPU
        )


class Cgroups:
    def __init__(self, sampler: Sampler, discovery: Discovery, health: Health) -> None:
        self._sampler = sampler
        self._discovery = discovery
        self._health = health
        self._tokens = count(1)
        self._by_token: dict[int, Cgroup] = {}
        self.by_path: dict[str, Cgroup] = {}

    def update(self, path: str, inodes: Inodes, now: float, at_start: bool) -> list[Cgroup]:
        """Record what is at `path` now. Returns those that went or came, in that order."""
        changed = []
        if known := self.by_path.get(path):
            if known.inodes == inodes:
                return []
            if known.inodes.items() & inodes.items():
                known.inodes = inodes
                self._attach(known)
                return [known]
            known.gone_at = now
            known.meter.detach()
            del self.by_path[path], self._by_token[known.token]
            changed.append(known)
        if inodes and len(self.by_path) >= 2 * MOST_JOBS:
            self._health.error(
                "limit",
                "cgroups",
                f"the limit of {2 * MOST_JOBS} is reached, so {path} is not measured",
            )
        elif inodes:
            token = next(self._tokens)
            cgroup = Cgroup(path, inodes, token, Meter(self._sampler, token), now, at_start)
            self.by_path[path] = self._by_token[token] = cgroup
            self._begin(cgroup, dormant=False)
            changed.append(cgroup)
        return changed

    def directories(self, cgroup: Cgroup) -> list[str]:
        return [self._discovery.directory(cgroup.path, source) for source in sorted(cgroup.inodes)]

    def outline(self, cgroup: Cgroup) -> object:
        """Cheap, and changes with the count of its children, or of its processes at a scrape."""
        try:
            links = [os.stat(directory).st_nlink for directory in self.directories(cgroup)]
        except OSError:
            links = []
        return links, cgroup.meter.get(PROCESSES)

    def has_members(self, cgroup: Cgroup) -> bool:
        """At this moment, which its meter may not know yet."""
        return any(list_members(each, _BYTES_OF_A_PID) for each in self.directories(cgroup))

    def new_meter(self) -> Meter:
        return Meter(self._sampler)

    def release(self, cgroup: Cgroup) -> None:
        """Its job has ended and keeps the meter. Another one watches for signs of life."""
        cgroup.former_job_key, cgroup.job_key = cgroup.job_key, None
        if not cgroup.gone:
            cgroup.meter = Meter(self._sampler, cgroup.token)
            self._begin(cgroup, dormant=True)

    def set_dormant(self, cgroup: Cgroup, dormant: bool) -> None:
        if cgroup.dormant != dormant:
            cgroup.dormant = dormant
            cgroup.meter.set_pace(dormant)

    def take_changed(self) -> Iterator[Cgroup]:
        """Those that the sampler has seen fill, empty, go, fail or have a kill."""
        for token in self._sampler.take_changed():
            if cgroup := self._by_token.get(token):
                self._report_faults(cgroup)
                yield cgroup

    def _begin(self, cgroup: Cgroup, dormant: bool) -> None:
        self._attach(cgroup)
        cgroup.dormant = dormant
        cgroup.meter.set_pace(dormant, is_new=not (cgroup.at_start or dormant))
        cgroup.idle_cpu = cgroup.meter.get(CPU_USAGE) or 0
        cgroup.was_populated = cgroup.meter.populated

    def _attach(self, cgroup: Cgroup) -> None:
        for source, inode in cgroup.inodes.items():
            directory = self._discovery.directory(cgroup.path, source)
            cgroup.meter.attach(
                source, directory, inode, self._discovery.is_root(cgroup.path, source)
            )
        cgroup.meter.refresh()
        self._report_faults(cgroup)

    def _report_faults(self, cgroup: Cgroup) -> None:
        for file, number in cgroup.meter.take_faults():
            subject = cgroup.path
            if file:
                subject = f"{self._discovery.directory(cgroup.path, file.source)}/{file.name}"
            self._health.error("cgroup", subject, _CAUSES.get(number) or os.strerror(number))
