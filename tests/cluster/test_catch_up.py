"""Outages of a scheduler's history, and queues that come and go, over days of a made-up clock."""

import math
import random

import pytest

from jobmeter.base.commands import CommandError, Runner, TimedOut
from jobmeter.base.health import Health
from jobmeter.cluster import job_events, series
from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.poll import Poller
from jobmeter.model.queue import ClusterInventory, QueuedJob, Statistics
from jobmeter.schedulers.cluster_side import ClusterSide
from tests.support.sites import Series

START, HOUR, DAY = 1_800_000_000, 3600, 86400
FINISHED = "hpc_queue_finished_jobs_total"


class SteadyCluster(ClusterSide):
    """A job ends every `gap` seconds, after a wait of 20 and a run of 100."""

    name = "steady"

    def __init__(self, gap, min_job_age):
        self.gap, self.now = gap, START
        self.down = set()
        self.most_rows = math.inf  # that the history gives within a deadline
        self.min_job_age = min_job_age  # for which the listing has a finished job
        self.recorded_until = math.inf  # later records are in the controller's backlog
        self.queues = ["batch"]
        self._poller = Poller(Runner(3600), Health(), None, [])
        self._poller.side = self

    def poll(self, after=30):
        self.now += after
        series.render(page := PageWriter(), snapshot := self._poller.poll())
        self.failing = {name for name, cause in snapshot.failures.items() if cause}
        return Series(bytes(page).decode())

    def count_ended(self):
        return len(self._ends(START, self.now))

    def version(self):
        return "1"

    def jobs(self):
        self._answer("jobs")
        return list(map(self._job, self._ends(self.now + 1 - self.min_job_age, self.now + 100)))

    def finished(self, since, until=None):
        self._answer("finished")
        ends = self._ends(since, min(until or self.now, self.recorded_until))
        if len(ends) > self.most_rows:
            raise TimedOut("too much was asked")
        return list(map(self._job, ends))

    def nodes(self):
        self._answer("nodes")
        return ClusterInventory([], dict.fromkeys(self.queues, "up"))

    def statistics(self):
        return Statistics({"backlog": {"accounting": self.recorded_until < self.now}})

    def _answer(self, collector):
        if collector in self.down:
            raise CommandError("Connection refused")

    def _ends(self, since, until):
        return range(math.ceil(since / self.gap) * self.gap, int(until) + 1, self.gap)

    def _job(self, end):
        job = QueuedJob(str(end), str(end), "bob", "", "", (self.queues[-1],), "running", end - 120)
        job.started = end - 100
        if end <= self.now:
            job.state, job.outcome, job.ended = "finished", "completed", end
        return job


@pytest.fixture
def steady(monkeypatch):
    def make(gap, min_job_age=0):
        monkeypatch.setattr("time.time", lambda: START)
        cluster = SteadyCluster(gap, min_job_age)
        monkeypatch.setattr("time.time", lambda: cluster.now)
        cluster.poll()
        return cluster

    return make


@pytest.mark.parametrize("outage", [14 * HOUR, 9 * DAY])
def test_a_long_outage_is_made_up_for_and_old_jobs_stay_off_the_page(steady, outage):
    cluster = steady(gap=60)
    cluster.most_rows = outage // 60 // 10
    cluster.down = {"finished"}
    assert not cluster.poll(outage).find(FINISHED)
    cluster.down = set()
    for _ in range(30):
        page = cluster.poll()
        assert len(page.find("hpc_queue_job_info")) <= 8
    assert not cluster.failing
    assert page.total(FINISHED) == cluster.count_ended()
    ends = [int(sample.labels["jobid"]) for sample in page.find("hpc_queue_job_info")]
    assert cluster.now - 330 <= min(ends) <= cluster.now - 240


@pytest.mark.parametrize("seed", range(8))
def test_each_end_counts_once_whatever_fails(steady, seed):
    chance = random.Random(seed)
    cluster = steady(gap=50, min_job_age=chance.choice([0, 300, 3000]))
    cluster.most_rows = 200
    for _ in range(40):
        cluster.down = {name for name in ("jobs", "finished", "nodes") if chance.random() < 0.4}
        page = cluster.poll(chance.choice([5, 30, 30, 400, 2 * HOUR]))
        assert (page.total(FINISHED) or 0) <= cluster.count_ended()
    cluster.down = set()
    for _ in range(30):
        page = cluster.poll()
    assert page.total(FINISHED) == cluster.count_ended()
    # Two had started before we did, and two still run.
    assert page.total("hpc_queue_wait_seconds_sum") == 20 * cluster.count_ended()


def test_the_backlog_of_an_outage_is_waited_for(steady):
    cluster = steady(gap=60)
    cluster.recorded_until = cluster.now
    cluster.poll()
    cluster.down = {"finished"}
    cluster.poll(5 * HOUR)
    cluster.down = set()
    for _ in range(20):
        cluster.recorded_until += 600
        cluster.poll()
    cluster.recorded_until = math.inf
    assert cluster.poll().total(FINISHED) == cluster.count_ended()


def test_an_endless_outage_fills_no_memory_and_counts_nothing_twice(steady, monkeypatch, caplog):
    monkeypatch.setattr(job_events, "_MOST_OLD_EVENTS", 100)
    cluster = steady(gap=600, min_job_age=HOUR)
    cluster.down = {"finished"}
    events = cluster._poller._events
    for _ in range(96):
        cluster.poll(HOUR)
        assert sum(len(part) for part in vars(events).values() if isinstance(part, dict)) < 130
    assert "will not be counted" in caplog.text
    cluster.down = set()
    assert cluster.poll().total(FINISHED) == cluster.count_ended()


def test_a_queue_that_is_gone_is_forgotten_after_its_last_count_was_served(steady):
    cluster = steady(gap=HOUR)
    before = cluster.poll().values.keys()
    cluster.queues = ["batch", "R1", "R2"]
    assert cluster.poll(HOUR).by("queue", FINISHED) == {"batch": 1, "R2": 1}
    cluster.queues = ["batch"]
    page = cluster.poll()
    assert {sample.labels["queue"] for sample in page.find(FINISHED)} == {"batch", "R2"}
    assert cluster.poll(600).values.keys() <= before


def test_a_queue_keeps_its_counts_while_the_list_of_queues_fails(steady):
    cluster = steady(gap=DAY // 3)
    cluster.down = {"nodes"}
    assert cluster.poll(HOUR).by("queue", FINISHED) == {"batch": 1}
