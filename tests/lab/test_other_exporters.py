"""benchmarks/compare.py on both cgroup versions, with memory charged and with Slurm's own jobs.

$JOBMETER_PEERS is a directory with the programs pbs_exporter, cgroup_exporter and jobstats, which
is Jobstats' fork of cgroup_exporter. With `-s` the comparisons are printed.
"""

import os
import subprocess
from pathlib import Path

import pytest

from tests.lab.machine import ROOT, Machine

MACHINES = [Machine("bookworm", "v1"), Machine("trixie", "v2")]
PEERS = os.environ.get("JOBMETER_PEERS")
HOLDS_MEMORY = """
head -c 5M /dev/zero >/dev/shm/$SLURM_JOB_ID
srun --overlap python3 -c "import time; heap = b'x' * 2**24; print(flush=True); time.sleep(9999)"
"""

pytestmark = pytest.mark.skipif(not PEERS, reason="JOBMETER_PEERS is not set")


@pytest.fixture(scope="module")
def compare(guest):
    # The fake node takes its GPUs' UUIDs from that recording.
    scripts = ["benchmarks", "tests/support", "tests/data/nodes/pbs-20.0.1-v1/truth.json"]
    subprocess.run(["tar", "-cf", guest.shared / "compare.tar", "-C", ROOT, *scripts], check=True)
    guest.run("mkdir -p /opt/compare; tar -xf /host/compare.tar -C /opt/compare")

    def run(peer, flag):
        guest.run(f"install {guest.share(Path(PEERS, peer))} /opt/compare")
        script = f"cd /opt/compare; python3 -m benchmarks.compare {flag} --{peer} ./{peer}"
        print(guest.run(script, timeout=1800))

    return run


@pytest.fixture(scope="module")
def slurm_jobs(compare, bare_guest):
    jobs = [
        bare_guest.sbatch(HOLDS_MEMORY, "--mem=200", "--cpus-per-task=1"),
        bare_guest.sbatch(HOLDS_MEMORY, "--mem=300", "--cpus-per-task=2", user="bob"),
    ]
    for jobid in jobs:
        bare_guest.wait_until(f"test -s slurm-{jobid}.out", timeout=600)
    yield
    bare_guest.run(f"scancel {' '.join(jobs)}")


@pytest.mark.parametrize("peer", ["pbs_exporter", "cgroup_exporter", "jobstats"])
def test_on_cgroups_that_the_script_makes(compare, peer):
    compare(peer, "--charge-memory")


@pytest.mark.parametrize("peer", ["cgroup_exporter", "jobstats"])
def test_on_slurms_jobs(compare, slurm_jobs, peer):
    compare(peer, "--slurm-jobs")
