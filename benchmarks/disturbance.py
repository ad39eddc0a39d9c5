"""What jobs feel of the agent: their slowdown, and its wake-ups on an idle node.

Run as root on a machine with cgroup v1: python -m benchmarks.disturbance --help
"""

import argparse
import contextlib
import ctypes
import hashlib
import math
import mmap
import multiprocessing
import os
import random
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.node import SCRAPE_INTERVAL, agent
from benchmarks.real_jobs import RealJobs, real_jobs
from tests.support.exporters import JOBMETER, Exporter

SLICE_SECONDS = 1
BLOCK = bytes(1 << 16)
PAGES = 256


def compute() -> None:
    hashlib.sha256(BLOCK)


def fault() -> None:
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory[:: mmap.PAGESIZE] = bytes(PAGES)


WORKLOADS = {"CPU-bound": compute, "page-fault-heavy": fault}


@contextlib.contextmanager
def busy_node(node: RealJobs, work: Callable[[], None]) -> Iterator[Callable[[], int]]:
    """The first job works on every CPU, so that the agent finds none idle. Gives its progress."""

    def repeat(cpu: int, done: ctypes.c_uint64) -> None:
        node.cgroups.join(node.jobs[0], os.getpid())
        os.sched_setaffinity(0, [cpu])
        while True:
            work()
            done.value += 1

    counts = {cpu: multiprocessing.RawValue(ctypes.c_uint64) for cpu in os.sched_getaffinity(0)}
    with contextlib.ExitStack() as stack:
        for arguments in counts.items():
            worker = multiprocessing.get_context("fork").Process(target=repeat, args=arguments)
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield lambda: sum(count.value for count in counts.values())


def agent_that_also_reads_our_memory(node: RealJobs) -> Exporter:
    """Workers stay in the memory cgroup that we were started in, so their faults count there."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    ours = next(path for _, controllers, path in lines if controllers == "memory").strip("/")
    if not ours:
        raise SystemExit("Start this in a memory cgroup other than the root, as any login does")
    jobs = f"{node.cgroups.subtree}/{os.path.dirname(node.jobs[0])}/*"
    return Exporter([*JOBMETER, f"--cgroup.watch={jobs}", f"--cgroup.watch={ours}"])


def speed_ratios(exporter: Exporter, progress: Callable[[], int], pairs: int) -> list[float]:
    """Each pair is a slice with the agent running and one with it stopped, in random order."""

    def speed(on: bool, scrape: bool) -> float:
        started, done = time.monotonic(), progress()
        exporter.process.send_signal(signal.SIGCONT if on else signal.SIGSTOP)
        if on and scrape:
            exporter.get()
        time.sleep(max(0, started + SLICE_SECONDS - time.monotonic()))
        return (progress() - done) / (time.monotonic() - started)

    order, results = random.Random(0), []
    for pair in range(pairs):
        scrape = pair * SLICE_SECONDS % SCRAPE_INTERVAL == 0
        speeds = {on: speed(on, scrape) for on in order.sample([True, False], 2)}
        results.append(speeds[False] / speeds[True])
    exporter.process.send_signal(signal.SIGCONT)
    return results


def slowdown(ratios: list[float]) -> str:
    """The geometric mean: the plain one would take a stall on either side for a slowdown."""
    logs = [math.log(ratio) for ratio in ratios]
    error = statistics.stdev(logs) / len(logs) ** 0.5
    mean, margin = statistics.mean(logs), statistics.NormalDist().inv_cdf(0.975) * error
    low, high = math.expm1(mean - margin), math.expm1(mean + margin)
    return f"{math.expm1(mean):+.2%} (95%: {low:+.2%} to {high:+.2%})"


def wake_ups(exporter: Exporter) -> int:
    threads = psutil.Process(exporter.pid).threads()
    return sum(psutil.Process(thread.id).num_ctx_switches().voluntary for thread in threads)


def idle_cost(seconds: int) -> str:
    with real_jobs("pbs", 0) as node, agent(node) as exporter:
        time.sleep(SCRAPE_INTERVAL)  # until our connection has timed out
        woken, cpu = wake_ups(exporter), exporter.cpu_seconds()
        time.sleep(seconds)
        woken, cpu = wake_ups(exporter) - woken, exporter.cpu_seconds() - cpu
    return f"{woken * 60 / seconds:.1f} wake-ups and {cpu * 60e3 / seconds:.1f} ms a minute"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--pairs", type=int, default=120, help="of one-second slices")
    parser.add_argument("--idle-seconds", type=int, default=120, help="0 leaves it out")
    flags = parser.parse_args()

    print(f"{os.cpu_count()} CPUs, Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}")
    if flags.idle_seconds:
        print(f"No jobs, no scrapes: {idle_cost(flags.idle_seconds)}", flush=True)
    for count in flags.jobs:
        with real_jobs("slurm", count) as node, agent_that_also_reads_our_memory(node) as exporter:
            if (shown := len(exporter.page().find("hpc_job_running"))) != count + 1:
                raise SystemExit(f"The agent shows {shown} jobs of {count + 1}")
            for name, work in WORKLOADS.items():
                with busy_node(node, work) as progress:
                    psutil.cpu_times_percent()
                    ratios = speed_ratios(exporter, progress, flags.pairs)
                    stolen = psutil.cpu_times_percent().steal
                print(f"{name}, one of {count} jobs: {slowdown(ratios)}")
                print(f"  The hypervisor took {stolen}% of the CPU time", flush=True)


if __name__ == "__main__":
    main()
