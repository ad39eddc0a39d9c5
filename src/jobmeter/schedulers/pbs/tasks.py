"""The sessions of a job that has no cgroup. The MoM begins one for each task, and notes it."""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jobmeter.base.files import read_file
from jobmeter.model.facts import Facts
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import Origin
from jobmeter.schedulers.pbs.allocation import allocation_of

# A task's file ends in its session, its exit status and 64 spare bytes. What comes before
# depends on how long the release lets a job id be.
_TAIL = struct.Struct("=i4x64x")


def session_of(task_file: bytes) -> int | None:
    """The id is zero before the task has begun, and negated once it is over."""
    if len(task_file) < _TAIL.size:
        return None
    (session,) = _TAIL.unpack_from(task_file, len(task_file) - _TAIL.size)
    return int(session) if session > 1 else None


def origins(node: Node, job_files: Sequence[Path], known: Facts) -> list[Origin]:
    noted: dict[int, float] = {}
    for job_file in job_files:
        if first := allocation_of(known).first_session:
            with suppress(FileNotFoundError):
                noted[first] = os.lstat(job_file).st_mtime
        for task in job_file.with_suffix(".TK").glob("*"):
            try:
                if session := session_of(read_file(task)):
                    noted[session] = os.lstat(task).st_mtime
            except FileNotFoundError:
                continue
            except OSError as error:
                node.health.error("pbs", task, error.strerror)
    return [Origin("session", session, time) for session, time in noted.items()]
