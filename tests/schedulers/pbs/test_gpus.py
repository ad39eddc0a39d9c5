"""The cgroup hook's two files, in each release's spelling."""

import json
import os
import shutil

import pytest

from tests.support import recordings
from tests.support.fake_node.gpus import UUIDS, cap, mig_uuid
from tests.support.gpu_series import held, use
from tests.support.waiting import wait_for

# In this recording job 2 has GPUs 0 and 2, job 8 has GPU 1, and job 7[0] has none.
ENV = "var/spool/pbs/aux/2.node1.env"
DATA = "var/spool/pbs/mom_priv/hooks/hook_data/2.node1"
JOB_FILE = "var/spool/pbs/mom_priv/jobs/2.node1.JB"


@pytest.fixture
def pbs(gpu_node):
    gpu_node.unpack("pbs-20.0.1-v1")
    return gpu_node


def remove(node, *paths):
    for path in paths:
        (node.rootfs / path).unlink()


@pytest.mark.parametrize(
    "text",
    [
        "CUDA_VISIBLE_DEVICES=2,0",
        'OFFLOAD_DEVICES="1"\nCUDA_VISIBLE_DEVICES="2,0"\n',
        f"\r\nexport CUDA_VISIBLE_DEVICES={UUIDS[0].upper()}, {UUIDS[2]}\r\n",
    ],
)
def test_the_environment_file_alone(pbs, text):
    remove(pbs, DATA)
    pbs.write(ENV, text)
    assert held(pbs.page(), 2) == ["0", "2"]


@pytest.mark.parametrize(
    ("text", "errors"), [("", set()), ("CUDA_VISIBLE_DEVICES=all", {"gpu"}), (None, {"gpu"})]
)
def test_hook_data_serves_when_the_other_file_does_not(pbs, text, errors):
    remove(pbs, ENV)
    if text is None:
        os.mkfifo(pbs.rootfs / ENV)
    else:
        pbs.write(ENV, text)
    page = pbs.page()
    assert held(page, 2) == ["0", "2"]
    assert page.errors().keys() == errors


@pytest.mark.parametrize(
    "text", ['{"device_na', "[]", '{"device_names": 3}', "[" * 100_000], ids=len
)
def test_bad_hook_data_costs_no_job_its_gpus(pbs, text):
    pbs.write(DATA, text)
    page = pbs.page()
    assert (held(page, 2), held(page, 8)) == (["0", "2"], ["1"])
    assert page.errors().keys() == {"gpu"}


@pytest.mark.parametrize("flags", [[], ["--no-gpu.nvml"]])
@pytest.mark.parametrize("uuid", [mig_uuid(0, 9), f"MIG-{UUIDS[0]}/9/0"])
def test_an_instance(pbs, uuid, flags):
    pbs.gpus.partition(0, [3, 9])
    pbs.write(ENV, f"CUDA_VISIBLE_DEVICES={uuid}")
    pbs.write(DATA, json.dumps({"device_names": [f"nvidia-cap{cap(2, 9)}"]}))
    page = pbs.page(*flags)
    assert held(page, 2) == ["0.9"]
    assert not page.errors()


def test_the_world_readable_file_serves_without_the_job_file(pbs):
    remove(pbs, DATA, JOB_FILE)
    pbs.write("var/spool/pbs/aux/22.node1.env", "CUDA_VISIBLE_DEVICES=1")
    assert held(pbs.page(), 2) == ["0", "2"]


def test_with_no_driver_a_job_still_has_its_uuids(bare_node):
    bare_node.unpack("pbs-20.0.1-v1")
    page = bare_node.page()
    assert [s.labels for s in page.find("hpc_job_gpu_info", jobid=8)] == [
        {"jobid": "8", "run": "1", "uuid": UUIDS[1]}
    ]
    assert (page.log, bare_node.nvml.events()) == ("", [])


def test_with_the_devices_controller_off_the_process_list_speaks(pbs):
    remove(pbs, ENV)
    pbs.write(DATA, '{"mem": 1}')
    pbs.write("proc/6460/cgroup", "4:memory:/pbs_jobs.service/jobid/2.node1\n0::/pbs.service\n")
    pbs.nvml.set(3, compute={6460: 5})
    assert held(pbs.page(), 2) == ["3"]


def test_a_job_with_no_cgroup_is_found_by_its_processes(gpu_node):
    gpu_node.unpack("pbs-23.06.06-v2")
    first, second = recordings.truth("pbs-23.06.06-v2")["jobs"][:2]
    pids = first["pids"][-1], second["pids"][-1]
    gpu_node.nvml.set(1, compute={pids[0]: 5, pids[1]: 6, 1: 7}, busy={pids[1]: 30})
    page = gpu_node.page()
    jobids = [job["job_id"].partition(".")[0] for job in (first, second)]
    assert [use(page, jobid, gpu=1) for jobid in jobids] == [(0, 5, 1), (0.3, 6, 1)]
    assert len(page.find("hpc_job_gpu_info")) == 2


def test_files_that_come_late_and_go_early(pbs):
    text = (pbs.rootfs / ENV).read_text()
    remove(pbs, ENV, DATA)
    cgroups = pbs.rootfs.glob("sys/fs/cgroup/*/pbs_jobs.service/jobid/2.node1")
    places = [*{cgroup.resolve() for cgroup in cgroups}, pbs.rootfs / JOB_FILE]
    aside = {place: place.rename(pbs.rootfs / f"aside-{at}") for at, place in enumerate(places)}
    with pbs.agent(pbs.gpus.writing) as agent:
        for place in places:
            aside[place].rename(place)
        wait_for(lambda: agent.page().job(2, "running"))
        assert pbs.gpus.mapped() == {"1": "8\n"}
        pbs.write(ENV, text, atomic=True)
        wait_for(lambda: pbs.gpus.mapped() == {"0": "2\n", "1": "8\n", "2": "2\n"})
        remove(pbs, ENV)
        for place in reversed(places):
            place.rename(aside[place])
        wait_for(lambda: pbs.gpus.mapped() == {"1": "8\n"})
        page = agent.page()
        assert (page.job(2, "running"), held(page, 2)) == (0, ["0", "2"])


def test_doctor_names_jobs_whose_gpus_no_driver_names(pbs):
    def warnings():
        lines = pbs.command("doctor").stdout.splitlines()
        return sorted(line.split(maxsplit=1)[1] for line in lines if "through a driver" in line)

    told = (
        "job {}: {} of its {} allocated GPUs cannot be identified through a driver, "
        "so their use is not measured"
    )
    assert warnings() == []
    remove(pbs, DATA)
    pbs.write(ENV, f"CUDA_VISIBLE_DEVICES={UUIDS[0]}")
    assert warnings() == [told.format(2, 1, 2)]
    shutil.rmtree(pbs.rootfs / "proc/driver")
    assert warnings() == [told.format(2, 2, 2), told.format(8, 1, 1)]
