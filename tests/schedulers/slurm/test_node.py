"""Slurm's layouts, its order of events, and what a job's owner may not decide."""

import os
import time

import pytest

from jobmeter.schedulers.slurm.allocation import Steps, allocation_of
from jobmeter.schedulers.slurm.node import SlurmNodeSide
from tests.support.fake_node import MIB, FakeNode, write
from tests.support.fake_node.slurm import SCOPE

SLUID = "s5K1KKYAYG5D00"


@pytest.mark.parametrize(
    ("version", "parents"),
    [
        ("v2", ["system.slice/slurmstepd.scope"]),
        ("v2", ["system.slice/n1_slurmstepd.scope", "system.slice/n-2.x_slurmstepd.scope"]),
        ("v2", ["hpc.slice/slurmstepd.scope"]),
        ("v2", ["kubepods.slice/pod1.slice/crio-1.scope/system.slice/slurmstepd.scope"]),
        ("v1", ["slurm/uid_1000"]),
        ("v1", ["slurm_n1/uid_1000", "slurm_n2/uid_1001"]),
    ],
)
def test_every_layout_is_found_at_start_and_when_it_appears(tmp_path, start, version, parents):
    node = FakeNode(tmp_path, version)
    early = start(node)
    for jobid, parent in enumerate(parents, 1):
        node.cgroup(f"{parent}/job_{jobid}", cpu=jobid)
    for page in (early.page(), start(node).page()):
        used = {s.labels["jobid"]: s.value for s in page.find("hpc_job_cpu_usage_seconds_total")}
        assert used == {str(jobid): jobid for jobid in range(1, len(parents) + 1)}


def sluid_job(node, sluid, pid, title, uid=0, leaf="slurm", **figures):
    job = node.cgroup(f"{SCOPE}/{sluid}", **figures)
    node.process(pid, uid=uid, title=title)
    write(job.directory() / f"step_batch/{leaf}/cgroup.procs", f"{pid}\n")
    return job


def test_a_sluid_is_resolved_once_its_stepd_has_a_title(v2, start):
    agent = start(v2)
    job = sluid_job(v2, SLUID, 50, "slurmstepd")
    agent.wait(0.1)
    job.set(memory=80 * MIB)
    agent.wait(0.1)
    job.set(memory=MIB)
    assert agent.page().jobids() == []
    v2.kernel.processes[50].set(title="slurmstepd: [2014.batch stepmgr]")
    agent.wait(0.5)
    assert agent.page().job(2014, "memory_window_max_bytes") == 80 * MIB


@pytest.mark.parametrize(("uid", "leaf"), [(1000, "slurm"), (0, "user/task_0")])
def test_a_copied_stepd_title_names_no_job(v2, start, uid, leaf):
    sluid_job(v2, SLUID, 50, "slurmstepd: [1.batch]", uid, leaf)
    page = start(v2).page()
    assert (page.jobids(), page.errors()) == ([], {"unidentified": 1})


def test_a_new_sluid_is_a_new_run_even_without_the_hook(v2, start):
    first = sluid_job(v2, SLUID, 50, "slurmstepd: [9.batch]", cpu=10)
    agent = start(v2)
    first.remove()
    sluid_job(v2, SLUID[:-1] + "1", 51, "slurmstepd: [9.batch]", cpu=1)
    assert agent.page().job(9, "cpu_usage_seconds_total") == 1


def test_a_job_is_known_from_its_prolog_to_its_epilog(node, start):
    agent = start(node)
    now = int(agent.time())
    times = {"SLURM_JOB_START_TIME": now, "SLURM_JOB_END_TIME": now + 600}
    node.slurm.prolog(
        1,
        SLURM_JOB_ACCOUNT="physics",
        SLURM_JOB_PARTITION="batch",
        SLURM_JOB_CPUS_PER_NODE=4,
        **times,
    )
    page = agent.page()
    assert page.info(1).items() >= {"run": "1", "user": "alice", "account": "physics"}.items()
    assert [page.job(1, name) for name in ("running", "cpus", "time_limit_seconds")] == [1, 4, 600]
    assert page.job(1, "cpu_usage_seconds_total") is None
    job = node.slurm.cgroup(1, cpu=2)
    agent.wait(0.1)
    job.remove()
    assert agent.page().job(1, "running") == 1
    node.slurm.epilog(1, SLURM_JOB_EXIT_CODE2="0:9")
    page = agent.page()
    names = ("running", "exit_code", "cpu_usage_seconds_total")
    assert [page.job(1, name, run=1) for name in names] == [0, 137, 2]


