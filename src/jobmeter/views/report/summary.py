"""The content of a report, which the text and the HTML each lay out in their own way."""

from dataclasses import dataclass

from jobmeter.model.request import Edit
from jobmeter.views import formatting
from jobmeter.views.gauges import Gauge
from jobmeter.views.node_usage import highest, total
from jobmeter.views.report.advice import advise
from jobmeter.views.report.coverage import all_notes
from jobmeter.views.report.energy import energy_of
from jobmeter.views.report.findings import SHORTEST_JUDGED, examine
from jobmeter.views.report.inside_tables import programs_table, traffic_notes, traffic_table
from jobmeter.views.report.job import ReportedJob, Run
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.run_finding import RunFinding
from jobmeter.views.report.steps import steps_of

Table = list[list[str]]  # the first row is the heading


@dataclass(frozen=True)
class Summary:
    facts: list[str]
    period: str
    gauges: list[Gauge]
    energy: str  # empty where nothing has counted any
    findings: list[RunFinding]
    all_clear: str  # in place of findings, when there are none
    advice_title: str
    edits: list[Edit]
    reasons: list[str]
    programs: Table
    traffic: Table
    nodes: Table
    steps: Table  # empty unless they were measured
    runs: Table  # empty unless it was requeued
    notes: list[str]

    @property
    def tables(self) -> dict[str, Table]:
        """Those that have rows, by their titles."""
        every = {
            **{"Programs": self.programs, "Traffic": self.traffic},
            **{"Nodes": self.nodes, "Steps": self.steps, "Runs": self.runs},
        }
        return {title: table for title, table in every.items() if table}


def summarize(job: ReportedJob, settings: ReportSettings) -> Summary:
    run, labels = job.runs[-1], job.labels
    advice = advise([job], settings)
    facts = {key: labels.get(key) for key in ("user", "account", "project", "queue")}
    facts["cluster"] = job.cluster
    return Summary(
        facts=[f"{name} {value}" for name, value in facts.items() if value],
        period=_period(run),
        gauges=_gauges(run),
        energy=energy.sentences(settings.carbon) if (energy := energy_of(run)) else "",
        findings=[*examine(run), *_earlier(job)],
        all_clear=_all_clear(run),
        advice_title=f"Next time, if {advice.condition}" if advice.condition else "Next time",
        edits=advice.edits,
        reasons=advice.reasons,
        programs=_without_empty_columns(programs_table(run)),
        traffic=_without_empty_columns(traffic_table(run)),
        steps=_steps(run),
        nodes=[] if run.is_unseen else _nodes(run),
        runs=_runs(job) if len(job.runs) > 1 else [],
        notes=[*all_notes(job), *traffic_notes(run)],
    )


def _all_clear(run: Run) -> str:
    if not run.has_started:
        return "It used nothing."
    if run.is_unseen:
        return "Its use cannot be judged, since no node has measured it."
    if not run.knows_start:
        return "Its use cannot be judged, since its start is not known."
    if run.elapsed < SHORTEST_JUDGED:
        return "The run is too short to judge its use."
    if run.is_partial:
        return "Its use cannot be judged, since a part of it was not measured."
    return "Nothing stands out."


def _period(run: Run) -> str:
    if not run.has_started:
        return "It ended before it could start"
    nodes = "".join(run.node_names) or "a node"
    if run.node_count > 1:
        nodes = formatting.counted(run.node_count, "node")
    code = f", exit code {run.exit_code}" if run.exit_code else ""
    if not run.knows_start:
        return f"Started at an unknown time on {nodes}{code}"
    return f"Started {formatting.date(run.start)} on {nodes}{code}"


def _of(part: str, whole: str) -> str:
    return part if whole == formatting.UNKNOWN else f"{part} of {whole}"


