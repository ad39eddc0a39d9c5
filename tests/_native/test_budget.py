"""Which reads the sampler slows, given their prices in microseconds, under a budget of 2%."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="module")
def settle(c_builder):
    program = c_builder.program(Path(__file__).with_name("budget_model.c"))

    def run(jobs, memory, cpu, vmstat=0, others=0):
        told = subprocess.check_output([program, *map(str, (jobs, memory, cpu, vmstat, others))])
        names = ("memory_interval", "cpu_interval", "percent", "changes", "is_spent")
        return SimpleNamespace(**dict(zip(names, map(float, told.split()), strict=True)))

    return run


def test_nothing_is_slowed_where_all_fits(settle):
    node = settle(jobs=64, memory=3, cpu=10, vmstat=50, others=0.5)
    assert (node.memory_interval, node.cpu_interval) == (0.1, 0.1)


@pytest.mark.parametrize("jobs", [128, 255])
@pytest.mark.parametrize("others", [0, 0.4, 0.9])
def test_dear_reads_give_way_and_memory_keeps_its_interval(settle, jobs, others):
    node = settle(jobs, memory=2, cpu=30, vmstat=100, others=others)
    assert node.memory_interval == 0.1 < node.cpu_interval
    assert 1.3 < node.percent <= 2
    assert node.changes == 0


def test_memory_is_slowed_only_when_it_alone_is_too_dear(settle):
    node = settle(jobs=2000, memory=2, cpu=2)
    assert node.memory_interval == 0.3
    assert node.percent <= 2


def test_a_flood_of_requests_does_not_stop_the_sampling(settle):
    node = settle(jobs=128, memory=2, cpu=30, others=20)
    assert node.memory_interval == 0.1
    assert node.cpu_interval <= 2


@pytest.mark.parametrize(("jobs", "is_spent"), [(8, False), (128, False), (256, True)])
def test_the_budget_is_spent_once_slowing_the_dear_reads_is_not_enough(settle, jobs, is_spent):
    assert settle(jobs, memory=4, cpu=5, others=0.6).is_spent == is_spent
