"""The advice on memory."""

import math
from functools import partial

from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, highest, known
from jobmeter.views.report import kills
from jobmeter.views.report.advice.plan import AdvicePlan
from jobmeter.views.report.job import Run

_MIB, _GIB = 2**20, 2**30
_LEAST = 128 * _MIB
_WORTH_A_CHANGE = 0.9
_SPIKE = 1.2


def advise(plan: AdvicePlan) -> None:
    had = highest(share.memory for share in plan.shares)
    starved = [(run, usage) for run in plan.runs for usage in _starved(plan, run)]
    # A run that starved on less than is requested now only shows the least that is needed.
    if starved := [(r, u) for r, u in starved if _starved_on(u) >= _WORTH_A_CHANGE * (had or 0)]:
        _guess(plan, starved)
    elif any(run.oom_kills for run in plan.runs if run is plan.last):
        _leave_to_the_step(plan)
    elif any(usage.memory_needed is not None for run in plan.runs for usage in run.usages):
        _fit(plan, had)


def _starved(plan: AdvicePlan, run: Run) -> list[NodeUsage]:
    """The nodes on which the job's own request was too small, by an amount that nobody saw."""
    if run.oom_kills:
        return [
            usage
            for usage in run.usages
            if kills.was_killed_at_jobs_limit(usage) or _outgrew_the_node(usage)
        ]
    return run.usages if run.lacked_memory or "memory_stall" in plan.codes[id(run)] else []


def _outgrew_the_node(usage: NodeUsage) -> bool:
    if not usage.oom_kills or usage.memory_limit or kills.steps_at_own_limit(usage):
        return False
    return (usage.memory_needed or 0) > (usage.memory_allocated or 0)


def _starved_on(usage: NodeUsage) -> float:
    return highest([usage.memory_allocated or usage.memory_peak, usage.memory_needed]) or 0


def _guess(plan: AdvicePlan, starved: list[tuple[Run, NodeUsage]]) -> None:
    one = "it" if len(plan.runs) == 1 else "a run"
    what = "was killed" if any(run.lacked_memory for run, _ in starved) else "stalled"
    reason = f"Memory: the need is unknown, since {one} {what} first."
    short = {usage for _, usage in starved}
    if not (most := max(map(_starved_on, short))):
        plan.explain(reason)
        return
    guesses = plan.greatest(lambda _, u: _starved_on(u) * (2 if u in short else 1) or None)
    wanted = [max(_rounded(g), s.memory or 0) for g, s in zip(guesses, plan.shares, strict=True)]
    ceiling = _ceiling(plan)
    if ceiling is not None and ceiling <= most:
        plan.explain(f"{reason} It had {formatting.size(most)}, and no node is known to have more.")
        return
    reason += f" Twice the {formatting.size(most)}{_on_a_node(plan)} that it had is a guess"
    if ceiling is not None and ceiling < max(wanted):
        reason += f", but a node has only {formatting.exact_size(ceiling)}"
    elif max(wanted) != 2 * most:
        reason += f", and is rounded up to {formatting.exact_size(max(wanted))}"
    if ceiling is None:
        reason += ", and its queue may not allow as much"
    _set(plan, wanted, f"{reason}.")


def _leave_to_the_step(plan: AdvicePlan) -> None:
    steps = [step for usage in plan.last.usages for step in kills.steps_at_own_limit(usage)]
    if steps:
        limit = formatting.size(steps[0].memory_limit)
        cure = (
            f"Give step {steps[0].labels.get('step')} more than its {limit}, in the command that "
            "starts it."
        )
    else:
        cure = "Look for a step with a limit of its own."
    plan.explain(
        "Memory: the job's request is kept, since the kill was not caused by the job's limit. "
        f"{cure}"
    )


def _need(headroom: float, run: Run, usage: NodeUsage) -> float | None:
    if (needed := usage.memory_needed) is None:
        return None
    if run.lacked_memory and kills.was_killed_at_jobs_limit(usage):
        return _starved_on(usage)
    peak = usage.memory_peak or 0
    # A peak that no cache explains was the job's own, in a spike between two readings.
    spike = peak - usage.figures.get("memory_cache_bytes", peak)
    # A small one, which may be cache that was freed since, is left to half of the headroom.
    return spike if spike > min(_SPIKE, 1 + headroom / 2) * needed else needed


def _unobserved_peak(_: Run, usage: NodeUsage) -> float:
    """While the agent was away, only the kernel's peak with its cache bounds the need."""
    return (usage.memory_peak or math.inf) if usage.gaps else 0


def _fit(plan: AdvicePlan, had: float | None) -> None:
    needs = plan.greatest(partial(_need, plan.headroom))
    is_spike = max(needs) > max(plan.greatest(lambda _, usage: usage.memory_needed))
    verb = "may have needed, for a moment," if is_spike else "needed at most"
    if beside := plan.last.usages[0].memory_beside:
        needs = [need + beside for need in needs]
        verb = f"and {formatting.size(beside)} of other processes, such as jobmeter, {verb}"
    plan.memory_need_known = not plan.doubt
    if max(bounds := plan.greatest(_unobserved_peak)) > _SPIKE * max(needs):
        if all(job.runs[-1].finished_work for job in plan.jobs):
            _keep_for_a_gap(plan, needs, bounds, had)
            return
        plan.conditions.append("it held no more memory while the agent was not measuring")
    if any(run.has_only_samples_of_memory for run in plan.runs):
        verb = verb.replace("needed at most", "held, in the highest sample,")
        plan.conditions.append("no spike of memory fell between two samples")
    _fit_to(plan, needs, had, f"{plan.subject} {verb}")


