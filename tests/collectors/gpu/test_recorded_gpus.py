"""Every job of the recorded nodes gets the GPUs that its scheduler reported, and no others."""

import pytest

from tests.support import recordings
from tests.support.fake_node.gpus import MINORS, UUIDS
from tests.support.gpu_series import held, use


@pytest.mark.parametrize("name", recordings.PBS)
def test_pbs(gpu_node, name):
    gpu_node.unpack(name)
    page = gpu_node.page(gpu_node.gpus.writing)
    mapping = {}
    for job in recordings.truth(name)["jobs"]:
        jobid, indices = job["job_id"].partition(".")[0], job.get("gpu_indices") or []
        assert held(page, jobid) == [str(index) for index in indices]
        assert {UUIDS[index] for index in indices} == set(job.get("gpu_uuids") or [])
        mapping |= {str(index): f"{jobid}\n" for index in indices}
    assert mapping or name not in recordings.PBS_WITH_CGROUPS
    assert gpu_node.gpus.mapped() == mapping
    assert not page.errors()


@pytest.mark.parametrize("name", recordings.SLURM)
def test_slurm(gpu_node, name):
    gpu_node.unpack(name)
    recordings.replay_hook(name, gpu_node.rootfs)
    page = gpu_node.page()
    jobs = recordings.truth(name)["jobs"]
    assert sum(len(job["gpu_indices"] or []) for job in jobs) == 4
    for job in jobs:
        # With File=/dev/nvidia[0-3], Slurm's index is the minor number.
        indices = sorted(MINORS.index(minor) for minor in job["gpu_indices"] or [])
        assert held(page, job["job_id"]) == [str(index) for index in indices]
        for index in indices:
            assert use(page, job["job_id"], gpu=index) == (0, 0, 0)
    assert not page.errors()
    assert page.lint() == ""
