"""The GPUs that only `scontrol show job` tells, unless they are in `AccountingStorageTRES`.

`squeue` then has the request alone, and nothing at all of `--exclusive` or `--ntasks-per-gpu`.
"""

import re
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from jobmeter.base.commands import CommandError, Runner, blocks
from jobmeter.base.health import Health
from jobmeter.base.text import as_text
from jobmeter.schedulers.slurm.cluster.jobs import SlurmJob
from jobmeter.schedulers.slurm.cluster.resources import count_gpus, count_slices

# The reply is long. After a slow one the controller rests, and new jobs count by their requests.
_QUICK_SECONDS, _REST_FACTOR = 1, 10
_START = re.compile(rb"JobId=([0-9]{1,20}) ")
_GIVEN = re.compile(rb" JOB_GRES=(\S*)")
_TASKS_PER_GPU = re.compile(rb" NtasksPerTRES=([0-9]{1,5})\b")

_Stage = tuple[int | None, int]


def are_needed(settings: Mapping[str, str]) -> bool:
    """Whether a controller with these settings has GPUs and does not account for them."""
    tracked = settings.get("AccountingStorageTRES")
    has_gpus = "gpu" in settings.get("GresTypes", "gpu").split(",")
    return has_gpus and tracked is not None and "gres/gpu" not in tracked.split(",")


class JobDetails:
    """Corrects the jobs' GPUs, and asks only when some job is new or has changed."""

    def __init__(self, runner: Runner, health: Health) -> None:
        self._runner = runner
        self._health = health
        self._known: dict[str, tuple[_Stage, str]] = {}  # each job's answer, and when it held
        self._rests_until = 0.0

    def correct(self, jobs: Sequence[SlurmJob]) -> None:
        live = [job for job in jobs if job.state != "finished"]
        if time.monotonic() >= self._rests_until and not all(map(self._knows, live)):
            self._ask(jobs)
        for job in live:
            if not (self._knows(job) and (answer := self._known[job.jobid][1])):
                continue
            if job.state != "pending":
                job.gpus, job.gpus_are_exact = count_gpus(answer), True
                job.slices = None if job.gpus else count_slices(answer)
            elif not job.gpus and int(answer):
                job.gpus = job.task_count // int(answer)

    def _knows(self, job: SlurmJob) -> bool:
        return (known := self._known.get(job.jobid)) is not None and known[0] == _stage(job)

    def _ask(self, jobs: Sequence[SlurmJob]) -> None:
        began = time.monotonic()
        waits = {job.jobid: job.state == "pending" for job in jobs}
        try:
            reply = self._runner.chunks("scontrol", "-a", "-d", "-o", "show", "job")
            answers = _answers(reply, waits)
        except CommandError as error:
            self._health.error(
                "jobs",
                "scontrol failed, so the GPUs of new jobs are taken from their requests",
                error,
            )
        else:
            self._known = {job.jobid: (_stage(job), answers.get(job.jobid, "")) for job in jobs}
        now = time.monotonic()
        self._rests_until = now + _REST_FACTOR * (now - began - _QUICK_SECONDS)


def _stage(job: SlurmJob) -> _Stage:
    """What changes when a job starts, starts again or is resized."""
    return job.started, job.cpus


def _answers(reply: Iterable[bytes], waits: Mapping[str, bool]) -> dict[str, str]:
    """The tasks per GPU of each job that waits, and what the others were given, unless forged.

    Forged text repeats a key, or repeats another job's id and so cuts its own record short.
    """
    found = [(jobid, _find(text, waits[jobid])) for jobid, text in _records(reply, waits)]
    ids = [jobid for jobid, _ in found]
    counts = Counter(ids)
    return {
        jobid: as_text(values[0])
        for (jobid, values), following in zip(found, [*ids[1:], ""], strict=False)
        if len(values) == 1 and counts[jobid] == 1 and counts[following] <= 1
    }


def _find(record: bytes, waits: bool) -> list[bytes]:
    if not waits:
        return _GIVEN.findall(record)
    # Most jobs lack this key, so a forged one is no repeat. It follows the name and the comment.
    return _TASKS_PER_GPU.findall(
        record, max(record.rfind(b" WorkDir="), record.rfind(b" StdOut="))
    )


def _records(reply: Iterable[bytes], ids: Container[str]) -> Iterator[tuple[str, bytes]]:
    """Each of these jobs, with the text from its line up to that of the next."""
    jobid = ""
    lines: list[bytes] = []
    for block in blocks(reply, b"\n"):
        for line in block.split(b"\n"):
            if (start := _START.match(line)) and (new := start[1].decode()) in ids:
                if jobid:
                    yield jobid, b" ".join(lines)
                jobid, lines = new, []
            lines.append(line)
    if jobid:
        yield jobid, b" ".join(lines)
