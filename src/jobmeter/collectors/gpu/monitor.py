"""The one thread that calls NVML. It keeps the library open only while it is wanted."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from jobmeter.base.health import Health
from jobmeter.model.gpus import GpuReading

if TYPE_CHECKING:
    from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

log = logging.getLogger(__name__)

PATIENCE = 5.0
_SHORTEST_PAUSE = 0.05
_LONGEST_RETRY = 60


class State(NamedTuple):
    survey: GpuReading | None = None  # the last, even if NVML has been closed since
    is_open: bool = False
    failure: str | None = None  # of the last attempt
    attempts: int = 0


class Monitor:
    def __init__(self, interval: float, health: Health, on_change: Callable[[], None]) -> None:
        self.interval = interval
        self.state = State()
        self._health = health
        self._on_change = on_change
        self._changed = threading.Condition()
        self._wanted = False
        self._hurried = False
        self._busy_since = math.inf
        self._thread: threading.Thread | None = None
        self._surveyor: NvmlReader | None = None

    @property
    def hangs_at(self) -> float:
        """The monotonic time from which the call in progress, if any, counts as hanging."""
        return self._busy_since + PATIENCE

    def want(self, wanted: bool, hurry: bool = False) -> None:
        """With `hurry`, the next survey does not wait for the interval."""
        with self._changed:
            if hurry or wanted != self._wanted:
                self._wanted, self._hurried = wanted, wanted
                self._changed.notify_all()
            if wanted and not self._thread:
                self._thread = threading.Thread(target=self._run, name="nvml", daemon=True)
                self._thread.start()

    def wait_for(self, condition: Callable[[State], object], timeout: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: condition(self.state), timeout))

    def _run(self) -> None:
        retry = self.interval
        while True:
            with self._changed:
                if not self._surveyor:
                    self._changed.wait_for(lambda: self._wanted)
                # The survey before closing gives a job that has just ended its last energy.
                is_last, self._hurried = not self._wanted, False
            if not self._attempt(is_last):
                time.sleep(retry)
                retry = min(2 * retry, _LONGEST_RETRY)
            elif not is_last:
                retry = self.interval
                time.sleep(_SHORTEST_PAUSE)
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._hurried or not self._wanted, self.interval - _SHORTEST_PAUSE
                    )

    def _attempt(self, is_last: bool) -> bool:
        survey, failure = self.state.survey, None
        try:
            survey = self._survey()
        except Exception as error:
            log.debug("NVML failed", exc_info=True)
            self._health.error("nvml", "NVML", failure := str(error))
        if failure or is_last:
            self._close()
        with self._changed:
            self.state = State(survey, bool(self._surveyor), failure, self.state.attempts + 1)
            self._busy_since = math.inf
            self._changed.notify_all()
        self._on_change()
        return not failure

    def _survey(self) -> GpuReading:
        if not self._surveyor:
            from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

            self._busy_since = time.monotonic()
            self._surveyor = NvmlReader(self._health)
        began = self._busy_since = time.monotonic()
        survey = self._surveyor.survey()
        # What was read before a hang is out of date.
        return self._surveyor.survey() if time.monotonic() > began + PATIENCE else survey

    def _close(self) -> None:
        surveyor, self._surveyor = self._surveyor, None
        try:
            if surveyor:
                surveyor.close()
        except Exception as error:
            self._health.error("nvml", "closing NVML", error)
