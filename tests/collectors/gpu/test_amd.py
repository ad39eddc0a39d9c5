"""AMD's GPUs, on files in the driver's formats."""

import pytest

from jobmeter.collectors.gpu.amd.metrics import energy_of
from tests.support.fake_node import GIB
from tests.support.fake_node.amd import MI100, MI250X, MI300X, table
from tests.support.gpu_series import success, use
from tests.support.waiting import wait_for

RENDER_NODES = "Name=gpu File=/dev/dri/renderD[128-131]\n"
BUSES = {128: 0xC9, 129: 0xCE, 130: 0x11, 131: 0x14}


@pytest.fixture
def node(bare_node):
    bare_node.slurm.configure(RENDER_NODES)
    return bare_node


def four(node, **traits):
    for render, bus in BUSES.items():
        node.amd.add(render, bus, **traits)


def held(page, jobid):
    found = (sample.labels for sample in page.find("hpc_job_gpu_info", jobid=jobid))
    return sorted((g["gpu"], g["uuid"][-2:], g.get("gpu_instance")) for g in found)


def energy(agent, jobid, gpu):
    return agent.page().job(jobid, "gpu_energy_joules_total", gpu=gpu)


@pytest.mark.parametrize(
    ("gres_conf", "gpu"),
    [
        (RENDER_NODES, ("3", "ce", None)),
        ("Name=gpu File=/dev/dri/card[1-4]\n", ("3", "ce", None)),
        ("AutoDetect=rsmi\n", ("1", "14", None)),
    ],
)
def test_slurms_second_gpu(node, gres_conf, gpu):
    four(node)
    node.slurm.configure(gres_conf)
    node.slurm.prolog(1, "1")
    page = node.page()
    assert (held(page, 1), page.errors()) == ([gpu], {})
    assert (success(page, "amdgpu"), success(page, "nvml")) == (1, None)


def test_a_lone_job_has_the_gpus_figures(node):
    four(node)
    node.slurm.prolog(1, "0")
    node.amd.set(128, percent=80, used=30 * GIB)
    with node.agent() as agent:
        wait_for(lambda: energy(agent, 1, "2") == 0)
        node.amd.set(128, joules=1250.5)
        wait_for(lambda: energy(agent, 1, "2") == 250.5)
        page = agent.page()
    assert (use(page, 1), page.lint(), node.nvml.events()) == ((0.8, 30 * GIB, 0), "", [])


def test_with_no_hook_the_process_list_tells_and_shared_use_is_not_guessed(node):
    four(node)
    for jobid in (1, 2):
        node.slurm.run_tasks(jobid, 100 * jobid)
        node.amd.process(100 * jobid, {128: 0, 130: jobid * GIB})
    node.amd.set(130, percent=90, used=4 * GIB)
    page = node.page()
    assert held(page, 1) == held(page, 2) == [("0", "11", None)]
    assert (use(page, 1), use(page, 2)) == ((None, GIB, 1), (None, 2 * GIB, 1))


def test_a_partition_has_its_own_memory_and_nothing_of_the_whole(node):
    node.amd.add(128, 0x85, MI300X, partitions=2)
    node.amd.add(130, 0x05, MI300X, partitions=2)
    node.amd.set(128, percent=70, used=9 * GIB)
    for jobid, index in ((1, "0"), (2, "1")):
        node.slurm.prolog(jobid, index)
    node.slurm.run_tasks(2, 200)
    node.amd.process(200, {129: 3 * GIB})
    page = node.page()
    assert (held(page, 1), held(page, 2)) == ([("1", "85", "0")], [("1", "85", "1")])
    assert (use(page, 1), use(page, 2)) == ((None, 0, 0), (None, 3 * GIB, 0))


def test_an_mi250s_energy_is_only_for_a_job_with_both_dies(node):
    four(node, model=MI250X)
    for render in (129, 131):
        node.amd.set(render, joules=0)
    for jobid, indices in ((1, "0,1"), (2, "2")):
        node.slurm.prolog(jobid, indices)
    with node.agent() as agent:
        wait_for(lambda: energy(agent, 1, "2") == 0)
        node.amd.set(130, joules=2000), node.amd.set(128, joules=1600)
        wait_for(lambda: energy(agent, 1, "2") == energy(agent, 1, "3") == 300)
        assert energy(agent, 2, "0") is None


def test_an_mi100s_counter_wraps(node):
    four(node, model=MI100)
    node.amd.set(128, joules=2**16 - 10)
    node.slurm.prolog(1, "0")
    with node.agent() as agent:
        wait_for(lambda: energy(agent, 1, "2") == 0)
        node.amd.set(128, joules=30)
        assert wait_for(lambda: energy(agent, 1, "2")) == 40


def test_gpus_with_no_serial_still_differ(node):
    four(node, serial=0)
    node.slurm.prolog(1, "0,2")
    uuids = {sample.labels["uuid"] for sample in node.page().find("hpc_job_gpu_info")}
    assert uuids == {"GPU-pci-0000-c9-00-0", "GPU-pci-0000-11-00-0"}


def test_doctor_says_why_a_gpu_has_no_energy(node):
    four(node)
    node.amd.set(131, joules=5, revision=17)
    said = node.command("doctor").stdout
    assert "amdgpu: 4 of 4 GPUs answer" in said
    assert "GPU 1 reports no energy, since its gpu_metrics has the unknown revision 1.17" in said


@pytest.mark.parametrize("revision", [3, 4, 5, 6, 8, 9])
def test_each_revisions_table(revision):
    assert energy_of(table(2.5, revision)) == 163840
    with pytest.raises(ValueError, match="truncated"):
        energy_of(table(2.5, revision)[:20])
