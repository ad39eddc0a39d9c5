"""Notes on what a job's figures leave out."""

from collections import defaultdict
from collections.abc import Iterator

from jobmeter.model.saved_run import Gap
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, highest
from jobmeter.views.report.job import ReportedJob, Run

_MOST_OF_A_RUN = 6
_CAUSES = {
    "found_late": "the agent started after the job",
    "agent_away": "the agent was stopped or too slow",
    "reboot": "the node went down",
}


def all_notes(job: ReportedJob) -> list[str]:
    return [
        *(
            f"Run {run.number}: {note}" if job.runs[1:] and run.number else note
            for run in job.runs
            for note in _of_run(run)
        ),
        *job.notes,
    ]


def _of_run(run: Run) -> Iterator[str]:
    if run.missing_nodes:
        rest = (
            "The figures do not include what the job used there."
            if run.usages
            else "All that is known of this run comes from the scheduler."
        )
        yield f"There is no record from {formatting.listed(run.missing_nodes)}. {rest}"
    if run.unnamed_nodes:
        seen = f"{len(run.usages)} of its {run.node_count} nodes"
        yield f"The figures cover only {seen}. This report has no data on the others."
    if limit := run.outlived_limit:
        began = formatting.duration(limit)
        yield (
            f"It ran past the limit of {began} that it began with. Its final time limit is not "
            "known."
        )
    if left_out := highest(usage.figures.get("steps_left_out") for usage in run.usages):
        yield (
            f"It had {formatting.counted(left_out, 'more step')} than an agent keeps measurements "
            "for."
        )
    nodes = defaultdict(list)
    for usage in run.usages:
        for text in _of_node(usage):
            nodes[text].append(usage.node)
    for text, names in list(nodes.items())[:_MOST_OF_A_RUN]:
        yield f"On {formatting.listed(names)}, {text}"
    if rest_names := [name for names in list(nodes.values())[_MOST_OF_A_RUN:] for name in names]:
        yield (
            "There are more gaps in the measurements on "
            f"{formatting.listed(list(dict.fromkeys(rest_names)))}."
        )


def _of_node(usage: NodeUsage) -> Iterator[str]:
    if usage.is_unseen:
        yield "nothing of the run was measured."
        return
    if seconds := usage.unmeasured_seconds:
        part = f"{formatting.duration(seconds)} of the run"
        yield f"{part} was not measured. Totals leave it out, and averages cover only the rest."
    elif seconds == 0:
        yield "the run may have gone on for longer than it was measured."
    yield from map(_span, usage.gaps)


def _span(gap: Gap) -> str:
    if gap.from_time and gap.to_time:
        length = formatting.duration(max(0, gap.to_time - gap.from_time))
        when = f" for {length} from {formatting.date(gap.from_time)}"
    elif gap.from_time:
        when = f" after {formatting.date(gap.from_time)}"
    else:
        when = f" before {formatting.date(gap.to_time)}" if gap.to_time else " for a time"
    totals = " Totals cover that time, but peaks can be too low." if gap.is_in_totals else ""
    return f"the run was not observed{when}: {_CAUSES.get(gap.cause, gap.cause)}.{totals}"
