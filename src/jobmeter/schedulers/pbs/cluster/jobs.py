"""Jobs, from the entries of `qstat -f`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from jobmeter._native.cells import Row, moment, shared, text
from jobmeter.base.units import clock_seconds
from jobmeter.model.queue import QueuedJob
from jobmeter.schedulers.pbs import exit_status
from jobmeter.schedulers.pbs.cluster.arrays import Array, array_of
from jobmeter.schedulers.pbs.cluster.resources import read_amounts

JOB_ID = re.compile(r"[0-9]+(?:\[[0-9]{0,10}\])?(?:\.\S+)?")

_STATES = {
    **dict.fromkeys("QHWT", "pending"),
    "R": "running",
    **dict.fromkeys("SU", "suspended"),
    "E": "finishing",
    **dict.fromkeys("FX", "finished"),
}
_HOLDS = ("held", "dependency", "begin_time")
_SUBSTATE_DEPENDENCY, _SUBSTATE_DELETED, _SUBSTATE_FAILED = "22", "91", "93"
# PBS's own exit codes, from its job.h.
_OUTCOMES = {
    **dict.fromkeys(("-28", "-29"), "timeout"),
    **dict.fromkeys(("-26", "-27"), "out_of_memory"),
    **dict.fromkeys(("-4", "-14", "-20"), "node_fail"),
}
# The first that matches the scheduler's comment.
_REASONS = {
    "limit": r"\blimit\b",
    "priority": r"top job|strict sorted order|backfill job|zero shares",
    "reservation": r"reservation|[Dd]edicated time|primetime",
    "unavailable": r"Queue not started|ineligible state|Nodes not available",
    "resources": r"Insufficient amount|Not enough|No available resources|too few free|can't fit",
}
_REQUESTS = (
    "select",
    "place",
    "walltime",
    "min_walltime",
    "soft_walltime",
    "ncpus",
    "ngpus",
    "mem",
)

_Words = tuple[tuple[str, str], ...]  # resources with their values


@dataclass(slots=True)
class PbsJob(QueuedJob):
    """A job with what only its verdict needs."""

    project: str = ""
    exec_host: str = ""
    exit_status: str = ""
    request: _Words = ()
    indices: str = ""  # of an array


def _time(cell: str | int) -> int | None:
    """Seconds since the epoch, or `None` if the attribute is unset."""
    if isinstance(cell, int):
        return cell
    if cell:
        raise ValueError(f"{cell[:40]!r} is not a time")
    return None


@lru_cache(1024)
def _reason_in(comment: str) -> str:
    return next((name for name, words in _REASONS.items() if re.search(words, comment)), "other")


def _outcome(status: str, substate: str) -> str:
    if status in _OUTCOMES:
        return _OUTCOMES[status]
    if substate == _SUBSTATE_DELETED:
        return "cancelled"
    return "failed" if substate == _SUBSTATE_FAILED or status not in ("0", "") else "completed"


def _was_out_of_time(status: str, run_seconds: int | None, time_limit: int | None) -> bool:
    """Before release 22, a job that is stopped at its limit has only the signal to show."""
    if not (run_seconds and time_limit and run_seconds >= time_limit):
        return False
    return exit_status.meaning(exit_status.parse(status) or 0, {}, True).outcome == "timeout"


def _seconds(walltime: str) -> int | None:
    with suppress(ValueError):
        return clock_seconds(walltime)
    return None


def _owner(owner: str, account: str, project: str) -> tuple[str, str, str]:
    return intern(owner.rsplit("@", 1)[0]), intern(account), project


def _request(*values: str) -> tuple[int, int, int, int | None, _Words]:
    """CPUs, GPUs, bytes of memory, the time limit, and the request in PBS's words."""
    asked = dict(zip(_REQUESTS, values, strict=True))
    words = tuple((name, value) for name, value in asked.items() if value)
    size = read_amounts(asked["ncpus"], asked["ngpus"], asked["mem"])
    return *size, _seconds(asked["walltime"]) or None, words


