"""What outlasts a poll: each start and each end counted once, and the lately finished jobs."""

import logging
from collections.abc import Sequence
from typing import Generic

from jobmeter.cluster.queue_counters import QueueCounters
from jobmeter.model.queue import INTERRUPTIONS, AnyJob

log = logging.getLogger(__name__)

# Finished jobs are asked for this far back again, for clocks that differ and records that lag.
OVERLAP_SECONDS = 300
LINGER_SECONDS = 300
# Starts and ends that are remembered only because one of the two lists is failing or behind.
_MOST_OLD_EVENTS = 500_000


class JobEvents(Generic[AnyJob]):
    """Finds the starts and ends of jobs by comparing polls, and counts them.

    It counts from `began` on, since what is older would be counted again after every restart.
    """

    def __init__(self, began: float) -> None:
        self.counters = QueueCounters()
        self.counts_from = 0  # what is older may have been counted and forgotten
        # Once a list has been read to its end, what it newly holds is new, whatever its clock says.
        self._listing_from = self._history_from = int(began)
        self._listed_at = began
        # Each with a time by which it had happened. Slurm gives a requeued job a new submission
        # time, and ids come round again, so a start has that time and an end is known by it.
        self._starts: dict[str, tuple[int, float]] = {}
        self._ends: dict[tuple[str, int | None], float] = {}
        # Each with the time at which it goes.
        self._finished: dict[str, tuple[AnyJob, float]] = {}
        self._departed: dict[tuple[str, int | None], tuple[AnyJob, float]] = {}
        self._active: dict[tuple[str, int | None], AnyJob] = {}

    def record(
        self,
        now: float,
        listed: Sequence[AnyJob] | None,
        history: Sequence[AnyJob] | None,
        history_until: float | None = None,
    ) -> None:
        """Take in a poll's two lists, either of which may have failed."""
        if listed is not None:
            self._take_listing(listed, now)
        if history is not None:
            last_runs = [job for job in history if not job.runs_again]
            self._take_history(last_runs, listed or (), history_until or now, now)
        self._finished = {key: kept for key, kept in self._finished.items() if kept[1] > now}
        self._departed = {key: kept for key, kept in self._departed.items() if kept[1] > now}

    def forget(self, history_from: float, now: float) -> None:
        """Forgets the jobs that neither list can bring again, and more if there is no room."""
        self._forget_until(min(history_from, self._listed_at - OVERLAP_SECONDS) - OVERLAP_SECONDS)
        if len(self._starts) + len(self._ends) <= _MOST_OLD_EVENTS:
            return
        times = [*self._ends.values(), *(seen for _, seen in self._starts.values())]
        old = sorted(seen for seen in times if seen < now - 2 * OVERLAP_SECONDS)
        if len(old) > _MOST_OLD_EVENTS:
            horizon = old[len(old) // 4]
            self._forget_until(horizon)
            self.counts_from = max(self.counts_from, int(horizon) + 1)
            log.warning(
                "too many job starts and ends to keep track of; those older than %.0f hours that "
                "are not counted yet will not be counted",
                (now - horizon) / 3600,
            )

    def lately_finished(self) -> list[AnyJob]:
        return [job for job, _ in self._finished.values()]

    def last_runs(self) -> list[tuple[AnyJob, int | None]]:
        """The lately finished jobs, each with the number of its run as `runs` has it."""
        listed = dict(self._departed.keys())
        return [
            (job, None if job.started is None else job.run or listed.get(job.jobid))
            for job in self.lately_finished()
        ]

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
        for jobid in [jobid for jobid, (_, seen) in self._starts.items() if seen <= horizon]:
            del self._starts[jobid]
        for key in [key for key, seen in self._ends.items() if seen <= horizon]:
            del self._ends[key]

    def _take_listing(self, listed: Sequence[AnyJob], now: float) -> None:
        oldest = max(self._listing_from, self.counts_from)
        ended = []
        for job in listed:
            if job.state == "pending":
                continue
            submitted = job.submitted
            if (start := self._starts.get(job.jobid)) and submitted and submitted < start[0]:
                submitted = start[0]  # that of its resizing, which the history gave first
            if self._count(job, submitted, oldest, now, now):
                ended.append(job)
        if ended:
            # The scheduler's clock may be behind ours, but not behind what it lists.
            latest = max(job.ended or job.started or job.submitted or 0 for job in listed)
            self._linger(ended, min(now, latest), now)
        self._note_departures(listed, now)
        self._listing_from, self._listed_at = 0, now

    def _take_history(
        self, history: Sequence[AnyJob], listed: Sequence[AnyJob], until: float, now: float
    ) -> None:
        oldest = max(self._history_from, self.counts_from)
        interrupted = {job.jobid for job in history if job.outcome in INTERRUPTIONS}
        queued = (job for job in listed if job.jobid in interrupted) if interrupted else ()
        requeued = {job.jobid for job in queued if job.state != "finished"}
        ended = []
        for job in history:
            submitted = job.submitted
            known = start[0] if (start := self._starts.get(job.jobid)) else None
            ran_again = known and submitted and submitted < known
            if job.outcome in INTERRUPTIONS and (ran_again or job.jobid in requeued):
                continue
            if known and not ran_again and submitted == job.started:
                # Slurm's record of a resized job has the time of the resizing for both.
                submitted = known
            # A scheduler may give more than was asked for, and then does so again.
            if self._count(job, submitted, oldest, max(until, job.ended or now), now):
                ended.append(job)
        self._linger(ended, now, now)
        if until >= now:
            self._history_from = 0

    def _count(
        self, job: AnyJob, submitted: int | None, oldest: int, seen: float, now: float
    ) -> bool:
        """Counts what is new of a job, and tells whether its end is."""
        if job.started is not None and submitted is not None:
            known, seen_before = self._starts.get(job.jobid) or (-1, 0.0)
            if submitted > known and job.started >= oldest:
                self.counters.count_start(job, now)
            self._starts[job.jobid] = (max(submitted, known), max(seen, seen_before))
        if not job.outcome:
            return False
        key = (job.jobid, submitted)
        is_new = key not in self._ends
        if is_new and (job.ended or 0) >= oldest:
            self.counters.count_end(job, now)
        self._ends[key] = max(seen, self._ends.get(key, 0))
        return is_new

    def _linger(self, ended: Sequence[AnyJob], their_time: float, now: float) -> None:
        for job in ended:
            if (age := max(0, their_time - (job.ended or their_time))) < LINGER_SECONDS:
                self._finished[job.jobid] = (job, now + LINGER_SECONDS - age)

    def _note_departures(self, listed: Sequence[AnyJob], now: float) -> None:
        before = self._active
        self._active = {
            (job.jobid, job.run): job for job in listed if job.state not in ("pending", "finished")
        }
        for key, job in before.items():
            if key in self._active:
                continue
            # After an outage, it may have ended at any time until now.
            if start := self._starts.get(job.jobid):
                self._starts[job.jobid] = (start[0], now)
            if now - self._listed_at <= LINGER_SECONDS:
                self._departed[key] = (job, now + LINGER_SECONDS)
