"""Real Slurm jobs, as a real Prometheus comes to know them."""

import json
import time

import pytest

from tests.lab.guest import PAUSE
from tests.lab.machine import Machine
from tests.support.prometheus_server import run_prometheus, scrape_job
from tests.support.waiting import wait_for

MACHINES = [Machine(suite, cgroups) for suite in ("bookworm", "trixie") for cgroups in ("v1", "v2")]

MIB = 1 << 20
# Emulation makes a tick so dear that the usual budget would stretch the interval.
EMULATED = "--sampler.budget=100%"
BURN = "python3 -c 'import time\nwhile time.process_time() < 3: pass'"
EXHAUST_MEMORY = "tail /dev/zero"


@pytest.fixture(scope="module", autouse=True)
def hook(guest):
    guest.wire_hook()


@pytest.fixture(autouse=True)
def no_jobs_left(guest):
    yield
    guest.cancel_jobs()


@pytest.fixture
def agent(guest):
    with guest.agent(EMULATED, "--job.linger=10m"):
        yield


@pytest.fixture
def seldom(guest, agent):
    """A Prometheus that leaves room for a whole job between two scrapes."""
    job = scrape_job("jobmeter", guest.address(), scrape_timeout="30s")
    with run_prometheus(job, interval="45s") as server:
        yield server


def of(jobid, series, **labels):
    selector = ",".join(f'{name}="{value}"' for name, value in {"jobid": jobid, **labels}.items())
    return f"hpc_job_{series}{{{selector}}}"


def next_scrape(prometheus):
    prometheus.wait(f"timestamp(up) > {time.time()} and up == 1")


def job_cgroups(guest, jobid):
    found = guest.attempt(f"find /sys/fs/cgroup -type d -name job_{jobid} -prune")
    return found.stdout.split()


def wait_until_gone(guest, jobid):
    wait_for(lambda: not job_cgroups(guest, jobid), f"job {jobid}'s cgroup to go", pause=PAUSE)


def kernel_cpu_seconds(guest, jobid):
    paths = job_cgroups(guest, jobid)
    if guest.machine.cgroups == "v2":
        return int(guest.run(f"sed -n 's/^usage_usec //p' {paths[0]}/cpu.stat")) / 1e6
    (path,) = (path for path in paths if "cpuacct" in path)
    return int(guest.run(f"cat {path}/cpuacct.usage")) / 1e9


def test_a_busy_jobs_cpu_time_is_its_cgroups(guest, agent, prometheus):
    jobid = guest.sbatch("until [[ -e rest ]]; do :; done; touch resting; sleep 1h")
    usage = of(jobid, "cpu_usage_seconds_total")
    prometheus.wait(f"{usage} > 3")
    before = kernel_cpu_seconds(guest, jobid)
    next_scrape(prometheus)
    assert before < prometheus.value(usage) < kernel_cpu_seconds(guest, jobid)

    guest.run("touch rest")
    guest.wait_until("rm resting && rm rest")
    next_scrape(prometheus)
    assert prometheus.value(usage) == pytest.approx(kernel_cpu_seconds(guest, jobid), rel=0.02)


def test_a_spike_of_one_second_between_scrapes(guest, seldom):
    spike = "import time; open('go').read(); held = b'x' * (200 << 20); time.sleep(1); del held"
    guest.run("rm -f go; mkfifo -m 666 go", user="alice")
    jobid = guest.sbatch(f'python3 -c "{spike}"; sleep 1h', "--mem=400")
    seldom.wait(of(jobid, "memory_usage_bytes"))
    guest.run(": >go", user="alice")
    assert seldom.value(f"{of(jobid, 'memory_window_max_bytes')} > {100 * MIB}") > 200 * MIB
    assert 200 * MIB < seldom.value(of(jobid, "memory_resident_peak_bytes")) < 240 * MIB
    assert seldom.value(f"max_over_time({of(jobid, 'memory_usage_bytes')}[1h])") < 100 * MIB


def test_a_job_shorter_than_a_scrape(guest, seldom):
    next_scrape(seldom)
    jobid = guest.sbatch("sleep 0.5", "--mem=100", user="bob")
    assert seldom.value(f"max_over_time({of(jobid, 'running')}[1h])") == 0
    assert seldom.value(of(jobid, "info", user="bob", queue="batch", run=1)) == 1
    assert seldom.value(of(jobid, "cpu_usage_seconds_total")) > 0
    assert seldom.value(of(jobid, "memory_peak_bytes")) > 0
    assert seldom.value(of(jobid, "memory_limit_bytes")) == 100 * MIB
    lived = f"{of(jobid, 'end_time_seconds')} - {of(jobid, 'start_time_seconds')}"
    assert 0.5 <= seldom.value(lived) < 45


def test_an_oom_kill_outlives_the_cgroup(guest, agent, prometheus):
    jobid = guest.sbatch(f"exec {EXHAUST_MEMORY}", "--mem=100")
    guest.wait_for_job(jobid, "OUT_OF_MEMORY")
    wait_until_gone(guest, jobid)
    next_scrape(prometheus)
    assert prometheus.value(of(jobid, "running")) == 0
    assert prometheus.value(of(jobid, "oom_kills_total")) == 1
    assert prometheus.value(of(jobid, "memory_peak_bytes")) > 90 * MIB


