"""The part of benchmarks.large that runs in the guest, as root."""

import argparse
import contextlib
import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.support.exporters import Exporter
from tests.support.waiting import wait_for

SCOPE = Path("/sys/fs/cgroup/system.slice/slurmstepd.scope")
SCRAPE_INTERVAL, SETTLING_SCRAPES = 15, 2
SPIKES, SPIKE_MIB = 10, 24
# The agent, with its threads' names given to the kernel, so that their times can be told apart.
_AGENT = """
import sys, threading
def name_thread(*_):
    sys.setprofile(None)
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(threading.current_thread().name.removeprefix("collector "))
threading.setprofile(name_thread)
from jobmeter.__main__ import main
main()
"""
_TICK_FILES = ("memory.current", "cpu.stat")


def start_in(job: int, script: str) -> subprocess.Popen[bytes]:
    leaf = SCOPE / f"job_{job}/step_batch/user/task_0/cgroup.procs"
    return subprocess.Popen(["sh", "-c", f"echo $$ >{leaf}; {script}"], stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def slurm_jobs(count: int, cache_mib: int) -> Iterator[None]:
    """Each holds memory, and ten times a second takes a page and gives it back."""
    unit = ["systemd-run", "-q", "--scope", "--collect", "--unit=slurmstepd", "-pDelegate=yes"]
    with subprocess.Popen([*unit, "sleep", "1d"]) as stepd:
        members = SCOPE / "cgroup.procs"
        wait_for(lambda: members.exists() and members.read_text())
        (SCOPE / "system").mkdir()
        (SCOPE / "system/cgroup.procs").write_text(str(stepd.pid))
        try:
            for job in range(1, count + 1):
                path = SCOPE
                for name in (f"job_{job}", "step_batch", "user", "task_0"):
                    (path / "cgroup.subtree_control").write_text("+cpuset +cpu +memory")
                    (path := path / name).mkdir()
                fill = f"head -c {cache_mib}M /dev/zero >/var/tmp/{job}; " * bool(cache_mib)
                start_in(job, f"{fill}exec workload /var/tmp none live 2")
            yield
        finally:
            (SCOPE / "cgroup.kill").write_text("1")


def show(title: str, value: float) -> None:
    print(f"{title:58}{value:10.2f}", flush=True)


def thread_nanoseconds(pid: int) -> Counter[str]:
    spent = Counter[str]()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip().replace("python3", "sampler")
        name = "main" if task.name == str(pid) else name
        spent[name] += int((task / "schedstat").read_text().split()[0])
    return spent


def scrape_ms(exporter: Exporter) -> float:
    before = exporter.cpu_seconds()
    exporter.get()
    return (exporter.cpu_seconds() - before) * 1e3


def measure_agent(jobs: int, intervals: int) -> float:
    """With its defaults. Returns the milliseconds that it takes in a scrape interval."""
    with Exporter(["python3", "-c", _AGENT]) as agent:
        began, scrapes = time.monotonic(), []
        for number in range(1, SETTLING_SCRAPES + intervals + 1):
            if number == SETTLING_SCRAPES + 1:
                since, before = time.monotonic(), agent.cpu_seconds()
                threads = thread_nanoseconds(agent.pid)
            if number == SETTLING_SCRAPES + intervals:
                for job in range(1, min(jobs, SPIKES) + 1):
                    start_in(job, f"exec workload /var/tmp none spike {SPIKE_MIB} 0.25").wait()
                    time.sleep(0.37)
            time.sleep(max(0, began + number * SCRAPE_INTERVAL - time.monotonic()))
            scrapes.append(scrape_ms(agent))
        elapsed = time.monotonic() - since
        share = (agent.cpu_seconds() - before) / elapsed
        spent = thread_nanoseconds(agent.pid) - threads
        page = agent.page()
        if len(page.find("hpc_job_cpu_usage_seconds_total")) != jobs:
            raise SystemExit(f"the agent does not show every job:\n{agent.log()}")
        show("The whole agent, percent of a core", 100 * share)
        for name, nanoseconds in spent.most_common():
            show(f"  the threads named {name}", nanoseconds / 1e7 / elapsed)
        show("A scrape, ms", min(scrapes[SETTLING_SCRAPES:]))
        for title, name in (("Memory's", "interval"), ("CPU time's", "cpu_interval")):
            show(f"{title} interval, s", page.value(f"jobmeter_sampler_{name}_seconds"))
        maxima = page.find("hpc_job_memory_window_max_bytes")
        seen = sum(sample.value >= SPIKE_MIB << 20 for sample in maxima)
        show(f"Spikes of 250 ms that it saw, of {min(jobs, SPIKES)}", seen)
        show("Resident memory, MiB", agent.resident_mib())
    return share * SCRAPE_INTERVAL * 1e3


def floor_ms(jobs: int, name: str) -> float:
    listing = "\n".join(str(SCOPE / f"job_{job}/{name}") for job in range(1, jobs + 1))
    return float(subprocess.check_output(["read_floor", "10", "100"], input=listing, text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int)
    parser.add_argument("minutes", type=int)
    parser.add_argument("--cache", type=int, default=0)
    parser.add_argument("--peer")
    flags = parser.parse_args()
    possible = Path("/sys/devices/system/cpu/possible").read_text().strip()
    print(f"{flags.jobs} jobs, possible CPUs {possible}, Linux {os.uname().release}")
    with slurm_jobs(flags.jobs, flags.cache):
        ours = measure_agent(flags.jobs, flags.minutes * 60 // SCRAPE_INTERVAL)
        show("15 s in all, ms", ours)
        floors = {name: floor_ms(flags.jobs, name) for name in (*_TICK_FILES, "memory.stat")}
        for name, cost in floors.items():
            show(f"The kernel's price of every job's {name}, ms", cost)
        ticks = 10 * SCRAPE_INTERVAL * sum(floors[name] for name in _TICK_FILES)
        show("15 s in all, over the price of 150 ticks with CPU time", ours / ticks)
        if flags.peer:
            with Exporter([flags.peer, "--config.paths=/slurm"]) as peer:
                shown = {s.labels["jobid"] for s in peer.page().find("cgroup_info")}
                if not shown >= {str(job) for job in range(1, flags.jobs + 1)}:
                    raise SystemExit(f"the peer does not show every job:\n{peer.log()}")
                theirs = sorted(scrape_ms(peer) for _ in range(3))[1]
            show("cgroup_exporter's scrape, ms", theirs)
            show("15 s in all, over cgroup_exporter's one scrape", ours / theirs)


if __name__ == "__main__":
    main()
