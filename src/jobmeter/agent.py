"""Puts the parts together: one node's hierarchies, schedulers, sampler and page."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from jobmeter._native.sampler import Sampler
from jobmeter.base.findings import Finding
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.export import agent_series, native
from jobmeter.export.json_jobs import JsonJobs
from jobmeter.export.page import Page
from jobmeter.export.plan import Plan, Sampling
from jobmeter.jobs.job import Job, JobObserver
from jobmeter.jobs.lifecycle import Clock
from jobmeter.jobs.table import Roster
from jobmeter.jobs.tracker import Tracker, Tracking
from jobmeter.model.node import Node
from jobmeter.model.series import PageEntry, Schema
from jobmeter.schedulers.node_side import NodeSide

NATIVE = Schema(
    (*native.JOB_FAMILIES, *native.GPU_FAMILIES, *native.STEP_FAMILIES), native.describe
)
_CATCH_UP = 0.5
_LONGEST_TICK = 30


class Service(JobObserver):
    """A source of readings beside the cgroups. It changes jobs under `Roster.lock`."""

    def start(self) -> None:
        """Begin the work in the background."""

    def stop(self) -> None:
        """Return soon, even if that work hangs."""

    def before_page(self) -> None:
        """Bring readings up to date for a scrape, without calls that can hang."""

    def read_once(self) -> None:
        """For a command that looks once: finish every look-up."""

    def pace(self) -> tuple[int, float]:
        """If it samples by itself: its ticks so far, and its interval, which is 0 while idle."""
        return 0, 0

    def job_of(self, pid: int) -> Job | None:
        """From any thread: the job of a process that no cgroup places."""

    def findings(self) -> Iterable[Finding]:
        return ()


def _values_only(job: Job) -> Iterable[PageEntry]:
    return (replace(view, labels=None) for view in native.describe(job))


def _by_id(job: Job) -> str:
    """9 before 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), job.jobid)


class Agent:
    def __init__(
        self,
        node: Node,
        hierarchies: Sequence[Hierarchy],
        schedulers: Sequence[NodeSide],
        sampling: Sampling,
        tracking: Tracking,
        schemas: Sequence[Schema] = (NATIVE,),
        clock: Clock = time,
    ) -> None:
        # The JSON and the histogram need the native readings whatever the page shows.
        others = [schema for schema in schemas if schema is not NATIVE]
        schemas = [NATIVE if NATIVE in schemas else replace(NATIVE, describe=_values_only), *others]
        families = [*(f for schema in schemas for f in schema.families), *agent_series.FAMILIES]
        plan = Plan(families, native.CPUS, hierarchies, sampling)

        self.node = node
        self.hierarchies = hierarchies
        self.sampling = sampling
        self.clock = clock
        self.sampler = Sampler(plan)
        self.roster = Roster(node.health)
        self.tracker = Tracker(
            node, hierarchies, schedulers, self.sampler, self.roster, tracking, clock
        )
        self.services: list[Service] = []
        self._other_texts = [schema.other_text for schema in schemas if schema.other_text]
        self._page = Page(self.sampler, plan.label_sets, schemas)
        self._own = agent_series.AgentSeries(self._pace, node.health)
        self._json = JsonJobs(self.sampler, families)
        self.roster.observers.append(self._page)
        self.describes_itself = True
        for schema in schemas:
            if schema.service:
                self.add(schema.service(self))

    def add(self, service: Service) -> None:
        self.services.append(service)
        self.roster.observers.append(service)

    def read_once(self) -> None:
        self.tracker.step()
        for service in self.services:
            service.read_once()

    def start(self) -> None:
        """Returns once the jobs that are already there are known."""
        self.tracker.step()
        self.sampler.start()
        self.tracker.start()
        for service in self.services:
            service.start()

    def stop(self) -> None:
        for service in self.services:
            service.stop()
        self.tracker.stop()
        self.sampler.stop()

    def is_alive(self) -> bool:
        return self.sampler.stalled_for < _LONGEST_TICK

    def metrics(self) -> bytes:
        other_texts = [text() for text in self._other_texts]
        self._refresh()
        clusters = (desk.scheduler.cluster for desk in self.tracker.desks)
        cluster = next(filter(None, clusters), None)
        with self.roster.lock:
            if self.describes_itself:
                self._page.publish(self, self._own.views(self.node.hostname, cluster))
            return b"".join([self.sampler.render(), *other_texts])

    def jobs(self, jobid: str | None = None, history: bool = True) -> list[dict[str, Any]]:
        self._refresh()
        now = self.clock.time() if history else None
        with self.roster.lock:
            shown = [job for job in self.roster if job.shown and jobid in (None, job.jobid)]
            return [self._json.describe(job, now) for job in sorted(shown, key=_by_id)]

    def _pace(self) -> tuple[int, float]:
        own = self.sampler.ticks, self.sampler.interval
        ticks, intervals = zip(own, *(service.pace() for service in self.services), strict=True)
        return sum(ticks), max(intervals)

    def _refresh(self) -> None:
        for service in self.services:
            service.before_page()
        self.sampler.read()
        self.node.health.report("jobs", self.tracker.catch_up(_CATCH_UP))
