"""Jobs, from the rows of `squeue` and `sacct`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from sys import intern

from jobmeter._native.cells import Row, fields_of, number, shared, text
from jobmeter.base.units import clock_seconds
from jobmeter.model.queue import QueuedJob, count_tasks
from jobmeter.schedulers.records import count_of
from jobmeter.schedulers.slurm.cluster.resources import Slices, count_gpus, count_slices, parse_tres

SACCT_COLUMNS = (
    *("JobIDRaw", "JobID", "User", "Account", "Partition", "State", "Eligible"),
    *("Submit", "Start", "End", "NodeList", "JobName", "UID", "ExitCode", "ElapsedRaw"),
    *("TimelimitRaw", "AllocTRES", "ReqTRES", "ReqMem", "QOS"),
)

OUTCOMES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_fail",
    "BOOT_FAIL": "node_fail",
    "PREEMPTED": "preempted",
}
_HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_STATES = {
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING", *_HELD_STATES), "pending"),
    **dict.fromkeys(("RUNNING", "CONFIGURING", "RESIZING", "SIGNALING"), "running"),
    **dict.fromkeys(("SUSPENDED", "STOPPED"), "suspended"),
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), "finishing"),
    # A revoked job went to another cluster of a federation: it has no outcome here.
    **dict.fromkeys(("REVOKED", *OUTCOMES), "finished"),
}
# The first that matches. Slurm has some 200 codes, and sentences besides.
_REASONS = {
    "held": r"JobHeld|JobHoldMaxRequeue|.*\bheld\b|.*_held$",
    "dependency": r"Dependency",
    "begin_time": r"BeginTime",
    "priority": r"Priority",
    "reservation": r"Reservation|.*Reserved for maintenance",
    "resources": r"Resources|Licenses|BurstBufferResources|.*higher priority partitions",
    "unavailable": r"ReqNodeNotAvail|NodeDown|Partition(Down|Inactive)|FrontEndDown",
    "limit": r"Assoc|QOS(?!NotAllowed)|Max|AccountingPolicy|\w*Limit$",
}
NO_NODES = ("", "None assigned", "(null)", "(unknown)")
_GPU_REQUESTS = ("tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task")
_REQUESTS = ("MinMemory", "cpus-per-task", "NTPerNode", "QOS")

_Words = tuple[tuple[str, str], ...]  # columns with their values


@dataclass(slots=True)
class SlurmJob(QueuedJob):
    """A job with Slurm's own state and reason too, for the series that repeat them."""

    ALIKE = ("queues", "slurm_state", "slurm_reason", "node_count")  # the rest follows from these

    slurm_state: str = ""
    slurm_reason: str = ""
    node_list: str = ""
    node_count: int = 0
    expected_start: int | None = None
    task_count: int = 0
    slices: Slices | None = None  # until `gpus.combine` has made GPUs of them
    gpus_are_exact: bool = False  # as allocated, not worked out from the request
    uid: int | None = None
    task_ids: str = ""  # such as `3` or `1-9:2`
    exit_status: str = ""
    layout: _Words = ()  # the request's tasks and GPUs
    request: _Words = ()  # and the rest of it


@lru_cache(1024)
def _reason(words: str) -> str:
    return next((name for name, pattern in _REASONS.items() if re.match(pattern, words)), "other")


@lru_cache(1024)
def _queues(partitions: str) -> tuple[str, ...]:
    return tuple(partitions.split(","))


def _time(cell: str | int) -> int | None:
    if isinstance(cell, int):
        return cell
    return None if cell in {"N/A", "NONE", "None", "Unknown"} else count_of(cell)


@lru_cache(4096)
def _account(name: str) -> str:
    return "" if name == "(null)" else name


def _number(cell: str) -> int | None:
    """For a column that no count of jobs depends on, and that has words too."""
    with suppress(ValueError):
        return count_of(cell)
    return None


def duration(cell: str) -> int | None:
    """From `[DAYS-][HOURS:]MINUTES:SECONDS`. Not from a word such as `UNLIMITED`."""
    days, _, clock = cell.rpartition("-")
    with suppress(ValueError):
        return 86400 * count_of(days or "0") + clock_seconds(clock)
    return None


def _owner(user: str, account: str, uid: str) -> tuple[str, str, int | None]:
    return intern(user), _account(account), _number(uid)


def _request(limit: str, *values: str) -> tuple[int | None, _Words]:
    return duration(limit) or None, tuple(zip(_REQUESTS, values, strict=True))


def _status(
    partitions: str, slurm_state: str, slurm_reason: str
) -> tuple[tuple[str, ...], str, str, str, str]:
    """Queues, our state and reason, and Slurm's."""
    if not (state := _STATES.get(slurm_state)):
        raise ValueError(f"{slurm_state[:40]!r} is not a known job state")
    reason = ""
    if state == "pending":
        reason = "held" if slurm_state in _HELD_STATES else _reason(slurm_reason)
    return _queues(partitions), state, reason, slurm_state, slurm_reason


