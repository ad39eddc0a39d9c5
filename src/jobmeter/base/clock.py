"""The clock that a test can replace, and when to try again after a failure."""

import math
from typing import NamedTuple, Protocol

_GRID = 4


class Clock(Protocol):
    """The `time` module is one."""

    def monotonic(self) -> float: ...
    def time(self) -> float: ...


class Backoff(NamedTuple):
    """Waits as long as the trouble has lasted, so that each try comes twice as late."""

    shortest: float
    longest: float = math.inf
    growth: float = 1  # the wait, as a part of that time

    def next_try(self, since: float, now: float) -> float:
        """Long waits end on a grid, so that many jobs share one wake-up."""
        wait = min(max((now - since) * self.growth, self.shortest), self.longest)
        return now + wait - ((now + wait) % _GRID if wait > 2 * _GRID else 0)
