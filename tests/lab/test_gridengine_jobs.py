"""Real Grid Engine jobs, from before their start until `qacct` has them."""

import json
import os
import time
from types import SimpleNamespace

import pytest

from tests.lab import gridengine_jobs as site
from tests.lab.machine import Machine
from tests.lab.record_gridengine import record
from tests.support.gridengine_truth import by_name, check_facts, check_use
from tests.support.pages import Page
from tests.support.prometheus_server import run_prometheus, scrape_job
from tests.support.waiting import wait_for

MACHINES = [Machine("trixie", scheduler="gridengine")]

LEAST_SECONDS = 30


@pytest.fixture(scope="module")
def prometheus(guest):
    """Less often than elsewhere: each scrape takes seconds from the jobs."""
    with run_prometheus(scrape_job("jobmeter", guest.address()), interval="20s") as server:
        yield server


@pytest.fixture(scope="module")
def seen(guest, prometheus):
    """The agent has no flag but for how long it keeps finished jobs."""
    site.prepare(guest)
    with guest.agent("--job.linger=1h"):
        site.start_jobs(guest)
        all_started = time.monotonic()
        seen = SimpleNamespace(jobs=site.truth(guest), during=Page(guest.get()))
        if os.environ.get("JOBMETER_RECORD"):
            record(guest, seen.jobs)
        seen.second_host = Page(guest.run("jobmeter metrics --hostname=node2"))
        seen.listed = json.loads(guest.run("jobmeter jobs --json"))
        seen.doctor = guest.attempt("jobmeter doctor")
        time.sleep(max(0, all_started + LEAST_SECONDS - time.monotonic()))
        site.release_jobs(guest)
        wait_for(
            lambda: not any(s.value for s in Page(guest.get()).find("hpc_job_running")), "ends"
        )
        seen.after, seen.log = Page(guest.get()), guest.agent_log()
    return seen


def test_the_facts_are_qstats(seen):
    assert len(seen.jobs) == 8
    check_facts(seen.during, seen.jobs, "node1")
    assert seen.during.lint() == ""


def test_nothing_failed_but_for_the_guests_slowness(seen):
    """With a dozen busy processes on one emulated CPU, a read can take more than its second."""
    complaints = [line for line in seen.log.splitlines() if "level=info" not in line]
    late = ("no answer within", "has not returned")
    assert [line for line in complaints if not any(words in line for words in late)] == []
    assert "internal" not in seen.after.errors()


def test_processes_cpu_time_and_memory_while_the_jobs_run(seen):
    check_use(seen.during, seen.jobs, "node1")


def test_a_parallel_jobs_second_host_reports_its_share(seen):
    check_facts(seen.second_host, seen.jobs, "node2")
    check_use(seen.second_host, seen.jobs, "node2")


def test_final_cpu_time_and_exit_code_are_qaccts(guest, seen):
    counts = site.counted(guest, seen.jobs)
    for jobid, job in seen.jobs.items():
        run = 2 if job["state"] == "Rr" else 1
        qrsh_tasks = 1 if job["name"] == "tight" else 0
        records = site.accounted(guest, job, count=run + qrsh_tasks)[run - 1 :]
        accounted = sum(float(r["cpu"].rstrip("s")) for r in records)
        served = seen.after.job(jobid, "cpu_usage_seconds_total", run=run)
        before_the_end = seen.during.job(jobid, "cpu_usage_seconds_total", run=run)
        counted = counts[jobid]["node1"]
        print(f"{job['name']}: {counted=} {before_the_end=} {served=} {accounted=}")
        assert served == pytest.approx(max(accounted, counted), rel=0.05), job["name"]
        assert seen.after.job(jobid, "exit_code", run=run) == int(records[-1]["exit_status"])


def test_a_restarted_jobs_first_run_lingers_beside_it(seen):
    jobid = by_name(seen.jobs, "again")
    assert [seen.during.job(jobid, "running", run=run) for run in (1, 2)] == [0, 1]
    assert seen.during.job(jobid, "exit_code", run=1) == 99


def test_no_counter_ever_fell(seen, prometheus):
    resets = prometheus.query('resets(hpc_job_cpu_usage_seconds_total{run="1"}[2h])')
    assert len(resets) >= len(seen.jobs) - 1
    assert not any(count for _, count in resets)


def test_jobs_and_doctor_cover_them(seen):
    assert {job["jobid"]: job["name"] for job in seen.listed} == {
        jobid: job["name"] for jobid, job in seen.jobs.items()
    }
    assert seen.doctor.returncode == 0, seen.doctor.stdout
    assert "Grid Engine: 8 jobs in /var/spool/gridengine/execd/node1" in seen.doctor.stdout
