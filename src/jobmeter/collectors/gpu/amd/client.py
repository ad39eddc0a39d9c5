"""Reads the use of AMD's GPUs. A file that fails, as during a reset, costs its figure alone."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jobmeter.base.files import read_file, read_text, whole_number
from jobmeter.collectors.gpu.amd import metrics, topology
from jobmeter.collectors.gpu.amd.topology import AmdGpu
from jobmeter.model.gpus import GpuProcess, GpuReading, Place, Use
from jobmeter.model.node import Node

_SHORT_RANGE = 1 << 32


class AmdClient:
    """It opens no device, so it keeps no GPU from being reset."""

    why_it_stays = None

    def __init__(self, node: Node) -> None:
        self._node = node
        self._processes = node.path(f"{topology.KFD}/proc")
        self._generation_file = node.path(f"{topology.KFD}/topology/generation_id")
        self._generation: int | None = None
        self._gpus: list[AmdGpu] = []
        self._short_counts: dict[str | None, int] = {}

    def close(self) -> None:
        pass

    def read(self, wanted: Mapping[int, str | None] | None, held: int) -> GpuReading:
        """Of all GPUs, or those with these PCI addresses: a reading wakes one that sleeps."""
        generation = _number(self._generation_file)
        if generation is None or generation != self._generation:
            self._gpus, self._generation = topology.read(self._node), generation
        chosen = [gpu for gpu in self._gpus if wanted is None or gpu.card.pci in wanted.values()]
        processes, gaps = self._read_processes(), dict[str | None, str]()
        counts = {}
        for gpu in chosen:
            try:
                counts[gpu.card.uuid] = self._energy(gpu)
            except (OSError, ValueError) as error:
                gaps[gpu.card.uuid] = f"reports no energy, since {error}"
        uses: dict[Place, Use] = {}
        for gpu in chosen:
            uuid, whole = gpu.card.uuid, _energy_use(gpu, counts)
            on = [None if processes is None else (*processes[n.gpu_id],) for n in gpu.nodes]
            if gpu.card.slices:  # the sensors are the whole GPU's
                uses[uuid, None] = whole
                uses.update({(uuid, at): Use(processes=own) for at, own in enumerate(on)})
                continue
            percent = _number(gpu.directory / "gpu_busy_percent")
            if percent is None or percent > 100:
                gaps[uuid] = "does not report its utilisation"
            uses[uuid, None] = replace(
                whole,
                utilization=percent / 100 if percent is not None and percent <= 100 else None,
                memory_used=_number(gpu.directory / "mem_info_vram_used"),
                memory_total=_number(gpu.directory / "mem_info_vram_total"),
                processes=on[0],
            )
        cards = tuple(gpu.card for gpu in chosen)
        return GpuReading(len(self._gpus), cards, uses, len(cards) < len(self._gpus), gaps)

    def _energy(self, gpu: AmdGpu) -> int:
        if not gpu.is_instinct:
            raise ValueError("the unit of its counter is not known")
        units = metrics.energy_of(read_file(gpu.directory / "gpu_metrics"))
        if gpu.has_short_counter:
            before = self._short_counts.get(gpu.card.uuid, units)
            units = self._short_counts[gpu.card.uuid] = before + (units - before) % _SHORT_RANGE
        return units

    def _read_processes(self) -> Mapping[int | None, Sequence[GpuProcess]] | None:
        """By KFD's id of the GPU. The driver keeps no time for each process."""
        try:
            pids = [pid for pid in map(whole_number, os.listdir(self._processes)) if pid]
        except OSError:
            return None
        found = defaultdict(list)
        for pid in pids:
            directory = self._processes / str(pid)
            with suppress(OSError):  # it has ended
                queued = {_number(file) for file in directory.glob("queues/*/gpuid")}
                for file in directory.glob("vram_*"):
                    # There is one for each GPU that the process can see.
                    gpu_id, memory = whole_number(file.name.removeprefix("vram_")), _number(file)
                    if memory or gpu_id in queued:
                        found[gpu_id].append(GpuProcess(pid, memory, None))
        return found


def _energy_use(gpu: AmdGpu, counts: Mapping[str | None, int]) -> Use:
    """One die of an MI250 counts for both and the other tells 0, so each is given half."""
    units: float | None = counts.get(gpu.card.uuid)
    if gpu.has_two_dies:
        both = [counts.get(gpu.card.uuid), counts.get(gpu.other_die)]
        is_a_card = None not in both and both.count(0) == 1
        units = sum(filter(None, both)) / 2 if is_a_card else None
    millijoules = int(units * 1000 / metrics.UNITS_IN_A_JOULE) if units else None
    return Use(millijoules=millijoules, other_die=gpu.other_die)


def _number(file: Path) -> int | None:
    with suppress(OSError):
        return whole_number(read_text(file).strip())
    return None
