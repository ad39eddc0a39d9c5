"""The series in which the agent describes itself.

They go through the job renderer. Importing prometheus-client would cost every node 10 MiB, and
psutil more than one.
"""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from jobmeter import __version__
from jobmeter.base.files import read_file
from jobmeter.base.health import Health
from jobmeter.export.schema import PageEntry
from jobmeter.model.readings import Reading
from jobmeter.model.series import LabelSet, in_units

_VALUE = Reading("value")
_DURATION = Reading("duration")
_RECORDS = Reading("records")
_RECORDS_SIZE = Reading("records_size")
_TICKS = Reading("ticks")
_INTERVAL = Reading("interval")
_CPU_INTERVAL = Reading("cpu_interval")
_CPU = Reading("process_cpu")
_RESIDENT = Reading("process_resident")
_VIRTUAL = Reading("process_virtual")
_STARTED = Reading("process_started")
_OPEN = Reading("process_open")
_MOST_OPEN = Reading("process_most_open")

_BUILD = LabelSet(["version", "python"], of_node=True)
_NODE = LabelSet(["node", "cluster"], of_node=True)
_COLLECTOR = LabelSet(["collector"], of_node=True)
_SOURCE = LabelSet(["source"], of_node=True)
_REASON = LabelSet(["reason"], of_node=True)
_STATE = LabelSet(of_node=True)
_PROCESS = LabelSet(of_node=True)

FAMILIES = (
    _BUILD.series(
        "jobmeter_build_info", 1, "Always 1. The labels give the versions of jobmeter and Python."
    ),
    _NODE.series(
        "jobmeter_node_info",
        1,
        "Always 1. The labels name the node, and the cluster if the scheduler's files name it.",
    ),
    _COLLECTOR.series(
        "jobmeter_collector_success", _VALUE, "1 if the collector's last attempt worked, else 0."
    ),
    _COLLECTOR.series(
        "jobmeter_collector_duration_seconds",
        _DURATION,
        "How long the collector's last round of readings took.",
        6,
    ),
    _SOURCE.series(
        "jobmeter_errors_total",
        _VALUE,
        "Errors, by source. Each one means that a value or a record was lost.",
    ),
    _STATE.series(
        "jobmeter_records_total", _RECORDS, "Records that the agent has made of finished runs."
    ),
    _STATE.series("jobmeter_records_bytes", _RECORDS_SIZE, "The size of the records on disk."),
    _REASON.series(
        "jobmeter_records_dropped_total",
        _VALUE,
        "Records that were dropped because they were too old (`age`), over the limit on total "
        "size (`size`), could not be written (`unwritten`) or were `damaged`.",
    ),
    _PROCESS.series(
        "jobmeter_sampler_ticks_total", _TICKS, "Sampling rounds that the agent has run."
    ),
    _PROCESS.series(
        "jobmeter_sampler_interval_seconds",
        _INTERVAL,
        "The interval at which memory is sampled. It is the last to be lengthened to stay within "
        "--sampler.budget.",
        6,
    ),
    _PROCESS.series(
        "jobmeter_sampler_cpu_interval_seconds",
        _CPU_INTERVAL,
        "The interval at which CPU time is sampled. It can be lengthened to stay within "
        "--sampler.budget.",
        6,
    ),
    _PROCESS.series("process_cpu_seconds_total", _CPU, "CPU time that the process has used.", 6),
    _PROCESS.series("process_resident_memory_bytes", _RESIDENT, "The process's resident memory."),
    _PROCESS.series("process_virtual_memory_bytes", _VIRTUAL, "The process's virtual memory."),
    _PROCESS.series(
        "process_start_time_seconds", _STARTED, "Unix time at which the process started.", 3
    ),
    _PROCESS.series("process_open_fds", _OPEN, "File descriptors that the process has open."),
    _PROCESS.series("process_max_fds", _MOST_OPEN, "The process's limit on open file descriptors."),
)


class RecordTotals(NamedTuple):
    made: int
    dropped: Mapping[str, int]  # by reason
    size: int | None


def record_entries(counts: RecordTotals) -> Iterator[PageEntry]:
    yield PageEntry(_STATE, {}, values={_RECORDS: counts.made, _RECORDS_SIZE: counts.size})
    for reason, count in counts.dropped.items():
        yield PageEntry(_REASON, {"reason": reason}, values={_VALUE: count})


class AgentSeries:
    def __init__(self, pace: Callable[[], tuple[int, float, float]], health: Health) -> None:
        """`pace` gives the count of ticks, and the intervals of memory and of CPU time."""
        self._pace = pace
        self._health = health
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        self._started = booted + _own_stat().start_ticks / os.sysconf("SC_CLK_TCK")

    def entries(self, node: str, cluster: str | None) -> Iterator[PageEntry]:
        yield PageEntry(_BUILD, {"version": __version__, "python": sys.version.split()[0]})
        yield PageEntry(_NODE, {"node": node, "cluster": cluster})
        yield PageEntry(_PROCESS, {}, values=self._process_values())
        durations = self._health.durations()
        for collector, worked in sorted(self._health.collectors().items()):
            values = {_VALUE: worked, _DURATION: in_units(durations.get(collector), 6)}
            yield PageEntry(_COLLECTOR, {"collector": collector}, values=values)
        for source, count in sorted(self._health.errors().items()):
            yield PageEntry(_SOURCE, {"source": source}, values={_VALUE: count})

    def _process_values(self) -> dict[Reading, int | None]:
        ticks, interval, cpu_interval = self._pace()
        values = {
            _TICKS: ticks,
            _INTERVAL: in_units(interval, 6),
            _CPU_INTERVAL: in_units(cpu_interval, 6),
            _CPU: in_units(time.process_time(), 6),
            _STARTED: in_units(self._started, 3),
            _MOST_OPEN: resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        }
        try:
            stat = _own_stat()
            # From Linux 6.2 this directory's size is the count, which spares a long listing.
            descriptors = os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd"))
        except OSError:
            return values | dict.fromkeys((_RESIDENT, _VIRTUAL, _OPEN))
        resident = stat.resident_pages * resource.getpagesize()
        return values | {_RESIDENT: resident, _VIRTUAL: stat.virtual_bytes, _OPEN: descriptors}


class _OwnStat(NamedTuple):
    start_ticks: int
    virtual_bytes: int
    resident_pages: int


def _own_stat() -> _OwnStat:
    """Fields 22 to 24 of proc_pid_stat(5)."""
    after_name = read_file(Path("/proc/self/stat")).rpartition(b")")[2].split()
    return _OwnStat(*map(int, after_name[19:22]))
