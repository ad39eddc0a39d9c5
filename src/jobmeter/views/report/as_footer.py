"""A few lines for the end of a job's output, from the node that ran its script."""

import shlex
import socket
import time

from jobmeter.base.errors import UserError
from jobmeter.schedulers.delivery_side import Epilogue
from jobmeter.views.client import Client
from jobmeter.views.node_usage import NodeUsage, from_json
from jobmeter.views.report.as_text import finding_lines, gauge_lines, wrap
from jobmeter.views.report.job import ReportedJob, Run
from jobmeter.views.report.recent import locate_kill
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.summary import summarize

_MOST_FINDINGS = 3


def ended_run(agent: Client, scheduler: str, epilogue: Epilogue, uid: int) -> NodeUsage:
    """The agent also has the job's earlier runs, and may have another job with its id."""
    jobs = agent.get("/api/v1/jobs", {"jobid": epilogue.jobid})
    if not (isinstance(jobs, list) and all(isinstance(job, dict) for job in jobs)):
        raise UserError(f"{agent.url} is not a jobmeter agent")
    wanted = {"jobid": epilogue.jobid, "scheduler": scheduler, "uid": uid, "run": epilogue.run}
    node = socket.gethostname().partition(".")[0]
    usages = [
        from_json(job, node, time.time())
        for job in jobs
        if all(job[key] == str(v) for key, v in wanted.items() if key in job and v is not None)
    ]
    usage = max(usages, key=lambda usage: (usage.running, usage.end), default=None)
    if not usage or (usage.cpu_seconds is None and usage.memory_peak is None):
        raise UserError(f"{agent.url} has not measured it")
    usage.kill = locate_kill(usage)
    return usage


def as_footer(usage: NodeUsage, nodes: int | None, settings: ReportSettings) -> str:
    """It names no state and advises no request, since only the scheduler knows how a job ended."""
    if usage.running:  # until the epilogue is over
        usage.figures |= {"running": 0, "end_time_seconds": usage.end}
    nodes = nodes or int(usage.figures.get("nodes", 1))
    run = Run([usage], unnamed_nodes=nodes - 1)
    summary = summarize(ReportedJob([run]), settings)
    among = f", one of its {nodes} nodes" if nodes > 1 else ""
    title = f"jobmeter: what job {usage.jobid} used on {usage.node}{among}"
    lines = ["", *wrap(title, ""), *gauge_lines(summary.gauges)]
    findings = [f for f in summary.findings if f.code != "time_limit" or run.is_state_told]
    lines += finding_lines(findings[:_MOST_FINDINGS])
    if usage.is_partial:
        lines += wrap("A part of the run was not measured, so it may have used more.")
    whole = "How it ended, what all its nodes used" if nodes > 1 else "How it ended"
    lines += wrap(f"{whole}, and what to request next time:")
    return "\n".join([*lines, f"    jobmeter report {shlex.quote(usage.jobid)}", ""])