def test_an_oom_kill_of_a_step_counts_for_the_job_that_goes_on(guest, agent, prometheus):
    script = f"srun --mem=60 {EXHAUST_MEMORY}; touch survived; sleep 1h"
    jobid = guest.sbatch(script, "--mem=400")
    guest.wait_until("rm survived")
    assert "oom" in guest.run(f"cat slurm-{jobid}.out").lower()
    next_scrape(prometheus)
    assert prometheus.value(of(jobid, "running")) == 1
    assert prometheus.value(of(jobid, "oom_kills_total")) == 1
    (job,) = json.loads(guest.get(f"/api/v1/jobs?jobid={jobid}"))
    steps = {step["step"]: step for step in job["steps"]}
    keys = "running", "memory_limit_bytes", "oom_kills_total"
    assert [steps["0"][key] for key in keys] == [0, 60 * MIB, 1]
    assert [steps["batch"][key] for key in keys] == [1, 400 * MIB, 0]
    # v1 gives no sign before it removes a step's files, and a peak that may have risen is left out.
    if guest.machine.cgroups == "v2" or "memory_peak_bytes" in steps["0"]:
        assert steps["0"]["memory_peak_bytes"] == pytest.approx(60 * MIB, rel=0.05)


def test_a_requeued_job_has_two_runs(guest, agent, prometheus):
    jobid = guest.sbatch(f"[[ $SLURM_RESTART_COUNT ]] || {BURN}; sleep 1h", "--requeue")
    prometheus.wait(f"{of(jobid, 'cpu_usage_seconds_total', run=1)} > 3")
    guest.run(f"scontrol requeue {jobid}")
    # Slurm holds a requeued job back until its old credential has expired.
    prometheus.wait(f"{of(jobid, 'running', run=2)} == 1", timeout=400)
    prometheus.wait(of(jobid, "cpu_usage_seconds_total", run=2))
    runs = {labels["run"]: value for labels, value in prometheus.query(of(jobid, "running"))}
    assert runs == {"1": 0, "2": 1}
    first, second = (
        prometheus.value(of(jobid, "cpu_usage_seconds_total", run=run)) for run in (1, 2)
    )
    assert second <= kernel_cpu_seconds(guest, jobid) and first > 3


def test_a_job_that_forges_its_environment_keeps_its_identity(guest, prometheus):
    victim = guest.sbatch("sleep 1h", user="bob")
    forged = f"SLURM_JOB_ID={victim} SLURM_JOB_USER=bob SLURM_JOB_UID=$(id -u bob)"
    forged += " SLURM_JOB_ACCOUNT=physics SLURM_JOB_PARTITION=gpu SLURM_RESTART_COUNT=7"
    jobid = guest.sbatch(f"touch forged; exec env {forged} sleep 1h", "--job-name=forger")
    guest.wait_until("rm forged")
    with guest.agent(capabilities="CAP_DAC_READ_SEARCH CAP_SYS_PTRACE"):
        # The name shows that the agent did read that environment.
        ((info, _),) = prometheus.wait(of(jobid, "info", name="forger"))
        assert prometheus.value(of(victim, "info", user="bob")) == 1
    assert info["uid"] == guest.run("id -u alice")
    assert (info["user"], info["queue"], info["run"]) == ("alice", "batch", "1")
    assert "account" not in info


def test_a_restart_loses_no_running_job(guest, prometheus):
    jobid = guest.sbatch(f"{BURN}; touch burnt; sleep 1h")
    seen, starts = [], []
    for _ in range(2):
        with guest.agent(EMULATED):
            guest.wait_until("[[ -e burnt ]]")
            next_scrape(prometheus)
            series = ("info", "running", "cpu_usage_seconds_total")
            seen.append([prometheus.wait(of(jobid, name))[0] for name in series])
            starts += [start for _, start in prometheus.query(of(jobid, "start_time_seconds"))]
    guest.run("rm burnt")
    (info, running, cpu), later = seen
    assert later[:2] == [info, running] and running[1] == 1
    assert later[2][0] == cpu[0] and later[2][1] >= cpu[1] > 3
    if guest.machine.suite == "bookworm":
        assert not starts  # Slurm 22.05 tells none, and neither agent saw the job appear
    else:
        assert starts[1] == pytest.approx(starts[0], abs=2)


def test_steps_further_apart_than_the_linger_make_one_total(guest, prometheus):
    guest.configure_slurm(PrologFlags=None)
    try:
        with guest.agent(EMULATED, "--job.linger=3s"):
            guest.run("salloc --no-shell --mem=100", user="alice")
            jobid = guest.run("squeue -h -o %i")
            guest.write("/tmp/step", f"#!/bin/sh\n{BURN}; touch start; exec sleep 1h\n", "755")
            spent = []
            for step in range(2):
                guest.run(f"srun --jobid={jobid} ./step &>/dev/null </dev/null &", user="alice")
                guest.wait_until("rm start")
                spent.append(kernel_cpu_seconds(guest, jobid))
                next_scrape(prometheus)
                guest.run(f"scancel {jobid}.{step}")
                wait_until_gone(guest, jobid)
                time.sleep(10)
            next_scrape(prometheus)
            usage = of(jobid, "cpu_usage_seconds_total")
            assert sum(spent) <= prometheus.value(usage) < sum(spent) + min(spent)
            assert prometheus.value(f"resets({usage}[1h])") == 0
            assert prometheus.value(f"min_over_time({of(jobid, 'running')}[1h])") == 1
            assert guest.agent_log().count("job ended") == 0
    finally:
        guest.cancel_jobs()
        guest.configure_slurm(PrologFlags="Contain")
