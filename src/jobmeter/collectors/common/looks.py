"""When to look at a job's processes, whose number is the job's owner's to choose."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jobmeter.collectors.protocol import (
    Collector,
    Declaration,
    Report,
    Round,
    Services,
    Surroundings,
)
from jobmeter.model.job import JobKey, JobView

# Seconds of CPU time that a job can save up: these, and its share of so many seconds.
_LEAST_SAVINGS, _SECONDS_SAVED = 0.004, 120
_LONGEST_AT_SCRAPE = 0.001  # the jobs that it leaves keep the readings that they have
_SHORTEST_PERIOD = 1


class LooksDeclaration(Declaration):
    reads_only_live_jobs = at_scrape = True
    wakes_for_ticks = False

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.interval = surroundings.sampling.interval and surroundings.sampling.longest_look

    def is_needed(self, jobs: Sequence[JobView]) -> bool:
        return self.surroundings.node.has_our_processes and any(job.live for job in jobs)


class JobLooks:
    """One collector's knowledge of one job."""

    __slots__ = ()

    def look(self, job: JobView, pids: list[int], now: float, report: Report) -> None:
        raise NotImplementedError


@dataclass(eq=False, slots=True)
class _Turn:
    looks: JobLooks
    looked_at: float = -math.inf
    due: float = -math.inf
    debt: float = 0  # CPU time that its share had not yet covered then
    has_risen: bool = False  # its memory, since then


class LooksCollector(Collector):
    """Looks at a young job often and at an old one seldom, and keeps each to an equal share."""

    def __init__(
        self,
        surroundings: Surroundings,
        services: Services,
        begin: Callable[[JobView, str], JobLooks | None],
    ) -> None:
        """`begin` is given the path of /proc. While it gives None, the job is passed over."""
        self._sampling = surroundings.sampling
        self._proc = os.fspath(surroundings.node.proc)
        self._is_in_a_hurry = not surroundings.once
        self._services = services
        self._begin = begin
        self._turns: dict[JobKey, _Turn] = {}
        self._share = self._savings = 0.0
        self._is_budget_spent = False

    def collect(self, round: Round) -> Report:
        live = self._follow(round)
        self._share_out(round, live)
        report, now = Report(), round.now
        for job, turn in live:
            if job.key in round.risen:
                turn.has_risen = True
                turn.due = self._next_look(job, turn)
            if turn.due <= now:
                self._look(job, turn, now, report)
        until = self._cpu_time() + (_LONGEST_AT_SCRAPE if self._is_in_a_hurry else math.inf)
        for job, turn in (
            sorted(live, key=lambda each: each[1].looked_at) if round.at_scrape else ()
        ):
            if turn.looked_at < now and self._usually_affordable_at(job, turn, now) <= now:
                self._look(job, turn, now, report)
                if self._cpu_time() > until:
                    break
        report.wake_at = min((turn.due for _, turn in live), default=math.inf)
        return report

    def _follow(self, round: Round) -> list[tuple[JobView, _Turn]]:
        """An ended job keeps its turn, since its next step can revive it."""
        earlier, self._turns, live = self._turns, {}, []
        for job in round.jobs:
            turn = earlier.get(job.key)
            if job.live and not turn and (looks := self._begin(job, self._proc)):
                turn = _Turn(looks)
            if turn:
                self._turns[job.key] = turn
                if job.live:
                    live.append((job, turn))
        return live

    def _share_out(self, round: Round, live: Sequence[tuple[JobView, _Turn]]) -> None:
        sampling, before = self._sampling, self._share
        of_a_job = sampling.budget / max(1, len(live))
        share = sampling.least_look_share if round.is_budget_spent else sampling.look_share
        self._share = share * of_a_job
        self._savings = _LEAST_SAVINGS + _SECONDS_SAVED * sampling.look_share * of_a_job
        if round.is_budget_spent == self._is_budget_spent:
            return
        self._is_budget_spent = round.is_budget_spent
        for job, turn in live:
            if turn.looked_at > -math.inf:
                # The time until now has paid at the earlier share.
                turn.debt += (round.now - turn.looked_at) * (self._share - before)
                turn.due = self._next_look(job, turn)

    def _look(self, job: JobView, turn: _Turn, now: float, report: Report) -> None:
        before = self._cpu_time()
        turn.looks.look(job, self._services.processes_of(job), now, report)
        unpaid = max(0, turn.debt - (now - turn.looked_at) * self._share)
        turn.debt, turn.looked_at = unpaid + self._cpu_time() - before, now
        turn.has_risen = False
        turn.due = self._next_look(job, turn)

    def _next_look(self, job: JobView, turn: _Turn) -> float:
        if turn.has_risen:
            return self._affordable_at(turn, self._savings)
        last = turn.looked_at
        period = self._period(job, last)
        # After half a period at least, so that frequent scrapes spare an old job's own rounds.
        earliest = max(last + period / 2, self._usually_affordable_at(job, turn, last))
        # On multiples of a power of two, so that one round serves many jobs.
        return period * (earliest // period + 1) if self._sampling.interval else math.inf

    def _period(self, job: JobView, now: float) -> float:
        age = now - job.found_at if job.found_time else math.inf
        longest = self._sampling.longest_look
        return min(longest, 2.0 ** int(math.log2(max(_SHORTEST_PERIOD, min(age / 4, longest)))))

    def _usually_affordable_at(self, job: JobView, turn: _Turn, now: float) -> float:
        """Savings are for the looks that cannot wait, and half of them for a young job's."""
        is_young = self._period(job, now) < self._sampling.longest_look
        return self._affordable_at(turn, self._savings / 2 if is_young else 0)

    def _affordable_at(self, turn: _Turn, most_debt: float) -> float:
        return turn.looked_at + (turn.debt - most_debt) / self._share

    def _cpu_time(self) -> float:
        return time.thread_time() + self._services.calls.cpu_seconds


def is_schedulers(uid: int, job: JobView) -> bool:
    """Root's processes in another user's job are the scheduler's own."""
    return uid == 0 and bool(job.facts.uid)
