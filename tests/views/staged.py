"""A Slurm node of plain files with three jobs, one of them named to do harm."""

from tests.simulation.day import HOSTILE_NAME
from tests.support.made_up_node import MIB, MadeUpNode

PASSWORD = "007"  # text, though YAML would take it for a number
CLIENT_FILE = f"""\
basic_auth:
  username: ann
  password: {PASSWORD}
tls_config:
  ca_file: ca.pem
"""


class StagedNode(MadeUpNode):
    def __init__(self, rootfs):
        super().__init__(rootfs)
        self.jobs = {}
        self.submit(7, "alice", "train", memory=100 * MIB, limit=400 * MIB, cpuset="0-3")
        self.submit(10, "bob", HOSTILE_NAME, memory=300 * MIB, limit=512 * MIB, cpuset="4")
        self.submit(11, "bob", "解析ジョブ" * 20, memory=200 * MIB, limit=256 * MIB, cpuset="5-6")

    def is_known(self, jobs):
        """Whether an agent's JSON has every owner and name, which it looks up in the background."""
        return sum({"user", "name"} <= job.keys() for job in jobs) == len(self.jobs)

    def submit(self, jobid, user, name, **figures):
        uid = {"alice": 1000, "bob": 1001}[user]
        self.prolog(jobid, UID=uid, USER=user, PARTITION="batch")
        job = self.jobs[jobid] = self.slurm_cgroup(jobid, **figures)
        self.task(job, 100 + jobid, uid, SLURM_JOB_ID=jobid, SLURM_JOB_NAME=name)
