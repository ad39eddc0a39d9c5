"""Sources of readings other than a job's cgroup files."""
