"""What a run's figures mean, in plain words. docs/report.md lists the thresholds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, highest, ratio
from jobmeter.views.report.job import Run

SHORTEST_JUDGED = 60  # in a shorter run, starting up outweighs the work
IDLE = 0.05  # of one core, or of a GPU
ABOVE = 1.1
_LOW_CPU = 0.5
_LOW_GPU = 0.25
_LOW_MEMORY = 0.25
_LOW_TIME = 0.1
_STALLED = 0.1
_CROWDED = 0.5
_AT_LIMIT = 0.9
_OUTLIVED = 300  # seconds; a job that goes on for longer has survived the kill
_GIB = 2**30


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["problem", "waste", "note"]
    headline: str
    evidence: str


def examine(run: Run) -> list[Finding]:
    """The gravest first."""
    found = [*_ending(run), *_memory(run)]
    if run.elapsed >= SHORTEST_JUDGED:
        stalls = list(_stalls(run))
        # A job that waits leaves its cores idle. That is one fault, and the wait is its cause.
        found += [*stalls, *_gpus(run), *_cpu_above(run), *([] if stalls else _cpu_unused(run))]
    return sorted(found, key=lambda finding: ("problem", "waste", "note").index(finding.severity))


def _nodes(shares: Sequence[NodeUsage]) -> str:
    return formatting.listed([share.node for share in shares])


def _worst(run: Run, measure: Callable[[NodeUsage], float | None]) -> tuple[NodeUsage, float]:
    share = max(run.shares, key=lambda share: measure(share) or 0)
    return share, measure(share) or 0


def _ending(run: Run) -> Iterator[Finding]:
    if killed := [share for share in run.shares if share.oom_kills]:
        first = min(killed, key=lambda share: share.kill.latest if share.kill else share.end)
        yield _oom_kill(first, [share for share in killed if share is not first])
    if lost := [share for share in run.shares if share.lost]:
        yield Finding(
            "lost",
            "problem",
            f"Readings from {_nodes(lost)} stop without an end",
            f"The last is from {formatting.date(max(share.seen for share in lost))}. "
            "The node, its agent or Prometheus went down; the figures cover the time until then.",
        )
    used = (
        f"It ran for {formatting.duration(run.elapsed)} of {formatting.duration(run.time_limit)}."
    )
    if run.timed_out:
        yield Finding("time_limit", "problem", "Stopped at its time limit", used)
    elif run.finished_work and (run.time_limit or 0) > 3600 and run.elapsed >= SHORTEST_JUDGED:  # noqa: SIM102
        if (run.time_efficiency or 0) < _LOW_TIME:
            headline = f"Used {formatting.percent(run.time_efficiency)} of its time limit"
            yield Finding("time_unused", "note", headline, f"{used} Shorter jobs start sooner.")


def _oom_kill(share: NodeUsage, others: Sequence[NodeUsage]) -> Finding:
    peak, limit, kill = share.memory_peak, share.memory_limit, share.kill
    before = kill.memory_before if kill else None
    when = f" at {formatting.clock(kill.latest)}" if kill else ""
    if peak is None:
        code, headline = "oom_kill", "Killed for lack of memory"
    elif before is not None and before < 0.8 * peak and _rose_by_itself(share, before):
        code, headline = "oom_spike", f"Killed by a memory spike to {formatting.size(peak)}"
    else:
        code, headline = "oom_kill", f"Killed when its memory reached {formatting.size(peak)}"
    if share.running or (kill and share.end > kill.latest + _OUTLIVED):
        headline = headline.replace("Killed", "A process was killed").replace("its", "the job's")
    victims = "1 process" if share.oom_kills == 1 else f"{share.oom_kills} processes"
    evidence = [f"The kernel killed {victims} on {share.node}."]
    if kill and code == "oom_spike":
        evidence.append(
            f"Memory rose from {formatting.size(before)} to {formatting.size(peak)} "
            f"between {formatting.clock(kill.earliest)} and {formatting.clock(kill.latest)}."
        )
    elif kill and before is not None:
        evidence.append(f"It held {formatting.size(before)} at {formatting.clock(kill.earliest)}.")
    if limit and (peak or limit) >= _AT_LIMIT * limit:
        evidence.append(f"Its limit there was {formatting.size(limit)}.")
    else:
        own = f"stayed below its limit of {formatting.size(limit)}" if limit else "had no limit"
        evidence.append(f"The job {own}, so a step's limit was reached or the node ran short.")
    if others:
        evidence.append(f"Processes were also killed on {_nodes(others)}.")
    return Finding(code, "problem", headline + when, " ".join(evidence))


def _rose_by_itself(share: NodeUsage, before: float) -> bool:
    """Where page cache made the peak, only the job's own memory can show a spike."""
    peak = share.memory_peak or 0
    cache = share.figures.get("memory_cache_bytes", 0)
    at_limit = peak >= _AT_LIMIT * (share.memory_limit or float("inf"))
    return at_limit or before < 0.8 * (peak - cache)


