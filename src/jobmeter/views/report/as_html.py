"""A report as one file, with plots."""

from collections.abc import Iterator

from jobmeter.views import formatting
from jobmeter.views.html.plot import Curve, Plot
from jobmeter.views.html.render import render
from jobmeter.views.node_usage import highest
from jobmeter.views.report.job import Job, Run
from jobmeter.views.report.summary import summarize

_MOST_NODES_PLOTTED = 32


def as_html(job: Job, live: bool = False) -> bytes:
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
    ranked = sorted(run.shares, key=lambda share: (not share.oom_kills, share.mean_cores or 0))
    half = _MOST_NODES_PLOTTED // 2
    shares = ranked[:half] + ranked[half:][-half:]
    alone = len(shares) == 1
    each = "" if alone else ", each node"
    if len(shares) < len(ranked):
        each = f", {len(shares)} of {len(ranked)} nodes"
    firsts = [line[0][0] for share in shares for line in (share.cpu, share.memory) if line]
    if not firsts:
        return
    # An agent's history may begin long after the run did.
    start = run.start if run.elapsed and not shares[0].history_span else min(firsts)

    cpus = highest(share.cpus for share in shares)
    yield Plot(
        f"Cores in use{each}",
        start,
        run.end,
        [Curve(share.cpu, "cpu", share.node, alone) for share in shares],
        limit=cpus,
        legend={"limit": "allocated"} if cpus else {},
    )
    memory = highest(share.memory_allocated for share in shares)
    resident = [Curve(s.resident, "memory", s.node, alone) for s in shares if s.resident]
    usage = [Curve(s.memory, "cache" if resident else "memory", s.node, alone) for s in shares]
    yield Plot(
        f"Memory{each}",
        start,
        run.end,
        [*usage, *resident],
        lambda count: formatting.short_size(count).replace(".0", ""),
        unit=2**30 if (memory or run.memory_needed or 0) >= 2**31 else 2**20,
        limit=memory,
        marks=sorted((s.kill.latest, s.memory_peak or 0) for s in shares if s.kill)[:1],
        legend=({"memory": "its own", "cache": "peaks, with cache"} if resident else {})
        | ({"limit": "allocated"} if memory else {}),
    )
    gpus = [
        Curve(gpu.timeline, "gpu", f"GPU {gpu.name} on {share.node}", len(run.gpus) == 1)
        for share in shares
        for gpu in share.gpus
        if gpu.timeline
    ]
    if gpus:
        yield Plot("Use of each GPU", start, run.end, gpus, formatting.percent, limit=1)
