"""Small nodes written by hand, in the formats of the kernel and of PBS."""

import shutil
import struct
import sys
import time
from pathlib import Path

from tests.support.pages import read_once

MIB = 1 << 20
V1_UNLIMITED = 9223372036854771712

V1_FILES = {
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


def command(name):
    """One of the commands that installing the project makes."""
    return Path(sys.executable).with_name(name)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = "\n".join(f"{key} {value}" for key, value in content.items())
    file.write_text(f"{content}\n")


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


def pbs_job_file(attributes, header=1096):
    """By default as pbs_exporter expects PBS Professional to lay it out."""
    content = bytes(header)
    for key, value in attributes.items():
        if value is None:
            continue
        name, _, resource = key.encode().partition(b".")
        value = value if isinstance(value, bytes) else str(value).encode()
        strings = [name + b"\0", resource and resource + b"\0", value + b"\0"]
        lengths = [len(string) for string in strings]
        content += struct.pack("<6i", 104 + sum(lengths), *lengths, 0, 0)
        content += b"".join(strings) + bytes(80)
    return content + struct.pack("<6i", -711, 0, 0, 0, 0, 0)


class Node:
    def __init__(self, rootfs, version, hostname="n1"):
        self.rootfs, self.version = rootfs, version
        self.root = rootfs / "sys/fs/cgroup"
        self.spool = rootfs / "var/spool/pbs/mom_priv/jobs"
        self.cpuacct = "cpu,cpuacct"
        self.root.mkdir(parents=True)
        write(rootfs / "etc/hostname", hostname)
        write(rootfs / "etc/passwd", "alice:x:4001:4001::/:/bin/sh")
        if version == "v2":
            write(self.root / "cgroup.controllers", "cpuset cpu io memory hugetlb pids")

    def cgroup(self, path, changes=None):
        """A file that is changed to None is missing. Changes to a keyed file are merged."""
        files = dict(V2_FILES if self.version == "v2" else V1_FILES)
        for name, content in (changes or {}).items():
            files[name] = files.get(name, {}) | content if isinstance(content, dict) else content
        if self.version == "v1":
            files = {"cgroup.procs": "101", "tasks": "101\n102"} | files
        for name, content in files.items():
            if content is not None:
                write(self.root / self._hierarchy(name) / path / name, content)

    def remove(self, path):
        for directory in [self.root / path, *(top / path for top in self.root.iterdir())]:
            shutil.rmtree(directory, ignore_errors=True)

    def pbs_job(self, jobid="7", attributes=None, files=None, directory=None, header=1096):
        self.pbs_file(jobid, attributes, header)
        parent = "jobs" if self.version == "v2" else "jobid"
        path = directory or f"pbs_jobs.service/{parent}/{jobid}.srv"
        self.cgroup(path, files)
        return path

    def pbs_file(self, jobid, attributes=None, header=1096):
        self.spool.mkdir(parents=True, exist_ok=True)
        content = pbs_job_file(pbs_attributes(f"{jobid}.srv") | (attributes or {}), header)
        (self.spool / "draft").write_bytes(content)
        (self.spool / "draft").replace(self.spool / f"{jobid}.srv.JB")

    def page(self, schema, *flags):
        return read_once(self.rootfs, f"--metrics.schema={schema}", *flags)

    def _hierarchy(self, file):
        controller = file.partition(".")[0]
        if self.version == "v2":
            return ""
        return self.cpuacct if controller in ("cpuacct", "cgroup", "tasks") else controller
