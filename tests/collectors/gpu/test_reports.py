"""What has gone wrong for the users of other tools. Each test is named after its report."""

from tests.support.fake_node import GIB, write
from tests.support.fake_node.gpus import BY_MINOR, UUIDS, mig_uuid
from tests.support.gpu_series import held, use
from tests.support.paths import ROOT
from tests.support.waiting import wait_for


def test_jobstats_34_a_minor_is_not_an_index(node):
    node.slurm.configure(BY_MINOR)
    node.slurm.prolog(1, "0")
    node.nvml.set(0, percent=99)
    node.nvml.set(2, percent=12)
    page = node.page(node.gpus.writing)
    assert (page.job(1, "gpu_utilization_ratio"), node.gpus.mapped()) == (0.12, {"2": "1\n"})


def test_slurm_job_exporter_63_a_jobs_own_ordinal_is_not_the_index(node):
    node.slurm.prolog(1, "1")
    node.slurm.run_tasks(1, 100, CUDA_VISIBLE_DEVICES="0")
    assert held(node.page("--slurm.trust-environment"), 1) == ["1"]


def test_ceems_221_the_jobs_allocation_wins_over_a_steps(node):
    node.slurm.prolog(1, "0,1", SLURM_STEP_GPUS="1")
    node.slurm.run_tasks(2, 200, SLURM_JOB_GPUS="2,3", SLURM_STEP_GPUS="0")
    page = node.page("--slurm.trust-environment")
    assert (held(page, 1), held(page, 2)) == (["0", "1"], ["2", "3"])


def test_slurm_job_exporter_2_an_adopted_session_has_no_variables(node):
    node.slurm.prolog(1, "2")
    node.slurm.run_tasks(1, 100, step="extern")
    node.slurm.run_tasks(2, 200, step="extern")
    node.nvml.set(3, compute={200: 1})
    page = node.page()
    assert (held(page, 1), held(page, 2)) == (["2"], ["3"])


def test_slurm_operator_112_uuids_become_dcgms_ids(node):
    node.slurm.configure(BY_MINOR)
    node.slurm.prolog(1, "3", CUDA_VISIBLE_DEVICES=UUIDS[1])
    node.slurm.prolog(2, UUIDS[3])
    node.page(node.gpus.writing)
    assert node.gpus.mapped() == {"1": "1\n", "3": "2\n"}


def test_dcgm_exporter_369_each_instance_has_its_own_file(node):
    node.gpus.partition(2, [7, 11])
    node.slurm.prolog(1, "3", CUDA_VISIBLE_DEVICES=mig_uuid(2, 7))
    node.slurm.prolog(2, "4", CUDA_VISIBLE_DEVICES=mig_uuid(2, 11))
    node.page(node.gpus.writing)
    assert node.gpus.mapped() == {"2.7": "1\n", "2.11": "2\n"}


def test_dcgm_exporter_533_an_idle_gpu_has_no_empty_file(node):
    write(node.gpus.mapping / "0", "")
    write(node.gpus.mapping / "1", "5\n")
    node.page(node.gpus.writing)
    assert node.gpus.mapped() == {}


def test_dcgm_exporter_560_the_manual_names_the_release_that_does_not_panic():
    manual = (ROOT / "docs/admins/gpu.md").read_text()
    assert "4.4.1-4.6.0" in manual


def test_dcgm_exporter_594_sharers_get_their_own_parts(node):
    for jobid in (1, 2):
        node.slurm.prolog(jobid, "1")
        node.slurm.run_tasks(jobid, jobid * 100)
    node.nvml.set(1, percent=99, used=4 * GIB, compute={100: GIB, 200: 2}, busy={100: 29, 200: 70})
    page = node.page()
    assert [use(page, jobid) for jobid in (1, 2)] == [(0.29, GIB, 1), (0.7, 2, 1)]


def test_dcgm_exporter_215_cgroups_are_sampled_while_nvml_blocks(node):
    node.nvml.set("all", nvmlDeviceGetCount_v2="hang")
    node.slurm.run_tasks(1, 100)
    with node.agent() as agent:
        wait_for(lambda: node.nvml.events() == ["init"])
        node.slurm.run_tasks(2, 200)
        wait_for(lambda: agent.page().job(2, "cpu_usage_seconds_total") == 1)


def test_dcgm_exporter_730_no_id_is_written_twice(node):
    node.gpus.partition(0, [1])
    node.nvml.add("0.1", uuid=mig_uuid(0, 11), instance=1, compute_instance=1)
    node.slurm.prolog(7, "3,4", CUDA_VISIBLE_DEVICES=f"{mig_uuid(0, 1)},{mig_uuid(0, 11)}")
    assert held(node.page(node.gpus.writing), 7) == ["0.1"]
    assert node.gpus.mapped() == {"0.1": "7\n"}


def test_ceems_380_a_leftover_cgroup_keeps_no_gpu(node):
    node.slurm.prolog(1, "0")
    node.slurm.run_tasks(1)
    next(node.rootfs.glob("sys/**/job_1/cgroup.events")).write_text("populated 0\n")
    node.slurm.epilog(1)
    node.slurm.prolog(2, "0")
    page = node.page(node.gpus.writing)
    assert (node.gpus.mapped(), page.job(2, "gpu_shared")) == ({"0": "2\n"}, 0)


def test_slurm_job_exporter_53_blank_values_are_not_data(node):
    node.slurm.prolog(1, "0")
    node.nvml.set(0, percent=0x7FFFFFF2, used=0x7FFFFFFFFFFFFFF2, compute=None)
    assert use(node.page(), 1) == (None, None, 0)


def test_slurm_job_exporter_52_instances_flood_no_log(node):
    node.gpus.partition(0, [1])
    node.nvml.set("0.0", used=GIB, graphics=None, nvmlDeviceGetMPSComputeRunningProcesses_v2=2)
    node.slurm.prolog(1, "3")
    with node.agent() as agent:
        wait_for(lambda: agent.page().errors().get("nvml", 0) >= 3)
        page = agent.page()
        assert (use(page, 1), page.job(1, "gpu_energy_joules_total")) == ((None, GIB, 0), None)
        assert agent.log().count("level=warn") == 1


def test_ray_61412_memory_is_bytes_held_and_not_time_busy(node):
    for jobid in (1, 2):
        node.slurm.prolog(jobid, "0")
    node.slurm.run_tasks(1, 100)
    node.nvml.set(0, used=10 * GIB, compute={100: 10 * GIB})
    assert use(node.page(), 1) == (0, 10 * GIB, 1)


def test_slurm_job_exporter_65_an_idle_allocation_shows_with_zero_use(node):
    node.slurm.prolog(1, "3")
    assert use(node.page(), 1) == (0, 0, 0)


def test_slurm_job_exporter_22_a_job_with_no_gpu_on_a_gpu_node(node):
    node.slurm.prolog(1)
    node.slurm.run_tasks(1, 100)
    page = node.page()
    assert (page.jobids(), held(page, 1), page.log, node.nvml.events()) == (["1"], [], "", [])


def test_slurm_job_exporter_51_a_node_with_no_gpu_logs_nothing_of_gpus(bare_node):
    bare_node.slurm.configure()
    bare_node.slurm.run_tasks(1, 100)
    done = bare_node.command("metrics", bare_node.gpus.writing, "--log.level=debug")
    assert [line.partition(" msg=")[2] for line in done.stderr.splitlines()] == [
        '"job found" jobid=1'
    ]
    assert 'hpc_job_running{jobid="1"} 1' in done.stdout
    assert "nvml" not in done.stdout
    assert not bare_node.gpus.mapping.exists()
