"""NVIDIA's driver and management library."""