def test_totals_carry_over_steps_further_apart_than_the_linger(node, start):
    agent = start(node)
    node.slurm.prolog(1)
    for step in range(3):
        job = node.slurm.cgroup(1, step, memory=(30 - step) * MIB)
        agent.wait(0.1)
        job.set(cpu=5, oom_kills=1)
        agent.page()
        job.remove()
        agent.skip(300)
    page = agent.page()
    names = ("running", "cpu_usage_seconds_total", "oom_kills_total", "memory_peak_bytes")
    assert [page.job(1, name) for name in names] == [1, 15, 3, 30 * MIB]


def test_without_the_hook_a_later_step_continues_a_lingering_job(node, start):
    agent = start(node)
    for step in range(2):
        job = node.slurm.cgroup(1, step, cpu=5)
        agent.wait(0.2)
        job.remove()
        agent.skip(10)
    assert agent.page().job(1, "cpu_usage_seconds_total") == 10


def test_a_requeue_is_a_new_run(node, start):
    agent = start(node)
    for restarts in range(2):
        node.slurm.prolog(1, SLURM_JOB_RESTART_COUNT=restarts)
        agent.wait(0.1)
        job = node.slurm.cgroup(1, cpu=10 - restarts)
        agent.wait(0.1)
        if not restarts:
            job.remove()
            node.slurm.epilog(1, SLURM_JOB_EXIT_CODE=256)
            agent.wait(0.1)
    page = agent.page()
    names = ("running", "cpu_usage_seconds_total", "exit_code")
    assert [page.job(1, name, run=1) for name in names] == [0, 10, 1]
    assert [page.job(1, name, run=2) for name in names] == [1, 9, None]


def test_a_requeue_that_the_agent_sees_all_at_once_is_two_runs(node, start):
    node.slurm.prolog(1)
    job = node.slurm.cgroup(1, cpu=10)
    agent = start(node)
    job.remove()
    node.slurm.epilog(1)
    node.slurm.prolog(1, SLURM_JOB_RESTART_COUNT=1)
    node.slurm.cgroup(1, cpu=1)
    page = agent.page()
    assert [page.job(1, "cpu_usage_seconds_total", run=run) for run in (1, 2)] == [10, 1]
    assert [page.job(1, "running", run=run) for run in (1, 2)] == [0, 1]


def test_without_a_run_a_requeue_replaces_the_run_that_lingers(node, start):
    job = node.slurm.cgroup(1, cpu=10)
    agent = start(node)
    job.remove()
    agent.wait(1)
    node.slurm.cgroup(1, cpu=1)
    page = agent.page()
    assert (page.job(1, "running"), page.job(1, "cpu_usage_seconds_total")) == (1, 1)


def test_a_later_cgroup_never_inherits_a_closed_hook_file(node, start):
    node.slurm.prolog(1, SLURM_JOB_ACCOUNT="first")
    job = node.slurm.cgroup(1, cpu=10)
    agent = start(node)
    job.remove()
    node.slurm.epilog(1, SLURM_JOB_EXIT_CODE2="3:0")
    agent.wait(0.1)
    node.slurm.cgroup(1, cpu=1)
    page = agent.page()
    (later,) = (s for s in page.find("hpc_job_info") if "run" not in s.labels)
    assert "account" not in later.labels
    assert len(page.find("hpc_job_exit_code")) == 1
    assert sorted(s.value for s in page.find("hpc_job_cpu_usage_seconds_total")) == [1, 10]


