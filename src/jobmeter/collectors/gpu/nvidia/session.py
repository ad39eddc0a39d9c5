"""Reads NVML beside the collector's rounds, and keeps it open only while it is wanted."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from jobmeter.base.background import BackgroundCall
from jobmeter.base.health import Health
from jobmeter.collectors.protocol import Services
from jobmeter.model.gpus import GpuReading

if TYPE_CHECKING:
    from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

TIMEOUT = 5.0


class NvmlSession:
    """An open NVML would keep a drained node's driver from being reloaded."""

    def __init__(self, services: Services, health: Health) -> None:
        self.reading: GpuReading | None = None  # the last, even if NVML has been closed since
        self.is_open = False  # and has answered since it was opened
        self.call: BackgroundCall[GpuReading] = services.background("nvml", TIMEOUT)
        self._health = health
        self._is_due = self._is_fresh = False
        self._reader: NvmlReader | None = None  # the call's thread changes it

    @property
    def current(self) -> GpuReading | None:
        return self.reading if self.is_open and self._is_fresh and not self.call.failure else None

    def take(self, wait: bool = False) -> GpuReading | None:
        """A reading that has come since this was last asked."""
        was_running, answer = self.call.is_running, self.call.take(wait)
        if was_running and not self.call.is_running:
            self.reading, self._is_fresh = answer or self.reading, bool(answer)
            self.is_open = bool(self._reader and (answer or self.is_open))
        return answer

    def ask(self, is_wanted: bool, is_due: bool) -> None:
        """Begin a reading, now or in the first round that can."""
        lacks_one = not (self.current or self.call.is_running)
        self._is_due = is_wanted and (self._is_due or is_due or lacks_one)
        # The reading before closing gives a job that has just ended its last energy.
        is_last = self._reader and not is_wanted
        if (self._is_due or is_last) and self.call.start(partial(self._read, is_wanted)):
            self._is_due = False

    def _read(self, keep_open: bool) -> GpuReading:
        from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

        with ExitStack() as closing:
            closing.callback(self._close)
            self._reader = self._reader or NvmlReader(self._health)
            reading = self._reader.read()
            if keep_open:
                closing.pop_all()
        return reading

    def _close(self) -> None:
        reader, self._reader = self._reader, None
        try:
            if reader:
                reader.close()
        except Exception as error:
            self._health.error("nvml", "closing NVML", error)
