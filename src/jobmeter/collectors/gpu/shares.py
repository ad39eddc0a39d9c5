"""A job's part in the use of a GPU. What cannot be divided is absent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jobmeter.model.gpus import Gpu, GpuProcess, Place, Use
from jobmeter.model.job import JobKey


def place_of(gpu: Gpu) -> Place:
    """Falls back to the index, so that GPUs with no known UUID still differ."""
    return gpu.uuid or f"{gpu.index}/{gpu.minor}", gpu.instance


def whole(gpu: Gpu, use: Use) -> Gpu:
    memory = use.memory_used
    if memory is None and use.processes is not None:
        memory = _memory(use.processes)
    return replace(
        gpu, utilization=use.utilization, memory_used=memory, memory_total=use.memory_total
    )


def part(gpu: Gpu, use: Use, job: JobKey, owners: Mapping[int, JobKey]) -> Gpu:
    gpu = replace(gpu, memory_total=use.memory_total)
    if use.processes is None:
        return gpu
    # If no process is any job's, the jobs' work may be done for them, as by a daemon.
    if use.processes and not any(process.pid in owners for process in use.processes):
        return gpu
    own = [process for process in use.processes if owners.get(process.pid) == job]
    ratios = [process.utilization for process in own if process.utilization is not None]
    is_known = use.utilization is not None and len(ratios) == len(own)
    return replace(
        gpu, utilization=min(1, sum(ratios)) if is_known else None, memory_used=_memory(own)
    )


def _memory(processes: Sequence[GpuProcess]) -> int | None:
    sizes = [process.memory for process in processes if process.memory is not None]
    return sum(sizes) if len(sizes) == len(processes) else None
