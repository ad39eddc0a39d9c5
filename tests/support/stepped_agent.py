"""The real agent with no thread of its own, which a test steps."""

import os
import time

from jobmeter.agent import Agent
from jobmeter.cgroup.hierarchies import find_hierarchies
from jobmeter.cli import main, node_flags
from jobmeter.collectors.processes.service import ProcessMode
from jobmeter.export.plan import Sampling
from jobmeter.jobs.tracker import Tracking
from jobmeter.model.node import Node
from jobmeter.schedulers.registry import node_sides
from jobmeter.schedulers.watched import Watched
from tests.support.pages import Page

TICKS = os.sysconf("SC_CLK_TCK")


class StagedAgent:
    """The real agent, with no thread of its own: the test is its clock."""

    def __init__(self, node, watch=(), sampling=None, **tracking):
        self._elapsed, self._began = 0.0, time.time()
        self.time_step = 0
        found = Node(node.rootfs)
        schedulers = [*node_sides(found), Watched(watch)]
        sampling = sampling or Sampling(vmstat=str(node.rootfs / "proc/vmstat"))
        hierarchies = find_hierarchies(node.cgroups)
        self.agent = Agent(
            found, hierarchies, schedulers, sampling, Tracking(**tracking), clock=self
        )
        self.wait(0)

    def monotonic(self):
        return 1000 + self._elapsed

    def time(self):
        return self._began + self._elapsed + self.time_step

    def wait(self, seconds, interval=0.1):
        """Take notice of what the test has changed, then tick for so long."""
        self.agent.sampler.set_clock(self.monotonic())
        self.agent.tracker.step()
        for _ in range(round(seconds / interval)):
            self._elapsed += interval
            self.agent.sampler.set_clock(self.monotonic())
            self.agent.sampler.tick()
            self.agent.tracker.step()

    def skip(self, seconds):
        self.wait(seconds, interval=seconds / 10)

    def page(self):
        self.agent.sampler.read()
        self.wait(0)
        return Page(self.agent.metrics())


class SurveyingAgent(StagedAgent):
    """Each page follows one survey."""

    def __init__(self, node, **settings):
        super().__init__(node, **settings)
        self.agent.add(service := ProcessMode(self.agent))
        self._service = service
        for job in list(self.agent.roster):
            service.job_changed(job)

    def survey(self):
        self.wait(0.1)
        self._service.read_once()

    def page(self):
        self.survey()
        return super().page()

    def ticks(self, jobid):
        return round(self.page().job(jobid, "cpu_usage_seconds_total") * TICKS)

    def processes(self, jobid):
        return self.page().job(jobid, "processes")


class Stepped:
    """An agent in this process, which looks at the node when a page is asked for."""

    def __init__(self, rootfs, *flags):
        parsed = main.build_parser(None).parse_args([f"--path.rootfs={rootfs}", *flags])
        self.agent = node_flags.build_agent(parsed)

    def page(self):
        self.agent.sampler.read()
        self.agent.tracker.step()
        return Page(self.agent.metrics())
