"""Waiting and running jobs, from the records of `qstat -xml -r` and the summary of `qstat -j`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from sys import intern

from jobmeter._native.cells import Row, moment, shared, text
from jobmeter.model.queue import QueuedJob, count_tasks
from jobmeter.schedulers.gridengine.cluster.markup import unescape
from jobmeter.schedulers.gridengine.cluster.requests import HardRequest, Resources, totals
from jobmeter.schedulers.records import count_of

ANY_QUEUE = "*"

_NAMED = re.compile(r"""<(\w+)\s(?:[^<>]*?\s)?name\s*=\s*["']([^"'<>]+)["'][^<>]*>([^<]*)""")
_NO_REQUEST = HardRequest()
# The first of these that heads a list with the job in it.
_REASONS = {
    "begin_time": r"execution time not reached",
    "limit": r"user limitations|max_aj_instances|limit.* in (rule|resource quota)",
    "reservation": r"advance reservation is in error",
    "unavailable": r"calendar will disable",
    "resources": r"resource requirements|resources requested|slots|overloaded|alarm state",
}


@dataclass(slots=True)
class GridEngineJob(QueuedJob):
    """A job with what only its verdict needs."""

    request: HardRequest = _NO_REQUEST
    environment: str = ""  # the parallel one that it was granted
    host: str = ""  # of its script
    node_run: int | None = None  # a node calls every run after the first 2
    other_hosts: tuple[str, ...] | None = None  # None until they are known
    project: str = ""
    exit_code: int | None = None
    is_task: bool = False  # of a parallel job, which has a record of its own too


def parse_reasons(summary: str) -> dict[str, str]:
    """Why jobs wait: by job number, and under "" for all others. Needs `schedd_job_info`."""
    listed = re.findall(r"^(\S.*)\n((?:\t[0-9,\t]*\n)+)", summary, re.M)
    reasons = {}
    if "All queues dropped because of overload or full" in summary:
        in_service = re.search("because it is (full|overloaded)", summary)
        reasons[""] = "resources" if in_service else "unavailable"
    for reason, words in reversed(_REASONS.items()):
        for heading, numbers in listed:
            if re.search(words, heading):
                reasons |= dict.fromkeys(re.findall("[0-9]+", numbers), reason)
    return reasons


def parse_numbers(table: str) -> set[str]:
    """The job numbers in qstat's plain table."""
    return set(re.findall(r"^ *([0-9]+) ", table, re.M))


def _state(letters: str) -> str:
    if not re.fullmatch("[dESTPNhRqrstwx]+", letters):
        raise ValueError(f"{letters[:40]!r} is not a known job state")
    if "q" in letters:
        return "pending"
    if set(letters) & set("dx"):
        return "finishing"
    return "suspended" if set(letters) & set("sSTPN") else "running"


@lru_cache(1024)
def _queues(escaped: str) -> tuple[str, ...]:
    """The job's queue, or `*` for a pattern, which is its user's text and so no label."""
    queue = unescape(escaped)
    return (queue if re.fullmatch(r"[^*?\[|&!(]+", queue) else ANY_QUEUE,)


def _user(owner: str | None) -> tuple[str]:
    if owner is None:
        raise ValueError("a job without an owner")
    return (intern(unescape(owner)),)


def _status(letters: str | None) -> tuple[str, str, int | None]:
    """Its letters, our state, and its run."""
    letters = letters or ""
    # It tells that a job was restarted, but not how often.
    return letters, _state(letters), None if "R" in letters else 1


def _time(cell: str | int | None) -> int:
    if not isinstance(cell, int):
        raise ValueError(f"{str(cell)[:40]!r} is not a time")
    return cell


class QstatXmlReader:
    """Reads one listing.

    qstat tells when a job was submitted only while it waits, so `submissions` is handed on from
    each listing to the next.
    """

    def __init__(
        self, counted_once: Collection[str], reasons: Mapping[str, str], earlier: Mapping[str, int]
    ) -> None:
        self.submissions: dict[str, int] = {}
        self._reasons = reasons
        self._earlier = earlier
        self.cells = (
            *map(text, ("JB_job_number>", "tasks>", "JB_name>", "queue_name>", "hard_req_queue>")),
            shared(_user, "JB_owner>"),
            shared(_status, "state>"),
            shared(
                partial(_size, counted_once),
                *("slots>", "def_hard_request ", "hard_request ", "requested_pe ", "granted_pe "),
            ),
            *map(moment, ("JAT_submission_time>", "JB_submission_time>", "JAT_start_time>")),
            *map(text, ("predecessor_jobs>", "ad_predecessor_jobs>")),
        )

    def read(self, row: Row) -> GridEngineJob:
        (
            _, number, tasks, name, instance, asked_queue, (user,),
            (letters, state, run), (cpus, gpus, memory_bytes, time_limit, request, environment),
            task_submitted, job_submitted, start, predecessor, array_predecessor,
        ) = row  # fmt: skip
        if not (number and number.isdecimal()) or name is None:
            raise ValueError(f"the job {str(number)[:40]!r} has no number, or no name")
        jobid, count = (f"{number}.{tasks}", count_tasks(tasks)) if tasks else (number, 1)
        queue, _, host = (instance or asked_queue or "").partition("@")
        submitted: int | None
        if state == "pending":
            started, submitted = None, _time(task_submitted or job_submitted)
            reason = self._reason(number, letters, bool(predecessor or array_predecessor))
        else:
            started, submitted, reason = _time(start), self._earlier.get(number), ""
        if submitted:
            self.submissions[number] = submitted
        # With keywords, this function would take twice as long.
        return GridEngineJob(
            jobid, jobid, user, "", unescape(name), _queues(queue), state, submitted, started, None,
            run, reason, "", count, cpus, gpus, memory_bytes, None, time_limit, None, False,
            request, environment, intern(host), run or 2,
        )  # fmt: skip

    def _reason(self, number: str, letters: str, has_predecessors: bool) -> str:
        if "E" in letters:
            return "held"
        if "h" in letters:
            return "dependency" if has_predecessors else "held"
        return self._reasons.get(number) or self._reasons.get("", "other")


def _size(
    counted_once: Collection[str],
    slots: str | None,
    defaults: str | None,
    asked: str | None,
    environments: str | None,
    granted: str | None,
) -> tuple[int, int, int, int | None, HardRequest, str]:
    """Slots, GPUs, bytes of memory, the time limit, the request and the granted environment."""
    count = count_of(slots or "")
    own, implied = _named("hard_request", asked), _named("def_hard_request", defaults)
    request = HardRequest(own, next(map(" ".join, _named("requested_pe", environments)), ""))
    gpus, memory_bytes = totals(count, counted_once, own, implied)
    environment = next((name for name, _ in _named("granted_pe", granted)), "")
    return count, gpus, memory_bytes, request.time_limit(), request, environment


def _named(tag: str, markup: str | None) -> Resources:
    """The name and text of each such element. The markup may hold others among them."""
    elements = _NAMED.findall(markup or "")
    return tuple((name, unescape(value)) for found, name, value in elements if found == tag)
