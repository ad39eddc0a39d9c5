"""Finds a job's runs and nodes in Prometheus, and keeps other bearers of its id out."""

import time
from dataclasses import dataclass

from jobmeter.base.errors import UserError
from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.job import Job, Run, precedes, same_owner
from jobmeter.views.report.promql import Labels, Prometheus, selector, span
from jobmeter.views.report.run_reader import AFTERMATH, RunReader

_SCHEDULER_FACTS = ("display_id", "user", "account", "queue", "name")
_Key = tuple[str, str]  # instance and run
_START_SLACK = 60  # the nodes of one run do not start, or keep time, exactly together


@dataclass
class _Sighting:
    """The latest bearer of an id and run on one node."""

    instance: str
    cluster: str
    share: NodeUsage


class PrometheusSource:
    def __init__(self, server: Prometheus, at: float, lookback: float) -> None:
        self._server = server
        self._at = at
        self._lookback = span(lookback)
        self._earliest = at - lookback
        self.cluster = server.cluster
        self.place = (
            f"at {server.url} in the {formatting.duration(lookback)} before {formatting.date(at)}"
        )
        if self.cluster:
            self.place = f"of cluster {formatting.printable(self.cluster)} {self.place}"

    def jobs(self, **labels: str) -> list[Labels]:
        return [found for found, _ in self._ever("last", "hpc_job_info", **labels)]

    def displayed_as(self, display_id: str) -> set[str]:
        rows = self._ever("last", "hpc_queue_job_info", display_id=display_id)
        return {labels["jobid"] for labels, _ in rows}

    def load(self, jobid: str) -> Job:
        sightings = self._sightings(jobid)
        cluster = sightings[0].cluster
        job = Job([], cluster)
        groups = _group_runs(sightings)
        while groups:
            shares = {sighting.instance: sighting.share for sighting in groups[-1]}
            RunReader(self._server, shares, self._at).read()
            owner = groups[-1][-1].share.labels
            run = Run([share for share in shares.values() if same_owner(share.labels, owner)])
            if job.runs and not precedes(run, job.runs[0]):
                break
            if len(run.shares) < len(shares):
                job.notes.append(
                    "Another user's job had this id at the same time, and is left out. "
                    "Give each cluster's targets a `cluster` label to choose between them."
                )
            run.shares.sort(key=lambda share: natural(share.node))
            job.runs.insert(0, run)
            groups.pop()
        first = min(share.known_since for share in job.runs[0].shares)
        ends = self._ever("min", "hpc_job_end_time_seconds", jobid=jobid)
        if groups or any(end < first - _START_SLACK for _, end in ends):
            before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(first - 1))
            job.notes.append(f"This id was also used earlier. For that job, add --at={before}.")
        job.scheduler_facts = self._scheduler_facts(jobid, job.runs[-1], cluster)
        return job

    def _ever(self, pick: str, metric: str, **labels: str) -> list[tuple[Labels, float]]:
        query = f"{pick}_over_time({selector(metric, **labels)}{self._lookback})"
        return self._server.instant(query, self._at)

    def _sightings(self, jobid: str) -> list[_Sighting]:
        starts, ends = (
            {_key(k): v for k, v in self._ever("last", f"hpc_job_{edge}_time_seconds", jobid=jobid)}
            for edge in ("start", "end")
        )
        running = selector("hpc_job_running", jobid=jobid)
        scraped = {_key(k): v for k, v in self._server.instant(f"timestamp({running})", self._at)}
        shares = []
        for labels, _ in self._ever("last", "hpc_job_running", jobid=jobid):
            key = _key(labels)
            shares.append((labels, self._share(labels, starts.get(key), ends.get(key), scraped)))
        nodes = self._nodes({share.known_since for _, share in shares})
        found = {}
        for labels, share in shares:
            instance, _ = key = _key(labels)
            node = nodes.get(instance, {})
            share.node = node.get("node", share.node)
            cluster = labels.get("cluster") or node.get("cluster", "")
            if self.cluster in (None, cluster):
                found[cluster, key] = _Sighting(instance, cluster, share)
        if not found:
            raise UserError(f"no job {jobid} {self.place}")
        if len(clusters := sorted({sighting.cluster for sighting in found.values()} - {""})) > 1:
            names = formatting.printable(formatting.listed(clusters))
            raise UserError(f"{names} each had a job {jobid}; choose one with --cluster")
        return list(found.values())

    def _share(
        self, labels: Labels, start: float | None, end: float | None, scraped: dict[_Key, float]
    ) -> NodeUsage:
        """Its place and times. `scraped` holds those that are still on a page."""
        instance, run = key = _key(labels)
        share = NodeUsage(instance.rpartition(":")[0] or instance, seen=scraped.get(key, 0))
        share.labels = {"jobid": labels["jobid"], **({"run": run} if run else {})}
        if start is not None:
            share.figures["start_time_seconds"] = start
        if end is not None and end >= (start or 0):  # an earlier one is an earlier job's
            share.figures["end_time_seconds"] = end
        else:
            share.lost = key not in scraped
        if share.lost or start is None:
            series = selector("hpc_job_running", instance=instance, run=run, jobid=share.jobid)
            scrapes = self._server.samples(series, start or self._earliest, self._at)
            times = [at for _, points in scrapes for at, _ in points] or [start or self._at]
            share.seen = max(times)
            share.first_scraped = None if start else min(times)
        return share

    def _nodes(self, starts: set[float]) -> dict[str, Labels]:
        """What the agents called their nodes at about those times."""
        nodes: dict[str, Labels] = {}
        for period in sorted({start // AFTERMATH for start in starts}):
            moment = min(self._at, (period + 2) * AFTERMATH)
            query = f"last_over_time(jobmeter_node_info{span(2 * AFTERMATH)})"
            nodes |= {k.get("instance", ""): k for k, _ in self._server.instant(query, moment)}
        return nodes

    def _scheduler_facts(self, jobid: str, run: Run, cluster: str) -> Labels:
        end = min(self._at, run.end + AFTERMATH)
        query = f"last_over_time({selector('hpc_queue_job_info', jobid=jobid)}"
        rows = self._server.instant(f"{query}{span(end - run.start)})", end)
        user = run.labels.get("user")
        for labels, _ in rows:
            ours = not cluster or labels.get("cluster", cluster) == cluster
            if ours and user in (None, labels.get("user"), run.labels.get("uid")):
                return {key: labels[key] for key in _SCHEDULER_FACTS if key in labels}
        return {}


def _key(labels: Labels) -> _Key:
    return labels.get("instance", ""), labels.get("run", "")


def _group_runs(sightings: list[_Sighting]) -> list[list[_Sighting]]:
    """Shares that ran together, oldest first. A node that was not told the run's number joins."""
    groups: list[list[_Sighting]] = []
    for sighting in sorted(sightings, key=lambda sighting: sighting.share.known_since):
        share = sighting.share
        for group in reversed(groups):
            numbers = {member.share.run for member in group} | {share.run}
            over = max(member.share.end for member in group)
            together = share.known_since <= over + _START_SLACK
            taken = any(member.instance == sighting.instance for member in group)
            if together and len(numbers - {""}) <= 1 and not taken:
                group.append(sighting)
                break
        else:
            groups.append([sighting])
    return groups