def _memory(run: Run) -> Iterator[Finding]:
    if run.oom_kills:
        return
    share, fill = _worst(run, lambda share: ratio(share.memory_needed, share.memory_limit))
    greedy, use = _worst(run, lambda share: share.memory_efficiency)
    if use > ABOVE:
        yield Finding(
            "memory_above_request",
            "problem",
            "Used more memory than it requested",
            f"It held {formatting.size(greedy.memory_needed)} on {greedy.node}, where it had "
            f"requested {formatting.size(greedy.memory_allocated)}. Other jobs count on the rest.",
        )
    elif fill >= 0.95:
        yield Finding(
            "memory_near_limit",
            "problem",
            "Came close to being killed for lack of memory",
            f"It held {formatting.size(share.memory_needed)} of "
            f"{formatting.size(share.memory_limit)} "
            f"on {share.node}, page cache aside.",
        )
    elif cached := [share for share in run.shares if _cache_filled_limit(share)]:
        yield Finding(
            "page_cache",
            "note",
            "Page cache, not need, filled the memory limit",
            f"Usage reached {formatting.size(cached[0].memory_peak)} on "
            f"{cached[0].node}, but the job "
            f"itself held at most {formatting.size(cached[0].memory_needed)}. "
            "The rest was cached files, which the kernel drops when memory is needed.",
        )
    elif 0 < use < _LOW_MEMORY and run.finished_work and run.elapsed >= SHORTEST_JUDGED:
        spare = (greedy.memory_allocated or 0) - (greedy.memory_needed or 0)
        if spare > _GIB:
            yield Finding(
                "memory_unused",
                "waste",
                f"Used {formatting.percent(use)} of its memory",
                f"It held at most {formatting.size(greedy.memory_needed)} of "
                f"{formatting.size(greedy.memory_allocated)} on {greedy.node}.",
            )


def _cache_filled_limit(share: NodeUsage) -> bool:
    limit, peak, needed = share.memory_limit, share.memory_peak, share.memory_needed
    if not (limit and peak and needed is not None):
        return False
    # A spike too short for `memory.stat` leaves the same peaks, but no cache behind.
    cache = share.figures.get("memory_cache_bytes", 0)
    return peak >= _AT_LIMIT * limit and needed < 0.7 * limit and cache >= (peak - needed) / 2


def _stalls(run: Run) -> Iterator[Finding]:
    for resource, name, cause in (
        ("memory", "memory", "It swapped, or had to read evicted pages again; request more."),
        ("io", "IO", "More cores would not help; faster or fewer reads and writes would."),
    ):
        share, part = _worst(run, lambda share: share.stalled(resource, "full"))  # noqa: B023
        # A wait for evicted pages counts as both.
        is_echo = resource == "io" and part < (share.stalled("memory", "full") or 0) + _STALLED
        if part >= _STALLED and not is_echo:
            yield Finding(
                f"{resource}_stall",
                "problem",
                f"Stalled on {name} for {formatting.percent(part)} of its time",
                f"On {share.node}, all of its active tasks waited for "
                f"{formatting.duration(part * share.elapsed)} of "
                f"{formatting.duration(share.elapsed)}. " + cause,
            )
    share, part = _worst(run, lambda share: share.stalled("cpu", "some"))
    if part >= _CROWDED:
        threads = share.figures.get("threads")
        crowd = f" It had up to {threads:.0f} threads on {formatting.whole(share.cpus)} cores."
        yield Finding(
            "cpu_stall",
            "problem",
            f"Tasks queued for a core {formatting.percent(part)} of the time",
            f"On {share.node}, more tasks were ready than it had free cores."
            + (crowd if threads and share.cpus else ""),
        )


