"""The node benchmark without GPUs and with four busy ones, and how soon mapping files follow jobs.

NVML is the stand-in, so the real library's cost is not in it. Run as root, with cgroup v1.
"""

import argparse
import os
import resource
import statistics
import time
from pathlib import Path

from benchmarks.node import Figures, Floor, agent, floor_reader, measure_scrapes, measure_ticks
from benchmarks.real_jobs import FIRST_ID, RealJobs, real_jobs
from tests.support.fake_node.gpus import UUIDS
from tests.support.fake_node.nvml import build_stand_in
from tests.support.waiting import wait_for

CHANGES = 50


def add_gpus(node: RealJobs) -> None:
    node.fake.use_nvml(build_stand_in(node.rootfs))
    node.fake.write("dev/nvidiactl", "")
    node.fake.write("etc/slurm/gres.conf", "AutoDetect=nvml\n")
    for index in range(len(UUIDS)):
        with open(node.fake.slurm.hook_files / str(FIRST_ID + index), "a") as hook_file:
            print(f"SLURM_JOB_GPUS={index}", file=hook_file)
        pid = os.getpid()
        node.fake.nvml.set(index, percent=50, compute={pid: 1}, busy={pid: 50})


def follow(node: RealJobs, file: Path, jobid: str, context: str) -> float:
    """Seconds from the start of the hook until the file says the same."""
    call_hook = getattr(node.fake.slurm, context)
    began = time.monotonic()
    call_hook(jobid, SLURM_JOB_GPUS=file.name)
    wait_for(lambda: (jobid in file.read_text().split()) == (context == "prolog"))
    return time.monotonic() - began


def measure_mapping(node: RealJobs) -> Figures:
    file, taken = Path(node.rootfs, "dcgm/0"), []
    with agent(node, f"--gpu.dcgm-mapping.write={file.parent}") as exporter:
        # Without this, the other figures could be those of an agent that ignores the GPUs.
        wait_for(lambda: len(exporter.page().find("hpc_job_gpu_utilization_ratio")) == len(UUIDS))
        for jobid in map(str, range(1, 1 + CHANGES // 2)):
            taken += [follow(node, file, jobid, context) for context in ("prolog", "epilog")]
    return {"mapping: median s": statistics.median(taken), "mapping: longest s": max(taken)}


def measure(node: RealJobs, floor: Floor, flags: argparse.Namespace) -> Figures:
    scrapes = measure_scrapes(node, floor, {}, flags.rounds, True, [])
    return scrapes | measure_ticks(node, floor, flags.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7, help="of scrapes")
    parser.add_argument("--seconds", type=int, default=60, help="of ticks")
    flags = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with floor_reader() as floor, real_jobs("slurm-steps", flags.jobs) as node:
        plain = measure(node, floor, flags)
        add_gpus(node)
        figures = measure(node, floor, flags) | measure_mapping(node)
    print(f"{flags.jobs} slurm-steps jobs, load {os.getloadavg()[0]:.1f}")
    print(f"{'no GPUs':>42}{'GPUs':>10}")
    for name, value in figures.items():
        before = round(plain[name], 2) if name in plain else ""
        print(f"  {name:30}{before:>10}{round(value, 2):>10}")


if __name__ == "__main__":
    main()
