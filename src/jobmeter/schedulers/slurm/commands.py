"""The environment in which Slurm's client commands print what we expect."""

from jobmeter.base.commands import CommandEnvironment

ENVIRONMENT = CommandEnvironment(
    {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"},
    # These filter or reshape the output without a word.
    unset_prefixes=("SQUEUE_", "SINFO_", "SACCT_", "SCONTROL_", "SLURM_CLUSTERS"),
)