def _size(
    nodes: str, cpus: str, tasks: str, sockets: str, tres: str, *requests: str
) -> tuple[_Words, int, int, int, int, int, Slices | None, bool]:
    """The layout, nodes, CPUs, tasks, bytes of memory, GPUs, slices of GPUs, and whether the GPUs
    are exact.
    """
    layout = (("NumTasks", tasks), *zip(_GPU_REQUESTS, requests, strict=True))
    # A job may ask for a range of nodes.
    node_count = count_of(nodes.partition("-")[0])
    task_count = count_of(tasks) if tasks.isdecimal() else 1
    memory_bytes, gpus = parse_tres(tres)
    common = layout, node_count, count_of(cpus), task_count, memory_bytes
    if gpus is not None:
        return *common, gpus, None, True
    # GPUs are not in AccountingStorageTRES, which is the default, or the job has none.
    socket_count = node_count * (count_of(sockets) if sockets.isdecimal() else 1)
    scaled = list(zip(requests, (1, node_count, socket_count, task_count), strict=True))
    gpus = max(count_gpus(request) * times for request, times in scaled)
    slices = max(filter(None, starmap(count_slices, scaled)), default=None)
    return *common, gpus, slices, False


SQUEUE_CELLS = (
    *map(text, ("JobID", "JobArrayID", "ArrayTaskID")),
    shared(_owner, "UserName", "Account", "UserID"),
    shared(_status, "Partition", "State", "Reason"),
    shared(_size, "NumNodes", "NumCPUs", "NumTasks", "Sockets", "tres-alloc", *_GPU_REQUESTS),
    shared(_request, "TimeLimit", *_REQUESTS),
    *map(number, ("SubmitTime", "EligibleTime", "StartTime", "EndTime", "RestartCnt")),
    *map(text, ("TimeUsed", "exit_code", "NodeList", "Name")),
)
SQUEUE_COLUMNS = fields_of(SQUEUE_CELLS)


def from_squeue(row: Row) -> SlurmJob:
    (
        jobid, display_id, task_ids, (user, account, uid),
        (queues, state, reason, slurm_state, slurm_reason),
        (layout, node_count, cpus, task_count, memory_bytes, gpus, slices, gpus_are_exact),
        (time_limit, request), submitted, eligible, start, end, restarts,
        used, status, node_list, name,
    ) = row  # fmt: skip
    if not jobid.isdecimal():
        raise ValueError(f"{jobid[:40]!r} is not a job id")
    started = ended = expected_start = run_seconds = None
    outcome = exit_status = ""
    if state == "pending":
        expected_start = _time(start)
    elif state != "finished" or node_list not in NO_NODES:
        started = _time(start)
    if state == "finished":
        outcome, ended = OUTCOMES.get(slurm_state, ""), _time(end)
        if started:
            run_seconds, exit_status = duration(used), status
    display_id = jobid if display_id == jobid else display_id
    task_ids = "" if task_ids == "N/A" else task_ids.partition("%")[0]
    tasks = count_tasks(task_ids) if task_ids else 1
    # With keywords, this function would take twice as long.
    return SlurmJob(
        jobid, display_id, user, account, name, queues, state, _time(submitted), started, ended,
        int(restarts) + 1, reason, outcome, tasks, cpus, gpus, memory_bytes, _time(eligible),
        time_limit, run_seconds, False, slurm_state, slurm_reason, node_list, node_count,
        expected_start, task_count, slices, gpus_are_exact, uid, task_ids, exit_status,
        layout, request,
    )  # fmt: skip


def from_sacct(row: list[str]) -> SlurmJob | None:
    """A finished run, with no outcome if the job went on. `None` for any other record.

    The row may end with the column `Restarts`.
    """
    jobid, display_id, user, account, partitions, state, eligible = row[:7]
    submitted, start, end, node_list, name, uid, exit_status, elapsed = row[7:15]
    minutes, allocated, asked, asked_memory, qos, *restarts = row[15:]
    slurm_state = state.partition(" ")[0]  # "CANCELLED by 1000"
    if slurm_state not in OUTCOMES and slurm_state not in ("RESIZING", "REQUEUED"):
        return None
    if not jobid.isdecimal():
        raise ValueError(f"{jobid[:40]!r} is not a job id")
    task_ids = display_id.partition("_")[2].strip("[]").partition("%")[0]
    # Slurm gives a start time even to a job that was cancelled while it waited.
    started = None if node_list in NO_NODES else _time(start)
    earlier_runs = _number(restarts[0]) if restarts else None
    cpus = re.search(r"(?:^|,)cpu=([0-9]+)", allocated)
    memory_bytes, gpus = parse_tres(allocated)
    return SlurmJob(
        jobid=jobid,
        display_id=display_id,
        user=intern(user),
        account=_account(account),
        name=name,
        queues=_queues(partitions),
        state="finished",
        submitted=_time(submitted),
        started=started,
        ended=_time(end),
        run=None if earlier_runs is None else earlier_runs + 1,
        outcome=OUTCOMES.get(slurm_state, ""),
        tasks=count_tasks(task_ids) if task_ids else 1,
        cpus=count_of(cpus[1]) if cpus else 0,
        gpus=gpus or 0,
        memory_bytes=memory_bytes,
        eligible=_time(eligible),
        time_limit=60 * (_number(minutes) or 0) or None,
        run_seconds=_number(elapsed) if started else None,
        runs_again=slurm_state == "REQUEUED",
        slurm_state=intern(slurm_state),
        node_list=node_list,
        gpus_are_exact=gpus is not None,
        uid=_number(uid),
        task_ids=task_ids,
        exit_status=exit_status,
        request=(("ReqTRES", asked), ("ReqMem", asked_memory), ("QOS", qos)),
    )
