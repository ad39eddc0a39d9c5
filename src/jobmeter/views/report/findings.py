"""What a run's figures mean, in plain words. docs/users/report.md lists the thresholds."""

from collections.abc import Callable, Iterator, Sequence

from jobmeter.model import waste
from jobmeter.model.waste import IDLE as IDLE
from jobmeter.model.waste import SHORTEST_JUDGED as SHORTEST_JUDGED
from jobmeter.views import formatting
from jobmeter.views.node_usage import GpuSummary, NodeUsage, highest, ratio
from jobmeter.views.report import causes, gpu_health, kills
from jobmeter.views.report.job import Run
from jobmeter.views.report.run_finding import RunFinding

ABOVE = 1.1
_LOW_TIME = 0.1


def examine(run: Run) -> list[RunFinding]:
    """The findings about a run, the most severe first."""
    found = [*gpu_health.faults(run), *_ending(run), *([] if run.is_unseen else _memory(run))]
    found += [*causes.misplacements(run), *causes.tiny_io(run)]
    if run.elapsed >= SHORTEST_JUDGED and not run.is_unseen:
        is_crowded = any(finding.code in ("pinning", "oversubscribed") for finding in found)
        found += (stalls := [*_stalls(run), *([] if is_crowded else _cpu_stall(run))])
        found += gpu_health.throttling(run)
        if not run.is_partial:
            # A job that waits leaves its cores idle. That is one fault, and the wait is its cause.
            found += [*_gpus(run), *gpu_health.low_occupancy(run), *_cpu_above(run)]
            found += [] if stalls or is_crowded else _cpu_unused(run)
    return sorted(found, key=lambda finding: ("problem", "waste", "note").index(finding.severity))


def _nodes(usages: Sequence[NodeUsage]) -> str:
    return formatting.listed([usage.node for usage in usages])


def _worst(run: Run, measure: Callable[[NodeUsage], float | None]) -> tuple[NodeUsage, float]:
    usage = max(run.usages, key=lambda usage: measure(usage) or 0)
    return usage, measure(usage) or 0


def _ending(run: Run) -> Iterator[RunFinding]:
    if killed := [usage for usage in run.usages if usage.oom_kills]:
        first = min(killed, key=lambda usage: usage.kill.latest if usage.kill else usage.end)
        others = [usage for usage in killed if usage is not first]
        code, headline, evidence = kills.described(first, others, run.finished_work)
        yield RunFinding(code, "problem", headline, evidence)
    elif run.lacked_memory:
        evidence = "The scheduler reports this, but no node counted an OOM kill."
        yield RunFinding("oom_kill", "problem", "Killed for lack of memory", evidence)
    if lost := [usage for usage in run.usages if usage.lost]:
        yield RunFinding(
            "lost",
            "problem",
            f"Measurements from {_nodes(lost)} stop with no record of the job's end",
            f"The last one is from {formatting.date(max(usage.seen for usage in lost))}. The "
            "node, its agent or Prometheus went down; the figures cover the time until then.",
        )
    used = (
        f"It ran for {formatting.duration(run.elapsed)} of {formatting.duration(run.time_limit)}."
    )
    if run.timed_out and not run.is_state_told:
        evidence = f"{used} Its nodes were not told why it ended, and the limit may have changed."
        yield RunFinding("time_limit", "problem", "Probably stopped at its time limit", evidence)
    elif run.timed_out:
        if not run.time_limit or run.elapsed < 0.9 * run.time_limit:
            used = (
                f"It ran for {formatting.duration(run.elapsed)}. The scheduler reports that it "
                "timed out."
            )
        yield RunFinding("time_limit", "problem", "Stopped at its time limit", used)
    elif run.finished_work and (run.time_limit or 0) > 3600 and run.elapsed >= SHORTEST_JUDGED:  # noqa: SIM102
        if (run.time_efficiency or 0) < _LOW_TIME and not run.is_partial:
            headline = f"Used {formatting.percent(run.time_efficiency)} of its time limit"
            yield RunFinding("time_unused", "note", headline, f"{used} Shorter jobs start sooner.")


