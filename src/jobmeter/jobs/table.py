"""The node's jobs, live and lingering, and which of them a page shows."""

from collections.abc import Sequence
from itertools import count

from jobmeter.base.health import Health
from jobmeter.jobs.cgroups import MOST_JOBS
from jobmeter.jobs.job import Job
from jobmeter.jobs.published import JobObserver, PublishedJobs
from jobmeter.model.job import JobKey, JobState, MeteredJob


class JobTable:
    """For the tracker's thread alone. Others learn of its changes at each `publish`."""

    def __init__(
        self, published: PublishedJobs, observers: Sequence[JobObserver], health: Health
    ) -> None:
        self._published = published
        self._observers = observers
        self._health = health
        self._keys = count(1)
        self._jobs: dict[JobKey, Job] = {}
        self._ended: dict[Job, None] = {}  # the oldest first
        self._by_id: dict[str, tuple[Job, ...]] = {}
        # Since the last `publish`:
        self._changed: dict[Job, None] = {}
        self._finished: list[Job] = []
        self._dropped: list[JobKey] = []

    def new_key(self) -> JobKey:
        return next(self._keys)

    def get(self, key: JobKey) -> Job | None:
        return self._jobs.get(key)

    def runs(self, scheduler: str, jobid: str) -> list[Job]:
        """The oldest first."""
        return [job for job in self._by_id.get(jobid, ()) if job.scheduler == scheduler]

    def mark_changed(self, job: Job, only_samples: bool = False) -> None:
        if job.key in self._jobs:
            job.revision += not only_samples
            self._changed[job] = None

    def make_room(self) -> bool:
        while len(self._jobs) >= MOST_JOBS and self._ended:
            self.drop(next(iter(self._ended)))
        return len(self._jobs) < MOST_JOBS

    def add(self, job: Job) -> None:
        self._jobs[job.key] = job
        self._by_id[job.jobid] = (*self._by_id.get(job.jobid, ()), job)

    def add_restored(self, job: Job) -> None:
        """In the state that it has. If that is final, an earlier agent has announced it."""
        if not self.make_room():
            return
        self.add(job)
        if not job.live:
            self._ended[job] = None
        self.mark_changed(job)
        self._choose_among_twins(job)

    def export(self, job: Job) -> None:
        """Fix the job's labels. It takes the place of an ended job that has the same."""
        job.exported, job.run = True, job.facts.run
        for twin in self._twins(job):
            if twin.live and twin is not job:
                self._health.error(
                    "clash",
                    f"job {job.jobid}",
                    "two live jobs have this id and run number; only the newer is shown",
                )
            elif twin is not job:
                self.drop(twin)
        self._choose_among_twins(job)

    def set_state(self, job: Job, state: JobState) -> None:
        """A final job stays so."""
        if job.state is JobState.FINAL:
            return
        job.state = state
        if job.live:
            self._ended.pop(job, None)
        else:
            self._ended[job] = None
        if state is JobState.FINAL:
            self._finished.append(job)
        self.mark_changed(job)
        self._choose_among_twins(job)

    def finish_ended(self) -> None:
        for job in list(self._ended):
            self.set_state(job, JobState.FINAL)

    def drop(self, job: Job) -> None:
        """A run that has ended is final from here on, if it was not before."""
        if not job.live:
            self.set_state(job, JobState.FINAL)
        del self._jobs[job.key]
        self._ended.pop(job, None)
        self._changed.pop(job, None)
        self._dropped.append(job.key)
        if others := tuple(other for other in self._by_id.pop(job.jobid) if other is not job):
            self._by_id[job.jobid] = others
        self._choose_among_twins(job)

    def publish(self) -> None:
        """Hand all changes over at once, so that no page shows a part of them."""
        if not (self._changed or self._dropped):
            return
        changed, finished = ([*map(self._freeze, jobs)] for jobs in (self._changed, self._finished))
        dropped = self._dropped
        self._changed, self._finished, self._dropped = {}, [], []
        self._published.update(changed, dropped)
        for observer in self._observers:
            try:
                for job in finished:
                    observer.run_finished(job)
                observer.jobs_changed(changed, dropped)
            except Exception as error:  # the others must still hear of it
                self._health.internal_error("publishing jobs", error)
        self._published.note_endings(changed, dropped)

    def _freeze(self, job: Job) -> MeteredJob:
        runs = self.runs(job.scheduler, job.jobid)
        return job.freeze(has_later_run=any(run.shown and run.key > job.key for run in runs))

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
                self.mark_changed(twin)
