"""Builds workload.c, whose head says what it does."""

import subprocess
from pathlib import Path


def build(directory):
    program, source = directory / "workload", Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-O1", "-Wall", "-Werror", "-o", program, source], check=True)
    return program


def install(guest, directory):
    """In a lab guest, with `directory` ready for its reports and holding every job."""
    build(guest.shared)
    guest.run(
        "install /host/workload /usr/local/bin\n"
        f"rm -rf {directory}; install -d -m 777 {directory}; touch {directory}/hold"
    )