def _memory(run: Run) -> Iterator[RunFinding]:
    if run.lacked_memory:
        return
    usage, fill = _worst(run, lambda usage: ratio(usage.memory_resident, usage.memory_limit))
    fullest, use = _worst(run, lambda usage: usage.memory_efficiency)
    if use > ABOVE:
        is_past_limit = (ratio(fullest.memory_needed, fullest.memory_limit) or 0) > ABOVE
        cause = "The part above its memory limit was in swap or in huge pages."
        yield RunFinding(
            "memory_above_request",
            "problem",
            "Used more memory than it requested",
            f"It held {formatting.size(fullest.memory_needed)} on {fullest.node}, where it had "
            f"requested {formatting.size(fullest.memory_allocated)}. "
            + (cause if is_past_limit else "Other jobs may need the excess."),
        )
    elif fill >= 0.95:
        yield RunFinding(
            "memory_near_limit",
            "problem",
            "Came close to being killed for lack of memory",
            f"It held {formatting.size(usage.memory_resident)} of "
            f"{formatting.size(usage.memory_limit)} on {usage.node}, not counting page "
            f"cache.{_largest_program(usage)}",
        )
    elif cached := [usage for usage in run.usages if _cache_filled_limit(usage)]:
        yield RunFinding(
            "page_cache",
            "note",
            "It reached its memory limit only because of page cache",
            f"Usage reached {formatting.size(cached[0].memory_peak)} on "
            f"{cached[0].node}, but the job "
            f"itself held at most {formatting.size(cached[0].memory_needed)}. "
            "The rest was cached files, which the kernel drops when memory is needed.",
        )
    elif 0 < use < waste.LOW_MEMORY and run.may_have_finished and run.elapsed >= SHORTEST_JUDGED:
        spare = (fullest.memory_allocated or 0) - (fullest.memory_needed or 0)
        if spare > waste.SPARE_MEMORY and not run.is_partial and not fullest.has_whole_node:
            yield RunFinding(
                "memory_unused",
                "waste",
                f"Used {formatting.percent(use)} of its memory",
                f"It held at most {formatting.size(fullest.memory_needed)} of "
                f"{formatting.size(fullest.memory_allocated)} on {fullest.node}.",
            )


def _largest_program(usage: NodeUsage) -> str:
    largest = max(usage.programs, key=lambda program: program.memory_peak_bytes, default=None)
    if not largest or largest.memory_peak_bytes < (usage.memory_resident or 0) / 2:
        return ""
    return f" `{largest.name}` held up to {formatting.size(largest.memory_peak_bytes)}."


def _cache_filled_limit(usage: NodeUsage) -> bool:
    cache = usage.figures.get("memory_cache_bytes", 0)
    return waste.cache_filled_limit(
        usage.memory_limit, usage.memory_peak, usage.memory_needed, cache
    )


def _stalls(run: Run) -> Iterator[RunFinding]:
    for resource, name, cause in (
        ("memory", "memory", "It swapped, or had to reread evicted pages. Request more memory."),
        ("io", "IO", "More cores would not help; faster or fewer reads and writes would."),
    ):
        usage, part = _worst(run, lambda usage: usage.stalled(resource, "full"))  # noqa: B023
        # A wait for evicted pages counts as both.
        counted_as_memory = (
            resource == "io" and part < (usage.stalled("memory", "full") or 0) + waste.STALLED
        )
        if part >= waste.STALLED and not counted_as_memory:
            yield RunFinding(
                f"{resource}_stall",
                "problem",
                f"Stalled on {name} for {formatting.percent(part)} of its time",
                f"On {usage.node}, all of its active tasks waited for "
                f"{formatting.duration(part * usage.measured_seconds)} of "
                f"{formatting.duration(usage.measured_seconds)}. " + cause,
            )


def _cpu_stall(run: Run) -> Iterator[RunFinding]:
    usage, part = _worst(run, lambda usage: usage.stalled("cpu", "some"))
    longest, wait = _worst(run, _unpressured_wait)
    if part >= waste.CROWDED:
        threads, cores = usage.most_threads or 0, formatting.counted(usage.cpus or 0, "core")
        crowd = f" It had up to {threads:.0f} threads on {cores}."
        yield RunFinding(
            "cpu_stall",
            "problem",
            f"Tasks queued for a core {formatting.percent(part)} of the time",
            f"On {usage.node}, more tasks were ready to run than it had free cores."
            + (crowd if threads and usage.cpus else ""),
        )
    elif wait:
        yield RunFinding(
            "cpu_stall",
            "problem",
            "Tasks queued for a core",
            f"On {longest.node}, its threads ran for {formatting.duration(longest.cpu_seconds)} "
            f"and waited for {formatting.duration(wait)}. There were too many of them, they were "
            "pinned to the same cores, or they shared their cores with other work.",
        )


def _unpressured_wait(usage: NodeUsage) -> float | None:
    """Its time in the run queues, if that was long and no PSI tells better."""
    wait = usage.figures.get("runqueue_wait_seconds_total", 0)
    is_long = waste.waited_for_cores(wait, usage.cpu_seconds or 0, usage.measured_seconds)
    return wait if is_long and ("cpu", "some") not in usage.stalls else None


def unused_gpus(usage: NodeUsage) -> list[str]:
    return [gpu.name for gpu in usage.measured_gpus if _was_never_used(gpu)]


def _was_never_used(gpu: GpuSummary) -> bool:
    """A program that keeps memory on a GPU needs it, however little it computes there."""
    return gpu.busy_seconds == 0 and (gpu.memory_peak or 0) < waste.EMPTY_GPU


