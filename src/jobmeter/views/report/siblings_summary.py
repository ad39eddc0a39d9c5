"""The content of a report on many runs, which the text, the HTML and the JSON lay out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jobmeter.model.waste import FINDINGS
from jobmeter.views import formatting
from jobmeter.views.report.advice import Advice, advise
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.siblings import ReportedSiblings

BIN_LABELS = [*(f"{10 * n}-{10 * n + 10}%" for n in range(10)), "above"]
_SPREADS = {"cpu": "CPU", "memory": "Memory", "gpu": "GPU", "time": "Time"}
_OUTLIERS: dict[str, tuple[str, Callable[[float], str]]] = {
    "most_memory": ("Most memory", formatting.size),
    "longest": ("Longest", formatting.duration),
    "least_cpu": ("Least CPU use", formatting.percent),
    "least_gpu": ("Least GPU use", formatting.percent),
}


@dataclass(frozen=True)
class Spread:
    title: str
    bins: list[int]  # as BIN_LABELS
    extent: str


@dataclass(frozen=True)
class SiblingsSummary:
    title: str
    name: str
    size: str
    facts: list[str]
    period: str
    states: list[tuple[str, int, str]]  # with their counts, and the ids of those that went wrong
    spreads: list[Spread]
    outliers: dict[str, list[tuple[str, str]]]  # ids and their figures
    findings: list[str]  # with no remedy, since one request must serve every run
    advice: Advice | None
    advice_title: str
    notes: list[str]


def advice_for(
    group: ReportedSiblings, settings: ReportSettings, script: str | None = None
) -> Advice:
    if group.model:
        return advise([group.model], settings, script)
    return Advice(0, script=script, reasons=["No run has been measured, so there is no advice."])


def summarize(group: ReportedSiblings, settings: ReportSettings) -> SiblingsSummary:
    told = group.told
    advice = advice_for(group, settings) if settings.advises else None
    title = f"Next time, for every {'task' if group.is_array else 'run'}"
    return SiblingsSummary(
        title=group.title,
        name=group.name,
        size=group.count(sum(group.states.values())),
        facts=[
            f"{key} {told[key]}"
            for key in ("user", "account", "project", "queue", "cluster")
            if told[key]
        ],
        period=_period(told),
        states=[
            (state, count, _some(group.ids_by_state.get(state, []), count))
            for state, count in group.states.items()
        ],
        spreads=[
            _spread(title, told["spreads"][key])
            for key, title in _SPREADS.items()
            if key in told["spreads"]
        ],
        outliers={
            title: [(row["display_id"], form(row["value"])) for row in told["outliers"][key]]
            for key, (title, form) in _OUTLIERS.items()
            if key in told["outliers"]
        },
        findings=[
            f"In {group.count(count)}: {FINDINGS[code].headline}"
            for code, count in told["findings"].items()
            if code in FINDINGS
        ],
        advice=advice,
        advice_title=f"{title}, if {advice.condition}" if advice and advice.condition else title,
        notes=notes(group),
    )


def notes(group: ReportedSiblings) -> list[str]:
    found = list(group.notes)
    if earlier := group.told["earlier_runs"]:
        runs = formatting.counted(earlier, "earlier run")
        found.append(f"The hours and distributions include {runs} of jobs that were requeued.")
    if group.since is not None:
        found.append(f"These are the jobs since {formatting.date(group.since)}; see --since.")
    return found


def _period(told: Mapping[str, Any]) -> str:
    if told["start_time_seconds"] is None:
        return "No start is known"
    text = f"Started {formatting.date(told['start_time_seconds'])}"
    if allocated := told["allocated_cpu_seconds"]:
        text += f", {formatting.hours(allocated / 3600)} core-hours allocated"
    return text


def _some(ids: list[str], count: int) -> str:
    return ", ".join(ids) + (f" and {count - len(ids):,} more" if ids and count > len(ids) else "")


def _spread(title: str, told: Mapping[str, Any]) -> Spread:
    ends = dict.fromkeys(formatting.percent(told[end]) for end in ("least", "most"))
    return Spread(title, told["bins"], " to ".join(ends))
