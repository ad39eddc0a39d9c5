"""The series of MSO4SC/slurm_exporter."""

from collections import Counter
from collections.abc import Iterator, Sequence

from jobmeter.cluster.page_writer import PageWriter, labels
from jobmeter.compat.slurm_snapshot import SlurmSnapshot, by_partition
from jobmeter.model.queue import ClusterInventory
from jobmeter.schedulers.slurm.cluster.jobs import SlurmJob
from jobmeter.schedulers.slurm.cluster.nodes import SlurmNode

_STATES = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "CONFIGURING", "COMPLETING", "FAILED", "NODE_FAIL"),
    *("PENDING", "PREEMPTED", "REVOKED", "RUNNING", "SPECIAL_EXIT", "STOPPED", "SUSPENDED"),
    "TIMEOUT",
)
# A state that the list lacks takes the number of the nearest that it has.
_NEAREST = {
    "OUT_OF_MEMORY": "FAILED",
    "DEADLINE": "TIMEOUT",
    "STAGE_OUT": "COMPLETING",
    **dict.fromkeys(("RESIZING", "SIGNALING"), "RUNNING"),
}
_SHARE_LABELS = ("partition", "availability", "state")
_NUMBERS = {state: number for number, state in enumerate(_STATES)}


def render(page: PageWriter, snapshot: SlurmSnapshot) -> None:
    if snapshot.jobs is not None:
        latest = {job.jobid: job for job in (*snapshot.events.lately_finished(), *snapshot.jobs)}
        jobs = list(latest.values())
        page.add_large("job_status", "The job's state, as a number.", map(_status, jobs))
        page.add_large("job_wait_time", "Seconds from submission to the start.", _waits(jobs))
    if snapshot.inventory:
        shares = dict(_node_shares(snapshot.inventory))
        page.add("partition_nodes", "Percent of the nodes.", _SHARE_LABELS, shares)


def _identity(job: SlurmJob, **more: str) -> str:
    return labels(jobid=job.jobid, name=job.name, username=job.user, partition=job.queue, **more)


def _status(job: SlurmJob) -> tuple[str, int]:
    state = _NEAREST.get(job.slurm_state, job.slurm_state)
    return _identity(job), _NUMBERS.get(state, _NUMBERS["PENDING"])


def _waits(jobs: Sequence[SlurmJob]) -> Iterator[tuple[str, int]]:
    for job in jobs:
        start = job.started or job.expected_start
        if start and job.submitted and job.state != "finished":
            identity = _identity(job, numcpus=str(job.cpus), state=job.slurm_state)
            yield identity, max(0, start - job.submitted)


def _column_of(node: SlurmNode) -> str:
    """The column of `sinfo -o %F` that counts the node."""
    if node.flags & {"allocated", "mixed", "completing"}:
        return "allocated"
    return "other" if node.flags & {"drain", "down"} else "idle"


def _node_shares(inventory: ClusterInventory[SlurmNode]) -> Iterator[tuple[tuple[str, ...], float]]:
    for partition, nodes in by_partition(inventory.queues, inventory.present()).items():
        counts = Counter(map(_column_of, nodes))
        # That exporter cuts the word at five letters, and queries say "inact".
        availability = inventory.queues[partition][:5]
        for state in ("allocated", "idle", "other") if nodes else ():
            yield (partition, availability, state), counts[state] / len(nodes) * 100