def unused_gpus(share: NodeUsage) -> list[str]:
    return [gpu.name for gpu in share.gpus if gpu.busiest == 0]


def _gpus(run: Run) -> Iterator[Finding]:
    unused = [f"GPU {name} on {s.node}" for s in run.shares for name in unused_gpus(s)]
    if unused:
        held = len(run.gpus)
        subject = "Its GPU was" if held == 1 else f"{len(unused)} of {held} GPUs"
        verb = "" if held == 1 else " was" if len(unused) == 1 else " were"
        yield Finding(
            "gpu_unused",
            "waste",
            f"{subject}{verb} never used",
            f"{formatting.listed(unused)} showed no work at any reading in "
            f"{formatting.duration(run.elapsed)}.",
        )
    used = [gpu.utilization or 0 for gpu in run.gpus if gpu.busiest]
    if used and max(used) < _LOW_GPU:
        yield Finding(
            "gpu_underused",
            "waste",
            "Its GPUs mostly waited" if len(used) > 1 else "Its GPU mostly waited",
            f"The busiest worked for {formatting.percent(max(used))} of the time.",
        )


def _cpu_above(run: Run) -> Iterator[Finding]:
    share, use = _worst(run, lambda share: share.cpu_efficiency)
    if use > ABOVE:
        yield Finding(
            "cpu_above_allocation",
            "problem",
            "Used more cores than it was given",
            f"It kept {formatting.cores(share.mean_cores)} busy on {share.node}, where it had "
            f"{formatting.whole(share.cpus)}. That slows the other jobs there.",
        )


def is_idle(share: NodeUsage) -> bool:
    on_gpu = (highest(gpu.utilization for gpu in share.gpus) or 0) >= IDLE
    return share.mean_cores is not None and share.mean_cores < IDLE and not on_gpu


def _cpu_unused(run: Run) -> Iterator[Finding]:
    idle = [share for share in run.shares if is_idle(share)]
    busy = Run([share for share in run.shares if not is_idle(share)])
    if not busy.shares:
        held = f", with {formatting.counted(run.cpus, 'core')} allocated" if run.cpus else ""
        used = (
            f"{formatting.duration(run.cpu_seconds)} of CPU time in "
            f"{formatting.duration(run.elapsed)}"
        )
        yield Finding("idle", "waste", "The allocation sat idle", f"It used {used}{held}.")
        return
    if idle:
        yield Finding(
            "idle_nodes",
            "waste",
            f"{len(idle)} of {len(run.shares)} nodes sat idle",
            f"{_nodes(idle)} used {formatting.duration(Run(idle).cpu_seconds)} of CPU time in "
            f"{formatting.duration(run.elapsed)}. A program spans nodes only if it is "
            f"launched on them.",
        )
    share, _ = _worst(busy, lambda share: share.cpu_efficiency)
    cpus, efficiency = busy.cpus or 0, busy.cpu_efficiency
    if efficiency is None or efficiency > _LOW_CPU + 0.02 or cpus < 2 * len(busy.shares):
        return
    kept = f"{formatting.cores(efficiency * cpus)} of {cpus:g} cores"
    bursts = share.time_above(0.65) or 0
    if bursts >= 0.1:
        yield Finding(
            "cpu_bursts",
            "waste",
            "Its cores worked in bursts",
            f"On average it kept {kept} busy. On {share.node} most of them worked for "
            f"{formatting.percent(bursts)} of the time, so look at what it does in between.",
        )
    elif all(0.7 <= (share.mean_cores or 0) <= 1.15 for share in busy.shares):
        yield Finding(
            "one_core",
            "waste",
            f"One core busy of {formatting.whole(share.cpus)}"
            + " on each node" * (len(busy.shares) > 1),
            f"On average it kept {kept} busy, as a program with one thread does.",
        )
    else:
        headline = f"Used {formatting.percent(efficiency)} of its cores"
        yield Finding("cpu_unused", "waste", headline, f"On average it kept {kept} busy.")
