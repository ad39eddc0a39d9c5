"""Finds a job's runs and nodes in Prometheus, apart from other jobs that had its id."""

import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from jobmeter.base.errors import UserError
from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.report.job import ReportedJob, Run, precedes, same_owner
from jobmeter.views.report.judged_run import JudgedRun
from jobmeter.views.report.promql import Labels, PrometheusApi, selector, span
from jobmeter.views.report.scraped.figures import FigureReader
from jobmeter.views.report.scraped.first_kills import locate_kills
from jobmeter.views.report.scraped.first_values import mark_lost_beginnings
from jobmeter.views.report.scraped.lifetimes import date_scrapes
from jobmeter.views.report.scraped.nodes import START_SLACK, ScrapedNode, nodes_of
from jobmeter.views.report.scraped.sampled import read_sampled
from jobmeter.views.report.scraped.scheduler_series import ask_scheduler, limits_of, verdict_of
from jobmeter.views.report.scraped.targets import JobSeries
from jobmeter.views.report.scraped.timelines import read_timelines
from jobmeter.views.report.scraped.unseen_nodes import mark_unseen_nodes

_Nodes = list[ScrapedNode]  # of one run
_LONGEST_WARNING = 200


class PrometheusSource:
    def __init__(
        self, server: PrometheusApi, at: float, lookback: float, with_plots: bool = False
    ) -> None:
        self._server = server
        self._at = at
        self._lookback = lookback
        self._with_plots = with_plots
        self.cluster = server.cluster

    @property
    def place(self) -> str:
        ours = f"of cluster {formatting.printable(self.cluster)} " if self.cluster else ""
        when = f"in the {formatting.duration(self._lookback)} before {formatting.date(self._at)}"
        doubt = f", but its answer is incomplete: {self._warning}" if self._warning else ""
        return f"{ours}at {self._server.url} {when}{doubt}"

    @property
    def _warning(self) -> str:
        return formatting.printable(self._server.warning[:_LONGEST_WARNING]).rstrip(".")

    def jobs(self, **labels: str) -> list[Labels]:
        return self._ever("hpc_job_info", **labels)

    def displayed_as(self, display_id: str) -> set[str]:
        return {row["jobid"] for row in self._ever("hpc_queue_job_info", display_id=display_id)}

    def _ever(self, metric: str, **labels: str) -> list[Labels]:
        query = f"last_over_time({selector(metric, **labels)}{span(self._lookback)})"
        return [found for found, _ in self._server.instant(query, self._at)]

    def load(self, jobid: str) -> ReportedJob:
        series = JobSeries(self._server, jobid, self._at, self._lookback)
        date_scrapes(series)
        nodes = self._of_one_cluster(jobid, nodes_of(series))
        job = ReportedJob([], max(node.cluster for node in nodes))
        groups = _group_runs(nodes)
        readers = _read_figures(series, runs := _with_rising_numbers(groups))
        runs = _of_one_owner(runs, job.notes)
        mark_lost_beginnings(node for nodes in runs for node in nodes)
        read_sampled(series, runs)
        locate_kills(series, runs)
        job.runs = [Run([node.usage for node in nodes]) for nodes in runs]
        for run, nodes in zip(job.runs, runs, strict=True):
            job.notes += _doubts(run, nodes, readers)
        job.notes += mark_unseen_nodes(series, list(zip(job.runs, runs, strict=True)))
        for run in job.runs:
            run.adopt_schedulers_times()
        _join_scheduler(series, job)
        if any(reader.has_too_many_steps for reader in readers):
            job.notes.append("Its steps are too many to read from Prometheus, and are left out.")
        first = min(node.since for node in runs[0])
        if len(runs) < len(groups) or (series.first_end or first) < first - START_SLACK:
            before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(first - 1))
            job.notes.append(f"This id was also used earlier. For that job, add --at={before}.")
        for nodes in runs if self._with_plots else ():
            read_timelines(series, nodes)
        if self._warning:
            job.notes.append(f"Prometheus's answer may lack a part of the job: {self._warning}.")
            for run in job.runs:
                run.is_in_doubt = True
        return job

    def _of_one_cluster(self, jobid: str, nodes: _Nodes) -> _Nodes:
        nodes = [node for node in nodes if self.cluster in (None, node.cluster)]
        if not nodes:
            raise UserError(f"no job {jobid} {self.place}")
        if len(clusters := sorted({node.cluster for node in nodes} - {""})) > 1:
            names = formatting.printable(formatting.listed(clusters))
            raise UserError(f"{names} each had a job {jobid}; choose one with --cluster")
        return nodes


