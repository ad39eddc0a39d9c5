"""Findings that say why cores idle or work slowly, each with its cure."""

from collections.abc import Iterator, Mapping

from jobmeter.model import waste
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.job import Run
from jobmeter.views.report.run_finding import RunFinding

_FLOOD, _FLOOD_RATE, _TINY_BYTES = 100_000, 2000, 512
_UNEVEN = 0.75  # the nodes' mean load over the busiest one's


def misplacements(run: Run) -> Iterator[RunFinding]:
    for code in waste.PLACEMENT_KEYS:
        if usages := [usage for usage in run.usages if code in usage.misplacements]:
            worst = max(usages, key=lambda usage: usage.misplacements[code]["for_seconds"])
            fault = worst.misplacements[code]
            when = (
                f"On {worst.node}, for {formatting.duration(fault['for_seconds'])} of the "
                f"{formatting.duration(fault['observed_seconds'])} observed,"
            )
            headline, evidence = _DESCRIBE[code](fault)
            if others := [usage.node for usage in usages if usage is not worst]:
                evidence += f" The same happened on {formatting.listed(others)}."
            evidence = f"{when} {evidence}"
            yield RunFinding(
                code, "waste" if code == "remote_memory" else "problem", headline, evidence
            )


def _share(fault: Mapping[str, float]) -> str:
    cores = "one core" if fault["cpus"] == 1 else f"{fault['cpus']:.0f} cores"
    return f"{fault['threads']:.0f} busy threads share {cores}"


def _pinning(fault: Mapping[str, float]) -> tuple[str, str]:
    return _share(fault), (
        f"they were pinned to {fault['cpus']:.0f} of its {fault['available_cpus']:.0f} CPUs and "
        "took turns there. Bind each task to as many CPUs as it has threads, or not at all. Look "
        "at the launcher's binding option, OMP_PROC_BIND, OMP_PLACES and taskset."
    )


def _oversubscribed(fault: Mapping[str, float]) -> tuple[str, str]:
    return _share(fault), (
        "it had more busy threads than cores, so they took turns. Start no more threads and "
        f"processes than {fault['cpus']:.0f} in all, such as with OMP_NUM_THREADS, or use more "
        "cores. Many libraries start a thread for each core of the whole node."
    )


def _remote_memory(fault: Mapping[str, float]) -> tuple[str, str]:
    part = formatting.percent(fault["remote_bytes"] / fault["memory_bytes"])
    return f"{part} of its memory was on remote NUMA nodes", (
        f"{formatting.size(fault['remote_bytes'])} of {formatting.size(fault['memory_bytes'])} "
        "was on NUMA nodes where none of its busy threads could run, and is slower to reach. Bind "
        "the threads before they fill their memory, and look at numactl's options. If one NUMA "
        "node has too little memory for the job, spread its threads over more."
    )


_DESCRIBE = {
    "pinning": _pinning,
    "oversubscribed": _oversubscribed,
    "remote_memory": _remote_memory,
}


def imbalance(busy: list[NodeUsage]) -> Iterator[RunFinding]:
    """Among the nodes that were not idle. One with GPUs may need few cores by design."""
    loads = {usage: usage.cpu_efficiency or 0 for usage in busy}
    if len(loads) < 2 or not all(loads.values()) or any(usage.gpu_count for usage in busy):
        return
    least, most = min(loads, key=loads.__getitem__), max(loads, key=loads.__getitem__)
    mean = sum(loads.values()) / len(loads)
    # Nodes of different sizes that do the same work are no sign of it.
    do_alike = (least.mean_cores or 0) > _UNEVEN * (most.mean_cores or 0)
    if loads[most] > waste.LOW_CPU and mean <= _UNEVEN * loads[most] and not do_alike:
        yield RunFinding(
            "imbalance",
            "waste",
            "Its nodes did uneven shares of the work",
            f"{most.node} kept {formatting.percent(loads[most])} of its CPUs busy, {least.node} "
            f"only {formatting.percent(loads[least])}, and its {len(loads)} working nodes "
            f"{formatting.percent(mean)} on average. A job lasts as long as its busiest node, so "
            "divide the tasks or the data more evenly.",
        )


def tiny_io(run: Run) -> Iterator[RunFinding]:
    floods = [
        (calls, moved, noun, usage)
        for usage in run.usages
        for noun, verb in (("reads", "read"), ("writes", "written"))
        if (moved := usage.figures.get(f"syscall_{verb}_bytes_total")) is not None
        if (calls := usage.figures.get(f"syscall_{noun}_total", 0)) > moved / _TINY_BYTES
        if calls >= max(_FLOOD, _FLOOD_RATE * usage.elapsed)
    ]
    if floods:
        calls, moved, noun, usage = max(floods, key=lambda flood: flood[0])
        yield RunFinding(
            "tiny_io",
            "waste",
            f"A flood of tiny {noun}",
            f"On {usage.node} it made {calls:,.0f} {noun} of {formatting.size(moved / calls)} on "
            f"average in {formatting.duration(usage.elapsed)}, on files, pipes or sockets. Each "
            "call has a cost, which is highest on a network file system. Buffer them, or use "
            "larger blocks.",
        )
