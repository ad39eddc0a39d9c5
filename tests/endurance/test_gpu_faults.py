"""A hanging NVML and a full mapping directory, beside real jobs and constant scraping."""

import os
from pathlib import Path

import pytest

from tests.endurance.clients import Scraper
from tests.endurance.test_faults import is_measured, success
from tests.support.fake_node.gpus import UUIDS
from tests.support.gpu_series import held
from tests.support.waiting import wait_for


@pytest.fixture
def nvml(site, stand_in):
    site.node.use_nvml(stand_in)
    site.node.write("dev/nvidiactl", "")
    return site.node.nvml


def run_gpu_job(site, jobid, index):
    variable = f"CUDA_VISIBLE_DEVICES={UUIDS[index]}\n"
    site.node.write(f"var/spool/pbs/aux/{jobid}.server.env", variable)
    return site.run_pbs_job(jobid)


def test_a_hanging_nvml(site, nvml, start):
    run_gpu_job(site, 1, 0)
    agent = start(f"--gpu.dcgm-mapping.write={site.rootfs}/dcgm")
    (scraper := Scraper(agent.port)).start()
    wait_for(lambda: agent.page().job(1, "gpu_energy_joules_total") == 0)

    nvml.set(0, any="hang")
    wait_for(lambda: success(agent, "nvml") == 0)
    run_gpu_job(site, 2, 1)
    wait_for(lambda: is_measured(agent, 1, 2) and (site.rootfs / "dcgm/1").exists())
    page = agent.page()
    assert (held(page, 1), held(page, 2), page.errors()) == (["0"], ["1"], {"nvml": 1})
    assert page.find("hpc_job_gpu_utilization_ratio") == []

    nvml.set(0, any=None, millijoules=10**9 + 7000)
    wait_for(lambda: success(agent, "nvml") and agent.page().job(1, "gpu_energy_joules_total") == 7)
    scraper.stop()


def test_a_full_mapping_directory(site, nvml, start):
    (mapping := site.rootfs / "dcgm").mkdir()
    run_gpu_job(site, 1, 0)
    # A file system of two pages, which only the agent has mounted.
    small = f'mount -t tmpfs -o nr_blocks=2 small {mapping} && exec "$@"'
    private = ["unshare", "--mount", "sh", "-c", small, "sh"]
    agent = start(f"--gpu.dcgm-mapping.write={mapping}", under=private)
    (scraper := Scraper(agent.port)).start()
    mapping = Path(f"/proc/{agent.pid}/root{mapping}")
    wait_for(lambda: os.listdir(mapping) == ["0"])

    (mapping / "clutter").write_text("full")
    run_gpu_job(site, 2, 1)
    wait_for(lambda: success(agent, "dcgm_mapping") == 0)
    wait_for(lambda: is_measured(agent, 1, 2))
    assert (held(agent.page(), 2), agent.page().errors().keys()) == (["1"], {"dcgm_mapping"})
    assert {file.name: file.read_text() for file in mapping.glob("[0-9]")} == {"0": "1\n"}
    assert agent.log().count("No space left on device") == 1

    (mapping / "clutter").unlink()
    wait_for(lambda: success(agent, "dcgm_mapping") == 1)
    assert {file.name: file.read_text() for file in mapping.iterdir()} == {"0": "1\n", "1": "2\n"}
    scraper.stop()
