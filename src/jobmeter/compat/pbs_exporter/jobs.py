"""pbs_exporter's `pbs_job_*` families. What a job did not ask for is zero, as there."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from jobmeter.agent import Agent, Service
from jobmeter.base.files import whole_number
from jobmeter.export import native
from jobmeter.jobs.job import Job
from jobmeter.model.readings import Reading
from jobmeter.model.series import Labels, PageEntry, series
from jobmeter.schedulers.pbs.allocation import is_same_host, parse_vnodes
from jobmeter.schedulers.pbs.units import pbs_size

_LINGER = 60
_RESOURCES = ("mem", "ncpus", "nfpgas", "ngpus")

# Requested on the job's own meter, allocated on a vnode's.
_AMOUNTS = {resource: Reading(f"pbs_{resource}") for resource in _RESOURCES}
_CHUNKS = Reading("pbs_chunks")
_INTERACTIVE = Reading("pbs_interactive")
_RUNS = Reading("pbs_runs")
_START_TIME = Reading("pbs_start_time")
_END_TIME = Reading("pbs_end_time")

_job = partial(series, "pbs_job")
_vnode = partial(series, "pbs_vnode")

FAMILIES = (
    series("pbs_info", "pbs_job_info", 1, "1 for each job, from its primary node alone."),
    series("pbs_requests", "pbs_job_requests_info", 1, "1, with what the job asked for."),
    series("pbs_runs", "pbs_job_run_count_total", _RUNS, "How often PBS has started the job."),
    _job("pbs_job_interactive", _INTERACTIVE, "1 for a job submitted with qsub -I."),
    _job("pbs_job_requested_memory", _AMOUNTS["mem"], "Bytes asked for, over all nodes."),
    _job("pbs_job_requested_ncpus", _AMOUNTS["ncpus"], "CPUs asked for, over all nodes."),
    _job("pbs_job_requested_nfpgas", _AMOUNTS["nfpgas"], "FPGAs asked for, over all nodes."),
    _job("pbs_job_requested_ngpus", _AMOUNTS["ngpus"], "GPUs asked for, over all nodes."),
    _job("pbs_job_requested_nodes", _CHUNKS, "Chunks asked for, which PBS calls nodect."),
    _job("pbs_job_requested_walltime", native.TIME_LIMIT.otherwise(0), "Seconds allowed, or 0."),
    _job("pbs_job_start_time", _START_TIME, "When the run started, in seconds since 1970."),
    _job("pbs_job_end_time", _END_TIME, "When the run ended, in seconds since 1970."),
    _vnode("pbs_job_allocated_memory", _AMOUNTS["mem"], "Bytes that the job holds on a vnode."),
    _vnode("pbs_job_allocated_ncpus", _AMOUNTS["ncpus"], "CPUs that the job holds on a vnode."),
    _vnode("pbs_job_allocated_nfpgas", _AMOUNTS["nfpgas"], "FPGAs that the job holds on a vnode."),
    _vnode("pbs_job_allocated_ngpus", _AMOUNTS["ngpus"], "GPUs that the job holds on a vnode."),
)


def describe(job: Job, key: Labels, hostname: str) -> Iterator[PageEntry]:
    facts, details = job.facts, job.facts.details
    allocated = allocations(details.get("own_vnodes", ""), hostname)
    for vnode, amounts in allocated.items():
        yield PageEntry("pbs_vnode", {**key, "vnode": vnode}, values=_values(amounts))
    # Dashboards join on pbs_job_info and sum requests, so one node alone may serve them.
    if "primary" not in details:
        return
    chunks, selected = selection(details.get("schedselect", ""))
    requested = {
        name: _amount(details.get(f"Resource_List.{name}", "")) or selected[name]
        for name in _RESOURCES
    }
    interactive = details.get("interactive", "").lower() not in ("", "0", "false")
    values = {
        **_values(requested),
        _CHUNKS: chunks,
        _INTERACTIVE: interactive,
        _RUNS: facts.run or 0,
        _START_TIME: int(job.start_time or 0),
        _END_TIME: None if job.end_time is None else int(job.end_time),
    }
    info = {
        "interactive": str(interactive).lower(),
        "name": facts.name or "",
        "node": hostname,
        "project": facts.project or "",
        "queue": facts.queue or "",
        "state": "E" if not job.live else "S" if facts.suspended else "R",
        "uid": "" if facts.uid is None else facts.uid,
        "username": facts.user or "",
        "vnode": next(iter(allocated), ""),
    }
    as_typed = {name: details.get(f"Resource_List.{name}", "") for name in ("place", "walltime")}
    yield PageEntry("pbs_job", key, job.meter, values)
    yield PageEntry("pbs_info", {**key, **info}, job.meter)
    yield PageEntry("pbs_requests", {**key, **requested, **as_typed}, job.meter)
    yield PageEntry("pbs_runs", {"jobid": job.jobid}, job.meter)


def allocations(vnodes: str, hostname: str) -> dict[str, Counter[str]]:
    """Resources by `vnode` label, in the order of `exec_vnode`."""
    allocated: dict[str, Counter[str]] = defaultdict(Counter)
    for name, resources in parse_vnodes(vnodes):
        amounts = {resource: _amount(resources.get(resource, "")) for resource in _RESOURCES}
        allocated[_vnode_label(name, hostname)].update(amounts)
    return allocated


def selection(schedselect: str) -> tuple[int, Counter[str]]:
    """The number of chunks and the sums of their resources, from `2:ncpus=4+1:ngpus=1`."""
    chunks, totals = 0, Counter[str]()
    # A quoted value, which the job's owner chooses, can hold separators.
    for group in filter(None, re.sub(r""""[^"]*"|'[^']*'""", "", schedselect).split("+")):
        settings = [setting.partition("=") for setting in group.split(":")]
        count = whole_number(settings[0][0])
        count = 1 if count is None else count
        chunks += count
        totals.update({n: count * _amount(value) for n, _, value in settings if n in _RESOURCES})
    return chunks, totals


