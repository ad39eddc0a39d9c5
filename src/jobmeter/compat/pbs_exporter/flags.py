"""pbs_exporter's flags, other than those that jobmeter has too."""

from jobmeter.base.flags import Flag
from jobmeter.compat.protocol import positive_number

CGROUPS = Flag("--cgroup.enabled", "serve pbs_cgroup_*", default=True)
JOBS = Flag("--job.enabled", "serve pbs_job_*", default=True)
NODES = Flag("--node.enabled", "serve pbs_node_*, from pbsnodes", default=False)
TIMEOUT = Flag("--scrape.timeout", "how long pbsnodes may take", 5, positive_number, "SECONDS")
