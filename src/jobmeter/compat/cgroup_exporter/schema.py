"""cgroup_exporter's series. docs/migration.md lists where ours differ."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from jobmeter import __version__
from jobmeter.cgroup import readings as f
from jobmeter.compat import readings as r
from jobmeter.compat.cgroup_exporter.details import Details, DetailsReader
from jobmeter.compat.cgroup_exporter.paths import CgroupPaths
from jobmeter.export import labels
from jobmeter.jobs.job import Job
from jobmeter.model.node import Node
from jobmeter.model.readings import Formula, Reading
from jobmeter.model.series import Family, PageEntry, Schema, series

_INSTANCES = Reading("instances")
# On v1 that program knows only what has a directory under cpuacct.
_ACCOUNTED = r.is_present(f.CPU_USAGE)
_ON_V1 = r.is_present(r.LIMIT_HITS_V1)


def _gauge(name: str, value: Formula, help: str, decimals: int = 0) -> Family:
    return series("cgroup", f"cgroup_{name}", value.otherwise(0).when(_ACCOUNTED), help, decimals)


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
    series("cgroup", "cgroup_memsw_fail_count",
           r.MEMSW_HITS_V1.otherwise(0).when(_ON_V1).when(_ACCOUNTED),
           "Times that memory plus swap met its limit. v1 only."),
    series("cgroup_cpus", "cgroup_cpu_info", r.one_when(_ACCOUNTED),
           "1, with the CPUs in the cgroup's own cpuset."),
    series("cgroup_owner", "cgroup_info", r.one_when(_ACCOUNTED),
           "1, with the owner of a job or of a user's slice."),
    series("cgroup_exec", "cgroup_process_exec_count", _INSTANCES,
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


def create(flags: argparse.Namespace, node: Node) -> Schema:
    paths = CgroupPaths(flags.config_paths or ())
    known: dict[Job, Details] = {}

    def describe(job: Job) -> Iterator[PageEntry]:
        if not (job.cgroup and paths.include(job)):
            return
        facts, key = job.facts, {"cgroup": f"/{job.cgroup_path}"}
        details = known.setdefault(job, Details())
        yield PageEntry("cgroup", key, job.meter)
        yield PageEntry("cgroup_cpus", {**key, "cpus": labels.Whole(details.cpus)}, job.meter)
        is_watched = job.scheduler == "cgroup"
        if facts.uid is not None or not is_watched:
            owner = {
                "jobid": "" if is_watched else job.jobid,
                "uid": "" if facts.uid is None else facts.uid,
                "username": facts.user or "",
            }
            yield PageEntry("cgroup_owner", {**key, **owner}, job.meter)
        for executable, count in details.executables.items():
            yield PageEntry("cgroup_exec", {**key, "exec": executable}, values={_INSTANCES: count})

    def other_text() -> bytes:
        errors = b"".join(
            b"cgroup_exporter_collect_error{%s} 1\n" % labels.render({"cgroup": path})
            for path in paths.missing(node.cgroups, list(known))
        )
        return _OWN_TEXT + (errors and _ERROR_HEADER + errors)

    longest_executable = flags.collect_proc_max_exec if flags.collect_proc else None
    reader = partial(DetailsReader, known, longest_executable)
    return Schema(FAMILIES, describe, other_text, paths.globs, reader)
