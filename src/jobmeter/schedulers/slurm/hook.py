"""The files that packaging/hooks/slurm-hook writes from a Prolog and an Epilog."""

import errno
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from jobmeter.base.files import read_assignments, whole_number
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import Record
from jobmeter.schedulers.slurm import variables
from jobmeter.schedulers.slurm.config import Config

DIRECTORY = "/run/jobmeter/slurm"
PROGRAM = "/usr/libexec/jobmeter/slurm-hook"
ENTRY = re.compile(r"([0-9]{1,10})(\.closed)?")
_UNKNOWN_LIMIT = 86400
_CLOCK_SKEW = 5
_OF_PROLOG = "PROLOG_"


def check_only_root_writes(node: Node, path: Path) -> None:
    status = os.stat(path)
    if status.st_uid not in node.trusted_owners or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise OSError(
            errno.EPERM, "ignored, since users other than root can write to it", str(path)
        )


def is_closed_to_us(directory: Path) -> bool:
    """Only the agent may read the files, so a user's command does without them."""
    try:
        os.scandir(directory).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def read_variables(node: Node, file: Path) -> dict[str, str]:
    """Raises `OSError`."""
    check_only_root_writes(node, file.parent)
    return read_assignments(file, follow_links=False)


def newest_variables(node: Node) -> dict[str, str]:
    """Those of the latest call, for what it tells of slurmd itself."""
    try:
        with os.scandir(node.path(DIRECTORY)) as entries:
            files = [Path(entry.path) for entry in entries if ENTRY.fullmatch(entry.name)]
        return read_variables(node, max(files, key=_written)) if files else {}
    except OSError:
        return {}  # whoever reads the file for its job reports that


def _written(file: Path) -> float:
    try:
        return os.lstat(file).st_mtime
    except FileNotFoundError:
        return 0


def record(file: Path, values: Mapping[str, str], config: Config) -> Record:
    """Raises `OSError`."""
    if file.suffix:
        return _closing(values, os.lstat(file).st_mtime, config)
    facts = variables.prolog_facts(values, config)
    if facts.run is None and facts.uid is None:
        raise OSError(errno.EBADMSG, "holds none of the variables of a Prolog", str(file))
    if facts.start_time and facts.time_limit:
        return Record(facts, live_until=facts.start_time + facts.time_limit)
    return Record(facts, live_until=os.lstat(file).st_mtime + _UNKNOWN_LIMIT)


def _closing(values: Mapping[str, str], written: float, config: Config) -> Record:
    age = whole_number(values.get("JOBMETER_EPILOG_CENTISECONDS"))
    ending = UNKNOWN
    # An Epilog in the job is told only what the Prolog was, and 0 for an exit code.
    if not config.runs_hooks_in_job:
        # From 23.02 this is the controller's own end. One that lies ahead is still the limit.
        end = whole_number(values.get("SLURM_JOB_END_TIME"))
        has_ended = end and end <= written + _CLOCK_SKEW
        ending = Facts(exit_code=variables.exit_code(values), end_time=end if has_ended else None)
    over_by = None if age is None else written - age / 100
    prolog = {n.removeprefix(_OF_PROLOG): v for n, v in values.items() if n.startswith(_OF_PROLOG)}
    return Record(
        UNKNOWN,
        live_until=0,
        ending=ending,
        is_last=True,
        over_by=over_by,
        closed_time=written,
        opening=variables.prolog_facts(prolog, config) if prolog else None,
    )
