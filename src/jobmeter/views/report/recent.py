"""A job made of what one agent knows: its records, or its totals and the last minutes."""

from jobmeter.views import formatting
from jobmeter.views.node_usage import STILL_CLIMBING, Kill, NodeUsage, start_of_rise
from jobmeter.views.report.job import ReportedJob, Run, precedes, same_owner


def job_of(usages: list[NodeUsage]) -> ReportedJob:
    """The newest job among runs that have the same id."""
    usages = sorted(usages, key=lambda u: u.start)
    job = ReportedJob([Run([usages.pop()])])
    while usages and precedes(Run(usages[-1:]), job.runs[0]):
        job.runs.insert(0, Run([usages.pop()]))
    for run in job.runs:
        (usage,) = run.usages
        run.unnamed_nodes = max(0, int(usage.figures.get("nodes", 1)) - 1)
        if usage.history_span:
            usage.kill = locate_kill(usage)
    if usages and _may_be_one_run(usages[-1], job.runs[0].usages[0]):
        job.runs[0].is_in_doubt = True
        when = formatting.date(usages[-1].end)
        job.notes.append(f"What ran under this id until {when} is left out. The history has both.")
    newest = job.runs[-1].usages[0]
    if newest.figures.get("nodes") != 1:
        job.notes.append(
            "An agent knows its own node only. For all of a job's nodes, use the history or "
            "Prometheus."
        )
    if newest.history_span and newest.memory and not _covers_start(newest):
        # The one step that a job's end falls in is dated to that step's end.
        span = formatting.duration(max(1, newest.end - newest.memory[0][0]))
        job.notes.append(f"Plots cover the last {span}; totals cover the whole run.")
    return job


def _may_be_one_run(earlier: NodeUsage, later: NodeUsage) -> bool:
    """A node takes a long pause between two steps for an end, unless the scheduler tells it."""
    is_closed = "exit_code" in earlier.figures or "outcome" in earlier.labels
    return earlier.run == later.run and same_owner(earlier.labels, later.labels) and not is_closed


def _covers_start(usage: NodeUsage) -> bool:
    return usage.memory[0][0] <= usage.start + 5


def locate_kill(usage: NodeUsage) -> Kill | None:
    """Dates an OOM kill to memory's highest rise, if the history reaches back that far."""
    if not (usage.oom_kills and usage.memory):
        return None
    times, levels = zip(*usage.memory, strict=True)
    top = next(i for i, level in enumerate(levels) if level >= STILL_CLIMBING * max(levels))
    if not _covers_start(usage) and levels[top] < 0.9 * (usage.memory_peak or 0):
        return None
    first = start_of_rise(usage.memory, top)
    last = top
    while last + 1 < len(levels) and levels[last + 1] >= STILL_CLIMBING * max(levels):
        last += 1
    if first == top:
        return Kill(usage.start, min(times[last], usage.end), None)
    return Kill(times[first], min(times[last], usage.end), levels[first])
