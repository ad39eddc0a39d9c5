"""Counts pauses, clock steps and shortages of descriptors, which fail no call."""

from collections import Counter

from jobmeter._native.sampler import Sampler
from jobmeter.base.clock import Clock
from jobmeter.base.health import Health

_SMALLEST_STEP = 2


class Disruptions:
    def __init__(self, sampler: Sampler, clock: Clock, health: Health) -> None:
        self._sampler = sampler
        self._clock = clock
        self._health = health
        self._counted: Counter[str] = Counter()
        self._offset = clock.time() - clock.monotonic()
        health.declare("clock", "descriptors", "sampler")

    def count(self) -> None:
        self._catch_up(
            "sampler",
            self._sampler.pauses,
            "paused for 2 s or more, so the window_max metrics have a gap",
        )
        self._catch_up(
            "descriptors",
            self._sampler.shortages,
            "too few to keep the cgroup files open, so sampling uses more CPU; raise the limit on "
            "open files (LimitNOFILE, or ulimit -n)",
        )
        before, self._offset = self._offset, self._clock.time() - self._clock.monotonic()
        if abs(step := self._offset - before) >= _SMALLEST_STEP:
            self._health.error("clock", "the system clock", f"stepped by {step:.0f} s")

    def _catch_up(self, source: str, total: int, cause: str) -> None:
        if new := total - self._counted[source]:
            self._counted[source] = total
            self._health.error(source, source, cause, new)
