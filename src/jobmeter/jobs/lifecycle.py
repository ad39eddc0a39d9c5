"""A job's life: found, exported, continued or requeued, ended, dropped.

Nothing here reads a spool or waits. The tracker brings what it has learnt about one job id, and
is told when to come back.
"""

import logging
import math
from collections.abc import Sequence
from typing import Protocol

from jobmeter.base.health import Health
from jobmeter.cgroup import readings
from jobmeter.jobs.cgroups import MOST_JOBS, Cgroup, Cgroups
from jobmeter.jobs.job import Job
from jobmeter.jobs.table import Roster
from jobmeter.model.facts import UNKNOWN
from jobmeter.schedulers.node_side import NodeSide, Record

log = logging.getLogger(__name__)

_NO_RECORD = Record(UNKNOWN, live_until=0)
_TIME_TO_TELL_RUNS_APART = 1.0
_SOON = 0.05
_TIME_TO_FILL = 60  # an empty cgroup is sampled for so long, in case a job is about to enter
_WAIT_FOR_ROOM = 30


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def time(self) -> float: ...


class Life:
    def __init__(
        self, roster: Roster, cgroups: Cgroups, linger: float, clock: Clock, health: Health
    ) -> None:
        self._roster = roster
        self._cgroups = cgroups
        self._linger = linger
        self._clock = clock
        self._health = health
        self._come_back = math.inf

    def review(
        self,
        scheduler: NodeSide,
        jobid: str,
        record: Record | None,
        cgroups: Sequence[Cgroup],
        patience: float,
        at_start: bool,
    ) -> float:
        """Returns the monotonic time at which something is due even if nothing changes."""
        record = record or _NO_RECORD
        self._come_back = math.inf
        with self._roster.lock:
            for job in self._roster.runs(scheduler.name, jobid):
                self._update(job, record)
            for cgroup in cgroups:
                if not cgroup.job and self._shows_a_job(cgroup, record):
                    self._admit(scheduler, jobid, record, cgroup, cgroup.at_start and at_start)
            if self._keeps_live(record) and not self.has_live_run(scheduler, jobid):
                self._admit(scheduler, jobid, record, None, at_start)
            for job in self._roster.runs(scheduler.name, jobid):
                self._settle(job, patience)
            for cgroup in cgroups:
                self._pace(cgroup)
        return self._come_back

    def has_live_run(self, scheduler: NodeSide, jobid: str) -> bool:
        with self._roster.lock:
            return any(job.live for job in self._roster.runs(scheduler.name, jobid))

    def _due(self, moment: float) -> bool:
        """Whether the moment has come. If not, the tracker is asked back for it."""
        if self._clock.monotonic() >= moment:
            return True
        self._come_back = min(self._come_back, moment)
        return False

    def _keeps_live(self, record: Record) -> bool:
        return not self._due(self._clock.monotonic() + record.live_until - self._clock.time())

    def _describes(self, record: Record, job: Job) -> bool:
        run = record.facts.run
        if run is not None and job.recorded_run is not None:
            return _is_run_of(record, job)
        if run is None or not job.live:
            return job.live
        # A new cgroup inherits neither a closed run nor one that an earlier cgroup has had.
        if record.ending and job.found_time is not None:
            return False
        runs = self._roster.runs(job.scheduler, job.jobid)
        return not any(_is_run_of(record, other) and not other.live for other in runs)

    def _update(self, job: Job, record: Record) -> None:
        described = self._describes(record, job)
        if described:
            job.facts = job.facts.updated(record.facts)
            job.recorded_run = record.facts.run or job.recorded_run
        is_latest = job is self._roster.runs(job.scheduler, job.jobid)[-1]
        if (
            record.ending
            and job.recorded_run
            and (described or (is_latest and not record.facts.run))
        ):
            job.facts = job.facts.updated(record.ending)
            job.closed = True
            if record.ending.cpu_time:
                self._roster.announce(job)  # so that the count is in the meter before the end
        if not job.live:
            return
        if cgroup := job.cgroup:
            job.facts = cgroup.facts.updated(job.facts)
            job.steps.update(cgroup.steps)
            if cgroup.gone:
                job.cgroup = None
                self._cgroups.release(cgroup)
        requeued = job.recorded_run and record.facts.run and not described and not record.ending
        populated = job.cgroup and job.cgroup.meter.populated
        if requeued or not (populated or (described and self._keeps_live(record))):
            self._end(job)

    def _shows_a_job(self, cgroup: Cgroup, record: Record) -> bool:
        if cgroup.gone and cgroup.former_job:
            return False
        unused = not (cgroup.gone or cgroup.former_job)
        return cgroup.has_run_something() or (unused and self._keeps_live(record))

    def _admit(
        self,
        scheduler: NodeSide,
        jobid: str,
        record: Record,
        cgroup: Cgroup | None,
        at_start: bool,
    ) -> None:
        """Give a cgroup, or a record alone, to the run that it belongs to."""
        runs = [job for job in self._roster.runs(scheduler.name, jobid) if not job.cgroup]
        earlier = runs[-1] if runs else None
        continues = earlier is not None and self._continues(scheduler, earlier, record, cgroup)
        if continues is None and cgroup and not cgroup.gone:  # noqa: SIM102
            if not self._due(cgroup.found_at + _TIME_TO_TELL_RUNS_APART):
                self._due(self._clock.monotonic() + _SOON)
                return

        meter = cgroup.meter if cgroup else self._cgroups.new_meter()
        if earlier and continues:
            job = earlier
            if job.cgroup_path or not cgroup:
                meter.absorb(job.meter, same_cgroup=not cgroup or cgroup.former_job is job)
            job.meter = meter
            self._roster.revive(job)
        else:
            if earlier and earlier.live:
                self._end(earlier)
            if not self._roster.make_room():
                self._health.error("limit", "jobs", f"more than {MOST_JOBS}; {jobid} is left out")
                self._due(self._clock.monotonic() + _WAIT_FOR_ROOM)
                return
            found_time = None if at_start else self._clock.time()
            job = Job(scheduler.name, jobid, meter, self._clock.monotonic(), found_time)
            self._roster.add(job)
        if cgroup:
            job.cgroup, job.cgroup_path, job.source, cgroup.job = cgroup, cgroup.path, "cgroup", job
        self._update(job, record)

    def _continues(
        self, scheduler: NodeSide, earlier: Job, record: Record, cgroup: Cgroup | None
    ) -> bool | None:
        run = record.facts.run
        if run and earlier.recorded_run and run != earlier.recorded_run:
            return False
        if cgroup and cgroup.former_job is earlier:
            return True
        if earlier.closed:
            return False
        same_run = run is not None and run == earlier.recorded_run
        if (earlier.live and not earlier.cgroup_path) or (same_run and not cgroup):
            return True
        later = (cgroup.facts if cgroup else UNKNOWN).updated(record.facts)
        return scheduler.continues(earlier.facts, later, listed=earlier.live or same_run)

    def _end(self, job: Job) -> None:
        job.meter.finish()
        job.ended_at, job.end_time = self._clock.monotonic(), self._clock.time()
        if job.cgroup:
            self._cgroups.release(job.cgroup)
            job.cgroup = None
        if not (job.exported or job.facts.run or job.meter.get(readings.CPU_USAGE)):
            self._roster.drop(job)  # a cgroup made for a job that never started
            return
        self._roster.retire(job)
        log.info("job ended", extra={"fields": _summary(job)})

    def _settle(self, job: Job, patience: float) -> None:
        if job.ended_at is not None and self._due(job.ended_at + self._linger):
            self._roster.drop(job)
            return
        for name, step in list(job.steps.items()):
            if step.gone_at is not None or not job.live:
                step.meter.finish()
            if step.gone_at is not None and self._due(step.gone_at + self._linger):
                del job.steps[name]
                if job.cgroup:
                    job.cgroup.steps.pop(name, None)
        may_wait = job.live and job.found_time is not None and job.facts.run is None
        waits_since = job.found_at
        if (cgroup := job.cgroup) and not (cgroup.former_job or cgroup.at_start):
            waits_since = cgroup.found_at  # it may have waited to be identified already
        if not job.exported and (not may_wait or self._due(waits_since + patience)):
            self._roster.export(job)
        self._roster.announce(job)

    def _pace(self, cgroup: Cgroup) -> None:
        if cgroup.gone:
            return
        unused = not (cgroup.at_start or cgroup.former_job)
        awake = cgroup.job or (unused and not self._due(cgroup.found_at + _TIME_TO_FILL))
        self._cgroups.set_dormant(cgroup, not awake)


def _is_run_of(record: Record, job: Job) -> bool:
    """Grid Engine gives every restart the same number, so there the start tells them apart."""
    start = record.facts.start_time
    began_again = job.closed and not record.ending and start not in (None, job.facts.start_time)
    return record.facts.run == job.recorded_run and not began_again


def _summary(job: Job) -> dict[str, object]:
    cpu = job.meter.get(readings.CPU_USAGE)
    peaks = [job.meter.get(readings.MEMORY_PEAK), job.meter.get(readings.MEMORY_SEEN_PEAK)]
    start, end = job.start_time, job.end_time
    summary = {
        "jobid": job.jobid,
        "run": job.run if job.exported else job.facts.run,
        "user": job.user,
        "seconds": round(end - start, 1) if start and end else None,
        "cpu_seconds": None if cpu is None else round(cpu / 1e9, 3),
        "memory_peak_bytes": max((peak for peak in peaks if peak is not None), default=None),
        "memory_resident_peak_bytes": job.meter.get(readings.RESIDENT_PEAK),
        "oom_kills": job.meter.get(readings.OOM_KILLS),
        "exit_code": job.facts.exit_code,
    }
    return {name: value for name, value in summary.items() if value is not None}
