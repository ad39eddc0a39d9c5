"""A node whose jobs all have cgroups pays nothing for process mode."""

import subprocess
import sys

from tests.support import recordings

ALWAYS_LOADED = {
    "jobmeter.collectors.processes",
    "jobmeter.collectors.processes.service",
    "jobmeter.collectors.processes.totals",
    "jobmeter.schedulers.gridengine",
    "jobmeter.schedulers.gridengine.flags",
    "jobmeter.schedulers.gridengine.places",
    "jobmeter.schedulers.gridengine.node",
}
REPORT = (
    "import sys; from jobmeter.cli.main import main\n"
    "try: main()\n"
    "finally: print(*sys.modules, file=sys.stderr)"
)


def loaded(rootfs):
    command = [sys.executable, "-c", REPORT, "metrics", f"--path.rootfs={rootfs}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hpc_job_info" in done.stdout
    ours = ("jobmeter.collectors.processes", "jobmeter.schedulers.gridengine")
    return {name for name in done.stderr.split() if name.startswith(ours)}


def test_pbs_with_cgroups_loads_no_process_mode(tmp_path):
    assert loaded(recordings.unpack("pbs-23.06.06-v1", tmp_path)) == ALWAYS_LOADED


def test_nor_does_slurm_for_an_allocation_that_has_run_no_step(tmp_path):
    rootfs = recordings.unpack("slurm-24.11.7-v2", tmp_path)
    variables = {
        "SLURM_SCRIPT_CONTEXT": "prolog_slurmd",
        "SLURM_JOB_ID": "99",
        "SLURM_JOB_UID": "1",
    }
    recordings.call_hook(rootfs, variables)
    assert loaded(rootfs) == ALWAYS_LOADED


def test_pbs_without_cgroups_does(tmp_path):
    assert "jobmeter.collectors.processes.collector" in loaded(
        recordings.unpack("pbs-23.06.06-v2", tmp_path)
    )
