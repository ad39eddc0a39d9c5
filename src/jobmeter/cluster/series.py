"""The `hpc_queue_`, `hpc_node_` and `hpc_scheduler_` series, and the table that defines them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from jobmeter.cluster.page_writer import PageWriter, labels, labels_of
from jobmeter.cluster.schema import ClusterSchema
from jobmeter.cluster.snapshot import AnySnapshot
from jobmeter.cluster.tally import Tally, sum_gpus
from jobmeter.model.queue import QUEUE_STATES, REASONS, ClusterNode, QueuedJob
from jobmeter.model.request import QueueLimits


class Series(NamedTuple):
    labels: str
    meaning: str


# By name, after `hpc_`. `QueueCounters` defines those that outlast a poll.
SERIES = {
    "queue_jobs": Series("queue,state", "Number of jobs. Each array task counts as one."),
    "queue_cpus": Series(
        "queue,state", "CPUs that pending jobs request, or that jobs in other states hold."
    ),
    "queue_gpus": Series(
        "queue,state", "GPUs that pending jobs request, or that jobs in other states hold."
    ),
    "queue_memory_bytes": Series("queue,state", "Memory that jobs requested or were allocated."),
    "queue_pending_jobs": Series("queue,reason", "Pending jobs and array tasks, by why they wait."),
    "queue_oldest_wait_seconds": Series(
        "queue", "Time since the oldest pending job was submitted, whether held or not."
    ),
    "queue_oldest_eligible_wait_seconds": Series(
        "queue", "Longest time for which a pending job has been free to start."
    ),
    "queue_time_limit_seconds": Series("queue", "The longest wall time that the queue allows."),
    "queue_node_memory_bytes": Series(
        "queue", "The most memory that the queue gives a job on one node."
    ),
    "queue_job_info": Series(
        "jobid,run,display_id,user,account,queue,name",
        "1 for each job that runs, or ended in the last five minutes.",
    ),
    "queue_job_outcome": Series(
        "jobid,run,outcome", "1 for each job that ended in the last five minutes."
    ),
    "queue_job_run_seconds": Series(
        "jobid,run", "Wall time of the last run of a job that ended in the last five minutes."
    ),
    "queue_job_time_limit_seconds": Series(
        "jobid,run", "The time limit that a recently ended job had when it ended."
    ),
    "node_cpus": Series("node", "CPUs that the node offers."),
    "node_gpus": Series("node", "GPUs that the node offers."),
    "node_memory_bytes": Series("node", "Memory that the node offers."),
    "node_allocated_cpus": Series("node", "CPUs of the node that are allocated to jobs."),
    "node_allocated_gpus": Series("node", "GPUs of the node that are allocated to jobs."),
    "node_allocated_memory_bytes": Series("node", "Memory of the node that is allocated to jobs."),
    "node_state": Series("node,state", "1 for the one state that the node is in."),
    "node_queue_info": Series("node,queue", "1 for each queue that the node serves."),
    "scheduler_info": Series(
        "scheduler,version",
        "Always 1. The labels give the scheduler and the version of its commands.",
    ),
    "scheduler_cycle_last_seconds": Series("cycle", "Duration of the last scheduling cycle."),
    "scheduler_cycle_mean_seconds": Series("cycle", "Mean duration of today's scheduling cycles."),
    "scheduler_cycle_max_seconds": Series("cycle", "Duration of today's longest scheduling cycle."),
    "scheduler_cycles_total": Series("cycle", "Scheduling cycles since midnight UTC."),
    "scheduler_cycle_jobs": Series("cycle", "Jobs queued for the last scheduling cycle."),
    "scheduler_backfilled_jobs_total": Series("", "Jobs that backfill started."),
    "scheduler_backlog": Series("kind", "Messages that wait to go to the nodes or to accounting."),
    "scheduler_threads": Series("", "Threads of the controller that answer RPCs."),
    "scheduler_calls_total": Series("call", "RPCs that the controller answered."),
    "scheduler_call_seconds_total": Series(
        "call", "Time that the controller spent answering RPCs."
    ),
    "scheduler_scheduling": Series("", "1 while scheduling is on."),
}
# Each label of a job is its attribute of that name.
_IDENTITY = {label: label for label in SERIES["queue_job_info"].labels.split(",")}
_NOT_ELIGIBLE = ("held", "dependency", "begin_time")
_NODE_AMOUNTS = ("cpus", "gpus", "memory_bytes")


def render(page: PageWriter, snapshot: AnySnapshot) -> None:
    if snapshot.jobs is not None:
        _queues(page, snapshot.tallies, snapshot.queues(), snapshot.time)
        _add_large(page, "queue_job_info", _ones(labels_of(snapshot.events.runs(), **_IDENTITY)))
        _ends(page, snapshot.events.last_runs())
        counters = snapshot.events.counters
        page.add_collector(counters.waits)
        page.add_collector(counters.eligible_waits)
        if snapshot.finished is not None:
            page.add_collector(counters.finished_jobs)
    if snapshot.inventory:
        _nodes(page, snapshot.inventory.present())
        _limits(
            page, {q: snapshot.limits[q] for q in snapshot.inventory.queues if q in snapshot.limits}
        )
    if snapshot.version:
        _add(page, "scheduler_info", {(snapshot.scheduler, snapshot.version): 1})
    for name, values in snapshot.statistics.families.items() if snapshot.statistics else ():
        _add(page, f"scheduler_{name}", {(key,): value for key, value in values.items()})


NATIVE = ClusterSchema(render)


def _add(page: PageWriter, name: str, values: Mapping[tuple[str, ...], float]) -> None:
    label_names, meaning = SERIES[name]
    page.add(f"hpc_{name}", meaning, label_names.split(","), values, name.endswith("_total"))


def _add_large(page: PageWriter, name: str, samples: Iterable[tuple[str, float]]) -> None:
    page.add_large(f"hpc_{name}", SERIES[name].meaning, samples)


def _ones(keys: Iterable[str]) -> Iterable[tuple[str, float]]:
    return zip(keys, repeat(1))


def _queues(
    page: PageWriter, tallies: Sequence[Tally[QueuedJob]], queues: list[str], now: float
) -> None:
    groups: dict[tuple[str, str], list[Tally[QueuedJob]]] = {
        (queue, state): [] for queue in queues for state in QUEUE_STATES
    }
    for alike in tallies:
        if alike.example.state != "finished":
            groups[alike.example.queue, alike.example.state].append(alike)
    for name in ("jobs", "cpus", "memory_bytes"):
        amount = attrgetter("tasks" if name == "jobs" else name)
        _add(page, f"queue_{name}", {key: sum(map(amount, group)) for key, group in groups.items()})
    gpus = {key: sum_gpus(group) for key, group in groups.items()}
    _add(page, "queue_gpus", {key: count for key, count in gpus.items() if count is not None})

    by_reason: dict[tuple[str, ...], float] = {}
    oldest: dict[tuple[str, ...], float] = {}
    oldest_eligible: dict[tuple[str, ...], float] = {}
    for queue in queues:
        pending = groups[queue, "pending"]
        tasks: Counter[str] = Counter()
        for alike in pending:
            tasks[alike.example.reason] += alike.tasks
        by_reason |= {(queue, reason): tasks[reason] for reason in REASONS}
        if submitted := [alike.first_submitted for alike in pending if alike.first_submitted]:
            oldest[(queue,)] = max(0, int(now) - min(submitted))
        free = [alike for alike in pending if alike.example.reason not in _NOT_ELIGIBLE]
        if eligible := [alike.first_eligible for alike in free if alike.first_eligible]:
            oldest_eligible[(queue,)] = max(0, int(now) - min(eligible))
    _add(page, "queue_pending_jobs", by_reason)
    _add(page, "queue_oldest_wait_seconds", oldest)
    _add(page, "queue_oldest_eligible_wait_seconds", oldest_eligible)


def _limits(page: PageWriter, limits: Mapping[str, QueueLimits]) -> None:
    for name, amount in (("time_limit_seconds", "seconds"), ("node_memory_bytes", "node_memory")):
        values = ((queue, getattr(own, amount)) for queue, own in limits.items())
        _add(page, f"queue_{name}", {(queue,): value for queue, value in values if value})


def _ends(page: PageWriter, runs: Sequence[tuple[QueuedJob, int | None]]) -> None:
    outcomes, run_times, limits = [], [], []
    for job, run in runs:
        if job.tasks != 1:  # tasks that never started have no id of their own
            continue
        key = labels(jobid=job.jobid, run=str(run or ""))
        outcomes.append(labels(jobid=job.jobid, run=str(run or ""), outcome=job.outcome))
        if job.run_seconds is not None:
            run_times.append((key, job.run_seconds))
        if job.time_limit is not None:
            limits.append((key, job.time_limit))
    _add_large(page, "queue_job_outcome", _ones(outcomes))
    _add_large(page, "queue_job_run_seconds", run_times)
    _add_large(page, "queue_job_time_limit_seconds", limits)


def _nodes(page: PageWriter, nodes: Sequence[ClusterNode]) -> None:
    keys = labels_of(nodes, node="name")
    for name in (*_NODE_AMOUNTS, *(f"allocated_{amount}" for amount in _NODE_AMOUNTS)):
        values = zip(keys, map(attrgetter(name), nodes), strict=True)
        _add_large(
            page, f"node_{name}", [(key, value) for key, value in values if value is not None]
        )
    _add_large(page, "node_state", _ones(labels_of(nodes, node="name", state="state")))
    served = [labels(node=node.name, queue=queue) for node in nodes for queue in node.queues]
    _add_large(page, "node_queue_info", _ones(served))
