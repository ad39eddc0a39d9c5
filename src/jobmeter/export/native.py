"""The native schema: the series of a job's facts and cgroup, and those that collectors declare."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from jobmeter.cgroup import readings as f
from jobmeter.export.schema import PageEntry, Schema
from jobmeter.model.allocation import Allocation
from jobmeter.model.hardware import UNKNOWN_HARDWARE, Hardware
from jobmeter.model.job import JobView, MeteredJob
from jobmeter.model.readings import Reading
from jobmeter.model.series import (
    JOB,
    JSON_ONLY,
    Family,
    Labels,
    LabelSet,
    Row,
    Sample,
    Values,
    in_units,
)

RUNNING = Reading("running")
EXIT_CODE = Reading("exit_code")
START_TIME = Reading("start_time")
END_TIME = Reading("end_time")
TIME_LIMIT = Reading("time_limit")
MEMORY_REQUESTED = Reading("memory_requested")
REQUEST_UNKNOWN = Reading("memory_request_unknown")
SCHEDULERS_CPUS = Reading("schedulers_cpus")
CONFINES_CORES = Reading("confines_cores")
NODES = Reading("nodes")
GPUS = Reading("gpus")
UNMEASURED = Reading("unmeasured")
CPUS_ARE_CORES = Reading("cpus_are_cores")
TASKS = Reading("tasks")
GIVEN_WHOLE_NODE = Reading("given_whole_node")
CPUSET_OF_WHOLE_NODE = Reading("cpuset_of_whole_node")  # where such a cpuset would prove it
SCHEDULERS_NODE_MEMORY = Reading("schedulers_node_memory")
KERNELS_NODE_MEMORY = Reading("kernels_node_memory")

# v1 copies a parent's cpuset into its children. v2 has no such file for a parent, and needs none.
_CPUSET_IS_OWN = (f.PARENT_CPUSET - f.CPUSET + CONFINES_CORES.otherwise(0)).otherwise(1)
CPUS = SCHEDULERS_CPUS.otherwise(f.CPUSET.when(_CPUSET_IS_OWN))
_HAS_WHOLE_CPUSET = (CPUS + 1 - f.CPUSET).otherwise(0)
CORES = f.CPUSET_CORES.when(_CPUSET_IS_OWN + _HAS_WHOLE_CPUSET).otherwise(CPUS.when(CPUS_ARE_CORES))
# A job that is counted one thread of each core still gets all threads of its cores.
_HAS_WHOLE_CORES = CPUS + 1 - f.CPUSET_CORES.otherwise(0)
_OWN_CPUSET = f.CPUSET.when(_CPUSET_IS_OWN).when(_HAS_WHOLE_CORES)
_WHOLE_NODE = GIVEN_WHOLE_NODE.otherwise(_OWN_CPUSET + 1 - CPUSET_OF_WHOLE_NODE).at_most(1)
_NODE_MEMORY = SCHEDULERS_NODE_MEMORY.otherwise(
    KERNELS_NODE_MEMORY.at_most(f.PARENT_MEMORY_LIMIT.otherwise(KERNELS_NODE_MEMORY))
)

_INFO, STEP, _OUTCOME = LabelSet(), LabelSet(["step"]), LabelSet(["outcome"])
_job = JOB.series

# fmt: off
JOB_FAMILIES = (
    _INFO.series("hpc_job_info", 1,
                 "Always 1. The labels describe the job, and those that are unknown are left out."),
    _job("hpc_job_running", RUNNING,
         "1 while the job runs, and 0 after it has ended, for as long as it is still served."),
    _job("hpc_job_suspended", f.SUSPENDED,
         "1 while the job is suspended. Needs a scheduler that reports this to the node."),
    _job("hpc_job_suspended_seconds_total", f.SUSPENDED_TIME,
         "Time for which the agent has seen the run suspended.", 9),
    _job("hpc_job_exit_code", EXIT_CODE,
         "The job's exit code, or 128 plus the number of the signal that killed it, if the "
         "scheduler reports it to the node."),
    _OUTCOME.series("hpc_job_outcome", 1,
                    "1 once the scheduler has stopped the run, if it reports that to the node. "
                    "The label gives the reason."),
    _job("hpc_job_start_time_seconds", START_TIME,
         "Unix time at which the run started, from the scheduler, or else when the agent saw it "
         "appear.", 3),
    _job("hpc_job_end_time_seconds", END_TIME,
         "Unix time at which the run ended, from the scheduler, or else when the agent saw it "
         "end.", 3),
    _job("hpc_job_unmeasured_seconds", UNMEASURED,
         "Time that is missing from the totals, because the run's cgroup was removed before the "
         "agent could read it. 0 if its length is unknown, and absent if nothing is missing.", 3),
    _job("hpc_job_time_limit_seconds", TIME_LIMIT,
         "The job's wall time limit."),
    _job("hpc_job_nodes", NODES,
         "Number of nodes in the whole job, if the scheduler reports it to the node."),
    _job("hpc_job_tasks", TASKS,
         "Number of tasks or MPI ranks in the whole job, if it was submitted with one."),
    _job("hpc_job_whole_node", _WHOLE_NODE.when(_WHOLE_NODE),
         "1 if the job was given the node exclusively, or all of its CPUs. Otherwise absent."),
    _job("hpc_job_node_memory_bytes", _NODE_MEMORY,
         "The most memory that a job can be given on this node, from the scheduler, or else the "
         "kernel's total or the limit of the cgroup above the job's."),
    _job("hpc_job_gpus", GPUS,
         "GPUs allocated on this node, whether or not they could be identified."),
    _job("hpc_job_cpus", CPUS,
         "CPUs allocated on this node, from the scheduler, or else from the job's own cpuset."),
    _job("hpc_job_cores", CORES,
         "Physical cores that the job's CPUs on this node belong to. With SMT, this is known only "
         "if the job has its own cpuset."),
    _job("hpc_job_cpuset_cpus", _OWN_CPUSET.when(f.CPUSET - CPUS),
         "CPUs in the job's cpuset, if its cores have more hardware threads than the job was "
         "allocated. Otherwise absent."),
    _job("hpc_job_cpu_usage_seconds_total", f.CPU_USAGE,
         "CPU time used.", 9),
    _job("hpc_job_cpu_user_seconds_total", f.CPU_USER,
         "CPU time in user mode.", 9),
    _job("hpc_job_cpu_system_seconds_total", f.CPU_SYSTEM,
         "CPU time in the kernel.", 9),
    _job("hpc_job_cpu_throttled_seconds_total", f.CPU_THROTTLED,
         "Time for which a CPU quota throttled the job.", 9),
    _job("hpc_job_cpu_window_max_cores", f.CPU_WINDOW_MAX,
         "Cores in use in the busiest sampling interval within the last --sampler.window.", 6),
    Family("hpc_job_cpu_busy_ratio", "histogram",
           "Cores in use divided by CPUs allocated, observed once in each sampling interval.", JOB,
           [*(Row(bucket.when(CPUS), labels={"le": str(bound)}, suffix="_bucket")
              for bound, bucket in zip((*f.BUSY_BOUNDS, "+Inf"), f.BUSY_BUCKETS, strict=True)),
            Row(f.BUSY_SUM.when(CPUS), 6, suffix="_sum"),
            Row(f.BUSY_BUCKETS[-1].when(CPUS), suffix="_count")]),
    _job("hpc_job_memory_usage_bytes", f.MEMORY_USAGE,
         "Memory in use as the kernel charges it, including page cache. In process mode, "
         "anonymous plus shared memory."),
    _job("hpc_job_memory_limit_bytes", f.MEMORY_LIMIT.if_limited(),
         "The memory limit that the kernel enforces."),
    _job("hpc_job_memory_requested_bytes", MEMORY_REQUESTED,
         "This node's share of the memory requested, if the scheduler reports it to the node."),
    _job("hpc_job_memory_request_unknown", REQUEST_UNKNOWN.when(f.MEMORY_LIMIT.if_limited()),
         "1 if the memory request is unknown and the memory limit may differ from it. Otherwise "
         "absent."),
    _job("hpc_job_memory_peak_bytes", f.MEMORY_PEAK.otherwise(f.MEMORY_SEEN_PEAK),
         "Peak memory usage, from the kernel, or the highest sample if the kernel keeps no peak."),
    _job("hpc_job_memory_window_max_bytes", f.MEMORY_WINDOW_MAX,
         "The highest memory usage within the last --sampler.window."),
    _job("hpc_job_memory_anon_bytes", f.MEMORY_ANON,
         "Anonymous memory: heaps and stacks."),
    _job("hpc_job_memory_shmem_bytes", f.MEMORY_SHMEM,
         "Shared memory, and files in tmpfs."),
    _job("hpc_job_memory_cache_bytes", f.MEMORY_CACHE,
         "Page cache, without shared memory."),
    _job("hpc_job_memory_mapped_bytes", f.MEMORY_MAPPED,
         "The part of the page cache that is mapped or locked."),
    _job("hpc_job_memory_hugetlb_bytes", f.MEMORY_HUGETLB,
         "Memory in huge pages from the node's pool. It usually counts towards neither the memory "
         "usage nor the limit."),
    _job("hpc_job_memory_working_set_bytes", f.MEMORY_USAGE - f.MEMORY_INACTIVE_FILE,
         "Memory usage minus inactive file pages."),
    _job("hpc_job_memory_swap_bytes", f.MEMORY_SWAP,
         "Swap in use."),
    _job("hpc_job_memory_resident_peak_bytes", f.RESIDENT_PEAK,
         "The highest sum of anonymous and shared memory that was sampled."),
    _job("hpc_job_memory_needed_peak_bytes", f.NEEDED_PEAK,
         "Peak of the memory that the job could not do without. Base the next request on this."),
    _job("hpc_job_memory_major_faults_total", f.MAJOR_FAULTS,
         "Major page faults, which had to wait for storage."),
    _job("hpc_job_oom_kills_total", f.OOM_KILLS,
         "Processes that the OOM killer has killed, in all steps. On cgroup v1 this is a lower "
         "bound."),
    Family("hpc_job_pressure_stall_seconds_total", "counter",
           "Time in which some, or all, of the job's tasks waited for a resource (PSI).", JOB,
           [Row(stall, 9, {"resource": resource, "kind": kind})
            for (resource, kind), stall in f.STALLS.items()]),
    Family("hpc_job_io_read_bytes_total", "counter",
           "Bytes read from a block device.", JOB, [Row(f.IO_READ, spread="device")]),
    Family("hpc_job_io_written_bytes_total", "counter",
           "Bytes written to a block device.", JOB, [Row(f.IO_WRITTEN, spread="device")]),
    _job("hpc_job_processes", f.PROCESSES,
         "Number of processes in the job's cgroup and all cgroups below it."),
    _job("hpc_job_threads", f.THREADS,
         "Number of threads in the job's cgroup and all cgroups below it."),
)

# fmt: on

JSON_FAMILIES = (
    JSON_ONLY.series("hpc_job_processes_peak", f.PROCESSES_PEAK, "The most processes counted."),
    JSON_ONLY.series("hpc_job_threads_peak", f.THREADS_PEAK, "The most threads counted."),
)

# Slurm sets a step's limits below its directory, and accounts nothing else to steps.
_ONLY_FOR_JOBS = {
    *("info", "suspended", "suspended_seconds_total", "exit_code", "outcome"),
    *("start_time_seconds", "end_time_seconds", "unmeasured_seconds"),
    *("time_limit_seconds", "nodes", "gpus", "cpus", "cores", "cpu_busy_ratio"),
    *("tasks", "whole_node", "node_memory_bytes", "cpuset_cpus"),
    *("memory_limit_bytes", "memory_requested_bytes", "memory_request_unknown"),
}
STEP_FAMILIES = tuple(
    replace(
        family,
        name=family.name.replace("hpc_job_", "hpc_step_"),
        help=f"As {family.name}, for one step.",
        label_set=STEP,
    )
    for family in JOB_FAMILIES
    if family.name.removeprefix("hpc_job_") not in _ONLY_FOR_JOBS
)


def key_labels(job: JobView) -> Labels:
    return {"jobid": job.jobid, "run": job.run}


def info_labels(job: JobView) -> Labels:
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


def schema(
    declared: Sequence[Family], shown: bool = True, hardware: Hardware = UNKNOWN_HARDWARE
) -> Schema:
    """The JSON and the histogram need its readings even where the page does not show them."""
    label_sets = {family.label_set for family in declared}

    def describe(job: MeteredJob) -> Iterator[PageEntry]:
        entries = _describe(job, label_sets, hardware)
        return entries if shown else (replace(entry, labels=None) for entry in entries)

    return Schema((*JOB_FAMILIES, *declared, *STEP_FAMILIES, *JSON_FAMILIES), describe)


def describe_node(samples: Iterable[Sample]) -> Iterator[PageEntry]:
    for sample in samples:
        yield PageEntry(sample.label_set, sample.own_labels, values=sample.values)


def _describe(
    job: MeteredJob, label_sets: Collection[LabelSet], hardware: Hardware
) -> Iterator[PageEntry]:
    view = job.view
    facts, allocation, key = view.facts, view.facts.allocation, key_labels(view)
    values = {
        RUNNING: int(not view.has_ended),
        f.SUSPENDED: facts.suspended and not view.has_ended,
        EXIT_CODE: facts.exit_code,
        START_TIME: in_units(view.start_time, 3),
        END_TIME: in_units(view.end_time, 3),
        UNMEASURED: in_units(view.unmeasured_seconds, 3),
        TIME_LIMIT: facts.time_limit,
        MEMORY_REQUESTED: allocation.memory_bytes,
        REQUEST_UNKNOWN: allocation.has_misleading_limit or None,
        SCHEDULERS_CPUS: allocation.cpus,
        CONFINES_CORES: allocation.confines_cores,
        NODES: allocation.nodes,
        GPUS: allocation.gpus,
        TASKS: allocation.tasks,
        **_of_node(allocation, hardware),
    }
    yield PageEntry(JOB, key, job.meter, values)
    yield PageEntry(_INFO, info_labels(view), job.meter)
    if view.outcome:
        yield PageEntry(_OUTCOME, {**key, "outcome": view.outcome}, job.meter)
    for sample in view.samples:
        if sample.label_set in label_sets:  # the others are some other schema's
            yield PageEntry(sample.label_set, {**key, **sample.own_labels}, values=sample.values)
    for name, meter in job.step_meters.items():
        yield PageEntry(STEP, {**key, "step": name}, meter, {RUNNING: view.steps[name]})


def _of_node(allocation: Allocation, hardware: Hardware) -> Values:
    node_cpus = allocation.node_cpus or hardware.cpus
    # One CPU is the least that a job gets, however many jobs the node takes.
    has_all_cpus = (allocation.cpus or 0) > 1 and allocation.cpus == node_cpus
    is_whole = (
        (has_all_cpus or None) if allocation.is_exclusive is None else allocation.is_exclusive
    )
    # Where a scheduler hands out more CPUs than there are, jobs' cpusets overlap.
    is_overbooked = max(node_cpus or 0, allocation.cpus or 0) > (hardware.cpus or 0)
    return {
        CPUS_ARE_CORES: hardware.cpus_are_cores,
        GIVEN_WHOLE_NODE: is_whole,
        CPUSET_OF_WHOLE_NODE: None if is_overbooked else hardware.cpus,
        SCHEDULERS_NODE_MEMORY: allocation.node_memory_bytes,
        KERNELS_NODE_MEMORY: hardware.memory_bytes,
    }
