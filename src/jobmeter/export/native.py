"""The table that defines every native job series. docs/series.md is generated from it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from jobmeter.cgroup import readings as f
from jobmeter.jobs.job import Job
from jobmeter.model.gpus import Gpu
from jobmeter.model.readings import Reading
from jobmeter.model.series import Family, Labels, PageEntry, Row, in_units, series

RUNNING = Reading("running")
SUSPENDED = Reading("suspended")
EXIT_CODE = Reading("exit_code")
START_TIME = Reading("start_time")
END_TIME = Reading("end_time")
TIME_LIMIT = Reading("time_limit")
MEMORY_REQUESTED = Reading("memory_requested")
SCHEDULERS_CPUS = Reading("schedulers_cpus")
CONFINES_CORES = Reading("confines_cores")
GPU_SHARED = Reading("gpu_shared")
GPU_UTILIZATION = Reading("gpu_utilization")
GPU_MEMORY_USED = Reading("gpu_memory_used")
GPU_ENERGY = Reading("gpu_energy")

# v1 copies a parent's cpuset into its children. v2 has no such file for a parent, and needs none.
_CPUSET_IS_OWN = (f.PARENT_CPUSET - f.CPUSET + CONFINES_CORES.otherwise(0)).otherwise(1)
CPUS = SCHEDULERS_CPUS.otherwise(f.CPUSET.when(_CPUSET_IS_OWN))

_job = partial(series, "job")
_gpu = partial(series, "gpu")

# fmt: off
JOB_FAMILIES = (
    series("info", "hpc_job_info", 1,
           "1, with what is known of the job. What is unknown is left out."),
    _job("hpc_job_running", RUNNING,
         "1, then 0 while the finished job lingers."),
    _job("hpc_job_suspended", SUSPENDED,
         "1 while the job is suspended, where the scheduler tells the node."),
    _job("hpc_job_exit_code", EXIT_CODE,
         "The exit code, or 128 plus the fatal signal, where the scheduler tells the node."),
    _job("hpc_job_start_time_seconds", START_TIME,
         "When the run started: the scheduler's time, else when the agent saw it appear.", 3),
    _job("hpc_job_end_time_seconds", END_TIME,
         "When the agent saw the run end.", 3),
    _job("hpc_job_time_limit_seconds", TIME_LIMIT,
         "The wall time allowed."),
    _job("hpc_job_cpus", CPUS,
         "CPUs allocated on this node: the scheduler's figure, else the job's own cpuset."),
    _job("hpc_job_cpu_usage_seconds_total", f.CPU_USAGE,
         "CPU time used.", 9),
    _job("hpc_job_cpu_user_seconds_total", f.CPU_USER,
         "CPU time in user mode.", 9),
    _job("hpc_job_cpu_system_seconds_total", f.CPU_SYSTEM,
         "CPU time in the kernel.", 9),
    _job("hpc_job_cpu_throttled_seconds_total", f.CPU_THROTTLED,
         "Time held back by a CPU quota.", 9),
    _job("hpc_job_cpu_window_max_cores", f.CPU_WINDOW_MAX,
         "Cores in use in the busiest interval of the window.", 6),
    Family("hpc_job_cpu_busy_ratio", "histogram",
           "Cores in use over CPUs allocated, observed once in each interval.", "job",
           [*(Row(bucket.when(CPUS), labels={"le": str(bound)}, suffix="_bucket")
              for bound, bucket in zip((*f.BUSY_BOUNDS, "+Inf"), f.BUSY_BUCKETS, strict=True)),
            Row(f.BUSY_SUM.when(CPUS), 6, suffix="_sum"),
            Row(f.BUSY_BUCKETS[-1].when(CPUS), suffix="_count")]),
    _job("hpc_job_memory_usage_bytes", f.MEMORY_USAGE,
         "Memory as the kernel charges it, page cache included. From processes: anon plus shmem."),
    _job("hpc_job_memory_limit_bytes", f.MEMORY_LIMIT.if_limited(),
         "The limit that the kernel enforces."),
    _job("hpc_job_memory_requested_bytes", MEMORY_REQUESTED,
         "This node's share of the memory requested, where the scheduler tells the node."),
    _job("hpc_job_memory_peak_bytes", f.MEMORY_PEAK.otherwise(f.MEMORY_SEEN_PEAK),
         "The highest usage: the kernel's peak, or ours where it keeps none."),
    _job("hpc_job_memory_window_max_bytes", f.MEMORY_WINDOW_MAX,
         "The highest usage within the window."),
    _job("hpc_job_memory_anon_bytes", f.MEMORY_ANON,
         "Anonymous memory: heaps and stacks."),
    _job("hpc_job_memory_shmem_bytes", f.MEMORY_SHMEM,
         "Shared memory, and files in tmpfs."),
    _job("hpc_job_memory_cache_bytes", f.MEMORY_FILE - f.MEMORY_SHMEM.otherwise(0),
         "Page cache, without shared memory."),
    _job("hpc_job_memory_working_set_bytes", f.MEMORY_USAGE - f.MEMORY_INACTIVE_FILE,
         "Usage less inactive file pages."),
    _job("hpc_job_memory_swap_bytes", f.MEMORY_SWAP,
         "Swap in use."),
    _job("hpc_job_memory_resident_peak_bytes", f.RESIDENT_PEAK,
         "The highest anon plus shmem seen: what to request next time."),
    _job("hpc_job_memory_major_faults_total", f.MAJOR_FAULTS,
         "Page faults that waited for storage."),
    _job("hpc_job_oom_kills_total", f.OOM_KILLS,
         "Processes killed for lack of memory, in all steps. On cgroup v1 a lower bound."),
    Family("hpc_job_pressure_stall_seconds_total", "counter",
           "Time in which some, or all, of the job's tasks waited for a resource.", "job",
           [Row(stall, 9, {"resource": resource, "kind": kind})
            for (resource, kind), stall in f.STALLS.items()]),
    Family("hpc_job_io_read_bytes_total", "counter",
           "Bytes read from a block device.", "job", [Row(f.IO_READ, spread="device")]),
    Family("hpc_job_io_written_bytes_total", "counter",
           "Bytes written to a block device.", "job", [Row(f.IO_WRITTEN, spread="device")]),
    _job("hpc_job_processes", f.PROCESSES,
         "Processes, in the job's whole tree of cgroups."),
    _job("hpc_job_threads", f.THREADS,
         "Threads, in the job's whole tree of cgroups."),
)

GPU_FAMILIES = (
    _gpu("hpc_job_gpu_info", 1,
         "1 for each GPU or MIG instance that the job holds."),
    _gpu("hpc_job_gpu_shared", GPU_SHARED,
         "1 while another job holds the same GPU or instance."),
    _gpu("hpc_job_gpu_utilization_ratio", GPU_UTILIZATION,
         "The share of time in which the job had a kernel running on the GPU.", 4),
    _gpu("hpc_job_gpu_memory_used_bytes", GPU_MEMORY_USED,
         "The job's memory on the GPU."),
    _gpu("hpc_job_gpu_energy_joules_total", GPU_ENERGY,
         "Energy that the GPU has used while the job held it.", 3),
)
# fmt: on

# Slurm sets a step's limits below its directory, and accounts nothing else to steps.
_NOT_FOR_STEPS = ("info", "suspended", "exit", "_time_", "cpus", "busy", "limit", "requested")
STEP_FAMILIES = tuple(
    replace(
        family,
        name=family.name.replace("hpc_job_", "hpc_step_"),
        help=f"As {family.name}, for one step.",
        label_set="step",
    )
    for family in JOB_FAMILIES
    if not any(word in family.name for word in _NOT_FOR_STEPS)
)


def key_labels(job: Job) -> Labels:
    return {"jobid": job.jobid, "run": job.run}


def info_labels(job: Job) -> Labels:
    facts = job.facts
    return {
        **key_labels(job),
        "scheduler": job.scheduler,
        "source": job.source,
        "user": job.user,
        "uid": facts.uid,
        "account": facts.account or None,
        "project": facts.project or None,
        "queue": facts.queue or None,
        "name": facts.name or None,
        "array_id": facts.array_id or None,
        "array_index": facts.array_index or None,
    }


def gpu_labels(gpu: Gpu) -> Labels:
    return {"gpu": gpu.index, "uuid": gpu.uuid, "gpu_instance": gpu.instance}


def gpu_values(gpu: Gpu, live: bool) -> dict[Reading, int | None]:
    return {
        GPU_SHARED: gpu.shared,
        GPU_UTILIZATION: in_units(gpu.utilization, 4) if live else None,
        GPU_MEMORY_USED: gpu.memory_used if live else None,
        GPU_ENERGY: in_units(gpu.energy_joules, 3),
    }


def describe(job: Job) -> Iterator[PageEntry]:
    facts, key = job.facts, key_labels(job)
    values = {
        RUNNING: int(job.live),
        SUSPENDED: facts.suspended and job.live,
        EXIT_CODE: facts.exit_code,
        START_TIME: in_units(job.start_time, 3),
        END_TIME: in_units(job.end_time, 3),
        TIME_LIMIT: facts.time_limit,
        MEMORY_REQUESTED: facts.memory_requested,
        SCHEDULERS_CPUS: facts.cpus,
        CONFINES_CORES: facts.confines_cores,
    }
    yield PageEntry("job", key, job.meter, values)
    yield PageEntry("info", info_labels(job), job.meter)
    for gpu in job.gpus:
        yield PageEntry("gpu", {**key, **gpu_labels(gpu)}, values=gpu_values(gpu, job.live))
    for name, step in job.steps.items():
        running = int(job.live and not step.gone)
        yield PageEntry("step", {**key, "step": name}, step.meter, {RUNNING: running})
