"""Which GPU has which index, minor and UUID, and what `jobs` and `doctor` say of it."""

import os
import shutil

import pytest

from tests.support.fake_node.gpus import BY_MINOR, MINORS, MODEL, UUIDS, information, mig_uuid
from tests.support.gpu_series import held
from tests.support.waiting import wait_for

UNTOLD = "GPU-????????-????-????-????-????????????"


def labels(page, jobid):
    (sample,) = page.find("hpc_job_gpu_info", jobid=jobid)
    return {name: value for name, value in sample.labels.items() if name not in ("jobid", "run")}


def test_without_nvml_the_driver_tells_all(node):
    node.slurm.configure(BY_MINOR)
    node.slurm.prolog(1, "0")
    page = node.page("--no-gpu.nvml")
    assert labels(page, 1) == {"gpu": "2", "uuid": UUIDS[2]}
    assert node.nvml.events() == []
    assert page.job(1, "gpu_utilization_ratio") is None


def test_nvml_tells_a_uuid_that_the_driver_has_not_read_yet(node):
    node.gpus.load_driver([UNTOLD] * 4)
    node.slurm.prolog(1, "1")
    assert labels(node.page("--no-gpu.nvml"), 1) == {"gpu": "1"}
    assert labels(node.page(), 1) == {"gpu": "1", "uuid": UUIDS[1]}


def test_nvml_alone_serves_where_proc_is_masked(bare_node):
    bare_node.slurm.configure(BY_MINOR)
    bare_node.write("dev/nvidiactl", "")
    bare_node.slurm.prolog(1, "0")
    page = bare_node.page()
    assert held(page, 1) == ["2"]
    assert not page.errors()


def test_an_excluded_gpu_has_no_index(node):
    node.slurm.configure(BY_MINOR)
    node.write(
        "proc/driver/nvidia/gpus/0000:07:00.0/information", information(2, UNTOLD, excluded="Yes")
    )
    node.slurm.prolog(1, "0")
    assert labels(node.page("--no-gpu.nvml"), 1) == {"gpu": "1", "uuid": UUIDS[2]}


def test_a_gpu_whose_file_cannot_be_read_keeps_its_place(node):
    node.slurm.configure(BY_MINOR)
    file = node.rootfs / "proc/driver/nvidia/gpus/0000:07:00.0/information"
    file.unlink()
    os.mkfifo(file)
    node.slurm.prolog(1, "0")
    page = node.page("--no-gpu.nvml")
    assert held(page, 1) == ["2"]
    assert page.errors().keys() == {"gpu"}


def test_a_long_pci_domain_sorts_last(node):
    gpus = node.rootfs / "proc/driver/nvidia/gpus"
    (gpus / "0000:07:00.0").rename(gpus / "10000:01:00.0")
    (gpus / "0000:0f:00.0").rename(gpus / "2000:01:00.0")
    node.slurm.prolog(1, "3")
    assert labels(node.page("--no-gpu.nvml"), 1) == {"gpu": "3", "uuid": UUIDS[0]}


def test_nvml_in_a_device_cgroup_does_not_renumber(node):
    node.nvml.set("all", count=1)
    node.nvml.set(0, uuid=UUIDS[3], minor=1, bus=0xB7, percent=40)
    node.slurm.prolog(1, "3")
    page = node.page()
    assert held(page, 1) == ["3"]
    assert page.job(1, "gpu_utilization_ratio") == 0.4


def test_the_override_numbers_labels_and_files(node):
    for jobid in range(4):
        node.slurm.prolog(jobid + 1, str(jobid))
    page = node.page(
        node.gpus.writing, f"--gpu.dcgm-order=00000000:B7:00.0,-,nvidia2,{UUIDS[1].upper()}"
    )
    assert [labels(page, jobid).get("gpu") for jobid in (1, 2, 3, 4)] == ["2", "3", None, "0"]
    assert [labels(page, jobid)["uuid"] for jobid in (1, 2, 3, 4)] == UUIDS
    assert node.gpus.mapped() == {"2": "1\n", "3": "2\n", "0": "4\n"}


@pytest.mark.parametrize(
    ("order", "cause"),
    [("2,3,0,1", "'2' is not a GPU's"), ("", "is not a GPU's"), ("nvidia1,nvidia1", "twice")],
)
def test_a_bad_override_is_named(node, order, cause):
    done = node.command("metrics", f"--gpu.dcgm-order={order}")
    assert done.returncode == 2
    assert cause in done.stderr


