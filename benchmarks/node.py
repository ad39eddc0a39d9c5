"""The cost of the node agent on real cgroups, beside the kernel's floor and its peers.

Run as root on a machine with cgroup v1: python -m benchmarks.node --help
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks.real_jobs import FIRST_ID, SHAPES, RealJobs, real_jobs
from tests.support.exporters import Exporter
from tests.support.pages import Page

Figures = dict[str, float]
Floor = Callable[[list[Path], int], float]

PAUSE = 0.1  # before every read, so that no side finds the caches warmer than another
SCRAPE_INTERVAL = 15
# `jobstats` is Jobstats' fork of cgroup_exporter.
PEERS = {"pbs_exporter": "pbs", "cgroup_exporter": "slurm", "jobstats": "slurm"}


@contextlib.contextmanager
def floor_reader() -> Iterator[Floor]:
    """Gives the CPU milliseconds of one read of some files."""

    def read(files: list[Path], rounds: int) -> float:
        command = [program, str(rounds), str(round(PAUSE * 1000))]
        listing = "\n".join(map(str, files))
        return float(subprocess.check_output(command, input=listing, text=True))

    with tempfile.TemporaryDirectory() as directory:
        program, source = f"{directory}/read_floor", Path(__file__).with_name("read_floor.c")
        subprocess.run(["cc", "-O2", "-o", program, source], check=True)
        yield read


def agent(node: RealJobs, *flags: str) -> Exporter:
    return node.fake.agent(*flags)


def peer_flags(name: str, node: RealJobs) -> list[str]:
    root = node.cgroups.root
    return {
        "pbs_exporter": [f"--cgroup.root={root}", "--no-job.enabled"],
        "cgroup_exporter": [f"--path.cgroup.root={root}", "--config.paths=/slurm"],
        "jobstats": [f"--path.cgroup.root={root}"],
    }[name]


def peer(name: str, binary: Path, node: RealJobs) -> Exporter:
    return Exporter([binary, *peer_flags(name, node)])


def scrape_ms(exporter: Exporter, scrapes: int) -> float:
    before = exporter.cpu_seconds()
    for _ in range(scrapes):
        time.sleep(PAUSE)
        exporter.get()
    return (exporter.cpu_seconds() - before) / scrapes * 1e3


def count_series(name: str, exporter: Exporter, node: RealJobs) -> int:
    """Also makes sure that the exporter sees the jobs: an empty page is cheap."""
    page = exporter.page()
    jobids = {sample.labels.get("jobid") for sample in page.samples}
    if missing := {str(FIRST_ID + i) for i in range(len(node.jobs))} - jobids:
        raise SystemExit(f"{name} does not show {len(missing)} of the jobs:\n{exporter.log()}")
    return len(page.samples)


def measure_scrapes(
    node: RealJobs,
    floor: Floor,
    peers: dict[str, Path],
    rounds: int,
    with_floor: bool,
    more: list[str],
) -> Figures:
    """Every side takes its turn in each round. Costs and ratios are medians over the rounds."""
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        exporters = {"jobmeter": start(agent(node, "--sampler.interval=0"))}
        for name, binary in peers.items():
            flags = [*peer_flags(name, node), *more]
            exporters[name] = start(Exporter([binary, *flags]))
            flags += ["--sampler.interval=0", f"--metrics.schema={name}"]
            exporters[f"schema {name}"] = start(agent(node, *flags))
        figures: Figures = {f"{n}: series": count_series(n, e, node) for n, e in exporters.items()}
        sides = {n: partial(scrape_ms, e, 3 if n in peers else 10) for n, e in exporters.items()}
        if with_floor:
            sides["floor"] = partial(floor, node.scrape_files(), 10)
        costs = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
        figures |= {f"{name}: MiB": e.resident_mib() for name, e in exporters.items()}

    def ratio(one: str, other: str) -> None:
        if one in sides and other in sides:
            figures[f"scrape: {one} / {other}"] = statistics.median(
                c[one] / c[other] for c in costs
            )

    figures |= {f"{name}: scrape ms": statistics.median(c[name] for c in costs) for name in sides}
    ratio("jobmeter", "floor")
    for name in peers:
        ratio(name, "jobmeter")
        ratio(name, f"schema {name}")
    return figures


def measure_ticks(node: RealJobs, floor: Floor, seconds: int) -> Figures:
    """With no scrape, the agent's worst case: it then reads the slower files in its ticks."""
    with agent(node, "--sampler.budget=100%") as exporter, ThreadPoolExecutor() as pool:
        floor_ms = pool.submit(floor, node.tick_files(), round(seconds / PAUSE))
        first_page = exporter.get()
        started, cpu = time.monotonic(), exporter.cpu_seconds()
        time.sleep(seconds)
        cpu, elapsed = exporter.cpu_seconds() - cpu, time.monotonic() - started
        pages = map(Page, (first_page, exporter.get()))
        before, after = (page.value("jobmeter_sampler_ticks_total") for page in pages)
        ticks = after - before
        return {
            "ticks a second": ticks / elapsed,
            "jobmeter: tick ms": cpu / ticks * 1e3,
            "floor: tick ms": floor_ms.result(),
            "tick: jobmeter / floor": cpu / ticks * 1e3 / floor_ms.result(),
            "jobmeter, sampling: MiB": exporter.resident_mib(),
        }