def _vnode_label(name: str, hostname: str) -> str:
    """As on `pbs_node_*`: `1` for `n1[1]`, nothing for `n1`, and the name itself for `n1_0`."""
    if index := re.search(r"\[([0-9]+)\]$", name):
        return index[1]
    is_part = name.lower().startswith(hostname.lower().partition(".")[0])
    return name if is_part and not is_same_host(name, hostname) else ""


def _amount(text: str) -> int:
    try:
        return pbs_size(text)
    except ValueError:
        return 0


def _values(amounts: Mapping[str, int]) -> dict[Reading, int | None]:
    return {reading: amounts[resource] for resource, reading in _AMOUNTS.items()}


class Retirement(Service):
    """Takes a finished run off these families after a minute, or as soon as it is run again.

    Dashboards call a job completed once it is absent, and join GPUs to it by `jobid` alone.
    """

    def __init__(self, retired: set[Job], agent: Agent) -> None:
        self._retired = retired
        self._roster = agent.roster
        self._clock = agent.clock
        self._due: dict[Job, float] = {}

    def job_changed(self, job: Job) -> None:
        if job.ended_at is None:
            self.job_dropped(job)
        elif job not in self._retired:
            self._due[job] = job.ended_at + _LINGER
        if job.shown:
            runs = self._roster.runs(job.scheduler, job.jobid)
            self._retire([run for run in runs[: runs.index(job)] if run in self._due])

    def job_dropped(self, job: Job) -> None:
        self._due.pop(job, None)
        self._retired.discard(job)

    def before_page(self) -> None:
        now = self._clock.monotonic()
        with self._roster.lock:
            self._retire([job for job, due in self._due.items() if due <= now])

    def _retire(self, jobs: list[Job]) -> None:
        self._retired.update(jobs)
        for job in jobs:
            del self._due[job]
        for job in jobs:
            self._roster.announce(job)
