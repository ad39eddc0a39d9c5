"""What stands in for cgroup_exporter."""
