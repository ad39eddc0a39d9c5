"""Puts the parts together: one node's sampler, tracker, collectors and page."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jobmeter._native.sampler import Sampler
from jobmeter.base.clock import Clock
from jobmeter.base.text import natural
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.collectors.protocol import Declaration, Surroundings
from jobmeter.collectors.runner import CollectorRunner
from jobmeter.export import agent_series, native
from jobmeter.export.json_jobs import JsonJobs
from jobmeter.export.page import Page
from jobmeter.export.plan import Plan
from jobmeter.export.schema import PageEntry, Schema
from jobmeter.jobs.end_log import EndLog
from jobmeter.jobs.inbox import Inbox
from jobmeter.jobs.published import PublishedJobs
from jobmeter.jobs.table import JobTable
from jobmeter.jobs.tracker import Tracker, Tracking
from jobmeter.model.hardware import Hardware
from jobmeter.model.job import MeteredJob
from jobmeter.model.memos import Memos
from jobmeter.model.node import Node
from jobmeter.model.sampling import Sampling
from jobmeter.schedulers.node_side import NodeSide

if TYPE_CHECKING:
    from jobmeter.state.keeper import StateKeeper

_WAIT_FOR_TRACKER = 0.5
_WAIT_FOR_LAST_READINGS = 0.25
_LONGEST_STALL = 30


class Serving(NamedTuple):
    """What the page holds."""

    native: bool = True
    other_schemas: Sequence[Schema] = ()
    agent_series: bool = True


class Agent:
    """Until `start` it has no thread, and each page does the threads' work itself."""

    def __init__(
        self,
        node: Node,
        hierarchies: Sequence[Hierarchy],
        schedulers: Sequence[NodeSide],
        collectors: Sequence[type[Declaration]],
        sampling: Sampling,
        tracking: Tracking,
        serving: Serving,
        clock: Clock = time,
        state_directory: Path | None = None,
    ) -> None:
        declared = [family for collector in collectors for family in collector.families]
        hardware = Hardware.of(sampling.cores, node.memory_bytes)
        own = native.schema(declared, serving.native, hardware)
        schemas = [own, *serving.other_schemas]
        families = [*(f for schema in schemas for f in schema.families), *agent_series.FAMILIES]
        kept = [reading for collector in collectors for reading in collector.kept]
        plan = Plan(families, native.CPUS, hierarchies, sampling, kept)

        self.node = node
        self.hierarchies = hierarchies
        self.schedulers = schedulers
        self.sampler = sampler = Sampler(plan)
        self.published = published = PublishedJobs()
        self._serving = serving
        self._once, self._linger = tracking.once, tracking.linger
        self._clock = clock
        self._page = Page(sampler, plan.label_sets, schemas, clock, node.health)
        self.json_jobs = JsonJobs(sampler, families, own)
        self._own = agent_series.AgentSeries(self._sampling, node.health)

        memos = Memos()
        self.state: StateKeeper | None = None
        if state_directory:
            from jobmeter.state import entries, keeper

            reader = entries.EntryReader(sampler, collectors, plan.slots)
            self.state = keeper.StateKeeper(
                state_directory,
                node,
                reader,
                self.json_jobs,
                memos,
                self._schedulers_hide_jobs,
                clock,
            )

        self._inbox = inbox = Inbox()
        by_name = {scheduler.name: scheduler for scheduler in schedulers}
        surroundings = Surroundings(node, hierarchies, by_name, sampling, tracking.once)
        self.collectors = runner = CollectorRunner(
            collectors, surroundings, sampler, published, inbox, memos, tracking.timeout, clock
        )
        keepers = [self.state] if self.state else []
        table = JobTable(published, [self._page, runner, *keepers, EndLog()], node.health)
        self.tracker = Tracker(
            node,
            hierarchies,
            schedulers,
            sampler,
            table,
            inbox,
            runner.in_use,
            runner.memory_has_risen,
            tracking,
            clock,
        )

    def read_once(self) -> None:
        """Find the jobs that are there, and take each collector's first readings of them."""
        if self.state:
            self.state.open(self.tracker.inherit)
        self.tracker.step()
        for _ in self.collectors.start():
            self.tracker.step()

    def start(self) -> None:
        """Returns once the jobs that are already there are known."""
        self.sampler.start()
        self.read_once()
        self.tracker.start()
        if self.state:
            self.state.start()

    def stop(self) -> None:
        if self.state:
            self._refresh()  # for the checkpoint
        self.collectors.stop()
        self.tracker.stop(are_runs_saved=bool(self.state and self.state.works))
        self.sampler.stop()
        if self.state:
            self.state.stop()

    @property
    def scheduler_hides_jobs(self) -> bool:
        """After a boot the records are there before the scheduler's settings may be."""
        told = self._schedulers_hide_jobs()
        return bool(self.state and self.state.were_jobs_hidden) if told is None else told

    def _schedulers_hide_jobs(self) -> bool | None:
        known = [each.hides_jobs for each in self.schedulers if each.hides_jobs is not None]
        return any(known) if known else None

    def stalled(self) -> list[str]:
        """Those of the threads that a scrape depends on which have stood still for too long."""
        stalls = {
            "sampler": self.sampler.stalled_for,
            "tracker": self.tracker.stalled_for,
            "collector": self.collectors.stalled_for,
        }
        return [name for name, seconds in stalls.items() if seconds >= _LONGEST_STALL]

    def metrics(self, is_scrape: bool = True) -> bytearray:
        """A scrape begins the linger of the finished jobs that it shows."""
        others = [  # first, since they can be slow
            schema.other_text([job.view for job in self._page.shown_jobs()])
            for schema in self._serving.other_schemas
            if schema.other_text
        ]
        self._refresh(has_details=False)
        self._page.show_node(self._node_entries())
        page, ended = self._page.render()
        self._inbox.post_scraped(ended if is_scrape else ())
        page += b"".join(others)
        return page

    def jobs(self, jobid: str | None = None, history: bool = True) -> list[dict[str, Any]]:
        """A run that only waits for a scrape is given by its id alone, as are steps."""
        return list(self.each_job(jobid, history))

    def each_job(self, jobid: str | None = None, history: bool = True) -> Iterator[dict[str, Any]]:
        """One at a time, since memory that many have taken at once is seldom given back."""
        is_fresh = self._refresh(jobid)
        now = self._clock.time() if history else None
        since = self._clock.monotonic() - self._linger if jobid is None else -math.inf
        chosen = [
            job
            for job in self._page.shown_jobs()
            if jobid in (None, job.view.jobid) and (job.view.ended_at or math.inf) >= since
        ]
        chosen.sort(key=lambda job: natural(job.view.jobid))
        if jobid is None:
            return (self.json_jobs.describe(job, now) for job in chosen)
        chosen = chosen if is_fresh else list(map(_outdated, chosen))
        return (
            self.json_jobs.describe(job, now) | self.json_jobs.describe_steps(job) for job in chosen
        )

    def unfinished_runs(self, jobid: str) -> list[MeteredJob]:
        is_fresh = self._refresh(jobid)
        runs = (job for job in self.published.unfinished() if job.view.jobid == jobid)
        return [job if is_fresh else _outdated(job) for job in runs if job.view.shown]

    def _node_entries(self) -> Iterator[PageEntry]:
        if self._serving.native:
            yield from native.describe_node(self.collectors.node_samples())
        if self._serving.agent_series:
            cluster = next(filter(None, (each.cluster for each in self.schedulers)), None)
            yield from self._own.entries(self.node.hostname, cluster)
            if self.state:
                yield from agent_series.record_entries(self.state.records.counts())

    def _sampling(self) -> tuple[int, float, float]:
        ticks, interval = self.collectors.sampling()
        own = self.sampler
        return ticks + own.ticks, max(interval, own.interval), max(interval, own.cpu_interval)

    def _refresh(self, steps_of: str | None = None, has_details: bool = True) -> bool:
        """Bring the jobs and their readings up to this moment. Returns whether that was in time."""
        if steps_of is not None:
            self._inbox.post_asked(steps_of)
        self.sampler.read()
        caught_up = self._once or self.tracker.catch_up(_WAIT_FOR_TRACKER)
        if self._once:
            self.collectors.check_for_hangs()
        elif self.collectors.before_page(has_details) and caught_up:
            caught_up = self.tracker.catch_up(_WAIT_FOR_TRACKER, look_for_jobs=False)
        self.node.health.report("jobs", caught_up)
        if caught_up:
            self.published.wait_for_last_readings(_WAIT_FOR_LAST_READINGS)
        return caught_up


def _outdated(job: MeteredJob) -> MeteredJob:
    return job._replace(step_list=job.step_list.outdated())
