"""A node of plain files that a test changes, and an agent on it whose clock the test moves."""

import os
import shutil
import socket
import struct

from tests.support.recordings import call_hook

MIB = 1 << 20
SCOPE = "system.slice/slurmstepd.scope"
PBS_JOBS = "pbs_jobs.service/jobid"
_STEP_NUMBERS = {"batch": 4294967291, "extern": 4294967292}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else str(content).encode())


def pbs_job_file(attributes, overhead=96, header=896):
    """The layout of OpenPBS 23, or with other sizes that of another build."""

    def record(name, resource, value):
        strings = [name + b"\0", resource and resource + b"\0", value + b"\0?"]
        lengths = list(map(len, strings))
        head = b"\xee" * 72 + struct.pack("<4i", overhead + sum(lengths), *lengths) + bytes(8)
        return head + b"".join(strings) + bytes(overhead - 96)

    records = (
        record(*os.fsencode(key).partition(b".")[::2], os.fsencode(str(value)))
        for key, value in attributes.items()
    )
    end = bytes(72) + struct.pack("<i", -711) + bytes(20)
    return struct.pack("<i", 2200).ljust(header, b"\0") + b"".join(records) + end


class Cgroup:
    """Writes the files that the kernel would, for one cgroup in every hierarchy."""

    def __init__(self, node, path, **figures):
        self._node = node
        self.path = path
        self.cpu, self.memory, self.limit, self.oom_kills = 0.0, MIB, None, 0
        self.pids, self.cpuset = [100], ""
        self.anon = self.peak = None
        self.set(**figures)

    def directory(self, controller="memory"):
        return self._node.cgroups / ("" if self._node.version == "v2" else controller) / self.path

    def set(self, **figures):
        assert figures.keys() <= vars(self).keys()
        vars(self).update(figures)
        files = self._v2_files() if self._node.version == "v2" else self._v1_files()
        for (controller, name), content in files.items():
            if content is not None:
                write(self.directory(controller) / name, f"{content}\n".lstrip("\n"))

    def remove(self):
        # Moved aside, since a file system gives a freed inode to the next directory at once.
        for directory in {self.directory(name) for name in ("cpuacct", "cpuset", "memory")}:
            directory.rename(self._node.rootfs / f"removed-{directory.stat().st_ino}")

    def _v2_files(self):
        usec, pids = round(self.cpu * 1e6), "\n".join(map(str, self.pids))
        anon = self.memory if self.anon is None else self.anon
        files = {
            "cgroup.procs": pids,
            "cgroup.threads": pids,
            "cgroup.events": f"populated {int(bool(self.pids))}\nfrozen 0",
            "cpu.stat": f"usage_usec {usec}\nuser_usec {usec}\nsystem_usec 0",
            "cpuset.cpus": self.cpuset,
            "memory.current": self.memory,
            "memory.max": self.limit or "max",
            "memory.peak": self.peak,
            "memory.stat": f"anon {anon}\nfile {self.memory - anon}\nshmem 0\ninactive_file 0",
            "memory.events": f"oom {self.oom_kills}\noom_kill {self.oom_kills}",
        }
        return {("", name): content for name, content in files.items()}

    def _v1_files(self):
        pids = "\n".join(map(str, self.pids))
        anon = self.memory if self.anon is None else self.anon
        stat = f"total_cache {self.memory - anon}\ntotal_rss {anon}\ntotal_shmem 0"
        return {
            ("cpuacct", "cgroup.procs"): pids,
            ("cpuacct", "tasks"): pids,
            ("cpuacct", "cpuacct.usage"): round(self.cpu * 1e9),
            ("cpuset", "cpuset.cpus"): self.cpuset,
            ("memory", "memory.usage_in_bytes"): self.memory,
            ("memory", "memory.limit_in_bytes"): self.limit or 9223372036854771712,
            ("memory", "memory.max_usage_in_bytes"): self.peak,
            ("memory", "memory.stat"): f"{stat}\ntotal_inactive_file 0",
            ("memory", "memory.oom_control"): f"under_oom 0\noom_kill {self.oom_kills}",
        }


class MadeUpNode:
    def __init__(self, rootfs, version="v2"):
        self.rootfs, self.version = rootfs, version
        self.cgroups = rootfs / "sys/fs/cgroup"
        self.slurm_spool = rootfs / "var/spool/slurmd"
        self.pbs_spool = rootfs / "var/spool/pbs/mom_priv/jobs"
        write(rootfs / "etc/hostname", "node1\n")
        write(rootfs / "etc/passwd", "alice:x:1000:1000::/:/bin/sh\nbob:x:1001:1001::/:/bin/sh\n")
        if version == "v2":
            write(self.cgroups / "cgroup.controllers", "cpuset cpu memory\n")
        for name in ("cpuacct", "cpuset", "memory") if version == "v1" else ():
            (self.cgroups / name).mkdir(parents=True)

    def cgroup(self, path, **figures):
        return Cgroup(self, path, **figures)

    def slurm_cgroup(self, jobid, step="batch", **figures):
        parent = SCOPE if self.version == "v2" else "slurm/uid_1000"
        job = self.cgroup(f"{parent}/job_{jobid}", **figures)
        for controller in ("cpuacct", "memory"):
            (job.directory(controller) / f"step_{step}").mkdir(exist_ok=True)
        return job

    def pbs_cgroup(self, jobid, **figures):
        return self.cgroup(f"{PBS_JOBS}/{jobid}.server", **figures)

    def process(self, pid, uid, title="sleep", **variables):
        directory = self.rootfs / f"proc/{pid}"
        write(directory / "status", f"Name:\tsleep\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n")
        write(directory / "cmdline", f"{title}\0")
        entries = (os.fsencode(f"{name}={value}\0") for name, value in variables.items())
        write(directory / "environ", b"".join(entries))

    def task(self, job, pid, uid=1000, step="batch", **variables):
        self.process(pid, uid, **variables)
        leaf = f"step_{step}/user/task_0" if self.version == "v2" else f"step_{step}/task_0"
        write(job.directory("cpuacct") / leaf / "cgroup.procs", f"{pid}\n")

    def step_socket(self, jobid, step="batch"):
        self.slurm_spool.mkdir(parents=True, exist_ok=True)
        path = self.slurm_spool / f"node1_{jobid}.{_STEP_NUMBERS.get(step, step)}"
        directory = os.open(self.slurm_spool, os.O_PATH)  # the whole path is too long to bind
        with socket.socket(socket.AF_UNIX) as stepd:
            stepd.bind(f"/proc/self/fd/{directory}/{path.name}")
        os.close(directory)
        return path

    def prolog(self, jobid, **variables):
        given = {"UID": 1000, "USER": "alice", "RESTART_COUNT": 0, **variables}
        self._hook("prolog_slurmd", jobid, given)

    def epilog(self, jobid, **variables):
        self._hook("epilog_slurmd", jobid, variables)

    def pbs_job(self, jobid, **attributes):
        given = {"Job_Name": "job", "euser": "alice", "run_count": 1, "substate": 42, **attributes}
        write(draft := self.pbs_spool / f"{jobid}.server.JC", pbs_job_file(given))
        return draft.rename(draft.with_suffix(".JB"))

    def clear_pbs_spool(self):
        shutil.rmtree(self.pbs_spool)

    def _hook(self, context, jobid, variables):
        named = {f"SLURM_JOB_{name}": str(value) for name, value in variables.items()}
        call_hook(
            self.rootfs, {"SLURM_SCRIPT_CONTEXT": context, "SLURM_JOB_ID": str(jobid), **named}
        )