def test_instances_are_recreated_while_the_agent_runs(node):
    node.gpus.partition(1, [1, 2])
    node.slurm.prolog(1, "3", CUDA_VISIBLE_DEVICES=mig_uuid(1, 1))
    with node.agent(node.gpus.writing) as agent:
        wait_for(lambda: node.gpus.mapped() == {"1.1": "1\n"})
        node.slurm.epilog(1)
        wait_for(lambda: agent.page().job(1, "running") == 0 and not node.nvml.is_attached())
        # NVIDIA derives an instance's UUID from its place, so one can return under another id.
        node.gpus.partition(1, [5, 13])
        node.nvml.set("1.0", uuid=mig_uuid(1, 1))
        node.slurm.prolog(2, "3", CUDA_VISIBLE_DEVICES=mig_uuid(1, 1))
        wait_for(lambda: node.gpus.mapped() == {"1.5": "2\n"})
        node.gpus.partition(2, [9])
        node.slurm.prolog(3, "4", CUDA_VISIBLE_DEVICES=mig_uuid(2, 9))
        wait_for(lambda: node.gpus.mapped() == {"1.5": "2\n", "2.9": "3\n"})
        page = agent.page()
        assert [held(page, jobid) for jobid in (1, 2, 3)] == [["1.1"], ["1.5"], ["2.9"]]
        assert not page.errors()


def test_a_driver_that_loads_after_the_agent(bare_node):
    bare_node.slurm.configure()
    with bare_node.agent(bare_node.gpus.writing):
        bare_node.gpus.load_driver()
        bare_node.slurm.prolog(1, "2")
        wait_for(lambda: bare_node.gpus.mapped() == {"2": "1\n"})


def test_a_job_gets_its_gpu_from_a_driver_that_answers_late(bare_node):
    bare_node.slurm.configure()
    bare_node.write("dev/nvidiactl", "")
    bare_node.slurm.prolog(1, "2")
    with bare_node.agent(bare_node.gpus.writing, "--no-gpu.nvml"):
        assert bare_node.gpus.mapped() == {}
        bare_node.gpus.load_driver()
        bare_node.slurm.prolog(2, "3")
        wait_for(lambda: bare_node.gpus.mapped() == {"2": "1\n", "3": "2\n"})


def test_a_job_keeps_its_gpu_when_an_earlier_one_falls_off_the_bus(node):
    node.slurm.prolog(1, "2")
    with node.agent() as agent:
        wait_for(lambda: agent.page().job(1, "gpu_utilization_ratio") == 0)
        shutil.rmtree(node.rootfs / "proc/driver/nvidia/gpus/0000:07:00.0")
        node.nvml.set(0, any=15)
        node.slurm.prolog(2)
        node.nvml.set(2, percent=30)
        wait_for(lambda: agent.page().job(1, "gpu_utilization_ratio") == 0.3)
        assert held(agent.page(), 1) == ["2"]


def test_jobs_shows_gpus(node):
    node.gpus.partition(3, [7])
    node.slurm.prolog(1, "0,2")
    node.slurm.prolog(2, "3")
    node.nvml.set(2, percent=25, used=1024)
    title, *rows = (line.split() for line in node.command("jobs").stdout.splitlines())
    assert title[-1] == "GPUS"
    assert [row[-1] for row in rows] == ["0,2", "3.7"]
    assert node.jobs()["1"]["gpus"][1] == {
        "gpu": "2",
        "uuid": UUIDS[2],
        "shared": 0,
        "utilization_ratio": 0.25,
        "memory_used_bytes": 1024,
    }


def test_doctor_says_how_it_knows(node):
    node.slurm.prolog(1, "0")
    node.slurm.run_tasks(2, 200)
    node.nvml.set(1, compute={200: 1})
    node.gpus.mapping.mkdir(0o755)
    (node.gpus.mapping / "2").touch(0o644)
    (node.gpus.mapping / "2").write_text("3\n")
    node.slurm.run_tasks(3, 300)
    lines = node.command("doctor", node.gpus.reading).stdout.splitlines()
    told = [
        f"job 1, from Slurm's SLURM_JOB_GPUS, through {node.rootfs}/etc/slurm/gres.conf",
        "job 2, from the driver's process list",
        f"job 3, from the files in {node.gpus.mapping}",
        "no job",
    ]
    for index, how in enumerate(told):
        assert (
            f"ok       GPU {index}, minor {MINORS[index]}, {UUIDS[index]}, {MODEL}: {how}" in lines
        )
    assert "ok       NVML: 4 of 4 GPUs answer" in lines
    assert any("cannot determine the GPUs of job 2," in line for line in lines)


def test_doctor_tries_nvml_on_an_idle_node(node):
    node.nvml.set("all", nvmlInit_v2=18)
    assert "warning  NVML: nvmlInit_v2: LIB_RM_VERSION_MISMATCH" in node.command("doctor").stdout


@pytest.mark.parametrize("command", ["doctor", "jobs"])
def test_a_command_that_only_looks_writes_no_mapping(node, command):
    node.slurm.prolog(1, "0")
    assert "Traceback" not in node.command(command, node.gpus.writing).stderr
    assert not node.gpus.mapping.exists()