@pytest.mark.parametrize(("limit", "expiry"), [(600, 600), (None, 86400)])
def test_where_no_epilog_comes_a_hook_file_expires(v2, start, limit, expiry):
    agent = start(v2, linger=1e6)
    now = int(agent.time())
    times = {"SLURM_JOB_START_TIME": now, "SLURM_JOB_END_TIME": now + limit} if limit else {}
    for jobid in (1, 2):
        v2.slurm.prolog(jobid, SLURM_JOB_ACCOUNT="physics", **times)
    v2.slurm.cgroup(2)
    agent.skip(expiry - 30)
    assert agent.page().job(1, "running") == 1
    agent.skip(60)
    page = agent.page()
    assert (page.job(1, "running"), page.job(2, "running")) == (0, 1)
    assert page.info(2)["account"] == "physics"


def test_a_late_prolog_changes_no_series_labels(v2, start):
    agent = start(v2)
    v2.slurm.cgroup(1)
    agent.page()
    v2.slurm.prolog(1, SLURM_JOB_ACCOUNT="physics")
    page = agent.page()
    assert page.info(1)["account"] == "physics"
    assert not page.find("hpc_job_running", run=1)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_idle_allocation_is_a_job_and_its_stepd_tells_its_owner(tmp_path, version, start):
    node = FakeNode(tmp_path / ("longer than a socket's address" * 4), version)
    node.cgroup(f"{SCOPE}/job_1", pids=[])
    with node.slurm.stepd(1, "extern", 1001):
        page = start(node).page()
    assert (page.info(1)["user"], page.job(1, "running")) == ("bob", 1)


FORGED = {
    "SLURM_JOB_ID": 2,
    "SLURM_JOB_NAME": "mine",
    "SLURM_JOB_USER": "bob",
    "SLURM_JOB_UID": 1001,
    "SLURM_JOB_ACCOUNT": "theirs",
    "SLURM_RESTART_COUNT": 4,
    "SLURM_ARRAY_JOB_ID": 2,
    "SLURM_ARRAY_TASK_ID": 0,
    "SLURM_SECRET": "hunter2",
}


def test_an_environment_supplies_only_the_name_and_array_ids(node):
    node.slurm.task(node.slurm.cgroup(1), 50, **FORGED)
    node.slurm.task(node.slurm.cgroup(2), 51, **FORGED)
    page = node.page()
    assert page.jobids() == ["1", "2"]
    told = {"user": "alice", "uid": "1000", "name": "mine", "array_id": "2", "array_index": "0"}
    assert page.info(1) == {"jobid": "1", "scheduler": "slurm", "source": "cgroup", **told}
    trusting = node.page("--slurm.trust-environment")
    assert trusting.info(1).items() >= {**told, "account": "theirs", "run": "5"}.items()
    assert "hunter2" not in page.text + trusting.text


def test_the_hook_outranks_a_trusted_environment(v2):
    v2.slurm.task(v2.slurm.cgroup(1), 50, **FORGED)
    v2.slurm.prolog(1, SLURM_JOB_ACCOUNT="physics")
    info = v2.page("--slurm.trust-environment").info(1)
    assert (info["account"], info["run"]) == ("physics", "1")


def test_a_hook_directory_that_others_can_write_is_ignored(v2, start):
    v2.slurm.cgroup(1)
    v2.slurm.prolog(1, SLURM_JOB_ACCOUNT="physics")
    v2.slurm.prolog(2)
    (v2.rootfs / "run/jobmeter/slurm").chmod(0o1777)
    page = start(v2).page()
    assert page.jobids() == ["1"]
    assert "account" not in page.info(1)
    assert page.errors().keys() == {"slurm"}


def test_a_cgroup_made_inside_a_job_is_no_job(v2, start):
    job = v2.slurm.cgroup(1)
    agent = start(v2, steps=True)
    v2.cgroup(f"{job.path}/step_batch/user/slurmstepd.scope/job_2")
    agent.skip(61)
    assert agent.page().jobids() == ["1"]


@pytest.mark.skipif(os.geteuid(), reason="only root can give a directory away")
def test_a_tree_delegated_to_a_user_holds_no_job(v2, start):
    job = v2.cgroup("user.slice/user-1000.slice/user@1000.service/slurmstepd.scope/job_2")
    os.chown(job.directory().parent.parent, 1000, 1000)
    assert start(v2).page().jobids() == []


