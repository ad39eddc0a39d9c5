"""cgroup_exporter's series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jobmeter import __version__
from jobmeter.cgroup import readings as f
from jobmeter.compat import readings as r
from jobmeter.compat.cgroup_exporter.cpusets import CPU_LIST
from jobmeter.compat.cgroup_exporter.executables import EXECUTABLE, INSTANCES
from jobmeter.compat.cgroup_exporter.paths import CgroupPaths
from jobmeter.export import labels
from jobmeter.export.schema import PageEntry, Schema
from jobmeter.model.job import JobView, MeteredJob
from jobmeter.model.node import Node
from jobmeter.model.readings import Formula
from jobmeter.model.series import Family, LabelSet

_CGROUP, _OWNER = LabelSet(), LabelSet()
# On v1 that program knows only what has a directory under cpuacct.
_ACCOUNTED = r.is_present(f.CPU_USAGE)
_ON_V1 = r.is_present(r.LIMIT_HITS_V1)


def _gauge(name: str, value: Formula, help: str, decimals: int = 0) -> Family:
    return _CGROUP.series(f"cgroup_{name}", value.otherwise(0).when(_ACCOUNTED), help, decimals)


def _seconds(name: str, value: Formula, help: str) -> Family:
    return replace(_gauge(name, value, help, 9), type="counter")


# fmt: off
FAMILIES = (
    _seconds("cpu_total_seconds", f.CPU_USAGE, "CPU time used."),
    _seconds("cpu_user_seconds", f.CPU_USER, "CPU time in user mode."),
    _seconds("cpu_system_seconds", f.CPU_SYSTEM, "CPU time in the kernel."),
    _gauge("cpus", f.CPUSET, "CPUs in the cgroup's own cpuset, or 0."),
    _gauge("memory_rss_bytes", f.MEMORY_ANON, "Anonymous memory: heaps and stacks."),
    _gauge("memory_cache_bytes", f.MEMORY_FILE, "Page cache, shared memory included."),
    _gauge("memory_used_bytes", f.MEMORY_USAGE, "Memory as the kernel charges it."),
    _gauge("memory_total_bytes", f.MEMORY_LIMIT, "The memory limit; above 1e18 means none."),
    _gauge("memory_fail_count", r.LIMIT_HITS_V1.otherwise(r.OOM_EVENTS_V2),
           "Times that usage met the limit (v1), or that nothing could be freed there (v2)."),
    _gauge("memsw_used_bytes", r.MEMSW_USAGE_V1.otherwise(f.MEMORY_SWAP),
           "Memory plus swap (v1), or swap alone (v2)."),
    _gauge("memsw_total_bytes", r.MEMSW_LIMIT_V1.otherwise(r.SWAP_LIMIT_V2),
           "The limit on memory plus swap (v1), or on swap alone (v2)."),
    _CGROUP.series("cgroup_memsw_fail_count",
           r.MEMSW_HITS_V1.otherwise(0).when(_ON_V1).when(_ACCOUNTED),
           "Times that memory plus swap met its limit. v1 only."),
    CPU_LIST.series("cgroup_cpu_info", r.one_when(_ACCOUNTED),
           "1, with the CPUs in the cgroup's own cpuset."),
    _OWNER.series("cgroup_info", r.one_when(_ACCOUNTED),
           "1, with the owner of a job or of a user's slice."),
    EXECUTABLE.series("cgroup_process_exec_count", INSTANCES,
           "Processes that run one executable."),
)
# fmt: on

_OWN_TEXT = f"""\
# HELP cgroup_exporter_build_info 1, with the version of the program that stands in for it.
# TYPE cgroup_exporter_build_info gauge
cgroup_exporter_build_info{{version="jobmeter-{__version__}"}} 1
""".encode()
_ERROR_HEADER = b"""\
# HELP cgroup_exporter_collect_error 1 for each of --config.paths that does not exist.
# TYPE cgroup_exporter_collect_error gauge
"""


def create(node: Node) -> Schema:
    paths = CgroupPaths(node.flags)

    def describe(metered: MeteredJob) -> Iterator[PageEntry]:
        if not paths.include(job := metered.view):
            return
        facts, key = job.facts, {"cgroup": f"/{job.cgroup_path}"}
        yield PageEntry(_CGROUP, key, metered.meter)
        is_watched = job.scheduler == "cgroup"
        if facts.uid is not None or not is_watched:
            owner = {
                "jobid": "" if is_watched else job.jobid,
                "uid": "" if facts.uid is None else facts.uid,
                "username": facts.user or "",
            }
            yield PageEntry(_OWNER, {**key, **owner}, metered.meter)
        for sample in job.samples:
            if sample.label_set is CPU_LIST:
                yield PageEntry(CPU_LIST, {**key, **sample.labels}, metered.meter)
            elif sample.label_set is EXECUTABLE:
                yield PageEntry(EXECUTABLE, {**key, **sample.labels}, values=sample.values)

    def other_text(jobs: Sequence[JobView]) -> bytes:
        errors = b"".join(
            b"cgroup_exporter_collect_error{%s} 1\n" % labels.render({"cgroup": path})
            for path in paths.missing(node.cgroups, jobs)
        )
        return _OWN_TEXT + (errors and _ERROR_HEADER + errors)

    return Schema(FAMILIES, describe, other_text)
