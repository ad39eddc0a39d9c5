"""The views on a real Slurm node."""

import json
import re
import shlex

import pytest

from tests.lab.machine import Machine
from tests.support.pages import jobmeter

MACHINES = [Machine("bookworm", "v1"), Machine("trixie", "v2")]
MIB = 2**20
SPIKE = """exec python3 -c '
import time
calm = b"x" * (40 << 20)
time.sleep(15)
spike = b"x" * (600 << 20)'"""


@pytest.fixture(scope="module")
def agent(guest, prometheus):
    with guest.agent("--job.linger=10m", capabilities="CAP_DAC_READ_SEARCH CAP_SYS_PTRACE"):
        prometheus.wait("up == 1")
        yield f"--agent={guest.address()}"


def test_a_report_names_the_kill_and_the_spike(guest, prometheus, agent):
    jobid = guest.sbatch(SPIKE, "--mem=200", "--job-name=spiky")
    guest.wait_for_job(jobid, "OUT_OF_MEMORY")
    prometheus.wait(f'hpc_job_running{{jobid="{jobid}"}} == 0')
    ended = int(guest.run(f"SLURM_TIME_FORMAT=%s squeue -h -t all -j {jobid} -o %e"))
    for source in (f"--prometheus={prometheus.address}", agent):
        text = jobmeter("report", jobid, source).stdout
        print(text)
        assert f"Job {jobid} (spiky): out of memory" in text
        assert re.search(r"Killed by a memory spike to (200|199)\.\d MiB", text)
        assert "the need is unknown" in text
        (run,) = json.loads(jobmeter("report", jobid, source, "--json").stdout)["runs"]
        kill = run["nodes"][0]["first_kill"]
        assert 40 * MIB < kill["memory_before_bytes"] < 160 * MIB
        assert kill["latest_time_seconds"] == pytest.approx(ended, abs=10)

    advice = "\n".join(re.findall("#SBATCH .*", text))
    again = guest.sbatch(f"{advice}\ntrue")
    assert guest.run(f"squeue -h -t all -j {again} -o %m") == "512M"


def test_a_report_names_the_time_limit(guest, prometheus, agent):
    if guest.machine.suite == "bookworm":
        pytest.skip("Slurm 22.05 tells a node no time limit")
    guest.wire_hook()
    jobid = guest.sbatch("sleep 1h", "--time=1")
    guest.wait_for_job(jobid, "TIMEOUT")
    prometheus.wait(f'hpc_job_exit_code{{jobid="{jobid}"}}')
    text = jobmeter("report", jobid, f"--prometheus={prometheus.address}").stdout
    print(text)
    assert ": out of time" in text
    assert "Stopped at its time limit" in text


def test_an_array_task_is_found_as_slurm_shows_it(guest, agent):
    array = guest.sbatch("sleep 600", "--array=1-2", "--mem=50")
    guest.wait_for_job(f"{array}_1", "RUNNING")
    raw = guest.run(f"squeue -h -j {array}_1 -o %A")
    report = f"jobmeter report {array}_1 --agent=localhost:9307 --json"
    guest.wait_until(report, user="bob")
    assert json.loads(guest.run(report, user="bob"))["jobid"] == raw != array
    guest.run(f"scancel {array}")


@pytest.mark.parametrize("source", ["--agent=localhost:9307", "--no-agent"])
def test_an_ordinary_user_sees_anothers_job_in_top(guest, agent, source):
    jobid = guest.sbatch("sleep 600", "--mem=100", "--job-name=\x1b[2Jx")
    guest.wait_for_job(jobid, "RUNNING")
    row = rf"^ {jobid} +alice .*/100M"
    guest.wait_until(f"jobmeter top {source} | grep -E {shlex.quote(row)}", user="bob")
    text = guest.run(f"jobmeter top {source}", user="bob")
    print(text)
    assert "\x1b" not in text
    guest.run(f"scancel {jobid}")
