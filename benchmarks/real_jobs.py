"""A node of real cgroup v1 jobs, and the files whose reading is the kernel's floor for it.

Each job has a process that wakes ten times a second (less often past 256 jobs), so that its CPU
counter moves.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support.fake_node import FakeNode, write
from tests.support.real_cgroups import MOUNT, RealCgroups

FIRST_ID = 1_000_000
SHAPES = {
    "pbs": ("pbs_jobs.service/jobid/{}.pbs", ()),
    "slurm": ("slurm/uid_1/job_{}", ()),
    "slurm-steps": ("slurm/uid_1/job_{}", ("0", "batch", "extern")),
}

_TICK_FILES = ("cpuacct/{}/cpuacct.usage", "memory/{}/memory.usage_in_bytes")
# What v1 does not add up over a job's tree.
_FILES_OF_EACH_CGROUP = (
    "cpuacct/{}/cgroup.procs",
    "cpuacct/{}/tasks",
    "memory/{}/memory.oom_control",
)
_SCRAPE_FILES = (
    *_TICK_FILES,
    *_FILES_OF_EACH_CGROUP,
    "cpuacct/{}/cpuacct.stat",
    "cpuset/{}/cpuset.cpus",
    "memory/{}/memory.limit_in_bytes",
    "memory/{}/memory.max_usage_in_bytes",
    "memory/{}/memory.stat",
    "memory/{}/memory.memsw.usage_in_bytes",
    "memory/{}/memory.memsw.limit_in_bytes",
    "pids/{}/pids.max",
    "blkio/{}/blkio.throttle.io_service_bytes",
    "blkio/{}/blkio.throttle.io_serviced",
)


@dataclass
class RealJobs:
    fake: FakeNode
    cgroups: RealCgroups
    jobs: list[str]
    below_jobs: list[str]

    @property
    def rootfs(self) -> Path:
        return self.fake.rootfs

    def tick_files(self) -> list[Path]:
        return self._paths(self.jobs, _TICK_FILES)

    def scrape_files(self) -> list[Path]:
        return self._paths(self.jobs, _SCRAPE_FILES) + self._paths(
            self.below_jobs, _FILES_OF_EACH_CGROUP
        )

    def _paths(self, cgroups: list[str], files: tuple[str, ...]) -> list[Path]:
        subtree = self.cgroups.subtree
        return [MOUNT / file.format(f"{subtree}/{path}") for path in cgroups for file in files]


@contextlib.contextmanager
def real_jobs(shape: str, count: int) -> Iterator[RealJobs]:
    layout, steps = SHAPES[shape]
    doze = ["tail", "-f", f"-s{max(0.1, count / 2560)}", f"--pid={os.getpid()}", os.devnull]
    with (
        tempfile.TemporaryDirectory() as directory,
        RealCgroups(Path(directory, "sys/fs/cgroup")) as cgroups,
    ):
        node = RealJobs(FakeNode(Path(directory), None), cgroups, [], [])
        node.fake.use_real_proc()
        node.fake.pbs.server = "pbs"
        for jobid in range(FIRST_ID, FIRST_ID + count):
            node.jobs.append(job := layout.format(jobid))
            leaves = [f"{job}/step_{step}/task_0" for step in steps]
            node.below_jobs += [*leaves, *map(os.path.dirname, leaves)]
            for number, leaf in enumerate(leaves or [job]):
                cgroups.make(leaf)
                command = ["/bin/sleep", "1d"] if number else doze
                variables = {"PATH": os.defpath, "SLURM_JOB_NAME": f"job-{jobid}"}
                cgroups.start(leaf, command, user=1, env=variables)
            if shape == "pbs":
                _write_pbs_file(node.fake, jobid)
            if steps:
                _enter_in_spool(node.fake, jobid, steps)
        yield node


def _write_pbs_file(node: FakeNode, jobid: int) -> None:
    attributes = {
        "Job_Name": f"job-{jobid}",
        "euser": "daemon",
        "queue": "workq",
        "stime": int(time.time()),
        "exec_host2": "node1:15002/0",
        "exec_vnode": "(node1:ncpus=1:mem=1048576kb)",
        "Resource_List.walltime": "24:00:00",
    }
    node.pbs.job(jobid, **attributes)


def _enter_in_spool(node: FakeNode, jobid: int, steps: tuple[str, ...]) -> None:
    os.chown(write(node.slurm.spool / f"job{jobid}/slurm_script", ""), 1, 1)
    for step in steps:
        node.slurm.step_socket(jobid, step)
    node.slurm.prolog(
        jobid,
        SLURM_JOB_UID=1,
        SLURM_JOB_USER="daemon",
        SLURM_JOB_ACCOUNT="physics",
        SLURM_JOB_PARTITION="batch",
        SLURM_JOB_CPUS_PER_NODE=1,
        SLURM_JOB_START_TIME=int(time.time()),
        SLURM_JOB_END_TIME=int(time.time()) + 86400,
    )
