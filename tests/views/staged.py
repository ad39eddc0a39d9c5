"""A Slurm node of plain files with three jobs, one of them named to do harm."""

from tests.support.fake_node import MIB, FakeNode
from tests.support.fake_node.node import USERS
from tests.support.simulation.day import HOSTILE_NAME

PASSWORD = "007"  # text, though YAML would take it for a number
CLIENT_FILE = f"""\
basic_auth:
  username: ann
  password: {PASSWORD}
tls_config:
  ca_file: ca.pem
"""


def staged_node(rootfs):
    node = FakeNode(rootfs)
    _submit(node, 7, "alice", "train", memory=100 * MIB, limit=400 * MIB, cpuset="0-3")
    _submit(node, 10, "bob", HOSTILE_NAME, memory=300 * MIB, limit=512 * MIB, cpuset="4")
    _submit(node, 11, "bob", "解析ジョブ" * 20, memory=200 * MIB, limit=256 * MIB, cpuset="5-6")
    return node


def is_known(node, jobs):
    """Whether an agent's JSON has every owner and name, which it looks up in the background."""
    return sum({"user", "name"} <= job.keys() for job in jobs) == len(node.slurm.cgroups)


def _submit(node, jobid, user, name, **figures):
    uid = USERS[user]
    node.slurm.prolog(jobid, SLURM_JOB_UID=uid, SLURM_JOB_USER=user, SLURM_JOB_PARTITION="batch")
    job = node.slurm.cgroup(jobid, **figures)
    node.slurm.task(job, 100 + jobid, uid=uid, SLURM_JOB_ID=jobid, SLURM_JOB_NAME=name)
