"""From an id as people type it to the `jobid` of our series."""

import os
import re
import subprocess
from typing import Protocol

from jobmeter.base.errors import UserError
from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.report.job import ReportedJob

_SLURM_PART = re.compile(r"([0-9]+)([_+])([0-9]+)")
_WITH_SUFFIX = re.compile(r"([0-9]+(?:\[[0-9]*\]|[_+][0-9]+)?)[.@].+")
_COMMAND_SECONDS = 20


class ReportSource(Protocol):
    cluster: str | None

    @property
    def place(self) -> str:
        """Where it looks, for a message: `at URL in the last 400d`."""

    def jobs(self, **labels: str) -> list[dict[str, str]]:
        """The labels of each `hpc_job_info` that has these."""

    def displayed_as(self, display_id: str) -> set[str]:
        """The raw ids that cluster mode saw under this id."""

    def load(self, jobid: str) -> ReportedJob:
        """The newest job with this raw id."""


def find(typed: str, source: ReportSource) -> ReportedJob:
    typed = typed.strip()
    raw = resolve(typed, source)
    job = source.load(raw)
    if (task := _SLURM_PART.match(typed)) and not _may_be(job, task, source):
        raise UserError(f"{typed} had the raw id {raw}, which has been reused since; add --at=TIME")
    return job


def _may_be(job: ReportedJob, task: re.Match[str], source: ReportSource) -> bool:
    """Whether the newest bearer of the raw id is the one that was typed."""
    leader, sign, index = task.groups()
    if shown := job.labels.get("display_id"):
        return shown == task[0] or (sign == "+" and shown == job.labels["jobid"])
    claim = {"jobid": job.labels["jobid"], "array_id": leader, "array_index": index}
    return claim.items() <= job.labels.items() or not source.jobs(**claim)


def resolve(typed: str, source: ReportSource) -> str:
    if not typed or not typed.isprintable():
        raise UserError(f"{typed!r} is not a job id")
    if source.jobs(jobid=typed):
        return typed
    # A server's name or a Slurm step. Grid Engine's `job.task` has had its chance above.
    bare = match[1] if (match := _WITH_SUFFIX.fullmatch(typed)) else typed
    if match := _SLURM_PART.fullmatch(bare):
        raw = _raw_slurm_id(match, source)
        if not source.jobs(jobid=raw):
            raise UserError(f"no job {raw}, which is {bare}, {source.place}")
        return raw
    found = source.jobs(jobid=bare) if bare != typed else []
    if any(job.get("scheduler") != "gridengine" for job in found):
        return bare
    if tasks := source.jobs(array_id=bare.removesuffix("[]")):
        names = formatting.listed(sorted({task["jobid"] for task in tasks}, key=natural))
        raise UserError(
            formatting.printable(f"{typed} is an array; name one of its tasks: {names}")
        )
    raise UserError(f"no job {typed} {source.place}")


def _raw_slurm_id(match: re.Match[str], source: ReportSource) -> str:
    typed, (leader, sign, index) = match[0], match.groups()
    if typed == f"{leader}+0":
        return leader  # a heterogeneous job is named after its first component
    if len(told := source.displayed_as(typed)) == 1:
        return told.pop()
    # Array ids on a node come from the job's environment, where anybody can claim any. A claim
    # counts only from the owner of the array, whose id is the raw id of one of its tasks.
    claims = source.jobs(array_id=leader, array_index=index) if sign == "_" else []
    owners = {job["uid"] for job in source.jobs(jobid=leader) if "uid" in job}
    credible = {job["jobid"] for job in claims if {job.get("uid")} == owners}
    if len(credible) == 1 and not told:
        return credible.pop()
    if raw := _ask_slurm(typed, source.cluster):
        return raw
    candidates = sorted(told or {job["jobid"] for job in claims}, key=natural)
    hint = f" (perhaps {' or '.join(candidates[:4])})" if candidates else ""
    raise UserError(
        formatting.printable(
            f"cannot tell which job {typed} is: give its raw id{hint}, "
            f"which `sacct -X -j {typed} -o JobIDRaw` prints"
        )
    )


def _ask_slurm(typed: str, cluster: str | None) -> str | None:
    """Accounting first; a site that keeps none still knows its recent jobs."""
    commands = (
        ["sacct", "-n", "-P", "-X", "-j", typed, "-o", "JobID,JobIDRaw"],
        ["squeue", "-h", "-t", "all", "-j", typed, "-O", "JobArrayID:|,JobID:|"],
    )
    # These variables filter the output silently.
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("SACCT_", "SQUEUE_"))}
    for command in commands:
        command += [f"--clusters={cluster}"] if cluster else []
        try:
            answer = subprocess.run(
                command, capture_output=True, env=plain, timeout=_COMMAND_SECONDS, errors="replace"
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if rows := re.findall(rf"^{re.escape(typed)}\|([0-9]+)\|?$", answer.stdout, re.MULTILINE):
            return str(rows[-1])
    return None
