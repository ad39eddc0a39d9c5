"""Slurm's indices through gres.conf."""

import pytest

from jobmeter.collectors.gpu.nvidia.driver import DriverReader
from jobmeter.model.facts import Facts
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.slurm.allocation import GpuVariables, SlurmAllocation
from jobmeter.schedulers.slurm.gpus import SlurmGpuSide
from tests.support.fake_node.gpus import BY_MINOR, UUIDS, cap, mig_uuid
from tests.support.gpu_series import held
from tests.support.waiting import wait_for


@pytest.fixture
def node(slurm_gpu_node):
    return slurm_gpu_node


def devices(node, count, start_time=1):
    """The device that each index comes to."""
    described = Node(node.rootfs)
    source, cards = SlurmGpuSide(described), DriverReader(described).read().cards
    own = (
        SlurmAllocation(gpu_variables=GpuVariables("SLURM_JOB_GPUS", str(i))) for i in range(count)
    )
    told = (Facts(start_time=start_time, allocation=allocation) for allocation in own)
    claims = (
        source.claims(JobView(key=1, scheduler="slurm", jobid="1", facts=f), cards) for f in told
    )
    return " ".join(str(own[0].names[0]).removeprefix("nvidia") if own else "-" for own in claims)


@pytest.mark.parametrize(
    ("gres_conf", "gres", "minors"),
    [
        (BY_MINOR, "gpu:4", "0 1 2 3"),
        ("Name=gpu File=/dev/nvidia[2-3]", "gpu:2", "2 3"),
        ("Name=gpu File=/dev/nvidia3,/dev/nvidia1", "gpu:2", "3 1"),
        ("Name=gpu File=/dev/nvidia[0,2-3]", "gpu:3", "0 2 3"),
        ("Name=gpu File=/dev/nvidia3 Cores=0-3\nName=gpu File=/dev/nvidia0", "gpu:2", "3 0"),
        (
            '\ufeff# GPUs\r\n\r\n  NAME=GPU \\\r\n file = "/dev/nvidia[1-2]" # ok\r\n',
            "gpu:2",
            "1 2",
        ),
        (
            "NodeName=node[10-19] Name=gpu File=/dev/nvidia0\n"
            "NodeName=big,node[1-3] Name=gpu File=/dev/nvidia[2-3]",
            "gpu:2",
            "2 3",
        ),
        (
            "Name=gpu Type=v100 File=/dev/nvidia[0-1]\nName=gpu Type=A100 File=/dev/nvidia[2-3]",
            "gpu:a100:1,gpu:v100:no_consume:2",
            "2 0 1",
        ),
        (f"Name=shard Count=8 File=/dev/nvidia[2-3]\n{BY_MINOR}", "gpu:4,shard:8", "0 1 2 3"),
        (f"Name=mps Count=100 File=/dev/nvidia3\n{BY_MINOR}", "mps:100,gpu:4", "0 1 2 3"),
        ("Name=gpu File=/dev/dri/renderD128,/dev/nvidia1", "gpu:2", "renderD128 1"),
        ("AutoDetect=nvml", "gpu:4", "2 3 0 1"),
        ("autodetect=NVML", "gpu:a100:4(S:0-1)", "2 3 0 1"),
        ("AutoDetect=nvml", "gpu:3", "2 0 1"),
        (f"AutoDetect=nvml\n{BY_MINOR}", "gpu:4", "2 3 0 1"),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[1,3]", "gpu:2", "3 1"),
        ("AutoDetect=nvidia", "gpu:4", "0 1 2 3"),
        (f"NodeName=node1 AutoDetect=off {BY_MINOR}AutoDetect=nvml", "gpu:4", "0 1 2 3"),
        (f"NodeName=node2 AutoDetect=nvml\n{BY_MINOR}", "gpu:4", "0 1 2 3"),
        ("AutoDetect=rsmi", "gpu:4", "- -"),
        ("", "", "2 3 0 1"),
    ],
)
def test_positions(gpu_node, gres_conf, gres, minors):
    gpu_node.slurm.configure(gres_conf, gres)
    assert devices(gpu_node, len(minors.split())) == minors


def test_a_type_picks_among_detected_gpus(node):
    node.slurm.configure(gres="gpu:a100:3")
    file = node.rootfs / "proc/driver/nvidia/gpus/0000:4e:00.0/information"
    file.write_text(file.read_text().replace("A100-SXM4-40GB", "DGX Display"))
    assert devices(node, 3) == "2 3 1"


def test_default_node_lines_and_includes(node):
    node.write("etc/slurm/slurm.conf", "NodeName=DEFAULT Gres=gpu:b:1,gpu:a:1\nNodeName=node[1-9]")
    node.write("etc/slurm/gres.conf", "Name=gpu Type=a File=/dev/nvidia0\nInclude more.conf")
    node.write("etc/slurm/more.conf", "Name=gpu Type=b File=/dev/nvidia3")
    assert devices(node, 2) == "3 0"


@pytest.mark.parametrize("place", ["run/slurm/conf", "var/spool/slurmd/conf-cache"])
def test_a_configless_node(node, place):
    node.slurm.configure(BY_MINOR)
    (node.rootfs / place).parent.mkdir(parents=True, exist_ok=True)
    (node.rootfs / "etc/slurm").rename(node.rootfs / place)
    node.slurm.prolog(1, "0")
    assert held(node.page(), 1) == ["2"]