def _status(
    letter: str, substate: str, queue: str, runs: str, status: str
) -> tuple[str, str | None, tuple[str], str, bool, int | None, str, str]:
    """The letter, our state, the queues, what holds it, whether it ran, its run, its outcome, and
    its exit status.
    """
    state, hold = _STATES.get(letter), "begin_time" if letter == "W" else ""
    if letter == "H":
        hold = "dependency" if substate == _SUBSTATE_DEPENDENCY else "held"
    # A subjob that never ran still shows its array's start.
    has_run = runs not in ("", "0") if state == "finished" else state != "pending"
    run = int(runs) if has_run and runs.isdecimal() else None
    outcome = _outcome(status, substate) if state == "finished" else ""
    return letter, state, (queue,), hold, has_run, run, outcome, status


CELLS = (
    *map(text, ("Job_Name", "comment", "exec_host", "resources_used.walltime")),
    shared(_owner, "Job_Owner", "Account_Name", "project"),
    shared(_status, "job_state", "substate", "queue", "run_count", "Exit_status"),
    shared(_request, *(f"Resource_List.{name}" for name in _REQUESTS)),
    *map(moment, ("qtime", "etime", "stime", "history_timestamp", "mtime")),
    *map(text, ("array_indices_submitted", "array_indices_remaining", "max_run_subjobs")),
)


class QstatJsonReader:
    """Reads entries. An array gives one job for all its subjobs, and is kept in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._server: str | None = None

    def read(self, row: Row) -> PbsJob | None:
        (
            display_id, name, comment, exec_host, used, (user, account, project),
            (letter, state, queues, hold, has_run, run, outcome, status),
            asked, qtime, etime, stime, history_timestamp, mtime,
            submitted, remaining, most_running,
        ) = row  # fmt: skip
        jobid, _, server = display_id.partition(".")
        is_array = False
        # The pattern is slow, and most ids are a number at the server that it last passed.
        if not (server == self._server and jobid.isdecimal() and jobid.isascii()):
            if not JOB_ID.fullmatch(display_id):
                raise ValueError(f"{display_id[:40]!r} is not a job id")
            self._server = server or None
            if (is_array := jobid.endswith("[]")) and letter != "M":
                state, has_run, run = "finished" if outcome else "pending", False, None
            elif state == "pending" and (array := self.arrays.get(array_of(display_id))):
                # A subjob shows as queued while its array is held.
                hold = array.job.reason if array.job.reason in _HOLDS else hold
            if outcome and not has_run and "[" in jobid:
                # It shows the status of its array, which is that of its siblings.
                outcome = "cancelled"
        if not state:
            if letter == "M":  # moved to another server
                return None
            raise ValueError(f"{letter[:40]!r} is not a known job state")
        cpus, gpus, memory_bytes, time_limit, request = asked
        # The figures in brackets would only defeat the cache.
        reason = (hold or _reason_in(comment.partition(" (")[0])) if state == "pending" else ""
        started = _time(stime) if has_run else None
        ended = _time(history_timestamp or mtime) if outcome else None
        run_seconds = _seconds(used) if outcome and started else None
        if outcome == "failed" and _was_out_of_time(status, run_seconds, time_limit):
            outcome = "timeout"
        # With keywords, this function would take twice as long.
        job = PbsJob(
            jobid, display_id, user, account, name, queues, state, _time(qtime), started, ended,
            run, reason, outcome, 1, cpus, gpus, memory_bytes, None if hold else _time(etime),
            time_limit, run_seconds, False, project, exec_host, status, request, submitted,
        )  # fmt: skip
        if is_array:
            has_begun = letter == "B" or bool(stime or status)
            self.arrays[display_id] = Array(job, submitted, remaining, most_running, has_begun)
        return job
