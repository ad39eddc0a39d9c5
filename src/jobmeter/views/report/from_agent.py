"""A job from one node's agent: from its records, or else while the job runs or lingers."""

from collections import defaultdict
from functools import cache

from jobmeter.model.record import RunRecord
from jobmeter.views.agent import RemoteAgent
from jobmeter.views.client import Client
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.from_records import usage_of
from jobmeter.views.report.job import ReportedJob
from jobmeter.views.report.recent import job_of


class AgentSource:
    cluster: str | None = None

    def __init__(self, client: Client) -> None:
        self.place = f"at {client.url}, which knows only its most recent jobs; try the history"
        self._agent = RemoteAgent(client)
        self._listed = self._agent.usages()
        self._runs = cache(self._fetch_runs)

    def jobs(self, **labels: str) -> list[dict[str, str]]:
        usages = self._runs(labels["jobid"]) if "jobid" in labels else self._listed
        return [usage.labels for usage in usages if labels.items() <= usage.labels.items()]

    def displayed_as(self, display_id: str) -> set[str]:
        return set()

    def load(self, jobid: str) -> ReportedJob:
        return job_of(self._runs(jobid))

    def _fetch_runs(self, jobid: str) -> list[NodeUsage]:
        listed = {_run_of(usage): usage for usage in self._listed if usage.jobid == jobid}
        records: dict[tuple[str, float | None], list[RunRecord]] = defaultdict(list)
        for record in self._agent.records(jobid):
            records[record.get("run", ""), record.get("start_time_seconds")].append(record)
        for run, (*_, last) in records.items():
            # One with no end is also what an agent leaves that stops and cannot save the run.
            if "end_time_seconds" not in last and run in listed:
                last["read_time_seconds"] = listed[run].seen
        # Two records of one run have both counted its cgroup from the start.
        recorded = {
            run: usage_of(self._agent.node, parts, {"overlapping": True})
            for run, parts in records.items()
        }
        return list((listed | recorded).values())


def _run_of(usage: NodeUsage) -> tuple[str, float | None]:
    return usage.run, usage.figures.get("start_time_seconds")
