"""Real jobs of a Slurm that has none of its cgroup plugins."""

import re

import pytest

from tests.lab.machine import Machine
from tests.support import workload
from tests.support.pages import Page
from tests.support.waiting import wait_for

MACHINES = [Machine("bookworm", "v1"), Machine("trixie", "v2")]

MIB = 1 << 20
REPORTS = "/tmp/reports"
WORK = f"/usr/local/bin/workload {REPORTS}"


@pytest.fixture(scope="module", autouse=True)
def no_cgroups(guest):
    guest.configure_slurm(
        ProctrackType="proctrack/linuxproc",
        TaskPlugin="task/none",
        JobAcctGatherType="jobacct_gather/linux",
        PrologFlags=None,
    )


@pytest.fixture(autouse=True)
def agent(guest):
    workload.install(guest, REPORTS)
    with guest.agent("--job.linger=10m"):
        yield
        assert Page(guest.get()).errors() == {}
    guest.run(f"rm -f {REPORTS}/hold")
    guest.cancel_jobs()


def counted(guest, report):
    guest.wait_until(f"[[ -e {REPORTS}/{report} ]]", timeout=900)
    return float(guest.run(f"cat {REPORTS}/{report}"))


def test_jobs_show_with_user_cpu_and_memory_with_no_hook(guest):
    forks = guest.sbatch(f"{WORK} forks children 250 4 0.005", user="alice")
    shared = guest.sbatch(f"{WORK} shared share 8 200", "--mem=2000", user="bob")
    spent, _ = counted(guest, "forks"), counted(guest, "shared")
    page = Page(guest.get())
    assert guest.attempt("find /sys/fs/cgroup -name 'job_*'").stdout == ""
    for jobid, user, processes in ((forks, "alice", 2), (shared, "bob", 9)):
        told = [page.info(jobid)[label] for label in ("scheduler", "source", "user")]
        assert told == ["slurm", "processes", user]
        assert page.job(jobid, "processes") == processes
    assert page.job(forks, "cpu_usage_seconds_total") == pytest.approx(spent, rel=0.05)
    assert page.job(shared, "memory_usage_bytes") == pytest.approx(200 * MIB, rel=0.1)
    assert "process mode: 11 processes of 2 jobs" in guest.run("jobmeter doctor")


def test_a_daemon_stays_in_its_job(guest):
    jobid = guest.sbatch(f"exec {WORK} daemon daemon 8")
    spent = counted(guest, "daemon")
    page = Page(guest.get())
    assert page.job(jobid, "processes") == 2
    served = page.job(jobid, "cpu_usage_seconds_total")
    print(f"{spent=} {served=}")
    assert served == pytest.approx(spent, rel=0.05)


def test_steps_add_up_and_linger_with_the_hooks_facts(guest):
    guest.wire_hook()
    guest.run(f"rm {REPORTS}/hold")
    # `times` is the batch script's own count, in which the two srun are.
    script = f"for n in 1 2; do srun -n1 {WORK} step$n burn 10; done; times >{REPORTS}/times"
    jobid = guest.sbatch(f"{script}; exit 3", "--cpus-per-task=2", "--partition=gpu")
    guest.wait_for_job(jobid, "FAILED")
    own = re.findall(r"0m([0-9.]+)s", guest.run(f"cat {REPORTS}/times"))
    spent = counted(guest, "step1") + counted(guest, "step2") + sum(map(float, own))
    wait_for(lambda: Page(guest.get()).job(jobid, "running") == 0, "the job's end")
    page = Page(guest.get())
    assert [page.info(jobid)[label] for label in ("source", "queue")] == ["processes", "gpu"]
    assert [page.job(jobid, series) for series in ("cpus", "exit_code")] == [2, 3]
    served = page.job(jobid, "cpu_usage_seconds_total")
    print(f"{spent=} {served=}")
    assert served == pytest.approx(spent, rel=0.05)
