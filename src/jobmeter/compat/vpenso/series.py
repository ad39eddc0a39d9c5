"""The series of prometheus-slurm-exporter 0.20."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter

from jobmeter.cluster.page_writer import PageWriter, labels
from jobmeter.compat.slurm_snapshot import SlurmSnapshot, add_sdiag, by_partition
from jobmeter.compat.vpenso.fair_shares import FAIR_SHARES
from jobmeter.model.queue import ClusterInventory
from jobmeter.schedulers.slurm.cluster.jobs import SlurmJob
from jobmeter.schedulers.slurm.cluster.nodes import SlurmNode
from jobmeter.schedulers.slurm.cluster.resources import MEGABYTE

_QUEUE_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "CANCELLED", "COMPLETING", "COMPLETED"),
    *("CONFIGURING", "FAILED", "TIMEOUT", "PREEMPTED", "NODE_FAIL"),
)
# Each series of nodes, with how sinfo's word for their state starts.
_NODE_STATES = {
    **{word: word for word in ("alloc", "comp", "down", "drain", "err", "fail", "idle")},
    **{"maint": "maint", "mix": "mix", "resv": "res"},
}
_CPUS = {
    "alloc": attrgetter("allocated_cpus"),
    "idle": attrgetter("idle_cpus"),
    "other": attrgetter("other_cpus"),
    "total": attrgetter("cpus"),
}
_CPU_MEANINGS = {
    "alloc": "Allocated CPUs.",
    "idle": "Idle CPUs.",
    "other": "CPUs that are drained or down.",
    "total": "All CPUs.",
}
_SDIAG = {
    "threads": "Server thread count",
    "queue_size": "Agent queue size",
    "dbd_queue_size": "DBD Agent queue size",
    "last_cycle": "main/Last cycle",
    "mean_cycle": "main/Mean cycle",
    "cycle_per_minute": "main/Cycles per minute",
    "backfill_last_cycle": "backfill/Last cycle",
    "backfill_mean_cycle": "backfill/Mean cycle",
    "backfill_depth_mean": "backfill/Depth Mean",
    "backfilled_jobs_since_start_total": "backfill/Total backfilled jobs (since last slurm start)",
    "backfilled_jobs_since_cycle_total": (
        "backfill/Total backfilled jobs (since last stats cycle start)"
    ),
    "backfilled_heterogeneous_total": "backfill/Total backfilled heterogeneous job components",
}


def render(page: PageWriter, snapshot: SlurmSnapshot) -> None:
    if snapshot.jobs is not None:
        _jobs(page, snapshot.jobs)
    if snapshot.inventory:
        _nodes(page, snapshot.inventory.present())
        _partitions(page, snapshot.inventory)
    add_sdiag(page, snapshot, "slurm_scheduler_", _SDIAG)
    shares = snapshot.answer(FAIR_SHARES) or {}
    page.add_by("account", "slurm_account_fairshare", "Fair-share factor, from sshare.", shares)


def _nonzero(values: Mapping[str, int]) -> dict[str, int]:
    return {key: value for key, value in values.items() if value}


def _jobs(page: PageWriter, jobs: Sequence[SlurmJob]) -> None:
    in_state: dict[str, list[SlurmJob]] = {state: [] for state in _QUEUE_STATES}
    for job in jobs:
        if job.slurm_state in in_state:
            in_state[job.slurm_state].append(job)
    for state, group in in_state.items():
        tasks = sum(job.tasks for job in group)
        page.add_one(f"slurm_queue_{state.lower()}", f"Jobs in the state {state}.", tasks)
    dependent = sum(job.tasks for job in in_state["PENDING"] if job.slurm_reason == "Dependency")
    page.add_one("slurm_queue_pending_dependency", "Jobs that wait for another.", dependent)

    def total(state: str, key: str, each: str = "tasks") -> dict[str, int]:
        totals: Counter[str] = Counter()
        for job in in_state[state]:
            totals[getattr(job, key) or "(null)"] += getattr(job, each)
        return _nonzero(totals)

    def add(owner: str, name: str, meaning: str, totals: Mapping[str, int]) -> None:
        samples = [(labels(**{owner: key}), value) for key, value in totals.items()]
        page.add_large(f"slurm_{owner}_{name}", meaning, samples)

    for owner in ("user", "account"):
        for state in ("PENDING", "RUNNING", "SUSPENDED"):
            add(owner, f"jobs_{state.lower()}", f"Jobs in the state {state}.", total(state, owner))
        add(owner, "cpus_running", "CPUs of running jobs.", total("RUNNING", owner, "cpus"))
    pending = total("PENDING", "queue")
    page.add_by("partition", "slurm_partition_jobs_pending", "Pending jobs.", pending)


def _nodes(page: PageWriter, nodes: Sequence[SlurmNode]) -> None:
    words = Counter(node.word for node in nodes)
    for name, start in _NODE_STATES.items():
        count = sum(count for word, count in words.items() if word.startswith(start))
        page.add_one(f"slurm_nodes_{name}", f"Nodes whose state starts with {start}.", count)

    keys = [labels(node=node.name, status=node.word) for node in nodes]
    for name, cpus in _CPUS.items():
        meaning = _CPU_MEANINGS[name]
        page.add_one(f"slurm_cpus_{name}", meaning, sum(map(cpus, nodes)))
        page.add_large(f"slurm_node_cpu_{name}", meaning, zip(keys, map(cpus, nodes), strict=True))
    for name, amount, meaning in (
        ("alloc", "allocated_memory_bytes", "Allocated memory, in megabytes."),
        ("total", "memory_bytes", "Memory, in megabytes."),
    ):
        megabytes = [getattr(node, amount) // MEGABYTE for node in nodes]
        page.add_large(f"slurm_node_mem_{name}", meaning, zip(keys, megabytes, strict=True))

    gpus, used = sum(node.gpus for node in nodes), sum(node.allocated_gpus for node in nodes)
    page.add_one("slurm_gpus_total", "All GPUs.", gpus)
    page.add_one("slurm_gpus_alloc", "Allocated GPUs.", used)
    page.add_one("slurm_gpus_idle", "GPUs that are not allocated.", gpus - used)
    page.add_one("slurm_gpus_utilization", "Share allocated.", used / gpus if gpus else None)


def _partitions(page: PageWriter, inventory: ClusterInventory[SlurmNode]) -> None:
    members = by_partition(inventory.queues, inventory.present())
    for name, cpus in _CPUS.items():
        totals = {partition: sum(map(cpus, nodes)) for partition, nodes in members.items()}
        series = f"slurm_partition_cpus_{'allocated' if name == 'alloc' else name}"
        page.add_by("partition", series, _CPU_MEANINGS[name], _nonzero(totals))
