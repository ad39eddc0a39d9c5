"""An agent of one job, the command, with what the kernel counts exactly laid over its samples."""

import signal
import time

from jobmeter.agent import Agent, Serving
from jobmeter.cgroup import readings
from jobmeter.collectors.registry import all_declarations
from jobmeter.collectors.syscalls.readings import TOTALS
from jobmeter.jobs.tracker import Tracking
from jobmeter.model.job import MeteredJob
from jobmeter.model.node import Node
from jobmeter.model.record import RunRecord
from jobmeter.model.sampling import Sampling
from jobmeter.model.waste import AT_LIMIT
from jobmeter.state.record import record_of
from jobmeter.wrapper.child import Child, own_peak_bytes
from jobmeter.wrapper.enclosure import Enclosure
from jobmeter.wrapper.side import JOBID, CommandSide

_SAMPLING = Sampling(
    budget=0.006, longest_look=0.5, look_share=0.25, least_look_share=0.25, descriptors=256
)
_AFTER_A_KILL = (-signal.SIGKILL, 128 + signal.SIGKILL)


class Measurement:
    def __init__(self, node: Node, enclosure: Enclosure, child: Child) -> None:
        self._node, self._enclosure, self._child = node, enclosure, child
        side = CommandSide(enclosure, child.start_time, child.witness.pids)
        collectors = [each for each in all_declarations() if not each.knows_all_jobs]
        serving = Serving(agent_series=False)
        self._agent = Agent(node, [], [side], collectors, _SAMPLING, Tracking(), serving)
        self._agent.start()
        self._kills = 0
        self._job = self._fresh()
        if enclosure.job and enclosure.kills_before is not None:
            limit, _ = enclosure.cgroup.memory_limit()
            self._job.meter.push({readings.OOM_KILLS: 0, readings.MEMORY_LIMIT: limit})

    def look(self) -> None:
        self.count_kills()
        self._job = self._fresh()

    def count_kills(self) -> bool:
        """Returns whether there is a new one. Outside a job, the cgroup has others' too."""
        cgroup, before = self._enclosure.cgroup, self._enclosure.kills_before
        if before is None or not (self._enclosure.job or self._child.returncode in _AFTER_A_KILL):
            return False
        if (kills := (cgroup.oom_kills() or 0) - before) <= self._kills:
            return False
        limit, peak = cgroup.memory_limit()
        # Our samples can miss the top. Before Linux 5.19, v2 keeps no peak.
        top = limit if limit and (peak or limit) >= AT_LIMIT * limit else None
        self._job.meter.push({readings.OOM_KILLS: self._kills})
        self._kills = kills if self._enclosure.job else 1
        told = {readings.MEMORY_LIMIT: limit, readings.MEMORY_PEAK: top}
        self._job.meter.push({readings.OOM_KILLS: self._kills, **told})
        return True

    def record(self) -> RunRecord:
        """As of the last `look`, and of the processes that have been waited for since."""
        child, meter = self._child, self._job.meter
        meter.push(
            {
                readings.CPU_USAGE: round(child.cpu_seconds * 1e9),
                readings.NEEDED_PEAK: child.largest_process,
                **dict(zip(TOTALS, child.io_counts, strict=True)),
            }
        )
        return record_of(self._job, self._agent.json_jobs, self._node.hostname, time.time())

    def others_cpu_seconds(self) -> float:
        """What the job has used here since the command began, besides that and us."""
        before, now = self._enclosure.cpu_before, self._enclosure.cgroup.of_job(readings.CPU_USAGE)
        if before is None or now is None:
            return 0
        commands = self._job.meter.get(readings.CPU_USAGE) or 0
        return (now - before - commands) / 1e9 - time.process_time()

    def others_memory(self) -> int:
        return max(own_peak_bytes(), self._enclosure.memory_before or 0)

    def _fresh(self) -> MeteredJob:
        (job,) = self._agent.unfinished_runs(JOBID)
        return job
