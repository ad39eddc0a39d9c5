"""What Jobstats queries from its fork of cgroup_exporter and from its GPU exporter."""

import argparse
import re
from collections.abc import Iterator
from functools import partial

from jobmeter.base.files import read_text, whole_number
from jobmeter.cgroup import readings as f
from jobmeter.compat import readings as r
from jobmeter.export import native
from jobmeter.jobs.job import Job
from jobmeter.model.gpus import Gpu
from jobmeter.model.node import Node
from jobmeter.model.readings import Formula, Reading
from jobmeter.model.series import Family, Labels, PageEntry, Schema, series

_UID = Reading("jobstats_uid")
_JOB_NUMBER = Reading("jobstats_job_number")
_GPU_MEMORY = Reading("jobstats_gpu_memory")
_UNCONFINED_MEMORY = Reading("jobstats_unconfined_memory")

_job = partial(series, "jobstats")
_gpu = partial(series, "jobstats_gpu")


def _or_zero(name: str, value: Formula, help: str) -> Family:
    return _job(name, value.otherwise(0), help)


# The report divides by CPUs and total memory, and takes the rest as measured: none is made up.
# fmt: off
FAMILIES = (
    _job("cgroup_cpu_total_seconds", f.CPU_USAGE, "CPU time used.", 9),
    _job("cgroup_cpu_user_seconds", f.CPU_USER, "CPU time in user mode.", 9),
    _job("cgroup_cpu_system_seconds", f.CPU_SYSTEM, "CPU time in the kernel.", 9),
    _job("cgroup_cpus", native.CPUS.otherwise(f.USABLE_CPUS),
         "CPUs allocated on this node, else those that the job can run on."),
    _job("cgroup_memory_rss_bytes", f.MEMORY_ANON + r.SWAP_CACHED_V2.otherwise(0),
         "Anonymous memory, with what is also in swap."),
    _job("cgroup_memory_shmem_bytes", f.MEMORY_SHMEM, "Shared memory, and files in tmpfs."),
    _job("cgroup_memory_cache_bytes", f.MEMORY_FILE, "Page cache, shared memory included."),
    _job("cgroup_memory_used_bytes", f.MEMORY_USAGE, "Memory as the kernel charges it."),
    _job("cgroup_memory_total_bytes", f.MEMORY_LIMIT.if_limited().otherwise(_UNCONFINED_MEMORY),
         "The memory limit; without one the request, else the node's memory."),
    _or_zero("cgroup_memory_fail_count", r.LIMIT_HITS_V1.otherwise(r.OOM_EVENTS_V2),
             "Times that usage met the limit (v1), or that nothing could be freed there (v2)."),
    _or_zero("cgroup_memsw_used_bytes", r.MEMSW_USAGE_V1, "Memory plus swap. 0 on v2."),
    _or_zero("cgroup_memsw_total_bytes", r.MEMSW_LIMIT_V1, "The limit on that. 0 on v2."),
    _or_zero("cgroup_memsw_fail_count", r.MEMSW_HITS_V1, "Times that it was met. 0 on v2."),
    series("jobstats_uid", "cgroup_uid", _UID, "The uid of the job's owner."),
    series("jobstats_owner", "cgroup_info", 1, "1, with the job's owner."),
    _gpu("nvidia_gpu_duty_cycle", native.GPU_UTILIZATION,
         "Percent of the time in which the job had a kernel running on the GPU.", 2),
    _gpu("nvidia_gpu_memory_used_bytes", native.GPU_MEMORY_USED, "The job's memory on the GPU."),
    _gpu("nvidia_gpu_memory_total_bytes", _GPU_MEMORY, "The memory of the GPU or instance."),
    _gpu("nvidia_gpu_jobId", _JOB_NUMBER, "The id of the job that holds the GPU."),
    _gpu("nvidia_gpu_jobUid", _UID, "The uid of that job's owner."),
)
# fmt: on


def create(flags: argparse.Namespace, node: Node) -> Schema:
    node_memory = _node_memory(node)

    def describe(job: Job) -> Iterator[PageEntry]:
        if not job.live or job.scheduler == "cgroup":
            return
        facts, key = job.facts, {"jobid": job.jobid}
        for gpu in job.gpus:
            yield _gpu_view(job, gpu)
        if not job.cgroup and job.source == "cgroup":
            return
        memory = facts.memory_requested or node_memory
        values = {_UID: facts.uid, _UNCONFINED_MEMORY: memory}
        yield PageEntry("jobstats", {**key, "step": "", "task": ""}, job.meter, values)
        yield PageEntry("jobstats_uid", key, job.meter)
        if flags.collect_username and facts.uid is not None:
            owner: Labels = {"uid": facts.uid, "username": facts.user or ""}
            yield PageEntry("jobstats_owner", {**key, **owner}, job.meter)
        if flags.collect_fullslurm:
            yield from _step_views(job, memory)

    return Schema(FAMILIES, describe)


def _step_views(job: Job, unconfined_memory: int | None) -> Iterator[PageEntry]:
    """A step with no limit of its own has its job's."""
    limits = filter(None, (job.meter.get(f.MEMORY_LIMIT), unconfined_memory))
    limit = next((limit for limit in limits if limit < 1 << 62), None)
    for name, step in job.steps.items():
        if not step.gone:
            key = {"jobid": job.jobid, "step": name, "task": ""}
            yield PageEntry("jobstats", key, step.meter, {_UNCONFINED_MEMORY: limit})


def _gpu_view(job: Job, gpu: Gpu) -> PageEntry:
    labels = {
        "GPU_I_ID": gpu.instance,
        "jobid": job.jobid,
        # The report tells a node's GPUs apart by this label.
        "minor_number": gpu.index if gpu.minor is None else gpu.minor,
        "name": gpu.model,
        "ordinal": gpu.index,
        "userid": job.facts.uid,
        "uuid": gpu.instance_uuid or gpu.uuid,
    }
    own = {_GPU_MEMORY: gpu.memory_total, _JOB_NUMBER: whole_number(job.jobid), _UID: job.facts.uid}
    return PageEntry("jobstats_gpu", labels, values=native.gpu_values(gpu, live=True) | own)


def _node_memory(node: Node) -> int | None:
    try:
        match = re.search(r"MemTotal: +([0-9]+) kB", read_text(node.proc / "meminfo"))
    except OSError:
        return None
    return int(match[1]) * 1024 if match else None
