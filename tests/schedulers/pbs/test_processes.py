"""OpenPBS on cgroup v2, where it makes no cgroups, against its own report and the files in proc."""

import json
import re
import shutil

import pytest

from jobmeter.schedulers.pbs import tasks
from tests.support import recordings
from tests.support.pages import jobmeter, read_once
from tests.support.process_figures import ONLY_FROM_CGROUPS, figures_of

NAME = "pbs-23.06.06-v2"
JOBS = {job["job_id"].partition(".")[0]: job for job in recordings.truth(NAME)["jobs"]}
TRAIN = "123456789029"


@pytest.fixture
def rootfs(tmp_path):
    return recordings.unpack(NAME, tmp_path)


def test_jobs_and_facts_are_the_servers(rootfs):
    page = read_once(rootfs)
    assert page.jobids() == sorted(JOBS)
    assert (page.lint(), page.errors()) == ("", {})
    for jobid, job in JOBS.items():
        told = ("user", "uid", "account", "project", "queue", "name", "array_index")
        info = {key: job[key] for key in told} | {
            "jobid": jobid,
            "scheduler": "pbs",
            "source": "processes",
            "run": job["run_count"],
            "array_id": job["array_id"] and job["array_id"].partition(".")[0],
        }
        assert page.info(jobid) == {k: str(v) for k, v in info.items() if v is not None}
        (share,) = job["allocated_on_node"]
        hours, minutes, seconds = map(int, job["requested"]["walltime"].split(":"))
        assert page.job(jobid, "cpus") == int(share["ncpus"])
        assert page.job(jobid, "memory_requested_bytes") == int(share["mem"][:-2]) * 1024
        assert page.job(jobid, "time_limit_seconds") == hours * 3600 + minutes * 60 + seconds


def test_figures_follow_from_the_jobs_processes(rootfs):
    page = read_once(rootfs)
    for jobid, job in JOBS.items():
        figures = figures_of(rootfs / "proc", job["pids"])
        assert {name: page.job(jobid, name) for name in figures} == pytest.approx(figures)
    assert [name for name in ONLY_FROM_CGROUPS if page.find(f"hpc_job_{name}")] == []


def test_a_node_with_no_job_file_session_goes_by_the_task_files(rootfs):
    """As on a job's other nodes, and on release 20."""
    for file in rootfs.glob("var/spool/pbs/mom_priv/jobs/*.JB"):
        file.write_bytes(file.read_bytes().replace(b"session_id", b"session_no"))
    assert [read_once(rootfs).job(TRAIN, "processes")] == [len(JOBS[TRAIN]["pids"])]

    for directory in rootfs.glob("var/spool/pbs/mom_priv/jobs/*.TK"):
        shutil.rmtree(directory)
    page = read_once(rootfs)
    assert page.info(TRAIN)["source"] == "processes"
    assert page.job(TRAIN, "cpu_usage_seconds_total") is None
    assert (
        "no process that belongs to 3 jobs" in jobmeter("doctor", f"--path.rootfs={rootfs}").stdout
    )


@pytest.mark.parametrize("name", recordings.PBS)
def test_task_files_of_every_release_name_a_process_of_their_job(name, tmp_path):
    rootfs = recordings.unpack(name, tmp_path)
    for job in recordings.truth(name)["jobs"]:
        files = (rootfs / job["job_file"]).with_suffix(".TK").glob("*")
        sessions = {tasks.session_of(file.read_bytes()) for file in files} - {None}
        assert sessions <= set(job["pids"])
        assert bool(sessions) == bool(job["pids"])


def test_a_garbled_process_costs_only_its_own_figures(rootfs):
    *others, last = JOBS[TRAIN]["pids"]
    (rootfs / f"proc/{last}/stat").write_text("967 (sleep")
    page = read_once(rootfs)
    figures = figures_of(rootfs / "proc", others)
    assert {name: page.job(TRAIN, name) for name in figures} == pytest.approx(figures)
    assert page.errors().keys() == {"processes"}


def test_jobs_and_doctor_cover_them(rootfs):
    listed = json.loads(jobmeter("jobs", "--json", f"--path.rootfs={rootfs}").stdout)
    assert {job["jobid"]: job["source"] for job in listed} == dict.fromkeys(JOBS, "processes")
    doctor = jobmeter("doctor", f"--path.rootfs={rootfs}")
    assert doctor.returncode == 0
    assert re.search(r"^ok +process mode: 9 processes of 3 jobs", doctor.stdout, re.MULTILINE)
