"""Many jobs come and go under constant scraping, and leave nothing behind."""

import os
import re
import signal
import subprocess
import time
from collections import deque

import pytest

from tests.endurance.clients import Collector, Scraper
from tests.endurance.site import DOZE, watches
from tests.support.fake_node.pbs import PBS_JOBS
from tests.support.waiting import wait_for

SMALLEST_WAVE, LARGEST_WAVE = 20, 50
LIVE_WAVES, CHECKS = 4, 10
SCRAPE_PAUSE = 1  # a greedier client is made to wait, and finished jobs would pile up meanwhile
STATE, MOST_STATE_MIB = "var/lib/jobmeter-agent", 256 + 8  # the records' limit, and the checkpoint
CONTROLLERS = ("cpuacct", "memory")
LEAVES = ("/step_batch/task_0", "/step_batch", "")


class Wave:
    """Half are PBS's and half Slurm's. One has a process; the others are idle allocations."""

    def __init__(self, site, first, size, worker):
        self._site, self._worker = site, worker
        self.ids = range(first, first + size)
        self._files, self._cgroups = [], []
        for jobid in self.ids:
            if jobid % 2:
                self._cgroups.append(f"{PBS_JOBS}/{jobid}.server")
                site.cgroups.make(self._cgroups[-1], CONTROLLERS)
                self._files.append(site.write_pbs_file(jobid))
            else:
                self._files.append(site.write_hook_file(jobid))
                self._cgroups += [site.slurm_path(jobid) + leaf for leaf in LEAVES]
                site.cgroups.make(self._cgroups[-len(LEAVES)], CONTROLLERS)
        self._move_worker(self._cgroups[0])
        for foreign in (f"system.slice/run-{first}.service", f"user.slice/user-{first}.slice"):
            site.cgroups.make(foreign, CONTROLLERS)
            self._cgroups.append(foreign)

    def end(self):
        self._move_worker("")
        for path in self._cgroups:
            self._site.cgroups.remove_empty(path, CONTROLLERS)
        for file in self._files:
            file.unlink()

    def _move_worker(self, path):
        self._site.cgroups.join(path, self._worker.pid, ["cpuacct"])


@pytest.fixture
def workers(site):
    for path in (PBS_JOBS, "slurm/uid_1", "system.slice", "user.slice"):
        site.cgroups.make(path)
    return [site.cgroups.start("", DOZE, stdout=subprocess.DEVNULL) for _ in range(LIVE_WAVES)]


def state_mib(site):
    told = subprocess.run(["du", "-sk", site.rootfs / STATE], capture_output=True, text=True)
    return int(told.stdout.split()[0]) / 1024


class FoundJobs:
    """By the agent's log, since it allows a client a scrape only about once a second."""

    def __init__(self, agent):
        self._agent, self._offset, self._ids = agent, 0, set()

    def include(self, ids):
        lines = self._agent.log(self._offset).rpartition("\n")[0]
        self._offset += len(lines.encode())
        self._ids.update(map(int, re.findall(r'msg="job found" jobid=(\d+)', lines)))
        return self._ids.issuperset(ids)


def turn_over(site, workers, firsts, found):
    """As fast as the agent follows: a wave ends only once its jobs have been found."""
    waves = deque()

    def end_oldest():
        wait_for(lambda: found.include(waves[0].ids), "a wave to be found", pause=0.02)
        waves.popleft().end()

    for number, first in enumerate(firsts):
        if len(waves) == LIVE_WAVES:
            end_oldest()
        waves.append(Wave(site, first, firsts.step, workers[number % LIVE_WAVES]))
    while waves:
        end_oldest()


def test_turnover(site, workers, start, request):
    agent = start("--job.linger=500ms", "--log.level=debug")

    def at_rest():
        return len(os.listdir(f"/proc/{agent.pid}/fd")), watches(agent.pid)

    agent.page()
    handles, resident, began = at_rest(), [], time.monotonic()
    scraper, collector, found = (
        Scraper(agent.port, SCRAPE_PAUSE),
        Collector(agent.port),
        FoundJobs(agent),
    )
    jobs = request.config.getoption("jobs")
    size = min(max(jobs // 100, SMALLEST_WAVE), LARGEST_WAVE)
    part = jobs // CHECKS // size * size
    for done in range(part, CHECKS * part + 1, part):
        scraper.start()
        collector.start()
        turn_over(site, workers, range(done - part, done, size), found)
        wait_for(lambda: scraper.raise_failure() or len(scraper.jobids) == done)  # noqa: B023
        scraper.stop()
        collector.stop()
        wait_for(lambda: collector.ask() == done, "a record of each job")  # noqa: B023
        wait_for(lambda: not agent.page().jobids())
        wait_for(lambda: at_rest() == handles, "descriptors and watches")
        time.sleep(1)  # for the last checkpoint, after which it gives back free memory
        resident.append(agent.resident_mib())
        sizes = f"{resident[-1]:.2f} MiB resident, {state_mib(site):.1f} MiB of state"
        cost = f"{agent.cpu_seconds():.0f} s of CPU time in {time.monotonic() - began:.0f} s"
        print(f"\n{done} jobs: {sizes}, {handles} descriptors and watches, {cost}", flush=True)
        assert state_mib(site) < MOST_STATE_MIB
        assert [jobid for jobid, count in collector.records_of.items() if count > 1] == []

    assert site.errors(agent) == {}
    assert max(resident[CHECKS // 2 :]) - max(resident[: CHECKS // 2]) <= 2


def test_restarts_leave_each_job_one_record(site, workers, start):
    """In each turn a wave ends while the agent is away, and another lives through that."""
    size = SMALLEST_WAVE
    waves, collector = deque([Wave(site, 0, size, workers[0])]), Collector(None)
    for number, stop in enumerate([signal.SIGTERM, signal.SIGKILL] * 2 + [None], 1):
        agent = start("--job.linger=500ms")
        collector.port = agent.port
        wait_for(lambda: collector.ask() == (number - 1) * size)  # noqa: B023
        if not stop:
            break
        waves.append(Wave(site, number * size, size, workers[number % LIVE_WAVES]))
        wait_for(lambda: agent.page().job(waves[-1].ids[-1], "running"))  # noqa: B023
        agent.process.send_signal(stop)
        agent.process.wait()
        waves.popleft().end()
    assert collector.records_of == dict.fromkeys(range(4 * size), 1)
