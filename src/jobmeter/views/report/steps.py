"""The steps of a run, each over all of its nodes."""

from collections import defaultdict
from dataclasses import replace

from jobmeter.base.errors import UserError
from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.job import ReportedJob, Run


def steps_of(run: Run) -> dict[str, Run]:
    """By name. Numbered steps come after the others, in which they are started."""
    labels, parts = run.labels, defaultdict(list)
    labels.pop("outcome", None)
    for usage in run.usages:
        for step in usage.steps:
            if name := step.labels.get("step"):
                parts[name].append(_on_its_node(step, usage, labels))
    # Nothing says in which step a suspension fell, so no step can be called idle.
    in_doubt = run.is_partial or bool(run.suspended_seconds)
    names = sorted(parts, key=lambda name: (name.isdecimal(), natural(name)))
    return {name: Run(parts[name], is_in_doubt=in_doubt) for name in names}


def _on_its_node(step: NodeUsage, usage: NodeUsage, labels: dict[str, str]) -> NodeUsage:
    figures = step.figures | ({} if usage.running else {"running": 0})
    return replace(
        step, node=usage.node, seen=usage.end, labels=labels | step.labels, figures=figures
    )


def narrowed(job: ReportedJob, typed: str) -> ReportedJob:
    """The step that `typed` names, if it names one, and otherwise the job."""
    run = job.runs[-1]
    if (name := run.submit_side.step_name(typed.strip())) is None:
        return job
    steps = steps_of(run)
    if not steps:
        note = "There are no measurements of its steps, so this report is on the whole job."
        return replace(job, notes=[*job.notes, note])
    if name not in steps:
        known = formatting.listed(list(steps))
        raise UserError(
            formatting.printable(f"no step {typed} was measured; measured steps: {known}")
        )
    note = "A node is not told how a step ended. The job's own report has the advice."
    return replace(job, runs=[steps[name]], notes=[*job.notes, note], step=name)
