"""Decides when a run of a job begins, continues and ends. Nothing here reads a file or waits.

The states of a run:

    LIVE    Its cgroup has processes, or its scheduler's record keeps it live. A new run is not
            exported until its run number is known, or its scheduler's `patience` has run out.
    ENDING  Neither holds any more. The collectors at work take their last reading of it, for up
            to two seconds. With no collector at work this state is skipped.
    ENDED   The page shows it as ended. It goes back to LIVE, with its totals, if its cgroup
            fills again, or if a new cgroup or record continues it, as between an allocation's
            steps. A late record can still add facts, such as the exit code, and a collector
            that is slow has ten seconds more for its last reading.
    FINAL   None of that can happen any more, and the end is announced, once. A run is final at
            the latest `linger` after it left LIVE, when it must make room, or when an agent stops
            that cannot save it.

A run is dropped `linger` after the first scrape that showed its end, or a day after it left LIVE. A
cgroup that never ran anything is dropped as it is.

The sources of a run's facts, the most trusted first. Each fills only what those above leave open:

    1. The record with which the scheduler closed the run.
    2. The scheduler's present record, from its spool or our hook. Root has written it.
    3. Whatever was known before, so that a fact neither vanishes nor is replaced from below.
    4. The job's cgroup and its tasks, whose environments the job's owner controls.
    5. What a collector learns from the job's processes, which the owner controls too.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from jobmeter.base.clock import Clock
from jobmeter.base.health import Health
from jobmeter.cgroup import readings
from jobmeter.jobs.cgroups import MOST_JOBS, Cgroup, Cgroups
from jobmeter.jobs.job import Job
from jobmeter.jobs.restoring import Inheritance
from jobmeter.jobs.table import JobTable
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.job import MOST_PAST_STEPS, JobState, JobUpdate
from jobmeter.model.saved_run import Gap
from jobmeter.model.series import continued
from jobmeter.schedulers.node_side import NodeSide, Record

log = logging.getLogger(__name__)

NO_RECORD = Record(UNKNOWN, live_until=0, is_last=True)
_TIME_TO_TELL_RUNS_APART = 1.0
_SOON = 0.05
_TIME_TO_FILL = 60  # an empty cgroup is sampled for so long, in case a job is about to enter
_WAIT_FOR_ROOM = 30
_WAIT_FOR_CGROUP = 5
_WAIT_FOR_LAST_READINGS = 2
_WAIT_FOR_LATE_READINGS = 12
_WAIT_FOR_A_SCRAPE = 86400
_SPREAD_OF_A_START = 10  # between the files that tell it


class Evidence(NamedTuple):
    """All that the node shows of one job id at one moment."""

    scheduler: NodeSide
    jobid: str
    record: Record
    spool_entries: Sequence[str]
    cgroups: Sequence[Cgroup]
    patience: float  # how long a new run may wait for its number
    at_start: bool  # this is the agent's first look at the node

    @property
    def key(self) -> tuple[str, str]:
        return self.scheduler.name, self.jobid


class Lifecycle:
    def __init__(
        self,
        table: JobTable,
        cgroups: Cgroups,
        collectors_in_use: Callable[[], Mapping[str, bool]],
        linger: float,
        clock: Clock,
        health: Health,
    ) -> None:
        self._table = table
        self._cgroups = cgroups
        self._collectors_in_use = collectors_in_use
        self._linger = linger
        self._clock = clock
        self._health = health
        self._come_back = math.inf
        self._closings: dict[tuple[str, str], float] = {}  # those in the spools, as last reviewed
        self._remnants: dict[tuple[str, str], Facts] = {}  # of the runs that a reboot has ended
        self._began_time = clock.time()
        self.inheritance = Inheritance()

    def review(self, seen: Evidence) -> float:
        """Bring the id's runs up to date. Returns when to review it again if nothing changes."""
        self._come_back = math.inf
        if not seen.spool_entries:
            self._closings.pop(seen.key, None)
            self._remnants.pop(seen.key, None)
        for job in self._runs(seen):
            if seen.spool_entries and job.gaps and job.gaps[-1].cause == "reboot":
                self._remnants[seen.key] = job.facts
            self._update(job, seen.record)
        for cgroup in seen.cgroups:
            if not cgroup.job_key and self._shows_a_job(cgroup, seen.record):
                self._admit(seen, cgroup)
        is_kept_live = self._keeps_live(seen.record) and not self._is_left_by_a_reboot(seen)
        if is_kept_live and not any(job.live for job in self._runs(seen)):
            self._admit(seen, None)
        if self._has_missed_a_run(seen):
            self._admit_missed(seen)
        for job in self._runs(seen):
            self._advance(job, seen)
        for cgroup in seen.cgroups:
            self._pace(cgroup)
        return self._come_back

    def apply(self, job: Job, update: JobUpdate) -> bool:
        """Write a collector's update into its job. Returns whether the job needs a review."""
        if job.state is JobState.FINAL:
            return False
        if update.samples is not None:
            inherited = job.inherited_samples.get(update.collector, ())
            job.samples[update.collector] = continued(inherited, update.samples)
            self._table.mark_changed(job, only_samples=True)
        if update.source and update.source != job.source and not job.cgroup_path:
            job.source = update.source
            self._table.mark_changed(job)
        has_new_facts = bool(update.facts and self.add_facts(job, update.facts))
        if job.awaited_collectors and update.last_reading_of == job.ended_at:
            job.awaited_collectors -= {update.collector}
            return True
        return has_new_facts

    def note_scrape(self, job: Job) -> None:
        """A page has shown that the run has ended."""
        if not (job.live or job.scraped_time):
            job.scraped_time = self._clock.time()

    def add_facts(self, job: Job, facts: Facts) -> bool:
        """Fill only what is still unknown. Returns whether anything was."""
        if (known := facts.overruled_by(job.facts)) == job.facts:
            return False
        job.facts = known
        self._table.mark_changed(job)
        return True

    def _runs(self, seen: Evidence) -> list[Job]:
        return self._table.runs(seen.scheduler.name, seen.jobid)

    def _due(self, moment: float) -> bool:
        """Whether the moment has come. If not, the next review is asked for by then."""
        if self._clock.monotonic() >= moment:
            return True
        self._come_back = min(self._come_back, moment)
        return False

    def _keeps_live(self, record: Record) -> bool:
        return not self._due(self._clock.monotonic() + record.live_until - self._clock.time())

    def _describes(self, record: Record, job: Job) -> bool:
        """Whether the record is about this run, and not an earlier or later one of the same id."""
        run = record.facts.run
        if run is not None and job.recorded_run is not None:
            return _is_run_of(record, job)
        if run is None or not job.live:
            return job.live
        # A new cgroup inherits neither a closed run nor one that an earlier cgroup has had.
        if record.ending and job.found_time is not None:
            return False
        runs = self._table.runs(job.scheduler, job.jobid)
        long_ago = self._clock.monotonic() - self._linger  # an id can come round again
        ended = (other for other in runs if other.ended_at and other.ended_at > long_ago)
        return not any(_is_run_of(record, other) for other in ended)

    def _update(self, job: Job, record: Record) -> None:
        """Take in the facts of the record and the cgroup, and end the run if it is not live."""
        if job.state is JobState.FINAL:
            return
        if job.is_unconfirmed and _cannot_have_lasted(job, record):
            job.closed |= bool(job.recorded_run)
            self._end(job)
            job.is_unconfirmed = False
            return
        described = self._describes(record, job)
        if described:
            launch_time = job.facts.launch_time or record.facts.launch_time
            job.facts = replace(job.facts.overruled_by(record.facts), launch_time=launch_time)
            job.recorded_run = record.facts.run or job.recorded_run
        is_latest = job is self._table.runs(job.scheduler, job.jobid)[-1]
        closes_it = described or (is_latest and not record.facts.run)
        if record.opening and record.opening.run not in (None, job.recorded_run):
            closes_it = False  # a later run has come and gone too
        if record.ending and job.recorded_run and closes_it:
            if job.is_unconfirmed:
                job.over_by = min(job.over_by, record.closed_time or math.inf)
            job.facts = job.facts.overruled_by(record.ending)
            job.closed, job.over_by = True, min(job.over_by, record.over_by or math.inf)
        if not job.live:
            return
        if cgroup := job.cgroup:
            job.facts = cgroup.facts.overruled_by(job.facts)
            is_stopped = described and record.facts.suspended  # by a signal, with no freezer
            if cgroup.suspended not in (None, job.facts.suspended) and not is_stopped:
                job.facts = replace(job.facts, suspended=cgroup.suspended)
            job.steps.update(cgroup.steps)
            job.cgroup_inodes = tuple(cgroup.inodes.items())
            if cgroup.gone:
                job.cgroup = None
                self._cgroups.release(cgroup)
                if job.facts.allocation.ends_with_cgroup:
                    job.over_by = self._clock.time()
        requeued = job.recorded_run and record.facts.run and not described and not record.ending
        populated = job.cgroup and job.cgroup.meter.populated
        if requeued or not (populated or (described and self._keeps_live(record))):
            self._end(job)
        job.is_unconfirmed = False

    def _shows_a_job(self, cgroup: Cgroup, record: Record) -> bool:
        """Whether a cgroup that belongs to no run is more than a leftover."""
        if cgroup.gone and cgroup.former_job_key:
            return False
        unused = not (cgroup.gone or cgroup.former_job_key)
        return cgroup.has_run_something() or (unused and self._keeps_live(record))

    def _admit(self, seen: Evidence, cgroup: Cgroup | None) -> None:
        """Give a cgroup, or a record alone, to the run that it continues, or else to a new one."""
        earlier = next((job for job in reversed(self._runs(seen)) if not job.cgroup), None)
        continues = earlier is not None and self._continues(earlier, seen, cgroup)
        if continues is None and cgroup and not cgroup.gone:  # noqa: SIM102
            if not self._due(cgroup.found_at + _TIME_TO_TELL_RUNS_APART):
                self._due(self._clock.monotonic() + _SOON)
                return

        if earlier and continues:
            job = self._revive(earlier, cgroup)
        else:
            if earlier and earlier.live:
                self._end(earlier)
            if not self._table.make_room():
                cause = f"the limit of {MOST_JOBS} is reached, so job {seen.jobid} is left out"
                self._health.error("limit", "jobs", cause)
                self._due(self._clock.monotonic() + _WAIT_FOR_ROOM)
                return
            job = self._begin(seen, cgroup)
        if cgroup:
            job.cgroup, job.cgroup_path, cgroup.job_key = cgroup, cgroup.path, job.key
            job.source, job.lacks_cgroup = "cgroup", False
        self._update(job, seen.record)

    def _is_left_by_a_reboot(self, seen: Evidence) -> bool:
        """A spool on disk lists a run that died with the node, until its daemon tidies up."""
        ended, told = self._remnants.get(seen.key), seen.record.facts
        return bool(ended and told.run in (None, ended.run) and not _began_again(ended, told))

    def _has_missed_a_run(self, seen: Evidence) -> bool:
        """Whether the record newly closes a run that has come and gone with no agent looking."""
        key, record = seen.key, seen.record
        reviewed = self._closings.get(key)
        if not (record.opening and record.closed_time):
            return False
        self._closings[key] = record.closed_time
        run = record.opening.run
        is_known = any(job.recorded_run in (None, run) for job in self._runs(seen))
        if is_known or reviewed == record.closed_time:
            return False
        if record.closed_time > self._began_time and not seen.at_start:
            return not seen.cgroups
        is_recorded = (*key, str(run)) in self.inheritance.recorded
        return not is_recorded and record.closed_time > (self.inheritance.away_since or math.inf)

    def _admit_missed(self, seen: Evidence) -> None:
        if not (seen.record.opening and self._table.make_room()):
            return
        job = self._begin(seen, None)
        job.facts, job.found_time = seen.record.opening, None
        job.recorded_run, job.is_unconfirmed = job.facts.run, True
        since = self.inheritance.away_since if seen.at_start else None
        job.gaps = (Gap("agent_away", since, self._clock.time(), is_in_totals=False),)
        self._update(job, seen.record)

    def _continues(self, earlier: Job, seen: Evidence, cgroup: Cgroup | None) -> bool | None:
        """Whether a new cgroup or record goes on with `earlier`. None if it is too soon to say."""
        run = seen.record.facts.run
        if earlier.state is JobState.FINAL:
            return False
        if run and earlier.recorded_run and run != earlier.recorded_run:
            return False
        if cgroup and cgroup.former_job_key == earlier.key:
            return True
        if cgroup and self._has_ended_without(earlier, cgroup, seen.record):
            return True
        if earlier.closed:
            return False
        same_run = run is not None and run == earlier.recorded_run
        if (earlier.live and not earlier.cgroup_path) or (same_run and not cgroup):
            return True
        later = (cgroup.facts if cgroup else UNKNOWN).overruled_by(seen.record.facts)
        return seen.scheduler.continues(earlier.facts, later, listed=earlier.live or same_run)

    def _has_ended_without(self, job: Job, cgroup: Cgroup, record: Record) -> bool:
        """Whether a cgroup that was found while the run lasted is first reviewed after its end."""
        if job.cgroup_path or job.end_time is None or cgroup.at_start or cgroup.former_job_key:
            return False
        found_time = self._clock.time() - (self._clock.monotonic() - cgroup.found_at)
        return found_time <= min(job.end_time, record.closed_time or math.inf)

    def _begin(self, seen: Evidence, cgroup: Cgroup | None) -> Job:
        meter = cgroup.meter if cgroup else self._cgroups.new_meter()
        was_there = seen.at_start and (not cgroup or cgroup.at_start)
        found = self._clock.monotonic(), None if was_there else self._clock.time()
        job = Job(self._table.new_key(), seen.scheduler.name, seen.jobid, meter, *found)
        if was_there:
            job.gaps = (Gap("found_late", None, self._clock.time(), is_in_totals=True),)
        self._table.add(job)
        log.debug("job found", extra={"fields": {"jobid": job.jobid}})
        return job

    def _revive(self, job: Job, cgroup: Cgroup | None) -> Job:
        meter = cgroup.meter if cgroup else self._cgroups.new_meter()
        if job.cgroup_path or not cgroup:
            meter.absorb(job.meter, same_cgroup=not cgroup or cgroup.former_job_key == job.key)
        job.meter, job.ended_at, job.end_time, job.over_by = meter, None, None, math.inf
        job.awaited_collectors, job.scraped_time = frozenset(), None
        now = self._clock.time()
        job.gaps = tuple(gap._replace(to_time=gap.to_time or now) for gap in job.gaps)
        self._table.set_state(job, JobState.LIVE)
        return job

    def _end(self, job: Job) -> None:
        job.meter.finish()
        has_last_reading = bool(job.cgroup or job.facts.cpu_time)
        if job.cgroup:
            self._cgroups.release(job.cgroup)
            job.cgroup = None
        if not (job.exported or job.facts.run or job.meter.get(readings.CPU_USAGE)):
            self._table.drop(job)  # a cgroup made for a job that never started
            return
        job.ended_at, job.end_time = self._clock.monotonic(), min(self._clock.time(), job.over_by)
        if job.is_unconfirmed:
            _end_unseen(job, has_last_reading)
        job.awaited_collectors = frozenset(self._collectors_in_use())
        self._table.set_state(job, JobState.ENDING)
        log.debug("job is no longer live", extra={"fields": {"jobid": job.jobid}})

    def _advance(self, job: Job, seen: Evidence) -> None:
        """Do what follows from the passing of time, and mark the run for publication."""
        if not self._table.get(job.key):
            return  # it has made way for a twin
        self._forget_old_steps(job)
        if job.live:
            job.spool_entries = seen.spool_entries
            self._check_for_cgroup(job, seen.scheduler)
        if not job.exported and self._has_waited_for_run_number(job, seen.patience):
            self._table.export(job)
        self._table.mark_changed(job)
        if job.ended_at is None:
            return
        if job.state is JobState.ENDING:
            is_coming = any(map(self._collectors_in_use().get, job.awaited_collectors))
            if is_coming and not self._due(job.ended_at + _WAIT_FOR_LAST_READINGS):
                return
            self._table.set_state(job, JobState.ENDED)
        is_read = not job.awaited_collectors or self._due(job.ended_at + _WAIT_FOR_LATE_READINGS)
        is_settled = is_read and not self._may_still_change(job, seen)
        if is_settled or self._due(job.ended_at + self._linger):
            self._table.set_state(job, JobState.FINAL)
        leaves_at = job.ended_at + max(_WAIT_FOR_A_SCRAPE, self._linger)
        if job.scraped_time:
            left = min(self._linger, job.scraped_time + self._linger - self._clock.time())
            leaves_at = min(leaves_at, self._clock.monotonic() + left)
        if self._due(leaves_at):
            self._table.drop(job)

    def _forget_old_steps(self, job: Job) -> None:
        for name, step in list(job.steps.items()):
            if step.gone_at is not None or not job.live:
                step.meter.finish()
            if step.gone_at is not None and self._due(step.gone_at + self._linger):
                del job.steps[name]
                if len(job.past_steps) < MOST_PAST_STEPS:
                    step.meter.drop_trace()
                    job.past_steps[name] = step.meter
                if job.cgroup:
                    job.cgroup.steps.pop(name, None)

    def _check_for_cgroup(self, job: Job, scheduler: NodeSide) -> None:
        """Hand a run to process mode if it will have no cgroup, or if its cgroup is overdue."""
        if job.cgroup_path:
            return
        if not scheduler.expects_cgroup(job.facts):
            job.lacks_cgroup, job.source = True, "processes"
        elif scheduler.may_have_processes(job.facts) and not job.lacks_cgroup:
            # What the spool has listed since before the agent's start has had its time.
            wait = _WAIT_FOR_CGROUP if job.found_time else 0
            job.cgroup_due_at = job.cgroup_due_at or self._clock.monotonic() + wait
            job.lacks_cgroup = self._due(job.cgroup_due_at)

    def _has_waited_for_run_number(self, job: Job, patience: float) -> bool:
        if not job.live or job.found_time is None or job.facts.run is not None:
            return True
        since = job.found_at
        if (cgroup := job.cgroup) and not (cgroup.former_job_key or cgroup.at_start):
            since = cgroup.found_at  # it may have waited to be identified already
        return self._due(since + patience)

    def _may_still_change(self, job: Job, seen: Evidence) -> bool:
        """Whether `_update` could add to an ended run, or `_continues` take it up again."""
        leftovers = (cgroup for cgroup in seen.cgroups if not (cgroup.gone or cgroup.job_key))
        if any(cgroup.former_job_key == job.key for cgroup in leftovers):
            return True
        if job is not self._runs(seen)[-1]:
            return False
        if job.closed:
            return not seen.record.is_last
        # A record that went with no closing can come back, as when a spool is remounted.
        return bool(job.recorded_run) or seen.scheduler.may_continue(job.facts)

    def _pace(self, cgroup: Cgroup) -> None:
        if cgroup.gone:
            return
        unused = not (cgroup.at_start or cgroup.former_job_key)
        awake = cgroup.job_key or (unused and not self._due(cgroup.found_at + _TIME_TO_FILL))
        self._cgroups.set_dormant(cgroup, not awake)