def _gauges(run: Run) -> list[Gauge]:
    if not run.has_started:
        return []
    memory = _of(formatting.size(run.memory_needed), formatting.size(run.memory_allocated))
    memory += " in the highest sample" if run.has_only_samples_of_memory else " at most"
    if run.memory_needed is None and (peak := total(u.memory_peak for u in run.usages)):
        memory = _of(formatting.size(peak), formatting.size(run.memory_allocated)) + " with cache"
    summed = f", summed over {len(run.usages)} nodes" if run.usages[1:] else ""
    time = _of(formatting.duration(run.elapsed or None), formatting.duration(run.time_limit))
    if run.suspended_seconds:
        time += f", and {formatting.duration(run.suspended_seconds)} suspended"
    gauges = [
        Gauge("CPU", run.core_efficiency, _cores_in_use(run) + summed),
        Gauge("Memory", run.memory_efficiency, memory + summed),
        Gauge("Time", run.time_efficiency if run.elapsed else None, time),
    ]
    if run.is_unseen:
        return gauges[-1:]
    if run.gpu_count:
        gpus = formatting.counted(run.gpu_count, "GPU") + " in all" * bool(summed)
        gpus += ", whose use is not known" if run.gpu_efficiency is None else ""
        gauges.insert(2, Gauge("GPU", run.gpu_efficiency, gpus))
    return gauges


def _cores_in_use(run: Run) -> str:
    if run.mean_cores is None:
        return f"{formatting.duration(run.cpu_seconds)} of CPU time"
    busy = formatting.cores(run.mean_cores)
    if not (run.cpus and run.cores):
        return f"{busy} cores on average"
    cores = formatting.counted(run.cores, "core")
    if run.cores < run.cpus:
        return f"{busy} threads on average, on {cores} with {run.cpus:g} CPUs"
    return f"{busy} of {cores} on average"


def _earlier(job: ReportedJob) -> list[RunFinding]:
    earlier = job.runs[:-1]
    if not earlier:
        return []
    spent = formatting.duration(sum(run.elapsed for run in earlier))
    requeued = RunFinding(
        "requeued",
        "note",
        f"Requeued: this is run {job.runs[-1].number}",
        f"{formatting.counted(len(earlier), 'earlier run')} took {spent}. The figures are for the "
        "last run.",
    )
    problems = [
        RunFinding(
            found.code, found.severity, f"Run {run.number}: {found.headline}", found.evidence
        )
        for run in earlier
        for found in examine(run)
        if found.severity == "problem"
    ]
    return [*problems, requeued]


def _without_empty_columns(table: Table) -> Table:
    columns = [c for c in zip(*table, strict=True) if set(c[1:]) != {formatting.UNKNOWN}]
    return [list(row) for row in zip(*columns, strict=True)]


def _nodes(run: Run) -> Table:
    heading = ["Node", "Cores", "Busy", "CPU", "Memory", "Of", "With cache", "GPUs", "GPU", "Kills"]
    rows = [
        [
            usage.node,
            formatting.whole(usage.cores),
            formatting.cores(usage.mean_cores),
            formatting.percent(Run([usage]).core_efficiency),
            formatting.size(usage.memory_needed),
            formatting.size(usage.memory_allocated),
            formatting.size(
                None if usage.labels.get("source") == "processes" else usage.memory_peak
            ),
            formatting.whole(usage.gpu_count or None),
            formatting.percent(usage.gpu_utilization),
            formatting.whole(usage.oom_kills or None),
        ]
        for usage in run.usages
    ]
    return _without_empty_columns([heading, *rows])


def _steps(run: Run) -> Table:
    each = " a node" if run.usages[1:] else ""
    heading = ["Step", "Ran for", "Nodes", "CPU time", "Busy", f"Peak{each}", "Limit", "Kills"]
    rows = [
        [
            name,
            formatting.duration(step.elapsed or None),
            formatting.whole(len(step.usages) if each else None),
            formatting.duration(step.cpu_seconds),
            formatting.cores(None if run.suspended_seconds else step.mean_cores),
            formatting.size(highest(usage.memory_peak for usage in step.usages)),
            formatting.size(highest(usage.memory_limit for usage in step.usages)),
            formatting.whole(step.oom_kills or None),
        ]
        for name, step in steps_of(run).items()
    ]
    return _without_empty_columns([heading, *rows]) if rows else []


def _runs(job: ReportedJob) -> Table:
    heading = ["Run", "Started", "Ran for", "Nodes", "CPU", "Memory", "GPU", "State"]
    rows = [
        [
            run.number,
            formatting.date(run.start) if run.knows_start else formatting.UNKNOWN,
            formatting.duration(run.elapsed),
            str(run.node_count),
            formatting.percent(run.core_efficiency),
            formatting.percent(run.memory_efficiency),
            formatting.percent(run.gpu_efficiency),
            run.state,
        ]
        for run in job.runs
    ]
    return _without_empty_columns([heading, *rows])
