"""Many jobs come and go under constant scraping, and leave nothing behind."""

import os
import signal
import subprocess
from collections import deque

import pytest

from tests.endurance.site import DOZE, Collector, Scraper, watches
from tests.support.fake_node.pbs import PBS_JOBS
from tests.support.waiting import wait_for

# A wave waits for a scrape, and the agent gives a greedy client about one a second.
SMALLEST_WAVE, LARGEST_WAVE = 20, 200
LIVE_WAVES, CHECKS = 2, 10
WAVES_IN_A_COLLECTION = 5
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

    def is_shown(self, scraper):
        return all(scraper.shows(f'hpc_job_running{{jobid="{id}",run="1"}}') for id in self.ids)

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


def test_turnover(site, workers, start, request):
    agent = start("--job.linger=500ms")

    def at_rest():
        wait_for(lambda: not agent.page().jobids())
        return len(os.listdir(f"/proc/{agent.pid}/fd")), watches(agent.pid)

    handles = at_rest()
    (scraper := Scraper(agent.port)).start()
    waves, resident, collector = deque(), [], Collector()
    jobs = request.config.getoption("jobs")
    size = min(max(jobs // 100, SMALLEST_WAVE), LARGEST_WAVE)
    count = jobs // size
    for number in range(count):
        if len(waves) == LIVE_WAVES:
            waves.popleft().end()
        waves.append(Wave(site, number * size, size, workers[number % LIVE_WAVES]))
        wait_for(lambda: waves[-1].is_shown(scraper))
        if number % WAVES_IN_A_COLLECTION == 0:
            collector.collect(agent)
        if (number + 1) % (count // CHECKS) == 0:
            while waves:
                waves.popleft().end()
            scraper.stop()
            wait_for(lambda: at_rest() == handles, "descriptors and watches")
            resident.append(agent.resident_mib())
            sizes = f"{resident[-1]:.2f} MiB resident, {state_mib(site):.1f} MiB of state"
            cost = f"{agent.cpu_seconds():.0f} s of CPU time"
            print(f"\n{(number + 1) * size} jobs: {sizes}, {cost}", flush=True)
            assert state_mib(site) < MOST_STATE_MIB
            (scraper := Scraper(agent.port)).start()
    for wave in waves:
        wave.end()
    scraper.stop()

    wait_for(lambda: collector.collect(agent) == count * size)
    assert set(collector.records_of.values()) == {1}
    warnings = [line for line in agent.log().splitlines() if "level=warn" in line]
    assert agent.page().errors().keys() <= {"sampler"}, warnings  # a busy machine can pause it
    assert max(resident[CHECKS // 2 :]) - max(resident[: CHECKS // 2]) <= 2


def test_restarts_leave_each_job_one_record(site, workers, start):
    """In each turn a wave ends while the agent is away, and another lives through that."""
    size = SMALLEST_WAVE
    waves, collector = deque([Wave(site, 0, size, workers[0])]), Collector()
    for number, stop in enumerate([signal.SIGTERM, signal.SIGKILL] * 2 + [None], 1):
        agent = start("--job.linger=500ms")
        wait_for(lambda: collector.collect(agent) == (number - 1) * size)  # noqa: B023
        if not stop:
            break
        waves.append(Wave(site, number * size, size, workers[number % LIVE_WAVES]))
        wait_for(lambda: agent.page().job(waves[-1].ids[-1], "running"))  # noqa: B023
        agent.process.send_signal(stop)
        agent.process.wait()
        waves.popleft().end()
    assert collector.records_of == dict.fromkeys(range(4 * size), 1)
