"""The cost of process mode on real processes, beside a C loop over their stat and statm.

python -m benchmarks.processes --help
"""

import argparse
import contextlib
import os
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.node import SCRAPE_INTERVAL, Figures, floor_reader
from tests.support import workload
from tests.support.exporters import Exporter
from tests.support.fake_node import FakeNode, write
from tests.support.pages import Page
from tests.support.waiting import wait_for

SETTLING_SCRAPES = 4
ASLEEP = "sleep 1d"


@contextlib.contextmanager
def family(children: list[str], then: str = "wait") -> Iterator[int]:
    """A shell that has started these commands."""
    script = " & ".join([*children, f"echo; {then}"])
    with subprocess.Popen(
        ["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True
    ) as shell:
        try:
            assert shell.stdout
            shell.stdout.readline()
            yield shell.pid
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


@contextlib.contextmanager
def node(flags: argparse.Namespace) -> Iterator[tuple[FakeNode, list[int]]]:
    """A Grid Engine spool whose shepherds are real processes, and the pids of its jobs."""
    with contextlib.ExitStack() as stack:
        rootfs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fake = FakeNode(rootfs, users={"alice": os.getuid()})
        fake.use_real_proc()
        (rootfs / "hold").touch()
        awake = [f"{workload.build(rootfs)} {rootfs} report burn 0"] * (flags.awake // flags.jobs)
        # One more of each job's processes is made anew every second.
        lasting = flags.processes // flags.jobs - 1
        children, pids = (awake + [ASLEEP] * lasting)[:lasting], []
        for number in range(1, flags.jobs + 1):
            shepherd = stack.enter_context(family(children, "while sleep 1; do :; done"))
            job = fake.gridengine.job(f"{number}.1", add_grp_id=1_000_000 + number)
            write(job.directory / "pid", shepherd)
            pids += psutil.Process(shepherd).children()
        stack.enter_context(family([ASLEEP] * (flags.among - len(psutil.pids()))))
        yield fake, [process.pid for process in pids]


def scrape_for(agent: Exporter, scrapes: int) -> list[bytes]:
    started, pages = time.monotonic(), []
    for number in range(1, scrapes + 1):
        time.sleep(max(0, started + number * SCRAPE_INTERVAL - time.monotonic()))
        pages.append(agent.get())
    return pages


def counted(page: Page) -> float:
    return sum(sample.value for sample in page.find("hpc_job_processes"))


def measure(flags: argparse.Namespace) -> Figures:
    """The agent has its default interval and budget, and is scraped every 15 s."""
    with node(flags) as (fake, pids), floor_reader() as floor:
        with fake.agent() as agent:
            wait_for(lambda: counted(agent.page()) >= len(pids) - flags.jobs)
            first = scrape_for(agent, SETTLING_SCRAPES)[-1]
            started, cpu = time.monotonic(), agent.cpu_seconds()
            texts = scrape_for(agent, max(1, flags.seconds // SCRAPE_INTERVAL))
            cpu, elapsed = agent.cpu_seconds() - cpu, time.monotonic() - started
            resident = agent.resident_mib()
        pages = [Page(text) for text in (first, *texts)]
        before, *_, after = (page.value("jobmeter_sampler_ticks_total") for page in pages)
        intervals = [page.value("jobmeter_sampler_interval_seconds") for page in pages]
        survey_ms = cpu / (after - before + len(texts)) * 1e3
        files = [Path(f"/proc/{pid}/{name}") for pid in pids for name in ("stat", "statm")]
        floor_ms = floor([file for file in files if file.exists()], 20)
        return {
            "processes on the machine": len(psutil.pids()),
            "processes in jobs": statistics.median(map(counted, pages)),
            "whole agent, % of a core": cpu / elapsed * 100,
            "seconds between ticks": elapsed / (after - before),
            "longest interval in force, s": max(intervals),
            "a tick or scrape, ms": survey_ms,
            "the C loop, ms": floor_ms,
            "a tick or scrape / the C loop": survey_ms / floor_ms,
            "MiB": resident,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--processes", type=int, default=2000, help="in all jobs together")
    parser.add_argument("--awake", type=int, default=500, help="of those, run between all ticks")
    parser.add_argument("--among", type=int, default=3000, help="processes on the machine")
    parser.add_argument("--seconds", type=int, default=90)
    flags = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(f"{os.cpu_count()} CPUs, Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}")
    for name, value in measure(flags).items():
        print(f"  {name:40}{round(value, 2):>10}")


if __name__ == "__main__":
    main()
