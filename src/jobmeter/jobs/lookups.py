"""Puts questions to one scheduler, each with a deadline, and keeps its cgroups by job id."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.health import Health
from jobmeter.jobs.cgroups import Cgroup, Cgroups
from jobmeter.jobs.lifecycle import Clock, Life
from jobmeter.jobs.spools import Spools
from jobmeter.jobs.users import Users
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.schedulers.node_side import NodeSide, Record, Sighting

T = TypeVar("T")

_FIRST_RETRY = 0.01
_FIRST_RETRY_OF_OLD_JOBS = 30
_RETRY_AFTER_FAILURE = 1.0
_GRID = 4
_LONGEST_BETWEEN_LOOKS = 30
_YOUTH = 60
_TIME_TO_START_A_TASK = 10


class Desk:
    def __init__(
        self,
        scheduler: NodeSide,
        spools: Spools,
        cgroups: Cgroups,
        life: Life,
        users: Users,
        errands: DeadlineRunner,
        timeout: float,
        clock: Clock,
        health: Health,
    ) -> None:
        self.scheduler = scheduler
        self.spools = spools
        self._cgroups = cgroups
        self._life = life
        self._users = users
        self._errands = errands
        self._timeout = timeout
        self._clock = clock
        self._health = health
        self._unidentified: dict[Cgroup, None] = {}
        self._half_known: dict[Cgroup, object] = {}  # each with its outline when last inspected
        self._by_jobid: dict[str, list[Cgroup]] = {}
        self._due: dict[str, float] = {}
        self._incomplete_since: dict[str, float] = {}
        self._list_at = 0.0
        self._hangs = False

    def touch(self, cgroup: Cgroup) -> None:
        """The cgroup is new, has changed or has gone."""
        if cgroup.ask_at != math.inf:
            cgroup.ask_at = 0
        self._half_known.pop(cgroup, None)
        if cgroup.jobid is None:
            self._unidentified[cgroup] = None
        else:
            self._due[cgroup.jobid] = 0

    def next_due(self) -> float:
        asked_again = (*self._unidentified, *self._half_known)
        waits = [*self._due.values(), *(cgroup.ask_at for cgroup in asked_again)]
        return min(waits + [self._list_at] * self.spools.needs_listing, default=math.inf)

    def work(self, at_start: bool) -> None:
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
            # Should the review fail, it is tried again.
            self._due[jobid] = now + _RETRY_AFTER_FAILURE
            if (due := self._review(jobid, at_start)) == math.inf:
                del self._due[jobid]
            else:
                self._due[jobid] = due
        if self._hangs or self.spools.healthy is not None:
            self._health.report(self.scheduler.name, not self._hangs and bool(self.spools.healthy))

    def _ask(self, topic: Hashable, subject: str, call: Callable[[], T]) -> T | None:
        """None if the call failed, which is counted."""
        try:
            answer = self._errands.run((self.scheduler.name, topic), call, self._timeout)
        except FileNotFoundError:
            return None  # it went while it was being read
        except Exception as error:
            self._hangs |= topic == "spool" and isinstance(error, TimeoutError)
            cause = error if isinstance(error, OSError) else repr(error)
            self._health.error(self.scheduler.name, subject, cause)
            return None
        self._hangs &= topic != "spool"
        return answer

    def _list_spools(self) -> None:
        listing = self._ask("spool", "spool", self.spools.list_all)
        self.spools.needs_listing = listing is None
        if listing is None:
            self._list_at = self._clock.monotonic() + _RETRY_AFTER_FAILURE
        else:
            self.spools.adopt(listing)

    def _retry_time(self, since: float, at_start: bool = False) -> float:
        """Twice as late each time. Long waits end on a grid, so that many share one wake-up."""
        now = self._clock.monotonic()
        wait = max(now - since, _FIRST_RETRY_OF_OLD_JOBS if at_start else _FIRST_RETRY)
        return now + wait - ((now + wait) % _GRID if wait > 2 * _GRID else 0)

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
        cgroup.ask_at = self._retry_time(cgroup.found_at, cgroup.at_start)
        if sighting.is_young:
            cgroup.ask_at = min(cgroup.ask_at, cgroup.found_at + _YOUTH)
        else:
            self._cgroups.set_dormant(cgroup, True)
            self._health.error("unidentified", cgroup.path, "lies among jobs, but names none")

    def _review(self, jobid: str, at_start: bool) -> float:
        record, due = self._read_record(jobid)
        cgroups = self._by_jobid.get(jobid, [])
        for cgroup in cgroups:
            if not cgroup.gone:
                if not at_start:
                    cgroup.meter.refresh()
                self._inspect(cgroup, jobid, record.facts if record else UNKNOWN)
            cgroup.facts, wait = self._users.complete(cgroup.facts)
            due = min(due, self._clock.monotonic() + wait)
        patience = self.scheduler.patience if self.spools.readable else 0
        due = min(
            due, self._life.review(self.scheduler, jobid, record, cgroups, patience, at_start)
        )
        if present := [cgroup for cgroup in cgroups if not cgroup.gone]:
            self._by_jobid[jobid] = present
        else:
            self._by_jobid.pop(jobid, None)
        return due

    def _read_record(self, jobid: str) -> tuple[Record | None, float]:
        """Also says when to read it again, failing a notice."""
        now = self._clock.monotonic()
        incomplete_since = self._incomplete_since.pop(jobid, now)
        if not (files := self.spools.files(jobid)):
            return None, math.inf
        answer = self._ask("spool", f"job {jobid}", partial(self.spools.read, jobid, files))
        if answer is None:
            # A spool that does not answer ends no job, and starts none.
            self._incomplete_since[jobid] = incomplete_since
            known = self._life.has_live_run(self.scheduler, jobid)
            retry = min(self._retry_time(incomplete_since), now + _YOUTH)
            return Record(UNKNOWN) if known else None, retry
        record, stamps = answer
        self.spools.note_stamps(jobid, stamps)
        if not record:
            return None, math.inf
        facts, wait = self._users.complete(record.facts)
        if not record.complete:
            self._incomplete_since[jobid] = incomplete_since
            wait = min(wait, self._retry_time(incomplete_since) - now)
        return replace(record, facts=facts), now + wait

    def _inspect(self, cgroup: Cgroup, jobid: str, recorded: Facts) -> None:
        if cgroup.ask_at > self._clock.monotonic():
            return
        known = cgroup.facts.updated(recorded)
        call = partial(
            self.scheduler.inspect, self._sighting(cgroup), self.spools.files(jobid), known
        )
        # A user whose processes cannot be read without hanging holds up only that user's jobs.
        topic = ("tasks", jobid if known.uid is None else known.uid)
        # Unless the outline changes, only a job that is starting or a failure asks for more.
        age = self._clock.monotonic() - cgroup.found_at
        is_settled = cgroup.at_start or age >= _TIME_TO_START_A_TASK
        outline = self._cgroups.outline(cgroup) if is_settled else None
        answer = self._ask(topic, f"job {jobid}", call)
        facts, complete = answer or (UNKNOWN, False)
        if facts.uid is not None and facts.uid == known.uid:
            facts = replace(facts, user=known.user)
        cgroup.facts = facts.updated(cgroup.facts)
        cgroup.ask_at = math.inf if complete else self._next_look(cgroup)
        self._half_known.pop(cgroup, None)
        if not complete:
            is_answered = answer and facts.uid is not None
            self._half_known[cgroup] = outline if is_answered else None

    def _look_again(self, cgroup: Cgroup) -> None:
        if self._half_known[cgroup] == self._cgroups.outline(cgroup):
            cgroup.ask_at = self._next_look(cgroup)
        else:
            self.touch(cgroup)

    def _next_look(self, cgroup: Cgroup) -> float:
        since = max(cgroup.found_at, self._clock.monotonic() - _LONGEST_BETWEEN_LOOKS)
        return self._retry_time(since, cgroup.at_start)