@pytest.mark.parametrize("place", ["etc/slurm", "etc/slurm-llnl", "usr/local/etc"])
def test_gres_conf_alone_is_found_wherever_slurm_conf_would_be(gpu_node, place):
    gpu_node.write(f"{place}/gres.conf", BY_MINOR)
    assert devices(gpu_node, 4) == "0 1 2 3"


def test_a_configless_node_ignores_files_left_in_etc(node):
    node.write("run/slurm/conf/slurm.conf", "NodeName=node1 Gres=gpu:4\n")
    node.write("run/slurm/conf/gres.conf", BY_MINOR)
    node.slurm.prolog(1, "0")
    assert held(node.page(), 1) == ["2"]


def test_the_hook_names_the_node(node):
    node.slurm.configure(
        "NodeName=node1 Name=gpu File=/dev/nvidia0\nNodeName=b Name=gpu File=/dev/nvidia1"
    )
    node.slurm.prolog(1, "0")
    node.slurm.prolog(2, "0", SLURMD_NODENAME="b")
    page = node.page()
    assert (held(page, 1), held(page, 2)) == (["2"], ["3"])


def test_detected_instances_come_after_whole_gpus_and_need_no_nvml(node):
    node.gpus.partition(0, [2, 1])
    node.gpus.partition(2, [13])
    assert devices(node, 5) == "3 1 0.13 2.1 2.2"


def test_slurm_2205_sorts_instances_among_whole_gpus(node):
    node.gpus.partition(0, [1, 2])
    node.gpus.partition(2, [5, 7, 13])
    assert devices(node, 7, start_time=None) == "0.5 2.1 0.7 2.2 3 0.13 1"


def test_instances_in_multiple_files_need_no_nvml(node):
    node.gpus.partition(1, [1, 2])
    lines = (
        f"Name=gpu MultipleFiles=/dev/nvidia3,/dev/nvidia-caps/nvidia-cap{cap(3, instance)},"
        f"/dev/nvidia-caps/nvidia-cap{cap(3, instance, 0)}\n"
        for instance in (2, 1)
    )
    node.slurm.configure("".join(lines), "gpu:2")
    node.slurm.prolog(1, "0")
    assert held(node.page("--no-gpu.nvml"), 1) == ["1.2"]


@pytest.mark.parametrize("flags", [[], ["--no-gpu.nvml"]])
def test_the_prologs_mig_uuid(node, flags):
    node.gpus.partition(1, [1, 2])
    node.slurm.prolog(1, "4", CUDA_VISIBLE_DEVICES=mig_uuid(1, 2))
    node.slurm.prolog(2, "3", CUDA_VISIBLE_DEVICES=f"MIG-{UUIDS[1]}/1/0")
    page = node.page(*flags)
    assert (held(page, 1), held(page, 2)) == (["1.2"], ["1.1"])


@pytest.mark.parametrize(
    ("gres_conf", "gpus", "cause"),
    [
        (BY_MINOR, "4", "names GPU '4'"),
        (BY_MINOR, "x", "names GPU 'x'"),
        ("Name=gpu File=/dev/nvidia[3-0]", "0", "'3-0' is not a range"),
        ("", "0", "neither File= nor AutoDetect for node1"),
        (f"NodeName=node2 {BY_MINOR}", "0", "neither File= nor AutoDetect for node1"),
        ("Name=gpu File=/dev/nvidia9", "0", "nvidia9, which cannot be found"),
    ],
)
def test_what_makes_no_sense_is_named_and_no_gpu_is_guessed(node, gres_conf, gpus, cause):
    node.slurm.configure(gres_conf)
    node.slurm.prolog(1, gpus)
    page = node.page()
    assert held(page, 1) == []
    assert page.errors().keys() == {"gpu"}
    assert cause in page.log
    assert page.job(1, "running") == 1


def test_a_running_job_outlasts_an_edit_of_gres_conf(node):
    node.slurm.prolog(1, "0")
    with node.agent(node.gpus.writing):
        wait_for(lambda: node.gpus.mapped() == {"0": "1\n"})
        node.write("etc/slurm/gres.conf", BY_MINOR, atomic=True)
        node.slurm.prolog(2, "1")
        wait_for(lambda: node.gpus.mapped() == {"0": "1\n", "3": "2\n"})


def test_an_environment_counts_only_when_trusted_and_never_against_the_hook(node):
    node.slurm.run_tasks(1, 100, SLURM_STEP_GPUS="1")
    node.slurm.run_tasks(2, 200, SLURM_JOB_GPUS="2", SLURM_STEP_GPUS="2")
    node.slurm.prolog(2)
    assert node.page().find("hpc_job_gpu_info") == []
    page = node.page("--slurm.trust-environment")
    assert (held(page, 1), held(page, 2)) == (["1"], [])


def test_where_slurm_schedules_no_gpus_the_process_list_speaks(node):
    node.slurm.configure("", "bandwidth:4")
    node.slurm.prolog(1)
    node.slurm.run_tasks(1, 100)
    node.nvml.set(3, compute={100: 1})
    assert held(node.page(), 1) == ["3"]