def _cannot_have_lasted(job: Job, record: Record) -> bool:
    """Whether what the spool now lists under a restored run's id must be something else."""
    gap = job.gaps[-1]
    has_lost_its_cgroup = not (gap.is_in_totals or job.recorded_run)
    is_restarted = not record.ending and _began_again(job.facts, record.facts)
    return gap.cause == "reboot" or has_lost_its_cgroup or is_restarted


def _began_again(earlier: Facts, later: Facts) -> bool:
    starts = earlier.start_time, later.start_time
    return bool(starts[0] and starts[1] and starts[1] > starts[0] + _SPREAD_OF_A_START)


def _end_unseen(job: Job, has_last_reading: bool) -> None:
    """It has ended while the agent was away. Unless its scheduler says when, nobody knows."""
    *earlier, gap = job.gaps
    gap = gap._replace(is_in_totals=has_last_reading)
    if job.over_by == math.inf and job.facts.end_time is None and job.facts.walltime is None:
        job.end_time, gap = gap.from_time, gap._replace(to_time=None)
    job.gaps = (*earlier, gap)


def _is_run_of(record: Record, job: Job) -> bool:
    """Grid Engine gives every restart the same number, so there the start tells them apart."""
    start = record.facts.start_time
    began_again = job.closed and not record.ending and start not in (None, job.facts.start_time)
    return record.facts.run == job.recorded_run and not began_again
