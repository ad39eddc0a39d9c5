"""Reads NVML beside the collector's rounds, and keeps it open only while it is wanted."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from jobmeter.base.health import Health
from jobmeter.collectors.background import BackgroundCall
from jobmeter.collectors.protocol import Services
from jobmeter.model.gpus import GpuReading

if TYPE_CHECKING:
    from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

TIMEOUT = 5.0


class NvmlSession:
    """An open NVML would keep a drained node's driver from being reloaded."""

    def __init__(self, services: Services, health: Health) -> None:
        self.reading: GpuReading | None = None  # the last, even if NVML has been closed since
        self.is_open = False
        self.call: BackgroundCall[tuple[GpuReading, bool]] = services.background("nvml", TIMEOUT)
        self._health = health
        self._is_due = False
        self._reader: NvmlReader | None = None  # the call's thread alone uses it

    @property
    def current(self) -> GpuReading | None:
        return self.reading if self.is_open and not self.call.failure else None

    def take(self, wait: bool = False) -> GpuReading | None:
        """A reading that has come since this was last asked."""
        if answer := self.call.take(wait):
            self.reading, self.is_open = answer
            return self.reading
        if self.call.failure and not self.call.is_running:
            self.is_open = self._reader is not None
        return None

    def ask(self, is_wanted: bool, is_due: bool) -> None:
        """Begin a reading, now or in the first round that can."""
        self._is_due = is_wanted and bool(
            self._is_due
            or is_due
            or self.call.failure
            or not (self.is_open or self.call.is_running)
        )
        # The reading before closing gives a job that has just ended its last energy.
        is_last = self.is_open and not is_wanted
        if (self._is_due or is_last) and self.call.start(partial(self._read, is_wanted)):
            self._is_due = False

    def _read(self, keep_open: bool) -> tuple[GpuReading, bool]:
        from jobmeter.collectors.gpu.nvidia.reader import NvmlReader

        with ExitStack() as closing:
            closing.callback(self._close)
            self._reader = self._reader or NvmlReader(self._health)
            reading = self._reader.read()
            if keep_open:
                closing.pop_all()
        return reading, keep_open

    def _close(self) -> None:
        reader, self._reader = self._reader, None
        try:
            if reader:
                reader.close()
        except Exception as error:
            self._health.error("nvml", "closing NVML", error)
