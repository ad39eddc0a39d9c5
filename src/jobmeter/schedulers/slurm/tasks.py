"""What the processes in a job's cgroup tell. Those of the job's owner can say anything."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from jobmeter.base.files import read_file
from jobmeter.base.text import as_text
from jobmeter.model.facts import LONGEST_FACT

_STEP = re.compile(r"step_([0-9]{1,10}|batch|extern|interactive)")
_STEPD_TITLE = re.compile(rb"slurmstepd: \[([0-9]{1,10})\.")
_REAL_UID = re.compile(rb"^Uid:\s+([0-9]+)", re.MULTILINE)
_MOST_TRIED = 16


def step_of(name: str) -> str | None:
    match = _STEP.fullmatch(name)
    return match[1] if match else None


def steps(directories: Sequence[str]) -> list[str]:
    """The batch step first: an `srun` can give its step another name."""
    names = {name for directory in directories for name in _subdirectories(directory)}
    return sorted(filter(None, map(step_of, names)), key=lambda step: (step != "batch", step))


def job_in_stepd_title(proc: Path, directories: Sequence[str]) -> str | None:
    """Any process can take that title, so it counts only in the `slurm` leaf, and from root."""
    leaves = (f"{job}/step_{step}/slurm" for job in directories for step in steps([job]))
    for pid in islice(chain.from_iterable(map(_members, leaves)), _MOST_TRIED):
        try:
            if real_uid(proc, pid) == 0 and (
                title := _STEPD_TITLE.match(read_file(proc / pid / "cmdline"))
            ):
                return title[1].decode()
        except OSError:
            continue
    return None


def user_processes(proc: Path, directories: Sequence[str]) -> Iterator[tuple[str, int]]:
    """The pid and real uid of a few of the job's processes, the oldest of each step first."""
    for step in steps(directories)[:_MOST_TRIED]:
        for directory in directories:
            leaves = _task_leaves(f"{directory}/step_{step}")
            pids = list(islice(chain.from_iterable(map(_members, leaves)), _MOST_TRIED))
            yield from ((pid, uid) for pid in pids if (uid := real_uid(proc, pid)) is not None)
            if pids:
                break


def real_uid(proc: Path, pid: str) -> int | None:
    try:
        match = _REAL_UID.search(read_file(proc / pid / "status"))
    except OSError:
        return None
    return int(match[1]) if match else None


def slurm_variables(proc: Path, pid: str) -> dict[str, str]:
    """Raises `OSError`. Can hang, since the process's owner decides what backs its memory."""
    entries = read_file(proc / pid / "environ").split(b"\0")
    pairs = (as_text(e).partition("=") for e in entries if e.startswith(b"SLURM"))
    # The first of two entries with one name is the one that a process sees.
    return dict(reversed([(name, value[:LONGEST_FACT]) for name, _, value in pairs]))


def _subdirectories(directory: str) -> list[str]:
    try:
        with os.scandir(directory) as entries:
            found = (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            return sorted(islice(found, 4096))
    except OSError:
        return []


def _task_leaves(step: str) -> list[str]:
    holder = f"{step}/user" if os.path.isdir(f"{step}/user") else step
    tasks = [name for name in _subdirectories(holder) if name.startswith("task_")]
    return [*(f"{holder}/{task}" for task in tasks[:_MOST_TRIED]), holder]


def _members(directory: str) -> list[str]:
    try:
        listed = read_file(f"{directory}/cgroup.procs").split(None, _MOST_TRIED)[:_MOST_TRIED]
    except OSError:
        return []
    return [pid.decode() for pid in listed if pid.isdigit()]