def _keep_for_a_gap(
    plan: AdvicePlan, needs: list[float], peaks: list[float], had: float | None
) -> None:
    plan.memory_need_known = False
    if max(needs) * (1 + plan.headroom) > (had or math.inf):
        _fit_to(plan, needs, had, f"{plan.subject} needed at least")
    elif max(peaks) * (1 + plan.headroom) < (had or math.inf):
        bounds = list(map(max, needs, peaks))
        _fit_to(plan, bounds, had, "part of the run was not observed, but usage never exceeded")
    else:
        plan.explain(
            "Memory: its peak may have come while it was not observed, so the request is kept."
        )


def _fit_to(plan: AdvicePlan, needs: list[float], had: float | None, said: str) -> None:
    need, margin = max(needs), 1 + plan.headroom
    wanted = [_rounded(margin * each) for each in needs]
    fact = f"Memory: {said} {formatting.size(need)}{_on_a_node(plan)}"
    shares = list(zip(needs, wanted, plan.shares, strict=True))
    is_tight = any(s.memory and margin * each > s.memory for each, _, s in shares)
    has_spare = any(not s.memory or want < _WORTH_A_CHANGE * s.memory for _, want, s in shares)
    ceiling = _ceiling(plan)
    if is_tight and ceiling is None and not _is_pressed(plan):
        wish = formatting.exact_size(max(wanted))
        plan.explain(f"{fact}, which fits. If its queue allows it, {wish} would be safer.")
        plan.memory = None if had is None else int(had)
    elif is_tight and ceiling is not None and ceiling <= max(had or 0, need):
        plan.explain(f"{fact}, and no node is known to offer more.")
    elif is_tight:
        if plan.doubt or _has_whole_nodes(plan):
            wanted = [max(want, share.memory or 0) for _, want, share in shares]
        _set(plan, wanted, f"{fact}. {_arithmetic(need, plan.headroom, ceiling)}")
    elif plan.doubt:
        return
    elif _has_whole_nodes(plan):
        plan.explain(f"{fact}. It had the node to itself, so the rest was of no use to others.")
    elif not has_spare or (ceiling is not None and ceiling < need):
        plan.explain(f"{fact}, so its request fits." if had else f"{fact}.")
        plan.memory = None if had is None else int(had)
    else:
        reason = f"{fact}. {_arithmetic(need, plan.headroom, ceiling)}"
        if plan.runs_with("page_cache"):
            reason += " If it reads the same files many times, it will be slower with less cache."
        wanted = [min(want, share.memory or want) for _, want, share in shares]
        plan.is_lowered |= _set(plan, wanted, reason)


def _is_pressed(plan: AdvicePlan) -> bool:
    return bool(plan.runs_with("memory_near_limit", "memory_above_request"))


def _has_whole_nodes(plan: AdvicePlan) -> bool:
    """With fewer cores it will have neighbours, who can use its spare memory."""
    keeps_cores = plan.cpus == [share.cpus for share in plan.shares]
    return keeps_cores and all(usage.has_whole_node for usage in plan.last.usages)


def _ceiling(plan: AdvicePlan) -> int | None:
    """The most that the scheduler is known to give on a node, in whole MiB."""
    own = known(usage.figures.get("node_memory_bytes") for usage in plan.last.usages)
    most = plan.limits.node_memory or min(own, default=None)
    return None if most is None else int(most // _MIB * _MIB)


def _set(plan: AdvicePlan, wanted: list[int], reason: str) -> bool:
    ceiling = _ceiling(plan)
    grant = plan.editor.set_memory([min(want, ceiling or want) for want in wanted], ceiling)
    plan.explain(reason, grant)
    if grant.amounts is not None:
        plan.memory = max(grant.amounts)
    return grant.amounts is not None


def _rounded(amount: float) -> int:
    step = _GIB if amount > 4 * _GIB else 128 * _MIB if amount > _GIB / 2 else 32 * _MIB
    return max(_LEAST, math.ceil(round(amount) / step) * step)


def _arithmetic(need: float, headroom: float, ceiling: int | None) -> str:
    raw = need * (1 + headroom)
    added = f"Adding {headroom * 100:g}% gives {formatting.size(raw)}"
    if ceiling is not None and ceiling < _rounded(raw):
        return f"{added}, and a node has {formatting.exact_size(ceiling)}."
    if raw < _LEAST:
        return f"{added}, but jobmeter never advises less than {formatting.exact_size(_LEAST)}."
    if round(raw) == _rounded(raw):
        return f"{added}."
    return f"{added}, which is rounded up to {formatting.exact_size(_rounded(raw))}."


def _on_a_node(plan: AdvicePlan) -> str:
    return " on one node" if len(plan.shares) > 1 else ""
