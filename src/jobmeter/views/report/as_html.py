"""A report as one file, with plots."""

from collections.abc import Iterator

from jobmeter.views import formatting
from jobmeter.views.html.plot import Curve, Plot
from jobmeter.views.html.render import render
from jobmeter.views.node_usage import highest
from jobmeter.views.report.job import ReportedJob, Run
from jobmeter.views.report.summary import summarize

_MOST_NODES_PLOTTED = 32


def as_html(job: ReportedJob, live: bool = False) -> bytes:
    summary = summarize(job)
    return render(
        "report.html",
        live=live,
        job=job,
        summary=summary,
        tiles=summary.gauges,
        plotted=[(run, list(_plots(run))) for run in reversed(job.runs)],
    )


def _plots(run: Run) -> Iterator[Plot]:
    # The nodes that explain the most: those with a kill, then the idlest and the busiest.
    ranked = sorted(run.usages, key=lambda usage: (not usage.oom_kills, usage.mean_cores or 0))
    half = _MOST_NODES_PLOTTED // 2
    usages = ranked[:half] + ranked[half:][-half:]
    alone = len(usages) == 1
    each = "" if alone else ", each node"
    if len(usages) < len(ranked):
        each = f", {len(usages)} of {len(ranked)} nodes"
    firsts = [line[0][0] for usage in usages for line in (usage.cpu, usage.memory) if line]
    if not firsts:
        return
    # An agent's history may begin long after the run did.
    start = run.start if run.elapsed and not usages[0].history_span else min(firsts)

    cpus = highest(usage.cpus for usage in usages)
    yield Plot(
        f"Cores in use{each}",
        start,
        run.end,
        [Curve(usage.cpu, "cpu", usage.node, alone) for usage in usages],
        limit=cpus,
        legend={"limit": "allocated"} if cpus else {},
    )
    memory = highest(usage.memory_allocated for usage in usages)
    resident = [Curve(u.resident, "memory", u.node, alone) for u in usages if u.resident]
    peaks = [Curve(u.memory, "cache" if resident else "memory", u.node, alone) for u in usages]
    yield Plot(
        f"Memory{each}",
        start,
        run.end,
        [*peaks, *resident],
        lambda count: formatting.short_size(count).replace(".0", ""),
        unit=2**30 if (memory or run.memory_needed or 0) >= 2**31 else 2**20,
        limit=memory,
        marks=sorted((u.kill.latest, u.memory_peak or 0) for u in usages if u.kill)[:1],
        legend=({"memory": "its own", "cache": "peaks, with cache"} if resident else {})
        | ({"limit": "allocated"} if memory else {}),
    )
    gpus = [
        Curve(gpu.timeline, "gpu", f"GPU {gpu.name} on {usage.node}", len(run.gpus) == 1)
        for usage in usages
        for gpu in usage.gpus
        if gpu.timeline
    ]
    if gpus:
        yield Plot("Use of each GPU", start, run.end, gpus, formatting.percent, limit=1)
