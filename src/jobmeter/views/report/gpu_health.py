"""Findings from what a GPU tells beyond its utilisation."""

from collections.abc import Iterator

from jobmeter.model import waste
from jobmeter.views import formatting
from jobmeter.views.node_usage import GpuSummary, NodeUsage, ratio
from jobmeter.views.report.job import Run
from jobmeter.views.report.run_finding import RunFinding

_BUSY, _BARELY_OCCUPIED, _SLOWED = 0.5, 0.2, 0.05
# The power cap is left out: a GPU under full load is meant to reach it.
_CAUSES = {"heat": "heat", "power_brake": "a power brake"}


def _each(run: Run) -> Iterator[tuple[str, GpuSummary, NodeUsage]]:
    return ((f"GPU {g.name} on {u.node}", g, u) for u in run.usages for g in u.gpus)


def faults(run: Run) -> Iterator[RunFinding]:
    if faulty := {
        name: gpu.uncorrected_errors for name, gpu, _ in _each(run) if gpu.uncorrected_errors
    }:
        yield RunFinding(
            "gpu_fault",
            "problem",
            "A faulty GPU: not your program's fault",
            f"{formatting.listed(list(faulty))} had "
            f"{formatting.counted(sum(faulty.values()), 'memory error')} that could not be "
            "corrected while the job ran. That can stop a program or spoil its results. Run the "
            "job again, and tell your administrators.",
        )


def throttling(run: Run) -> Iterator[RunFinding]:
    slowed = [
        (part, name, reason)
        for name, gpu, usage in _each(run)
        for reason in _CAUSES
        if (part := ratio(gpu.throttled_seconds.get(reason), usage.elapsed) or 0) >= _SLOWED
        if gpu.busy_seconds != 0
    ]
    if slowed:
        part, name, reason = max(slowed)
        yield RunFinding(
            "gpu_throttled",
            "problem",
            f"A GPU was slowed by {_CAUSES[reason]}",
            f"{name} had its clocks lowered for {formatting.percent(min(1, part))} of the run. The "
            f"cause is the node's {'cooling' if reason == 'heat' else 'power supply'} and not your "
            "program, so tell your administrators.",
        )


def low_occupancy(run: Run) -> Iterator[RunFinding]:
    busy = [(n, gpu, usage) for n, gpu, usage in _each(run) if (gpu.utilization or 0) >= _BUSY]
    known = [g for _, g, u in busy if (g.activity_seconds or 0) >= waste.MOST_OF_A_RUN * u.elapsed]
    if not busy or len(known) < len(busy):
        return
    name, gpu, _ = max(busy, key=lambda each: _occupancy(each[1]))
    if _occupancy(gpu) < _BARELY_OCCUPIED:
        yield RunFinding(
            "gpu_low_occupancy",
            "waste",
            f"Its {'GPUs were' if busy[1:] else 'GPU was'} busy but barely occupied",
            f"{name} ran some kernel for {formatting.percent(gpu.utilization)} of the time, but "
            f"on average only {formatting.percent(gpu.sm_activity)} of its multiprocessors had "
            "work. Give each kernel more work, such as a larger batch, or use a part of a GPU. A "
            "GPU that is waiting for other GPUs shows the same pattern.",
        )


def _occupancy(gpu: GpuSummary) -> float:
    return ratio(gpu.sm_activity, gpu.utilization) or 0
