"""The sampler and the collectors have one budget between them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobmeter.collectors.runner.budget import Budget, Pace

TOTAL, INTERVAL = 0.02, 0.1


class FakeSampler:
    def __init__(self, demand):
        self.demand, self.budget = demand, TOTAL

    def set_budget(self, share):
        self.budget = share


def settle(sampler, costs):
    budget = Budget(TOTAL, sampler)
    paces = [Pace(str(number), INTERVAL, budget) for number in range(len(costs))]
    for _ in range(100):
        for pace, cost in zip(paces, costs, strict=True):
            pace.note_tick(cost)
    return paces


@given(st.floats(0, 0.2), st.lists(st.floats(0, 0.02), min_size=1, max_size=5))
def test_together_they_keep_to_it(demand, costs):
    paces = settle(sampler := FakeSampler(demand), costs)
    collectors = sum(cost / pace.interval for pace, cost in zip(paces, costs, strict=True))
    assert min(demand, sampler.budget) + collectors <= TOTAL * 1.001


def test_a_cheap_one_keeps_its_pace_beside_a_dear_one():
    cheap, dear = settle(sampler := FakeSampler(0.002), [0.0001, 0.018])
    assert (cheap.interval, dear.interval) == (INTERVAL, pytest.approx(1.2))
    assert sampler.budget >= sampler.demand


def test_the_sampler_gets_back_what_an_idle_one_had():
    (pace,) = settle(sampler := FakeSampler(0.05), [0.01])
    assert sampler.budget == pytest.approx(TOTAL / 2)
    pace.rest()
    assert sampler.budget == TOTAL
