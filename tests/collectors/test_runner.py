"""What the runner does for every collector, tried with one that a test scripts."""

import math
import threading
import time

import pytest

from jobmeter.cli import main, node_flags
from jobmeter.collectors import registry
from jobmeter.collectors.protocol import Collector, Declaration, Report
from jobmeter.model.job import JobState
from jobmeter.model.readings import Reading
from jobmeter.model.series import JOB, LabelSet, Sample
from tests.support.gpu_series import success
from tests.support.pages import Page
from tests.support.waiting import wait_for

TOTAL, LEVEL = Reading("test_total", "counter"), Reading("test_level", "instant")
MOUNT = LabelSet(["mount"])
SERIES = ("test_total", "test_level", "mount_total", "mount_level")


class Scripted(Collector):
    def __init__(self):
        self.total, self.rounds, self.services = 0, [], None
        self.before = lambda round: None
        self.report = {}

    def collect(self, round):
        self.rounds.append(round)
        self.before(round)
        values = {TOTAL: self.total, LEVEL: 5}
        samples = [Sample(values), Sample(values, MOUNT, {"mount": "/a"})]
        return Report({job.key: samples for job in round.jobs}, **self.report)


@pytest.fixture
def scripted(monkeypatch):
    collector = Scripted()

    class ScriptedDeclaration(Declaration):
        name, summary, interval = "scripted", "what a test says", 10
        families = tuple(
            label_set.series(f"hpc_job_{name}", reading, "")
            for name, label_set, reading in zip(
                SERIES, (JOB, JOB, MOUNT, MOUNT), (TOTAL, LEVEL) * 2, strict=True
            )
        )

        def load(self, services):
            collector.services = services
            return collector

    collector.declaration = ScriptedDeclaration
    monkeypatch.setattr(registry, "all_declarations", lambda: [ScriptedDeclaration])
    return collector


@pytest.fixture
def running(scripted):
    """The agent with its threads, on the real clock."""
    agents = []

    def start(node, *flags):
        parsed = main.build_parser(None).parse_args([f"--path.rootfs={node.rootfs}", *flags])
        agents.append(node_flags.build_agent(parsed))
        agents[-1].start()
        return lambda: Page(agents[-1].metrics())

    yield start
    for agent in agents:
        agent.stop()


def figures(page, jobid=7):
    return [page.job(jobid, name) for name in SERIES]


def test_it_ticks_at_its_interval_and_only_while_a_job_is_live(v2, start, scripted):
    agent = start(v2)
    agent.wait(100, interval=1)
    assert len(scripted.rounds) == 1
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent.wait(100, interval=1)
    assert len(scripted.rounds) - 1 in (10, 11)
    cgroup.remove()
    agent.skip(200)
    scripted.rounds.clear()
    agent.wait(100, interval=1)
    assert scripted.rounds == []


def test_a_job_gets_a_last_reading_and_then_keeps_only_its_totals(v2, start, scripted):
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    assert figures(agent.page()) == [0, 5, 0, 5]
    scripted.total = 9
    cgroup.remove()
    page = agent.page()
    assert (page.job(7, "running"), figures(page)) == (0, [9, None, 9, None])


def test_no_end_waits_for_one_that_reads_only_live_jobs(v2, start, scripted):
    scripted.declaration.reads_only_live_jobs = True
    agent = start(v2)
    v2.slurm.cgroup(7, cpu=1)
    agent.wait(0)
    cgroup = v2.slurm.cgroup(8, cpu=1)
    agent.wait(0)
    assert figures(agent.page(), 8) == [0, 5, 0, 5]
    scripted.rounds.clear()
    cgroup.remove()
    page = agent.page()
    assert (page.job(8, "running"), figures(page, 8)) == (0, [0, None, 0, None])
    assert scripted.rounds == []


def test_a_job_shows_as_ended_only_with_its_last_reading(v2, start, scripted):
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    scripted.report = {"is_complete": False, "wake_at": agent.monotonic() + 1}
    cgroup.remove()
    agent.wait(0.5)
    assert [job.state for job in scripted.rounds[-1].jobs] == [JobState.ENDING]
    assert agent.page().job(7, "running") == 1
    scripted.total, scripted.report = 9, {}
    agent.wait(0.6)
    page = agent.page()
    assert (page.job(7, "running"), page.job(7, "test_total")) == (0, 9)
    assert page.job(7, "end_time_seconds") == pytest.approx(agent.time() - 1.1, abs=0.01)


def test_a_last_reading_that_never_comes_delays_the_end_by_two_seconds(v2, start, scripted):
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    scripted.report = {"is_complete": False}
    cgroup.remove()
    agent.wait(2.1)
    assert agent.page().job(7, "running") == 0


