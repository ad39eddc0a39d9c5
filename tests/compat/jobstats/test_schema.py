"""The jobstats schema's series. test_queries.py puts the report's questions to them."""

from tests.support.fake_node import MIB
from tests.support.fake_node.cgroups import V1_UNLIMITED
from tests.support.fake_node.gpus import MODEL, UUIDS, mig_uuid
from tests.support.sample_jobs import sample_cgroup, sample_pbs_job
from tests.support.waiting import wait_for

FLAG = "--metrics.schema=jobstats"
JOB = {"v1": "slurm/uid_4001/job_5", "v2": "system.slice/slurmstepd.scope/job_5"}
WHOLE = {"jobid": "5", "step": "", "task": ""}
NO_LIMIT = {"v1": {"memory.limit_in_bytes": V1_UNLIMITED}, "v2": {"memory.max": "max"}}


def test_every_series_of_a_job(node):
    sample_cgroup(node, JOB[node.version])
    page = node.page(FLAG)
    on_v1 = node.version == "v1"
    assert {s.name.removeprefix("cgroup_"): s.value for s in page.samples if s.labels == WHOLE} == {
        "cpu_total_seconds": 12.345678901 if on_v1 else 12.345678,
        "cpu_user_seconds": 10.1,
        "cpu_system_seconds": 2.24 if on_v1 else 2.245678,
        "cpus": 3,
        "memory_rss_bytes": (40 if on_v1 else 41) * MIB,
        "memory_shmem_bytes": 16 * MIB,
        "memory_cache_bytes": 58 * MIB,
        "memory_used_bytes": 100 * MIB,
        "memory_total_bytes": 200 * MIB,
        "memory_fail_count": 7 if on_v1 else 4,
        "memsw_used_bytes": 103 * MIB * on_v1,
        "memsw_total_bytes": 250 * MIB * on_v1,
        "memsw_fail_count": 2 * on_v1,
    }


def test_the_owner_is_named_only_when_asked_for(v1):
    sample_cgroup(v1, JOB["v1"])
    page = v1.page(FLAG)
    assert (page.value("cgroup_uid", jobid=5), page.find("cgroup_info")) == (4001, [])
    (info,) = v1.page(FLAG, "--collect.username").find("cgroup_info")
    assert info.labels == {"jobid": "5", "uid": "4001", "username": "alice"}


def test_no_limit_is_the_request_or_else_the_nodes_memory(node):
    sample_cgroup(node, JOB[node.version], NO_LIMIT[node.version])
    sample_pbs_job(node, attributes={"exec_vnode": "(n1:mem=1gb)"}, files=NO_LIMIT[node.version])
    node.write("proc/meminfo", "MemTotal:       8388608 kB\n")
    page = node.page(FLAG)
    totals = [page.value("cgroup_memory_total_bytes", jobid=jobid) for jobid in (7, 5)]
    assert totals == [1 << 30, 8 << 30]


def test_steps_take_their_jobs_limit(node):
    sample_cgroup(node, path := JOB[node.version])
    sample_cgroup(node, f"{path}/step_batch", NO_LIMIT[node.version])
    assert len(node.page(FLAG).find("cgroup_cpus")) == 1
    page = node.page(FLAG, "--collect.fullslurm")
    assert page.value("cgroup_memory_total_bytes", jobid=5, step="batch", task="") == 200 * MIB
    assert page.value("cgroup_cpus", step="batch") == 3


def test_gpus_for_as_long_as_the_job_holds_them(slurm_gpu_node):
    node = slurm_gpu_node
    node.gpus.partition(0, [7])
    node.nvml.set(1, percent=87, used=5)
    node.slurm.prolog(5, "0,3", CUDA_VISIBLE_DEVICES=f"{UUIDS[1]},{mig_uuid(0, 7)}")
    labels = {"ordinal": "1", "minor_number": "3", "uuid": UUIDS[1], "name": MODEL}
    labels |= {"jobid": "5", "userid": "1000"}
    with node.agent(FLAG) as agent:
        page = wait_for(lambda: (page := agent.page()).find("nvidia_gpu_duty_cycle") and page)
        assert {s.name: s.value for s in page.samples if s.labels == labels} == {
            "nvidia_gpu_duty_cycle": 87,
            "nvidia_gpu_memory_used_bytes": 5,
            "nvidia_gpu_memory_total_bytes": 40 << 30,
            "nvidia_gpu_jobId": 5,
            "nvidia_gpu_jobUid": 1000,
        }
        assert page.value("nvidia_gpu_jobId", uuid=mig_uuid(0, 7), GPU_I_ID=7, minor_number=2) == 5
        node.slurm.epilog(5)
        wait_for(lambda: 'jobid="5"' not in agent.page().text)
