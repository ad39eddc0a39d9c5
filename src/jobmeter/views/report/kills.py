"""Which limit an OOM kill fell at, and the finding that tells of it."""

import math
from collections.abc import Sequence

from jobmeter.model.waste import AT_LIMIT
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage

_NOTABLE = 0.2  # of the peak
_AT_THE_KILL = 1.5  # seconds
_OUTLIVED = 300  # seconds; a job that goes on for longer has survived the kill


def steps_at_own_limit(usage: NodeUsage) -> list[NodeUsage]:
    """Steps that were killed at a limit which is lower than the job's."""
    return [
        step
        for step in usage.steps
        if step.oom_kills
        and step.memory_limit
        and step.memory_limit < 0.99 * (usage.memory_limit or float("inf"))
        and (step.memory_peak or step.memory_limit) >= AT_LIMIT * step.memory_limit
    ]


def was_killed_at_jobs_limit(usage: NodeUsage) -> bool:
    if usage.oom_kills <= sum(step.oom_kills for step in steps_at_own_limit(usage)):
        return False
    limit = usage.memory_limit
    return bool(limit and (_peak(usage) or limit) >= AT_LIMIT * limit)


def _peak(usage: NodeUsage) -> float | None:
    return (usage.kill.peak if usage.kill else None) or usage.memory_peak


def described(
    usage: NodeUsage, others: Sequence[NodeUsage], completed: bool
) -> tuple[str, str, str]:
    """The code, headline and evidence of a node's kills."""
    steps = steps_at_own_limit(usage)
    if steps and not was_killed_at_jobs_limit(usage):
        code, headline, evidence = _of_step(usage, steps[0])
    else:
        code, headline, evidence = _of_job(usage, completed)
    if usage.kill:
        headline += f" at {formatting.clock(usage.kill.latest)}"
    victims = "1 process" if usage.oom_kills == 1 else f"{usage.oom_kills} processes"
    evidence.insert(0, f"The kernel killed {victims} on {usage.node}.")
    evidence[1:1] = _holders(usage)
    if others:
        nodes = formatting.listed([other.node for other in others])
        evidence.append(f"Processes were also killed on {nodes}.")
    return code, headline, " ".join(evidence)


def _holders(usage: NodeUsage) -> list[str]:
    """Which programs held the memory, as far as the last look before the kill saw."""
    peak, looked = _peak(usage), usage.figures.get("programs_time_seconds")
    programs = sorted(usage.programs, key=lambda program: -program.memory_held_bytes)
    notable = [p for p in programs[:2] if peak and p.memory_held_bytes >= _NOTABLE * peak]
    if not (notable and looked and peak):
        return []
    first, *others = notable
    held = f"`{first.name}` held {formatting.size(min(peak, first.memory_held_bytes))}"
    rest = "".join(f", and `{p.name}` {formatting.size(p.memory_held_bytes)}" for p in others)
    before = (usage.kill.latest if usage.kill else math.inf) - looked
    if before <= _AT_THE_KILL:
        return [f"{held} of the {formatting.size(peak)} at the kill{rest}."]
    when = formatting.clock(looked)
    return [f"When its programs were last seen before that, at {when}, {held}{rest}."]


def _of_step(usage: NodeUsage, step: NodeUsage) -> tuple[str, str, list[str]]:
    name, limit = step.labels.get("step"), formatting.size(step.memory_limit)
    evidence = [f"The step was limited to {limit} there."]
    if usage.memory_limit:
        evidence.append(
            f"The job's limit of {formatting.size(usage.memory_limit)} was not the cause."
        )
    return "oom_step", f"Step {name} was killed by its own memory limit", evidence


def _of_job(usage: NodeUsage, completed: bool) -> tuple[str, str, list[str]]:
    limit, kill, peak = usage.memory_limit, usage.kill, _peak(usage)
    before = kill.memory_before if kill else None
    if peak is None:
        code, headline = "oom_kill", "Killed for lack of memory"
    elif before is not None and before < 0.8 * peak and _rose_by_itself(usage, before, peak):
        code, headline = "oom_spike", f"Killed by a memory spike to {formatting.size(peak)}"
    else:
        code, headline = "oom_kill", f"Killed when its memory reached {formatting.size(peak)}"
    if completed or usage.running or (kill and usage.end > kill.latest + _OUTLIVED):
        headline = headline.replace("Killed", "A process was killed").replace("its", "the job's")
    evidence = []
    if kill and code == "oom_spike":
        span = f"between {formatting.clock(kill.earliest)} and {formatting.clock(kill.latest)}"
        if usage.kill_samples:
            span = f"in the {formatting.duration(max(0.1, kill.latest - kill.earliest))} before"
        evidence.append(
            f"Memory rose from {formatting.size(before)} to {formatting.size(peak)} {span}."
        )
    elif kill and before is not None:
        evidence.append(f"It held {formatting.size(before)} at {formatting.clock(kill.earliest)}.")
    if was_killed_at_jobs_limit(usage):
        evidence.append(f"Its limit there was {formatting.size(limit)}.")
    else:
        own = f"stayed below its limit of {formatting.size(limit)}" if limit else "had no limit"
        evidence.append(
            f"The job {own}, so a step's limit was reached or the node ran out of memory."
        )
    return code, headline, evidence


def _rose_by_itself(usage: NodeUsage, before: float, peak: float) -> bool:
    """Whether the peak was a spike of the job's own memory, and not of page cache."""
    cache = usage.figures.get("memory_cache_bytes", 0)
    at_limit = peak >= AT_LIMIT * (usage.memory_limit or float("inf"))
    return at_limit or before < 0.8 * (peak - cache)
