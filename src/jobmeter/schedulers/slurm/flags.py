"""The flags of the node side."""

from jobmeter.base.flags import Flag, directory_flag

SPOOL = directory_flag("--slurm.spool", "slurmd's spool (default: from slurm.conf)")
TRUST_ENVIRONMENT = Flag(
    "--slurm.trust-environment",
    "take account, partition, run and GPUs from a task's environment, which users control",
    default=False,
)
