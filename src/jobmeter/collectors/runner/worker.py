"""Runs one collector: its thread, its schedule, and what becomes of its failures."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from jobmeter.base.background import BackgroundCall
from jobmeter.base.clock import Backoff, Clock
from jobmeter.base.deadline import DeadlineRunner, no_answer
from jobmeter.collectors.protocol import Collector, Declaration, Report, Round, Services
from jobmeter.collectors.runner.budget import Budget, Pace
from jobmeter.collectors.runner.delivery import Delivery
from jobmeter.jobs.inbox import Inbox
from jobmeter.jobs.published import PublishedJobs
from jobmeter.model.job import JobKey, JobView
from jobmeter.model.memos import Memos
from jobmeter.model.readings import Reading

_RETRY = Backoff(0.1, 60)
_SHORTEST_PAUSE = 0.05  # before a round that a job's change or the collector itself asks for


class Worker:
    """Without `start`, whoever calls `run_if_due` stands in for the thread."""

    def __init__(
        self,
        declaration: Declaration,
        published: PublishedJobs,
        inbox: Inbox,
        budget: Budget,
        job_of_process: Callable[[int], JobKey | None],
        processes_of: Callable[[JobView], list[int]],
        memos: Memos,
        timeout: float,
        clock: Clock,
    ) -> None:
        self.declaration = declaration
        self.collector: Collector | None = None
        self.delivery = Delivery(declaration, published, inbox)
        self.pace = Pace(declaration.name, declaration.interval, budget)
        self.is_idle = True
        self.has_reported = threading.Event()  # completely, or has failed
        self._published = published
        self._budget = budget
        self._memos = memos
        self._clock = clock
        self._health = declaration.surroundings.node.health
        self._reads_node = any(family.label_set.of_node for family in declaration.families)
        self._calls = DeadlineRunner(self._health, timeout)
        self._background: list[BackgroundCall[Any]] = []
        self._services = Services(
            self._calls,
            self._new_background,
            self._read,
            job_of_process,
            processes_of,
            self._details,
            partial(memos.inherited, declaration.name),
        )

        self._tick_at = self._wake_at = math.inf
        self._rested_at = self._retry_at = -math.inf
        self._failing_since: float | None = None
        self._cpu_since_tick = 0.0

        # These are what other threads change, under `_asked`.
        self._asked = threading.Condition(threading.Lock())
        self._asked_at = -math.inf  # when the round that has been asked for is due
        self._scrapes: list[threading.Event] = []
        self._risen: set[JobKey] = set()
        self._busy_since: float | None = None
        self._is_known_to_hang = self._is_stopping = self._has_missed_a_change = False

    @property
    def stalled_for(self) -> float:
        """For how long the round in progress has made no progress."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - max(since, self._calls.returned_at)

    @property
    def hangs(self) -> bool:
        return self.stalled_for > 2 * self._calls.timeout

    @property
    def is_working(self) -> bool:
        """Whether a round that is asked for will come soon."""
        return not self.hangs and self._clock.monotonic() >= self._retry_at

    def start(self) -> None:
        name = f"collector {self.declaration.name}"
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def stop(self) -> None:
        """Returns at once, even if the collector hangs."""
        with self._asked:
            self._is_stopping = True
            self._asked.notify()

    def close(self) -> None:
        self._calls.close()
        for call in self._background:
            call.close()

    def wake(self) -> None:
        with self._asked:
            self._ask_for_round(-math.inf)

    def note_change(self, of_live_job: bool, of_ended_job: bool, at_once: bool) -> None:
        """Some job has changed. If it is neither live nor ended, it has become final."""
        if self.declaration.reads_only_live_jobs:
            calls_for_round = of_live_job
        else:
            calls_for_round = of_ended_job or self.declaration.on_change
        with self._asked:
            if calls_for_round or self.is_idle:
                self._ask_for_round(-math.inf if at_once else self._rested_at)
            elif self._busy_since:
                self._has_missed_a_change = True  # the round in progress may leave it idle

    def note_rise(self, keys: Collection[JobKey]) -> None:
        with self._asked:
            if self.is_working:
                self._risen.update(keys)
                self._ask_for_round(self._rested_at)

    def ask_for_scrape(self) -> threading.Event | None:
        """Set after a round that begins later than this call. None if there will be none."""
        with self._asked:
            has_work = not self.is_idle or self._asked_at < math.inf or self._busy_since
            if not (has_work and self.is_working):
                return None
            self._scrapes.append(done := threading.Event())
            self._asked.notify()
            return done

    def check_for_hang(self) -> None:
        """From another thread, since its own could not."""
        with self._asked:
            is_news = self.hangs and not self._is_known_to_hang
            self._is_known_to_hang |= is_news
        if is_news:
            name = self.declaration.name
            self._health.report(name, False)
            self.delivery.withdraw_instants()
            self._health.error(name, f"collector {name}", no_answer(2 * self._calls.timeout))

    def run_if_due(self) -> None:
        with self._asked:
            now = self._clock.monotonic()
            if now < self._next_round():
                return
            scrapes, self._scrapes, self._asked_at = self._scrapes, [], math.inf
            risen, self._risen = self._risen, set()
            self._busy_since = time.monotonic()
            self._rested_at = now + _SHORTEST_PAUSE
        try:
            self._round(now, bool(scrapes), risen)
        finally:
            with self._asked:
                if self._has_missed_a_change and self.is_idle:
                    self._ask_for_round(self._rested_at)
                self._busy_since = None
                self._is_known_to_hang = self._has_missed_a_change = False
            for done in scrapes:
                done.set()

    def _run(self) -> None:
        once = self.declaration.surroundings.once
        while not (once and self.has_reported.is_set()):
            with self._asked:
                while (
                    not self._is_stopping
                    and (delay := self._next_round() - self._clock.monotonic()) > 0
                ):
                    self._asked.wait(None if delay == math.inf else delay)
                if self._is_stopping:
                    self.close()
                    return
            self.run_if_due()

    def _ask_for_round(self, moment: float) -> None:
        if moment < self._asked_at:
            self._asked_at = moment
            self._asked.notify()

    def _next_round(self) -> float:
        asked_at = -math.inf if self._scrapes else self._asked_at
        tick_at = self._tick_at if self.declaration.wakes_for_ticks else math.inf
        return max(min(asked_at, tick_at, self._wake_at), self._retry_at)

    def _round(self, now: float, at_scrape: bool, risen: Collection[JobKey]) -> None:
        # With no interval, a scrape takes the place of a tick.
        is_tick = (self.is_idle or now >= self._tick_at) if self.pace.interval else at_scrape
        began, cpu_before = time.monotonic(), self._cpu_time()
        try:
            if not self.collector:
                self.collector = self.declaration.load(self._services)
                began, cpu_before = time.monotonic(), self._cpu_time()
            jobs = self._published.unfinished()
            views = [job.view for job in jobs]
            round = Round(
                views, now, self._clock.time(), is_tick, at_scrape, risen, self._budget.is_spent
            )
            report = self.collector.collect(round)
            self.delivery.deliver(report, jobs)
            if report.memo is not None:
                self._memos.latest[self.declaration.name] = report.memo
        except Exception as error:
            self._fail(error, time.monotonic() - began)
            return
        self._failing_since = None
        self._health.report(self.declaration.name, report.success, time.monotonic() - began)
        self._cpu_since_tick += self._cpu_time() - cpu_before
        has_work = self._reads_node or any(view.live for view in views)
        self._schedule(report, is_tick, is_idle=report.is_idle or not has_work)
        if report.is_complete:
            self.has_reported.set()

    def _schedule(self, report: Report, was_tick: bool, is_idle: bool) -> None:
        wanted = min([report.wake_at, *(call.next_event for call in self._background)])
        self._wake_at = max(wanted, self._rested_at)
        if is_idle:
            self._rest()
        elif was_tick and self.pace.interval:
            self.pace.note_tick(self._cpu_since_tick)
            self._cpu_since_tick = 0
            self._tick_at = self._clock.monotonic() + self.pace.delay(self._clock.time())
        self.is_idle = is_idle

    def _rest(self) -> None:
        self._tick_at, self._cpu_since_tick = math.inf, 0
        if not self.is_idle:
            self.pace.rest()
        self.is_idle = True

    def _fail(self, error: Exception, seconds: float) -> None:
        name, now = self.declaration.name, self._clock.monotonic()
        self._failing_since = self._failing_since or now
        self._wake_at = self._retry_at = _RETRY.next_try(self._failing_since, now)
        self._rest()
        self._health.report(name, False, seconds)
        self.delivery.withdraw_instants()
        if isinstance(error, OSError):
            self._health.error(name, error.filename or f"collector {name}", error.strerror or error)
        else:
            self._health.internal_error(f"collector {name}", error)
        self.has_reported.set()

    def _cpu_time(self) -> float:
        elsewhere = sum(call.cpu_seconds for call in self._background) + self._calls.cpu_seconds
        return time.thread_time() + elsewhere

    def _new_background(self, name: str, timeout: float) -> BackgroundCall[Any]:
        self._background.append(BackgroundCall(name, timeout, self._health, self._clock, self.wake))
        return self._background[-1]

    def _read(self, job: JobView, reading: Reading) -> int | None:
        metered = self._published.get(job.key)
        return metered.meter.get(reading) if metered else None

    def _details(self, job: JobView) -> Mapping[str, Any]:
        metered = self._published.get(job.key)
        return metered.meter.details.copy() if metered else {}
