"""Asks NVML about every GPU. A question that fails costs its field, and a lost GPU its own."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from jobmeter.base.health import Health
from jobmeter.collectors.gpu.nvidia import nvml
from jobmeter.collectors.gpu.nvidia.nvml import Library, NvmlError
from jobmeter.model import gpu_names
from jobmeter.model.gpus import Card, GpuProcess, GpuReading, Place, Slice, Use

T = TypeVar("T")

_NUMBER = "unsigned int"
_NO_FAULT = (nvml.NOT_SUPPORTED, nvml.FUNCTION_NOT_FOUND)
_MOST_DEVICES = 256
# NVML sets all bits for "not available", and DCGM's blank values lie just below.
_HIGHEST_VALUE = 1 << 60
_SAMPLES_MICROSECONDS = 2_000_000


def _real(value: int | None) -> int | None:
    return value if value is not None and value < _HIGHEST_VALUE else None


def _ratio(percent: float | None) -> float | None:
    return percent / 100 if percent is not None and percent <= 100 else None


class NvmlReader:
    def __init__(self, health: Health) -> None:
        """Opens NVML. Raises `OSError` and `NvmlError`."""
        self._library = Library()
        self._health = health
        self._subject = ""
        self._cards: dict[int, Card] = {}

    def close(self) -> None:
        self._library.close()

    def read(self) -> GpuReading:
        """Raises `NvmlError` if no GPU answers."""
        count = self._library.get("nvmlDeviceGetCount_v2", _NUMBER)
        cards, uses, failure = [], {}, None
        for index in range(min(count, _MOST_DEVICES)):
            self._subject = f"NVML's GPU {index}"
            try:
                card, own_uses = self._visit(index)
            except NvmlError as error:
                self._health.error("nvml", self._subject, failure := error)
            else:
                cards.append(card)
                uses.update(own_uses)
        if failure and not cards:
            raise failure
        return GpuReading(count, tuple(cards), uses)

    def _try(self, question: Callable[..., T], *arguments: object, **fields: int) -> T | None:
        try:
            return question(*arguments, **fields)
        except NvmlError as error:
            if error.code == nvml.GPU_IS_LOST:
                raise
            if error.code not in _NO_FAULT:
                self._health.error("nvml", f"{self._subject}, {error.function}", error)
            return None

    def _get(self, function: str, kind: str, device: object, **fields: int) -> Any:  # noqa: ANN401
        return self._try(self._library.get, function, kind, device, **fields)

    def _visit(self, index: int) -> tuple[Card, dict[Place, Use]]:
        device = self._library.get("nvmlDeviceGetHandleByIndex_v2", "nvmlDevice_t", index)
        uuid = self._library.text("nvmlDeviceGetUUID", device)
        card = self._cards.get(index)
        if not card or card.uuid != uuid:
            card = self._cards[index] = self._identify(device, index, uuid)
        energy = self._get("nvmlDeviceGetTotalEnergyConsumption", "unsigned long long", device)
        if not self._try(self._is_partitioned, device):
            return card, {(uuid, None): self._use(device, _real(energy), is_whole=True)}

        # Asked anew each time, since instances are recreated and their handles reused.
        slices: list[Slice] = []
        uses: dict[Place, Use] = {(uuid, None): Use(millijoules=_real(energy))}
        for part, handle in self._slices(device):
            slices.append(part)
            use, other = self._use(handle, None, is_whole=False), uses.get((uuid, part.instance))
            if other and other.processes:
                both = {process.pid: process for process in other.processes + (use.processes or ())}
                use = replace(use, processes=tuple(both.values()))
            uses[uuid, part.instance] = use
        return replace(card, slices=tuple(sorted(slices, key=lambda part: part[:2]))), uses

    def _identify(self, device: object, index: int, uuid: str) -> Card:
        pci = self._get("nvmlDeviceGetPciInfo_v3", "nvmlPciInfo_t", device)
        address = None if pci is None else gpu_names.pci_address(self._library.decode(pci.busId))
        return Card(
            pci=str(address.value) if address else None,
            minor=self._get("nvmlDeviceGetMinorNumber", _NUMBER, device),
            uuid=uuid,
            model=self._try(self._library.text, "nvmlDeviceGetName", device),
            index=index,
        )

    def _is_partitioned(self, device: object) -> bool:
        current = self._library.ffi.new("unsigned int *")
        self._library.get("nvmlDeviceGetMigMode", _NUMBER, device, current)
        return bool(current[0] == nvml.MIG_ENABLED)

    def _slices(self, device: object) -> Iterator[tuple[Slice, object]]:
        count = self._get("nvmlDeviceGetMaxMigDeviceCount", _NUMBER, device) or 0
        for index in range(min(count, _MOST_DEVICES)):
            if found := self._try(self._slice, device, index):
                yield found

    def _slice(self, device: object, index: int) -> tuple[Slice, object] | None:
        get = self._library.get
        try:
            handle = get("nvmlDeviceGetMigDeviceHandleByIndex", "nvmlDevice_t", device, index)
        except NvmlError as error:
            if error.code == nvml.NOT_FOUND:
                return None
            raise
        instance = get("nvmlDeviceGetGpuInstanceId", _NUMBER, handle)
        compute_instance = self._get("nvmlDeviceGetComputeInstanceId", _NUMBER, handle) or 0
        uuid = self._try(self._library.text, "nvmlDeviceGetUUID", handle)
        return Slice(instance, compute_instance, uuid), handle

    def _use(self, device: object, millijoules: int | None, is_whole: bool) -> Use:
        utilization = used = None
        if is_whole:
            rates = self._get("nvmlDeviceGetUtilizationRates", "nvmlUtilization_t", device)
            utilization = None if rates is None else _ratio(rates.gpu)
        memory = self._get(
            "nvmlDeviceGetMemoryInfo_v2", "nvmlMemory_v2_t", device, version=nvml.MEMORY_V2
        )
        if memory is not None:
            used = _real(memory.used)
        else:
            # This version counts the driver's own reserve as used, so an idle GPU would look busy.
            memory = self._get("nvmlDeviceGetMemoryInfo", "nvmlMemory_t", device)
        total = None if memory is None else _real(memory.total)
        return Use(utilization, used, total, millijoules, self._processes(device, is_whole))

    def _processes(self, device: object, is_whole: bool) -> tuple[GpuProcess, ...] | None:
        compute, graphics, mps = (
            self._try(self._process_list, device, versions)
            for versions in nvml.PROCESS_LISTS.values()
        )
        if compute is None:
            return None
        memory = (graphics or {}) | compute | (mps or {})
        busy = self._try(self._busy, device) if memory and is_whole else None
        # The work of an MPS client is booked to the MPS server.
        unknown = memory if busy is None else mps or {}
        return tuple(
            GpuProcess(
                pid, _real(size), None if pid in unknown else _ratio((busy or {}).get(pid, 0))
            )
            for pid, size in memory.items()
        )

    def _process_list(self, device: object, versions: list[str]) -> dict[int, int]:
        function = next(filter(self._library.has, versions), versions[0])
        fields = ("pid", "usedGpuMemory")
        return dict(
            self._library.items(
                function, "nvmlProcessInfo_t", fields, lambda array, count: (device, count, array)
            )
        )

    def _busy(self, device: object) -> dict[int, float]:
        """Percent, for the processes that have lately run a kernel."""
        since = max(0, time.time_ns() // 1000 - _SAMPLES_MICROSECONDS)
        try:
            samples = self._library.items(
                "nvmlDeviceGetProcessUtilization",
                "nvmlProcessUtilizationSample_t",
                ("pid", "smUtil"),
                lambda array, count: (device, array, count, since),
            )
        except NvmlError as error:
            if error.code == nvml.NOT_FOUND:
                return {}
            raise
        by_pid: dict[int, list[int]] = {}
        for pid, percent in samples:
            by_pid.setdefault(pid, []).append(percent)
        return {pid: sum(percents) / len(percents) for pid, percents in by_pid.items()}
