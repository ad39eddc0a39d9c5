"""A node pays for no source that it lacks, and for no side of a scheduler that it does not use."""

import subprocess
import sys

import pytest

from tests.support import recordings

PROCESS_MODE = {"jobmeter.collectors.processes.collector", "jobmeter._native.procfs"}
GPUS = {"jobmeter.collectors.gpu.collector", "jobmeter.schedulers.pbs.gpus"}
OF_OTHER_COMMANDS = (".cluster", ".submit", ".diagnosis", ".views", "._native.replies")
LIST_MODULES = (
    "import sys; from jobmeter.cli.main import main\n"
    "try: main()\n"
    "finally: print(*sys.modules, file=sys.stderr)"
)


def loaded(node, *flags):
    command = [sys.executable, "-c", LIST_MODULES, "metrics", f"--path.rootfs={node.rootfs}"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
    assert "hpc_job_info" in done.stdout
    return set(done.stderr.split())


@pytest.fixture
def recorded(bare_node):
    def unpack(name):
        recordings.unpack(name, bare_node.rootfs)
        return bare_node

    return unpack


def test_slurm_with_cgroups_and_an_allocation_that_has_run_no_step(recorded):
    node = recorded("slurm-24.11.7-v2")
    node.slurm.prolog(99)
    modules = loaded(node, node.gpus.writing)
    assert not modules & {*PROCESS_MODE, *GPUS, "cffi", "prometheus_client", "lzma"}
    ours = [name for name in modules if name.startswith("jobmeter.")]
    assert [name for name in ours if any(part in name for part in OF_OTHER_COMMANDS)] == []
    assert not [
        name for name in ours if name.startswith("jobmeter.compat") and "schema" in name[-6:]
    ]


def test_pbs_with_cgroups_and_gpus(recorded):
    assert loaded(recorded("pbs-23.06.06-v1")) & (PROCESS_MODE | GPUS) == GPUS


def test_pbs_without_cgroups(recorded):
    assert loaded(recorded("pbs-23.06.06-v2")) >= PROCESS_MODE


def test_a_collector_that_is_switched_off(recorded):
    node = recorded("pbs-23.06.06-v2")
    node.gpus.load_driver()
    assert not loaded(node, "--no-collector.processes", "--no-collector.gpu") & (
        PROCESS_MODE | GPUS
    )
