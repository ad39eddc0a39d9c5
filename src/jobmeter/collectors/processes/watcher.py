"""The thread that surveys processes, as often as the sampler's interval and budget allow."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from jobmeter.agent import Agent
from jobmeter.collectors.processes.collector import Survey
from jobmeter.collectors.processes.reader import Reader
from jobmeter.export.plan import Sampling
from jobmeter.jobs.job import Job

log = logging.getLogger(__name__)

_LONGEST_INTERVAL = 10
_SHARE_OF_BUDGET = 0.9  # the rest is for the agent's other threads
_TICKS_AVERAGED = 8


class Pace:
    """Ticks fall on the wall clock's multiples of the interval, as the sampler's do."""

    def __init__(self, sampling: Sampling) -> None:
        self._base = self.interval = sampling.interval
        self._budget = sampling.budget * _SHARE_OF_BUDGET
        self._cost = 0.0
        self.ticks = 0

    def note_tick(self, cost: float) -> None:
        """`cost` is all the CPU time since the last tick."""
        self.ticks += 1
        self._cost += (cost - self._cost) / _TICKS_AVERAGED
        needed = min(self._cost / self._budget, _LONGEST_INTERVAL)
        if not 0.9 * (self.interval - self._base) <= needed <= self.interval:
            self.interval = self._base * max(1, math.ceil(needed / self._base))

    def delay(self, time_of_day: float) -> float:
        delay = self.interval - time_of_day % self.interval
        return delay + self.interval if delay < self.interval / 16 else delay


class Watcher:
    def __init__(self, agent: Agent, timeout: float) -> None:
        self._health = agent.node.health
        self._health.declare("processes")
        self._has_ticks = agent.sampling.interval > 0
        self._reader = Reader(agent.node, timeout, agent.sampling.descriptors // 2)
        self._survey = Survey(agent, self._reader)
        self._messages: SimpleQueue[Job | threading.Event | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="processes", daemon=True)
        self._is_busy = False
        self.pace = Pace(agent.sampling)

    @property
    def is_idle(self) -> bool:
        return not self._is_busy and self._messages.empty()

    def tell(self, job: Job) -> None:
        self._messages.put(job)

    def job_of(self, pid: int) -> Job | None:
        return self._survey.job_of(pid)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._messages.put(None)

    def catch_up(self, timeout: float) -> None:
        """From another thread: wait for a survey that begins after this moment."""
        done = threading.Event()
        self._messages.put(done)
        if not done.wait(timeout):
            self._health.report("processes", False)

    def survey_now(self) -> None:
        """In place of the thread."""
        self._take_messages(0)
        self._survey_once(is_tick=True)

    def _run(self) -> None:
        due: float | None = None
        spent = self._cpu_time()
        while True:
            timeout = None if due is None else max(0, due - time.monotonic())
            if (waiting := self._take_messages(timeout)) is None:
                self._reader.close()
                return
            is_tick = self._has_ticks and (due is None or due <= time.monotonic())
            if is_tick or waiting:
                self._survey_once(is_tick or not self._has_ticks)
            self._is_busy = self._survey.has_work
            for done in waiting:
                done.set()
            if not self._is_busy:
                due, spent = None, self._cpu_time()
            elif is_tick:
                before, spent = spent, self._cpu_time()
                self.pace.note_tick(spent - before)
                due = time.monotonic() + self.pace.delay(time.time())

    def _take_messages(self, timeout: float | None) -> list[threading.Event] | None:
        """The scrapes that wait, or None for the order to stop."""
        try:
            messages = [self._messages.get(timeout=timeout)]
        except Empty:
            return []
        self._is_busy = True
        messages += [self._messages.get() for _ in range(self._messages.qsize())]
        for job in dict.fromkeys(message for message in messages if isinstance(message, Job)):
            with self._counting_failures():
                self._survey.note_change(job)
        waiting = [message for message in messages if isinstance(message, threading.Event)]
        return None if None in messages else waiting

    def _survey_once(self, is_tick: bool) -> None:
        worked = False
        with self._counting_failures():
            worked = self._survey.run(is_tick)
        self._health.report("processes", worked)

    @contextmanager
    def _counting_failures(self) -> Iterator[None]:
        """Nothing would start the thread again."""
        try:
            yield
        except OSError as error:
            self._health.error("processes", error.filename, error.strerror)
        except Exception as error:
            log.debug("surveying processes failed", exc_info=True)
            self._health.error("internal", "surveying processes", repr(error))

    def _cpu_time(self) -> float:
        return time.thread_time() + self._reader.errand_cpu
