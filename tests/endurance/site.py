"""Real jobs in real cgroups on a fake node."""

import os
import re
import struct
import subprocess
from pathlib import Path

from tests.support.fake_node import FakeNode, write
from tests.support.fake_node.pbs import PBS_JOBS

DOZE = ["tail", "-f", "-s0.2", f"--pid={os.getpid()}", os.devnull]


def build_faults(directory):
    library, source = directory / "faults.so", Path(__file__).with_name("faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


class Site:
    def __init__(self, rootfs, cgroups, is_emulated):
        self.rootfs, self.cgroups, self.is_emulated = rootfs, cgroups, is_emulated
        self.node = FakeNode(rootfs, None)
        for directory in (self.node.pbs.spool, self.node.slurm.hook_files):
            directory.mkdir(parents=True)
        self.node.use_real_proc()
        self.set_faults()

    def set_faults(self, nss_hangs=False, spool_hangs=False, clock_step=0):
        descriptor = os.open(self.rootfs / "faults", os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(descriptor, struct.pack("3q", nss_hangs, spool_hangs, clock_step))
        os.close(descriptor)

    def errors(self, agent):
        """The warnings of each source that has counted errors, but those of the machine's pace.

        A busy machine can pause the sampler, and an emulated one misses any deadline.
        """
        lateness = ("paused for", "no answer within") if self.is_emulated else ("paused for",)
        errors = {source: [] for source in agent.page().errors()}
        for line, source in re.findall(r"level=warn (.*) source=(\w+)", agent.log()):
            errors.setdefault(source, []).append(line)
        return {
            source: lines
            for source, lines in errors.items()
            if not (lines and all(any(words in line for words in lateness) for line in lines))
        }

    def slurm_path(self, jobid, uid=1):
        return f"slurm/uid_{uid}/job_{jobid}"

    def run_slurm_job(self, jobid, command=DOZE, uid=1, **variables):
        self.cgroups.make(leaf := f"{self.slurm_path(jobid, uid)}/step_batch/task_0")
        return self.cgroups.start(leaf, command, user=uid, env={"PATH": os.defpath, **variables})

    def run_pbs_job(self, jobid):
        self.write_pbs_file(jobid)
        self.cgroups.make(path := f"{PBS_JOBS}/{jobid}.server")
        return self.cgroups.start(path, DOZE)

    def write_pbs_file(self, jobid):
        return self.node.pbs.job(jobid, Job_Name=f"job-{jobid}", euser=f"user{jobid % 500}")

    def write_hook_file(self, jobid):
        """Without running the hook, which would set the pace of the turnover."""
        lines = f"SLURM_JOB_UID=1\nSLURM_JOB_ACCOUNT=a{jobid}\nSLURM_JOB_RESTART_COUNT=0\n"
        return write(self.node.slurm.hook_files / str(jobid), lines, atomic=True)


def watches(pid):
    files = Path(f"/proc/{pid}/fdinfo").iterdir()
    return subprocess.run(["cat", *files], capture_output=True).stdout.count(b"inotify wd:")
