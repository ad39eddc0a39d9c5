"""The flags that Jobstats' fork adds to cgroup_exporter's."""

from jobmeter.base.flags import Flag

USER_NAMES = Flag("--collect.username", "serve cgroup_info", default=False)
STEPS = Flag("--collect.fullslurm", "serve Slurm's steps too", default=False)
SCOPE: Flag[str | None] = Flag(
    "--path.slurmstepd.scope", "ignored: all are found", None, str, "PATH"
)
