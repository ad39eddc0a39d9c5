"""A run's end is announced exactly once, when nothing can change it."""

import logging
from unittest.mock import patch

import pytest

from jobmeter.jobs.lookups import Lookups
from jobmeter.schedulers.pbs.node import PbsNodeSide


@pytest.fixture
def ends(caplog):
    caplog.set_level(logging.INFO)
    return lambda: [record.fields for record in caplog.records if record.message == "job ended"]


def test_an_allocation_whose_steps_come_and_go_ends_once_with_all_their_time(node, start, ends):
    agent = start(node)
    for step in range(3):
        cgroup = node.slurm.cgroup(7, step=step, cpu=2)
        agent.wait(0.2)
        cgroup.remove()
        agent.skip(10)
        assert (agent.page().job(7, "running"), ends()) == (0, [])
    agent.skip(120)
    assert [(end["jobid"], end["cpu_seconds"]) for end in ends()] == [("7", 6)]


def test_a_batch_job_is_announced_at_once(node, start, ends):
    agent = start(node)
    cgroup = node.slurm.cgroup(7, cpu=2)
    agent.wait(0.2)
    cgroup.remove()
    agent.wait(0)
    assert len(ends()) == 1
    agent.skip(200)
    assert len(ends()) == 1


def test_a_run_that_the_epilog_closes_has_its_exit_code(node, start, ends):
    agent = start(node)
    for restarts in (0, 1):
        node.slurm.prolog(7, SLURM_JOB_RESTART_COUNT=restarts)
        cgroup = node.slurm.cgroup(7, step=0, cpu=1)
        agent.wait(0.2)
        cgroup.remove()
        agent.wait(0.2)
        assert len(ends()) == restarts
        node.slurm.epilog(7, SLURM_JOB_EXIT_CODE2=f"{3 + restarts}:0")
        agent.wait(0)
        assert len(ends()) == restarts + 1
    agent.skip(200)
    assert [(end["run"], end["exit_code"]) for end in ends()] == [(1, 3), (2, 4)]


@pytest.mark.parametrize("ending", ["epilog", "no file", "pbs"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_job_that_ends_before_its_cgroup_is_reviewed_is_one_run(
    v1, start, ends, ending, is_removed
):
    side = v1.pbs if ending == "pbs" else v1.slurm
    v1.pbs.spool.mkdir(parents=True)
    agent = start(v1)
    file = v1.pbs.job(7) if ending == "pbs" else v1.slurm.prolog(7)
    agent.wait(0.2)
    cgroup = side.cgroup(7, cpu=2)
    with patch.object(Lookups, "work"):  # busy with other jobs
        agent.wait(0.2)
        cgroup.remove() if is_removed else cgroup.set(pids=[])
        if ending == "epilog":
            v1.slurm.epilog(7, at=agent.time())
        else:
            (file or v1.slurm.hook_files / "7").unlink()
        agent.wait(0.2)
    agent.skip(200)
    assert [(end.get("run"), end.get("cpu_seconds")) for end in ends()] == [(1, 2)]


def test_a_cgroup_made_after_the_epilog_is_another_run(node, start, ends):
    agent = start(node)
    node.slurm.prolog(7)
    agent.wait(0.2)
    node.slurm.epilog(7, at=agent.time())
    agent.pass_time(150)
    node.slurm.cgroup(7, cpu=2)
    agent.skip(200)
    assert [(end.get("run"), end.get("cpu_seconds")) for end in ends()] == [(1, None)]


def test_a_cgroup_that_is_left_could_fill_again(node, start, ends):
    cgroup = node.slurm.cgroup(7, cpu=1)
    agent = start(node)
    for change in ({"pids": []}, {"pids": [5], "cpu": 4}, {"pids": []}):
        cgroup.set(**change)
        agent.page()
    assert ends() == []
    cgroup.remove()
    agent.wait(0)
    assert [end["cpu_seconds"] for end in ends()] == [4]


def test_pbs_may_write_again_until_its_file_goes(v2, start, ends):
    v2.pbs.job(7)
    agent = start(v2, "--no-collector.processes")
    v2.pbs.job(7, substate=53)
    assert (agent.page().job(7, "running"), ends()) == (0, [])
    file = v2.pbs.job(7, substate=58, Exit_status=3)
    agent.wait(0)
    file.unlink()
    agent.wait(0)
    assert [end["exit_code"] for end in ends()] == [3]


def test_with_no_linger_each_run_is_still_announced(node, start, ends):
    agent = start(node, linger=0)
    cgroup = node.slurm.cgroup(7, step=0, cpu=2)
    agent.wait(0.2)
    cgroup.remove()
    assert (agent.page().jobids(), len(ends())) == (["7"], 1)  # one scrape must show its end
    agent.wait(1)
    assert (agent.page().jobids(), len(ends())) == ([], 1)


def test_at_a_stop_the_ended_are_announced_and_the_live_are_not(node, start, ends):
    ended = node.slurm.cgroup(1, step=0, cpu=1)
    node.slurm.cgroup(2, cpu=1)
    agent = start(node)
    ended.remove()
    agent.wait(0.1)
    assert ends() == []
    agent.agent.stop()
    assert [end["jobid"] for end in ends()] == ["1"]


def test_a_spool_that_fails_once_does_not_make_a_run_final(v2, start, ends):
    v2.pbs.job(7)
    agent = start(v2, "--no-collector.processes")
    v2.pbs.job(7, substate=53)
    agent.wait(0)
    v2.pbs.job(7, substate=58, Exit_status=3)
    with patch.object(PbsNodeSide, "record", side_effect=TimeoutError):
        agent.wait(0)
    agent.wait(1)
    assert (agent.page().job(7, "exit_code"), ends()) == (3, [])


def test_memory_that_was_never_read_while_the_job_ran_is_not_logged_as_zero(v1, start, ends):
    cgroup = v1.pbs.cgroup(1, cpu=1, memory=0)
    v1.pbs.save(1)
    agent = start(v1)
    cgroup.remove()
    file = v1.pbs.save(1, substate=58, exit_status=-29)
    agent.wait(0.3)
    file.unlink()
    agent.wait(0.3)
    (end,) = ends()
    assert end["outcome"] == "timeout"
    assert not end.keys() & {"memory_resident_peak_bytes", "memory_needed_peak_bytes", "exit_code"}
