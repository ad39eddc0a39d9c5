"""Divides `--sampler.budget` between the sampler and the collectors, and paces each collector."""

import math
import threading
from collections.abc import Collection

from jobmeter._native.sampler import Sampler

_LONGEST_INTERVAL = 10
_MEASURED_PART = 0.9  # of what a collector costs; the rest falls on the agent's other threads
_TICKS_AVERAGED = 8


def fair_limit(total: float, demands: Collection[float]) -> float:
    """The most that any one gets: the modest get what they ask, and the others share the rest."""
    for served, demand in enumerate(sorted(demands)):
        if demand > (equal := total / (len(demands) - served)):
            return equal
        total -= demand
    return math.inf


class Budget:
    """In parts of one core. Thread-safe."""

    def __init__(self, total: float, sampler: Sampler) -> None:
        self._total = total
        self._sampler = sampler
        self._lock = threading.Lock()
        self._demands: dict[str, float] = {}

    @property
    def is_spent(self) -> bool:
        return self._sampler.is_budget_spent

    def grant(self, collector: str, demand: float) -> float:
        """How much of its demand a collector may use. The sampler is left the rest."""
        with self._lock:
            self._demands[collector] = demand
            limit = fair_limit(self._total, [self._sampler.demand, *self._demands.values()])
            granted = sum(min(each, limit) for each in self._demands.values())
            # A sampler that sleeps asks for nothing, and must not wake to find nothing left.
            equal_part = self._total / (1 + sum(map(bool, self._demands.values())))
            self._sampler.set_budget(max(self._total - granted, equal_part))
        return min(demand, limit)


class Pace:
    """One collector's ticks, on the wall clock's multiples of its interval, as the sampler's."""

    def __init__(self, collector: str, interval: float, budget: Budget) -> None:
        self.interval = self._base = interval
        self.ticks = 0
        self._collector = collector
        self._budget = budget
        self._cost = 0.0

    def note_tick(self, cpu_seconds: float) -> None:
        """Given all the CPU time since the last tick, fits the interval to the budget."""
        self.ticks += 1
        self._cost += (cpu_seconds / _MEASURED_PART - self._cost) / _TICKS_AVERAGED
        demand = self._cost / self._base
        if (granted := self._budget.grant(self._collector, demand)) == demand:
            needed = 0.0
        else:
            needed = min(self._cost / granted, _LONGEST_INTERVAL)
        if not 0.9 * (self.interval - self._base) <= needed <= self.interval:
            self.interval = self._base * max(1, math.ceil(needed / self._base))

    def rest(self) -> None:
        """Its part of the budget goes to the others."""
        self._budget.grant(self._collector, 0)

    def delay(self, time_of_day: float) -> float:
        delay = self.interval - time_of_day % self.interval
        return delay + self.interval if delay < self.interval / 16 else delay
