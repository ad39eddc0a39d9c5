"""Measures the jobs that have no cgroup. The rest of this package is loaded for the first."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from jobmeter.agent import Agent, Service
from jobmeter.base.findings import Finding
from jobmeter.cgroup import readings
from jobmeter.collectors.processes.totals import push_cpu_time
from jobmeter.jobs.job import Job

if TYPE_CHECKING:
    from jobmeter.collectors.processes.watcher import Watcher

_WAIT_FOR_CGROUP = 5
_READ_TIMEOUT, _SCRAPE_TIMEOUT, _ONE_SHOT_TIMEOUT = 1.0, 2.0, 30.0


def create(agent: Agent) -> Service:
    return ProcessMode(agent)


class ProcessMode(Service):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._schedulers = {desk.scheduler.name: desk.scheduler for desk in agent.tracker.desks}
        # Jobs whose cgroup is expected. A page takes up those that it has failed to come for.
        self._awaited: dict[Job, float] = {}
        self._followed: set[Job] = set()
        self._watcher: Watcher | None = None
        self._is_running = False

    def job_changed(self, job: Job) -> None:
        if not job.live or job.cgroup_path:
            self._awaited.pop(job, None)
        elif job.source != "processes":
            scheduler = self._schedulers[job.scheduler]
            if scheduler.expects_cgroup(job.facts):
                if not scheduler.may_have_processes(job.facts):
                    return
                # What the spool has listed since before the agent's start has had its time.
                wait = _WAIT_FOR_CGROUP if job.found_time else 0
                self._awaited.setdefault(job, time.monotonic() + wait)
                return
            self._awaited.pop(job, None)
            self._followed.add(job)
            job.source = "processes"
            self._agent.roster.announce(job)
            return
        if job in self._followed:
            if job.facts.cpu_time and not job.cgroup_path:
                meter = job.meter
                push_cpu_time(
                    job, meter.get(readings.CPU_USER) or 0, meter.get(readings.CPU_SYSTEM) or 0
                )
            self._tell(job)
            if job.cgroup_path:
                self._followed.remove(job)

    def job_dropped(self, job: Job) -> None:
        self._awaited.pop(job, None)
        if job in self._followed:
            self._followed.remove(job)
            self._tell(job)

    def start(self) -> None:
        with self._agent.roster.lock:
            self._is_running = True
            if self._watcher:
                self._watcher.start()

    def stop(self) -> None:
        with self._agent.roster.lock:
            self._is_running = False
            if self._watcher:
                self._watcher.stop()

    def before_page(self) -> None:
        self._take_up_overdue()
        if self._is_running and self._watcher and not self._watcher.is_idle:
            self._watcher.catch_up(_SCRAPE_TIMEOUT)

    def read_once(self) -> None:
        self._take_up_overdue()
        if self._watcher:
            self._watcher.survey_now()

    def pace(self) -> tuple[int, float]:
        if not self._watcher:
            return 0, 0
        return self._watcher.pace.ticks, 0 if self._watcher.is_idle else self._watcher.pace.interval

    def job_of(self, pid: int) -> Job | None:
        return self._watcher.job_of(pid) if self._watcher else None

    def findings(self) -> Iterable[Finding]:
        from jobmeter.collectors.processes import diagnosis

        jobs = [job for job in self._agent.roster if job.source == "processes"]
        return diagnosis.findings(self._agent.node, jobs) if jobs else ()

    def _take_up_overdue(self) -> None:
        with self._agent.roster.lock:
            now = time.monotonic()
            for job in [job for job, due in self._awaited.items() if due <= now]:
                del self._awaited[job]
                self._followed.add(job)
                self._tell(job)

    def _tell(self, job: Job) -> None:
        if not self._watcher:
            from jobmeter.collectors.processes.watcher import Watcher

            once = self._agent.tracker.is_one_look
            self._watcher = Watcher(self._agent, _ONE_SHOT_TIMEOUT if once else _READ_TIMEOUT)
            if self._is_running:
                self._watcher.start()
        self._watcher.tell(job)
