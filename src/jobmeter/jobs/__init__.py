"""Follows the node's jobs from start to end. Only the tracker's thread writes a job."""
