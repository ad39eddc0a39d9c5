"""What outlasts a poll: each start and each end counted once, and the lately finished jobs."""

from collections.abc import Iterable, Sequence
from typing import Generic

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from jobmeter.model.queue import OUTCOMES, AnyJob

# Finished jobs are asked for this far back again, for clocks that differ and records that lag.
OVERLAP_SECONDS = 300
LINGER_SECONDS = 300
_MEMORY_SECONDS = 2 * OVERLAP_SECONDS
_MOST_CATCH_UP_SECONDS = 86400
_WAIT_BUCKETS = (10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)

# Slurm gives a requeued job a new submission time, and ids come round again.
_Key = tuple[str, int | None]


class JobEvents(Generic[AnyJob]):
    """Finds the starts and ends of jobs by comparing polls, and counts them.

    It counts from `began` on, since what is older would be counted again after every restart.
    """

    def __init__(self, began: float) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.finished_jobs = Counter(
            "hpc_queue_finished_jobs",
            "Jobs and array tasks that ended since this process began.",
            ["queue", "outcome"],
            registry=CollectorRegistry(),
        )
        self.waits = Histogram(
            "hpc_queue_wait_seconds",
            "Time from submission to start, of the jobs that started since this process began.",
            ["queue"],
            buckets=_WAIT_BUCKETS,
            registry=CollectorRegistry(),
        )
        self._began = int(began)
        self._read_up_to = began
        self._answered: set[str] = set()
        self._queues: set[str] = set()
        # Each with the time at which it was last listed.
        self._starts: dict[_Key, float] = {}
        self._ends: dict[_Key, float] = {}
        # Each with the time at which it goes.
        self._finished: dict[str, tuple[AnyJob, float]] = {}
        self._departed: dict[tuple[str, int | None], tuple[AnyJob, float]] = {}
        self._active: dict[tuple[str, int | None], AnyJob] = {}

    def since(self, now: float) -> float:
        """How far back to ask for finished jobs."""
        return max(self._read_up_to - OVERLAP_SECONDS, now - _MOST_CATCH_UP_SECONDS)

    def declare(self, queues: Iterable[str]) -> None:
        """Starts these queues' series at zero, so that a rate sees a queue's first job."""
        for queue in set(queues) - self._queues:
            self._queues.add(queue)
            self.waits.labels(queue)
            for outcome in OUTCOMES:
                self.finished_jobs.labels(queue, outcome)

    def record(
        self, now: float, listed: Sequence[AnyJob] | None, history: Sequence[AnyJob] | None
    ) -> None:
        """Take in a poll's two lists, either of which may have failed."""
        if listed is not None:
            self._count("listed", listed, now)
            self._note_departures(listed, now)
        if history is not None:
            # PBS may list more than was asked for, and so what has been forgotten below.
            horizon = now - _MOST_CATCH_UP_SECONDS - OVERLAP_SECONDS
            self._count("history", [job for job in history if (job.ended or now) >= horizon], now)
        elif listed is not None:
            # While the history fails `advance` is not called, and that may be for ever.
            self._forget_until(now - _MOST_CATCH_UP_SECONDS - _MEMORY_SECONDS)
        self._finished = {key: kept for key, kept in self._finished.items() if kept[1] > now}
        self._departed = {key: kept for key, kept in self._departed.items() if kept[1] > now}

    def advance(self, now: float) -> None:
        """Notes that every job that ended before `now` has been listed, and forgets old ones."""
        self._read_up_to = now
        self._forget_until(now - _MEMORY_SECONDS)

    def lately_finished(self) -> list[AnyJob]:
        return [job for job, _ in self._finished.values()]

    def runs(self) -> list[AnyJob]:
        """Jobs that run or lately ran, once for each id and run."""
        active = self._active
        ended = {key: job for key, (job, _) in self._departed.items() if key not in active}
        started = [job for job in self.lately_finished() if job.started is not None]
        known = {jobid for jobid, _ in (*active, *ended)} if started else ()
        for job in started:
            if (job.run or job.jobid not in known) and (job.jobid, job.run) not in active:
                ended.setdefault((job.jobid, job.run), job)
        return [*ended.values(), *active.values()]

    def _forget_until(self, horizon: float) -> None:
        for listed in (self._starts, self._ends):
            for key in [key for key, seen in listed.items() if seen <= horizon]:
                del listed[key]

    def _count(self, source: str, jobs: Sequence[AnyJob], now: float) -> None:
        # After a source's first answer, what it newly lists is new, whatever its clock says.
        oldest = 0 if source in self._answered else self._began
        self._answered.add(source)
        for job in jobs:
            if job.state == "pending":
                continue
            key = (job.jobid, job.submitted)
            if job.started is not None and job.submitted is not None:
                if key not in self._starts and job.started >= oldest:
                    self.waits.labels(job.queue).observe(max(0, job.started - job.submitted))
                self._starts[key] = now
            if job.outcome:
                if key not in self._ends:
                    self._end(job, source, oldest, now)
                self._ends[key] = now

    def _end(self, job: AnyJob, source: str, oldest: int, now: float) -> None:
        ended = job.ended or 0
        if ended >= oldest:
            self.finished_jobs.labels(job.queue, job.outcome).inc(job.tasks)
        if source == "listed" or ended >= oldest - LINGER_SECONDS:
            self._finished[job.jobid] = (job, now + LINGER_SECONDS)

    def _note_departures(self, listed: Sequence[AnyJob], now: float) -> None:
        before = self._active
        self._active = {
            (job.jobid, job.run): job for job in listed if job.state not in ("pending", "finished")
        }
        for key, job in before.items():
            if key not in self._active:
                self._departed[key] = (job, now + LINGER_SECONDS)
