"""The flags of the node side."""

from jobmeter.base.flags import directory_flag

HOME = directory_flag("--job.pbs_home", "the PBS MoM's home (default: from pbs.conf)")
