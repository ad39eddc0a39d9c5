"""A collector's call that runs beside its rounds, such as one into a vendor's library."""

import math
from collections.abc import Callable
from queue import Empty
from typing import Generic, TypeVar

from jobmeter.base.clock import Backoff, Clock
from jobmeter.base.deadline import CallThread, Outcome, no_answer
from jobmeter.base.health import Health

T = TypeVar("T")

_RETRY = Backoff(2, 60)


class BackgroundCall(Generic[T]):
    """One call at a time, always on the same thread, with success and duration series of its own.

    The collector gets a round when the call returns, when it runs out of time, and when it may be
    tried again after a failure.
    """

    def __init__(
        self, name: str, timeout: float, health: Health, clock: Clock, wake: Callable[[], None]
    ) -> None:
        self.failure: str | None = None  # of the last call, or that this one hangs
        self.has_answered = False  # with a value, a failure, or by running out of time
        self.cpu_seconds = 0.0
        self._name = name
        self._timeout = timeout
        self._health = health
        self._clock = clock
        self._wake = wake
        self._thread: CallThread | None = None
        self._deadline: float | None = None  # while a call runs; infinite once it counts as hanging
        self._failing_since: float | None = None
        self._retry_at = -math.inf

    @property
    def is_running(self) -> bool:
        return self._deadline is not None

    @property
    def next_event(self) -> float:
        if self._deadline is not None:
            return self._deadline
        return self._retry_at if self._retry_at > self._clock.monotonic() else math.inf

    def start(self, call: Callable[[], T]) -> bool:
        """False, and nothing is called, while one runs or the last failure is too recent."""
        now = self._clock.monotonic()
        if self.is_running or now < self._retry_at:
            return False
        self._thread = self._thread or CallThread(self._name, self._wake)
        self._deadline = now + self._timeout
        self._thread.submit(call)
        return True

    def take(self, wait: bool = False) -> T | None:
        """The value of a call that has returned in time, once. Each round should ask."""
        if not self._thread or self._deadline is None:
            return None
        left = self._deadline - self._clock.monotonic()
        try:
            outcome = self._thread.outcomes.get(wait and 0 < left < math.inf, max(0, left))
        except Empty:
            if self._clock.monotonic() >= self._deadline:
                self._deadline = math.inf
                self._fail(no_answer(self._timeout))
            return None
        return self._settle(outcome)

    def close(self) -> None:
        if self._thread:
            self._thread.close()

    def _settle(self, outcome: Outcome) -> T | None:
        was_late, self._deadline = self._deadline == math.inf, None
        self.cpu_seconds += outcome.cpu_seconds
        if outcome.error:
            now = self._clock.monotonic()
            self._failing_since = self._failing_since or now
            self._retry_at = _RETRY.next_try(self._failing_since, now)
            self._fail(str(outcome.error), outcome.seconds)
            return None
        self.failure, self._failing_since, self.has_answered = None, None, True
        self._health.report(self._name, True, outcome.seconds)
        value: T = outcome.value
        return None if was_late else value  # what was read before a hang is out of date

    def _fail(self, cause: str, seconds: float | None = None) -> None:
        self.failure, self.has_answered = cause, True
        self._health.error(self._name, self._name, cause)
        self._health.report(self._name, False, seconds)