def measure_in_all(
    node: RealJobs, floor: Floor, binary: Path | None, seconds: int, *flags: str
) -> Figures:
    """As on a node: scraped every 15 s, once its jobs are no longer young. So is pbs_exporter."""
    intervals = max(1, seconds // SCRAPE_INTERVAL)
    with contextlib.ExitStack() as stack:
        exporters = [ours := stack.enter_context(agent(node, *flags))]
        if binary:
            exporters.append(stack.enter_context(peer("pbs_exporter", binary, node)))
        time.sleep(SCRAPE_INTERVAL)
        ours.get()
        ticks = round(SCRAPE_INTERVAL / PAUSE)
        pool = stack.enter_context(ThreadPoolExecutor())
        tick_ms = pool.submit(floor, node.tick_files(), intervals * ticks)
        started, before = time.monotonic(), [each.cpu_seconds() for each in exporters]
        for interval in range(1, intervals + 1):
            time.sleep(max(0, started + interval * SCRAPE_INTERVAL - time.monotonic()))
            for each in reversed(exporters):
                each.get()
        cost, *theirs = (
            (each.cpu_seconds() - earlier) / intervals * 1e3
            for each, earlier in zip(exporters, before, strict=True)
        )
        page = ours.page()
        return {
            "15 s, ms": cost,
            "% of a core": cost / SCRAPE_INTERVAL / 10,
            "memory's interval, s": page.value("jobmeter_sampler_interval_seconds"),
            "CPU time's interval, s": page.value("jobmeter_sampler_cpu_interval_seconds"),
            "15 s / floor of 150 ticks": cost / (tick_ms.result() * ticks),
            **({"15 s / pbs_exporter's scrape": cost / theirs[0]} if theirs else {}),
            "MiB": ours.resident_mib(),
            **_visit(ours),
        }


def _visit(ours: Exporter) -> Figures:
    ours.get("/")
    (renderer,) = psutil.Process(ours.pid).children()
    return {
        "MiB after a visit to /": ours.resident_mib(),
        "MiB more, for 40 s, in the page's process": renderer.memory_full_info().uss / 2**20,
    }


def measure(flags: argparse.Namespace, floor: Floor, shape: str, count: int) -> Figures:
    given = {name: getattr(flags, name) for name in PEERS if shape.startswith(PEERS[name])}
    peers = {name: binary for name, binary in given.items() if binary}
    with real_jobs(shape, count) as node:
        # The floor keeps every file open.
        with_floor = len(node.scrape_files()) < resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        figures = measure_scrapes(node, floor, peers, flags.rounds, with_floor, flags.peer_flag)
        if flags.seconds:
            figures |= measure_ticks(node, floor, flags.seconds)
            in_all = partial(measure_in_all, node, floor, peers.get("pbs_exporter"), flags.seconds)
            figures |= {f"defaults: {name}": value for name, value in in_all().items()}
            if figures["defaults: CPU time's interval, s"] > PAUSE:
                unlimited = in_all("--sampler.budget=100%")
                figures |= {f"no budget: {name}": value for name, value in unlimited.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[32, 256])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=7, help="of scrapes")
    parser.add_argument("--seconds", type=int, default=60, help="of ticks; 0 leaves them out")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    for name in PEERS:
        parser.add_argument(f"--{name}", type=Path, metavar="BINARY")
    parser.add_argument(
        "--peer-flag", action="append", default=[], help="for each peer and its schema alike"
    )
    flags = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    print(f"{os.cpu_count()} CPUs, Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}")
    results = {}
    with floor_reader() as floor:
        for shape in flags.shapes:
            for count in flags.jobs:
                title = f"{count} {shape} jobs"
                results[title] = figures = measure(flags, floor, shape, count)
                print(f"\n{title}")
                for name, value in figures.items():
                    print(f"  {name:52}{round(value, 2):>10}", flush=True)
    if flags.json:
        flags.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
