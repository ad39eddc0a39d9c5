"""A job's CPU time and memory while its processes come and go."""

import random
from unittest.mock import patch

import pytest

from jobmeter.collectors.processes.accounting import ProcessAccounting
from jobmeter.collectors.processes.reader import ProcReader
from tests.support.fake_node.processes import TICKS

MIB = 1024


@pytest.fixture
def job(node):
    return node.gridengine.job("1.1")


@pytest.fixture
def shell(job, kernel):
    return job.begin()


def test_children_that_were_never_seen_count(shell, staged):
    staged.read_processes()
    for _ in range(5):
        shell.fork(own=7).exit()
    assert staged.ticks("1") == 35


def test_a_child_that_was_seen_counts_once(shell, staged):
    child = shell.fork(own=50)
    grandchild = child.fork(own=20)
    assert staged.ticks("1") == 70
    grandchild.work(5).exit()
    child.work(3).exit()
    assert [staged.ticks("1") for _ in range(3)] == [78] * 3


def test_a_parent_that_shows_its_childs_time_a_reading_late_counts_it_once(shell, staged):
    child = shell.fork(own=50)
    staged.read_processes()
    child.exit(waited_for=False)
    assert staged.ticks("1") == 50
    shell.set(reaped=50)
    assert staged.ticks("1") == 50


def test_a_child_that_nobody_waits_for_keeps_its_time_and_hides_no_later_one(shell, staged):
    child = shell.fork(own=50)
    staged.read_processes()
    child.exit(waited_for=False)
    assert [staged.ticks("1") for _ in range(2)] == [50, 50]
    shell.fork(own=10).exit()
    assert staged.ticks("1") == 60


def test_a_daemon_keeps_its_time_when_init_reaps_it(shell, staged):
    daemon = shell.detach(own=40)
    staged.read_processes()
    daemon.exit()
    shell.fork(own=10).exit()
    assert staged.ticks("1") == 50


def test_the_starter_gives_the_last_of_the_time(job, shell, staged):
    staged.read_processes()
    shell.work(90).exit()
    job.remove()
    page = staged.page()
    assert (page.job("1", "running"), page.job("1", "cpu_usage_seconds_total")) == (0, 90 / TICKS)


def test_a_last_reading_that_fails_costs_no_other_job(job, shell, node, kernel, staged):
    other = node.gridengine.job("2.1", add_grp_id=65402).begin()
    staged.read_processes()
    job.remove()
    with patch.object(ProcessAccounting, "settle", side_effect=MemoryError):
        staged.read_processes()
    staged.pass_time(0.1)
    other.work(7)
    assert (staged.ticks("2"), list(staged.page().errors())) == (7, ["internal"])


def test_shared_memory_counts_once_and_its_peak_lingers(job, shell, staged):
    ranks = [shell.fork(anon=MIB, shmem=200 * MIB - rank) for rank in range(8)]
    page = staged.page()
    assert page.job("1", "memory_usage_bytes") == 208 << 20
    assert page.job("1", "memory_shmem_bytes") == 200 << 20
    for rank in ranks:
        rank.exit()
    assert staged.page().job("1", "memory_usage_bytes") == 0
    job.finish()
    page = staged.page()
    assert page.job("1", "memory_usage_bytes") is page.job("1", "processes") is None
    for series in ("memory_peak_bytes", "memory_resident_peak_bytes", "memory_window_max_bytes"):
        assert page.job("1", series) == 208 << 20
    staged.skip(121)
    assert staged.page().jobids() == []


def act_at_random(choose, living, may_orphan):
    """Returns the ticks that were spent."""
    process, spent = choose.choice(living), choose.randrange(20)
    process.work(spent)
    is_parent = any(other.parent is process for other in living)
    if choose.random() < 0.5:
        living.append(process.fork(setsid=choose.random() < 0.2))
    elif process is not living[0] and (may_orphan or not is_parent):
        process.exit(waited_for=not may_orphan or choose.random() < 0.8)
        living.remove(process)
    return spent


@pytest.mark.parametrize("may_orphan", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_any_history_counts_nothing_twice(seed, may_orphan, shell, staged):
    """Where every parent waits, the count is exact. Otherwise it lacks what no file showed."""
    choose, living, truth, before = random.Random(seed), [shell], 0, 0
    for _ in range(25):
        for _ in range(choose.randrange(8)):
            truth += act_at_random(choose, living, may_orphan)
        page = staged.page()
        counted = round(page.job("1", "cpu_usage_seconds_total") * TICKS)
        assert page.job("1", "processes") == len(living)
        assert (before if may_orphan else truth) <= counted <= truth
        before = counted
    assert counted > truth * 0.7


@pytest.mark.parametrize("error", [OSError(24, "Too many open files"), MemoryError])
def test_the_schedulers_final_count_outlasts_a_failed_reading(job, shell, node, staged, error):
    node.gridengine.job("2.1", add_grp_id=65402).begin()
    staged.read_processes()
    job.finish(user=50)
    with patch.object(ProcReader, "listing", side_effect=error):
        staged.read_processes()
    staged.wait(1)
    assert staged.page().job("1", "cpu_usage_seconds_total") == 50
