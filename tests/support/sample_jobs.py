"""Jobs for a fake node in which every file and attribute has a value of its own.

The schemas of other tools serve many of them, and a test can tell which one a series came from.
"""

import time

from tests.support.fake_node import MIB, FakeNode
from tests.support.fake_node.pbs import PROFESSIONAL

V1_FILES = {
    "cgroup.procs": "101",
    "tasks": "101\n102",
    "cpuacct.usage": 12_345_678_901,
    "cpuacct.stat": {"user": 1010, "system": 224},
    "cpuset.cpus": "2-3,6",
    "memory.usage_in_bytes": 100 * MIB,
    "memory.limit_in_bytes": 200 * MIB,
    "memory.failcnt": 7,
    "memory.memsw.usage_in_bytes": 103 * MIB,
    "memory.memsw.limit_in_bytes": 250 * MIB,
    "memory.memsw.failcnt": 2,
    "memory.stat": {
        "pgfault": 10,
        "pgmajfault": 1,
        "total_cache": 58 * MIB,
        "total_rss": 40 * MIB,
        "total_shmem": 16 * MIB,
        "total_mapped_file": 5 * MIB,
        "total_pgfault": 900,
        "total_pgmajfault": 9,
        "total_inactive_anon": 45 * MIB,
        "total_active_anon": 11 * MIB,
        "total_inactive_file": 30 * MIB,
        "total_active_file": 12 * MIB,
    },
}
V2_FILES = {
    "cgroup.controllers": "cpuset memory",
    "cgroup.events": {"populated": 1},
    "cgroup.procs": "101",
    "cgroup.threads": "101\n102",
    "cpu.stat": {"usage_usec": 12_345_678, "user_usec": 10_100_000, "system_usec": 2_245_678},
    "cpuset.cpus": "2-3,6",
    "cpuset.cpus.effective": "2-3,6",
    "memory.current": 100 * MIB,
    "memory.max": 200 * MIB,
    "memory.swap.current": 3 * MIB,
    "memory.swap.max": 50 * MIB,
    "memory.events": {"max": 7, "oom": 4, "oom_kill": 1},
    "memory.stat": {
        "anon": 40 * MIB,
        "file": 58 * MIB,
        "shmem": 16 * MIB,
        "file_mapped": 5 * MIB,
        "swapcached": 1 * MIB,
        "inactive_anon": 45 * MIB,
        "active_anon": 11 * MIB,
        "inactive_file": 30 * MIB,
        "active_file": 12 * MIB,
        "pgfault": 900,
        "pgmajfault": 9,
    },
}


def sample_node(rootfs, version, hostname="n1", cpuacct="cpu,cpuacct"):
    node = FakeNode(rootfs, version, hostname=hostname, users={"alice": 4001}, cpuacct=cpuacct)
    node.pbs.server, node.pbs.layout = "srv", dict(PROFESSIONAL)
    if version == "v2":
        node.write("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory hugetlb pids\n")
    return node


def sample_cgroup(node, path, changes=None):
    """A file that is changed to None is missing. Changes to a keyed file are merged."""
    files = dict(V2_FILES if node.version == "v2" else V1_FILES)
    for name, content in (changes or {}).items():
        files[name] = files.get(name, {}) | content if isinstance(content, dict) else content
    return node.cgroup(path, files=files)


def pbs_attributes(name, host="n1"):
    return {
        "Job_Name": "solver",
        "job_state": "R",
        "substate": 42,
        "queue": "workq",
        "project": "fusion",
        "euser": "alice",
        "hashname": name,
        "run_count": 1,
        "stime": int(time.time()),
        "mtime": int(time.time()),
        "exec_host2": f"{host}:15002/0*3",
        "exec_vnode": f"({host}[0]:ncpus=3:mem=204800kb)",
        "schedselect": "1:ncpus=3:mem=200mb",
        "Resource_List.mem": "200mb",
        "Resource_List.ncpus": 3,
        "Resource_List.place": "free",
        "Resource_List.walltime": "01:00:00",
    }


def sample_pbs_file(node, jobid, attributes=None):
    node.pbs.job(jobid, **pbs_attributes(f"{jobid}.srv") | (attributes or {}))


def sample_pbs_job(node, jobid="7", attributes=None, files=None, directory=None):
    """Returns its cgroup."""
    sample_pbs_file(node, jobid, attributes)
    parent = "jobs" if node.version == "v2" else "jobid"
    return sample_cgroup(node, directory or f"pbs_jobs.service/{parent}/{jobid}.srv", files)
