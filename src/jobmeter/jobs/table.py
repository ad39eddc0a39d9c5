"""The jobs of the node, live and lingering, and which of them a page shows."""

import threading
from collections.abc import Iterator

from jobmeter.base.health import Health
from jobmeter.jobs.cgroups import MOST_JOBS
from jobmeter.jobs.job import Job, JobObserver


class Roster:
    """Every use needs `lock`. A page is rendered under it too, and so is one snapshot."""

    def __init__(self, health: Health) -> None:
        self.lock = threading.RLock()
        self.observers: list[JobObserver] = []
        self._health = health
        self._jobs: dict[Job, None] = {}
        self._ended: dict[Job, None] = {}
        self._by_id: dict[str, tuple[Job, ...]] = {}

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    def __contains__(self, job: Job) -> bool:
        return job in self._jobs

    def runs(self, scheduler: str, jobid: str) -> list[Job]:
        """The oldest first."""
        return [job for job in self._by_id.get(jobid, ()) if job.scheduler == scheduler]

    def announce(self, job: Job) -> None:
        """Tell the observers. Whoever changes a job calls this, under `lock`."""
        if job in self._jobs:
            for observer in self.observers:
                observer.job_changed(job)

    def make_room(self) -> bool:
        while len(self._jobs) >= MOST_JOBS and self._ended:
            self.drop(next(iter(self._ended)))
        return len(self._jobs) < MOST_JOBS

    def add(self, job: Job) -> None:
        self._jobs[job] = None
        self._by_id[job.jobid] = (*self._by_id.get(job.jobid, ()), job)

    def export(self, job: Job) -> None:
        job.exported, job.run = True, job.facts.run
        for twin in self._twins(job):
            if twin.live and twin is not job:
                self._health.error("clash", f"job {job.jobid}", "is here twice; the newer is shown")
            elif twin is not job:
                self.drop(twin)
        self._choose_among_twins(job)

    def retire(self, job: Job) -> None:
        self._ended[job] = None
        self._choose_among_twins(job)

    def revive(self, job: Job) -> None:
        job.ended_at = job.end_time = None
        self._ended.pop(job, None)
        self._choose_among_twins(job)

    def drop(self, job: Job) -> None:
        del self._jobs[job]
        self._ended.pop(job, None)
        if others := tuple(other for other in self._by_id.pop(job.jobid) if other is not job):
            self._by_id[job.jobid] = others
        job.shown = False
        for observer in self.observers:
            observer.job_dropped(job)
        self._choose_among_twins(job)

    def _twins(self, job: Job) -> list[Job]:
        """The exported jobs whose series have this one's labels."""
        same_id = self._by_id.get(job.jobid, ())
        return [other for other in same_id if other.exported and other.run == job.run]

    def _choose_among_twins(self, job: Job) -> None:
        twins = self._twins(job)
        chosen = max(reversed(twins), key=lambda twin: twin.live, default=None)
        for twin in twins:
            if twin.shown != (twin is chosen):
                twin.shown = twin is chosen
                if twin is not job:
                    self.announce(twin)
