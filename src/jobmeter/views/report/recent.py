"""A job made of what an agent remembers: its totals, and the last minutes."""

from jobmeter.views import formatting
from jobmeter.views.node_usage import STILL_CLIMBING, Kill, NodeUsage, foot_of_climb
from jobmeter.views.report.job import Job, Run, precedes


def job_of(shares: list[NodeUsage]) -> Job:
    """The newest job among the runs that bear one id."""
    shares = sorted(shares, key=lambda s: s.start)
    job = Job([Run([shares.pop()])])
    while shares and precedes(Run(shares[-1:]), job.runs[0]):
        job.runs.insert(0, Run([shares.pop()]))
    for run in job.runs:
        run.shares[0].kill = locate_kill(run.shares[0])
    newest = job.runs[-1].shares[0]
    job.notes.append("An agent knows its own node only. Prometheus knows all of a job's nodes.")
    if newest.memory and not _covers_start(newest):
        span = formatting.duration(newest.end - newest.memory[0][0])
        job.notes.append(f"Plots cover the last {span}; totals cover the whole run.")
    if newest.gpus:
        job.notes.append("GPU figures are the latest readings, not means over the run.")
    return job


def _covers_start(share: NodeUsage) -> bool:
    return share.memory[0][0] <= share.start + 5


def locate_kill(share: NodeUsage) -> Kill | None:
    """The kill is at the top of memory's highest climb, if the history reaches back to it."""
    if not (share.oom_kills and share.memory):
        return None
    times, levels = zip(*share.memory, strict=True)
    top = next(i for i, level in enumerate(levels) if level >= STILL_CLIMBING * max(levels))
    if not _covers_start(share) and levels[top] < 0.9 * (share.memory_peak or 0):
        return None
    foot = foot_of_climb(share.memory, top)
    last = top
    while last + 1 < len(levels) and levels[last + 1] >= STILL_CLIMBING * max(levels):
        last += 1
    if foot == top:
        return Kill(share.start, min(times[last], share.end), None)
    return Kill(times[foot], min(times[last], share.end), levels[foot])
