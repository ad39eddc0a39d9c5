"""How often a job is looked at, where each look costs 20 ms."""

from types import SimpleNamespace

import pytest

from jobmeter.collectors.common.looks import JobLooks, LooksCollector
from jobmeter.collectors.protocol import Round
from jobmeter.model.job import JobView
from jobmeter.model.sampling import Sampling

COST, HOUR = 0.02, 3600
JOBS = [JobView(key=key, scheduler="slurm", jobid=str(key)) for key in range(4)]


class DearLooks(JobLooks):
    def __init__(self):
        self.cpu_seconds = 0
        services = SimpleNamespace(calls=self, processes_of=lambda job: [])
        node = SimpleNamespace(proc="/proc")
        surroundings = SimpleNamespace(sampling=Sampling(), node=node, once=False)
        self.collector = LooksCollector(surroundings, services, lambda job, proc: self)

    def look(self, job, pids, now, report):
        self.cpu_seconds += COST

    def round(self, now, **more):
        return self.collector.collect(Round(JOBS, now, now, False, False, **more))


@pytest.mark.parametrize(("is_spent", "share"), [(False, 1 / 16), (True, 1 / 64)])
def test_looks_give_way_while_the_budget_is_spent(is_spent, share):
    looks, now = DearLooks(), 0
    while now < HOUR:
        now = looks.round(now, is_budget_spent=is_spent).wake_at
    assert 0.6 < looks.cpu_seconds / HOUR / (0.02 * share) < 1.05


def test_a_look_that_was_planned_before_the_budget_was_spent_waits_too():
    looks = DearLooks()
    planned = looks.round(0).wake_at
    assert looks.round(1, is_budget_spent=True).wake_at > 2.5 * planned
    looks.round(planned, is_budget_spent=True)
    assert looks.cpu_seconds == pytest.approx(len(JOBS) * COST)


def test_a_budget_that_is_spent_half_of_the_time_gives_the_mean_share():
    looks = DearLooks()
    for now in range(HOUR):
        looks.round(now, is_budget_spent=now % 120 < 60)
    assert 0.7 < looks.cpu_seconds / HOUR / (0.02 * (1 / 16 + 1 / 64) / 2) < 1.05


def test_a_rise_of_memory_is_still_looked_at_at_once():
    looks = DearLooks()
    looks.round(0, is_budget_spent=True)
    looks.round(1, is_budget_spent=True, risen=[0])
    assert looks.cpu_seconds == pytest.approx((len(JOBS) + 1) * COST)
