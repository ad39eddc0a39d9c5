"""What stands in for the exporters of Jobstats."""
