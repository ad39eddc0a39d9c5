"""Many jobs come and go under constant scraping, and leave nothing behind."""

import os
import subprocess
from collections import deque

from tests.endurance.site import DOZE, Scraper, watches
from tests.support.fake_node.pbs import PBS_JOBS
from tests.support.waiting import wait_for

WAVE, LIVE_WAVES, CHECKS = 50, 4, 10
CONTROLLERS = ("cpuacct", "memory")
LEAVES = ("/step_batch/task_0", "/step_batch", "")


class Wave:
    """Half are PBS's and half Slurm's. One has a process; the others are idle allocations."""

    def __init__(self, site, first, worker):
        self._site, self._worker = site, worker
        self.ids = range(first, first + WAVE)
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

    def end(self):
        self._move_worker("")
        for path in self._cgroups:
            for controller in CONTROLLERS:
                os.rmdir(self._site.cgroups.root / controller / path)
        for file in self._files:
            file.unlink()

    def is_shown(self, scraper):
        return all(scraper.shows(f'hpc_job_running{{jobid="{id}",run="1"}}') for id in self.ids)

    def _move_worker(self, path):
        (self._site.cgroups.root / "cpuacct" / path / "tasks").write_text(str(self._worker.pid))


def test_turnover(site, start, request):
    site.cgroups.make(PBS_JOBS)
    site.cgroups.make("slurm/uid_1")
    workers = [site.cgroups.start("", DOZE, stdout=subprocess.DEVNULL) for _ in range(LIVE_WAVES)]
    agent = start("--job.linger=500ms", "--sampler.budget=100%")

    def at_rest():
        wait_for(lambda: not agent.page().jobids())
        return len(os.listdir(f"/proc/{agent.pid}/fd")), watches(agent.pid)

    handles = at_rest()
    (scraper := Scraper(agent.port)).start()
    waves, resident = deque(), []
    count = request.config.getoption("jobs") // WAVE
    for number in range(count):
        if len(waves) == LIVE_WAVES:
            waves.popleft().end()
        waves.append(Wave(site, number * WAVE, workers[number % LIVE_WAVES]))
        wait_for(lambda: waves[-1].is_shown(scraper))
        if (number + 1) % (count // CHECKS) == 0:
            resident.append(agent.resident_mib())
            print(f"\n{(number + 1) * WAVE} jobs, {scraper.pages} pages: {resident[-1]:.2f} MiB")
    for wave in waves:
        wave.end()
    scraper.stop()

    assert max(resident) - min(resident) <= 2
    wait_for(lambda: at_rest() == handles)
    assert agent.log().count("job ended") == count * WAVE
    warnings = [line for line in agent.log().splitlines() if "level=warn" in line]
    assert agent.page().errors().keys() <= {"sampler"}, warnings  # a busy machine can pause it
