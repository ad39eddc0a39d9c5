"""Asks one scheduler about its cgroups and its spool, each question under a deadline."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from jobmeter.base.clock import Backoff, Clock
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.health import Health
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.cgroup.inotify import Inotify
from jobmeter.jobs.cgroups import Cgroup, Cgroups
from jobmeter.jobs.freezers import Freezers
from jobmeter.jobs.lifecycle import NO_RECORD, Evidence, Lifecycle
from jobmeter.jobs.spools import Spools
from jobmeter.jobs.steps import StepFollower
from jobmeter.jobs.table import JobTable
from jobmeter.jobs.users import Users
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.schedulers.node_side import NodeSide, Record, Sighting

T = TypeVar("T")

_RETRY_AFTER_FAILURE = 1.0
_YOUTH = 60
_TIME_TO_START_A_TASK = 10
# A cgroup that was there before the agent is not being set up, so there is no hurry.
_IDENTIFY = {False: Backoff(0.01), True: Backoff(30)}
_INSPECT = {False: Backoff(0.01, 30), True: Backoff(30, 30)}
# One of root's processes can become the owner's with no other sign. However many jobs have no
# owner, one is asked again in so many seconds on average.
_SPAN_OF_A_RETRY = 10
_REREAD = Backoff(0.01, _YOUTH)


class TrackerParts(NamedTuple):
    """What the lookups of all schedulers share."""

    hierarchies: Sequence[Hierarchy]
    cgroups: Cgroups
    table: JobTable
    lifecycle: Lifecycle
    users: Users
    calls: DeadlineRunner
    clock: Clock
    health: Health


class _Inspection(NamedTuple):
    """The last one of a cgroup whose facts are not complete."""

    outline: object  # None if there is more to ask even while that stays the same
    ownerless_at: float  # its moment if it found no owner, else infinite


class Lookups:
    """Keeps the scheduler's cgroups by job id, and knows which ids are due for a review."""

    def __init__(self, scheduler: NodeSide, inotify: Inotify, parts: TrackerParts) -> None:
        self.scheduler = scheduler
        self.spools = Spools(scheduler, inotify, parts.health)
        self._freezers = Freezers(scheduler, inotify, self.touch)
        self._steps = StepFollower(
            scheduler, parts.hierarchies, parts.cgroups, inotify, parts.clock, self.touch
        )
        self._cgroups = parts.cgroups
        self._table = parts.table
        self._lifecycle = parts.lifecycle
        self._users = parts.users
        self._calls = parts.calls
        self._clock = parts.clock
        self._health = parts.health
        self._unidentified: dict[Cgroup, None] = {}
        self._half_known: dict[Cgroup, _Inspection] = {}
        self._by_jobid: dict[str, list[Cgroup]] = {}
        self._due: dict[str, float] = {}
        self._incomplete_since: dict[str, float] = {}
        self._list_at = 0.0

    def touch(self, cgroup: Cgroup) -> None:
        """Look at a cgroup again, since it is new, has changed or has gone."""
        if cgroup.ask_at != math.inf:
            cgroup.ask_at = 0
        self._half_known.pop(cgroup, None)
        if cgroup.jobid is None:
            self._unidentified[cgroup] = None
        else:
            self._due[cgroup.jobid] = 0

    def review_soon(self, jobid: str) -> None:
        self._due[jobid] = 0

    def read_steps(self, jobid: str) -> None:
        for job in self._table.runs(self.scheduler.name, jobid):
            if job.cgroup and job.step_tally:
                job.meter.refresh()
                self._steps.look(job)
                self._table.mark_changed(job, only_samples=True)
        self._table.publish()

    def check_for_suspensions(self) -> None:
        """For when inotify may have missed one."""
        for cgroup in chain.from_iterable(self._by_jobid.values()):
            if self._freezers.update(cgroup, self._cgroups.directories(cgroup)):
                self.touch(cgroup)

    def next_due(self) -> float:
        asked_again = (*self._unidentified, *self._half_known)
        waits = [*self._due.values(), *(cgroup.ask_at for cgroup in asked_again)]
        return min(waits + [self._list_at] * self.spools.needs_listing, default=math.inf)

    def work(self, at_start: bool) -> None:
        """Ask all that is due, and review the jobs concerned."""
        now = self._clock.monotonic()
        if self.spools.needs_listing and now >= self._list_at:
            self._list_spools()
        if touched := self.spools.take_touched():
            self._due.update(dict.fromkeys(sorted(touched, key=lambda id: (len(id), id)), 0))
            concerned = (cgroup for jobid in touched for cgroup in self._by_jobid.get(jobid, ()))
            for cgroup in (*concerned, *self._unidentified):
                self.touch(cgroup)
        for cgroup in [cgroup for cgroup in self._unidentified if cgroup.ask_at <= now]:
            self._identify(cgroup)
        for cgroup in [cgroup for cgroup in self._half_known if cgroup.ask_at <= now]:
            self._look_again(cgroup)
        for jobid in [jobid for jobid, due in self._due.items() if due <= now]:
            try:
                due = self._review(jobid, at_start)
            except Exception as error:  # one job must not hold up the others
                self._health.internal_error("reviewing a job", error)
                due = now + _RETRY_AFTER_FAILURE
            if due == math.inf:
                del self._due[jobid]
            else:
                self._due[jobid] = due
        hangs = self._calls.hangs(self.scheduler.name, "spool")
        if hangs or self.spools.healthy is not None:
            self._health.report(self.scheduler.name, not hangs and bool(self.spools.healthy))

    def _ask(self, topic: Hashable, subject: str, call: Callable[[], T]) -> T | None:
        return self._calls.attempt(self.scheduler.name, topic, subject, call)

    def _list_spools(self) -> None:
        listing = self._ask("spool", "spool", self.spools.list_all)
        self.spools.needs_listing = listing is None
        if listing is None:
            self._list_at = self._clock.monotonic() + _RETRY_AFTER_FAILURE
        else:
            self.spools.adopt(listing)

    def _sighting(self, cgroup: Cgroup) -> Sighting:
        is_old = (
            cgroup.at_start or cgroup.gone or self._clock.monotonic() >= cgroup.found_at + _YOUTH
        )
        directories = self._cgroups.directories(cgroup)
        listed, readable = self.spools.listed, self.spools.readable
        return Sighting(cgroup.path, directories, listed, not is_old, cgroup.jobid, readable)

    def _identify(self, cgroup: Cgroup) -> None:
        sighting = self._sighting(cgroup)
        cgroup.jobid = self._ask(
            "identity", cgroup.path, partial(self.scheduler.identify, sighting)
        )
        if cgroup.jobid is not None or cgroup.gone:
            del self._unidentified[cgroup]
        if cgroup.jobid is not None:
            self._by_jobid.setdefault(cgroup.jobid, []).append(cgroup)
            self.touch(cgroup)
            return
        cgroup.ask_at = _IDENTIFY[cgroup.at_start].next_try(
            cgroup.found_at, self._clock.monotonic()
        )
        if sighting.is_young:
            cgroup.ask_at = min(cgroup.ask_at, cgroup.found_at + _YOUTH)
        else:
            self._cgroups.set_dormant(cgroup, True)
            self._health.error("unidentified", cgroup.path, "cannot determine its job id")

    def _review(self, jobid: str, at_start: bool) -> float:
        record, due = self._read_record(jobid)
        cgroups = self._by_jobid.get(jobid, [])
        earlier_runs = self._table.runs(self.scheduler.name, jobid)
        for cgroup in cgroups:
            if not (cgroup.gone or at_start):
                cgroup.meter.refresh()
        for job in earlier_runs:
            self._steps.look(job)
        for cgroup in cgroups:
            self._freezers.update(cgroup, self._cgroups.directories(cgroup))
            if not cgroup.gone:
                self._inspect(cgroup, jobid, record.facts if record else UNKNOWN)
            cgroup.facts, wait = self._users.complete(cgroup.facts)
            due = min(due, self._clock.monotonic() + wait)
        due = min(due, self._name_users(jobid))
        patience = self.scheduler.patience if self.spools.readable else 0
        entries = self.spools.entries(jobid)
        seen = Evidence(
            self.scheduler, jobid, record or NO_RECORD, entries, cgroups, patience, at_start
        )
        due = min(due, self._lifecycle.review(seen))
        for job in {*earlier_runs, *self._table.runs(self.scheduler.name, jobid)}:
            due = min(due, self._steps.catch_up(job))
        self._table.publish()
        if present := [cgroup for cgroup in cgroups if not cgroup.gone]:
            self._by_jobid[jobid] = present
        else:
            self._by_jobid.pop(jobid, None)
        return due

    def _name_users(self, jobid: str) -> float:
        """Name the owners that only process mode has told. Returns when to try again."""
        wait = math.inf
        for job in self._table.runs(self.scheduler.name, jobid):
            if job.live and job.lacks_cgroup and job.facts.user is None:
                facts, own_wait = self._users.complete(job.facts)
                self._lifecycle.add_facts(job, facts)
                wait = min(wait, own_wait)
        return self._clock.monotonic() + wait

    def _read_record(self, jobid: str) -> tuple[Record | None, float]:
        """The job's record, and when to read it again if no inotify event comes."""
        now = self._clock.monotonic()
        incomplete_since = self._incomplete_since.pop(jobid, now)
        if not (files := self.spools.files(jobid)):
            return None, math.inf
        answer = self._ask("spool", f"job {jobid}", partial(self.spools.read, jobid, files))
        if answer is None:
            # A spool that does not answer ends no job, and starts none.
            self._incomplete_since[jobid] = incomplete_since
            known = any(job.live for job in self._table.runs(self.scheduler.name, jobid))
            retry = _REREAD.next_try(incomplete_since, self._clock.monotonic())
            return Record(UNKNOWN) if known else Record(UNKNOWN, live_until=0), retry
        record, stamps = answer
        self.spools.note_stamps(jobid, stamps)
        if not record:
            return None, math.inf
        facts, wait = self._users.complete(record.facts)
        wait = min(wait, record.good_for)
        if not record.complete:
            self._incomplete_since[jobid] = incomplete_since
            wait = min(wait, _REREAD.next_try(incomplete_since, now) - now)
        return replace(record, facts=facts), now + wait

    def _inspect(self, cgroup: Cgroup, jobid: str, recorded: Facts) -> None:
        """Add to the cgroup's facts what its directories and processes tell."""
        if cgroup.ask_at > self._clock.monotonic():
            return
        known = cgroup.facts.overruled_by(recorded)
        call = partial(
            self.scheduler.inspect, self._sighting(cgroup), self.spools.files(jobid), known
        )
        # A user whose processes cannot be read without hanging holds up only that user's jobs.
        topic = ("tasks", jobid if known.uid is None else known.uid)
        outline = self._outline(cgroup)
        answer = self._ask(topic, f"job {jobid}", call)
        facts, complete = answer or (UNKNOWN, False)
        if facts.uid is not None and facts.uid == known.uid:
            facts = replace(facts, user=known.user)
        cgroup.facts = facts.overruled_by(cgroup.facts)
        cgroup.ask_at = math.inf if complete else self._next_look(cgroup)
        self._half_known.pop(cgroup, None)
        if not complete:
            is_answered = answer and not self.scheduler.awaits_answer(facts)
            ownerless_at = self._clock.monotonic() if facts.uid is None else math.inf
            self._half_known[cgroup] = _Inspection(outline if is_answered else None, ownerless_at)

    def _look_again(self, cgroup: Cgroup) -> None:
        outline, ownerless_at = self._half_known[cgroup]
        retry_at = ownerless_at + _SPAN_OF_A_RETRY * len(self._half_known)
        if self._clock.monotonic() < retry_at and outline and outline == self._outline(cgroup):
            cgroup.ask_at = self._next_look(cgroup)
        else:
            self.touch(cgroup)

    def _outline(self, cgroup: Cgroup) -> object:
        """While this stays the same there is nothing new to ask. None if a task may be starting."""
        if cgroup.at_start or self._clock.monotonic() >= cgroup.found_at + _TIME_TO_START_A_TASK:
            return self._cgroups.outline(cgroup)
        return None if self._cgroups.has_members(cgroup) else "empty"

    def _next_look(self, cgroup: Cgroup) -> float:
        return _INSPECT[cgroup.at_start].next_try(cgroup.found_at, self._clock.monotonic())