def test_a_counter_counts_once_when_slurm_makes_the_cgroup_again(node, start, scripted):
    node.slurm.prolog(7)
    agent = start(node)
    for step in range(3):
        cgroup = node.slurm.cgroup(7, step=step, cpu=1)
        scripted.total += 100
        agent.skip(20)
        cgroup.remove()
        agent.wait(0.1)
    page = agent.page()
    assert (page.job(7, "test_total"), page.job(7, "cpu_usage_seconds_total")) == (300, 3)


@pytest.mark.parametrize(
    ("error", "source"), [(OSError(5, "EIO"), "scripted"), (KeyError, "internal")]
)
def test_one_that_fails_loses_its_instants_and_is_tried_ever_less(
    v2, start, scripted, error, source
):
    def fail(round):
        raise error

    v2.slurm.cgroup(7, cpu=1)
    scripted.total = 3
    agent = start(v2)
    scripted.before, scripted.rounds = fail, []
    agent.wait(300, interval=0.5)
    page = agent.page()
    assert (figures(page), success(page, "scripted")) == ([3, None, 3, None], 0)
    assert page.errors() == {source: len(scripted.rounds)}
    assert 8 < len(scripted.rounds) < 16
    scripted.before = lambda round: None
    agent.skip(60)
    page = agent.page()
    assert (figures(page), success(page, "scripted")) == ([3, 5, 3, 5], 1)


def test_one_that_hangs_costs_only_its_instants(v2, scripted, running):
    scripted.declaration.interval, scripted.declaration.timeout = 0.05, 0.25
    cgroups = [v2.slurm.cgroup(jobid, cpu=1) for jobid in (7, 8)]
    page = running(v2)
    wait_for(lambda: figures(page()) == [0, 5, 0, 5])
    release = threading.Event()
    scripted.before = lambda round: release.wait()
    try:
        wait_for(
            lambda: success(now := page(), "scripted") == 0 and figures(now)[1::2] == [None] * 2
        )
        cgroups[1].remove()
        assert wait_for(lambda: (now := page()).job(8, "running") == 0 and now).job(7, "running")
        assert page().errors().keys() == {"scripted"}
    finally:
        release.set()
    wait_for(lambda: success(now := page(), "scripted") == 1 and figures(now) == [0, 5, 0, 5])


def test_a_dear_one_is_slowed_until_it_fits_the_budget(v2, scripted, running):
    def spend(round):
        until = time.thread_time() + 0.004
        while time.thread_time() < until:
            pass

    scripted.declaration.interval, scripted.declaration.is_sampler = 0.01, True
    scripted.before = spend
    v2.slurm.cgroup(7, cpu=1)
    page = running(v2, "--sampler.budget=4%", "--sampler.interval=10ms")
    wait_for(lambda: page().value("jobmeter_sampler_interval_seconds") >= 0.004 / 0.04)


def test_a_background_call_is_waited_for_by_no_round(v2, start, scripted):
    v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    call, release, answers = scripted.services.background("slow", 5), threading.Event(), []
    scripted.before = lambda round: answers.append(call.take())
    assert call.start(lambda: release.wait() and "out of date")
    assert not call.start(lambda: "too soon")
    agent.skip(20)
    page = agent.page()
    assert (success(page, "slow"), success(page, "scripted")) == (0, 1)
    release.set()
    wait_for(lambda: agent.wait(0) or not call.is_running)
    assert success(agent.page(), "slow") == 1
    assert call.start(lambda: "fresh")
    wait_for(lambda: agent.wait(0) or not call.is_running)
    assert (list(filter(None, answers)), success(agent.page(), "slow")) == (["fresh"], 1)
    assert call.next_event == math.inf


def test_a_last_reading_that_is_late_still_counts_before_the_run_is_final(v2, start, scripted):
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    scripted.report = {"is_complete": False, "wake_at": agent.monotonic() + 4}
    cgroup.remove()
    agent.wait(3)
    assert [job.state for job in agent.views()] == [JobState.ENDED]
    scripted.total, scripted.report = 9, {}
    agent.wait(1.2)
    assert (agent.views()[0].state, agent.page().job(7, "test_total")) == (JobState.FINAL, 9)


def test_a_round_costs_nothing_for_the_jobs_that_are_final(v2, start, scripted):
    cgroups = [v2.slurm.cgroup(jobid, cpu=1) for jobid in range(1, 21)]
    agent = start(v2)
    for cgroup in cgroups[1:]:
        cgroup.remove()
    agent.skip(20)
    assert (len(agent.page().jobids()), len(scripted.rounds[-1].jobs)) == (20, 1)


def test_a_job_that_comes_in_the_round_that_finds_none_is_read(v2, start, scripted):
    def submit(round):
        scripted.before = lambda round: None
        v2.slurm.cgroup(8, cpu=1)
        agent.agent.tracker.step()

    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    scripted.before, scripted.report = submit, {"is_complete": False}
    cgroup.remove()
    agent.wait(0.5)
    assert figures(agent.page(), 8) == [0, 5, 0, 5]
