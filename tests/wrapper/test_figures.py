"""What `jobmeter run` reports, of real commands."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from tests.support.exporters import JOBMETER
from tests.support.pages import jobmeter
from tests.support.waiting import wait_for

MIB = 1 << 20
HOLD = f"""{sys.executable} -c '
import time
open("/proc/self/comm", "w").write("<hog>")
held = b"x" * (180 << 20)
time.sleep(1)'"""
SLURM = {"SLURM_JOB_ID": "5", "SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_CPU": "1000"}


def report(script, under=(), **variables):
    done = jobmeter("run", "--json", "bash", "-c", script, under=under, env=os.environ | variables)
    assert done.stderr.startswith("{"), done.stderr
    return json.loads(done.stderr), done.stdout


def test_cpu_time_is_what_the_kernel_tells_a_parent():
    script = "for _ in {1..100}; do head -c 3M /dev/zero | sha1sum >/dev/null; done; times"
    told, times = report(script)
    seconds = sum(float(each.removeprefix("0m").removesuffix("s")) for each in times.split())
    assert told["runs"][0]["cpu_seconds"] == pytest.approx(seconds, rel=0.02)


def test_bytes_are_those_that_a_thousand_short_commands_moved():
    told, _ = report("for _ in {1..1000}; do dd if=/dev/zero of=/dev/null bs=1M count=1 2>&1; done")
    (run,) = told["runs"]
    assert run["syscall_read_bytes"] == pytest.approx(1000 * MIB, rel=0.02)
    assert run["syscall_written_bytes"] == pytest.approx(1000 * MIB, rel=0.002)
    assert run["findings"] == []


def test_a_program_that_held_the_memory_for_one_second_is_named():
    told, _ = report(f"sleep 1; {HOLD}; sleep 0.5")
    (run,) = told["runs"]
    largest = max(run["programs"], key=lambda program: program["memory_peak_bytes"])
    assert largest["name"] == "<hog>"
    assert 170 * MIB < largest["memory_peak_bytes"] <= run["memory_needed_bytes"] < 210 * MIB
    assert "cat" not in [program["name"] for program in run["programs"]]


def test_an_orphan_counts_and_a_neighbour_does_not():
    spin = "timeout 1 sha1sum /dev/zero"
    with subprocess.Popen(["timeout", "3", "md5sum", "/dev/zero"]):
        told, _ = report(f"(setsid {spin} &); sleep 2")
    names = [program["name"] for program in told["runs"][0]["programs"]]
    assert (names[0], "md5sum" in names) == ("sha1sum", False)


def test_a_flood_of_tiny_writes_is_found():
    told, _ = report("dd if=/dev/zero of=/dev/null ibs=1M obs=4 count=2 status=none")
    (finding,) = told["runs"][0]["findings"]
    assert finding["code"] == "tiny_io"
    assert re.search(r"524,\d{3} writes of 4 B", finding["evidence"])


def test_outside_a_job_the_allocation_is_the_cpus_that_it_may_use():
    cpu = min(os.sched_getaffinity(0))
    script = "for _ in 1 2 3; do timeout 3 sha1sum /dev/zero & done; wait"
    told, _ = report(script, under=["taskset", "-c", str(cpu)])
    (run,) = told["runs"]
    assert (run["cpus"], run["state"], told["command"]) == (1, "completed", "bash")
    assert [found["headline"] for found in run["findings"]] == ["3 busy threads share one core"]
    assert told["next_request"]["directives"] == []


@pytest.mark.parametrize(
    ("variables", "jobid", "cpus", "line"),
    [
        (SLURM, "5", 8, "#SBATCH --time=00:05:00"),
        ({"PBS_JOBID": "7[2].head", "NCPUS": "3"}, "7[2]", 3, "#PBS -l walltime=00:05:00"),
        ({"PBS_JOBID": "8.head", "PBS_NUM_PPN": "4"}, "8", 4, "#PBS -l walltime=00:05:00"),
        ({"JOB_ID": "9", "NSLOTS": "5", "SGE_TASK_ID": "undefined"}, "9", 5, "#$ -l h_rt=00:05:00"),
    ],
)
def test_inside_a_job_it_advises_in_the_schedulers_syntax(variables, jobid, cpus, line):
    told, _ = report(HOLD, **variables)
    assert (told["jobid"], told["runs"][0]["cpus"]) == (jobid, cpus)
    assert line in told["next_request"]["directives"]
    assert "runs nothing but this command" in told["next_request"]["condition"]
    assert any("measured only this command" in note for note in told["notes"])


def test_the_advised_memory_has_room_for_the_wrapper():
    told, _ = report(HOLD, **SLURM)
    (run,) = told["runs"]
    assert run["memory_allocated_bytes"] == 8000 * MIB
    least = 1.2 * (run["memory_needed_bytes"] + 15 * MIB)
    assert least <= told["next_request"]["memory_bytes_per_node"] <= 384 * MIB


@pytest.mark.parametrize(
    "more",
    [
        {"SLURM_JOB_NUM_NODES": "2"},
        {"SLURM_STEP_NUM_TASKS": "4"},
        {"SLURM_JOB_START_TIME": "1000"},
    ],
)
def test_nothing_is_lowered_for_a_part_of_a_job(more):
    told, _ = report(HOLD, **SLURM, **more)
    assert told["next_request"]["directives"] == []


def test_the_shell_of_salloc_is_on_no_node_of_the_job():
    told, _ = report("true", SLURM_JOB_ID="5", SLURM_JOB_NODELIST="node1")
    assert "jobid" not in told


def test_a_file_has_a_report_though_everything_is_killed(tmp_path):
    file = tmp_path / "report.html"
    command = [*JOBMETER, "run", "--html", f"--output={file}", "bash", "-c", f"{HOLD}; sleep 1d"]
    with subprocess.Popen(command, start_new_session=True) as run:
        wait_for(lambda: file.exists() and "&lt;hog&gt;" in file.read_text())
        os.killpg(run.pid, signal.SIGKILL)
    page = file.read_text()
    assert "Command bash" in page
    assert "<hog>" not in page


def test_at_the_time_limit_the_report_does_not_wait_for_a_command_that_lingers():
    now = int(time.time())
    limit = {"SLURM_JOB_START_TIME": str(now - 60), "SLURM_JOB_END_TIME": str(now)}
    command = [*JOBMETER, "run", "sh", "-c", "trap '' TERM; echo; exec sleep 1d"]
    options = {"env": os.environ | SLURM | limit, "start_new_session": True, "text": True}
    with subprocess.Popen(command, stdout=-1, stderr=-1, **options) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGTERM)
        first = run.stderr.readline()
        os.killpg(run.pid, signal.SIGKILL)
    assert first == "Command sh in job 5: out of time\n"


def test_a_report_comes_before_the_limit_since_the_kill_may_leave_no_time():
    now = int(time.time())
    limit = {"SLURM_JOB_START_TIME": str(now - 60), "SLURM_JOB_END_TIME": str(now + 12)}
    options = {"env": os.environ | SLURM | limit, "start_new_session": True, "text": True}
    with subprocess.Popen([*JOBMETER, "run", "sleep", "90"], stderr=-1, **options) as run:
        first = run.stderr.readline()
        os.killpg(run.pid, signal.SIGKILL)
    assert first == "Command sleep in job 5: running\n"
