"""The advice on the time limit."""

import math
from collections.abc import Iterator, Sequence

from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.advice import cores
from jobmeter.views.report.advice.plan import AdvicePlan
from jobmeter.views.report.job import ReportedJob, Run

_LEAST = 300
_WORTH_A_CHANGE = 0.9
_Cpus = Sequence[int | None]


def has_room_for(plan: AdvicePlan, cpus: _Cpus, limit: float | None) -> bool:
    """Whether that limit is enough with so few CPUs."""
    if not limit:
        return True
    slowed = max(run.elapsed + _extra(plan, run, cpus) for run in plan.runs)
    as_it_was = max(run.elapsed for run in plan.runs)
    return round(slowed * (1 + plan.headroom)) <= limit or slowed <= 1.02 * as_it_was


def advise(plan: AdvicePlan) -> None:
    had = plan.last.time_limit
    ran_out = [run.time_limit or run.elapsed for run in plan.runs if run.timed_out]
    if ran_out and max(ran_out) >= (had or 0):
        _guess(plan, max(ran_out))
    elif any(run.elapsed for run in plan.runs):
        _fit(plan, had)


def _guess(plan: AdvicePlan, limit: float) -> None:
    one = "it" if len(plan.runs) == 1 else "a run"
    reason = f"Time: the need is unknown, since {one} ran out"
    had, ceiling = formatting.exact_duration(limit), plan.limits.seconds
    if ceiling is not None and ceiling <= limit:
        plan.explain(
            f"{reason} of the {had} that its queue allows. Choose another queue, or split the job."
        )
        return
    wanted = 60 * math.ceil(2 * limit / 60)
    reason += f". Twice its {had} is a guess"
    if ceiling is None:
        reason += ", and its queue may not allow as much"
    elif ceiling < wanted:
        reason += f", but its queue allows only {formatting.exact_duration(ceiling)}"
    _set(plan, wanted, f"{reason}.")


def _extra(plan: AdvicePlan, run: Run, cpus: _Cpus) -> float:
    """Its nodes are taken to wait for the slowest."""
    each = max(share.cpus_per_core for share in plan.shares)
    cuts = _cuts(plan, run, cpus)
    return max((cores.extra_seconds(u, max(1, count // each)) for u, count in cuts), default=0)


def _cuts(plan: AdvicePlan, run: Run, cpus: _Cpus) -> Iterator[tuple[NodeUsage, int]]:
    """The nodes that get fewer CPUs than they had, each with the fewest that it may get."""
    if list(cpus) == [share.cpus for share in plan.shares] and run is plan.last:
        return
    fewest = min(filter(None, cpus), default=None)
    for usage, indices in plan.placed(run):
        count = cpus[indices[0]] if len(indices) == 1 else fewest
        if count and count < (usage.cpus or 0):
            yield usage, count


def _pool_slowdown(plan: AdvicePlan, run: Run) -> float:
    """A pool with a thread for each CPU shrinks with them, and its threads may wait as much."""
    if "one_core" in plan.codes[id(run)]:
        return 1
    pools = [
        usage.cpus / count
        for usage, count in _cuts(plan, run, plan.cpus)
        if usage.cpus and (usage.most_threads or 0) >= usage.cpus
    ]
    return max(pools, default=1)


def _whole_length(job: ReportedJob) -> float:
    """A requeued job may have gone on from a checkpoint."""
    return sum(run.elapsed for run in job.runs)


def _fit(plan: AdvicePlan, had: float | None) -> None:
    margin, ceiling = 1 + plan.headroom, plan.limits.seconds
    longest = max(plan.runs, key=lambda run: run.elapsed + _extra(plan, run, plan.cpus))
    extra = _extra(plan, longest, plan.cpus)
    need = longest.elapsed + extra
    one = "it" if len(plan.runs) == 1 else "the longest run"
    fact = f"Time: {one} took {formatting.exact_duration(longest.elapsed)}"
    if extra >= 1:
        fact += (
            f", and with fewer cores it may take up to {formatting.exact_duration(extra)} longer"
        )
    if had and margin * need > had:
        if not longest.may_have_finished:
            return
        if (ceiling or 0) > had:
            _set(plan, _rounded(margin * need), f"{fact}. {_arithmetic(plan, need)}")
        elif ceiling is None:
            wish = formatting.exact_duration(_rounded(margin * need))
            plan.explain(f"{fact}. If its queue allows it, a limit of {wish} would be safer.")
        else:
            plan.explain(f"{fact}, and its queue allows no more than it had.")
        return
    if plan.doubt:
        return
    if plan.runs_with("cpu_above_allocation"):
        plan.explain(f"{fact}, on more cores than it had, so its limit is kept.")
        return
    if (whole := max(map(_whole_length, plan.jobs)) * need / longest.elapsed) > 1.001 * need:
        fact += f". Together, all runs of one job took {formatting.exact_duration(whole)}"
        need = whole
    if (pooled := max(run.elapsed * _pool_slowdown(plan, run) for run in plan.runs)) > need:
        slowed = formatting.exact_duration(pooled)
        fact, need = f"{fact}. If it starts a thread for each CPU, it may take {slowed}", pooled
    wanted = _rounded(margin * need)
    if had and wanted >= _WORTH_A_CHANGE * had:
        plan.explain(f"{fact}, so its limit is kept.")
        plan.seconds = int(had)
    elif ceiling is not None and ceiling < need:
        plan.explain(f"{fact}, which is more than its queue allows.")
    else:
        plan.is_lowered |= _set(plan, wanted, f"{fact}. {_arithmetic(plan, need)}")


def _set(plan: AdvicePlan, wanted: int, reason: str) -> bool:
    grant = plan.editor.set_time(int(min(wanted, plan.limits.seconds or wanted)))
    plan.explain(reason, grant)
    if grant.amounts is not None:
        plan.seconds = max(grant.amounts)
    return grant.amounts is not None


def _rounded(seconds: float) -> int:
    step = 1800 if seconds > 7200 else 300 if seconds > 1200 else 60
    return max(_LEAST, math.ceil(round(seconds) / step) * step)


def _arithmetic(plan: AdvicePlan, need: float) -> str:
    raw, ceiling = need * (1 + plan.headroom), plan.limits.seconds
    added = f"Adding {plan.headroom * 100:g}% gives {formatting.exact_duration(raw)}"
    if ceiling is not None and ceiling < _rounded(raw):
        return f"{added}, and its queue allows {formatting.exact_duration(ceiling)}."
    if raw < _LEAST:
        return f"{added}, but jobmeter never advises less than {formatting.exact_duration(_LEAST)}."
    if round(raw) == _rounded(raw):
        return f"{added}."
    return f"{added}, which is rounded up to {formatting.exact_duration(_rounded(raw))}."
