"""The series in which the agent describes itself.

They go through the job renderer. Importing prometheus-client would cost every node 10 MiB.
"""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterator

import psutil

from jobmeter import __version__
from jobmeter.base.health import Health
from jobmeter.model.readings import Reading
from jobmeter.model.series import PageEntry, in_units, series

_VALUE = Reading("value")
_TICKS = Reading("ticks")
_INTERVAL = Reading("interval")
_CPU = Reading("process_cpu")
_RESIDENT = Reading("process_resident")
_VIRTUAL = Reading("process_virtual")
_STARTED = Reading("process_started")
_OPEN = Reading("process_open")
_MOST_OPEN = Reading("process_most_open")

# fmt: off
FAMILIES = (
    series("build", "jobmeter_build_info", 1,
           "1, with the versions in use."),
    series("node", "jobmeter_node_info", 1,
           "1, with the names of the node and, where its scheduler's files tell it, the cluster."),
    series("collector", "jobmeter_collector_success", _VALUE,
           "1 if the collector's last attempt worked, else 0."),
    series("source", "jobmeter_errors_total", _VALUE,
           "Failures that each cost one value or record."),
    series("process", "jobmeter_sampler_ticks_total", _TICKS,
           "Rounds of sampling."),
    series("process", "jobmeter_sampler_interval_seconds", _INTERVAL,
           "The interval in force, which the budget can stretch.", 6),
    series("process", "process_cpu_seconds_total", _CPU,
           "CPU time that the agent has used.", 6),
    series("process", "process_resident_memory_bytes", _RESIDENT,
           "The agent's resident memory."),
    series("process", "process_virtual_memory_bytes", _VIRTUAL,
           "The agent's virtual memory."),
    series("process", "process_start_time_seconds", _STARTED,
           "When the agent started.", 3),
    series("process", "process_open_fds", _OPEN,
           "Descriptors that the agent has open."),
    series("process", "process_max_fds", _MOST_OPEN,
           "The limit on its open descriptors."),
)
# fmt: on


class AgentSeries:
    def __init__(self, pace: Callable[[], tuple[int, float]], health: Health) -> None:
        self._pace = pace
        self._health = health
        self._process = psutil.Process()
        self._started = self._process.create_time()

    def views(self, node: str, cluster: str | None) -> Iterator[PageEntry]:
        yield PageEntry("build", {"version": __version__, "python": sys.version.split()[0]})
        yield PageEntry("node", {"node": node, "cluster": cluster})
        yield PageEntry("process", {}, values=self._process_values())
        for collector, worked in sorted(self._health.collectors().items()):
            yield PageEntry("collector", {"collector": collector}, values={_VALUE: worked})
        for source, count in sorted(self._health.errors().items()):
            yield PageEntry("source", {"source": source}, values={_VALUE: count})

    def _process_values(self) -> dict[Reading, int | None]:
        ticks, interval = self._pace()
        values = {
            _TICKS: ticks,
            _INTERVAL: in_units(interval, 6),
            _CPU: in_units(time.process_time(), 6),
            _STARTED: in_units(self._started, 3),
            _MOST_OPEN: resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        }
        try:
            memory = self._process.memory_info()
            # From Linux 6.2 this directory's size is the count, which spares a long listing.
            descriptors = os.stat("/proc/self/fd").st_size or self._process.num_fds()
        except (OSError, psutil.Error):
            return values | dict.fromkeys((_RESIDENT, _VIRTUAL, _OPEN))
        return values | {_RESIDENT: memory.rss, _VIRTUAL: memory.vms, _OPEN: descriptors}