def test_steps_linger_like_jobs(node, start):
    job = node.slurm.cgroup(1)
    agent = start(node, steps=True)
    step = node.cgroup(f"{job.path}/step_0", cpu=2)
    assert agent.page().value("hpc_step_running", jobid=1, step=0) == 1
    step.remove()
    page = agent.page()
    assert page.value("hpc_step_running", jobid=1, step=0) == 0
    assert page.value("hpc_step_cpu_usage_seconds_total", jobid=1, step=0) == 2
    agent.skip(121)
    assert not agent.page().find("hpc_step_running", step=0)


@pytest.mark.parametrize(
    ("counts", "nodes", "cpus"),
    [("72(x2),36", "node[8-9],node1", 36), ("8,4(x2)", "node[0-2]", 4), ("8,4", "a,b", None)],
)
def test_a_node_takes_its_own_share_of_the_cpus(v2, start, counts, nodes, cpus):
    lines = f"SLURM_JOB_UID=1\nSLURM_JOB_CPUS_PER_NODE={counts}\nSLURM_JOB_NODELIST={nodes}\n"
    v2.write("run/jobmeter/slurm/1", f"{lines}SLURMD_NODENAME=node1\n")
    assert start(v2).page().job(1, "cpus") == cpus


def test_the_epilog_ends_a_job_whose_killed_step_left_its_socket(node, start):
    node.slurm.prolog(4)
    job = node.slurm.cgroup(4)
    os.utime(node.slurm.step_socket(4), (0, time.time() - 1))
    agent = start(node)
    job.remove()
    node.slurm.epilog(4, SLURM_JOB_EXIT_CODE2="0:9")
    page = agent.page()
    assert (page.job(4, "running"), page.job(4, "exit_code")) == (0, 137)


def test_the_scripts_owner_is_the_user_where_nothing_else_tells(v2, start):
    v2.slurm.cgroup(4)
    write(script := v2.slurm.spool / "job00004/slurm_script", "")
    if os.geteuid():
        pytest.skip("the script's directory must be root's")
    os.chown(script, 1001, 1001)
    assert start(v2).page().info(4)["user"] == "bob"


def test_an_old_allocation_is_searched_for_a_name_again_only_once_it_changes(
    v1, start, monkeypatch
):
    job = v1.slurm.cgroup(4, step="extern")
    agent = start(v1)
    with monkeypatch.context() as patched:
        patched.setattr(SlurmNodeSide, "inspect", lambda *_: 1 / 0)
        agent.skip(1000)
    assert agent.page().errors() == {}
    v1.slurm.task(job, 200, step="0", SLURM_JOB_NAME="late")
    agent.skip(31)
    assert agent.page().info(4)["name"] == "late"


def test_a_new_allocation_is_searched_for_a_name_again_as_soon_as_it_has_a_task(
    v1, start, monkeypatch
):
    agent = start(v1)
    v1.slurm.prolog(4)
    job = v1.slurm.cgroup(4, pids=[])
    agent.wait(0)
    with monkeypatch.context() as patched:
        patched.setattr(SlurmNodeSide, "inspect", lambda *_: 1 / 0)
        agent.wait(1)
    v1.slurm.task(job, 200, SLURM_JOB_NAME="late")
    agent.wait(1)
    assert [view.facts.name for view in agent.views()] == ["late"]
    assert agent.page().errors() == {}


def test_what_is_kept_of_a_job_does_not_grow_with_its_steps(v2, start):
    v2.slurm.prolog(1)
    cgroup = v2.slurm.cgroup(1)
    agent = start(v2)
    sizes = []
    for step in range(100, 400):
        socket, directory = v2.slurm.step_socket(1, step), cgroup.directory() / f"step_{step}"
        directory.mkdir()
        agent.wait(0)
        socket.unlink()
        directory.rmdir()
        sizes.append(len(repr(agent.views()[0].facts)))
    assert len(set(sizes)) == 1
    assert allocation_of(agent.views()[0].facts).steps == Steps(100, 399, has_named=True)
