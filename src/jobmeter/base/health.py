"""Counts the failures that each cost one value, and which collectors work."""

import logging
import threading
from collections import Counter

log = logging.getLogger(__name__)
_MOST_REMEMBERED = 4096


class Health:
    """What `jobmeter_errors_total` and `jobmeter_collector_success` report. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._errors: Counter[str] = Counter()
        self._collectors: dict[str, bool] = {}
        self._logged: dict[tuple[str, str], None] = {}

    def declare(self, *sources: str) -> None:
        """Start counters at zero, so that a rate sees their first error."""
        with self._lock:
            self._errors.update(dict.fromkeys(sources, 0))

    def error(self, source: str, subject: object, cause: object, count: int = 1) -> None:
        """Count a failure, and log it the first time that it happens to `subject`."""
        key = (source, str(subject))
        with self._lock:
            self._errors[source] += count
            if key in self._logged:
                return
            self._logged[key] = None
            if len(self._logged) > _MOST_REMEMBERED:
                del self._logged[next(iter(self._logged))]
        log.warning("%s: %s", subject, cause, extra={"fields": {"source": source}})

    def report(self, collector: str, success: bool) -> None:
        with self._lock:
            self._collectors[collector] = success

    def errors(self) -> dict[str, int]:
        with self._lock:
            return dict(self._errors)

    def collectors(self) -> dict[str, bool]:
        with self._lock:
            return dict(self._collectors)
