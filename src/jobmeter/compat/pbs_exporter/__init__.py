"""What stands in for pbs_exporter."""