def _gpus(run: Run) -> Iterator[RunFinding]:
    unused = [f"GPU {name} on {u.node}" for u in run.usages for name in unused_gpus(u)]
    if unused:
        held = sum(usage.gpu_count for usage in run.usages)
        subject = "Its GPU was" if held == 1 else f"{len(unused)} of {held} GPUs"
        verb = "" if held == 1 else " was" if len(unused) == 1 else " were"
        yield RunFinding(
            "gpu_unused",
            "waste",
            f"{subject}{verb} never used",
            f"{formatting.listed(unused)} showed no activity in any sample during "
            f"{formatting.duration(run.elapsed)}.",
        )
    used = [gpu.utilization or 0 for gpu in run.gpus if not _was_never_used(gpu)]
    is_known = not any(usage.has_unmeasured_gpu for usage in run.usages)
    if used and is_known and max(used) < waste.LOW_GPU:
        yield RunFinding(
            "gpu_underused",
            "waste",
            "Its GPUs mostly waited" if len(used) > 1 else "Its GPU mostly waited",
            f"The busiest worked for {formatting.percent(max(used))} of the time.",
        )


def _cpus_held(usage: NodeUsage) -> float | None:
    """A job that asks for one thread of each core is also given the others."""
    return usage.cpus and highest((usage.cpus, usage.figures.get("cpuset_cpus")))


def _cpu_above(run: Run) -> Iterator[RunFinding]:
    usage, use = _worst(run, lambda usage: ratio(usage.mean_cores, _cpus_held(usage)))
    if use > ABOVE:
        yield RunFinding(
            "cpu_above_allocation",
            "problem",
            "Used more cores than it was given",
            f"It kept {formatting.cores(usage.mean_cores)} busy on {usage.node}, where it had "
            f"{formatting.whole(usage.cpus)}. That slows the other jobs there.",
        )


def is_idle(usage: NodeUsage) -> bool:
    on_gpu = (highest(gpu.utilization for gpu in usage.gpus) or 0) >= IDLE
    may_be_on_gpu = on_gpu or usage.has_unmeasured_gpu
    return usage.mean_cores is not None and usage.mean_cores < IDLE and not may_be_on_gpu


def _fills_its_cores(usage: NodeUsage) -> bool:
    """With SMT a job is given whole cores, and one thread on each is a fair use of them."""
    return (ratio(usage.mean_cores, usage.figures.get("cores")) or 0) > waste.LOW_CPU


def _cpu_unused(run: Run) -> Iterator[RunFinding]:
    idle = [usage for usage in run.usages if is_idle(usage)]
    busy = Run([usage for usage in run.usages if not is_idle(usage)])
    if not busy.usages:
        held = f", with {formatting.counted(run.cpus, 'core')} allocated" if run.cpus else ""
        used = (
            f"{formatting.duration(run.cpu_seconds)} of CPU time in "
            f"{formatting.duration(run.elapsed)}"
        )
        yield RunFinding("idle", "waste", "The allocation sat idle", f"It used {used}{held}.")
        return
    if idle:
        yield RunFinding(
            "idle_nodes",
            "waste",
            f"{len(idle)} of {len(run.usages)} nodes sat idle",
            f"{_nodes(idle)} used {formatting.duration(Run(idle).cpu_seconds)} of CPU time in "
            f"{formatting.duration(run.elapsed)}. A program spans nodes only if it is "
            f"launched on them.",
        )
    yield from causes.imbalance(busy.usages)
    usage, _ = _worst(busy, lambda usage: usage.cpu_efficiency)
    cpus, efficiency = busy.cpus or 0, busy.cpu_efficiency
    if efficiency is None or efficiency > waste.LOW_CPU or cpus < 2 * len(busy.usages):
        return
    if all(map(_fills_its_cores, busy.usages)):
        return
    kept = f"{formatting.cores(efficiency * cpus)} of {formatting.counted(busy.cores or 0, 'core')}"
    kept += f", over {len(busy.usages)} nodes," * (len(busy.usages) > 1)
    bursts = usage.time_above(waste.BUSY) or 0
    if bursts >= waste.BURSTS:
        yield RunFinding(
            "cpu_bursts",
            "waste",
            "Its cores worked in bursts",
            f"On average it kept {kept} busy. On {usage.node} most of them worked for "
            f"{formatting.percent(bursts)} of the time, so look at what it does in between.",
        )
    elif all(waste.is_one_core(usage.mean_cores or 0) for usage in busy.usages):
        yield RunFinding(
            "one_core",
            "waste",
            f"One core busy of {formatting.whole(usage.cores)}"
            + " on each node" * (len(busy.usages) > 1),
            f"On average it kept {kept} busy, as a program with one thread does.",
        )
    else:
        headline = f"Used {formatting.percent(busy.core_efficiency)} of its cores"
        yield RunFinding("cpu_unused", "waste", headline, f"On average it kept {kept} busy.")
    if not idle and bursts < waste.BURSTS:
        yield from _tasks_idle(run)


def _tasks_idle(run: Run) -> Iterator[RunFinding]:
    if (tasks := run.tasks or 0) > 1 and (run.mean_cores or 0) <= 0.5 * tasks + 0.05:
        yield RunFinding(
            "tasks_idle",
            "waste",
            f"It asked for {tasks} tasks, and most had no work",
            "Either the program was not started once for each task, or it cannot keep as many "
            "busy. Only you can tell how many it needs, so the advice does not change the number "
            "of tasks.",
        )
