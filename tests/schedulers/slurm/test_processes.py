"""Slurm without its cgroup plugins. This process stands in for slurmstepd."""

import os
from contextlib import contextmanager

import pytest

from tests.support.fake_node import BOB


@pytest.fixture
def node(v2):
    v2.write("etc/slurm/slurm.conf", "ProctrackType=proctrack/linuxproc\n")
    v2.slurm.spool.mkdir(parents=True)
    return v2


@contextmanager
def step(node, kernel, number, **traits):
    """Gives the step's task."""
    stepd = kernel.init.fork(os.getpid(), setsid=True, own=999, **traits)
    with node.slurm.stepd(5, number, BOB):
        yield stepd.fork(1 << 23 | number, uid=BOB)
    stepd.exit()


def test_a_job_has_its_user_name_and_figures_with_no_hook(node, kernel, staged):
    with step(node, kernel, 0) as task:
        task.set(own=40, anon=100, environment={"SLURM_JOB_NAME": "fold"})
        page = staged.page()
    told = [page.info("5")[label] for label in ("source", "user", "uid", "name")]
    assert told == ["processes", "bob", str(BOB), "fold"]
    assert page.job("5", "memory_usage_bytes") == 100 * 1024
    assert staged.ticks("5") == 40
    assert staged.page().job("5", "running") == 0


def test_the_totals_carry_over_from_step_to_step(node, kernel, staged):
    for number, total in enumerate((30, 60)):
        with step(node, kernel, number) as task:
            task.work(10)
            staged.read_processes()
            task.work(20).exit()
            assert staged.ticks("5") == total
        assert staged.page().job("5", "running") == 0


@pytest.mark.parametrize(
    ("cgroup", "processes"),
    [
        ("/system.slice/slurmd.service", 2),
        ("/system.slice/slurmstepd.scope/system", 2),
        ("/system.slice/node1_slurmstepd.scope/system", 2),
        ("/user.slice/session-1.scope", 1),
    ],
)
def test_an_unseen_daemon_stays_where_only_slurm_starts_processes(
    node, kernel, staged, cgroup, processes
):
    with step(node, kernel, 0, cgroup=cgroup) as task:
        task.detach()
        assert staged.processes("5") == processes


def test_a_title_makes_no_slurmstepd(node, kernel, staged):
    impostor = kernel.init.fork(1 << 24, setsid=True, title="slurmstepd: [5.0]")
    impostor.fork(1 << 25, uid=BOB)
    with step(node, kernel, 0):
        assert staged.processes("5") == 1
