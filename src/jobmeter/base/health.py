"""Counts the failures that each cost one value, and notes which collectors work."""

import logging
import threading
import traceback
from collections import Counter

log = logging.getLogger(__name__)

_MOST_SUBJECTS = 4096
_MOST_CAUSES = 4  # for each subject, since a cause can hold a number that varies


class Health:
    """What the `jobmeter_errors_` and `jobmeter_collector_` series report. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._errors: Counter[str] = Counter()
        self._collectors: dict[str, bool] = {}
        self._durations: dict[str, float] = {}
        self._logged: dict[tuple[str, str], tuple[int, ...]] = {}

    def declare(self, *sources: str) -> None:
        """Start counters at zero, so that a rate sees their first error."""
        with self._lock:
            self._errors.update(dict.fromkeys(sources, 0))

    def count(self, source: str, count: int = 1) -> None:
        with self._lock:
            self._errors[source] += count

    def error(
        self, source: str, subject: object, cause: object, count: int = 1, once: bool = False
    ) -> None:
        """Count a failure. Log it unless `subject` has failed so before, or with `once` at all."""
        self.count(source, count)
        if self._is_new((source, str(subject)), "" if once else str(cause)):
            log.warning("%s: %s", subject, cause, extra={"fields": {"source": source}})

    def internal_error(self, activity: str, error: Exception) -> None:
        """Count a bug of ours. Each place that raises one is a subject of its own."""
        frames = traceback.walk_tb(error.__traceback__)
        places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
        place = max(reversed(places), key=lambda place: place.startswith("jobmeter."))
        log.debug("%s failed", activity, exc_info=error)
        self.error("internal", f"{activity}, at {place}", repr(error))

    def report(self, collector: str, success: bool, seconds: float | None = None) -> None:
        with self._lock:
            self._collectors[collector] = success
            if seconds is not None:
                self._durations[collector] = seconds

    def errors(self) -> dict[str, int]:
        with self._lock:
            return dict(self._errors)

    def collectors(self) -> dict[str, bool]:
        with self._lock:
            return dict(self._collectors)

    def durations(self) -> dict[str, float]:
        with self._lock:
            return dict(self._durations)

    def _is_new(self, subject: tuple[str, str], cause: str) -> bool:
        with self._lock:
            causes = self._logged.get(subject, ())
            if hash(cause) in causes or len(causes) >= _MOST_CAUSES:
                return False
            self._logged[subject] = (*causes, hash(cause))
            if len(self._logged) > _MOST_SUBJECTS:
                del self._logged[next(iter(self._logged))]
            return True