class _RunNodes:
    def __init__(self) -> None:
        self.by_name: dict[str, ScrapedNode] = {}
        self.number, self.until = "", 0.0

    def takes(self, node: ScrapedNode) -> bool:
        is_same_number = len({self.number, node.usage.run} - {""}) <= 1
        is_together = node.since <= self.until + START_SLACK
        return is_same_number and is_together and node.name not in self.by_name

    def add(self, node: ScrapedNode) -> None:
        self.by_name[node.name] = node
        self.number, self.until = self.number or node.usage.run, max(self.until, node.until)


def _group_runs(nodes: _Nodes) -> list[_Nodes]:
    """Groups the nodes into runs, oldest first. One with no run number is placed by its times."""
    groups: list[_RunNodes] = []
    for node in sorted(nodes, key=lambda node: node.since):
        if not (group := next((group for group in reversed(groups) if group.takes(node)), None)):
            groups.append(group := _RunNodes())
        group.add(node)
    return [list(group.by_name.values()) for group in groups]


def _follows(earlier: _Nodes, later: _Nodes) -> bool:
    return precedes(*(Run([node.usage for node in nodes]) for nodes in (earlier, later)))


def _with_rising_numbers(groups: list[_Nodes]) -> list[_Nodes]:
    """The last runs that can be of one job, as far as is known of them."""
    breaks = [index for index, pair in enumerate(pairwise(groups), 1) if not _follows(*pair)]
    return groups[max(breaks, default=0) :]


def _read_figures(series: JobSeries, runs: list[_Nodes]) -> list[FigureReader]:
    """Series with no run number can also be those of an earlier run, so they are read apart."""
    nodes = [node for nodes in runs for node in nodes]
    apart = [node for nodes in runs[1:] for node in nodes if not node.usage.run]
    together = [node for node in nodes if node.usage.run or node in runs[0]]
    readers = [FigureReader(series, part) for part in (together, apart) if part]
    for reader in readers:
        reader.read()
    return readers


def _of_one_owner(runs: list[_Nodes], notes: list[str]) -> list[_Nodes]:
    owned = [
        [node for node in nodes if same_owner(node.usage.labels, nodes[-1].usage.labels)]
        for nodes in runs
    ]
    kept = _with_rising_numbers(owned)
    if sum(map(len, kept)) < sum(map(len, runs[-len(kept) :])):
        notes.append(
            "Another user's job had this id at the same time, and is left out. "
            "Give each cluster's targets a `cluster` label to choose between them."
        )
    return [sorted(nodes, key=lambda node: natural(node.name)) for nodes in kept]


def _doubts(run: Run, nodes: _Nodes, readers: Sequence[FigureReader]) -> Iterator[str]:
    if names := [n.name for n in nodes if any(n in reader.uncertain for reader in readers)]:
        run.is_in_doubt = True
        yield (
            f"On {formatting.listed(names)}, the CPU time counter went down during the run, as it "
            "can when an agent restarts. The total is a lower bound."
        )
    if names := [node.name for node in nodes if node.lacks_earlier_scrapes]:
        run.is_in_doubt = True
        yield (
            f"{formatting.listed(names)} had other names in Prometheus at first. The peaks from "
            "that time are left out."
        )


def _join_scheduler(series: JobSeries, job: ReportedJob) -> None:
    run = job.runs[-1]
    word = ask_scheduler(series, run, job.cluster)
    job.scheduler_facts = word.facts
    if word.later_run:
        run.is_in_doubt = True
        job.notes.append(f"The job went on to run {word.later_run}, which no node has reported.")
    if verdict := verdict_of(word, run, series.at):
        job.runs[-1] = JudgedRun(
            run.usages,
            run.missing_nodes,
            run.unnamed_nodes,
            run.is_in_doubt,
            verdict=verdict,
            now=series.at,
        )
        job.runs[-1].adopt_schedulers_times()
    if queue := job.labels.get("queue"):
        job.limits = limits_of(series, queue, job.cluster)
